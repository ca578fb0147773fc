//! Getting revocation lists from the records and from every source.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, join_all, select};
use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Fault, RevocationList, Statement, VerifiedManifest};

use super::open::OpenRequest;
use super::{Network, OFFER_TIMEOUT, TrustError, TrustPolicy};
use crate::Error;

/// How long a consumer that lives on, as one that follows a stream does, keeps to a list.
const REFRESH_AFTER: Duration = Duration::from_secs(60);
/// The same where a declared list is missing or has expired.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// The most statements that are fetched on the word of one catalogue.
pub(super) const MAX_CANDIDATE_STATEMENTS: usize = 16;

impl TrustPolicy {
    /// Holds all that is opened from now on against `list`, and remembers it if it has to do with
    /// the anchors.
    pub fn add_list(&self, list: RevocationList) {
        if self.trust().check_list(&list).is_ok()
            && let Err(error) = self.records.keep_list(&list)
        {
            tracing::warn!("later runs will not know of {}: {error}", list.name());
        }
        let mut state = self.state();
        state.trust = state.trust.with_list(list);
    }

    /// Takes in the lists that any program has recorded since the last call.
    pub fn recall_lists(&self) -> Result<(), Error> {
        let state = &mut *self.state();
        let lists = self.records.lists_except(&mut state.recalled)?;
        let relevant = lists.iter().filter(|list| state.trust.may_verify(list.name().prefix()));
        state.trust = state.trust.with_all_lists(relevant);
        Ok(())
    }

    /// Fetches the list called `name`, unless no source offers it or that version is at hand.
    /// With a version, it fetches that one, even if a later one is at hand.
    pub async fn refresh_list(&self, network: &impl Network, name: &Name) -> Result<(), Error> {
        self.recall_lists()?;
        if RevocationList::is_name(name) {
            network.check_offered(name, OFFER_TIMEOUT).await?;
        }
        let manifest = self.resolve_past_revoked(network, OpenRequest::statement(name)).await?;
        self.read_list(network, &manifest).await.map(drop)
    }

    /// Whether a key in `chain` is revoked, by the lists at hand or by those that a source has.
    pub async fn revokes(
        &self,
        network: &impl Network,
        chain: &[Certificate],
    ) -> Result<bool, Error> {
        self.seek_lists(network, chain, OFFER_TIMEOUT).await?;
        Ok(self.trust().revokes(chain))
    }

    /// Gets the lists that count for `chain`. Whether they suffice is for the trust to say.
    ///
    /// Sources get `wait` to say that they have one that is not required.
    pub(super) async fn seek_lists(
        &self,
        network: &impl Network,
        chain: &[Certificate],
        wait: Duration,
    ) -> Result<(), Error> {
        self.seek_lists_of_unknown_issuer(network, chain).await?;
        let trust = self.trust();
        // From the top down, so that nothing is fetched on the word of a revoked key.
        for issuer in trust.issuers_of(chain) {
            if self.trust().revokes(chain) {
                break;
            }
            let is_required = trust.requires_list_for(chain, issuer);
            let wait = if is_required { OFFER_TIMEOUT } else { wait };
            self.seek_list(network, issuer, is_required, after(network, wait)).await?;
        }
        Ok(())
    }

    /// Gets the optional lists of the anchors of `name` and of their issuers, whose names are
    /// known before any chain is. [`seek_list`](Self::seek_list) explains `wait_is_over`.
    pub(super) async fn seek_anchor_lists(
        &self,
        network: &impl Network,
        name: &Name,
        wait_is_over: impl Future<Output = bool> + Clone,
    ) -> Result<(), Error> {
        let trust = self.trust();
        let mut seeking = Vec::new();
        for anchor in trust.anchors() {
            let chain = std::slice::from_ref(anchor);
            for issuer in [trust.issuers_of(chain), vec![anchor]].concat() {
                if name.starts_with(anchor.identity()) && !trust.requires_list_for(chain, issuer) {
                    seeking.push(self.seek_list(network, issuer, false, wait_is_over.clone()));
                }
            }
        }
        join_all(seeking).await.into_iter().collect()
    }

    /// Whether an issuer above `name` has revoked any key, by the lists at hand or its anchors'.
    pub(super) async fn has_revocations_over(
        &self,
        network: &impl Network,
        name: &Name,
        wait: Duration,
    ) -> Result<bool, Error> {
        for anchor in self.trust().anchors() {
            if name.starts_with(anchor.identity()) {
                self.seek_list(network, anchor, false, after(network, wait)).await?;
            }
        }
        let is_over = |list: &RevocationList| name.starts_with(list.issuer().identity());
        Ok(self.trust().lists().iter().any(|list| is_over(list) && list.keys().len() > 0))
    }

