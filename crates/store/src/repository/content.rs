//! The content of a version, read from its objects as one run of bytes.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use ndnseal_format::delta::{COARSE, Kind};
use ndnseal_format::listing::Listing;
use ndnseal_security::{Hash, Manifest};
use pollster::block_on;
use rayon::prelude::*;

use super::{RepositoryError, Result};
use crate::store::{Store, StoreError};

/// Read at once: enough to hide the system calls, and still in the L2 cache when it is hashed.
const BLOCK_LEN: u64 = 256 << 10;
/// Handed to the threads at once: 128 MiB, so that a disk sees mostly sequential reads.
const BLOCKS_PER_ROUND: usize = 512;

/// Is told how far a pass over content has come. `()` ignores it.
pub trait Monitor: Sync {
    /// A pass over `len` bytes begins.
    fn start(&self, _len: u64) {}

    /// So many more bytes are done. Returns false to cancel.
    fn advance(&self, _len: usize) -> bool {
        true
    }
}

impl Monitor for () {}

/// The store and the key of the object with a given hash.
type Locate = dyn Fn(&Hash) -> (Arc<dyn Store>, String) + Send + Sync;

/// The bytes that a manifest covers, as its objects give them. They are not verified.
pub struct Content {
    manifest: Manifest,
    shape: Shape,
    locate: Box<Locate>,
}

enum Shape {
    File(Hash),
    Directory(Listing),
}

impl Content {
    /// Content that is all in the object `id`.
    pub fn file(
        manifest: &Manifest,
        id: Hash,
        locate: impl Fn(&Hash) -> (Arc<dyn Store>, String) + Send + Sync + 'static,
    ) -> Self {
        Self { manifest: manifest.clone(), shape: Shape::File(id), locate: Box::new(locate) }
    }

    /// A public directory: one object for each file that is not empty, and then the listing.
    pub fn directory(
        manifest: &Manifest,
        listing: Listing,
        locate: impl Fn(&Hash) -> (Arc<dyn Store>, String) + Send + Sync + 'static,
    ) -> Self {
        let shape = Shape::Directory(listing);
        Self { manifest: manifest.clone(), shape, locate: Box::new(locate) }
    }

