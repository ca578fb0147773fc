//! One version on a web server: where its file has what, and proofs taken from it by offset.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use bytes::Bytes;
use ndnseal_security::{Hash, Manifest, Scheme, Tree};

use super::files::Files;
use crate::hint::{COARSE, SUM_LEN};
use crate::repository::layout::Area;
use crate::repository::version::{RUN_HEIGHT, Version};
use crate::seal::SignatureTable;
use crate::storage::{len, locked};
use crate::web::Caches;
use crate::{Error, Listing, WebError};

const HASH_LEN: u64 = size_of::<Hash>() as u64;
/// Checksums are asked for in order, so those of this much content come in one request.
const SUMS_AHEAD: u64 = (64 << 20) / COARSE * SUM_LEN as u64;

/// Nothing in it has been verified.
pub(super) struct Stored {
    pub(super) manifest: Manifest,
    id: Hash,
    /// What holds all the content, unless this is a public directory.
    pub(super) object: Option<Hash>,
    /// The bytes of such a directory that its seal has a copy of: the segments with its listing.
    pub(super) trailer: Range<u64>,
    listing: Mutex<Option<Listing>>,
    starts: Starts,
    /// The segments that were last found right to deliver at once, or zero.
    pub(super) batch: AtomicU64,
}

/// Offsets in the version's file.
struct Starts {
    leaves: u64,
    trailer: u64,
    slots: SignatureTable,
    paths: u64,
    sums: u64,
}

impl Stored {
    pub(super) fn new(version: Version) -> Result<Self, Error> {
        let item = version.item();
        let manifest = version.head.manifest.clone();
        let segmentation = manifest.segmentation();
        let trailer = match version.object() {
            Some(_) => 0..0,
            None => Listing::segments(&manifest)?.ok_or_else(|| version.damaged(version.path()))?,
        };
        let trailer = segmentation.bytes_of(trailer);

        let count = segmentation.segments();
        let leaves = u64::from(item.head_len);
        let after_leaves = leaves + count * HASH_LEN;
        let slots = SignatureTable::new(&manifest, after_leaves + len(&trailer) as u64);
        let signed = if segmentation.scheme() == Scheme::PerSegment { count } else { 0 };
        let paths = slots.bytes_of(0..signed).end + HASH_LEN;
        let sums = paths + count.div_ceil(1 << RUN_HEIGHT) * path_len(count);
        Ok(Self {
            manifest,
            id: item.id,
            object: version.object(),
            trailer,
            listing: Mutex::default(),
            starts: Starts { leaves, trailer: after_leaves, slots, paths, sums },
            batch: AtomicU64::new(0),
        })
    }

    /// The SignatureValue of each of `segments`. What `ahead` more segments need comes with them.
    pub(super) fn signatures(
        &self,
        files: &Files,
        segments: Range<u64>,
        ahead: u64,
        caches: Caches,
    ) -> Result<Vec<Vec<u8>>, WebError> {
        if self.manifest.segmentation().scheme() != Scheme::PerSegment {
            return self.proofs(files, segments, ahead, caches);
        }
        let table = self.starts.slots;
        // A signature can be as large as its segment, so few are fetched before they are needed.
        let ahead = len(&table.bytes_of(0..ahead.min(4 * len(&segments) as u64))) as u64;
        let slots = self.read(files, table.bytes_of(segments), ahead, caches)?;
        let values = table.values(&slots).map(|value| value.map(<[u8]>::to_vec));
        values.collect::<Option<_>>().ok_or_else(|| self.damaged(files))
    }

    /// The checksums of these runs of coarse blocks, unless one is past the end.
    pub(super) fn sums(
        &self,
        files: &Files,
        runs: &[Range<u64>],
    ) -> Result<Option<Vec<u8>>, WebError> {
        let count = self.manifest.segmentation().length().div_ceil(COARSE);
        let offset = |block: u64| self.starts.sums + block * SUM_LEN as u64;
        let mut sums = Vec::new();
        for run in runs {
            if run.end > count {
                return Ok(None);
            }
            let bytes = offset(run.start)..offset(run.end);
            let ahead = SUMS_AHEAD.min(8 * len(&bytes) as u64);
            sums.extend_from_slice(&self.read(files, bytes, ahead, Caches::Allowed)?);
        }
        Ok(Some(sums))
    }

