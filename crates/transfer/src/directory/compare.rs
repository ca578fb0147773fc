//! How a directory on disk differs from its listing.

use ndnseal_security::{Hash, Segmentation};

use super::{DirectoryContent, EntryKind, Survey, hash_files};
use crate::storage::Source;
use crate::{Damage, Error, Progress};

/// Compares the paths and files of `content` with its listing, in one pass that also hands `take`
/// each leaf of what it read.
pub(crate) fn compare(
    content: &DirectoryContent,
    segmentation: &Segmentation,
    progress: &Progress,
    mut take: impl FnMut(Hash),
) -> Result<Damage, Error> {
    let listing = content.listing();
    let survey = Survey::against(content.path(), listing)?;
    let hashes = hash_files(
        content,
        segmentation,
        progress,
        |block| Ok(block.leaves(segmentation)),
        |leaves| leaves.into_iter().for_each(&mut take),
    )?;
    survey.check_unchanged()?;

    let mut damage = Damage::default();
    let mut present = vec![false; listing.len()];
    for item in survey.items {
        let Some(position) = listing.position(&item.path) else {
            damage.extra.push(item.path);
            continue;
        };
        present[position] = true;
        let entry = listing.entry(position);
        let found = item.kind_with(hashes[position]).filter(|_| item.size() == entry.size());
        if found.as_ref() == Some(&entry.kind) {
            continue;
        }
        if found.is_some_and(|found| differs_in_mode_alone(&found, &entry.kind)) {
            damage.executable.push(item.path.clone());
        }
        damage.changed.push(item.path);
    }
    for (entry, is_present) in listing.iter().zip(present) {
        if !is_present {
            damage.missing.push(entry.path);
        }
    }
    Ok(damage)
}

fn differs_in_mode_alone(found: &EntryKind, listed: &EntryKind) -> bool {
    match (found, listed) {
        (EntryKind::File(one), EntryKind::Executable(other))
        | (EntryKind::Executable(one), EntryKind::File(other)) => one == other,
        _ => false,
    }
}
