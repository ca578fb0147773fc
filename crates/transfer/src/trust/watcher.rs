//! Keeping the revocation lists of a long-running verifier current.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ndnseal_net::Face;
use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Fault, RevocationList, Trust};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::{Client, ConsumerOptions, Error, Memory};

/// How often files are looked at, and a list that something waits for is asked for again.
const TICK: Duration = Duration::from_secs(1);
/// Lists that are followed. A stolen key could declare any number.
const MAX_LISTS: usize = 256;

/// Follows the revocation lists that bear on some anchors: in files, in the user's [`Memory`] and
/// on the network. It is for a verifier that fetches nothing itself, such as a forwarder.
#[derive(Debug)]
pub struct ListWatcher {
    /// Holds the lists, and fetches them.
    client: Client,
    memory: Memory,
    every: Duration,
    /// Each file, as it was when it was last read.
    files: HashMap<PathBuf, Option<(SystemTime, u64)>>,
    followed: BTreeMap<Name, FollowedList>,
    /// Side by side, so that a list that nobody serves delays no other.
    fetches: JoinSet<Name>,
    /// Looks for the lists of issuers whose certificates are not at hand, until it is dropped.
    search: JoinSet<()>,
    /// The issuers whose lists a verification has lacked.
    missed: mpsc::Receiver<Certificate>,
    misses: mpsc::Sender<Certificate>,
    /// Each list as it was last reported, by its digest, and whether it was current.
    reported: Vec<([u8; 32], bool)>,
}

#[derive(Debug, Default)]
struct FollowedList {
    /// When the last fetch ended. With `None`, the next is due now.
    asked: Option<Instant>,
    is_being_fetched: bool,
    was_missed: bool,
    /// Whether packets are refused for want of the list.
    is_needed: bool,
}

impl ListWatcher {
    /// Reads `files` and `memory` now. Later it asks through `face`, once in `every` for each list.
    pub fn new(
        trust: &Trust,
        files: &[PathBuf],
        memory: Memory,
        face: Face,
        every: Duration,
    ) -> Result<Self, Error> {
        let stamps = files.iter().map(|path| (path.clone(), stamp(path))).collect();
        let mut trust = trust.clone();
        for path in files {
            trust = memory.with_list_file(&trust, path)?;
        }
        let options = ConsumerOptions { memory: memory.clone(), ..ConsumerOptions::default() };
        let client = Client::new([face], trust.clone(), options)?;
        client.policy().recall_lists()?;
        let (misses, missed) = mpsc::channel(MAX_LISTS);
        let mut watcher = Self {
            client,
            memory,
            every,
            files: stamps,
            followed: BTreeMap::new(),
            fetches: JoinSet::new(),
            search: JoinSet::new(),
            missed,
            misses,
            reported: Vec::new(),
        };
        for anchor in trust.anchors().chunks(1) {
            for issuer in trust.issuers_of(anchor).into_iter().chain(anchor) {
                watcher.followed.entry(RevocationList::name_for(issuer)).or_default();
            }
        }
        for list in watcher.client.trust().lists().iter().take(MAX_LISTS / 2) {
            watcher.followed.entry(list.name().prefix().clone()).or_default();
        }
        watcher.take_change();
        Ok(watcher)
    }

    /// `anchors` with the lists in force. When a verification under the result meets an issuer
    /// whose list it lacks, the watcher starts to follow that list.
    pub fn apply_to(&self, anchors: &Trust) -> Trust {
        let misses = self.misses.clone();
        let trust = anchors.with_all_lists(self.client.trust().lists());
        trust.on_missing_list(move |issuer| drop(misses.try_send(issuer.clone())))
    }

    /// Ends when a list has changed or run out. It is safe to cancel, and to call again.
    pub async fn changed(&mut self) {
        if self.search.is_empty() {
            self.search.spawn(search(self.client.clone(), self.every));
        }
        while !self.reload() {
            self.start_due();
            tokio::select! {
                Some(issuer) = self.missed.recv() => self.follow(&issuer),
                Some(Ok(name)) = self.fetches.join_next() => self.end_fetch(&name),
                () = sleep(TICK.min(self.every)) => {}
            }
        }
    }

