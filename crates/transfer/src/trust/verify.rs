//! Verifying a copy against its seal, under the same policy as a fetch.

use std::path::Path;
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_proto::trust_policy::{TrustOptions, TrustPolicy};
use ndnseal_security::{Attestation, Timestamp, Trust, VerifiedManifest};

use crate::{Error, Memory, Progress, Seal, TrustError};

/// What [`Seal::verify`] demands.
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
    /// The revocations and versions that are known.
    pub memory: Memory,
    /// Counts the bytes that are hashed.
    pub progress: Progress,
}

impl Seal {
    /// Checks that the seal is trusted, and that `path` is exactly what it covers. No source is asked.
    ///
    /// If the content differs, [`Error::Damaged`] says where.
    pub fn verify(
        &self,
        path: &Path,
        trust: &Trust,
        options: &VerifyOptions,
    ) -> Result<VerifiedManifest, Error> {
        let (now, max_age) = (crate::now(), options.max_age);
        let at = options.at.unwrap_or(now);
        let terms = TrustOptions { at: Some(at), max_age, ..TrustOptions::default() };
        let policy = TrustPolicy::new(trust.clone(), options.memory.records(), terms);
        for statement in &options.statements {
            policy.add_attestation(statement.clone());
        }
        let clocks = (std::time::Instant::now(), now);
        let manifest = policy.verify_offline(&self.head(), options.name.as_ref(), clocks)?;

        let content =
            self.check_copy(&manifest, path, options.allow_excluded, &options.progress)?;
        self.verify_signatures(&manifest, &*content, &options.progress)?;
        content.check_unchanged()?;
        if manifest.checkpoint().is_some_and(|it| !it.end) && !options.allow_unfinished {
            return Err(TrustError::Unfinished { name: manifest.name().as_name().clone() }.into());
        }
        Ok(manifest)
    }
}
