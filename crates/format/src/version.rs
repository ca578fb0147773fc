//! A repository's file for one version, which can be read whole or by ranges.
//!
//! The file is a header, the manifest's pages, the seal, a path to the root for each run of 256
//! [groups](group), a checksum for each block of content, and the chunk map. Its first
//! [`Item::head_len`] bytes decode to a [`VersionFile`], which says where everything else is. So the
//! proof of any segment takes at most two small reads, however large the content.

use std::ops::Range;

use bytes::Bytes;
use ndnseal_security::{Hash, Proofs, Run, Tree};

use crate::chunk_map::MapPages;
use crate::delta::{Kind, SUM_LEN};
use crate::frame::{Magic, PREAMBLE_LEN};
use crate::index::{Item, Key};
use crate::listing::Listing;
use crate::pack::ChunkRef;
use crate::seal::{FileSeal, HASH_LEN, Head, SealLayout, split_packets};
use crate::{Error, group};

/// No head is longer, so this is the most to read for [`VersionFile::decode`].
pub const MAX_HEAD_LEN: u32 = 3 << 20;
/// The preamble, and the sizes of the pages and of the seal.
const SIZES_END: u64 = PREAMBLE_LEN as u64 + 4 + 8;
/// A manifest has room for 192 pages.
const MAX_PAGES: usize = 256;
/// Paths start from runs of 256 groups, which are 8 KiB to fetch.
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
    /// returns the bytes that precede the seal. The seal's tree must start at [`group::height`].
    ///
    /// After them comes [`FileSeal::write`] but for the [`omitted`](Self::omitted) bytes, then
    /// [`encode_paths`], the [checksums](Self::sums) of the content, and
    /// the [chunk map](crate::chunk_map::encode).
    pub fn new(seal: &FileSeal, chunks: &[ChunkRef]) -> Result<(Self, Vec<u8>), Error> {
        let map = MapPages::new(chunks);
        let encoded_map = map.encode();
        let file = Self::with_head(seal.head(), Storage::Chunks(map))?;
        if seal.tree.base() != file.layout.height() {
            return Err(Error::Damaged);
        }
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
        let head_len = self.layout.nodes(0..0).start as u32;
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

    /// The kind of checksums that it has.
    pub fn sums(&self) -> Kind {
        Kind::stored(self.layout.height())
    }

    /// Where the checksums of all blocks are.
    pub fn checksums(&self) -> Range<u64> {
        self.checksum_offset(0)..self.map_start()
    }

    /// Where the checksums of these `blocks` are, unless one is past the end of the content.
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
        let (groups, count) = (group::under(&segments, self.layout.height()), self.groups());
        let runs = groups.start / RUN_LEN..groups.end.div_ceil(RUN_LEN);
        let nodes = self.layout.nodes(runs.start * RUN_LEN..count.min(runs.end * RUN_LEN));
        // Where the manifest's pages hold a low layer of the tree, proofs end within their run.
        let leaves_its_run =
            |group| self.stored_proof_len(group) > siblings_in_run(group, count).count();
        if groups.into_iter().any(leaves_its_run) {
            [nodes, self.path_offset(runs.start)..self.path_offset(runs.end)]
        } else {
            [nodes, 0..0]
        }
    }

    /// For each group that holds some of `segments`, its proof, or under `per-segment` its
    /// signature, from the bytes at their [`proof_ranges`](Self::proof_ranges).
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
        let groups = group::under(&segments, self.layout.height());
        for (run, nodes) in (groups.start / RUN_LEN..).zip(runs) {
            let tree = Tree::subtree(manifest.segmentation().scheme().tree_hash(), nodes.into());
            let path: &[Hash] = paths.next().unwrap_or_default();
            for index in groups.start.max(run * RUN_LEN)..groups.end.min((run + 1) * RUN_LEN) {
                let within = siblings_in_run(index, self.groups())
                    .map(|(level, position)| &tree.layer(level)[position]);
                let above = path.iter().filter(|&node| *node != Hash::default());
                let proof_len = self.stored_proof_len(index);
                let mut proof = Vec::with_capacity(proof_len * size_of::<Hash>());
                for node in within.chain(above).take(proof_len) {
                    proof.extend_from_slice(node);
                }
                proofs.push(proof);
            }
        }
        Ok(proofs)
    }

    /// The segments from `first` on that `content` holds, which are whole groups, with the
    /// SignatureValue of each. `stored` are the [`proofs`](Self::proofs) of those groups.
    pub fn run(&self, first: u64, content: Bytes, stored: impl Iterator<Item = Vec<u8>>) -> Run {
        let (segmentation, height) = (self.head.manifest.segmentation(), self.layout.height());
        if height == 0 {
            return Run { first, content, proofs: stored.collect() };
        }
        let mut leaves = Vec::new();
        segmentation.leaves(first, &content, &mut leaves);
        let mut proofs = Proofs::default();
        for (leaves, above) in leaves.chunks(1 << height).zip(stored) {
            let tree = Tree::subtree(segmentation.scheme().tree_hash(), leaves.into());
            for index in 0..leaves.len() as u64 {
                proofs.push_with(|out| {
                    tree.put_path(index, out);
                    out.extend_from_slice(&above);
                });
            }
        }
        Run { first, content, proofs }
    }

    /// The one proof of `segments`, which are whole groups, from the `stored` proofs of those groups.
    /// It saves the hashing that [`run`](Self::run) does. `None` if there is no such hashing.
    pub fn range_proof(&self, segments: Range<u64>, stored: &[Vec<u8>]) -> Option<Vec<u8>> {
        let manifest = Some(&self.head.manifest).filter(|_| self.layout.height() > 0)?;
        // No hash from within a group is used.
        let padded = |index, above: &Vec<u8>| {
            let within =
                (manifest.proof_len(index) * size_of::<Hash>()).checked_sub(above.len())?;
            Some([&vec![0; within][..], above].concat())
        };
        let first = padded(segments.start, stored.first()?)?;
        let last = padded(segments.end - 1, stored.last()?)?;
        manifest.range_proof(segments, &first, &last)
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
        let layout = match storage {
            Storage::Chunks(_) => SealLayout::new(manifest, group::height(manifest), leaves_start)?
                .without_trailer(manifest),
            _ => SealLayout::new(manifest, 0, leaves_start)?,
        };
        if has_content {
            Ok(Self { head, storage, seal_start, layout })
        } else {
            Err(Error::Damaged)
        }
    }

    fn segments(&self) -> u64 {
        self.head.manifest.segmentation().segments()
    }

    fn groups(&self) -> u64 {
        self.segments().div_ceil(1 << self.layout.height())
    }

    fn blocks(&self) -> u64 {
        self.head.manifest.segmentation().length().div_ceil(self.sums().block_len())
    }

    /// The hashes that the proofs of a group's segments have from the group's own level up.
    fn stored_proof_len(&self, group: u64) -> usize {
        let first = group << self.layout.height();
        let len = (self.segments() - first).min(1 << self.layout.height());
        self.head.manifest.proof_len(first) - len.next_power_of_two().ilog2() as usize
    }

    /// The number of hashes in each run's path.
    fn path_len(&self) -> u64 {
        self.groups().next_power_of_two().ilog2().saturating_sub(RUN_HEIGHT).into()
    }

    fn path_offset(&self, run: u64) -> u64 {
        self.layout.end() + run * self.path_len() * HASH_LEN
    }

    fn checksum_offset(&self, block: u64) -> u64 {
        self.path_offset(self.groups().div_ceil(RUN_LEN)) + block * SUM_LEN as u64
    }
}

