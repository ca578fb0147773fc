//! The seal of a file or directory.

use std::ops::Range;

use bytes::Bytes;
use ndnseal_security::{Certificate, MAX_CHAIN_LEN, MAX_PIECED_LEN, Manifest, Tree};

use super::layout::trailer_segments;
use super::{
    HASH_LEN, Head, SealLayout, SignatureTable, decode_leaves, decode_packets, encode_packets,
};
use crate::frame::{Magic, PREAMBLE_LEN};
use crate::listing::Listing;
use crate::{Error, Input, ListingError, group};

/// The preamble and the size of the packets.
const PACKETS_START: u64 = PREAMBLE_LEN as u64 + 4;
const MAX_PACKETS_LEN: u64 = ((1 + MAX_CHAIN_LEN) * MAX_PIECED_LEN) as u64;
/// Bytes read at once from the parts that can be large.
const STEP: u64 = 64 << 10;

/// A manifest, its certificates and its tree.
///
/// The signatures of the `per-segment` scheme can be large, so they stay in storage, at the offsets
/// that [`layout`](Self::layout) gives.
#[derive(Clone)]
pub struct FileSeal {
    /// The manifest, whose root is the tree's.
    pub manifest: Manifest,
    /// The certificate of the key that signed the manifest, then its issuers.
    pub chain: Vec<Certificate>,
    /// The hash tree over all segments. In a repository it may lack the layers below its
    /// [groups](crate::group).
    pub tree: Tree,
    /// What precedes the listing in its first segment or group, and the listing.
    trailer: [Bytes; 2],
    layout: SealLayout,
}

impl FileSeal {
    /// The two ranges of the content whose bytes [`new`](Self::new) takes as its `trailer`.
    pub fn trailer_ranges(manifest: &Manifest, tree: &Tree) -> Result<[Range<u64>; 2], Error> {
        Ok(SealLayout::new(manifest, tree.base(), 0)?.trailer_parts())
    }

    /// Fails with [`Error::Damaged`] unless `tree` is the manifest's and `trailer` matches `tree`.
    pub fn new(
        manifest: Manifest,
        chain: Vec<Certificate>,
        tree: Tree,
        trailer: [Bytes; 2],
    ) -> Result<Self, Error> {
        let layout =
            SealLayout::new(&manifest, tree.base(), Self::leaves_start(&manifest, &chain))?;
        let seal = Self { manifest, chain, tree, trailer, layout };
        if seal.is_consistent() { Ok(seal) } else { Err(Error::Damaged) }
    }

    /// Reads a whole seal of `total` bytes, and checks its checksum.
    pub fn read<I: Input + ?Sized>(input: &I, total: u64) -> Result<Self, I::Error> {
        Self::read_from_layer(input, total, 0)
    }

    /// As [`read`](Self::read), for a repository's seal, which has layer `height` of the tree.
    pub fn read_from_layer<I: Input + ?Sized>(
        input: &I,
        total: u64,
        height: u32,
    ) -> Result<Self, I::Error> {
        let refuse = |error| input.refuse(error);
        let mut reader = HashingReader::new(input, total);
        let (manifest, chain) = reader.packets()?;
        let layout = SealLayout::new(&manifest, height, reader.at).map_err(refuse)?;
        let segmentation = manifest.segmentation();

        // The manifest is not verified yet, so memory grows only with leaves that were really read.
        let leaves_end = layout.nodes(group::under(&(0..segmentation.segments()), height)).end;
        reader.check_remaining(leaves_end - reader.at)?;
        let mut leaves = Vec::new();
        while reader.at < leaves_end {
            let bytes = reader.take(STEP.min(leaves_end - reader.at))?;
            leaves.extend_from_slice(decode_leaves(&bytes).map_err(refuse)?);
        }
        leaves.shrink_to_fit();
        let [before, listing] = layout.trailer_parts().map(|bytes| bytes.end - bytes.start);
        let trailer = [reader.take(before)?.into(), reader.take(listing)?.into()];
        while reader.at + HASH_LEN < layout.end() {
            reader.take(STEP.min(layout.end() - HASH_LEN - reader.at))?;
        }
        let expected = reader.checksum.finalize();
        if *reader.take(HASH_LEN)? != *expected.as_bytes() || reader.at != total {
            return Err(refuse(Error::Damaged));
        }
        let tree = Tree::from_layer(segmentation.scheme().tree_hash(), height, leaves);
        Self::new(manifest, chain, tree, trailer).map_err(refuse)
    }

    /// Reads only the manifest and the chain at the start of a seal. The checksum is not checked.
    pub fn read_packets<I: Input + ?Sized>(
        input: &I,
    ) -> Result<(Manifest, Vec<Certificate>), I::Error> {
        HashingReader::new(input, u64::MAX).packets()
    }

