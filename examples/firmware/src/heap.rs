//! The allocator: first fit, within the one block that the program hands over.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::{Cell, RefCell};
use core::ptr::{self, NonNull};

use linked_list_allocator::Heap;

#[global_allocator]
static HEAP: FixedHeap = FixedHeap { heap: RefCell::new(Heap::empty()), peak: Cell::new(0) };

struct FixedHeap {
    heap: RefCell<Heap>,
    /// The end of the furthest allocation, so gaps count too.
    peak: Cell<usize>,
}

// SAFETY: `firmware.h` allows calls from one thread only, and from no interrupt.
unsafe impl Sync for FixedHeap {}

// SAFETY: `Heap` hands out disjoint parts of its block, each fit for its layout.
unsafe impl GlobalAlloc for FixedHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut heap = self.heap.borrow_mut();
        let Ok(start) = heap.allocate_first_fit(layout) else { return ptr::null_mut() };
        let end = start.addr().get() + layout.size() - heap.bottom().addr();
        self.peak.set(self.peak.get().max(end));
        start.as_ptr()
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: `alloc` returned `start` for this layout.
        unsafe { self.heap.borrow_mut().deallocate(NonNull::new_unchecked(start), layout) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ndnseal_init(start: *mut u8, len: usize) {
    // SAFETY: C gives up this block for good, and does so once.
    unsafe { HEAP.heap.borrow_mut().init(start, len) }
}

#[unsafe(no_mangle)]
extern "C" fn ndnseal_heap_peak() -> usize {
    HEAP.peak.get()
}
