//! What the previous version kept private, which the next must not publish unasked.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ndnseal_format::listing::put_exclusions;
use ndnseal_packet::Name;
use ndnseal_security::Manifest;

use super::{PublishError, PublishOptions};
use crate::error::Context;
use crate::seal::StoredSeal;
use crate::storage::{AtomicFile, FileContent, beside, folder_of};
use crate::{Error, Listing, Seal};

/// The version before the one that is being signed.
pub(super) struct Previous {
    manifest: Option<Manifest>,
    /// Those of the latest directory that was not encrypted.
    exclusions: Vec<String>,
    /// Whether its seal is beside the content, where nothing else keeps versions in order.
    is_beside: bool,
}

impl Previous {
    /// The version that `options` name, if any.
    pub(super) fn given(options: &PublishOptions) -> Self {
        let seal = options.previous.as_ref();
        let exclusions = seal.and_then(exclusions_of).unwrap_or_default();
        Self { manifest: seal.map(Seal::manifest), exclusions, is_beside: false }
    }

    /// The version that `options` name, or else the one whose seal is beside `content`.
    ///
    /// A seal that cannot be read counts as none, because signing again is how it is mended.
    pub(super) fn beside(content: &Path, options: &PublishOptions) -> Result<Self, Error> {
        if options.previous.is_some() {
            return Ok(Self::given(options));
        }
        let path = options.seal_path(content)?;
        let public = manifest_at(&path).filter(|it| it.recipients().is_none());
        let encrypted = manifest_at(&options.seal_path(&beside(content, ".enc")?)?);
        let encrypted = encrypted.filter(|it| it.recipients().is_some());
        let directory =
            public.as_ref().and_then(|it| it.listing_len().and_then(|_| Seal::open(&path).ok()));
        Ok(Self {
            manifest: public.into_iter().chain(encrypted).max_by_key(|it| it.name().version()),
            exclusions: directory.as_ref().and_then(exclusions_of).unwrap_or_default(),
            is_beside: true,
        })
    }

    /// The version of `manifest`, whose seal is being replaced by one of the same content.
    pub(super) fn resigned(manifest: Manifest) -> Self {
        Self { manifest: Some(manifest), exclusions: Vec::new(), is_beside: true }
    }

    /// The lowest version of `name` that would follow this one.
    pub(super) fn next_version(&self, name: &Name) -> u64 {
        let last = self.manifest.as_ref().filter(|it| self.is_beside && it.name().prefix() == name);
        last.map_or(0, |last| last.name().version().saturating_add(1))
    }

    /// Refuses to follow an encrypted version with a public one, unless `options` allow that.
    pub(super) fn check_encryption(&self, options: &PublishOptions) -> Result<(), PublishError> {
        match self.encrypted() {
            Some(last) if options.sign.recipients.is_empty() && !options.allow_unencrypted => {
                Err(PublishError::EncryptionDropped { last: last.name().as_name().clone() })
            }
            _ => Ok(()),
        }
    }

    /// Its exclusions. Those of an encrypted directory are known only if this user
    /// [recorded](record_exclusions) them.
    pub(super) fn exclusions(&self, options: &PublishOptions) -> Result<Vec<String>, Error> {
        if let Some(path) = self.encrypted().and_then(|it| record_path(it.name().prefix(), options))
        {
            match fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                wire => {
                    let record = Listing::decode(wire.doing("read", &path)?.into());
                    let record = record.map_err(|_| ErrorKind::InvalidData).doing("read", &path)?;
                    return Ok(record.excludes().into());
                }
            }
        }
        Ok(self.exclusions.clone())
    }

    fn encrypted(&self) -> Option<&Manifest> {
        self.manifest.as_ref().filter(|it| it.recipients().is_some())
    }
}

/// Keeps the `exclusions` of an encrypted directory in the user's memory, since its publisher
/// cannot read them from the ciphertext.
pub(super) fn record_exclusions(prefix: &Name, exclusions: &[String], options: &PublishOptions) {
    let Some(path) = record_path(prefix, options) else { return };
    let write = || {
        let mut wire = Vec::new();
        put_exclusions(&mut wire, exclusions);
        fs::create_dir_all(folder_of(&path)).doing("create", folder_of(&path))?;
        let mut file = AtomicFile::create(&path, 0o600)?;
        file.write(&wire)?;
        file.replace()
    };
    if (!exclusions.is_empty() || path.exists())
        && let Err(error) = write()
    {
        tracing::warn!(
            "the next version of {prefix} will not be held to these exclusions: {error}"
        );
    }
}

fn record_path(prefix: &Name, options: &PublishOptions) -> Option<PathBuf> {
    Some(options.memory.folder("exclusions")?.join(&blake3::hash(prefix.value()).to_hex()[..32]))
}

fn manifest_at(seal: &Path) -> Option<Manifest> {
    Some(StoredSeal::read_packets(&FileContent::open(seal).ok()?).ok()?.0)
}

fn exclusions_of(seal: &Seal) -> Option<Vec<String>> {
    Some(seal.listing().ok()??.excludes().into())
}
