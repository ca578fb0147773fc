//! Checks the back ends that Valgrind cannot run. Each kernel runs on several secrets, one
//! instruction at a time, and must take the same branches and touch the same addresses on all.
//!
//!     cargo run --release -p ndnseal-pq --features valgrind --example traces
//!
//! That checks this CPU's fastest back end. Given the path of this program's AArch64 build, it checks
//! NEON under `qemu-aarch64`. It needs Linux, and the `objdump` of the target.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod check;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod listing;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod stepper;
mod subject;

use std::process::ExitCode;

/// The argument that makes this program the one that is traced.
const SUBJECT: &str = "--subject";

fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some(SUBJECT) => subject::run(),
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        foreign => check::run(foreign),
        #[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
        _ => panic!("the tracer runs only on x86-64 Linux"),
    }
}
