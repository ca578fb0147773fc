//! Choosing what to prune. A version goes only if enough sound versions supersede it.

use std::collections::{HashMap, HashSet, VecDeque};
use std::num::NonZeroUsize;

use ndnseal_format::index::{Item, Kind};
use ndnseal_packet::Name;
use ndnseal_security::{
    Attestation, Certificate, Hash, PublicationName, ReleaseState, Releases, RevocationList,
    Timestamp, Trust,
};
use rayon::prelude::*;

use super::record::HELD;
use super::standing::{anchor_of, leads_to};
use super::view::names_of;
use super::{Judge, RepositoryError, Result, View, now};
use crate::layout::Area;

/// How many versions of each name a prune keeps, and by whose trust.
#[derive(Debug)]
pub struct Retention<'a> {
    keep: usize,
    trust: &'a Trust,
    at: Timestamp,
    spared: HashSet<PublicationName>,
    /// Whether each file that has been hashed is intact. A second plan then reads no content.
    hashed: HashMap<(Area, Hash), bool>,
}

/// What a prune is to do.
#[derive(Debug, Default)]
pub(super) struct PrunePlan {
    pub(super) surplus: Vec<Item>,
    /// Versions that would have superseded others, and why they do not.
    pub(super) unsound: Vec<(PublicationName, RepositoryError)>,
}

impl<'a> Retention<'a> {
    /// Keeps `keep` versions whose files are intact and that `trust` accepts, and whatever is tagged,
    /// held, or named by a current freshness statement. If `trust` has no anchors, each anchor's versions count apart.
    pub fn new(keep: NonZeroUsize, trust: &'a Trust) -> Self {
        Self { keep: keep.get(), trust, at: now(), spared: HashSet::new(), hashed: HashMap::new() }
    }

    /// This retention, which also keeps `spared`, whatever supersedes them.
    #[must_use]
    pub fn sparing(self, spared: HashSet<PublicationName>) -> Self {
        Self { spared, ..self }
    }

    pub(super) fn plan(&mut self, view: &View, prefix: &Name) -> Result<PrunePlan> {
        self.plan_among(view, &view.under(Kind::Version, prefix)?)
    }

    /// `items` are all the versions of some names, in order.
    pub(super) fn plan_among(&mut self, view: &View, items: &[Item]) -> Result<PrunePlan> {
        let judge = Judge::new(view, self.trust, self.at);
        let mut statements = HashMap::new();
        let mut held = None;
        let mut plan = PrunePlan::default();
        for versions in items.chunk_by(|a, b| a.key.name == b.key.name) {
            if versions.len() > self.keep {
                let name = &versions[0].key.name;
                let mut needed = self.needed(&judge, name, &mut statements)?;
                match released(&judge, name) {
                    Ok(versions) => needed.extend(versions),
                    // Any version may be tagged.
                    Err(cause @ RepositoryError::DamagedVersion { .. }) => {
                        plan.unsound.extend(names_of(versions).pop().zip(Some(cause)));
                        continue;
                    }
                    Err(error) => return Err(error),
                }
                if held.is_none() {
                    held = Some(view.repository.record(HELD)?);
                }
                let is_held = |item: &&Item| {
                    held.as_ref().is_some_and(|it| it.contains(&item.key.versioned().to_string()))
                };
                needed.extend(versions.iter().filter(is_held).map(|item| item.key.number));
                self.plan_name(&judge, versions, &needed, &mut plan)?;
            }
        }
        plan.surplus.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(plan)
    }

    /// Goes down `versions`, which are those of one name. The revoked ones rank lowest.
    fn plan_name(
        &mut self,
        judge: &Judge,
        versions: &[Item],
        needed: &[u64],
        plan: &mut PrunePlan,
    ) -> Result<()> {
        let mut ranked = Vec::new();
        for item in versions.iter().rev() {
            let (is_revoked, anchor) = match judge.view.version(item) {
                Ok(version) => {
                    (judge.revocation(version.head())?.is_some(), anchor_of(&version.head().chain))
                }
                Err(_) => (false, None),
            };
            ranked.push((is_revoked, item, anchor.filter(|_| self.trust.anchors().is_empty())));
        }
        ranked.sort_by_key(|(is_revoked, ..)| *is_revoked);

        // A version is hashed only once a deletion depends on it.
        let mut unchecked = VecDeque::new();
        let mut sound: Vec<Vec<Certificate>> = Vec::new();
        for (is_revoked, item, anchor) in ranked {
            let counts = |chain: &[_]| anchor.as_ref().is_none_or(|key| leads_to(chain, key));
            let is_spared = needed.contains(&item.key.number)
                || names_of([item]).iter().any(|name| self.spared.contains(name));
            let mut successors = sound.iter().filter(|chain| counts(chain)).count();
            while !is_spared
                && successors < self.keep
                && successors + unchecked.len() >= self.keep
                && let Some(higher) = unchecked.pop_front()
            {
                match self.check_sound(judge, higher) {
                    Ok(chain) => {
                        successors += usize::from(counts(&chain));
                        sound.push(chain);
                    }
                    Err(cause) => plan.unsound.extend(names_of([higher]).pop().zip(Some(cause))),
                }
            }
            if !is_spared && successors >= self.keep {
                plan.surplus.push(item.clone());
            } else if !is_revoked {
                unchecked.push_back(item);
            }
        }
        Ok(())
    }

