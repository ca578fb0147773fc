//! An origin and a mirror under random changes and failures, against a plain model of both.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ndnseal_security::{PublicationName, RevocationList};
use ndnseal_transfer::*;

const DAY: Duration = Duration::from_secs(86_400);
const NAMES: [&str; 2] = ["/lab/a", "/lab/b"];
/// Keys that the anchor has certified. One more, the stranger, certifies itself.
const KEYS: usize = 5;
const STRANGER: usize = KEYS;
/// Few, so that versions share files.
const CONTENTS: usize = 6;
const ORIGIN: usize = 0;
const MIRROR: usize = 1;
/// Where a pack's first chunk starts, and what damage puts there.
const FIRST_BYTE: usize = 12;
const DAMAGED: u8 = b'!';

/// A name's position in `NAMES`, and a version.
type Id = (usize, u64);

/// One repository, and what the model expects of it.
struct Site {
    folder: PathBuf,
    repository: Repository,
    held: BTreeSet<Id>,
    pruned: BTreeSet<Id>,
    revoked: BTreeSet<usize>,
    /// What its newest freshness statement names.
    current: BTreeSet<Id>,
}

struct World {
    random: fastrand::Rng,
    anchor: Signer,
    signers: Vec<Signer>,
    list: Option<RevocationList>,
    /// The key and the content of every version that was ever signed.
    signed: BTreeMap<Id, (usize, usize)>,
    clock: u64,
    sites: [Site; 2],
    /// The outcomes that were met, so that a run cannot pass by meeting none.
    met: BTreeSet<&'static str>,
    _folder: tempfile::TempDir,
}

#[tokio::test]
async fn nothing_sound_is_lost_and_nothing_new_is_missed() {
    let mut met = BTreeSet::new();
    for seed in [0, 1, 2, 8] {
        let mut world = World::new(seed);
        for step in 0..70 {
            println!("seed {seed}, step {step}");
            world.step().await;
            for site in &world.sites {
                assert_eq!(site.listed(), site.held);
            }
        }
        met.extend(world.met);
    }
    let expected = ["attested", "failed", "fetched", "kept", "pruned", "refused", "withheld"];
    assert_eq!(Vec::from_iter(met), expected);
}

impl World {
    fn new(seed: u64) -> Self {
        let now = SystemTime::now().into();
        let lab = "/lab".parse().unwrap();
        let key = || PrivateKey::generate(Algorithm::Ed25519).unwrap();
        let anchor = Signer::self_signed(key(), &lab, now, DAY).unwrap();
        let certified = |key: PrivateKey| {
            let chain = anchor.certify(&lab, key.public_key(), now, DAY).unwrap();
            Signer::new(key, chain).unwrap()
        };
        let mut signers: Vec<_> = (0..KEYS).map(|_| certified(key())).collect();
        signers.push(Signer::self_signed(key(), &lab, now, DAY).unwrap());
        let folder = tempfile::tempdir().unwrap();
        Self {
            random: fastrand::Rng::with_seed(seed),
            anchor,
            signers,
            list: None,
            signed: BTreeMap::new(),
            clock: 0,
            sites: ["origin", "mirror"].map(|name| Site::new(folder.path().join(name))),
            met: BTreeSet::new(),
            _folder: folder,
        }
    }

    async fn step(&mut self) {
        let site = self.random.usize(..2);
        let keep = self.random.usize(1..=2);
        let choice = self.random.usize(..20);
        // Damage matters most just before something is deleted or fetched.
        if matches!(choice, 8..=10 | 18..) && self.random.usize(..3) == 0 {
            self.damage(site);
        }
        match choice {
            0..=7 => self.add(),
            8..=10 => self.prune(site, keep),
            11 => self.sites[site].mend(),
            12 => self.revoke(),
            13 => self.attest(),
            14 => self.withdraw(),
            15..=16 => self.mirror(None).await,
            _ => self.mirror(Some(keep)).await,
        }
    }

