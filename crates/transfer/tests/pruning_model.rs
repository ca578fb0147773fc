//! Publishers and pruners on one store, interleaved at every request, with kills and lost answers.
//!
//! One actor runs at a time, and a seeded choice says which. So a pruner may pause for any time
//! before a deletion, and a publisher between its upload and its commit. A pruner with no grace
//! period stands for one whose clock is far ahead, and for a publisher that is too slow.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use ndnseal_store::{Area, Bytes, Condition, INDEX, StoreError, async_trait};
use ndnseal_transfer::*;
use pollster::block_on;

const SEEDS: u64 = 40;
const PUBLISHERS: usize = 3;
const ACTORS: usize = PUBLISHERS + 3;
const ROUNDS: u64 = 5;
/// Few, so that a new version often shares what a pruned one had.
const CONTENTS: u64 = 3;
/// The name of the last publisher, all of which one of the pruners removes.
const SCRATCH: &str = "/lab/live/2";

#[derive(Debug)]
struct World {
    store: Arc<MemoryStore>,
    state: Mutex<State>,
    turns: Condvar,
}

#[derive(Debug)]
struct State {
    random: fastrand::Rng,
    running: Vec<usize>,
    turn: usize,
    /// Actors whose requests fail until they start their next command.
    killed: BTreeSet<usize>,
    /// Deletions that a killed pruner has sent, and that are still on their way.
    late: Vec<String>,
    /// The highest version of each name whose add has succeeded.
    acknowledged: BTreeMap<Name, u64>,
    /// What has happened, so that a run cannot pass because nothing did.
    met: BTreeSet<&'static str>,
}

/// The store as one actor sees it.
#[derive(Debug)]
struct Actor {
    world: Arc<World>,
    id: usize,
}

#[test]
fn no_interleaving_loses_a_version_and_a_last_prune_leaves_nothing_unused() {
    let key = PrivateKey::generate(Algorithm::Ed25519).unwrap();
    let day = Duration::from_secs(86_400);
    let signer = Signer::self_signed(key, &name("/lab"), SystemTime::now().into(), day).unwrap();
    let mut met: BTreeSet<&str> = BTreeSet::new();
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let world = World::new(seed, &signer);
        std::thread::scope(|scope| {
            for id in 0..ACTORS {
                let (actor, signer) = (Actor { world: world.clone(), id }, &signer);
                // With a pool of its own, an actor that waits holds up no other.
                let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
                scope.spawn(move || pool.install(|| actor.run(signer)));
            }
        });
        world.finish();
        met.extend(&world.state().met);
    }
    let expected = ["added", "conflict", "killed", "late deletion", "lost answer", "pruned"];
    assert_eq!(Vec::from_iter(met), expected);
}

impl World {
    fn new(seed: u64, signer: &Signer) -> Arc<Self> {
        let state = State {
            random: fastrand::Rng::with_seed(seed),
            running: (0..ACTORS).collect(),
            turn: 0,
            killed: BTreeSet::new(),
            late: Vec::new(),
            acknowledged: BTreeMap::new(),
            met: BTreeSet::new(),
        };
        let world = Self { store: Arc::default(), state: state.into(), turns: Condvar::new() };
        // Enough long names for an index of two levels.
        let long = (0..if seed.is_multiple_of(8) { 70 } else { 0 }).map(|number| {
            publication(&name(&format!("/lab/long/{number:0>1000}/v=1")), CONTENTS, signer)
        });
        world.repository().add(&Vec::from_iter(long), &Progress::default()).unwrap();
        Arc::new(world)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn repository(&self) -> Repository {
        Repository::in_store(self.store.clone()).unwrap()
    }

    /// Every listed version of the publishers is whole.
    fn check(&self) {
        let (repository, live) = (self.repository(), name("/lab/live"));
        if !repository.versions(&live).unwrap().is_empty() {
            let report = |_: &_, outcome: Result<(), Error>| outcome.unwrap();
            repository.verify(&live, None, &Progress::default(), report).unwrap();
        }
    }

    fn finish(&self) {
        let state = self.state();
        state.late.iter().for_each(|key| block_on(self.store.delete(key)).unwrap());
        self.check();
        let repository = self.repository().with_grace(Duration::ZERO);
        for (name, version) in state.acknowledged.iter().filter(|it| *it.0 != name(SCRATCH)) {
            assert!(repository.manifest(name).unwrap().name().version() >= *version);
        }

        for version in repository.versions(&name("/lab/live")).unwrap() {
            repository.remove(version.as_name()).unwrap();
        }
        let removed = repository.prune(&Name::root(), NonZeroUsize::MIN, None).unwrap();
        let left = repository.versions(&Name::root()).unwrap().len();
        let count = |area: Area| block_on(self.store.list(area.name())).unwrap().len();
        assert_eq!((removed.bytes_waiting, count(Area::Versions)), (0, left));
        assert!(left > 0 || Area::ALL.into_iter().all(|area| count(area) == 0));
    }
}

impl Actor {
    fn run(self, signer: &Signer) {
        let (world, id) = (self.world.clone(), self.id);
        let store = Arc::new(self);
        for round in 1..=ROUNDS {
            let command = || {
                let repository = Repository::in_store(store.clone())?;
                if id < PUBLISHERS {
                    store.add(&repository, round, signer)
                } else {
                    store.prune(repository)
                }
            };
            let outcome = command();
            if !world.state().killed.remove(&id) {
                outcome.unwrap();
            }
        }
    }