    /// Asks the network for every list that is due, and waits for the answers.
    pub async fn refresh(&mut self) {
        self.start_due();
        while let Some(Ok(name)) = self.fetches.join_next().await {
            self.end_fetch(&name);
        }
    }

    /// Reads the files and the memory now, and says whether a list has changed or run out.
    ///
    /// A file that has turned bad takes nothing back.
    pub fn reload(&mut self) -> bool {
        for (path, seen) in &mut self.files {
            let now = stamp(path);
            if std::mem::replace(seen, now) == now {
                continue;
            }
            match self.memory.with_list_file(&self.client.trust(), path) {
                Ok(trust) => trust.lists().iter().for_each(|it| self.client.add_list(it.clone())),
                Err(error) => tracing::warn!("the last list stays in force: {error}"),
            }
        }
        if let Err(error) = self.client.policy().recall_lists() {
            tracing::warn!("the last lists stay in force: {error}");
        }
        self.take_change()
    }

    fn take_change(&mut self) -> bool {
        let (trust, now) = (self.client.trust(), crate::now());
        let mut standing = Vec::new();
        for list in trust.lists() {
            let is_current = now <= list.expires();
            standing.push((list.manifest().packet().implicit_digest(), is_current));
            if !self.reported.contains(&standing[standing.len() - 1]) {
                tracing::info!(name = %list.name(), is_current, "revocation list in force");
            }
        }
        standing.sort_unstable();
        std::mem::replace(&mut self.reported, standing) != self.reported
    }

    /// Notes that the list of `issuer` was missed. Half of the places are kept for declared ones.
    fn follow(&mut self, issuer: &Certificate) {
        let name = RevocationList::name_for(issuer);
        let is_needed = self.client.trust().requires_list_of(issuer);
        let places = if is_needed { MAX_LISTS } else { MAX_LISTS / 2 };
        if self.followed.len() >= places && !self.followed.contains_key(&name) {
            return;
        }
        let followed = self.followed.entry(name).or_default();
        // The first packets show that there is now a route, which there may not have been before.
        if !followed.was_missed || is_needed && !followed.is_needed {
            followed.asked = None;
        }
        followed.was_missed = true;
        followed.is_needed |= is_needed;
    }

    fn start_due(&mut self) {
        for (name, followed) in &mut self.followed {
            let pause = if followed.is_needed { TICK.min(self.every) } else { self.every };
            let is_due = followed.asked.is_none_or(|asked| asked.elapsed() >= pause);
            if is_due && !std::mem::replace(&mut followed.is_being_fetched, true) {
                self.fetches.spawn(fetch(self.client.clone(), name.clone()));
            }
        }
    }

    fn end_fetch(&mut self, name: &Name) {
        let is_current =
            |list: &RevocationList| list.name().prefix() == name && crate::now() <= list.expires();
        let Some(followed) = self.followed.get_mut(name) else { return };
        followed.asked = Some(Instant::now());
        followed.is_being_fetched = false;
        followed.is_needed &= !self.client.trust().lists().iter().any(is_current);
    }
}

async fn fetch(client: Client, name: Name) -> Name {
    if let Err(error) = client.refresh_list(&name).await
        && error.fault() != Fault::Network
    {
        tracing::debug!(%name, %error, "revocation list on offer is not used");
    }
    name
}

async fn search(client: Client, every: Duration) {
    loop {
        // Routes need a moment, and the policy does not ask again for a minute.
        sleep(TICK.min(every)).await;
        for anchor in client.trust().anchors().chunks(1) {
            if let Err(error) = client.policy().seek_lists_of_unknown_issuer(&client, anchor).await
            {
                tracing::debug!(%error, "revocation list on offer is not used");
            }
        }
    }
}

/// `None` for a pipe, which can be read only once.
fn stamp(path: &Path) -> Option<(SystemTime, u64)> {
    let metadata = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some((metadata.modified().ok()?, metadata.len()))
}
