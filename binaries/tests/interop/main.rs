//! Against other software, found on PATH: `.ci/run ndnd`, `.ci/run nfd`. Linux only.
//!
//! NFD and ndnd listen on every address, so each test that starts one runs in a network namespace
//! that has only a loopback interface. That takes `unshare`, `nsenter` and `ip`.

mod certificates;
mod forwarding;
#[path = "../lab/mod.rs"]
mod lab;
mod management;
mod ndnd;
mod nfd;
mod openssl;
mod peers;
mod sync;
