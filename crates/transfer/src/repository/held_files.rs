//! Finding whole files that a repository holds under other names, so that they are not fetched.

use std::collections::{HashMap, HashSet};
use std::ops::{ControlFlow, Range};

use ndnseal_content::reader::{len, locked};
use ndnseal_format::index::{Item, Key, Kind};
use ndnseal_packet::Name;
use ndnseal_security::{Hash, Manifest, Scheme};
use ndnseal_store::{StoredVersion, View};
use rayon::prelude::*;

use super::sink::{HeldBytes, HeldLocation};
use super::{Repository, RepositoryError};
use crate::{Listing, Snapshot};

/// A shorter file is fetched again, since finding it and reading it would cost more.
const MIN_LEN: u64 = 32 << 10;
/// The names that are searched, in the index's order from the folder that a version is in.
const MAX_NAMES: usize = 1024;
const MAX_ITEMS: usize = 16 * MAX_NAMES;
/// About 32 MiB.
const MAX_FILES: usize = 200_000;

/// The large files of stored versions. Each version is read once.
#[derive(Debug, Default)]
pub(super) struct FileCache {
    read: HashSet<Hash>,
    /// By hash and length: the version that has the file, and where in its content.
    places: HashMap<(Hash, u64), (Name, u64)>,
}

/// The large files of `snapshot`, where a file before has the same bytes or else a stored one.
/// Stored ones are looked for only where `is_lacking` says so.
pub(super) fn find(
    repository: &Repository,
    snapshot: &Snapshot,
    is_lacking: impl Fn(&Range<u64>) -> bool,
) -> Vec<HeldBytes> {
    let manifest = snapshot.manifest();
    let files: Vec<_> = match snapshot.listing() {
        Some(listing) => large_files(listing).collect(),
        None => Vec::from_iter(whole_file(manifest)),
    };
    let mut cache = locked(&repository.packs.files);
    if files.iter().any(|(_, bytes)| is_lacking(bytes)) {
        // It is only a saving, and a damaged index is reported by the commit.
        let _ = repository.stored.read(|view| cache.update(view, manifest.name().prefix()));
    }
    let mut firsts = HashMap::new();
    let mut contents = HashMap::new();
    let mut held = Vec::new();
    for (hash, bytes) in files {
        let file = (hash, bytes.end - bytes.start);
        let first = *firsts.entry(file).or_insert(bytes.start);
        let stored =
            cache.places.get(&file).filter(|_| is_lacking(&bytes)).and_then(|(name, at)| {
                let read = || repository.with_version(name, |it| Ok(it.content()?)).ok()?;
                Some(HeldLocation::Older(contents.entry(name).or_insert_with(read).clone()?, *at))
            });
        let found = stored.or((first != bytes.start).then_some(HeldLocation::Earlier(first)));
        held.extend(found.map(|held| HeldBytes { bytes, held }));
    }
    held
}

impl FileCache {
    /// Reads the highest version of each name near `name`, unless that was done before.
    fn update(&mut self, view: &View, name: &Name) -> Result<(), RepositoryError> {
        let mut highest: Vec<Item> = Vec::new();
        let mut items = 0;
        let mut take = |item: &Item| {
            highest.pop_if(|before| before.key.name == item.key.name);
            highest.push(item.clone());
            items += 1;
            let is_enough = highest.len() >= MAX_NAMES || items >= MAX_ITEMS;
            if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        for start in [name.prefix(name.len().saturating_sub(1)), Name::root()] {
            view.scan(&Key::first(Kind::Version, &start), &mut take)?;
        }
        if self.places.len() > MAX_FILES || self.read.len() > MAX_FILES {
            *self = Self::default();
        }
        highest.retain(|item| self.read.insert(item.id));
        let read = |item: &Item| Some((item.key.versioned(), files_of(&view.version(item).ok()?)?));
        for (name, files) in highest.par_iter().filter_map(read).collect::<Vec<_>>() {
            let place = |(hash, bytes): (Hash, Range<u64>)| {
                ((hash, bytes.end - bytes.start), (name.clone(), bytes.start))
            };
            self.places.extend(files.into_iter().map(place));
        }
        Ok(())
    }
}

/// It reads the listing, and not the tree.
fn files_of(version: &StoredVersion) -> Option<Vec<(Hash, Range<u64>)>> {
    let manifest = &version.head().manifest;
    let bytes = version.file.layout().listing_content();
    if manifest.listing_len().is_none() || bytes.start < MIN_LEN {
        return Some(Vec::from_iter(whole_file(manifest)));
    }
    let mut wire = vec![0; len(&bytes)];
    version.content().ok()?.read_at(bytes.start, &mut wire).ok()?;
    Some(large_files(&version.file.decode_listing(wire.into()).ok()?).collect())
}

fn large_files(listing: &Listing) -> impl Iterator<Item = (Hash, Range<u64>)> {
    let large = listing.iter().filter(|entry| entry.size() >= MIN_LEN);
    large.filter_map(|entry| Some((*entry.hash()?, entry.bytes)))
}

/// The content, if it is one large file whose root is its BLAKE3 hash.
fn whole_file(manifest: &Manifest) -> Option<(Hash, Range<u64>)> {
    let segmentation = manifest.segmentation();
    let is_file = manifest.listing_len().is_none() && segmentation.scheme() != Scheme::Sha256Merkle;
    (is_file && segmentation.length() >= MIN_LEN)
        .then(|| (*manifest.root(), 0..segmentation.length()))
}
