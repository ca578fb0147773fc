//! Verifying a copy against its seal, under the same policy as a fetch.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_format::seal::Head;
use ndnseal_packet::Name;
use ndnseal_proto::trust_policy::{TrustError, TrustOptions, TrustPolicy};
use ndnseal_security::{Attestation, PrivateKey, Timestamp, Trust, VerifiedManifest};

use crate::{ContentError, Memory, Progress, Seal};

/// What [`Seal::verify`] and `verify_fetched` demand.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// The name that the seal must be for, or a prefix of it. It may be left out only if an anchor
    /// itself signed. With a version, that version passes even if a higher one has been seen.
    pub name: Option<Name>,
    /// The time at which certificates must be valid, if not the present.
    pub at: Option<Timestamp>,
    /// Accept only a version that a freshness statement of at most this age names.
    pub max_age: Option<Duration>,
    /// Freshness statements, beside the remembered ones.
    pub statements: Vec<Attestation>,
    /// Accept a stream whose end was not signed, and which may therefore be cut short.
    pub allow_unfinished: bool,
    /// Accept paths that the seal's exclusions match. Nothing vouches for those.
    pub allow_excluded: bool,
    /// For `verify_fetched`: the copy is to hold only these paths or globs of a directory.
    pub only: Vec<PathBuf>,
    /// For `verify_fetched`: the copy is to hold none of these.
    pub exclude: Vec<PathBuf>,
    /// For `verify_fetched`: the recipient's key that a decrypted copy was fetched with.
    pub decrypt: Option<PrivateKey>,
    /// The revocations and versions that are known.
    pub memory: Memory,
    /// Counts the bytes that are hashed.
    pub progress: Progress,
}

impl Seal {
    /// Checks that the seal is trusted, and that `path` is exactly what it covers. No source is asked.
    ///
    /// If the content differs, [`ContentError::Damaged`] says where.
    pub fn verify(
        &self,
        path: &Path,
        trust: &Trust,
        options: &VerifyOptions,
    ) -> Result<VerifiedManifest, ContentError> {
        let manifest = options.judge(&self.head(), trust)?;
        let content =
            self.check_copy(&manifest, path, options.allow_excluded, &options.progress)?;
        self.verify_signatures(&manifest, &*content, &options.progress)?;
        content.check_unchanged()?;
        options.check_ended(manifest)
    }
}

impl VerifyOptions {
    /// The seal to verify `path` against: the `named` one, or else PATH.seal. It is `None` if the
    /// copy is one for `verify_fetched`.
    pub fn find_seal(
        &self,
        path: &Path,
        named: Option<&Path>,
    ) -> Result<Option<Seal>, ContentError> {
        let seal = named.map_or_else(|| Seal::path_for(path), |named| Ok(named.into()))?;
        let is_whole = self.only.is_empty() && self.exclude.is_empty() && self.decrypt.is_none();
        let has_seal = named.is_some() || is_whole && seal.symlink_metadata().is_ok();
        has_seal.then(|| Seal::open(&seal)).transpose()
    }

    #[doc(hidden)]
    pub fn judge(&self, head: &Head, trust: &Trust) -> Result<VerifiedManifest, ContentError> {
        let (now, max_age) = (crate::now(), self.max_age);
        let at = self.at.unwrap_or(now);
        let terms = TrustOptions { at: Some(at), max_age, ..TrustOptions::default() };
        let policy = TrustPolicy::new(trust.clone(), self.memory.records(), terms);
        for statement in &self.statements {
            policy.add_attestation(statement.clone());
        }
        Ok(policy.verify_offline(head, self.name.as_ref(), (std::time::Instant::now(), now))?)
    }

    #[doc(hidden)]
    pub fn check_ended(
        &self,
        manifest: VerifiedManifest,
    ) -> Result<VerifiedManifest, ContentError> {
        if manifest.checkpoint().is_some_and(|it| !it.end) && !self.allow_unfinished {
            return Err(TrustError::Unfinished { name: manifest.name().as_name().clone() }.into());
        }
        Ok(manifest)
    }
}
