//! A directory as content: its files end to end, followed by the listing that describes them.

mod content;
mod listing;
pub(crate) mod scan;

pub(crate) use content::DirectoryContent;
pub use listing::{Entry, EntryKind, Listing};
pub(crate) use scan::{Found, compare, describe, walk};
