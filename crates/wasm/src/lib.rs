//! ndnseal's consumer as WebAssembly. The package in `web/` wraps it, and is its only caller.
//!
//! All decisions are those of `ndnseal-proto` and `ndnseal-store`. This crate connects them to a
//! JavaScript host, which supplies timers, HTTP, WebSockets and storage, and it hands out
//! verified bytes.

#![cfg(target_family = "wasm")]
#![allow(unreachable_pub, reason = "JavaScript reaches what is public")]

mod description;
mod error;
mod host;
mod offline;
mod publication;
mod reader;