/// For each run of the lowest nodes, its sibling at each level up to the root. Zeros stand for no sibling.
pub fn encode_paths(tree: &Tree) -> Vec<u8> {
    let lowest = tree.base() + RUN_HEIGHT;
    let layers = (lowest..).map(|level| tree.layer(level));
    let layers: Vec<_> = layers.take_while(|layer| layer.len() > 1).collect();
    let mut bytes = Vec::new();
    for run in 0..tree.layer(lowest).len() {
        for (above, layer) in layers.iter().enumerate() {
            bytes.extend_from_slice(layer.get((run >> above) ^ 1).unwrap_or(&Hash::default()));
        }
    }
    bytes
}

/// The level and position of each sibling that group `index` of `count` has in the tree of its run.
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
        Algorithm, Plan, PrivateKey, Proof, PublicationName, Scheme, SignOptions, Signer,
    };

    use super::*;

    /// The whole seal over `count` segments, its version's file, and its content.
    fn stored(count: usize, proof: Proof, scheme: Scheme) -> (FileSeal, Vec<u8>, Bytes) {
        let (prefix, now) = ("/a".parse().unwrap(), UNIX_EPOCH + Duration::from_secs(1 << 30));
        let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
        let signer =
            Signer::self_signed(key, &prefix, now.into(), Duration::from_secs(60)).unwrap();
        let mut options = SignOptions::default();
        let size = if scheme == Scheme::Sha256Merkle { 300 } else { 1024 };
        (options.scheme, options.segment_size) = (scheme, Some(size));
        options.proof = proof;
        let mut content = vec![0; count * size - 5];
        fastrand::Rng::with_seed(1).fill(&mut content);
        let name = PublicationName::new(prefix, 1).unwrap();
        let plan = Plan::new(name, content.len() as u64, &signer, &options, now.into()).unwrap();
        let mut leaves = Vec::new();
        plan.segmentation().leaves(0, &content, &mut leaves);
        let tree = Tree::new(options.scheme.tree_hash(), leaves);
        let manifest = plan.sign(&tree).unwrap();
        let height = group::height(&manifest);
        let upper = Tree::from_layer(scheme.tree_hash(), height, tree.layer(height).into());
        let [whole, seal] = [tree, upper].map(|tree| {
            FileSeal::new(manifest.clone(), signer.chain().into(), tree, Default::default())
                .unwrap()
        });

        let chunk = |part: &[u8]| {
            let len = part.len() as u32;
            ChunkRef { pack: [1; 32], pack_len: 1 << 20, offset: 12, stored_len: len, len }
        };
        let chunks: Vec<_> = content.chunks(5000).map(chunk).collect();
        let (file, mut bytes) = VersionFile::new(&seal, &chunks).unwrap();
        let put = |part: &[u8]| {
            bytes.extend_from_slice(part);
            Ok::<_, Infallible>(())
        };
        let Ok(()) = seal.write(put, |_, _| Ok(()));
        bytes.extend(encode_paths(&seal.tree));
        file.sums().put_answer(&content, &mut bytes);
        bytes.extend(crate::chunk_map::encode(&chunks));
        (whole, bytes, content.into())
    }

    #[test]
    fn a_damaged_head_is_refused_or_leads_to_no_panic() {
        let (_, bytes, _) = stored(257, Proof::Full, Scheme::Blake3Merkle);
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
        let small = [1, 2, 255, 256, 257, 513, 1030, 4096].map(|count| (count, 0));
        for (count, height) in small.into_iter().chain([(4097, 1), (8195, 2), (32_773, 4)]) {
            let scheme = if height > 2 { Scheme::Sha256Merkle } else { Scheme::Blake3Merkle };
            for proof in [Proof::Full, Proof::default()] {
                let (seal, bytes, content) = stored(count, proof, scheme);
                let read = |range: Range<u64>| &bytes[range.start as usize..range.end as usize];
                let head_len = VersionFile::decode(&bytes).unwrap().item([0; 32]).head_len as usize;
                assert!(matches!(
                    VersionFile::decode(&bytes[..head_len - 1]),
                    Err(Error::Truncated)
                ));
                let file = VersionFile::decode(&bytes[..head_len]).unwrap();
                assert_eq!(file.file_len(), bytes.len() as u64);
                let whole = read(file.seal_range());
                let found = FileSeal::read_from_layer(whole, whole.len() as u64, height).unwrap();
                assert_eq!((file.layout().height(), &found.chain), (height, &seal.chain));

                let count = count as u64;
                let start = random.u64(..count);
                for segments in [0..count, count - 1..count, start..random.u64(start + 1..=count)] {
                    let segments = group::widen(&segments, height, count);
                    let parts = file.proof_ranges(segments.clone()).map(read);
                    let expected = segments.clone().map(|index| {
                        let mut proof = Vec::new();
                        seal.manifest.put_proof(&seal.tree, index, &mut proof);
                        proof
                    });
                    let above = file.proofs(segments.clone(), parts).unwrap();
                    let at = seal.manifest.segmentation().bytes_of(segments.clone());
                    let content = content.slice(at.start as usize..at.end as usize);
                    let run = file.run(segments.start, content, above.into_iter());
                    assert!(run.proofs == expected.collect());
                }
            }
        }
    }
}
