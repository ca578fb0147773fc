//! Moving the chunks that versions need out of packs that hold others too, so that those can go.

use std::collections::{BTreeMap, HashMap, HashSet};

use ndnseal_files::Context;
use ndnseal_format::index::{Item, Kind};
use ndnseal_format::pack::{self, ChunkRef};
use ndnseal_packet::Name;
use ndnseal_security::{Hash, PublicationName};
use ndnseal_store::{Area, Extent, StoredVersion, View, is_id_of};
use pollster::block_on;

use super::staging::Staging;
use super::{Removed, Repository};
use crate::Error;

/// Less than this is not worth a commit.
const MIN_FREED: u64 = 64 << 10;
/// Copied at once from a version's file.
const COPY_STEP: u64 = 4 << 20;

/// What the listed versions need of one pack.
#[derive(Default)]
struct Usage {
    len: u64,
    /// The stored length of each chunk, by its offset.
    chunks: BTreeMap<u32, u32>,
    /// The positions of the versions.
    users: Vec<usize>,
}

impl Repository {
    /// Empties the packs that are at most half used, if that frees more than the new files of their
    /// versions take. With no grace period, it empties all that are not wholly used, whatever that
    /// costs. It adds to `removed` what a sweep then deletes.
    pub(super) fn repack_if_it_pays(&self, removed: &mut Removed) {
        let is_thorough = self.stored.frees_at_once();
        let mut repack = || {
            let (items, mut packs) = self.stored.read(|view| usage(view, &|_| true))?;
            packs.retain(|_, usage| usage.unused() >= if is_thorough { 1 } else { usage.len / 2 });
            let freed: u64 = packs.values().map(Usage::unused).sum();
            let is_worth = |rewritten| is_thorough || freed >= rewritten + MIN_FREED;
            if let Some(written) = self.repack(&items, packs, is_worth)? {
                let swept = self.stored.sweep()?;
                removed.bytes_freed += swept.bytes_freed.saturating_sub(written);
                removed.bytes_waiting = swept.bytes_waiting;
            }
            Ok::<_, Error>(())
        };
        // The prune has succeeded, and the next one tries again.
        match repack() {
            Ok(()) => {}
            Err(error) if is_thorough => {
                tracing::warn!(
                    "pruned content may stay in packs that other versions need: {error}"
                );
            }
            Err(error) => tracing::debug!("nothing was repacked: {error}"),
        }
    }

    /// Moves what other versions need out of the packs that have a chunk which none of them needs.
    /// Removing the versions `name` then deletes all of their content.
    pub(super) fn repack_without(&self, name: &Name) {
        let only = PublicationName::parse(name);
        let prefix = only.as_ref().map_or(name, PublicationName::prefix);
        let is_named = |item: &Item| {
            item.key.name == *prefix
                && only.as_ref().is_none_or(|it| it.version() == item.key.number)
        };
        let plan = |view: &View| {
            let mut named = view.under(Kind::Pruned, prefix)?;
            named.extend(view.versions_of(prefix)?);
            // The removal is about to be refused.
            if !named.iter().any(is_named) {
                return Ok(Default::default());
            }
            let (items, mut packs) = usage(view, &|item| !is_named(item))?;
            packs.retain(|_, usage| usage.unused() > 0);
            Ok::<_, Error>((items, packs))
        };
        let planned = self.stored.read(plan);
        if let Err(error) = planned.and_then(|(items, packs)| self.repack(&items, packs, |_| true))
        {
            tracing::warn!("content of {name} may stay in packs that other versions need: {error}");
        }
    }

    /// Stores the needed chunks of `packs` anew, and gives their versions new files, if it
    /// `is_worth` so many bytes of those. Returns the bytes that it wrote, if it did.
    fn repack(
        &self,
        items: &[Item],
        mut packs: HashMap<Hash, Usage>,
        is_worth: impl Fn(u64) -> bool,
    ) -> Result<Option<u64>, Error> {
        let users = |packs: &HashMap<Hash, Usage>| -> HashSet<usize> {
            packs.values().flat_map(|usage| usage.users.iter().copied()).collect()
        };
        let read = |view: &View| {
            let version = |at: usize| Ok((at, view.version(&items[at])?));
            users(&packs).into_iter().map(version).collect::<Result<HashMap<_, _>, Error>>()
        };
        let versions = self.stored.read(read)?;
        let rewritten: u64 = versions.values().map(|version| version.file.file_len()).sum();
        if packs.is_empty() || !is_worth(rewritten) {
            return Ok(None);
        }
        let mut staging = Staging::for_adding(self)?;
        let moved = self.move_chunks(&staging, &mut packs)?;
        for version in users(&packs).into_iter().map(|at| &versions[&at]) {
            self.stage_with_moved(&mut staging, version, &moved)?;
        }
        let is_done = !moved.is_empty() && !staging.commit(None)?.is_empty();
        let chunks: u64 = moved.values().map(|chunk| u64::from(chunk.stored_len)).sum();
        Ok(is_done.then_some(rewritten + chunks))
    }

