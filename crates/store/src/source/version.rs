//! One stored version: its proofs, chunk map and checksums, each read by range from its file.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use async_lock::OnceCell;
use bytes::Bytes;
use ndnseal_format::delta::{COARSE, Request, SUM_LEN};
use ndnseal_format::listing::Listing;
use ndnseal_format::version::{Storage, VersionFile};
use ndnseal_proto::source::Repeat;
use ndnseal_security::Hash;

use super::cache::CachedStore;
use crate::extent::{Extent, under};
use crate::index::ReadError;
use crate::layout::Area;
use crate::store::{Caches, Store};

/// A step is what is read at once. It is sized so that the client sees progress on any link.
pub(super) const FIRST_STEP: u64 = 32 << 10;
/// Checksums are asked for in order, so those of at least 64 MiB of content come in one request.
const SUMS_AHEAD: u64 = (64 << 20) / COARSE * SUM_LEN as u64;
/// Repeats are sought in no longer a chunk map: that of 349,525 chunks, which half fills the cache.
const MAX_SEARCHED_MAP: u64 = 16 << 20;

/// Nothing in it has been verified.
#[derive(Debug)]
pub(super) struct VersionReader {
    pub(super) store: Arc<CachedStore>,
    pub(super) file: VersionFile,
    id: Hash,
    key: String,
    listing: OnceCell<Listing>,
    /// The bytes that were last found right to read at once.
    pub(super) step: AtomicU64,
}

impl VersionReader {
    pub(super) fn new(store: Arc<CachedStore>, id: &Hash, file: VersionFile) -> Self {
        let key = Area::Versions.key(id);
        Self {
            store,
            file,
            id: *id,
            key,
            listing: OnceCell::new(),
            step: AtomicU64::new(FIRST_STEP),
        }
    }

    /// The proof of each group of `segments`. What `ahead` more segments need comes in the same requests.
    pub(super) async fn proofs(
        &self,
        segments: Range<u64>,
        mut ahead: u64,
        caches: Caches,
    ) -> Result<Vec<Vec<u8>>, ReadError> {
        if self.file.layout().signatures().is_some() {
            // A signature can be as large as its segment, so few are fetched before they are needed.
            ahead = ahead.min(4 * (segments.end - segments.start));
        }
        let [leaves, paths] = self.file.proof_ranges(segments.clone());
        let later = self.file.proof_ranges(segments.start..segments.end + ahead);
        let leaves = self.read(leaves, later[0].end, caches).await?;
        let paths = self.read(paths, later[1].end, caches).await?;
        self.file.proofs(segments, [&leaves, &paths]).map_err(|_| self.damaged())
    }

    /// The answer to `request`, if it asks for checksums that are stored.
    pub(super) async fn sums(&self, request: &Request) -> Result<Option<Bytes>, ReadError> {
        if request.kind != self.file.sums() {
            return Ok(None);
        }
        let mut sums = Vec::new();
        for run in &request.blocks {
            let Some(range) = self.file.checksum_range(run.clone()) else { return Ok(None) };
            let until = range.end + SUMS_AHEAD.min(8 * (range.end - range.start));
            sums.extend_from_slice(&self.read(range, until, Caches::Allowed).await?);
        }
        Ok(Some(sums.into()))
    }

    /// The extents that hold `bytes`. The map of `ahead` more bytes comes in the same request.
    pub(super) async fn extents(
        &self,
        bytes: Range<u64>,
        ahead: u64,
        caches: Caches,
    ) -> Result<Vec<Extent>, ReadError> {
        let length = self.file.head.manifest.segmentation().length();
        let mut extents = Vec::new();
        match &self.file.storage {
            Storage::Chunks(map) => {
                let start = self.file.map_start();
                let until = start + map.bytes_of(map.under(bytes.start..bytes.end + ahead)).end;
                for number in map.under(bytes.clone()) {
                    let page = map.bytes_of(number..number + 1);
                    let page =
                        self.read(start + page.start..start + page.end, until, caches).await?;
                    let chunks =
                        map.decode_page(number, length, &page).map_err(|_| self.damaged())?;
                    extents.extend(chunks.iter().map(|(at, chunk)| Extent::of_chunk(*at, chunk)));
                }
            }
            Storage::Object(id) => extents.push(Extent::of_object(*id, 0..length)),
            Storage::Files => {
                // The trailer is read without the listing, which the client is then still fetching.
                let trailer = self.file.layout().trailer_content();
                let before = bytes.start..bytes.end.min(trailer.start);
                if !before.is_empty() {
                    let files = Extent::of_files(self.listing(caches).await?, before.clone());
                    extents.extend(files.map(|extent| extent.clipped(&before)));
                }
                extents.push(Extent::of_trailer(self.id, &self.file, trailer));
            }
        }
        Ok(under(&extents, &bytes).into())
    }

    /// The chunks that the map has had before.
    pub(super) async fn repeats(&self) -> Result<Vec<Repeat>, ReadError> {
        if !matches!(&self.file.storage, Storage::Chunks(map) if map.map_len() <= MAX_SEARCHED_MAP)
        {
            return Ok(Vec::new());
        }
        let length = self.file.head.manifest.segmentation().length();
        let mut firsts = HashMap::new();
        let repeat = |Extent { content: bytes, file, stored, .. }| {
            let original = *firsts.entry((file, stored)).or_insert(bytes.start);
            (original != bytes.start).then_some(Repeat { bytes, original })
        };
        Ok(self
            .extents(0..length, 0, Caches::Allowed)
            .await?
            .into_iter()
            .filter_map(repeat)
            .collect())
    }

    /// The listing of a public directory in format 1, which says what objects its content is in.
    async fn listing(&self, caches: Caches) -> Result<&Listing, ReadError> {
        let read = || async {
            let wire = self.read(self.file.listing_range(), 0, caches).await?;
            self.file.decode_listing(wire).map_err(|_| self.damaged())
        };
        self.listing.get_or_try_init(read).await
    }

    /// All of `range`. If that takes a request, it reaches up to the offset `until`.
    pub(super) async fn read(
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
