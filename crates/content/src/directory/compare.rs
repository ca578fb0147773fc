//! How a directory on disk differs from its listing.

use std::mem::discriminant;
use std::path::Path;

use ndnseal_files::read::{Links, open_regular};
use ndnseal_files::scratch::MARK;
use ndnseal_files::{Context, hash_of};
use ndnseal_security::{Hash, Segmentation};
use rayon::prelude::*;

use super::content::links_of;
use super::scan::compile;
use super::walk::{PathKind, StampHash, check_unchanged, walk};
use super::{DirectoryContent, Entry, EntryKind, Listing, hash_files};
use crate::reader::ContentReader;
use crate::{ContentError, Damage, Progress};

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
) -> Result<Damage, ContentError> {
    let (root, listing) = (content.path(), content.listing());
    let mut damage = Damage::default();
    let mut verdicts = vec![Comparison::Missing; listing.len()];
    let mut fingerprints = vec![StampHash::NONE; listing.len()];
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
    let take_leaves = |leaves: Vec<Hash>| {
        leaves.into_iter().for_each(&mut take);
        Ok(())
    };
    hash_files(
        (content, listing),
        segmentation,
        progress,
        |it| Ok(it.leaves(segmentation)),
        take_leaves,
        take_hash,
    )?;
    check_unchanged(root, listing, &fingerprints, |_, _| false)?;
    Ok(with_verdicts(damage, listing, verdicts.into_iter().enumerate()))
}

/// Compares the folder `root` with the entries of `listing` whose position `is_chosen`, each file
/// by its listed hash.
pub fn compare_chosen(
    root: &Path,
    listing: &Listing,
    is_chosen: impl Fn(usize) -> bool,
    progress: &Progress,
) -> Result<Damage, ContentError> {
    let mut damage = Damage::default();
    let mut verdicts = vec![Comparison::Missing; listing.len()];
    // A folder that is a mount point has its record inside.
    let record = format!("{MARK}state");
    let is_content =
        |path: &Path| path != Path::new(&record) || listing.position(path).is_some_and(&is_chosen);
    let choose = |path: &Path, _| Ok(is_content(path).then_some(Links::Keep));
    walk(root, choose, |item| {
        match listing.position(&item.path) {
            Some(position) => verdicts[position] = judge(&item, &listing.entry(position)),
            None => damage.extra.push(item.path),
        }
        Ok(())
    })?;

    // An update leaves alone what it is told to leave out. That passes if it is what was signed.
    let counts =
        |&position: &usize| is_chosen(position) || verdicts[position] != Comparison::Missing;
    let positions: Vec<_> = (0..listing.len()).filter(counts).collect();
    progress.start(positions.iter().map(|&position| listing.entry(position).size()).sum());
    let check_hash = |position: usize| {
        let (entry, verdict) = (listing.entry(position), verdicts[position]);
        if entry.size() == 0 || matches!(verdict, Comparison::Missing | Comparison::Changed) {
            return Ok((position, verdict));
        }
        progress.check()?;
        let path = root.join(&entry.path);
        let hash = open_regular(&path, Links::Keep).and_then(|(file, _)| hash_of(&file));
        progress.advance(entry.size() as usize);
        let is_right = entry.hash() == Some(&hash.doing("read", &path)?);
        Ok((position, if is_right { verdict } else { Comparison::Changed }))
    };
    let verdicts: Vec<_> =
        positions.into_par_iter().map(check_hash).collect::<Result<_, ContentError>>()?;
    Ok(with_verdicts(damage, listing, verdicts))
}

/// Adds to `damage` what the `verdicts` say of the entries at their positions.
fn with_verdicts(
    mut damage: Damage,
    listing: &Listing,
    verdicts: impl IntoIterator<Item = (usize, Comparison)>,
) -> Damage {
    for (position, verdict) in verdicts {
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
    damage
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
