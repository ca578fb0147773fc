//! The checksums with which an update finds data in older files.

pub(crate) use ndnseal_format::delta::*;