    fn add(&self, repository: &Repository, version: u64, signer: &Signer) -> Result<(), Error> {
        let prefix = name(&format!("/lab/live/{}", self.id));
        let content = (version + self.id as u64) % CONTENTS;
        let publication = publication(&prefix.with_version(version), content, signer);
        match repository.add(&[publication], &Progress::default()) {
            // A publisher may lose to the pruners every time. It must then say so.
            Err(Error::Repository(RepositoryError::Pruned { .. })) => return Ok(()),
            outcome => outcome?,
        };
        let mut state = self.world.state();
        state.acknowledged.insert(prefix, version);
        state.met.insert("added");
        Ok(())
    }

    fn prune(&self, repository: Repository) -> Result<(), Error> {
        let choice = self.world.state().random.usize(..6);
        let outcome = match choice {
            0 => repository.remove(&name(SCRATCH)),
            1 => repository.prune(&Name::root(), NonZeroUsize::MIN, None),
            _ => {
                repository.with_grace(Duration::ZERO).prune(&Name::root(), NonZeroUsize::MIN, None)
            }
        };
        match outcome {
            Err(Error::Repository(RepositoryError::NotStored { .. })) => {}
            Ok(removed) if removed.versions.is_empty() => {}
            outcome => outcome.map(|_| self.world.state().met.insert("pruned")).map(drop)?,
        }
        Ok(())
    }

    /// Lets others run, perhaps for long, and fails if this actor is killed.
    fn request(&self, is_write: bool) -> Result<(), StoreError> {
        let world = &self.world;
        let mut state = self.await_turn(world.state());
        if state.random.usize(..if is_write { 2 } else { 24 }) == 0 {
            state.pass_turn(&world.turns);
            state = self.await_turn(state);
        }
        if is_write && state.random.usize(..40) == 0 {
            state.killed.insert(self.id);
            state.met.insert("killed");
        }
        if state.killed.contains(&self.id) {
            return Err(StoreError::io("reach", Path::new("store"))(ErrorKind::Other.into()));
        }
        Ok(())
    }

    fn await_turn<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        let waited = self.world.turns.wait_while(state, |state| state.turn != self.id);
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        let mut state = self.world.state();
        state.running.retain(|id| *id != self.id);
        state.pass_turn(&self.world.turns);
    }
}

impl State {
    fn pass_turn(&mut self, turns: &Condvar) {
        self.turn = self.random.choice(&self.running).copied().unwrap_or(0);
        turns.notify_all();
    }
}

#[async_trait]
impl Store for Actor {
    fn describe(&self, key: &str) -> String {
        key.into()
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        self.request(false)?;
        self.world.store.read(key, range).await
    }

    async fn put(&self, key: &str, bytes: Bytes, when: Condition) -> Result<(), StoreError> {
        self.request(true)?;
        let outcome = self.world.store.put(key, bytes, when).await;
        let mut state = self.world.state();
        if outcome.is_err() {
            state.met.insert("conflict");
        } else if key == INDEX && state.random.usize(..10) == 0 {
            // The client has sent the request again, and the store has refused the second.
            state.met.insert("lost answer");
            return Err(StoreError::Conflict(key.into()));
        }
        outcome
    }

    async fn put_files(&self, files: &[(String, PathBuf)]) -> Result<(), StoreError> {
        for file in files {
            self.request(true)?;
            self.world.store.put_files(std::slice::from_ref(file)).await?;
        }
        Ok(())
    }

    async fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>, StoreError> {
        self.request(false)?;
        self.world.store.list(prefix).await
    }

    async fn delete(&self, key: &str) -> Result<(), StoreError> {
        if let Err(killed) = self.request(true) {
            let mut state = self.world.state();
            state.late.push(key.into());
            state.met.insert("late deletion");
            return Err(killed);
        }
        self.world.store.delete(key).await?;
        self.world.check();
        Ok(())
    }
}

fn publication(name: &Name, content: u64, signer: &Signer) -> Publication {
    let bytes = format!("content {content}").repeat(100).into();
    Publication::sign_bytes(bytes, name, signer, &PublishOptions::default()).unwrap()
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}
