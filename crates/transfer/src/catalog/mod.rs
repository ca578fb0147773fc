//! The catalogue: an unsigned list of what producers offer under a prefix, in pages.

pub(crate) use ndnseal_format::catalog::{Page, Query};
