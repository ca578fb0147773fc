//! What a server reports as it runs.

use ndnseal_security::{Manifest, PublicationName};

use crate::Error;

/// What a [`Server`](crate::Server) has done or met.
#[derive(Debug)]
#[non_exhaustive]
pub enum Activity {
    /// The repository has changed.
    Changed {
        /// The names that it holds now.
        names: usize,
        /// The versions of them all.
        versions: usize,
    },
    /// A consumer has begun to fetch this stored version.
    Opened(Manifest),
    /// A stored version is no longer being fetched, and has been closed.
    Closed {
        /// The version.
        name: PublicationName,
        /// The Interests for its segments and checksums since it was opened.
        requests: u64,
    },
    /// Something cannot be served. All else still is.
    Failed(Error),
}
