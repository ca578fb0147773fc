//! One stored version: its proofs, listing and checksums, each read by range from its file.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use async_lock::OnceCell;
use bytes::Bytes;
use ndnseal_format::delta::{COARSE, SUM_LEN};
use ndnseal_format::listing::Listing;
use ndnseal_format::version::VersionFile;
use ndnseal_security::{Hash, Proofs};

use super::cache::CachedStore;
use crate::index::ReadError;
use crate::layout::Area;
use crate::store::{Caches, Store};

/// Checksums are asked for in order, so those of 64 MiB of content come in one request.
const SUMS_AHEAD: u64 = (64 << 20) / COARSE * SUM_LEN as u64;

/// Nothing in it has been verified.
#[derive(Debug)]
pub(super) struct VersionReader {
    pub(super) store: Arc<CachedStore>,
    pub(super) file: VersionFile,
    key: String,
    listing: OnceCell<Listing>,
    /// The segments that were last found right to deliver at once, or zero.
    pub(super) batch_len: AtomicU64,
}

impl VersionReader {
    pub(super) fn new(store: Arc<CachedStore>, id: &Hash, file: VersionFile) -> Self {
        let key = Area::Versions.key(id);
        Self { store, file, key, listing: OnceCell::new(), batch_len: AtomicU64::new(0) }
    }

    /// The proof of each of `segments`. What `ahead` more segments need comes in the same requests.
    pub(super) async fn proofs(
        &self,
        segments: Range<u64>,
        mut ahead: u64,
        caches: Caches,
    ) -> Result<Proofs, ReadError> {
        if self.file.layout().signatures().is_some() {
            // A signature can be as large as its segment, so few are fetched before they are needed.
            ahead = ahead.min(4 * (segments.end - segments.start));
        }
        let [leaves, paths] = self.file.proof_ranges(segments.clone());
        let later = self.file.proof_ranges(segments.start..segments.end + ahead);
        let leaves = self.read(leaves, later[0].end, caches).await?;
        let paths = self.read(paths, later[1].end, caches).await?;
        let proofs = self.file.proofs(segments, [&leaves, &paths]).map_err(|_| self.damaged())?;
        Ok(proofs.into_iter().collect())
    }

    /// The checksums of these runs of coarse blocks, unless one is past the end.
    pub(super) async fn sums(&self, runs: &[Range<u64>]) -> Result<Option<Bytes>, ReadError> {
        let mut sums = Vec::new();
        for run in runs {
            let Some(range) = self.file.checksum_range(run.clone()) else { return Ok(None) };
            let until = range.end + SUMS_AHEAD.min(8 * (range.end - range.start));
            sums.extend_from_slice(&self.read(range, until, Caches::Allowed).await?);
        }
        Ok(Some(sums.into()))
    }

    /// The `content` of a public directory that is in the trailer. That up to `until` comes with it.
    pub(super) async fn trailer(
        &self,
        content: Range<u64>,
        until: u64,
        caches: Caches,
    ) -> Result<Bytes, ReadError> {
        let layout = self.file.layout();
        self.read(layout.trailer(content.clone()), layout.trailer(content.start..until).end, caches)
            .await
    }

    /// The listing of a public directory, which says what objects its content is in.
    pub(super) async fn listing(&self, caches: Caches) -> Result<&Listing, ReadError> {
        let read = || async {
            let wire = self.read(self.file.listing_range(), 0, caches).await?;
            self.file.decode_listing(wire).map_err(|_| self.damaged())
        };
        self.listing.get_or_try_init(read).await
    }

    /// All of `range`. If that takes a request, it reaches up to the offset `until`.
    async fn read(
        &self,
        range: Range<u64>,
        until: u64,
        caches: Caches,
    ) -> Result<Bytes, ReadError> {
        let (len, ahead) = (range.end - range.start, until.saturating_sub(range.end));
        let bytes = self.store.read_with(&self.key, range, ahead, caches).await?;
        if bytes.len() as u64 == len { Ok(bytes) } else { Err(self.damaged()) }
    }

    fn damaged(&self) -> ReadError {
        ReadError::Damaged(self.store.describe(&self.key))
    }
}
