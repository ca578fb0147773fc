//! The C interface to [`Image`]. `firmware.h` documents it, and states what callers must uphold.

#![no_std]

extern crate alloc;

mod heap;
mod image;

use alloc::boxed::Box;
use core::mem::MaybeUninit;

use image::{Image, Policy};

#[repr(C)]
enum Status {
    Ok = 0,
    BadPolicy = 1,
    Refused = 2,
    WrongImage = 3,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct CBytes {
    data: *const u8,
    len: usize,
}

#[repr(C)]
struct CPolicy {
    anchor: CBytes,
    name: CBytes,
    min_version: u64,
    now: u64,
}

#[repr(C)]
struct CImage {
    verifier: Box<Image>,
    version: u64,
    length: u64,
    segments: u64,
}

#[repr(C)]
struct CSegment {
    index: u64,
    offset: u64,
    content: CBytes,
}

impl CBytes {
    /// # Safety
    ///
    /// `data` points to `len` bytes, which stay as they are during the call from C.
    unsafe fn as_slice<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { core::slice::from_raw_parts(self.data, self.len) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ndnseal_open(
    policy: &CPolicy,
    head: CBytes,
    out: &mut MaybeUninit<CImage>,
) -> Status {
    // SAFETY: C passes buffers that it owns, and there are no lists.
    unsafe { ndnseal_open_with_lists(policy, [].as_ptr(), 0, head, out) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ndnseal_open_with_lists(
    policy: &CPolicy,
    lists: *const CBytes,
    count: usize,
    head: CBytes,
    out: &mut MaybeUninit<CImage>,
) -> Status {
    // SAFETY: C passes an array of `count` buffers.
    let lists = unsafe { core::slice::from_raw_parts(lists, count) };
    // SAFETY: C passes buffers that it owns.
    let lists = lists.iter().map(|list| unsafe { list.as_slice() });
    // SAFETY: likewise.
    let [anchor, name, head] =
        [policy.anchor, policy.name, head].map(|it| unsafe { it.as_slice() });
    let policy = Policy { anchor, name, min_version: policy.min_version, now: policy.now };
    match Image::open(&policy, lists, head) {
        Ok(image) => {
            let (version, segmentation) = (image.version(), image.segmentation());
            let (length, segments) = (segmentation.length(), segmentation.segments());
            out.write(CImage { verifier: Box::new(image), version, length, segments });
            Status::Ok
        }
        Err(status) => status,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ndnseal_verify(
    image: &mut Image,
    packet: CBytes,
    out: &mut MaybeUninit<CSegment>,
) -> Status {
    // SAFETY: C passes a buffer that it owns.
    let Some((index, content)) = image.verify(unsafe { packet.as_slice() }) else {
        return Status::Refused;
    };
    let offset = image.segmentation().bytes_of(index..index).start;
    let content = CBytes { data: content.as_ptr(), len: content.len() };
    out.write(CSegment { index, offset, content });
    Status::Ok
}

#[unsafe(no_mangle)]
extern "C" fn ndnseal_close(_: Option<Box<Image>>) {}

unsafe extern "C" {
    safe fn ndnseal_halt() -> !;
}

/// The standard library has a handler too, so this would not compile if anything needed it.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    ndnseal_halt()
}

/// On a host, the prebuilt `alloc` refers to this. Nothing unwinds, so it is never called.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {
    ndnseal_halt()
}
