//! What a listing alone says: which files are the same, and which old ones have the same path.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use ndnseal_format::RangeSet;
use ndnseal_security::Hash;
use rayon::prelude::*;

use super::files::{OldFile, OldFileLocation};
use super::reuse_map::{ReuseMap, ReuseOrigin};
use crate::download::selection::PathSelection;
use crate::{Entry, Listing};

/// Fills in each file under `bytes` that an old file is equal to, under any name.
///
/// Returns the bytes of each of those files that has an earlier version, with that old file's number.
pub(super) fn find_whole(
    listing: &Listing,
    bytes: &RangeSet,
    old: &[OldFile],
    into: &mut ReuseMap,
) -> Vec<(Range<u64>, usize)> {
    let positions = bytes.iter().map(|run| listing.positions_under(run));
    let positions: RangeSet = positions.map(|run| run.start as u64..run.end as u64).collect();
    let needed = positions.iter().flatten().map(|position| listing.entry(position as usize));
    let needed: Vec<Entry> = needed.filter(|entry| entry.size() > 0).collect();

    let numbered = old.iter().enumerate().rev();
    let by_path: HashMap<_, _> = numbered.clone().map(|(at, it)| (&*it.listed_as, at)).collect();
    let mut by_hash: HashMap<_, _> = numbered.filter_map(|(at, it)| Some((it.hash?, at))).collect();
    // An older copy that is one file stands for the largest file that is needed.
    let largest = needed.iter().max_by_key(|entry| entry.size());
    let earlier = |entry: &Entry| {
        let lone = || by_path.get(Path::new("")).filter(|_| largest == Some(entry));
        by_path.get(&*entry.path).or_else(lone).copied()
    };
    let in_place = |entry: &Entry| earlier(entry).filter(|&file| old[file].len == entry.size());
    add_hashes(needed.iter().filter_map(in_place).collect(), old, &mut by_hash);

    let is_found = |entry: &&Entry| entry.hash().is_some_and(|hash| by_hash.contains_key(hash));
    let sizes: HashSet<u64> = needed.iter().filter(|it| !is_found(it)).map(Entry::size).collect();
    if !sizes.is_empty() {
        // Shards are often all of one size, and one that is listed where it is was hardly renamed.
        let of_those_sizes = listing.iter().filter(|entry| sizes.contains(&entry.size()));
        let staying: HashSet<usize> = of_those_sizes.filter_map(|it| in_place(&it)).collect();
        let may_have_moved =
            |file: &usize| sizes.contains(&old[*file].len) && !staying.contains(file);
        add_hashes((0..old.len()).filter(may_have_moved).collect(), old, &mut by_hash);
    }
    for entry in &needed {
        let file = entry.hash().and_then(|hash| by_hash.get(hash));
        if let Some(&file) = file.filter(|&&file| old[file].len == entry.size()) {
            into.fill(entry.bytes.clone(), &ReuseOrigin::File(file, 0));
        }
    }
    needed.iter().filter_map(|entry| Some((entry.bytes.clone(), earlier(entry)?))).collect()
}

/// Maps each file of `choice` that repeats an earlier one to that one, in the folder `draft`.
pub(crate) fn find_duplicates(choice: &PathSelection, draft: &Path) -> ReuseMap {
    let mut firsts = HashMap::new();
    let (mut originals, mut duplicates) = (Vec::new(), Vec::new());
    for (position, entry) in choice.entries().filter(|(_, entry)| entry.size() > 0) {
        let (hash, len) = (entry.hash().copied(), entry.size());
        let first = *firsts.entry((hash, len)).or_insert(position);
        if first != position {
            let listed_as = choice.listing().entry(first).path;
            let place = OldFileLocation::Path(draft.join(&listed_as));
            originals.push(OldFile { place, len, hash, listed_as });
            duplicates.push(entry.bytes);
        }
    }
    let mut map = ReuseMap::new(originals.into());
    for (original, bytes) in duplicates.into_iter().enumerate() {
        map.fill(bytes, &ReuseOrigin::File(original, 0));
    }
    map
}

fn add_hashes(files: Vec<usize>, old: &[OldFile], by_hash: &mut HashMap<Hash, usize>) {
    let unknown = files.into_par_iter().filter(|&file| old[file].hash.is_none());
    let hash = |file: usize| Some((old[file].find_hash()?, file));
    by_hash.par_extend(unknown.filter_map(hash));
}