    /// Hands the seal's bytes to `put`, in order.
    ///
    /// Under the `per-segment` scheme, `signatures` must pass every slot of the table to its second
    /// argument, in order. Under the others it is not called.
    pub fn write<E>(
        &self,
        mut put: impl FnMut(&[u8]) -> Result<(), E>,
        signatures: impl FnOnce(SignatureTable, &mut dyn FnMut(&[u8]) -> Result<(), E>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut checksum = blake3::Hasher::new();
        let mut put_hashed = |bytes: &[u8]| {
            checksum.update(bytes);
            put(bytes)
        };
        let packets = encode_packets(&self.manifest, &self.chain);
        put_hashed(&Magic::FILE_SEAL.preamble())?;
        put_hashed(&(packets.len() as u32).to_be_bytes())?;
        put_hashed(&packets)?;
        put_hashed(self.tree.layer(self.tree.base()).as_flattened())?;
        put_hashed(&self.trailer[0])?;
        put_hashed(&self.trailer[1])?;
        if let Some(table) = self.layout.signatures() {
            signatures(table, &mut put_hashed)?;
        }
        put(checksum.finalize().as_bytes())
    }

    /// Where each part lies, counted from the seal's first byte.
    pub fn layout(&self) -> &SealLayout {
        &self.layout
    }

    /// The manifest, the chain and all the manifest's pages.
    pub fn head(&self) -> Head {
        let page = |index| self.manifest.page(&self.tree, index);
        let pages = (0..self.manifest.page_count()).filter_map(page).collect();
        Head { manifest: self.manifest.clone(), chain: self.chain.clone(), pages }
    }

    /// The listing, if the content is a directory that can be read without a key.
    pub fn listing(&self) -> Result<Option<Listing>, ListingError> {
        if !matches!(trailer_segments(&self.manifest, 0), Ok(Some(_))) {
            return Ok(None);
        }
        Listing::after_files(self.layout.listing_content().start, self.trailer[1].clone()).map(Some)
    }

    /// The offset of the first leaf in the seal that has these packets.
    pub fn leaves_start(manifest: &Manifest, chain: &[Certificate]) -> u64 {
        PACKETS_START + encode_packets(manifest, chain).len() as u64
    }

    fn is_consistent(&self) -> bool {
        let [before, listing] = &self.trailer;
        let lens = self.layout.trailer_parts().map(|bytes| bytes.end - bytes.start);
        if lens != [before.len() as u64, listing.len() as u64] {
            return false;
        }
        let (segmentation, height) = (self.manifest.segmentation(), self.tree.base());
        let mut leaves = Vec::new();
        if let Ok(Some(segments)) = trailer_segments(&self.manifest, height)
            && !segments.is_empty()
        {
            let size = segmentation.segment_size();
            let (start, rest) = listing.split_at(listing.len().min(size - before.len() % size));
            segmentation.leaves(segments.start, &[before, start].concat(), &mut leaves);
            segmentation.leaves(segments.start + leaves.len() as u64, rest, &mut leaves);
        }
        let nodes = segmentation.scheme().tree_hash().nodes_above(leaves, height);
        self.manifest.checkpoint().is_none()
            && [0, group::height(&self.manifest)].contains(&height)
            && self.tree.root() == self.manifest.root()
            && self.tree.layer(height).ends_with(&nodes)
    }
}

/// Reads a seal from its start, and hashes what it reads.
struct HashingReader<'a, I: ?Sized> {
    input: &'a I,
    total: u64,
    at: u64,
    checksum: blake3::Hasher,
}

impl<'a, I: Input + ?Sized> HashingReader<'a, I> {
    fn new(input: &'a I, total: u64) -> Self {
        Self { input, total, at: 0, checksum: blake3::Hasher::new() }
    }

    fn packets(&mut self) -> Result<(Manifest, Vec<Certificate>), I::Error> {
        let start = self.take(PACKETS_START)?;
        let len = Magic::FILE_SEAL.strip(&start).ok().and_then(|len| len.try_into().ok());
        let len =
            len.map(|len| u32::from_be_bytes(len).into()).filter(|&len| len <= MAX_PACKETS_LEN);
        let packets = self.take(len.ok_or_else(|| self.input.refuse(Error::Damaged))?)?;
        decode_packets(&packets).map_err(|error| self.input.refuse(error))
    }

    fn check_remaining(&self, count: u64) -> Result<(), I::Error> {
        if count <= self.total - self.at {
            Ok(())
        } else {
            Err(self.input.refuse(Error::Truncated))
        }
    }

    fn take(&mut self, count: u64) -> Result<Vec<u8>, I::Error> {
        self.check_remaining(count)?;
        let mut bytes = vec![0; count as usize];
        if !self.input.fill(self.at, &mut bytes)? {
            return Err(self.input.refuse(Error::Truncated));
        }
        self.checksum.update(&bytes);
        self.at += count;
        Ok(bytes)
    }
}
