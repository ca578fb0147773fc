//! The sections that time the libraries within this process. Most need the feature `rivals`.

mod forwarder;
#[cfg(feature = "rivals")]
mod rivals;

use crate::Section;

pub(crate) const SECTIONS: &[Section] = &[
    ("forwarder", forwarder::exchanges),
    #[cfg(feature = "rivals")]
    ("schemes", rivals::schemes::compare),
    #[cfg(feature = "rivals")]
    ("hashes", rivals::hashes::compare),
    #[cfg(feature = "rivals")]
    ("signatures", rivals::signatures::compare),
    #[cfg(feature = "rivals")]
    ("suite", rivals::suite::compare),
];
