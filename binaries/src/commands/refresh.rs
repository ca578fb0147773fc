//! Keeping the revocation lists of a running forwarder current, from files and from the network.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use ndnseal_net::Node;
use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Fault, PublicationName, RevocationList, Trust};
use ndnseal_transfer::{Client, ConsumerOptions, Memory};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::statements::{self, Revoked};
use crate::failure::Result;
use crate::{keys, values};

/// How often files are looked at, and a list that something waits for is asked for again.
const TICK: Duration = Duration::from_secs(1);
/// Lists that are followed. A stolen key could declare any number.
const MAX_LISTS: usize = 256;

#[derive(Debug, clap::Args)]
#[command(mut_arg("revoked", |arg| arg.requires("anchors")))]
pub(super) struct Lists {
    #[command(flatten)]
    revoked: Revoked,
    /// Look for later revocation lists on the network this often; --revoked files are read when they change
    #[arg(long, value_name = "DURATION", value_parser = values::duration, default_value = "10s")]
    refresh_lists: Duration,
}

pub(super) struct Refresher {
    /// The anchors of both kinds, with all the lists.
    trust: Trust,
    cache_anchors: Vec<Certificate>,
    registration_anchors: Vec<Certificate>,
    every: Duration,
    /// Each file, with its time when it was last read.
    files: HashMap<PathBuf, Option<SystemTime>>,
    followed: BTreeMap<Name, Followed>,
    /// The issuers whose lists the forwarder has lacked.
    missed: mpsc::Receiver<Certificate>,
    misses: mpsc::Sender<Certificate>,
}

#[derive(Default)]
struct Followed {
    /// When the last fetch ended. With `None`, the next is due now.
    asked: Option<Instant>,
    is_being_fetched: bool,
    /// Whether packets are refused for want of the list.
    is_needed: bool,
}

impl Lists {
    pub(super) fn load(&self, cache: &[PathBuf], registration: &[PathBuf]) -> Result<Refresher> {
        let files = self.revoked.files.iter().map(|path| (path.clone(), modified(path))).collect();
        let (misses, missed) = mpsc::channel(MAX_LISTS);
        let cache_anchors = keys::certificates(cache)?;
        let registration_anchors = keys::certificates(registration)?;
        let mut trust = Trust::new(cache_anchors.iter().chain(&registration_anchors).cloned());
        for path in &self.revoked.files {
            trust = statements::with_file(&trust, path)?;
        }
        let trust = reporting_to(&Memory::of_user().with_lists(&trust, &[]), &misses);
        let mut followed = BTreeMap::new();
        for list in trust.lists() {
            let state = Followed { asked: Some(Instant::now()), ..Followed::default() };
            followed.insert(list.name().prefix().clone(), state);
        }
        Ok(Refresher {
            trust,
            cache_anchors,
            registration_anchors,
            every: self.refresh_lists,
            files,
            followed,
            missed,
            misses,
        })
    }
}

impl Refresher {
    pub(super) fn cache_trust(&self) -> Trust {
        self.trust_in(&self.cache_anchors)
    }

    pub(super) fn registration_trust(&self) -> Trust {
        self.trust_in(&self.registration_anchors)
    }

    /// A list counts only below the key that signed it, so both kinds can be given them all.
    fn trust_in(&self, anchors: &[Certificate]) -> Trust {
        let mut trust = Trust::new(anchors.iter().cloned());
        for list in self.trust.lists() {
            trust = trust.with_list(list.clone());
        }
        reporting_to(&trust, &self.misses)
    }

    /// Runs for as long as `node` does.
    pub(super) async fn run(mut self, node: &Node) -> Result {
        if self.trust.anchors().is_empty() {
            return std::future::pending().await;
        }
        let mut client = None;
        // Side by side, so that a list that nobody serves delays no other.
        let mut fetches = JoinSet::new();
        let mut applied = self.standing();
        loop {
            tokio::select! {
                Some(issuer) = self.missed.recv() => self.follow(&issuer),
                Some(Ok((name, found))) = fetches.join_next() => self.take(&name, &found),
                () = sleep(TICK.min(self.every)) => {}
            }
            self.read_files();
            self.apply(node, &mut applied).await?;
            for name in self.start_due() {
                let client = match &client {
                    Some(client) => client,
                    None => client.insert(self.connect(node)?),
                };
                for list in self.trust.lists() {
                    client.add_list(list.clone());
                }
                fetches.spawn(fetch(client.clone(), name));
            }
        }
    }

