//! Stores of bytes, and ndnseal's repositories over any of them.
//!
//! A [`Store`] holds objects under keys. To keep a repository somewhere new, implement that trait.

#![forbid(unsafe_code)]

mod index;
mod layout;
mod memory;
mod store;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use index::{Index, ReadError};
pub use layout::{Area, INDEX, MAX_SMALL_LEN};
pub use memory::MemoryStore;
pub use store::{Caches, Condition, ObjectReader, Store, StoreError, StoreLock};
