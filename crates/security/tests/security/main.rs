//! The crate's promises, tried through its public API.

mod fixture;
mod forgery;
mod keys;
mod layout;
mod resolver;
mod secrecy;
mod streams;
mod trees;
mod trust;