    /// Notes that the list of `issuer` was missed. Half of the places are kept for declared ones.
    fn follow(&mut self, issuer: &Certificate) {
        let name = RevocationList::name_for(issuer);
        let is_needed = self.trust.requires_list_of(issuer);
        let places = if is_needed { MAX_LISTS } else { MAX_LISTS / 2 };
        if self.followed.len() >= places && !self.followed.contains_key(&name) {
            return;
        }
        let followed = self.followed.entry(name).or_default();
        if is_needed && !followed.is_needed {
            followed.is_needed = true;
            followed.asked = None;
        }
    }

    /// The lists to fetch now.
    fn start_due(&mut self) -> Vec<Name> {
        let mut due = Vec::new();
        for (name, followed) in &mut self.followed {
            let pause = if followed.is_needed { TICK.min(self.every) } else { self.every };
            let is_due = followed.asked.is_none_or(|asked| asked.elapsed() >= pause);
            if is_due && !followed.is_being_fetched {
                followed.is_being_fetched = true;
                due.push(name.clone());
            }
        }
        due
    }

    fn connect(&self, node: &Node) -> Result<Client> {
        let mut options = ConsumerOptions::default();
        options.memory = Memory::of_user();
        Ok(Client::new([node.face()], self.trust.clone(), options)?)
    }

    /// Takes in the lists that the client had `found` when its fetch of `name` ended.
    fn take(&mut self, name: &Name, found: &Trust) {
        for list in found.lists() {
            self.trust = self.trust.with_list(list.clone());
        }
        let is_current =
            |list: &RevocationList| list.name().prefix() == name && keys::now() <= list.expires();
        let Some(followed) = self.followed.get_mut(name) else { return };
        followed.asked = Some(Instant::now());
        followed.is_being_fetched = false;
        followed.is_needed &= !self.trust.lists().iter().any(is_current);
    }

    /// A file that has turned bad leaves the list as it was.
    fn read_files(&mut self) {
        for (path, seen) in &mut self.files {
            let now = modified(path);
            if std::mem::replace(seen, now) == now {
                continue;
            }
            match statements::with_file(&self.trust, path) {
                Ok(trust) => self.trust = trust,
                Err(failure) => tracing::warn!("the last list stays in force: {}", failure.message),
            }
        }
    }

    /// Replacing the trust empties the cache, so it is done only when a list changes or runs out.
    async fn apply(&self, node: &Node, applied: &mut Vec<(PublicationName, bool)>) -> Result {
        let standing = self.standing();
        if standing == *applied {
            return Ok(());
        }
        node.set_trust(self.cache_trust()).await?;
        node.set_registration_trust(self.registration_trust()).await?;
        for (name, is_current) in standing.iter().filter(|list| !applied.contains(list)) {
            tracing::info!(%name, is_current, "revocation list in force");
        }
        *applied = standing;
        Ok(())
    }

    /// Each list, and whether it is current.
    fn standing(&self) -> Vec<(PublicationName, bool)> {
        let now = keys::now();
        self.trust.lists().iter().map(|list| (list.name().clone(), now <= list.expires())).collect()
    }
}

/// Gives back `name`, and the client's trust once it has looked for a later version of that list.
async fn fetch(client: Client, name: Name) -> (Name, Trust) {
    if let Err(error) = client.refresh_list(&name).await
        && error.fault() != Fault::Network
    {
        tracing::debug!(%name, %error, "revocation list on offer is not used");
    }
    (name, client.trust())
}

fn reporting_to(trust: &Trust, misses: &mpsc::Sender<Certificate>) -> Trust {
    let misses = misses.clone();
    trust.on_missing_list(move |issuer| drop(misses.try_send(issuer.clone())))
}

/// `None` for a pipe, which can be read only once.
fn modified(path: &std::path::Path) -> Option<SystemTime> {
    path.metadata().ok().filter(std::fs::Metadata::is_file)?.modified().ok()
}
