//! Publish files, directories and live streams over NDN, and fetch them verified.
//!
//! **To publish**, [`Publication::sign`] a path, which writes its [`Seal`], and hand it to a
//! [`Producer`]. A machine with no key serves the same path and seal with [`Publication::open`].
//! A [`LiveStream`] signs a file as it grows. A [`Repository`] keeps many versions in a folder, for
//! a [`Server`] to serve.
//!
//! **To fetch**, give a [`Client`] its sources and its trust anchors. One call then
//! [`read`](Client::read)s a name into memory, [`download`](Client::download)s it,
//! [`follow`](Client::follow)s it, or opens a [`Reader`]. No byte comes out before it is verified.
//! With the cargo feature `web`, a [source](SourceUri) may be on any web server, and a
//! [`Repository`] in a bucket.
//!
//! **To write an NDN application**, an [`App`] sends Interests and answers them, and a [`SyncGroup`]
//! tells the members of a group what each has announced.
//!
//! [`Seal::verify`] checks a copy offline. The crate `ndnseal-proto` has the consumer's protocol
//! logic, for those who bring their own sockets and clock. The types of the lower crates that a
//! program needs, such as [`Name`] and [`Trust`], are exported here too.

#![forbid(unsafe_code)]

mod cache;
mod client;
mod download;
mod error;
mod output;
mod reader;
mod remotes;
mod repository;
mod server;
mod sync;
mod trust;

pub use cache::{Cache, CacheListing, Cached, CachedVersion, TrimOptions, Trimmed};
pub use client::{App, Client, ConsumerOptions, Registration, SourceUri, Traffic, Updates, Watch};
pub use download::{
    Conflict, ConflictKind, Conflicts, Difference, DifferenceKind, DownloadError, DownloadOptions,
    FollowOptions, Join, Order, Report, Request, Resolved, Saved, Snapshot, Subject,
};
pub use error::Error;
pub use fetch::{Congestion, FetchStats, Limit, Sample, Trace, UnknownCongestion};
pub use ndnseal_content::{
    ContentError, Control, Damage, Entry, EntryKind, Head, Issuance, KeyFiles, Listing, LiveStream,
    Memory, Objection, Objections, Progress, Publication, PublishOptions, ReadAt, Resigned, Seal,
    VerifyOptions, Version,
};
pub use ndnseal_files::{AtomicFile, FileError};
pub use ndnseal_format::link::{Link, LinkError};
pub use ndnseal_net::{Face, FaceUri, Frontend, Node, NodeConfig, Strategy, strategy};
pub use ndnseal_packet::{Bytes, Data, Interest, Name};
use ndnseal_proto::fetch;
pub use ndnseal_proto::object::Object;
pub use ndnseal_proto::source::Changes;
pub use ndnseal_proto::sync::{Member, StateVector, Update};
pub use ndnseal_proto::trust_policy::TrustError;
pub use ndnseal_security::{
    Algorithm, Certificate, Fault, Manifest, PrivateKey, PublicationName, ReleaseState, Signer,
    Tag, Trust, VerifiedData, VerifiedManifest, VerifiedSegment,
};
pub use ndnseal_store::Location;
pub use reader::Reader;
pub use remotes::{NewRemote, Remote, RemoteError, Remotes, RemotesFile, parse_name};
pub use repository::{
    Added, Allowances, Attested, MemoryStore, MirrorOptions, Mirrored, Reindexed, Removed,
    Repository, RepositoryError, ResignOptions, ResignedVersions, Store,
};
pub use server::{Activity, Meter, Producer, ProducerHandle, Server};
pub use sync::SyncGroup;
pub use trust::{ListWatcher, verify_fetched};

/// The time at which certificates are judged, unless the caller gives another.
fn now() -> ndnseal_security::Timestamp {
    std::time::SystemTime::now().into()
}

/// Runs `job`, which may block, on one of the runtime's threads for that.
async fn blocking<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(job).await {
        Ok(outcome) => outcome,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this task.
        Err(_) => std::future::pending().await,
    }
}
