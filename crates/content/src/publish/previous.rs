//! What the previous version kept private, which the next must not publish unasked.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ndnseal_files::place::beside;
use ndnseal_files::read::folder_of;
use ndnseal_files::{AtomicFile, Context};
use ndnseal_format::listing::put_exclusions;
use ndnseal_packet::Name;
use ndnseal_security::{Manifest, PublicationName};

use super::{Publication, PublishOptions};
use crate::directory::Filter;
use crate::reader::FileContent;
use crate::seal::StoredSeal;
use crate::{ContentError, Listing, Objection, Objections, Seal};

/// The versions before the one that is being signed: that of the options, and that whose seal is
/// beside the content. The new version is held to both.
#[derive(Default)]
pub(super) struct Previous {
    /// The manifests of those that were encrypted.
    encrypted: Vec<Manifest>,
    /// The exclusions of those that were not.
    exclusions: Vec<String>,
    /// The version whose seal is being replaced.
    replaced: Option<PublicationName>,
}

impl Previous {
    /// The version that `options` name, if any.
    pub(super) fn given(options: &PublishOptions) -> Self {
        let seal = options.previous.as_ref();
        let encrypted = seal.map(Seal::manifest).filter(is_encrypted).into_iter().collect();
        Self {
            encrypted,
            exclusions: seal.and_then(exclusions_of).unwrap_or_default(),
            replaced: None,
        }
    }

    /// The version that `options` name, and the one whose seal is beside `content`.
    ///
    /// A seal that is damaged counts as none, because signing again is how it is mended.
    pub(super) fn beside(content: &Path, options: &PublishOptions) -> Result<Self, ContentError> {
        let mut previous = Self::given(options);
        let path = options.seal_path(content)?;
        let public = manifest_at(&path).filter(|it| !is_encrypted(it));
        if public.as_ref().is_some_and(|it| it.listing_len().is_some())
            && let Some(exclusions) = Seal::open(&path).ok().as_ref().and_then(exclusions_of)
        {
            previous.exclusions.extend(exclusions);
        }
        let encrypted = manifest_at(&options.seal_path(&beside(content, ".enc")?)?);
        let both = public.into_iter().chain(encrypted.filter(is_encrypted));
        let latest = both.max_by_key(|it| it.name().version());
        previous.replaced = latest.as_ref().map(|it| it.name().clone());
        previous.encrypted.extend(latest.filter(is_encrypted));
        Ok(previous)
    }

    /// As [`beside`](Self::beside), where the seal beside `content` stays as it is.
    pub(super) fn aside(content: &Path, options: &PublishOptions) -> Result<Self, ContentError> {
        Ok(Self { replaced: None, ..Self::beside(content, options)? })
    }

    /// The version `name`, whose seal is being replaced by one of the same content.
    pub(super) fn resigned(name: &PublicationName) -> Self {
        Self { replaced: Some(name.clone()), ..Self::default() }
    }

    /// The lowest version of `name` that would follow the replaced one.
    pub(super) fn next_version(&self, name: &Name) -> u64 {
        let last = self.replaced.as_ref().filter(|last| last.prefix() == name);
        last.map_or(0, |last| last.version().saturating_add(1))
    }

    /// Refuses to follow an encrypted version with a public one, unless `options` allow that.
    pub(super) fn check_encryption(&self, options: &PublishOptions) -> Result<(), ContentError> {
        match self.encrypted.first() {
            Some(last) if options.sign.recipients.is_empty() && !options.allow_unencrypted => {
                Err(ContentError::EncryptionDropped { last: last.name().as_name().clone() })
            }
            _ => Ok(()),
        }
    }

    /// Their exclusions. Those of an encrypted directory are known only if this user
    /// [recorded](record_exclusions) them.
    pub(super) fn exclusions(&self, options: &PublishOptions) -> Result<Vec<String>, ContentError> {
        let mut exclusions = self.exclusions.clone();
        for path in self.encrypted.iter().filter_map(|it| record_path(it.name().prefix(), options))
        {
            match fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                wire => {
                    let record = Listing::decode(wire.doing("read", &path)?.into());
                    let record = record.map_err(|_| ErrorKind::InvalidData).doing("read", &path)?;
                    exclusions.extend_from_slice(record.excludes());
                }
            }
        }
        exclusions.sort_unstable();
        exclusions.dedup();
        Ok(exclusions)
    }
}

impl Publication {
    /// Refuses a version, signed already, that publishes what `options.previous` kept private.
    #[doc(hidden)]
    pub fn check_follows(&self, options: &PublishOptions) -> Result<(), ContentError> {
        let previous = Previous::given(options);
        if !is_encrypted(&self.seal().manifest()) {
            previous.check_encryption(options)?;
        }
        let exclusions = previous.exclusions(options)?;
        let Some(listing) = self.seal().listing()?.filter(|_| !exclusions.is_empty()) else {
            return Ok(());
        };
        let mut filter = Filter::new(self.path(), &[], &options.allow_private, &exclusions)?;
        let excluded = Objection::ExcludedBefore;
        let refused = listing.iter().filter(|entry| filter.judge(&entry.path) == Some(excluded));
        Ok(Objections::check(refused.map(|entry| (excluded, self.path().join(entry.path))))?)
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
        AtomicFile::holding(&path, 0o600, &wire)?.replace()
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

fn is_encrypted(manifest: &Manifest) -> bool {
    manifest.recipients().is_some()
}

fn manifest_at(seal: &Path) -> Option<Manifest> {
    Some(StoredSeal::read_packets(&FileContent::open(seal).ok()?).ok()?.0)
}

fn exclusions_of(seal: &Seal) -> Option<Vec<String>> {
    Some(seal.listing().ok()??.excludes().into())
}
