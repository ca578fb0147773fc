//! Signing content.

mod compress;
mod credentials;
mod job;
mod live;
mod outputs;
mod previous;
mod publication;
mod resign;
mod secrets;
mod sign;
mod version;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ndnseal_packet::Name;
use ndnseal_security::{Certificate, PublicationName, SignOptions, Trust};

use crate::{ContentError, Memory, Progress, Seal};

pub use job::Tap;
pub use live::{Control, LiveStream};
pub use publication::{BATCH, EncodeBuffers, Publication, PublicationId};
pub use resign::Resigned;
pub use version::Version;

/// How to publish. The default suits most files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PublishOptions {
    /// The scheme, segment size, expiry and recipients.
    pub sign: SignOptions,
    /// The issuers between the recipients and an anchor, in any order.
    pub recipient_issuers: Vec<Certificate>,
    /// Revocation lists, and anchors beside the signer's own.
    ///
    /// No key that a list revokes may sign or be a recipient. The anchors vouch for recipients, for
    /// a seal that is signed again, and for the past of a stream that is continued.
    pub trust: Trust,
    /// Where further revocation lists are remembered. By default, [the user's](Memory::of_user).
    pub memory: Memory,
    /// The seal of the version before, whose encryption and exclusions are not dropped unasked.
    /// The seal beside the content counts too.
    pub previous: Option<Seal>,
    /// Whether a public version may follow an encrypted one.
    pub allow_unencrypted: bool,
    /// Globs of paths to publish although they hold a private key, are well-known holders of secrets,
    /// or were excluded from the previous version. Content that has no path is allowed by `*`.
    ///
    /// The keys of the signer and of its issuers are refused in any case.
    pub allow_private: Vec<String>,
    /// Whether [`Seal::resign`] hashes all the content even if it trusts the old seal.
    pub rehash: bool,
    /// The version, unless the name ends in one. By default, milliseconds since the Unix epoch, or
    /// one more than that of the seal beside the content if that is higher.
    pub version: Option<u64>,
    /// Where the seal goes, if not beside the content.
    pub seal: Option<PathBuf>,
    /// For content that is only to be served. If nothing can be written beside it, the seal is then
    /// kept in memory, with any ciphertext and segment signatures in nameless files in this folder.
    pub fallback_spool: Option<PathBuf>,
    /// The file that the signing key came from. Without it, a copy of that file that is under a
    /// passphrase cannot be told from other keys, and `allow_private` can let it through.
    pub key_file: Option<PathBuf>,
    /// For a directory, whether to sign what links point to, wherever that is, in place of the links.
    pub dereference: bool,
    /// For a directory, globs to leave out. One with no `/` matches a name at any depth.
    /// Any other starts at the directory's top, or is a path into it from the working directory.
    pub exclude: Vec<String>,
    /// For a live stream, the longest that appended bytes wait for a checkpoint: 1 s by default.
    pub checkpoint_interval: Duration,
    /// For a live stream, the most bytes that one checkpoint adds: 16 MiB by default, 1 GiB at most.
    pub checkpoint_bytes: u64,
    /// Told of hashing and signing.
    pub progress: Progress,
}

impl Default for PublishOptions {
    fn default() -> Self {
        Self {
            sign: SignOptions::default(),
            recipient_issuers: Vec::new(),
            trust: Trust::new([]),
            memory: Memory::of_user(),
            previous: None,
            allow_unencrypted: false,
            allow_private: Vec::new(),
            rehash: false,
            version: None,
            seal: None,
            fallback_spool: None,
            key_file: None,
            dereference: false,
            exclude: Vec::new(),
            checkpoint_interval: Duration::from_secs(1),
            checkpoint_bytes: 16 << 20,
            progress: Progress::default(),
        }
    }
}

impl PublishOptions {
    /// Adds a recipient, given as its certificate and then its issuers.
    pub fn encrypt_to(&mut self, chain: impl IntoIterator<Item = Certificate>) {
        let mut chain = chain.into_iter();
        self.sign.recipients.extend(chain.next());
        self.recipient_issuers.extend(chain);
    }

    /// Where the seal of `content` goes.
    fn seal_path(&self, content: &Path) -> Result<PathBuf, ContentError> {
        self.seal.clone().map_or_else(|| Seal::path_for(content), Ok)
    }

    /// `name` with its version: its own, the options', or `otherwise`.
    fn versioned(&self, name: &Name, otherwise: u64) -> Result<PublicationName, ContentError> {
        match (PublicationName::parse(name), self.version) {
            (Some(name), Some(version)) if name.version() != version => {
                Err(ContentError::TwoVersions { name: name.as_name().clone(), version })
            }
            (Some(name), _) => Ok(name),
            (None, version) => {
                Ok(PublicationName::new(name.clone(), version.unwrap_or(otherwise))?)
            }
        }
    }
}

/// The version that the time gives.
fn clock_version() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
