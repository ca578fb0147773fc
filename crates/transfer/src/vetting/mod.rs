//! Opening a name with the revocation lists and the attestation that it needs, fetched as it goes.

mod enclosing;
mod freshness;
mod lists;
mod memory;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ndnseal_packet::{Interest, Name};
use ndnseal_security::{
    Attestation, Error as Refusal, PublicationName, Statement, StatementError, Timestamp, Trust,
    VerifiedManifest,
};
use tokio::time::Instant;

pub(crate) use self::freshness::attestation_names;
use self::lists::Turn;
pub use self::memory::Memory;
use crate::fetch::Timeouts;
use crate::seal::FileSeal;
use crate::{Client, Error, FetchStats, Publication, Report, VerifiedSegment};

/// How often a name is opened anew because a list that has just come revokes what was found.
const MAX_ROUNDS: usize = 8;
/// Versions that are tried, from the highest, when the one on offer is a revoked key's.
const MAX_CANDIDATES: usize = 64;
/// How many of those may turn out not to be served, which takes seconds each.
const MAX_UNSERVED: usize = 8;
/// How long sources get to say that they have a list or an attestation that may not exist.
const OFFER_PATIENCE: Duration = Duration::from_secs(3);
/// The least that they get for a list that nothing declares. Few issuers have one, and not all
/// forwarders say so with a Nack.
const UNDECLARED_GRACE: Duration = Duration::from_millis(200);

/// What one client has learnt.
pub(crate) struct Knowledge(Mutex<State>);

struct State {
    trust: Trust,
    /// By the name of the list. Opens that need the same list take turns, so it is fetched once.
    turns: HashMap<Name, Arc<tokio::sync::Mutex<Turn>>>,
    attestations: HashMap<Name, Attestation>,
    /// What the latest fetch of each list and attestation has cost.
    costs: HashMap<Name, FetchStats>,
}

/// On what terms a name is opened.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) timeouts: Timeouts,
    pub(crate) min_version: u64,
}

