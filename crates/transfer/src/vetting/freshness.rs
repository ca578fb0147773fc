//! Learning from attestations which version is current.

use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{
    Attestation, Current, Error as Refusal, Fault, PublicationName, StatementError, Timestamp,
    Trust, VerifiedManifest,
};

use super::{Memory, Terms, UNDECLARED_GRACE};
use crate::{Client, Error};

/// Identities that are asked for an attestation, since each costs a round trip.
const MAX_IDENTITIES: usize = 8;

/// The search for the attestation that speaks for one publication.
///
/// Identities are heard from the shortest, so that a stolen key cannot overrule its issuer.
struct Hearing<'a> {
    prefix: &'a Name,
    at: Timestamp,
    max_age: Duration,
    /// What to report if none speaks: the first refusal, or else a silence.
    failure: Option<Error>,
}

impl Client {
    /// Opens the version of `name` that an attestation of at most `max_age` names.
    pub(crate) async fn open_current(
        &self,
        name: &Name,
        max_age: Duration,
        terms: Terms,
    ) -> Result<VerifiedManifest, Error> {
        let given = PublicationName::parse(name);
        let prefix = given.as_ref().map_or(name, PublicationName::prefix);
        let current = self.current(prefix, max_age).await?;
        if given.as_ref().is_some_and(|given| *given != current.name) {
            let current = current.name.version();
            return Err(
                Refusal::from(StatementError::NotCurrent { name: name.clone(), current }).into()
            );
        }
        let manifest = match self.open_vetted(current.name.as_name(), terms).await {
            // A source that has only another version is rolled back, which is no fault of the network.
            Err(error @ Error::NotServed(_)) => {
                self.open_vetted(prefix, terms).await.or(Err(error))?
            }
            outcome => outcome?,
        };
        current.check(&manifest)?;
        Ok(manifest)
    }

    async fn current(&self, prefix: &Name, max_age: Duration) -> Result<Current, Error> {
        PublicationName::check_prefix(prefix)?;
        if !self.trust().covers(prefix) {
            return Err(Refusal::NoAnchor(prefix.clone()).into());
        }
        let mut hearing = Hearing { prefix, at: self.time(), max_age, failure: None };
        for name in attestation_names(&self.trust(), prefix) {
            let mut known: Vec<Attestation> = self.options().memory.recall(&name);
            known.extend(self.knowledge().lock().attestations.get(&name).cloned());
            match self.fetch_attestation(&name, &known).await {
                Ok(fetched) => known.push(fetched),
                Err(error) => hearing.note(error),
            }
            for attestation in &known {
                self.gather_lists(attestation.chain(), UNDECLARED_GRACE).await;
            }
            let trust = self.trust();
            hearing.at = self.time();
            let Some(newest) = hearing.newest(&trust, known) else { continue };
            self.options().memory.remember(&newest);
            self.knowledge().lock().attestations.insert(name, newest.clone());
            if let Some(ruling) = hearing.hear(&trust, &newest) {
                return ruling;
            }
        }
        Err(hearing.into_failure())
    }

    /// The attestation called `name` that is on offer, if it counts and is later than `held`.
    pub(crate) async fn attestation_after(
        &self,
        name: &Name,
        held: Option<u64>,
    ) -> Result<Option<Attestation>, Error> {
        self.check_offered(name).await?;
        let manifest = self.open_vetted(name, self.statement_terms()).await?;
        if Some(manifest.name().version()) <= held {
            return Ok(None);
        }
        let attestation = self.read_statement(&manifest).await?.try_into()?;
        self.trust().check_attestation(&attestation, self.time())?;
        Ok(Some(attestation))
    }

    /// The attestation on offer, whose content is fetched unless it is among `known`.
    async fn fetch_attestation(
        &self,
        name: &Name,
        known: &[Attestation],
    ) -> Result<Attestation, Error> {
        self.check_offered(name).await?;
        let manifest = self.open_vetted(name, self.statement_terms()).await?;
        let is_same = |it: &&Attestation| {
            it.manifest().packet() == manifest.packet() && it.chain() == manifest.chain()
        };
        match known.iter().find(is_same) {
            Some(same) => Ok(same.clone()),
            None => Ok(self.read_statement(&manifest).await?.try_into()?),
        }
    }
}

impl Memory {
    /// The current version of `prefix` with no network, by `given` and the remembered attestations.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let now = std::time::SystemTime::now().into();
    /// let manifest = Manifest::clone(&*client.open(&notes).await?);
    /// let attestation = ndnseal_security::Attestation::sign(&signer, None, &[manifest], now, day)?;
    /// let current = Memory::default().current(&client.trust(), &[attestation], &notes, now, day)?;
    /// assert_eq!(current.name.prefix(), &notes);
    /// # Ok(()) }
    /// ```
    pub fn current(
        &self,
        trust: &Trust,
        given: &[Attestation],
        prefix: &Name,
        at: Timestamp,
        max_age: Duration,
    ) -> Result<Current, Error> {
        let mut hearing = Hearing { prefix, at, max_age, failure: None };
        let mut trust = trust.clone();
        for name in attestation_names(&trust, prefix) {
            let mut known: Vec<Attestation> = self.recall(&name);
            known.extend(given.iter().filter(|it| *it.name().prefix() == name).cloned());
            for attestation in &known {
                trust = self.with_lists(&trust, attestation.chain());
            }
            let Some(newest) = hearing.newest(&trust, known) else { continue };
            self.remember(&newest);
            if let Some(ruling) = hearing.hear(&trust, &newest) {
                return ruling;
            }
        }
        Err(hearing.into_failure())
    }
}

impl Hearing<'_> {
    /// The highest version that counts; of equals, the first. A revoked key's does not count.
    fn newest(&mut self, trust: &Trust, mut known: Vec<Attestation>) -> Option<Attestation> {
        known.retain(|attestation| {
            let outcome = trust.check_attestation(attestation, self.at);
            outcome.map_err(|refusal| self.note(refusal.into())).is_ok()
        });
        known.into_iter().rev().max_by_key(|attestation| attestation.name().version())
    }

    /// `None` if `attestation` has expired or is silent, so that a longer identity may speak.
    fn hear(&mut self, trust: &Trust, attestation: &Attestation) -> Option<Result<Current, Error>> {
        match trust.current(attestation, self.prefix, self.at, self.max_age) {
            Ok(current) => Some(Ok(current)),
            Err(Refusal::Statement(StatementError::NotAttested { .. })) => None,
            Err(expired @ Refusal::Expired(..)) => {
                self.note(expired.into());
                None
            }
            Err(refusal) => Some(Err(refusal.into())),
        }
    }

    fn note(&mut self, error: Error) {
        let is_more_telling = self.failure.as_ref().is_none_or(|it| it.fault() == Fault::Network);
        if is_more_telling && !matches!(error, Error::NotServed(_)) {
            self.failure = Some(error);
        }
    }

    fn into_failure(self) -> Error {
        let unnamed = || Refusal::from(StatementError::NotAttested { name: self.prefix.clone() });
        self.failure.unwrap_or_else(|| unnamed().into())
    }
}

/// The names of the attestations that may speak for `prefix`, from the shortest identity.
pub(crate) fn attestation_names(trust: &Trust, prefix: &Name) -> Vec<Name> {
    let identities = (0..=prefix.len()).map(|depth| prefix.prefix(depth));
    let names = identities.map(|identity| Attestation::name_for(&identity));
    names.filter(|name| trust.covers(name)).take(MAX_IDENTITIES).collect()
}
