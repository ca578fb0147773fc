//! The formats of ndnseal's listings, seals and repositories, with no I/O.

#![forbid(unsafe_code)]

mod range_set;

pub use range_set::RangeSet;
