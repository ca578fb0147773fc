//! The calls that only Unix has.

pub(crate) mod read;
