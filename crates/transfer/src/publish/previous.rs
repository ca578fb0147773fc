//! What the previous version kept private, which the next must not publish unasked.

use std::path::Path;

use ndnseal_security::Manifest;

use super::{PublishError, PublishOptions};
use crate::seal::StoredSeal;
use crate::storage::{FileContent, beside};
use crate::{Error, Seal};

/// The privacy of the version before the one that is being signed.
#[derive(Default)]
pub(super) struct Previous {
    /// Its manifest, if it was encrypted.
    encrypted: Option<Manifest>,
    /// Those of an encrypted directory are in its ciphertext, and so are not known.
    pub(super) exclusions: Vec<String>,
}

impl Previous {
    /// The version that `options` name, if any.
    pub(super) fn given(options: &PublishOptions) -> Self {
        let Some(seal) = &options.previous else { return Self::default() };
        let encrypted = Some(seal.manifest()).filter(|it| it.recipients().is_some());
        Self { encrypted, exclusions: exclusions_of(seal) }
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
        let is_later = |encrypted: &Manifest| {
            public.as_ref().is_none_or(|it| it.name().version() <= encrypted.name().version())
        };
        let encrypted = manifest_at(&options.seal_path(&beside(content, ".enc")?)?);
        let encrypted = encrypted.filter(|it| it.recipients().is_some() && is_later(it));
        let directory = public.and_then(|it| it.listing_len()).and_then(|_| Seal::open(&path).ok());
        Ok(Self { encrypted, exclusions: directory.as_ref().map_or(Vec::new(), exclusions_of) })
    }

    /// Refuses to follow an encrypted version with a public one, unless `options` allow that.
    pub(super) fn check_encryption(&self, options: &PublishOptions) -> Result<(), PublishError> {
        match &self.encrypted {
            Some(last) if options.sign.recipients.is_empty() && !options.allow_unencrypted => {
                Err(PublishError::EncryptionDropped { last: last.name().as_name().clone() })
            }
            _ => Ok(()),
        }
    }
}

fn manifest_at(seal: &Path) -> Option<Manifest> {
    Some(StoredSeal::read_packets(&FileContent::open(seal).ok()?).ok()?.0)
}

fn exclusions_of(seal: &Seal) -> Vec<String> {
    seal.listing().ok().flatten().map_or(Vec::new(), |listing| listing.excludes().into())
}