    /// Returns the new place of each needed chunk of `packs`, and drops the damaged ones from `packs`.
    fn move_chunks(
        &self,
        staging: &Staging,
        packs: &mut HashMap<Hash, Usage>,
    ) -> Result<HashMap<(Hash, u32), ChunkRef>, Error> {
        let mut ids: Vec<_> = packs.keys().copied().collect();
        // Chunks of one version then stay together.
        ids.sort_unstable_by_key(|id| (packs[id].users[0], *id));
        let mut writer = staging.packs();
        let mut places = Vec::new();
        for id in ids {
            let usage = &packs[&id];
            let bytes =
                block_on(self.stored.store().read(&Area::Packs.key(&id), 0..usage.len)).ok();
            let bytes = bytes.filter(|bytes| is_id_of(&id, blake3::hash(bytes).as_bytes()));
            let table =
                bytes.as_ref().and_then(|it| pack::decode_table(&id, it.len() as u32, it).ok());
            let (Some(bytes), Some(table)) = (bytes, table) else {
                let path = self.stored.store().describe(&Area::Packs.key(&id));
                tracing::warn!(
                    "{path:?} cannot be read whole, so what no version needs stays in it"
                );
                packs.remove(&id);
                continue;
            };
            for (hash, chunk) in
                table.iter().filter(|(_, it)| usage.chunks.contains_key(&it.offset))
            {
                let stored = &bytes[chunk.offset as usize..][..chunk.stored_len as usize];
                writer.write(*hash, chunk.len as usize, stored)?;
                places.push((id, chunk.offset));
            }
        }
        let content = writer.finish()?;
        let chunks = content.extents(0..u64::MAX).iter().filter_map(Extent::chunk);
        Ok(places.into_iter().zip(chunks).collect())
    }

    /// Stages a copy of the file of `version` whose chunk map has the `moved` chunks in their new places.
    fn stage_with_moved(
        &self,
        staging: &mut Staging,
        version: &StoredVersion,
        moved: &HashMap<(Hash, u32), ChunkRef>,
    ) -> Result<(), Error> {
        // Refuse a damaged file: its copy would get a new hash, and then look intact.
        if !self.stored.is_intact(Area::Versions, &version.id) {
            return Err(version.damaged(Area::Versions, &version.id).into());
        }
        let place = |old: ChunkRef| {
            moved
                .get(&(old.pack, old.offset))
                .copied()
                .filter(|new| new.len == old.len)
                .unwrap_or(old)
        };
        let content = version.content()?;
        let chunks = content.extents(0..u64::MAX).iter().filter_map(Extent::chunk).map(place);
        let (key, end) = (Area::Versions.key(&version.id), version.file.map_start());
        staging.commit.replaces.insert(version.id);
        staging.add_file(version.file.clone(), &chunks.collect::<Vec<_>>(), 0, |out, path| {
            for start in (0..end).step_by(COPY_STEP as usize) {
                let part =
                    block_on(self.stored.store().read(&key, start..end.min(start + COPY_STEP)))?;
                out.write_all(&part).doing("write", path)?;
            }
            Ok(())
        })
    }
}

impl Usage {
    /// The bytes that no listed version needs.
    fn unused(&self) -> u64 {
        let used: u64 = self.chunks.values().copied().map(u64::from).sum();
        self.len.saturating_sub(used + pack::overhead(self.chunks.len()))
    }
}

/// The listed versions that stay, and what they need of each pack.
fn usage(
    view: &View,
    stays: &dyn Fn(&Item) -> bool,
) -> Result<(Vec<Item>, HashMap<Hash, Usage>), Error> {
    let mut versions = view.under(Kind::Version, &Name::root())?;
    versions.retain(stays);
    let mut packs: HashMap<Hash, Usage> = HashMap::new();
    for (position, item) in versions.iter().enumerate() {
        // A sweep deletes no content while a version cannot be read.
        let Ok(content) = view.version(item).and_then(|it| it.content()) else { continue };
        for chunk in content.extents(0..u64::MAX).iter().filter_map(Extent::chunk) {
            let usage = packs.entry(chunk.pack).or_default();
            usage.len = chunk.pack_len.into();
            usage.chunks.insert(chunk.offset, chunk.stored_len);
            if usage.users.last() != Some(&position) {
                usage.users.push(position);
            }
        }
    }
    Ok((versions, packs))
}
