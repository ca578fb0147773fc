//! A repository's file for one version, which can be read whole or by ranges.
//!
//! The file is a header, the manifest's pages, the seal, a path to the root for each run of 256
//! leaves, a checksum for each coarse block of content, and the chunk map. Its first
//! [`Item::head_len`] bytes decode to a [`VersionFile`], which says where everything else is. So the
//! proof of any segment takes at most two small reads, however large the content.

use std::ops::Range;

use bytes::Bytes;
use ndnseal_security::{Hash, Tree};

use crate::Error;
use crate::chunk_map::MapPages;
use crate::delta::{COARSE, SUM_LEN};
use crate::frame::{Magic, PREAMBLE_LEN};
use crate::index::{Item, Key};
use crate::listing::Listing;
use crate::pack::ChunkRef;
use crate::seal::{FileSeal, HASH_LEN, Head, SealLayout, split_packets};

/// No head is longer, so this is the most to read for [`VersionFile::decode`].
pub const MAX_HEAD_LEN: u32 = 3 << 20;
/// The preamble, and the sizes of the pages and of the seal.
const SIZES_END: u64 = PREAMBLE_LEN as u64 + 4 + 8;
/// A manifest has room for 192 pages.
const MAX_PAGES: usize = 256;
/// Paths start from runs of 256 leaves, which are 8 KiB to fetch.
const RUN_HEIGHT: u32 = 8;
const RUN_LEN: u64 = 1 << RUN_HEIGHT;

/// The head of a version's file, and the offsets of the rest. Nothing in it has been verified.
#[derive(Clone, Debug)]
pub struct VersionFile {
    /// The manifest, its chain and its pages.
    pub head: Head,
    /// Where the content is.
    pub storage: Storage,
    seal_start: u64,
    layout: SealLayout,
}

/// Where a version's content is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    /// In packs, as the chunk map says. The stored seal lacks its trailer, which the content has.
    Chunks(MapPages),
    /// Format 1: all in this object.
    Object(Hash),
    /// Format 1, for a public directory: each file is in the object that its hash names.
    Files,
}

impl VersionFile {
    /// Describes the file that is to be written for `seal`, whose content is in `chunks`, and
    /// returns the bytes that precede the seal.
    ///
    /// After them comes [`FileSeal::write`] but for the [`omitted`](Self::omitted) bytes, then
    /// [`encode_paths`], the [coarse checksums](crate::delta::Kind::put_answer) of the content, and
    /// the [chunk map](crate::chunk_map::encode).
    pub fn new(seal: &FileSeal, chunks: &[ChunkRef]) -> Result<(Self, Vec<u8>), Error> {
        let map = MapPages::new(chunks);
        let encoded_map = map.encode();
        let file = Self::with_head(seal.head(), Storage::Chunks(map))?;
        let pages: Vec<_> = file.head.pages.iter().map(|page| &page.wire()[..]).collect();
        let pages = pages.concat();
        let mut header = Magic::VERSION.preamble();
        header.extend_from_slice(&(pages.len() as u32).to_be_bytes());
        header.extend_from_slice(&(file.layout.end() - file.seal_start).to_be_bytes());
        header.extend_from_slice(&encoded_map);
        header.extend_from_slice(&pages);
        Ok((file, header))
    }

    /// Decodes the head from the first bytes of the file. Any bytes after the head are ignored.
    pub fn decode(start: &[u8]) -> Result<Self, Error> {
        let rest = Magic::VERSION.strip(start)?;
        let (pages_len, rest) = rest.split_first_chunk().ok_or(Error::Truncated)?;
        let (seal_len, rest) = rest.split_first_chunk().ok_or(Error::Truncated)?;
        let (storage, rest) = match (Magic::format_of(start), rest.split_first_chunk()) {
            (1, None) => return Err(Error::Truncated),
            (1, Some((object, rest))) if *object == Hash::default() => (Storage::Files, rest),
            (1, Some((object, rest))) => (Storage::Object(*object), rest),
            _ => MapPages::decode(rest).map(|(map, rest)| (Storage::Chunks(map), rest))?,
        };
        let pages_len = u32::from_be_bytes(*pages_len) as usize;
        let (pages, seal) = rest.split_at_checked(pages_len).ok_or(Error::Truncated)?;

        let (manifest, chain) = FileSeal::read_packets(seal)?;
        let head = Head { manifest, chain, pages: split_packets(pages, MAX_PAGES)? };
        let file = Self::with_head(head, storage)?;
        let seal = file.seal_range();
        if seal.end - seal.start == u64::from_be_bytes(*seal_len) {
            Ok(file)
        } else {
            Err(Error::Damaged)
        }
    }