    /// Gets the list of `issuer`, unless that was done lately.
    ///
    /// The wait for an offer ends with `wait_is_over`. That gives false if the caller no longer
    /// needs the list, in which case the sources have not had their time, and are asked again.
    async fn seek_list(
        &self,
        network: &impl Network,
        issuer: &Certificate,
        is_required: bool,
        wait_is_over: impl Future<Output = bool>,
    ) -> Result<(), Error> {
        let name = RevocationList::name_for(issuer);
        let turn = self.state().asked.entry(name.clone()).or_default().clone();
        let mut asked = turn.lock().await;
        let expires = self.trust().list_of(issuer).map(|list| list.expires());
        let is_lacking = is_required && expires.is_none_or(|at| self.time(network) > at);
        let pause = if is_lacking { RETRY_AFTER } else { REFRESH_AFTER };
        if asked.is_some_and(|asked| network.now() - asked < pause) {
            return Ok(());
        }
        let is_offered = is_lacking || {
            let offer = pin!(network.check_offered(&name, OFFER_TIMEOUT));
            match select(offer, pin!(wait_is_over)).await {
                Either::Left((offer, _)) => offer.is_ok(),
                Either::Right((true, _)) => false,
                Either::Right((false, _)) => return Ok(()),
            }
        };
        if is_offered {
            self.fetch_offered_list(network, &name).await?;
        }
        *asked = Some(network.now());
        Ok(())
    }

    /// Where `chain` ends at an anchor whose issuer is known only by name, gets the lists of all
    /// keys of that identity. A list is named after its key, so the catalogue must say which exist.
    pub async fn seek_lists_of_unknown_issuer(
        &self,
        network: &impl Network,
        chain: &[Certificate],
    ) -> Result<(), Error> {
        let Some(key_name) = self.trust().unknown_issuer_of(chain) else { return Ok(()) };
        let prefix = RevocationList::prefix_for(&key_name.prefix(key_name.len() - 2));
        let turn = self.state().asked.entry(prefix.clone()).or_default().clone();
        let mut asked = turn.lock().await;
        if asked.is_some_and(|asked| network.now() - asked < REFRESH_AFTER) {
            return Ok(());
        }
        let mut offered = match select(
            pin!(network.catalog(&prefix)),
            pin!(network.sleep(OFFER_TIMEOUT)),
        )
        .await
        {
            Either::Left((offered, _)) => offered.unwrap_or_default(),
            Either::Right(_) => Vec::new(),
        };
        offered.retain(|it| RevocationList::is_name(it.prefix()));
        offered.dedup_by(|a, b| a.prefix() == b.prefix());
        if offered.len() > MAX_CANDIDATE_STATEMENTS {
            return Err(TrustError::TooManyLists { prefix }.into());
        }
        for list in &offered {
            self.fetch_offered_list(network, list.prefix()).await?;
        }
        *asked = Some(network.now());
        Ok(())
    }

    /// Fetches the newest list called `name`. If that is new, also those of other sources, since it
    /// may have been made anew and omit what they revoke.
    async fn fetch_offered_list(&self, network: &impl Network, name: &Name) -> Result<(), Error> {
        if self.try_list(network, name).await? && network.source_count() > 1 {
            let offered = network.catalog(name).await.unwrap_or_default();
            for older in offered.iter().rev().take(MAX_CANDIDATE_STATEMENTS) {
                self.try_list(network, older.as_name()).await?;
            }
        }
        Ok(())
    }

    /// An offer is only a hint, so it is no failure if no genuine manifest follows. A genuine one
    /// proves that the list exists, and going on without its content could miss a revocation.
    async fn try_list(&self, network: &impl Network, name: &Name) -> Result<bool, Error> {
        match self.resolve_past_revoked(network, OpenRequest::statement(name)).await {
            Ok(manifest) => self.read_list(network, &manifest).await,
            Err(error) => {
                if error.fault() != Fault::Network {
                    tracing::warn!("a revocation list on offer is not used: {error}");
                }
                Ok(false)
            }
        }
    }

    /// Reads the list of `manifest` unless it is at hand, and says whether it was new.
    async fn read_list(
        &self,
        network: &impl Network,
        manifest: &VerifiedManifest,
    ) -> Result<bool, Error> {
        let is_new =
            self.trust().lists().iter().all(|it| it.manifest().packet() != manifest.packet());
        if is_new {
            self.add_list(read_statement(network, manifest).await?.try_into()?);
        }
        Ok(is_new)
    }
}

pub(super) async fn read_statement(
    network: &impl Network,
    manifest: &VerifiedManifest,
) -> Result<Statement, Error> {
    // This bounds the length before anything is read.
    Statement::check_manifest(manifest)?;
    let content = network.read(manifest).await?;
    Ok(Statement::new((**manifest).clone(), manifest.chain().into(), content.into())?)
}

async fn after(network: &impl Network, wait: Duration) -> bool {
    network.sleep(wait).await;
    true
}
