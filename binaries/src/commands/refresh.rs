//! Keeping the revocation lists of a running forwarder current, from files and from the network.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use ndnseal_net::Node;
use ndnseal_packet::Name;
use ndnseal_security::{Fault, PublicationName, RevocationList, Trust};
use ndnseal_transfer::{Client, ConsumerOptions};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::statements::{self, Revoked};
use crate::failure::Result;
use crate::{keys, values};

/// How often files are looked at, and a list that something waits for is asked for again.
const TICK: Duration = Duration::from_secs(1);
/// Lists that are followed. A stolen key could declare any number.
const MAX_LISTS: usize = 256;

#[derive(Debug, clap::Args)]
#[command(mut_arg("revoked", |arg| arg.requires("trust")))]
pub(super) struct Lists {
    #[command(flatten)]
    revoked: Revoked,
    /// Look for later revocation lists on the network this often; --revoked files are read when they change
    #[arg(long, value_name = "DURATION", value_parser = values::duration, default_value = "10s")]
    refresh_lists: Duration,
}

pub(super) struct Refresher {
    trust: Trust,
    every: Duration,
    /// Each file, with its time when it was last read.
    files: HashMap<PathBuf, Option<SystemTime>>,
    /// Each list, with when it was last asked for.
    followed: BTreeMap<Name, Asked>,
    /// The lists that the forwarder has lacked.
    missed: mpsc::Receiver<Name>,
}

#[derive(Clone, Copy)]
struct Asked {
    at: Instant,
    is_missed: bool,
}

impl Lists {
    pub(super) fn load(&self, anchors: &[PathBuf]) -> Result<Refresher> {
        let files = self.revoked.files.iter().map(|path| (path.clone(), modified(path))).collect();
        let (misses, missed) = mpsc::channel(MAX_LISTS);
        let trust = statements::memory().with_lists(&self.revoked.trust(anchors)?, &[]);
        let trust = trust.on_missing_list(move |name| drop(misses.try_send(name.clone())));
        let mut refresher = Refresher {
            trust: trust.clone(),
            every: self.refresh_lists,
            files,
            followed: BTreeMap::new(),
            missed,
        };
        for issuer in trust.anchors().iter().chain(trust.lists().iter().map(RevocationList::issuer))
        {
            let asked = Asked { at: Instant::now(), is_missed: false };
            refresher.followed.insert(RevocationList::name_for(issuer), asked);
        }
        Ok(refresher)
    }
}

impl Refresher {
    pub(super) fn trust(&self) -> Trust {
        self.trust.clone()
    }

    /// Runs for as long as `node` does.
    pub(super) async fn run(mut self, node: &Node) -> Result {
        if self.trust.anchors().is_empty() {
            return std::future::pending().await;
        }
        let mut client = None;
        let mut applied = self.standing();
        loop {
            let mut due = Vec::new();
            tokio::select! {
                Some(name) = self.missed.recv() => due.extend(self.follow(name)),
                () = sleep(TICK.min(self.every)) => {}
            }
            due.extend(self.due());
            self.read_files();
            self.apply(node, &mut applied).await?;
            for name in due {
                let client = match &client {
                    Some(client) => client,
                    None => client.insert(self.connect(node)?),
                };
                self.fetch(client, name).await;
                self.apply(node, &mut applied).await?;
            }
        }
    }

    /// Notes that the list `name` was missed. The first time it is returned, unless it is due anyway.
    fn follow(&mut self, name: Name) -> Option<Name> {
        if let Some(asked) = self.followed.get_mut(&name) {
            let was_missed = std::mem::replace(&mut asked.is_missed, true);
            return (!was_missed && asked.at.elapsed() < TICK).then_some(name);
        }
        (self.followed.len() < MAX_LISTS).then_some(name)
    }

    fn due(&self) -> Vec<Name> {
        let is_due =
            |asked: &Asked| asked.at.elapsed() >= if asked.is_missed { TICK } else { self.every };
        self.followed.iter().filter(|(_, asked)| is_due(asked)).map(|it| it.0.clone()).collect()
    }

    fn connect(&self, node: &Node) -> Result<Client> {
        let mut options = ConsumerOptions::default();
        options.memory = statements::memory();
        Ok(Client::new([node.face()], self.trust.clone(), options)?)
    }

    async fn fetch(&mut self, client: &Client, name: Name) {
        for list in self.trust.lists() {
            client.add_list(list.clone());
        }
        match client.refresh_list(&name).await {
            Err(error) if error.fault() != Fault::Network => {
                tracing::debug!(%name, %error, "revocation list on offer is not used");
            }
            _ => {}
        }
        for list in client.trust().lists() {
            self.trust = self.trust.with_list(list.clone());
        }
        let is_current =
            |list: &RevocationList| *list.name().prefix() == name && keys::now() <= list.expires();
        let was_missed = self.followed.get(&name).is_none_or(|asked| asked.is_missed);
        let is_missed = was_missed && !self.trust.lists().iter().any(is_current);
        self.followed.insert(name, Asked { at: Instant::now(), is_missed });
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
        node.set_trust(self.trust.clone()).await?;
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

/// `None` for a pipe, which can be read only once.
fn modified(path: &std::path::Path) -> Option<SystemTime> {
    path.metadata().ok().filter(std::fs::Metadata::is_file)?.modified().ok()
}