    /// Fills `buffer` from `offset`, with zeros for what is missing. Returns whether all was there.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, StoreError> {
        let end = offset + buffer.len() as u64;
        let mut filled = 0;
        for (id, bytes) in self.extents(offset..end) {
            let (start, end) = (bytes.start.max(offset), bytes.end.min(end));
            let part = &mut buffer[(start - offset) as usize..(end - offset) as usize];
            let (store, key) = (self.locate)(&id);
            let read = match block_on(store.read_into(&key, start - bytes.start, part)) {
                Err(StoreError::Missing(_)) => 0,
                other => other?,
            };
            part[read..].fill(0);
            filled += read;
        }
        let (files_len, listing) = match &self.shape {
            Shape::File(_) => (self.len(), &[][..]),
            Shape::Directory(listing) => (listing.files_len(), &listing.wire()[..]),
        };
        let rest = &mut buffer[(files_len.clamp(offset, end) - offset) as usize..];
        let listing = listing.get(offset.saturating_sub(files_len) as usize..).unwrap_or_default();
        let (present, missing) = rest.split_at_mut(listing.len().min(rest.len()));
        present.copy_from_slice(&listing[..present.len()]);
        missing.fill(0);
        Ok(filled + present.len() == (end - offset) as usize)
    }

    /// The object to blame for `bytes`, some of which are wrong.
    pub fn culprit(&self, bytes: Range<u64>) -> Option<PathBuf> {
        let mut extents = self.extents(bytes);
        extents.sort_by_key(|(_, bytes)| bytes.end - bytes.start);
        // If the others are intact it is the largest, which then need not be hashed.
        let largest = extents.pop()?.0;
        let is_wrong = |id: &Hash| {
            let (store, key) = (self.locate)(id);
            !has_hash(&*store, &key, id)
        };
        let id = extents.into_iter().map(|(id, _)| id).find(is_wrong).unwrap_or(largest);
        let (store, key) = (self.locate)(&id);
        Some(store.describe(&key).into())
    }

    /// The coarse checksums that a version's file holds, in one pass on every core.
    pub fn checksums(&self, monitor: &dyn Monitor) -> Result<Vec<u8>> {
        Ok(self.scan(false, monitor)?.1)
    }

    /// The leaves of the tree and the [checksums](Self::checksums), in the same pass.
    pub fn leaves_and_checksums(&self, monitor: &dyn Monitor) -> Result<(Vec<Hash>, Vec<u8>)> {
        self.scan(true, monitor)
    }

    pub(super) fn objects(&self) -> Vec<Hash> {
        match &self.shape {
            Shape::File(id) => vec![*id],
            Shape::Directory(_) => self.extents(0..self.len()).iter().map(|(id, _)| *id).collect(),
        }
    }

    /// Maps the content block by block in parallel, and hands the results to `take` in order.
    ///
    /// `map` gets a run of segments, and their bytes followed by up to `overlap` more.
    pub(super) fn for_each_block<T: Send>(
        &self,
        overlap: u64,
        monitor: &dyn Monitor,
        map: impl Fn(Range<u64>, &[u8]) -> Result<T> + Sync,
        mut take: impl FnMut(T),
    ) -> Result<()> {
        let segmentation = self.manifest.segmentation();
        let step = (BLOCK_LEN / segmentation.segment_size() as u64).max(1);
        let read = |buffer: &mut Vec<u8>, first: u64| {
            let segments = first..segmentation.segments().min(first + step);
            let bytes = segmentation.bytes_of(segments.clone());
            let end = self.len().min(bytes.end + overlap);
            buffer.resize((end - bytes.start) as usize, 0);
            if !self.read_at(bytes.start, buffer)? {
                let name = self.manifest.name().as_name().clone();
                let path = self.culprit(bytes.start..end).unwrap_or_default();
                return Err(RepositoryError::DamagedVersion { name, path });
            }
            let is_wanted = monitor.advance((bytes.end - bytes.start) as usize);
            if is_wanted { map(segments, buffer) } else { Err(RepositoryError::Cancelled) }
        };
        monitor.start(self.len());
        let mut firsts = (0..segmentation.segments()).step_by(step as usize).peekable();
        while firsts.peek().is_some() {
            let round: Vec<_> = firsts.by_ref().take(BLOCKS_PER_ROUND).collect();
            let results: Result<Vec<_>> = round.into_par_iter().map_init(Vec::new, read).collect();
            results?.into_iter().for_each(&mut take);
        }
        Ok(())
    }

    fn scan(&self, with_leaves: bool, monitor: &dyn Monitor) -> Result<(Vec<Hash>, Vec<u8>)> {
        let segmentation = self.manifest.segmentation();
        let digest = |segments: Range<u64>, read: &[u8]| {
            let bytes = segmentation.bytes_of(segments.clone());
            let within = |offset: u64| read.len().min((offset - bytes.start) as usize);
            let (mut leaves, mut sums) = (Vec::new(), Vec::new());
            if with_leaves {
                segmentation.leaves(segments.start, &read[..within(bytes.end)], &mut leaves);
            }
            // A coarse block is summed with the segments in which it starts.
            let [start, end] =
                [bytes.start, bytes.end].map(|at| within(at.next_multiple_of(COARSE)));
            Kind::CoarseSums.put_answer(&read[start..end], &mut sums);
            Ok((leaves, sums))
        };
        let mut all = (Vec::new(), Vec::new());
        self.for_each_block(COARSE, monitor, digest, |(leaves, sums)| {
            all.0.extend(leaves);
            all.1.extend(sums);
        })?;
        Ok(all)
    }

    fn len(&self) -> u64 {
        self.manifest.segmentation().length()
    }

    /// The objects that hold some of `bytes`, each with its place in the content.
    fn extents(&self, bytes: Range<u64>) -> Vec<(Hash, Range<u64>)> {
        match &self.shape {
            Shape::File(id) if bytes.start <= self.len() => vec![(*id, 0..self.len())],
            Shape::File(_) => Vec::new(),
            Shape::Directory(listing) => {
                let positions = listing.positions_under(bytes);
                let files = positions.filter(|&position| !listing.bytes_of(position).is_empty());
                let files = files.map(|position| listing.entry(position));
                files.filter_map(|entry| Some((*entry.hash()?, entry.bytes))).collect()
            }
        }
    }
}

impl std::fmt::Debug for Content {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Content").field(self.manifest.name().as_name()).finish_non_exhaustive()
    }
}

/// Whether the object `key` can be read, and has the hash `id`.
pub(super) fn has_hash(store: &dyn Store, key: &str, id: &Hash) -> bool {
    let mut hasher = blake3::Hasher::new();
    let mut reader = store.reader(key, 0..u64::MAX, crate::Caches::Allowed);
    while let Ok(piece) = block_on(reader.read(BLOCK_LEN as usize)) {
        hasher.update(&piece);
        if piece.len() < BLOCK_LEN as usize {
            return crate::is_id_of(id, hasher.finalize().as_bytes());
        }
    }
    false
}