    fn add(&mut self) {
        self.clock += 1;
        let ahead = if self.random.usize(..12) == 0 { 1000 } else { 0 };
        let id = (self.random.usize(..NAMES.len()), self.clock + ahead);
        let key = if self.random.usize(..12) == 0 { STRANGER } else { self.random.usize(..KEYS) };
        let content = self.random.usize(..CONTENTS);
        self.signed.insert(id, (key, content));
        let mut allowances = Allowances::default();
        allowances.older = self.random.bool();
        allowances.new_anchor = self.random.bool();

        let highest = self.highest(ORIGIN, id.0);
        let is_older = highest > Some(id);
        let is_new_anchor = highest.is_some_and(|it| self.is_strange(it) != self.is_strange(id));
        let is_refused = self.is_revoked(ORIGIN, id)
            || is_older && !allowances.older
            || is_new_anchor && !allowances.new_anchor;
        let bytes = content_of(content).into();
        let options = PublishOptions::default();
        let publication =
            Publication::sign_bytes(bytes, &name_of(id), &self.signers[key], &options);
        let origin = self.sites[ORIGIN].repository.clone().allowing(allowances);
        let outcome = origin.add(&[publication.unwrap()], &Progress::default());
        assert_eq!(outcome.is_err(), is_refused, "{id:?}: {outcome:?}");
        if is_refused {
            return self.meet("refused");
        }
        self.sites[ORIGIN].held.insert(id);
    }

    fn prune(&mut self, site: usize, keep: usize) {
        let held = self.sites[site].held.clone();
        let surplus = |&id: &Id| {
            let outranks = |&&other: &&Id| {
                (other.0 == id.0 && self.is_strange(other) == self.is_strange(id))
                    && (other > id || self.is_revoked(site, id))
            };
            let successors = held.iter().filter(outranks).filter(|&&it| self.is_sound(site, it));
            successors.count() >= keep && !self.sites[site].current.contains(&id)
        };
        let expected: BTreeSet<_> = held.iter().copied().filter(surplus).collect();
        let repository = &self.sites[site].repository;
        let removed = repository.prune(&Name::root(), keep.try_into().unwrap(), None).unwrap();
        assert_eq!(ids(&removed.versions), expected);
        self.note_pruned(site, &removed);
        self.check_intact(site);
    }

    /// Damages the version on which the others depend.
    fn damage(&mut self, site: usize) {
        let name = self.random.usize(..NAMES.len());
        if let Some(id) = self.highest(site, name) {
            set_first_byte(&self.sites[site].pack(id).unwrap(), DAMAGED);
        }
    }

    /// Sometimes the issuer has lost the earlier list.
    fn revoke(&mut self) {
        let key = self.random.usize(1..KEYS);
        let is_anew = self.random.usize(..3) == 0;
        let now = ndnseal_security::Timestamp::from(SystemTime::now());
        let previous = self.list.as_ref().filter(|_| !is_anew);
        // A list with no predecessor takes its version from the time.
        let now = self.list.as_ref().map_or(now, |it| it.issued().plus(Duration::from_secs(1)));
        let chains = [self.signers[key].chain()];
        let list = RevocationList::sign(&self.anchor, previous, &chains, now, DAY / 2).unwrap();
        let origin = &mut self.sites[ORIGIN];
        let publication = Publication::from_statement(&list).unwrap();
        let outcome = origin.repository.add(&[publication], &Progress::default());
        assert_eq!(outcome.is_err(), is_anew && origin.revoked.iter().any(|&it| it != key));
        if outcome.is_ok() {
            origin.revoked.insert(key);
            self.list = Some(list);
        }
    }

    fn attest(&mut self) {
        let highest = (0..NAMES.len()).filter_map(|name| self.highest(ORIGIN, name));
        let expected: BTreeSet<_> = highest.filter(|&id| !self.is_strange(id)).collect();
        let origin = &self.sites[ORIGIN].repository;
        let attested = origin.attest(&self.anchor, &self.trust(), DAY / 2).unwrap();
        let named: Vec<_> = attested.attestation.versions().map(|current| current.name).collect();
        assert_eq!(ids(&named), expected);
        self.sites[ORIGIN].current = expected;
        self.meet("attested");
    }

    fn withdraw(&mut self) {
        let name = self.random.usize(..NAMES.len());
        let origin = &mut self.sites[ORIGIN];
        if let Some(id) = origin.held.iter().copied().rfind(|id| id.0 == name) {
            origin.repository.remove(&name_of(id)).unwrap();
            origin.held.remove(&id);
        }
    }

