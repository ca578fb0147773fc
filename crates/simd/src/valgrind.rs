//! Valgrind's client requests, with which a test can check that code takes constant time.
//!
//! Memcheck reports every branch and address that depends on undefined memory, so marking secrets
//! undefined makes it report those that depend on secrets. Outside Valgrind the requests do nothing.
//!
//! ```
//! use ndnseal_simd::valgrind;
//!
//! let before = valgrind::error_count();
//! let mut key = [7u8; 32];
//! valgrind::mark_secret(&mut key);
//! std::hint::black_box(key.map(|byte| byte ^ 0x36));
//! assert_eq!(valgrind::error_count(), before);
//! ```

// The request numbers of valgrind.h and memcheck.h.
const RUNNING_ON_VALGRIND: usize = 0x1001;
const COUNT_ERRORS: usize = 0x1201;
const MAKE_MEM_UNDEFINED: usize = 0x4d43_0001;
const MAKE_MEM_DEFINED: usize = 0x4d43_0002;

/// Whether this process runs under Valgrind.
pub fn is_running() -> bool {
    request(RUNNING_ON_VALGRIND, &mut ()) != 0
}

/// How many errors Valgrind has found so far.
pub fn error_count() -> usize {
    request(COUNT_ERRORS, &mut ())
}

/// Taints `value`, and so all that is computed from it.
pub fn mark_secret<T: ?Sized>(value: &mut T) {
    request(MAKE_MEM_UNDEFINED, value);
}

/// Lifts the taint from `value`.
#[inline(always)]
pub fn mark_public<T: ?Sized>(value: &mut T) {
    request(MAKE_MEM_DEFINED, value);
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn request<T: ?Sized>(code: usize, value: &mut T) -> usize {
    let len = size_of_val(value);
    let arguments = [code, core::ptr::from_mut(value).expose_provenance(), len, 0, 0, 0];
    let mut answer = 0;
    // SAFETY: the rotations add up to two whole turns and the exchange is of a register with itself,
    // so a CPU changes only its flags. Valgrind reads `arguments` and writes its answer to rdx.
    unsafe {
        core::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") arguments.as_ptr(),
            inout("rdx") answer,
            options(nostack),
        );
    }
    answer
}

#[cfg(not(target_arch = "x86_64"))]
fn request<T: ?Sized>(_code: usize, _value: &mut T) -> usize {
    0
}
