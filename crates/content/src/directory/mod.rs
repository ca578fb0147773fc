//! A directory as content: its files end to end, followed by the listing that describes them.

mod compare;
mod content;
mod filter;
mod hashing;
pub mod scan;
mod survey;
mod walk;

pub(crate) use compare::compare;
pub use compare::compare_chosen;
pub use content::DirectoryContent;
pub(crate) use filter::{Filter, allows_named, check_named};
pub use hashing::{Block, hash_files};
pub use ndnseal_format::listing::{Entry, EntryKind, Listing};
pub(crate) use survey::DirectoryScan;
