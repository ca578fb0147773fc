//! Fetching revocation lists, and keeping them current.

use std::sync::Arc;
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Fault, RevocationList};
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, timeout_at};

use super::OFFER_PATIENCE;
use crate::{Client, Error};

/// How long a client that lives on, as one that follows a stream does, keeps to a current list.
const REFRESH_AFTER: Duration = Duration::from_secs(60);
/// The same where a declared list is missing or has expired.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// What has been done about one list.
#[derive(Default)]
pub(super) struct Turn {
    is_recalled: bool,
    asked: Option<Instant>,
}

/// The names of undeclared lists, as sources say that they have them.
pub(super) type Offers = JoinSet<Option<Name>>;

impl Client {
    /// Holds all that is opened from now on against `list`, unless the client has a later one.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let now = std::time::SystemTime::now().into();
    /// let list = ndnseal_security::RevocationList::sign(&signer, None, &[], now, day)?;
    /// let name = list.name().prefix().clone();
    /// client.add_list(list);
    ///
    /// assert!(client.refresh_list(&name).await.is_err(), "nobody serves it");
    /// assert_eq!(client.trust().lists().len(), 1);
    /// # Ok(()) }
    /// ```
    pub fn add_list(&self, list: RevocationList) {
        let mut state = self.knowledge().lock();
        state.trust = state.trust.with_list(list);
    }

    /// Takes the list called `name` from the memory, and then from the sources if theirs is later.
    ///
    /// Opening does this for the lists that certificates declare.
    pub async fn refresh_list(&self, name: &Name) -> Result<(), Error> {
        self.recall_list(name);
        self.check_offered(name).await?;
        self.fetch_list(name).await
    }

    /// Whether a key in `chain` is revoked, by the lists at hand or by its issuers' on offer.
    pub(crate) async fn revokes(&self, chain: &[Certificate]) -> bool {
        self.gather_lists(chain, OFFER_PATIENCE).await;
        self.trust().revokes(chain)
    }

    /// Whether an issuer above `name` has revoked any key, by the lists at hand or its anchors'.
    pub(super) async fn has_revocations_over(&self, name: &Name) -> bool {
        let trust = self.trust();
        for anchor in trust.anchors() {
            let is_sought = self.options().seeks_lists || trust.requires_list_of(anchor);
            if is_sought && name.starts_with(anchor.identity()) {
                warn_if_refused(self.refresh_list(&RevocationList::name_for(anchor)).await);
            }
        }
        let bears = |list: &RevocationList| name.starts_with(list.issuer().identity());
        self.trust().lists().iter().any(|list| bears(list) && list.keys().len() > 0)
    }

    /// Gets the lists for `chain`, from the top down. Whether they suffice is for the trust to say.
    ///
    /// Sources get `grace` to say that they have one that is not declared.
    pub(super) async fn gather_lists(&self, chain: &[Certificate], grace: Duration) {
        for issuer in self.trust().issuers_of(chain) {
            self.gather_list(issuer, grace).await;
            if self.trust().revokes(chain) {
                return;
            }
        }
    }

    async fn gather_list(&self, issuer: &Certificate, grace: Duration) {
        let name = RevocationList::name_for(issuer);
        let turn = self.turn(&name);
        let mut turn = turn.lock().await;
        if !std::mem::replace(&mut turn.is_recalled, true) {
            self.recall_list(&name);
        }
        let trust = self.trust();
        let is_declared = trust.requires_list_of(issuer);
        if !is_declared && !self.options().seeks_lists {
            return;
        }
        let held = trust.list_of(issuer);
        let is_lacking = is_declared && held.is_none_or(|list| self.time() > list.expires());
        let pause = if is_lacking { RETRY_AFTER } else { REFRESH_AFTER };
        if turn.asked.is_some_and(|asked| asked.elapsed() < pause) {
            return;
        }
        if let Some(list) = held.filter(|_| is_declared) {
            self.options().memory.remember(list);
        }
        // One that can be done without is not waited for where it has no route.
        let patience = if is_declared { OFFER_PATIENCE } else { grace };
        if is_lacking || self.check_offered_within(&name, patience).await.is_ok() {
            warn_if_refused(self.fetch_list(&name).await);
        }
        turn.asked = Some(Instant::now());
    }

    /// Asks whether the anchors of `name` have lists that they do not declare. Their names are known
    /// before any chain is, so this takes no round trip of its own.
    pub(super) async fn seek_lists(&self, name: &Name) -> Offers {
        let mut offers = Offers::new();
        if !self.options().seeks_lists {
            return offers;
        }
        let trust = self.trust();
        for anchor in trust.anchors() {
            if !name.starts_with(anchor.identity()) || trust.requires_list_of(anchor) {
                continue;
            }
            let list = RevocationList::name_for(anchor);
            let Ok(mut turn) = self.turn(&list).try_lock_owned() else { continue };
            if turn.asked.is_some_and(|asked| asked.elapsed() < REFRESH_AFTER) {
                continue;
            }
            turn.asked = Some(Instant::now());
            let client = self.clone();
            offers.spawn(async move { client.check_offered(&list).await.ok().map(|()| list) });
        }
        if !offers.is_empty() {
            // These Interests go first, so that their answers are in before the manifest is.
            yield_now().await;
        }
        offers
    }

    /// Fetches the lists that are offered by `deadline`.
    pub(super) async fn take_offers(&self, mut offers: Offers, deadline: Instant) {
        if !offers.is_empty() {
            yield_now().await;
        }
        while let Ok(Some(offer)) = timeout_at(deadline, offers.join_next()).await {
            let Ok(Some(name)) = offer else { continue };
            let turn = self.turn(&name);
            let _turn = turn.lock().await;
            self.recall_list(&name);
            warn_if_refused(self.fetch_list(&name).await);
        }
    }

    async fn fetch_list(&self, name: &Name) -> Result<(), Error> {
        let manifest = self.open_past_revoked(name, self.statement_terms()).await?;
        let offered = manifest.name();
        if let Some(held) = self.trust().list_of(&manifest.chain()[0]) {
            if offered.version() < held.name().version() {
                return Err(Error::Rollback(offered.as_name().clone(), held.name().version()));
            }
            if offered.version() == held.name().version() {
                self.options().memory.remember(held);
                return Ok(());
            }
        }
        let list = RevocationList::try_from(self.read_statement(&manifest).await?)?;
        self.options().memory.remember(&list);
        self.add_list(list);
        Ok(())
    }

    fn recall_list(&self, name: &Name) {
        for list in self.options().memory.recall(name) {
            self.add_list(list);
        }
    }

    fn turn(&self, name: &Name) -> Arc<tokio::sync::Mutex<Turn>> {
        self.knowledge().lock().turns.entry(name.clone()).or_default().clone()
    }
}

/// Silence needs no warning: the trust says that the list is missing, if it is needed.
fn warn_if_refused(outcome: Result<(), Error>) {
    match outcome {
        Err(Error::Rollback(offered, held)) => {
            tracing::warn!("{offered} is on offer, and the later version {held} is kept to");
        }
        Err(error) if error.fault() != Fault::Network => {
            tracing::warn!("a revocation list on offer is not used: {error}");
        }
        _ => {}
    }
}
