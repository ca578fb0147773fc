//! Keeping up with what a name or a tag stands for.

use std::collections::BTreeSet;
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_proto::source::Changes;
use ndnseal_security::{
    Attestation, Certificate, MAX_CHAIN_LEN, PublicationName, Releases, RevocationList,
};
use tokio::time::{Instant, timeout_at};

use super::Watch;
use crate::{Client, Error, Request, Resolved};

/// Notices are only hints, so the name is resolved this often without one.
const RECHECK_AFTER: Duration = Duration::from_secs(300);
/// The pause after a failure, which doubles up to the maximum. A notice ends it.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// The most lists that are fetched on the word of one notice: those of the longest chain.
const MAX_LISTS: usize = MAX_CHAIN_LEN;

/// Each version that a request comes to stand for, from [`Client::updates`].
#[derive(Debug)]
pub struct Updates {
    client: Client,
    request: Request,
    /// The publication that is watched. The request's name may go on with a path in it.
    name: Name,
    watch: Watch,
    /// The version that was given last.
    current: Option<PublicationName>,
    /// The chain of its signer.
    chain: Vec<Certificate>,
    /// The revocation lists that notices have told of since.
    lists: BTreeSet<Name>,
    /// When to resolve without a notice.
    due: Instant,
    pause: Duration,
}

impl Client {
    /// Follows `request` through new versions, moves of its tag, withdrawals and revocations. It
    /// must be called in a tokio runtime.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let mut updates = client.updates(site.clone().into());
    /// let first = updates.next().await?;
    /// assert_eq!(first.manifest.name().prefix(), &site);
    /// # Ok(()) }
    /// ```
    pub fn updates(&self, request: Request) -> Updates {
        Updates {
            client: self.clone(),
            name: request.name.clone(),
            watch: self.watch(&request.name),
            request,
            current: None,
            chain: Vec::new(),
            lists: BTreeSet::new(),
            due: Instant::now() + FIRST_PAUSE,
            pause: FIRST_PAUSE,
        }
    }
}

impl Updates {
    /// Waits until the request stands for another version than it gave last. After a failure, call
    /// it again: it then waits for a notice or for a pause.
    pub async fn next(&mut self) -> Result<Resolved, Error> {
        loop {
            let _ = timeout_at(self.due, self.news()).await;
            self.refresh_lists().await;
            let resolved = self.client.resolve(&self.request).await;
            let resolved = resolved.inspect_err(|_| self.back_off())?;
            let version = resolved.manifest.name();
            if *version.prefix() != self.name {
                self.name = version.prefix().clone();
                self.watch = self.client.watch(&self.name);
            }
            self.due = Instant::now() + RECHECK_AFTER;
            if self.current.replace(version.clone()).as_ref() != Some(version) {
                self.chain = resolved.manifest.chain().into();
                return Ok(resolved);
            }
            self.pause = FIRST_PAUSE;
        }
    }

    /// Says that the last version could not be fetched, so that it is given again after a pause.
    pub fn retry(&mut self) {
        self.current = None;
        self.back_off();
    }

    /// Ends if the last version is withdrawn, or the key that signed or tagged it is revoked. Await
    /// it beside the fetch of that version.
    pub async fn withdrawal(&mut self) {
        loop {
            self.news().await;
            if self.is_taken_back().await {
                self.current = None;
                return;
            }
        }
    }

    async fn is_taken_back(&mut self) -> bool {
        let Some(version) = self.current.as_ref().map(PublicationName::version) else {
            return false;
        };
        let has_new_list = !self.lists.is_empty();
        self.refresh_lists().await;
        if self.client.trust().revokes(&self.chain) {
            return true;
        }
        if let Ok(releases) = self.client.releases(&self.name).await {
            let tag = self.request.tag.as_ref();
            let is_untagged = tag.is_some_and(|tag| releases.version_of(tag) != Some(version));
            if releases.is_withdrawn(version) || has_new_list && is_untagged {
                return true;
            }
        }
        // Not every notice says what has changed.
        let trust = self.client.trust();
        self.lists.extend(trust.issuers_of(&self.chain).into_iter().map(RevocationList::name_for));
        self.refresh_lists().await;
        self.client.trust().revokes(&self.chain)
    }

    /// Waits for a notice that concerns the name. Dropping the call loses none.
    async fn news(&mut self) {
        let concerns = |it: &Name| {
            [&self.name, &Releases::name_for(&self.name)].contains(&it)
                || Attestation::is_name(it)
                || RevocationList::is_name(it)
        };
        let added = loop {
            match self.watch.next().await {
                Changes::Added(added) if added.iter().any(|it| concerns(it.prefix())) => {
                    break added;
                }
                Changes::Added(_) => {}
                Changes::Unknown => break Vec::new(),
            }
        };
        self.due = Instant::now();
        self.pause = FIRST_PAUSE;
        let lists =
            added.iter().map(PublicationName::prefix).filter(|it| RevocationList::is_name(it));
        self.lists.extend(lists.take(MAX_LISTS).cloned());
    }

    /// The policy by itself would ask for a list again only after a while. Dropping the call loses none.
    async fn refresh_lists(&mut self) {
        while let Some(list) = self.lists.first().cloned() {
            let _ = self.client.refresh_list(&list).await;
            self.lists.remove(&list);
        }
    }

    fn back_off(&mut self) {
        self.due = Instant::now() + self.pause;
        self.pause = MAX_PAUSE.min(2 * self.pause);
    }
}