    /// The index's entry for this version, whose file has the BLAKE3 hash `id`.
    pub fn item(&self, id: Hash) -> Item {
        let head_len = self.layout.leaves(0..0).start as u32;
        Item { key: Key::version(self.head.manifest.name()), id, head_len }
    }

    /// Where the seal is, which lacks the [`omitted`](Self::omitted) bytes.
    pub fn seal_range(&self) -> Range<u64> {
        self.seal_start..self.layout.end()
    }

    /// The bytes of the whole seal that the file leaves out, counted from the seal's first byte.
    /// They are the content's [`trailer_content`](SealLayout::trailer_content), or none.
    pub fn omitted(&self) -> Range<u64> {
        let is_omitted = matches!(self.storage, Storage::Chunks(_));
        let trailer = self.layout.trailer(self.layout.trailer_content());
        let end = if is_omitted { trailer.end } else { trailer.start };
        trailer.start - self.seal_start..end - self.seal_start
    }

    /// Where each part of the seal is, counted from the first byte of the version's file.
    pub fn layout(&self) -> &SealLayout {
        &self.layout
    }

    /// The size of the whole file.
    pub fn file_len(&self) -> u64 {
        let map_len = if let Storage::Chunks(map) = &self.storage { map.map_len() } else { 0 };
        self.map_start() + map_len
    }

    /// Where the chunk map starts, which is the file's last part.
    pub fn map_start(&self) -> u64 {
        self.checksum_offset(self.blocks())
    }

    /// Where the listing is, under [`Storage::Files`].
    pub fn listing_range(&self) -> Range<u64> {
        self.layout.trailer(self.layout.listing_content())
    }

    /// Decodes the bytes that were read from [`listing_range`](Self::listing_range).
    pub fn decode_listing(&self, wire: Bytes) -> Result<Listing, Error> {
        Ok(Listing::after_files(self.layout.listing_content().start, wire)?)
    }

    /// Where the checksums of all coarse blocks are.
    pub fn checksums(&self) -> Range<u64> {
        self.checksum_offset(0)..self.map_start()
    }

    /// Where the checksums of these coarse `blocks` are, unless one is past the end of the content.
    pub fn checksum_range(&self, blocks: Range<u64>) -> Option<Range<u64>> {
        (blocks.start <= blocks.end && blocks.end <= self.blocks())
            .then(|| self.checksum_offset(blocks.start)..self.checksum_offset(blocks.end))
    }

    /// The two ranges to read for the SignatureValues of `segments`. The second is often empty.
    ///
    /// `segments` is cut off at the last segment. The ranges of later segments follow on in the
    /// file, so a reader can read ahead by asking for more segments.
    pub fn proof_ranges(&self, segments: Range<u64>) -> [Range<u64>; 2] {
        let count = self.segments();
        let segments = segments.start.min(count)..segments.end.min(count);
        if segments.is_empty() {
            return [0..0, 0..0];
        }
        if let Some(table) = self.layout.signatures() {
            return [table.bytes_of(segments), 0..0];
        }
        let runs = segments.start / RUN_LEN..segments.end.div_ceil(RUN_LEN);
        let leaves = self.layout.leaves(runs.start * RUN_LEN..count.min(runs.end * RUN_LEN));
        // Where the manifest's pages hold a low layer of the tree, proofs end within their run.
        let leaves_its_run =
            |index| self.head.manifest.proof_len(index) > siblings_in_run(index, count).count();
        if segments.into_iter().any(leaves_its_run) {
            [leaves, self.path_offset(runs.start)..self.path_offset(runs.end)]
        } else {
            [leaves, 0..0]
        }
    }

