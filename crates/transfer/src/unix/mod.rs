//! The calls that only Unix has.

pub(crate) mod access;
pub(crate) mod read;
pub(crate) mod write;
