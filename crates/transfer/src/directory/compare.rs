//! How a directory on disk differs from its listing.

use std::mem::discriminant;
use std::path::Path;

use ndnseal_security::{Hash, Segmentation};

use super::content::links_of;
use super::scan::compile;
use super::walk::{Fingerprint, PathKind, check_unchanged, walk};
use super::{DirectoryContent, Entry, EntryKind, Listing, hash_files};
use crate::storage::ContentReader;
use crate::unix::read::Links;
use crate::{Damage, Error, Progress};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Comparison {
    Missing,
    Same,
    DiffersInModeAlone,
    Changed,
}

/// Compares the paths and files of `content` with its listing, in one pass that also hands `take`
/// each leaf of what it read. Paths that `ignored` matches are not counted as extra.
pub(crate) fn compare(
    content: &DirectoryContent,
    ignored: &[String],
    segmentation: &Segmentation,
    progress: &Progress,
    mut take: impl FnMut(Hash),
) -> Result<Damage, Error> {
    let (root, listing) = (content.path(), content.listing());
    let mut damage = Damage::default();
    let mut verdicts = vec![Comparison::Missing; listing.len()];
    let mut fingerprints = vec![Fingerprint::NONE; listing.len()];
    let ignored = compile(ignored)?;
    let choose = |path: &Path, is_link| {
        let links = if is_link { treatment(root, listing, path) } else { Links::Keep };
        Ok((!ignored.is_match(path)).then_some(links))
    };
    walk(root, choose, |item| {
        match listing.position(&item.path) {
            Some(position) => {
                verdicts[position] = judge(&item, &listing.entry(position));
                fingerprints[position] = item.fingerprint();
            }
            None => damage.extra.push(item.path),
        }
        Ok(())
    })?;

    let take_hash = |position: usize, found: Hash| {
        let differs = listing.entry(position).hash().is_some_and(|listed| *listed != found);
        if differs && verdicts[position] != Comparison::Missing {
            verdicts[position] = Comparison::Changed;
        }
        Ok(())
    };
    let take_leaves = |leaves: Vec<Hash>| leaves.into_iter().for_each(&mut take);
    hash_files(
        content,
        segmentation,
        progress,
        |it| Ok(it.leaves(segmentation)),
        take_leaves,
        take_hash,
    )?;
    check_unchanged(root, listing, &fingerprints)?;

    for (position, verdict) in verdicts.into_iter().enumerate() {
        let path = || listing.entry(position).path;
        match verdict {
            Comparison::Same => {}
            Comparison::Missing => damage.missing.push(path()),
            Comparison::Changed => damage.changed.push(path()),
            Comparison::DiffersInModeAlone => {
                damage.changed.push(path());
                damage.executable.push(path());
            }
        }
    }
    Ok(damage)
}

/// If the signer followed links, one that stands for a listed path is followed.
fn treatment(root: &Path, listing: &Listing, link: &Path) -> Links {
    let Some(listed) = listing.find(link).filter(|_| links_of(listing) == Links::Follow) else {
        return Links::Keep;
    };
    let is_folder = listed.kind == EntryKind::Folder;
    let fits = root.join(link).metadata().is_ok_and(|target| target.is_dir() == is_folder);
    if fits { Links::Follow } else { Links::Keep }
}

/// All but a file's hash.
fn judge(found: &PathKind, listed: &Entry) -> Comparison {
    match &found.kind {
        Some(kind @ (EntryKind::File(_) | EntryKind::Executable(_))) => {
            if listed.hash().is_none() || found.size() != listed.size() {
                Comparison::Changed
            } else if discriminant(kind) == discriminant(&listed.kind) {
                Comparison::Same
            } else {
                Comparison::DiffersInModeAlone
            }
        }
        Some(kind) if *kind == listed.kind => Comparison::Same,
        _ => Comparison::Changed,
    }
}
