//! Stores of bytes, and ndnseal's repositories over any of them.
//!
//! A [`Store`] holds objects under keys. To keep a repository somewhere new, implement that trait.
//! A [`Location`] names a folder, a web server or a bucket, and opens its store.
//! A [`Repository`] is the format over any store, and its [`Judge`] says which versions count.
//! A [`RepositorySource`] lets a client fetch from one.
//!
//! For WebAssembly only the reading half is built, which needs no disk and no thread.

#![forbid(unsafe_code)]
#![cfg_attr(target_family = "wasm", allow(dead_code, reason = "writers use the rest"))]

#[cfg(feature = "http")]
mod bucket;
#[cfg(not(target_family = "wasm"))]
mod disk;
mod extent;
#[cfg(feature = "http")]
mod http;
mod index;
mod layout;
#[cfg(not(target_family = "wasm"))]
mod location;
mod memory;
#[cfg(not(target_family = "wasm"))]
mod repository;
mod source;
mod store;

pub use async_trait::async_trait;
#[cfg(feature = "http")]
pub use bucket::{BucketError, BucketStore, BucketUrl};
pub use bytes::Bytes;
#[cfg(not(target_family = "wasm"))]
pub use disk::DiskStore;
pub use extent::Extent;
#[cfg(feature = "http")]
pub use http::{HttpStore, Url, WebError};
pub use index::{Index, ReadError};
pub use layout::{Area, INDEX, MAX_SMALL_LEN, WORK, is_id_of, new_id};
#[cfg(not(target_family = "wasm"))]
pub use location::{Location, RemoteOptions};
pub use memory::MemoryStore;
#[cfg(not(target_family = "wasm"))]
pub use repository::{
    Admission, Allowances, CheckedFiles, Commit, Content, CurrentVersions, DEFAULT_GRACE, Digest,
    Digester, Judge, Reindexed, Removed, Repository, RepositoryError, Retention, SealReader,
    Standing, StoredVersion, View, WithLists, has_hash, has_same_content, issuers_of,
};
pub use source::RepositorySource;
pub use store::{Caches, Condition, ObjectReader, Store, StoreError};