    /// `bytes` of the content, which are in the trailer. Up to `ahead` more come with them.
    pub(super) fn read_trailer(
        &self,
        files: &Files,
        bytes: Range<u64>,
        ahead: u64,
        caches: Caches,
    ) -> Result<Bytes, WebError> {
        let offset = |at: u64| self.starts.trailer + (at - self.trailer.start);
        self.read(files, offset(bytes.start)..offset(bytes.end), ahead, caches)
    }

    /// The listing of a public directory, which says what objects its content is in.
    pub(super) fn listing(&self, files: &Files, caches: Caches) -> Result<Listing, WebError> {
        let mut held = locked(&self.listing);
        if let Some(listing) = &*held {
            return Ok(listing.clone());
        }
        let files_len = self.trailer.end - self.manifest.listing_len().unwrap_or(0);
        let wire = self.read_trailer(files, files_len..self.trailer.end, 0, caches)?;
        let listing = Listing::after_files(files_len, wire).map_err(|_| self.damaged(files))?;
        Ok(held.insert(listing).clone())
    }

    /// A proof starts within the run of leaves, and goes on along that run's path.
    fn proofs(
        &self,
        files: &Files,
        segments: Range<u64>,
        ahead: u64,
        caches: Caches,
    ) -> Result<Vec<Vec<u8>>, WebError> {
        let segmentation = self.manifest.segmentation();
        let count = segmentation.segments();
        let mut proofs = Vec::with_capacity(len(&segments));
        let runs = segments.start >> RUN_HEIGHT..segments.end.div_ceil(1 << RUN_HEIGHT);
        for run in runs.clone() {
            // The later runs come in the same request.
            let ahead = ahead + ((runs.end - run - 1) << RUN_HEIGHT);
            let members = run << RUN_HEIGHT..count.min((run + 1) << RUN_HEIGHT);
            let offset = |index: u64| self.starts.leaves + index * HASH_LEN;
            let leaves = offset(members.start)..offset(members.end);
            let leaves = self.read(files, leaves, ahead * HASH_LEN, caches)?;
            let tree = Tree::new(segmentation.scheme().tree_hash(), leaves.as_chunks().0.into());
            let mut path = Bytes::new();
            for index in segments.start.max(members.start)..segments.end.min(members.end) {
                let proof_len = self.manifest.proof_len(index) * size_of::<Hash>();
                let place = (index - members.start) as usize;
                let sibling = |level: u32| tree.layer(level).get((place >> level) ^ 1);
                let mut proof = Vec::with_capacity(proof_len);
                for node in (0..RUN_HEIGHT).filter_map(sibling) {
                    proof.extend_from_slice(node);
                }
                if proof.len() < proof_len && path.is_empty() {
                    let start = self.starts.paths + run * path_len(count);
                    let ahead = ahead.div_ceil(1 << RUN_HEIGHT) * path_len(count);
                    path = self.read(files, start..start + path_len(count), ahead, caches)?;
                }
                for node in path.as_chunks().0.iter().filter(|&node| *node != Hash::default()) {
                    proof.extend_from_slice(node);
                }
                proof.truncate(proof_len);
                proofs.push(proof);
            }
        }
        Ok(proofs)
    }

    fn read(
        &self,
        files: &Files,
        bytes: Range<u64>,
        ahead: u64,
        caches: Caches,
    ) -> Result<Bytes, WebError> {
        let found = files.read((Area::Versions, &self.id), bytes.clone(), ahead, caches)?;
        if found.len() == len(&bytes) { Ok(found) } else { Err(self.damaged(files)) }
    }

    fn damaged(&self, files: &Files) -> WebError {
        WebError::Damaged { url: files.site.describe(&Area::Versions.file(&self.id)) }
    }
}

/// The bytes of each run's path in a tree of `count` leaves.
fn path_len(count: u64) -> u64 {
    u64::from(count.next_power_of_two().ilog2().saturating_sub(RUN_HEIGHT)) * HASH_LEN
}
