//! The crate's promises, tried through its public API.

mod fixture;
mod foreign;
mod forgery;
mod hybrids;
mod imports;
mod keys;
mod layout;
mod packets;
mod ranges;
mod releases;
mod requests;
mod resolver;
mod secrecy;
mod standard_ml_dsa;
mod statements;
mod streams;
mod trees;
mod trust;
mod verify_only;
