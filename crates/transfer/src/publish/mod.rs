//! Signing content, and serving it.

mod error;
mod job;
mod live;
mod outputs;
mod packet_buffers;
mod producer;
mod publication;
mod resign;
mod secrets;
mod sign;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub use error::PublishError;
pub use live::{Control, LiveStream};
use ndnseal_packet::Name;
use ndnseal_security::{Certificate, PublicationName, SignOptions};
#[cfg(feature = "web")]
pub(crate) use producer::shelf::lookup::{Unanswered, answer as look_up};
pub use producer::{Activity, Meter, Producer, ProducerHandle};
pub(crate) use producer::{Library, Shelf};
pub use publication::Publication;

use crate::{Error, Progress, Seal};

/// How to publish. The default suits most files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PublishOptions {
    /// The scheme, segment size, expiry and recipients.
    pub sign: SignOptions,
    /// The version, unless the name ends in one. By default, milliseconds since the Unix epoch.
    pub version: Option<u64>,
    /// Where the seal goes, if not beside the content.
    pub seal: Option<PathBuf>,
    /// For content that is only to be served. If nothing can be written beside it, the seal is then
    /// kept in memory, with any ciphertext and segment signatures in nameless files in this folder.
    pub fallback_spool: Option<PathBuf>,
    /// The file that the signing key came from. Without it, a copy of that file that is under a
    /// passphrase cannot be told from other keys, and gets a warning in place of a refusal.
    pub key_file: Option<PathBuf>,
    /// For a directory, whether to sign what links point to, wherever that is, in place of the links.
    pub dereference: bool,
    /// For a directory, globs to leave out. One with no `/` matches a name at any depth.
    pub exclude: Vec<String>,
    /// For a live stream, the longest that appended bytes wait for a checkpoint: 1 s by default.
    pub checkpoint_interval: Duration,
    /// For a live stream, the most bytes that one checkpoint adds: 16 MiB by default, 1 GiB at most.
    pub checkpoint_bytes: u64,
    /// For a live stream that is continued, further anchors for what was signed before. The
    /// signer's own certificates always count.
    pub history_anchors: Vec<Certificate>,
    /// Told of hashing and signing.
    pub progress: Progress,
}

impl Default for PublishOptions {
    fn default() -> Self {
        Self {
            sign: SignOptions::default(),
            version: None,
            seal: None,
            fallback_spool: None,
            key_file: None,
            dereference: false,
            exclude: Vec::new(),
            checkpoint_interval: Duration::from_secs(1),
            checkpoint_bytes: 16 << 20,
            history_anchors: Vec::new(),
            progress: Progress::default(),
        }
    }
}

impl PublishOptions {
    /// Where the seal of `content` goes.
    fn seal_path(&self, content: &Path) -> Result<PathBuf, Error> {
        self.seal.clone().map_or_else(|| Seal::path_for(content), Ok)
    }

    /// `name` with its version: its own, the options', `otherwise`, or the time.
    fn versioned(&self, name: &Name, otherwise: Option<u64>) -> Result<PublicationName, Error> {
        let clock = || SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64);
        match (PublicationName::parse(name), self.version) {
            (Some(name), Some(version)) if name.version() != version => {
                Err(PublishError::TwoVersions { name: name.as_name().clone(), version }.into())
            }
            (Some(name), _) => Ok(name),
            (None, version) => {
                Ok(PublicationName::new(name.clone(), version.or(otherwise).unwrap_or_else(clock))?)
            }
        }
    }
}
