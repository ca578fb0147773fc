//! What a listing alone says about old files: which are the same, and which have the same path.

use std::collections::{HashMap, HashSet};

use ndnseal_security::Hash;
use rayon::prelude::*;

use super::files::OldFiles;
use super::patchwork::{Patchwork, Place};
use crate::content::Runs;
use crate::output::hash_of;
use crate::{Entry, Listing};

/// A file this large that has kept its place is left to the cap, which also sees its unchanged parts.
const LARGE: u64 = 64 << 20;

/// A listed file that is needed, and the old file that is taken for its earlier version.
pub(super) struct Needed {
    pub(super) entry: Entry,
    pub(super) earlier: Option<usize>,
}

/// The files under `bytes`. If the main copy is one file, it is the earlier version of `single`.
pub(super) fn needed(
    listing: &Listing,
    bytes: &Runs,
    single: Option<&Entry>,
    old: &OldFiles,
) -> Vec<Needed> {
    let positions: Runs = bytes
        .iter()
        .map(|run| listing.positions_under(run))
        .map(|run| run.start as u64..run.end as u64)
        .collect();
    let entries = positions.iter().flatten().map(|position| listing.entry(position as usize));
    let needed = |entry: Entry| {
        let earlier = old.at(&entry.path).or(old.main_file().filter(|_| single == Some(&entry)));
        Needed { entry, earlier }
    };
    entries.filter(|entry| entry.size() > 0).map(needed).collect()
}

/// Fills in each needed file that an old file is equal to, under any name.
pub(super) fn find_whole(
    needed: &[Needed],
    listing: &Listing,
    old: &OldFiles,
    into: &mut Patchwork,
) {
    let mut by_hash = HashMap::new();
    let has_size_of = |entry: &Entry, file: &usize| old.files[*file].len == entry.size();
    let small = needed.iter().filter(|it| it.entry.size() < LARGE);
    let in_place = small.filter_map(|it| it.earlier.filter(|file| has_size_of(&it.entry, file)));
    add_hashes(in_place.collect(), old, &mut by_hash);

    let is_found = |entry: &Entry| entry.hash().is_some_and(|hash| by_hash.contains_key(hash));
    let lacking = needed.iter().map(|it| &it.entry).filter(|entry| !is_found(entry));
    let sizes: HashSet<u64> = lacking.map(Entry::size).collect();
    if !sizes.is_empty() {
        // Shards are often all of one size, and one that is listed where it is was hardly renamed.
        let stays = |entry: Entry| old.at(&entry.path).filter(|file| has_size_of(&entry, file));
        let of_those_sizes = listing.iter().filter(|entry| sizes.contains(&entry.size()));
        let staying: HashSet<usize> = of_those_sizes.filter_map(stays).collect();
        let may_have_moved =
            |file: &usize| sizes.contains(&old.files[*file].len) && !staying.contains(file);
        add_hashes((0..old.files.len()).filter(may_have_moved).collect(), old, &mut by_hash);
    }
    for Needed { entry, .. } in needed {
        if let Some(&file) = entry.hash().and_then(|hash| by_hash.get(hash)) {
            into.fill(entry.bytes.clone(), &Place::File(file, 0));
        }
    }
}

fn add_hashes(files: Vec<usize>, old: &OldFiles, by_hash: &mut HashMap<Hash, usize>) {
    let hash = |file: usize| Some((hash_of(old.files[file].open().ok()?).ok()?, file));
    by_hash.par_extend(files.into_par_iter().filter_map(hash));
}
