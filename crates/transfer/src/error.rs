use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ndnseal_files::{Cancelled, FileError};
use ndnseal_format::ListingError;
use ndnseal_packet::Name;
use ndnseal_proto::{SourceError, absence};
use ndnseal_security::Fault;
use ndnseal_store::{RepositoryError, StoreError};

use crate::{ContentError, DownloadError, RemoteError};

/// Why publishing, fetching or verifying failed. Paths are shown quoted and escaped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A local file cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// A link cannot be made or read.
    #[error(transparent)]
    Link(#[from] crate::LinkError),
    /// No source gives out the anchor's certificate of this name, so a link would not work.
    #[error(
        "no source gives out the anchor {0}, so a link to it would not work; use the certificate that the publication's chain ends in"
    )]
    AnchorNotServed(Name),
    /// Signing was refused, or verification or trust failed.
    #[error(transparent)]
    Security(#[from] ndnseal_security::Error),
    /// The trust policy refused a version, or cannot use its records.
    #[error(transparent)]
    Trust(#[from] crate::TrustError),
    /// A forwarder could not be reached, or refused a prefix.
    #[error(transparent)]
    Net(#[from] ndnseal_net::Error),
    /// A client was given no source.
    #[error("there is no source to fetch from; give at least one")]
    NoSource,
    /// The forwarders have no route for this name.
    #[error("{}; check the name, and that its producer is running", absence(.0))]
    NotServed(Name),
    /// Nothing came for this name for this long.
    #[error("no answer for {0} in {1:.1?}; check the name, and that its producer is running")]
    Timeout(Name, Duration),
    /// Every copy of the segment of this name, of which so many came, was forged.
    #[error("no genuine copy of {0} came, only {1} forged or damaged; try another source")]
    NoGenuineCopy(Name, u32),
    /// The newest version on offer has this name, and is below this minimum.
    #[error(
        "{0} is older than version {1}, the minimum asked for; it may be a rollback, so try another source"
    )]
    Rollback(Name, u64),
    /// The publication of this name is encrypted, and no key was given.
    #[error("{0} is encrypted; give a recipient's key to read it, or save its seal to mirror it")]
    Encrypted(Name),
    /// The stream fell silent after the checkpoint of this name, which is not its end.
    #[error(
        "the stream stopped after {0} without a signed end, so it may be cut short; follow it again once its producer is back"
    )]
    Truncated(Name),
    /// Content cannot be read, signed or verified, or that was cancelled.
    #[error(transparent)]
    Content(ContentError),
    /// Two publications have one name and version.
    #[error("{first:?} and {second:?} are both {name}; serve one of them")]
    SameName {
        /// The name.
        name: Name,
        /// The content that is served under it.
        first: PathBuf,
        /// The content that was refused.
        second: PathBuf,
    },
    /// A handle's producer has been dropped.
    #[error("the producer has stopped; start another")]
    ProducerStopped,
    /// A download cannot be done as it was asked for.
    #[error(transparent)]
    Download(#[from] DownloadError),
    /// Remotes cannot be read, changed or used.
    #[error(transparent)]
    Remote(#[from] RemoteError),
    /// Neither this variable nor `HOME` says where the user's files are.
    #[error("there is no home folder; set {0} to an absolute path")]
    NoHome(&'static str),
    /// A repository cannot be read or changed.
    #[error(transparent)]
    Repository(RepositoryError),
    /// A store cannot be opened, read or changed.
    #[error(transparent)]
    Store(StoreError),
    /// A source failed for a reason of its own.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// A page of a catalogue is malformed, or does not follow on from the one before.
    #[error("the catalogue of {prefix} came malformed; try another source")]
    BadCatalog {
        /// The prefix that was asked for.
        prefix: Name,
    },
    /// A catalogue is more than is held in memory.
    #[error("the catalogue of {prefix} takes more than 128 MiB; give a longer prefix")]
    CatalogTooLarge {
        /// The prefix that was asked for.
        prefix: Name,
    },
    /// The runtime that ran the client's task has shut down, or the fetch was cancelled.
    #[error("the fetch was stopped; keep its runtime running until it ends")]
    Stopped,
    /// This name is served by a program that publishes no signed manifest.
    #[error(
        "{0} is served without a signed manifest, as other NDN programs do; if a trusted key signed its segments, a plain `ndnseal get` or `Client::open_object` fetches it"
    )]
    Unsigned(Name),
    /// The segments of the object of this name do not make one whole.
    #[error(
        "the segments of {0} do not make one object: they disagree on which is the last, or one is not plain content; ask its publisher"
    )]
    BadObject(Name),
}