    /// The SignatureValue of each of `segments`, from the bytes at their
    /// [`proof_ranges`](Self::proof_ranges): a proof, or under `per-segment` a signature.
    pub fn proofs(&self, segments: Range<u64>, read: [&[u8]; 2]) -> Result<Vec<Vec<u8>>, Error> {
        let expected = self.proof_ranges(segments.clone()).map(|range| range.end - range.start);
        if segments.end > self.segments() || expected != read.map(|bytes| bytes.len() as u64) {
            return Err(Error::Truncated);
        }
        if let Some(table) = self.layout.signatures() {
            let values = table.values(read[0]).map(|value| value.map(<[u8]>::to_vec));
            return values.collect::<Option<_>>().ok_or(Error::Damaged);
        }
        let manifest = &self.head.manifest;
        let mut paths = read[1].as_chunks().0.chunks(self.path_len().max(1) as usize);
        let mut proofs = Vec::new();
        let runs = read[0].as_chunks().0.chunks(RUN_LEN as usize);
        for (run, leaves) in (segments.start / RUN_LEN..).zip(runs) {
            let tree = Tree::new(manifest.segmentation().scheme().tree_hash(), leaves.into());
            let path: &[Hash] = paths.next().unwrap_or_default();
            for index in segments.start.max(run * RUN_LEN)..segments.end.min((run + 1) * RUN_LEN) {
                let within = siblings_in_run(index, self.segments())
                    .map(|(level, position)| &tree.layer(level)[position]);
                let above = path.iter().filter(|&node| *node != Hash::default());
                let proof_len = manifest.proof_len(index);
                let mut proof = Vec::with_capacity(proof_len * size_of::<Hash>());
                for node in within.chain(above).take(proof_len) {
                    proof.extend_from_slice(node);
                }
                proofs.push(proof);
            }
        }
        Ok(proofs)
    }

    fn with_head(head: Head, storage: Storage) -> Result<Self, Error> {
        let manifest = &head.manifest;
        let (header_len, has_content) = match &storage {
            Storage::Chunks(map) => {
                (map.encode().len() as u64, map.cover(manifest.segmentation().length()))
            }
            Storage::Object(_) => (HASH_LEN, true),
            Storage::Files => {
                (HASH_LEN, manifest.listing_len().is_some() && manifest.recipients().is_none())
            }
        };
        let pages_len: usize = head.pages.iter().map(|page| page.wire().len()).sum();
        let seal_start = SIZES_END + header_len + pages_len as u64;
        let leaves_start = seal_start + FileSeal::leaves_start(manifest, &head.chain);
        let mut layout = SealLayout::new(manifest, leaves_start)?;
        if let Storage::Chunks(_) = storage {
            layout = layout.without_trailer(manifest);
        }
        if has_content {
            Ok(Self { head, storage, seal_start, layout })
        } else {
            Err(Error::Damaged)
        }
    }

    fn segments(&self) -> u64 {
        self.head.manifest.segmentation().segments()
    }

    fn blocks(&self) -> u64 {
        self.head.manifest.segmentation().length().div_ceil(COARSE)
    }

    /// The number of hashes in each run's path.
    fn path_len(&self) -> u64 {
        self.segments().next_power_of_two().ilog2().saturating_sub(RUN_HEIGHT).into()
    }

    fn path_offset(&self, run: u64) -> u64 {
        self.layout.end() + run * self.path_len() * HASH_LEN
    }

    fn checksum_offset(&self, block: u64) -> u64 {
        self.path_offset(self.segments().div_ceil(RUN_LEN)) + block * SUM_LEN as u64
    }
}

/// For each run of leaves, its sibling at each level up to the root. Zeros stand for no sibling.
pub fn encode_paths(tree: &Tree) -> Vec<u8> {
    let layers = (RUN_HEIGHT..).map(|level| tree.layer(level));
    let layers: Vec<_> = layers.take_while(|layer| layer.len() > 1).collect();
    let mut bytes = Vec::new();
    for run in 0..tree.layer(RUN_HEIGHT).len() {
        for (above, layer) in layers.iter().enumerate() {
            bytes.extend_from_slice(layer.get((run >> above) ^ 1).unwrap_or(&Hash::default()));
        }
    }
    bytes
}

