//! Bringing a repository up to date with what the network offers, once or for as long as it runs.
//!
//! A [survey](survey) finds the names that need work, each [name] is a task of its own, and
//! [upkeep] follows them. The [run] starts all three, so that none waits for another.

mod fetch;
mod name;
mod releases;
mod run;
mod statements;
mod survey;
mod turns;
mod upkeep;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_proto::source::CatalogRequest;
use ndnseal_security::{Fault, PublicationName, Trust};
use tokio::sync::mpsc;

use self::run::MirrorLoop;
use self::turns::{Lanes, SpaceBudget};
use super::{Added, Removed, Repository};
use crate::{Client, Error, Report, blocking};

/// The least time that sources get to show that they are there, unless the timeout is shorter.
const MIN_PROBE: Duration = Duration::from_secs(1);

/// How to mirror. By default it is done once, and every version is kept.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MirrorOptions {
    /// How many of the highest sound versions of each name to fetch and to keep.
    pub keep: Option<NonZeroUsize>,
    /// Goes on for ever, and lists the sources this often.
    pub every: Option<Duration>,
    /// Goes on for ever, and has the sources tell of new versions.
    pub watch: bool,
    /// Reads all that is stored, and mends what is damaged. A mirror that goes on does so weekly.
    pub verify: bool,
}

/// One step of [`Repository::mirror`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Mirrored {
    /// A version has been verified and stored, at this cost. If it is not new, it was found damaged
    /// and has been mended.
    Added(Added, Report),
    /// A renewed certificate of this name has been stored.
    Renewed(Name),
    /// This version is of no use, for this reason: a stream, a revoked key's, or one that is out of date.
    Skipped(PublicationName, Error),
    /// This version could not be fetched, verified, stored or mended. It will be tried again.
    Failed(PublicationName, Error),
    /// This stored version is revoked. A server withholds its content, and its files stay.
    Withheld(PublicationName, Error),
    /// This stored version is above all that the sources offer, and is the one that consumers get.
    Ahead(PublicationName),
    /// Versions beyond those to keep have been removed, or could not be. Or files have been freed.
    Pruned(Removed),
    /// A mirror that goes on cannot reach its sources or use its repository. It will try again.
    Stalled(Error),
    /// A mirror that goes on has done all that it can for now.
    Idle,
}

/// What the tasks of one mirror share.
struct Mirror {
    repository: Repository,
    client: Client,
    prefix: Name,
    /// The one version to hold, if the mirror was given one.
    only: Option<PublicationName>,
    keep: Option<NonZeroUsize>,
    steps: mpsc::UnboundedSender<Mirrored>,
    lanes: Lanes,
    space: SpaceBudget,
    /// Set when the sources have stopped answering, so that no task waits for them again.
    is_silent: AtomicBool,
    /// The stored versions that are to be mended, each with a file that is damaged.
    damaged: Mutex<BTreeMap<Name, BTreeMap<u64, PathBuf>>>,
    /// The names that were left with more versions than `keep`, and those that their prune spared.
    overfull: Mutex<HashMap<Name, HashSet<PublicationName>>>,
}

impl Repository {
    /// Fetches, verifies and stores the versions under `prefix` that `client`'s sources have and
    /// this lacks, and tells `report` of each. What stored versions hold is not fetched again.
    ///
    /// A version that was pruned is fetched again only if no higher one is left. Nothing is removed
    /// because a source has removed it. A version that fails does not stop the others, and an
    /// interrupted call is continued by the next.
    ///
    /// It also stores the revocation lists, freshness statements, tags, withdrawals and renewed
    /// certificates that bear on `prefix`.
    ///
    /// If `prefix` ends in a version, only that is fetched, and no prune removes it afterwards.
    /// With [`every`](MirrorOptions::every) or [`watch`](MirrorOptions::watch), the call goes on
    /// until it is dropped.
    ///
    /// ```
    #[doc = include_str!("../../doc_setup.txt")]
    /// let repository = Repository::create(&folder.path().join("mirror"))?;
    /// repository.mirror(&client, &site, &Default::default(), |step| println!("{step:?}")).await?;
    /// assert_eq!(repository.manifest(&site)?.name().prefix(), &site);
    /// # Ok(()) }
    /// ```
    pub async fn mirror(
        &self,
        client: &Client,
        prefix: &Name,
        options: &MirrorOptions,
        report: impl FnMut(Mirrored),
    ) -> Result<(), Error> {
        let (steps, taken) = mpsc::unbounded_channel();
        let only = PublicationName::parse(prefix);
        let mirror = Mirror {
            repository: self.clone(),
            client: client.clone(),
            prefix: only.as_ref().map_or(prefix, PublicationName::prefix).clone(),
            keep: options.keep.filter(|_| only.is_none()),
            only,
            steps,
            lanes: Lanes::default(),
            space: SpaceBudget::default(),
            is_silent: AtomicBool::new(false),
            damaged: Mutex::default(),
            overfull: Mutex::default(),
        };
        MirrorLoop::new(mirror, options).finish(taken, report).await
    }

    /// Runs `job`, which blocks, on one of the runtime's threads for that.
    async fn on_thread<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let repository = self.clone();
        blocking(move || job(&repository)).await
    }
}

impl Mirror {
    fn tell(&self, step: Mirrored) {
        // Nobody listens once the run has been dropped.
        let _ = self.steps.send(step);
    }

    /// The trust by which stored versions are judged.
    fn trust(&self) -> Trust {
        self.client.trust().deferring_lists()
    }

    fn is_silent(&self) -> bool {
        self.is_silent.load(Relaxed)
    }

    /// After `error`, finds out whether the sources have fallen silent, or only lack one thing.
    async fn probe_after(&self, error: &Error) {
        let may_be_silence = |error: &Error| {
            error.fault() == Fault::Network && !matches!(error, Error::NotServed(_))
        };
        if self.is_silent() || !may_be_silence(error) {
            return;
        }
        let timeout = self.client.options().timeout;
        let request = CatalogRequest {
            prefix: self.prefix.clone(),
            is_exact: true,
            allow_stale: false,
            timeout: (timeout / 4).max(MIN_PROBE).min(timeout),
        };
        if let Err(error) = self.client.sources().catalog(&request).await
            && may_be_silence(&error.into())
        {
            self.is_silent.store(true, Relaxed);
        }
    }
}