impl Error {
    /// Whether the sources answered that they lack the name, version, tag, root or path. A source
    /// that is unreachable or silent is another failure. Only an absent path is a signed fact.
    pub fn is_not_found(&self) -> bool {
        use ndnseal_security::{Error::Statement, StatementError::NoSuchTag};
        matches!(
            self,
            Self::NotServed(_)
                | Self::Trust(crate::TrustError::TaggedNotServed { .. })
                | Self::Security(Statement(NoSuchTag { .. }))
                | Self::Download(
                    DownloadError::NotListed { .. } | DownloadError::NoSuchRoot { .. }
                )
        )
    }

    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        use ndnseal_net::Error as Net;
        match self {
            Self::Security(error) => error.fault(),
            Self::Trust(error) => error.fault(),
            Self::Content(error) => error.fault(),
            Self::Repository(error) => error.fault(),
            Self::Source(error) => error.fault(),
            Self::Store(error) => error.fault(),
            Self::BadCatalog { .. } | Self::CatalogTooLarge { .. } => Fault::Network,
            Self::Download(error) => error.fault(),
            Self::Net(Net::UnusableKey { cause, .. }) => cause.fault(),
            Self::Net(Net::SignatureTooLarge { .. }) => Fault::Usage,
            // A TLS file of ours is unusable.
            Self::Net(Net::Connect { uri, cause })
                if uri.has_tls() && cause.kind() == io::ErrorKind::InvalidInput =>
            {
                Fault::Local
            }
            Self::Net(Net::Listen { .. } | Net::ClientConf { .. }) => Fault::Local,
            Self::Net(
                Net::Uri { .. } | Net::TooLarge { .. } | Net::Transport { .. } | Net::Route { .. },
            ) => Fault::Usage,
            Self::SameName { .. } => Fault::Usage,
            Self::File(_) | Self::Stopped | Self::ProducerStopped | Self::NoHome(_) => Fault::Local,
            Self::Unsigned(_) => Fault::Network,
            Self::NoSource | Self::Remote(_) | Self::Link(_) | Self::AnchorNotServed(_) => {
                Fault::Usage
            }
            Self::Net(_) | Self::NotServed(_) | Self::Timeout(..) | Self::Truncated(_) => {
                Fault::Network
            }
            Self::BadObject(_)
            | Self::NoGenuineCopy(..)
            | Self::Rollback(..)
            | Self::Encrypted(_) => Fault::Verification,
        }
    }
}

impl From<ContentError> for Error {
    fn from(error: ContentError) -> Self {
        match error {
            ContentError::File(error) => Self::File(error),
            ContentError::Security(error) => Self::Security(error),
            ContentError::Trust(error) => Self::Trust(error),
            ContentError::Other(fault, cause) => match cause.downcast() {
                Ok(ours) => *ours,
                Err(cause) => Self::Content(ContentError::Other(fault, cause)),
            },
            other => Self::Content(other),
        }
    }
}

/// For a failure that passes through `ndnseal-content`, which hands it back unchanged.
impl From<Error> for ContentError {
    fn from(error: Error) -> Self {
        match error {
            Error::Content(error) => error,
            Error::File(error) => Self::File(error),
            other => Self::Other(other.fault(), other.into()),
        }
    }
}

impl From<Cancelled> for Error {
    fn from(error: Cancelled) -> Self {
        Self::Content(error.into())
    }
}

impl From<ListingError> for Error {
    fn from(error: ListingError) -> Self {
        Self::Content(error.into())
    }
}

impl From<RepositoryError> for Error {
    fn from(error: RepositoryError) -> Self {
        match error {
            RepositoryError::Cancelled(error) => error.into(),
            RepositoryError::Security(error) => Self::Security(error),
            RepositoryError::Store(error) => error.into(),
            other => Self::Repository(other),
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Io(action, path, cause) => {
                let shared = |cause: Arc<io::Error>| io::Error::new(cause.kind(), cause);
                FileError::Io(action, path, Arc::try_unwrap(cause).unwrap_or_else(shared)).into()
            }
            other => Self::Store(other),
        }
    }
}

impl From<ndnseal_proto::Error> for Error {
    fn from(error: ndnseal_proto::Error) -> Self {
        use ndnseal_proto::Error as Proto;
        match error {
            Proto::Security(error) => Self::Security(error),
            Proto::Trust(error) => Self::Trust(error),
            Proto::NotServed(name) => Self::NotServed(name),
            Proto::Timeout(name, waited) => Self::Timeout(name, waited),
            Proto::NoGenuineCopy(name, copies) => Self::NoGenuineCopy(name, copies),
            Proto::Rollback(name, minimum) => Self::Rollback(name, minimum),
            Proto::Unsigned(name) => Self::Unsigned(name),
            Proto::BadObject(name) => Self::BadObject(name),
            Proto::BadCatalog(prefix) => Self::BadCatalog { prefix },
            Proto::CatalogTooLarge(prefix) => Self::CatalogTooLarge { prefix },
            Proto::Truncated(name) => Self::Truncated(name),
            Proto::Stopped => Self::Stopped,
            Proto::Source(error) => Self::Source(error),
        }
    }
}

impl From<Error> for ndnseal_proto::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Security(error) => Self::Security(error),
            Error::Trust(error) => Self::Trust(error),
            Error::NotServed(name) => Self::NotServed(name),
            Error::Timeout(name, waited) => Self::Timeout(name, waited),
            Error::NoGenuineCopy(name, copies) => Self::NoGenuineCopy(name, copies),
            Error::Rollback(name, minimum) => Self::Rollback(name, minimum),
            Error::Unsigned(name) => Self::Unsigned(name),
            Error::BadCatalog { prefix } => Self::BadCatalog(prefix),
            Error::CatalogTooLarge { prefix } => Self::CatalogTooLarge(prefix),
            Error::Stopped => Self::Stopped,
            Error::Source(error) => Self::Source(error),
            other => SourceError::new(other.fault(), other).into(),
        }
    }
}