/// The level and position of each sibling that leaf `index` of `count` has in the tree of its run.
fn siblings_in_run(index: u64, count: u64) -> impl Iterator<Item = (u32, usize)> {
    let place = index % RUN_LEN;
    let leaves = RUN_LEN.min(count - (index - place));
    let siblings = (0..RUN_HEIGHT).map(move |level| (level, (place >> level) ^ 1));
    siblings
        .filter(move |&(level, position)| position << level < leaves)
        .map(|(level, position)| (level, position as usize))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::time::{Duration, UNIX_EPOCH};

    use ndnseal_security::{
        Algorithm, Plan, PrivateKey, Proof, PublicationName, SignOptions, Signer,
    };

    use super::*;
    use crate::delta::Kind;

    /// A seal over `count` segments, and its version's file.
    fn stored(count: usize, proof: Proof) -> (FileSeal, Vec<u8>) {
        let (prefix, now) = ("/a".parse().unwrap(), UNIX_EPOCH + Duration::from_secs(1 << 30));
        let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
        let signer =
            Signer::self_signed(key, &prefix, now.into(), Duration::from_secs(60)).unwrap();
        let mut options = SignOptions::default();
        options.segment_size = Some(1024);
        options.proof = proof;
        let mut content = vec![0; count * 1024 - 5];
        fastrand::Rng::with_seed(1).fill(&mut content);
        let name = PublicationName::new(prefix, 1).unwrap();
        let plan = Plan::new(name, content.len() as u64, &signer, &options, now.into()).unwrap();
        let mut leaves = Vec::new();
        plan.segmentation().leaves(0, &content, &mut leaves);
        let tree = Tree::new(options.scheme.tree_hash(), leaves);
        let manifest = plan.sign(&tree).unwrap();
        let seal =
            FileSeal::new(manifest, signer.chain().into(), tree, Default::default()).unwrap();

        let chunk = |part: &[u8]| {
            let len = part.len() as u32;
            ChunkRef { pack: [1; 32], pack_len: 1 << 20, offset: 12, stored_len: len, len }
        };
        let chunks: Vec<_> = content.chunks(5000).map(chunk).collect();
        let (_, mut bytes) = VersionFile::new(&seal, &chunks).unwrap();
        let put = |part: &[u8]| {
            bytes.extend_from_slice(part);
            Ok::<_, Infallible>(())
        };
        let Ok(()) = seal.write(put, |_, _| Ok(()));
        bytes.extend(encode_paths(&seal.tree));
        Kind::CoarseSums.put_answer(&content, &mut bytes);
        bytes.extend(crate::chunk_map::encode(&chunks));
        (seal, bytes)
    }

    #[test]
    fn a_damaged_head_is_refused_or_leads_to_no_panic() {
        let (_, bytes) = stored(257, Proof::Full);
        let head_len = VersionFile::decode(&bytes).unwrap().item([0; 32]).head_len as usize;
        let mut refused = 0;
        for at in 0..head_len {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << (at % 8);
            let Ok(file) = VersionFile::decode(&damaged) else {
                refused += 1;
                continue;
            };
            let read = |range: Range<u64>| damaged.get(range.start as usize..range.end as usize);
            let parts = file.proof_ranges(250..257).map(|range| read(range).unwrap_or_default());
            assert!(file.proofs(250..257, parts).ok().is_none_or(|proofs| proofs.len() == 7));
        }
        assert!(refused > PREAMBLE_LEN + 12);
    }

    #[test]
    fn proofs_read_by_range_are_those_of_the_whole_tree() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [1, 2, 255, 256, 257, 513, 1030] {
            for proof in [Proof::Full, Proof::default()] {
                let (seal, bytes) = stored(count, proof);
                let read = |range: Range<u64>| &bytes[range.start as usize..range.end as usize];
                let head_len = VersionFile::decode(&bytes).unwrap().item([0; 32]).head_len as usize;
                assert!(matches!(
                    VersionFile::decode(&bytes[..head_len - 1]),
                    Err(Error::Truncated)
                ));
                let file = VersionFile::decode(&bytes[..head_len]).unwrap();
                assert_eq!(file.file_len(), bytes.len() as u64);
                let whole = read(file.seal_range());
                assert_eq!(FileSeal::read(whole, whole.len() as u64).unwrap().chain, seal.chain);

                let count = count as u64;
                let start = random.u64(..count);
                for segments in [0..count, count - 1..count, start..random.u64(start..=count)] {
                    let parts = file.proof_ranges(segments.clone()).map(read);
                    let expected = segments.clone().map(|index| {
                        let mut proof = Vec::new();
                        seal.manifest.put_proof(&seal.tree, index, &mut proof);
                        proof
                    });
                    assert!(file.proofs(segments, parts).unwrap().into_iter().eq(expected));
                }
            }
        }
    }
}
