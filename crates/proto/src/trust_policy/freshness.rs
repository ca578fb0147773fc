//! Learning from freshness statements which version is current.

use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{
    Attestation, Error as Refusal, Fault, PublicationName, StatementError, Trust, VerifiedManifest,
};

use super::lists::read_statement;
use super::open::{OpenRequest, unversioned};
use super::seen::{AttestedVersion, SeenVersion};
use super::{MIN_OFFER_WAIT, Network, OFFER_TIMEOUT, TrustPolicy, offer_wait};
use crate::Error;

/// Identities that are asked for a statement, since each costs a round trip.
const MAX_IDENTITIES: usize = 8;

impl TrustPolicy {
    /// Supplies a statement, which is then judged like one from a source.
    pub fn add_attestation(&self, attestation: Attestation) {
        self.state().given.push(attestation);
    }

    /// The statement called `name` that a source offers, if it counts and is later than `held`.
    pub async fn attestation_after(
        &self,
        network: &impl Network,
        name: &Name,
        held: Option<u64>,
    ) -> Result<Option<Attestation>, Error> {
        self.recall_lists()?;
        let manifest = self.open_attestation(network, name).await?;
        if Some(manifest.name().version()) <= held {
            return Ok(None);
        }
        let attestation = read_statement(network, &manifest).await?.try_into()?;
        self.trust().check_attestation(&attestation, self.time(network))?;
        Ok(Some(attestation))
    }

    /// Opens the version that is `attested`.
    pub(super) async fn open_current(
        &self,
        network: &impl Network,
        wanted: OpenRequest<'_>,
        attested: &AttestedVersion,
    ) -> Result<(VerifiedManifest, SeenVersion), Error> {
        let current = &attested.current;
        let given = PublicationName::parse(wanted.name);
        if given.as_ref().is_some_and(|given| *given != current.name) {
            let (name, current) = (wanted.name.clone(), current.name.version());
            return Err(Refusal::from(StatementError::NotCurrent { name, current }).into());
        }
        let called = |name| OpenRequest { name, offered: None, allow_stale: true, ..wanted };
        let manifest = match self.open_unrevoked(network, called(current.name.as_name())).await {
            // A source that has only another version is rolled back, which is no network fault.
            Err(error @ Error::NotServed(_)) => {
                self.open_unrevoked(network, called(current.name.prefix())).await.or(Err(error))?
            }
            outcome => outcome?,
        };
        current.check(&manifest)?;
        let mut seen = SeenVersion::new(&manifest, network.time()).named_by(attested);
        if given.is_none() {
            seen.replaces = self.check_order(network, manifest.name(), Some(attested)).await?;
        }
        Ok((manifest, seen))
    }

    /// What the statement of the shortest identity says of `name`, so that a stolen key cannot
    /// overrule its issuer. One that has expired, or omits the name, lets a longer identity speak.
    pub(super) async fn current(
        &self,
        network: &impl Network,
        name: &Name,
        max_age: Duration,
    ) -> Result<AttestedVersion, Error> {
        let prefix = &unversioned(name);
        PublicationName::check_prefix(prefix)?;
        if !self.trust().covers(prefix) {
            return Err(Refusal::NoAnchor(prefix.clone()).into());
        }
        let mut failures = Vec::new();
        for name in attestation_names(&self.trust(), prefix) {
            let Some(newest) = self.newest_attestation(network, &name, &mut failures).await? else {
                continue;
            };
            match self.trust().current(&newest, prefix, self.time(network), max_age) {
                Ok(current) => {
                    return Ok(AttestedVersion {
                        current,
                        statement_version: newest.name().version(),
                    });
                }
                Err(Refusal::Statement(StatementError::NotAttested { .. })) => {}
                Err(expired @ Refusal::Expired(..)) => failures.push(expired.into()),
                Err(refusal) => return Err(refusal.into()),
            }
        }
        // A refusal says more than a silence does.
        failures.retain(|error| !matches!(error, Error::NotServed(_)));
        let telling = failures.into_iter().min_by_key(|error| error.fault() == Fault::Network);
        let unnamed = || Refusal::from(StatementError::NotAttested { name: prefix.clone() }).into();
        Err(telling.unwrap_or_else(unnamed))
    }

    /// The highest version of the statement called `name` that counts, from the records, the user
    /// or a source. Why others do not count is added to `failures`.
    async fn newest_attestation(
        &self,
        network: &impl Network,
        name: &Name,
        failures: &mut Vec<Error>,
    ) -> Result<Option<Attestation>, Error> {
        let mut known = self.records.attestations(name)?;
        known.extend(self.state().given.iter().filter(|it| it.name().prefix() == name).cloned());
        match self.fetch_attestation(network, name, &known).await {
            Ok(fetched) => known.extend(fetched),
            Err(error) => failures.push(error),
        }
        for attestation in &known {
            let wait = offer_wait(network, MIN_OFFER_WAIT);
            self.seek_lists(network, attestation.chain(), wait).await?;
        }
        let (trust, at) = (self.trust(), self.time(network));
        known.retain(|attestation| {
            let outcome = trust.check_attestation(attestation, at);
            outcome.map_err(|refusal| failures.push(refusal.into())).is_ok()
        });
        // Of equal versions, the one that was known first stands.
        let newest = known.into_iter().rev().max_by_key(|it| it.name().version());
        if let Some(newest) = &newest
            && let Err(error) = self.records.keep_attestation(newest)
        {
            tracing::warn!("later runs will not know of {}: {error}", newest.name());
        }
        Ok(newest)
    }

    /// The statement on offer, unless it is among `known`.
    async fn fetch_attestation(
        &self,
        network: &impl Network,
        name: &Name,
        known: &[Attestation],
    ) -> Result<Option<Attestation>, Error> {
        let manifest = self.open_attestation(network, name).await?;
        let is_same = |it: &Attestation| {
            it.manifest().packet() == manifest.packet() && it.chain() == manifest.chain()
        };
        if known.iter().any(is_same) {
            return Ok(None);
        }
        Ok(Some(read_statement(network, &manifest).await?.try_into()?))
    }

    async fn open_attestation(
        &self,
        network: &impl Network,
        name: &Name,
    ) -> Result<VerifiedManifest, Error> {
        network.check_offered(name, OFFER_TIMEOUT).await?;
        self.open_unrevoked(network, OpenRequest::statement(name)).await
    }
}

/// The names of the statements that may speak for `prefix`, from the shortest identity.
pub fn attestation_names(trust: &Trust, prefix: &Name) -> Vec<Name> {
    let identities = (0..=prefix.len()).map(|depth| prefix.prefix(depth));
    let names = identities.map(|identity| Attestation::name_for(&identity));
    names.filter(|name| trust.covers(name)).take(MAX_IDENTITIES).collect()
}
