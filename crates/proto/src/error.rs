use std::sync::Arc;
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Fault, Releases};

use crate::trust_policy::TrustError;

/// Why a name was not resolved, or a fetch ended.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Verification or trust failed.
    #[error(transparent)]
    Security(#[from] ndnseal_security::Error),
    /// The trust policy refused a version.
    #[error(transparent)]
    Trust(#[from] TrustError),
    /// No source has this name.
    #[error("{}", absence(.0))]
    NotServed(Name),
    /// Nothing came for this name for this long.
    #[error("no answer for {0} in {1:.1?}")]
    Timeout(Name, Duration),
    /// Every copy of the segment of this name, of which so many came, was forged.
    #[error("no genuine copy of {0} came, only {1} forged or damaged")]
    NoGenuineCopy(Name, u32),
    /// The newest version on offer has this name, and is below this minimum.
    #[error("{0} is older than version {1}, the minimum asked for")]
    Rollback(Name, u64),
    /// This name is served by a program that publishes no signed manifest.
    #[error("{0} is served without a signed manifest")]
    Unsigned(Name),
    /// The segments of the object of this name do not make one whole.
    #[error("the segments of {0} do not make one object")]
    BadObject(Name),
    /// A page of the catalogue of this prefix is malformed, or does not follow the one before.
    #[error("the catalogue of {0} came malformed")]
    BadCatalog(Name),
    /// The catalogue of this prefix is more than is held in memory.
    #[error("the catalogue of {0} is too large")]
    CatalogTooLarge(Name),
    /// The stream fell silent after the checkpoint of this name, which is not its end.
    #[error("the stream stopped after {0} without a signed end")]
    Truncated(Name),
    /// Whatever drove the fetch has stopped.
    #[error("the fetch was stopped")]
    Stopped,
    /// A source failed for a reason of its own, such as a web server's status.
    #[error(transparent)]
    Source(#[from] SourceError),
}

impl Error {
    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Security(error) => error.fault(),
            Self::Trust(error) => error.fault(),
            Self::NotServed(_) | Self::Timeout(..) | Self::Unsigned(_) => Fault::Network,
            Self::BadCatalog(_) | Self::CatalogTooLarge(_) => Fault::Network,
            Self::NoGenuineCopy(..) | Self::Rollback(..) | Self::BadObject(_) => {
                Fault::Verification
            }
            Self::Truncated(_) => Fault::Network,
            Self::Stopped => Fault::Local,
            Self::Source(error) => error.fault(),
        }
    }

    /// Whether a source says that asking it again may soon succeed.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Source(error) if error.is_transient)
    }

    /// When all sources fail, the error of the greatest weight is reported. Silence outweighs
    /// "not served", since the silent source may have the name.
    pub(crate) fn weight(&self) -> u8 {
        match self {
            Self::NotServed(_) => 0,
            Self::Timeout(..) => 1,
            _ if self.fault() == Fault::Network => 2,
            _ => 3,
        }
    }
}

/// Says that no source has `name`. Users know a release statement only as the tags of a name.
pub fn absence(name: &Name) -> String {
    if Releases::is_name(name) {
        return format!("no source has tags for {} yet", name.prefix(name.len() - 1));
    }
    format!("nobody serves {name}")
}

/// A failure that only one kind of source can have. It displays as its cause does.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct SourceError {
    fault: Fault,
    is_transient: bool,
    cause: Arc<dyn std::error::Error + Send + Sync>,
}

impl SourceError {
    /// `cause` should name the source, and say what to do.
    pub fn new(fault: Fault, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { fault, is_transient: false, cause: cause.into().into() }
    }

    /// Marks a failure that may soon pass, as a busy server's does. It is retried until the timeout.
    #[must_use]
    pub fn transient(self) -> Self {
        Self { is_transient: true, ..self }
    }

    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        self.fault
    }

    /// The cause, for callers that downcast it.
    pub fn cause(&self) -> &(dyn std::error::Error + 'static) {
        &*self.cause
    }
}