impl Knowledge {
    pub(crate) fn new(trust: Trust) -> Self {
        Self(Mutex::new(State {
            trust,
            turns: HashMap::new(),
            attestations: HashMap::new(),
            costs: HashMap::new(),
        }))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Client {
    /// The anchors, with the revocation lists that the client was given or has found since.
    pub fn trust(&self) -> Trust {
        self.knowledge().lock().trust.clone()
    }

    /// Opens `name` under a chain that has passed all the lists that it declares.
    pub(crate) async fn open_vetted(
        &self,
        name: &Name,
        terms: Terms,
    ) -> Result<VerifiedManifest, Error> {
        let mut rounds = 0;
        loop {
            let started = Instant::now();
            let offers = self.seek_lists(name).await;
            let manifest = match self.open_past_revoked(name, terms).await {
                Err(error @ Error::NotServed(_)) => {
                    self.open_past_stopped(name, terms).await.ok_or(error)?
                }
                outcome => outcome?,
            };
            // Opening has taken at least one round trip, so that long is enough for one more.
            let grace = started.elapsed().clamp(UNDECLARED_GRACE, OFFER_PATIENCE);
            let has_issuers = !self.trust().issuers_of(manifest.chain()).is_empty();
            let deadline = if has_issuers { started + grace } else { started };
            self.take_offers(offers, deadline).await;
            self.gather_lists(manifest.chain(), grace).await;
            rounds += 1;
            match self.trust().check_revocations(manifest.chain(), self.time()) {
                Ok(()) => return Ok(manifest),
                Err(refusal) if is_void(&refusal) && rounds < MAX_ROUNDS => {}
                Err(refusal) => return Err(refusal.into()),
            }
        }
    }

    /// Opens `name` under the lists at hand. If its newest version is void, the next one counts.
    async fn open_past_revoked(
        &self,
        name: &Name,
        terms: Terms,
    ) -> Result<VerifiedManifest, Error> {
        let trust = self.trust().deferring_lists();
        let refusal = match self.open_under(name, trust, terms).await {
            Err(Error::Security(refusal)) if is_void(&refusal) => refusal,
            outcome => return outcome,
        };
        let Some(manifest) = self.open_highest(name, terms).await else {
            return Err(refusal.into());
        };
        tracing::warn!("taking {} in place of a higher version: {refusal}", manifest.name());
        Ok(manifest)
    }

    /// A verifying forwarder passes on a thief's discovery answer, and then stops the manifest. So
    /// where keys have been revoked, a version that nobody serves hides no lower one.
    async fn open_past_stopped(&self, name: &Name, terms: Terms) -> Option<VerifiedManifest> {
        if !self.has_revocations_over(name).await {
            return None;
        }
        let manifest = self.open_highest(name, terms).await?;
        tracing::warn!("taking {}, the highest version that is served", manifest.name());
        Some(manifest)
    }

    /// The highest version in the catalogue that opens, unless `name` asks for a certain one.
    async fn open_highest(&self, name: &Name, terms: Terms) -> Option<VerifiedManifest> {
        if PublicationName::parse(name).is_some() {
            return None;
        }
        let trust = self.trust().deferring_lists();
        let offered = self.versions(name).await.ok()?;
        let mut unserved = 0;
        for version in offered.iter().rev().take(MAX_CANDIDATES) {
            match self.open_under(version.as_name(), trust.clone(), terms).await {
                Ok(manifest) => return Some(manifest),
                Err(Error::Security(_)) => {}
                Err(Error::NotServed(_)) if unserved < MAX_UNSERVED => unserved += 1,
                Err(_) => break,
            }
        }
        None
    }

    /// Succeeds if a source or a cache has some version of `prefix`. It takes one round trip.
    async fn check_offered(&self, prefix: &Name) -> Result<(), Error> {
        self.check_offered_within(prefix, OFFER_PATIENCE).await
    }

    async fn check_offered_within(&self, prefix: &Name, patience: Duration) -> Result<(), Error> {
        let interest = Interest::builder(PublicationName::discovery(prefix)).can_be_prefix();
        self.ask(interest, patience.min(self.options().timeout)).await.map(drop)
    }

    async fn read_statement(&self, manifest: &VerifiedManifest) -> Result<Statement, Error> {
        Statement::check_manifest(manifest)?;
        let segmentation = manifest.segmentation();
        let mut content = vec![0; segmentation.length() as usize];
        let place = |segment: VerifiedSegment| {
            let start = segmentation.bytes_of(segment.index()..segment.index()).start as usize;
            content[start..][..segment.content().len()].copy_from_slice(segment.content());
        };
        let cost = self.fetch(manifest, 0..segmentation.segments(), place).await?;
        self.knowledge().lock().costs.insert(manifest.name().prefix().clone(), cost);
        Ok(Statement::new((**manifest).clone(), manifest.chain().into(), content.into())?)
    }

    /// What it cost to get `statement`: nothing, if it came from a file or from the memory.
    pub(crate) fn take_report(&self, statement: &Statement) -> Report {
        let cost = self.knowledge().lock().costs.remove(statement.name().prefix());
        let bytes = statement.content().len() as u64;
        Report { bytes, network: cost.unwrap_or_default(), ..Report::default() }
    }

    /// A minimum version is meant for content, and not for what vouches for it.
    fn statement_terms(&self) -> Terms {
        let timeouts = Timeouts { timeout: self.options().timeout, through_no_route: false };
        Terms { timeouts, min_version: 0 }
    }

    fn time(&self) -> Timestamp {
        self.options().at.unwrap_or_else(crate::now)
    }
}

impl Publication {
    /// A revocation list or an attestation, to be served or stored. It needs no key.
    ///
    /// ```
    /// # use ndnseal_security::{Algorithm, PrivateKey, RevocationList, Signer};
    /// # let now = std::time::SystemTime::now().into();
    /// # let day = std::time::Duration::from_secs(86_400);
    /// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
    /// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, day)?;
    /// let list = RevocationList::sign(&signer, None, &[], now, day)?;
    /// let publication = ndnseal_transfer::Publication::from_statement(&list)?;
    /// assert_eq!(publication.seal().manifest().name(), list.name());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_statement(statement: &Statement) -> Result<Self, Error> {
        let manifest = statement.manifest().clone();
        let content = statement.content().clone();
        let seal = FileSeal::new(manifest, statement.chain(), statement.tree(), &content)?;
        Self::from_content(content, seal.into())
    }
}

/// Whether a version counts for nothing, so that it hides no lower one.
pub(crate) fn is_void(refusal: &Refusal) -> bool {
    matches!(
        refusal,
        Refusal::Statement(StatementError::Revoked { .. } | StatementError::OthersList { .. })
    )
}
