//! AVX2 kernels compiled with AVX-512's rotations and its sixteen further registers.

cpufeatures::new!(cpuid, "avx512f", "avx512vl");

/// Runs `kernel`, which must be inlined whole; or gives `None`, on a CPU without the instructions.
#[inline(always)]
pub(crate) fn enable<R>(kernel: impl FnOnce() -> R) -> Option<R> {
    #[target_feature(enable = "avx512f,avx512vl")]
    fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }
    // SAFETY: the features that the function enables have just been detected.
    cpuid::get().then(|| unsafe { enabled(kernel) })
}
