//! Comparing a directory's files with the hashes in its listing, which the tree does not prove.

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;

use ndnseal_files::Progress;
use ndnseal_format::RangeSet;
use ndnseal_format::listing::Listing;
use ndnseal_security::Hash;
use rayon::prelude::*;

use super::{Content, RepositoryError, Result};
use crate::extent::len;

/// Read at once by one thread, so that a remote store gets few requests.
const READ_LEN: u64 = 2 << 20;
/// Groups that are remembered, in some 64 MiB.
const MAX_GROUPS: usize = 1 << 20;

/// The files that are known to have their listed hashes, so that what versions share is read once.
#[derive(Debug, Default)]
pub struct CheckedFiles {
    claims: HashSet<Hash>,
}

/// The files that start in one extent.
struct Group {
    bytes: Range<u64>,
    /// A hash of where their bytes are stored, and of what the listing says of them.
    claim: Hash,
}

impl CheckedFiles {
    /// Takes the files of a stored version as right, since they were checked when it was stored.
    pub fn assume(&mut self, content: &Content, listing: &Listing) {
        self.claims.extend(groups(content, listing).iter().map(|group| group.claim));
    }

    /// The path of a file whose bytes in `content` lack the hash in `listing`, if there is one.
    pub fn find_false(
        &mut self,
        content: &Content,
        listing: &Listing,
        progress: &Progress,
    ) -> Result<Option<PathBuf>> {
        let nothing: Hash = blake3::hash(&[]).into();
        let mut empty = listing.iter().filter(|entry| entry.size() == 0);
        if let Some(entry) = empty.find(|entry| entry.hash().is_some_and(|it| *it != nothing)) {
            return Ok(Some(entry.path));
        }
        let mut groups = groups(content, listing);
        groups.retain(|group| !self.claims.contains(&group.claim));
        let unchecked = groups.iter().map(|group| group.bytes.clone()).collect();
        let found = first_false(content, listing, &unchecked, progress)?;
        if found.is_none() {
            if self.claims.len() > MAX_GROUPS {
                self.claims.clear();
            }
            self.claims.extend(groups.iter().map(|group| group.claim));
        }
        Ok(found)
    }
}

/// Hashes the files at `bytes`, which hold whole ones.
fn first_false(
    content: &Content,
    listing: &Listing,
    bytes: &RangeSet,
    progress: &Progress,
) -> Result<Option<PathBuf>> {
    let cut = |run: Range<u64>| {
        let end = run.end;
        run.step_by(READ_LEN as usize).map(move |start| start..end.min(start + READ_LEN))
    };
    let read = |part: &Range<u64>| {
        let mut buffer = vec![0; len(part) as usize];
        content.read_at(part.start, &mut buffer)?;
        progress.advance(buffer.len());
        progress.check()?;
        Ok::<_, RepositoryError>(buffer)
    };
    progress.start(bytes.len());
    let parts: Vec<_> = bytes.iter().flat_map(cut).collect();
    let mut hasher = blake3::Hasher::new();
    for round in parts.chunks(rayon::current_num_threads()) {
        let buffers: Vec<_> = round.par_iter().map(read).collect::<Result<_>>()?;
        for (part, buffer) in round.iter().zip(buffers) {
            let within = |at: u64| (at.clamp(part.start, part.end) - part.start) as usize;
            let entries = listing.positions_under(part.clone()).map(|at| listing.entry(at));
            for entry in entries.filter(|entry| entry.size() > 0) {
                hasher.update(&buffer[within(entry.bytes.start)..within(entry.bytes.end)]);
                if entry.bytes.end <= part.end {
                    if entry.hash() != Some(hasher.finalize().as_bytes()) {
                        return Ok(Some(entry.path));
                    }
                    hasher.reset();
                }
            }
        }
    }
    Ok(None)
}

/// A claim counts offsets from its first extent, so it holds wherever the files have moved to.
fn groups(content: &Content, listing: &Listing) -> Vec<Group> {
    let mut files = listing.iter().filter(|entry| entry.size() > 0).peekable();
    let mut groups = Vec::new();
    while let Some(start) = files.peek().map(|entry| entry.bytes.start) {
        let first = content.extents(start..start + 1).first();
        let first = first.map_or(start..u64::MAX, |extent| extent.content.clone());
        let mut hasher = blake3::Hasher::new();
        hasher.update(&(start - first.start).to_be_bytes());
        let mut bytes = start..start;
        while let Some(entry) = files.next_if(|entry| entry.bytes.start < first.end) {
            hasher.update(&entry.size().to_be_bytes());
            hasher.update(entry.hash().unwrap_or(&Hash::default()));
            bytes.end = entry.bytes.end;
        }
        // No file here has a size of zero, so this ends the list of them.
        hasher.update(&0_u64.to_be_bytes());
        for extent in content.extents(bytes.clone()) {
            hasher.update(&[extent.file.0 as u8]).update(&extent.file.1);
            for number in [extent.stored.start, extent.stored.end, len(&extent.content)] {
                hasher.update(&number.to_be_bytes());
            }
        }
        groups.push(Group { bytes, claim: hasher.finalize().into() });
    }
    groups
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use ndnseal_format::listing::{EntryKind, put_entry};
    use pollster::block_on;

    use super::*;
    use crate::MemoryStore;
    use crate::extent::Extent;
    use crate::store::{Condition, Store};

    #[test]
    fn checked_bytes_are_checked_again_under_another_hash() {
        let bytes: Vec<_> = (0..READ_LEN + 100).map(|at| (at % 251) as u8).collect();
        let (store, extent) =
            (MemoryStore::default(), Extent::of_object([1; 32], 0..READ_LEN + 100));
        block_on(store.put(&extent.key(), bytes.clone().into(), Condition::Absent)).unwrap();
        let content = Content::new(Arc::new(store), vec![extent]);
        // The second file lies across two reads.
        let files = [
            ("a", &bytes[..10]),
            ("b", &bytes[10..][..READ_LEN as usize]),
            ("c", &bytes[bytes.len() - 90..]),
        ];

        let mut checked = CheckedFiles::default();
        for wrong in [None, Some("a"), Some("b"), Some("c"), Some("c"), None] {
            let mut wire = Vec::new();
            for (path, bytes) in files {
                let hash = blake3::hash(if wrong == Some(path) { b"other" } else { bytes });
                put_entry(
                    &mut wire,
                    Path::new(path),
                    &EntryKind::File(hash.into()),
                    bytes.len() as u64,
                );
            }
            let listing = Listing::decode(wire.into()).unwrap();
            let found = checked.find_false(&content, &listing, &Progress::default()).unwrap();
            assert_eq!(found, wrong.map(PathBuf::from));
        }
    }
}