    async fn mirror(&mut self, keep: Option<usize>) {
        if self.sites[ORIGIN].repository.versions(&Name::root()).unwrap().is_empty() {
            return;
        }
        self.sites[MIRROR].revoked = self.sites[ORIGIN].revoked.clone();
        self.sites[MIRROR].current = self.sites[ORIGIN].current.clone();
        let before = self.sites[MIRROR].held.clone();
        let sound: Vec<_> = before.iter().filter(|&&id| self.is_sound(MIRROR, id)).collect();
        let mut failed = BTreeSet::new();
        let mut withheld = BTreeSet::new();
        let is_damaged = |&id: &Id| self.is_accepted(ORIGIN, id) && !self.is_sound(ORIGIN, id);
        let may_fail = self.sites[ORIGIN].held.iter().any(is_damaged);
        for step in self.run_mirror(keep, may_fail).await {
            match step {
                Mirrored::Added(added, _) => {
                    for id in ids([added.manifest.name()]) {
                        // One that was held is fetched only to mend it.
                        assert!(self.is_accepted(MIRROR, id) && !sound.contains(&&id), "{id:?}");
                        self.sites[MIRROR].held.insert(id);
                        self.meet("fetched");
                    }
                }
                Mirrored::Failed(name, Error::Repository(_)) => {
                    assert!(ids([&name]).iter().all(|&id| !self.is_sound(MIRROR, id)));
                    self.meet("kept");
                }
                Mirrored::Failed(name, error) => {
                    let is_strange = ids([&name]).iter().any(|&id| !self.is_accepted(ORIGIN, id));
                    assert!(may_fail || is_strange, "{name}: {error}");
                    failed.extend(ids([&name]));
                }
                Mirrored::Withheld(name, _) => withheld.extend(ids([&name])),
                Mirrored::Pruned(removed) => self.note_pruned(MIRROR, &removed),
                _ => {}
            }
        }
        self.check_intact(MIRROR);
        for (name, _) in sound {
            let mut held = self.sites[MIRROR].held.iter();
            assert!(held.any(|&id| id.0 == *name && self.is_sound(MIRROR, id)), "{name} is lost");
        }
        let revoked = self.sites[MIRROR].held.iter().filter(|&&id| self.is_revoked(MIRROR, id));
        assert_eq!(withheld, revoked.copied().collect());
        if !withheld.is_empty() {
            self.meet("withheld");
        }
        if keep.is_none() {
            assert!(self.sites[MIRROR].held.is_superset(&before));
        }
        self.check_nothing_is_missed(keep, &failed);
    }

    /// Each version that a consumer accepts is held, is reported as failed, or is superseded.
    fn check_nothing_is_missed(&mut self, keep: Option<usize>, failed: &BTreeSet<Id>) {
        let [origin, mirror] = &self.sites;
        let offered = origin.held.iter().copied().filter(|&id| self.is_accepted(ORIGIN, id));
        let offered: Vec<_> = offered.collect();
        for &id in offered.iter().filter(|id| !mirror.held.contains(id)) {
            let is_higher = |other: &&Id| other.0 == id.0 && **other > id;
            let mut held = mirror.held.iter().filter(is_higher);
            let is_superseded = held.any(|&other| self.is_accepted(MIRROR, other));
            let taken = offered.iter().filter(is_higher).filter(|it| !failed.contains(it));
            let is_beyond_keep = keep.is_some_and(|keep| taken.count() >= keep);
            let is_unwanted = is_superseded && (mirror.pruned.contains(&id) || is_beyond_keep);
            let is_unwanted = is_unwanted && !mirror.current.contains(&id);
            assert!(is_unwanted || failed.contains(&id), "{id:?} is missed");
        }
        if offered.iter().any(|id| failed.contains(id)) {
            self.meet("failed");
        }
    }

    /// A fetch of damaged content ends only by its timeout, so a run that `may_fail` gets a short
    /// one. It is repeated if a busy machine lets that pass for the catalogue, a list or a statement.
    async fn run_mirror(&self, keep: Option<usize>, may_fail: bool) -> Vec<Mirrored> {
        let mut steps = Vec::new();
        let mut timeout =
            if may_fail { Duration::from_millis(250) } else { Duration::from_secs(120) };
        loop {
            let start = steps.len();
            let outcome = self.mirror_once(keep, timeout, &mut steps).await;
            let is_setback =
                |it: &_| matches!(it, Mirrored::Failed(name, _) if ids([name]).is_empty());
            if outcome.is_ok() && !steps[start..].iter().any(is_setback) {
                return steps;
            }
            assert!(timeout < Duration::from_secs(60), "{outcome:?}, {steps:?}");
            timeout *= 4;
        }
    }

    async fn mirror_once(
        &self,
        keep: Option<usize>,
        timeout: Duration,
        steps: &mut Vec<Mirrored>,
    ) -> Result<(), Error> {
        let node = Node::spawn(NodeConfig::default());
        let origin = self.sites[ORIGIN].repository.clone();
        let mut server = Server::start(origin, node.face()).await.unwrap();
        let serving = tokio::spawn(async move {
            loop {
                server.serve().await;
            }
        });
        let mut options = ConsumerOptions::default();
        options.memory = Memory::temporary();
        options.timeout = timeout;
        let client = Client::new([node.face()], self.trust(), options).unwrap();
        let mut options = MirrorOptions::default();
        options.keep = keep.and_then(NonZeroUsize::new);
        let prefix = "/lab".parse().unwrap();
        let mirror = &self.sites[MIRROR].repository;
        let outcome = mirror.mirror(&client, &prefix, &options, |step| steps.push(step)).await;
        serving.abort();
        outcome
    }