    /// The versions of `name` that consumers need: those that a current statement names, and the
    /// lists that revoke something that later lists omit.
    fn needed(
        &self,
        judge: &Judge,
        name: &Name,
        statements: &mut HashMap<Name, HashMap<Name, Vec<u64>>>,
    ) -> Result<Vec<u64>> {
        if RevocationList::is_name(name) {
            let identity = name.prefix(name.len() - 2);
            let stored = judge.view.with_lists(&Trust::new([]), [identity])?.trust;
            let lists = stored.lists().iter().map(|list| list.name());
            return Ok(lists.filter(|it| it.prefix() == name).map(|it| it.version()).collect());
        }
        let mut needed = Vec::new();
        for statement in (0..=name.len()).map(|depth| Attestation::name_for(&name.prefix(depth))) {
            if !statements.contains_key(&statement) {
                statements.insert(statement.clone(), self.named_by(judge, &statement)?);
            }
            needed.extend(statements[&statement].get(name).into_iter().flatten());
        }
        Ok(needed)
    }

    /// The versions of each name in the newest statement `name` under each anchor, if it is current.
    fn named_by(&self, judge: &Judge, name: &Name) -> Result<HashMap<Name, Vec<u64>>> {
        let mut named: HashMap<Name, Vec<u64>> = HashMap::new();
        let mut anchors = HashSet::new();
        for item in judge.view.versions_of(name)?.iter().rev() {
            let Ok(version) = judge.view.version(item) else { continue };
            let anchor = anchor_of(&version.head().chain);
            if anchors.contains(&anchor) || !judge.standing(version.head()).is_accepted() {
                continue;
            }
            let statement = version.statement().ok().and_then(|it| Attestation::try_from(it).ok());
            let Some(statement) = statement else { continue };
            anchors.insert(anchor);
            for current in statement.versions().filter(|_| self.at <= statement.expires()) {
                named
                    .entry(current.name.prefix().clone())
                    .or_default()
                    .push(current.name.version());
            }
        }
        Ok(named)
    }

    /// The chain of `item`, if consumers accept it and each of its files has the right hash.
    fn check_sound(&mut self, judge: &Judge, item: &Item) -> Result<Vec<Certificate>> {
        let version = judge.view.version(item)?;
        let manifest = judge.standing(version.head()).into_result()?;
        let issued = manifest.chain().iter().filter(|it| !it.is_self_signed());
        for certificate in issued.filter(|it| version.head().chain.contains(it)) {
            judge.view.check_certificate(&version, certificate)?;
        }
        let mut files = HashSet::<_>::from_iter(version.objects()?);
        files.insert((Area::Versions, item.id));

        let unknown = files.par_iter().filter(|file| !self.hashed.contains_key(file));
        let hash = |&(area, id): &_| ((area, id), judge.view.repository.is_intact(area, &id));
        let hashed: Vec<_> = unknown.map(hash).collect();
        self.hashed.extend(hashed);
        match files.iter().find(|file| !self.hashed[file]) {
            Some((area, id)) => Err(version.damaged(*area, id)),
            None => Ok(version.file.head.chain),
        }
    }
}

/// The versions of `name` that are tagged. Of a release statement, those that no other supersedes.
fn released(judge: &Judge, name: &Name) -> Result<Vec<u64>> {
    if Releases::is_name(name) {
        let subject = name.prefix(name.len() - 1);
        let mut standing = judge.release_statements(&subject)?;
        // A revoked key's statement stays while it is the only record of a withdrawal.
        let state = ReleaseState::from_iter(&standing);
        let mut revoked = judge.revoked_release_statements(&subject)?;
        revoked.retain(|it| it.state().withdrawn().any(|version| !state.is_withdrawn(version)));
        standing.extend(revoked);
        return Ok(standing.iter().map(|statement| statement.name().version()).collect());
    }
    Ok(judge.releases(name)?.tags().map(|(_, version)| version).collect())
}