    fn note_pruned(&mut self, site: usize, removed: &Removed) {
        for id in ids(&removed.versions) {
            assert!(!self.sites[site].current.contains(&id));
            self.sites[site].held.remove(&id);
            self.sites[site].pruned.insert(id);
            self.meet("pruned");
        }
        if !removed.unsound.is_empty() {
            self.meet("kept");
        }
    }

    /// Deleting has taken no file that a version needs, and `verify` agrees with the model.
    fn check_intact(&self, site: usize) {
        let Site { repository, held, .. } = &self.sites[site];
        assert!(held.iter().all(|id| self.sites[site].pack(*id).is_some_and(|it| it.exists())));
        let at = SystemTime::now().into();
        let report = |name: &PublicationName, outcome: Result<(), Error>| {
            let is_good = |&id: &Id| self.is_sound(site, id) && !self.is_strange(id);
            assert_eq!(outcome.is_ok(), ids([name]).iter().all(is_good), "{name}: {outcome:?}");
        };
        let trust = Some((&self.trust(), at));
        repository.verify(&Name::root(), trust, &Progress::default(), report).unwrap();
    }

    fn highest(&self, site: usize, name: usize) -> Option<Id> {
        let held = self.sites[site].held.iter().copied();
        held.filter(|&id| id.0 == name && !self.is_revoked(site, id)).max()
    }

    fn is_strange(&self, id: Id) -> bool {
        self.signed[&id].0 == STRANGER
    }

    fn is_revoked(&self, site: usize, id: Id) -> bool {
        self.sites[site].revoked.contains(&self.signed[&id].0)
    }

    fn is_accepted(&self, site: usize, id: Id) -> bool {
        !self.is_strange(id) && !self.is_revoked(site, id)
    }

    /// Whole, and accepted by those who trust its own anchor.
    fn is_sound(&self, site: usize, id: Id) -> bool {
        let stored = self.sites[site].pack(id).and_then(|pack| fs::read(pack).ok());
        let is_whole =
            |pack: Vec<u8>| pack[FIRST_BYTE..].starts_with(&content_of(self.signed[&id].1));
        !self.is_revoked(site, id) && stored.is_some_and(is_whole)
    }

    fn trust(&self) -> Trust {
        Trust::new([self.anchor.certificate().clone()])
    }

    fn meet(&mut self, outcome: &'static str) {
        self.met.insert(outcome);
    }
}

impl Site {
    fn new(folder: PathBuf) -> Self {
        Self {
            repository: Repository::create(&folder).unwrap(),
            folder,
            held: BTreeSet::new(),
            pruned: BTreeSet::new(),
            revoked: BTreeSet::new(),
            current: BTreeSet::new(),
        }
    }

    fn listed(&self) -> BTreeSet<Id> {
        ids(&self.repository.versions(&Name::root()).unwrap())
    }

    /// The pack that holds the content of a listed version.
    fn pack(&self, id: Id) -> Option<PathBuf> {
        let store = std::sync::Arc::new(ndnseal_store::DiskStore::new(&self.folder));
        let version = ndnseal_store::Repository::new(store).version(&name_of(id)).unwrap()?;
        let (area, pack) = version.objects().unwrap()[0];
        Some(self.folder.join(area.key(&pack)))
    }

    fn mend(&self) {
        for pack in self.held.iter().filter_map(|&id| self.pack(id)) {
            set_first_byte(&pack, content_of(0)[0]);
        }
    }
}

fn set_first_byte(pack: &Path, byte: u8) {
    let mut bytes = fs::read(pack).unwrap();
    bytes[FIRST_BYTE] = byte;
    fs::write(pack, bytes).unwrap();
}

fn content_of(content: usize) -> Vec<u8> {
    format!("content {content}").into()
}

fn name_of((name, version): Id) -> Name {
    NAMES[name].parse::<Name>().unwrap().with_version(version)
}

/// Lists and statements are left out.
fn ids<'a>(names: impl IntoIterator<Item = &'a PublicationName>) -> BTreeSet<Id> {
    let id = |name: &PublicationName| {
        Some((NAMES.iter().position(|it| *it == name.prefix().to_string())?, name.version()))
    };
    names.into_iter().filter_map(id).collect()
}
