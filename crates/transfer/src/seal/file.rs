//! The seal of a file or directory. `docs/format.md` gives its layout.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use ndnseal_security::{Certificate, Hash, MAX_CHAIN_LEN, MAX_PIECED_LEN, Manifest, Scheme, Tree};

use super::{
    DAMAGED, FILE_MAGIC, PREAMBLE_LEN, SignatureTable, TRUNCATED, bad, decode_leaves,
    decode_packets, encode_packets, preamble,
};
use crate::error::Context;
use crate::storage::{Source, Wait, blocks, len};
use crate::{Error, Listing};

const HEADER_START: u64 = PREAMBLE_LEN + 4;
const MAX_HEADER_LEN: u64 = ((1 + MAX_CHAIN_LEN) * MAX_PIECED_LEN) as u64;
const HASH_LEN: u64 = size_of::<Hash>() as u64;

/// A manifest, its certificates and its tree. The ciphertext of a directory is sealed as a file.
pub(crate) struct FileSeal {
    pub(crate) manifest: Manifest,
    pub(crate) chain: Vec<Certificate>,
    pub(crate) tree: Tree,
    /// For a directory that is not encrypted, the content of the segments that hold its listing:
    /// what comes before the listing in the first of them, and the listing.
    trailer: [Bytes; 2],
    /// Under `per-segment`: they can be large, so they stay where they are.
    signatures: Option<(SignatureTable, Box<dyn Source>)>,
}

/// Takes slots of the signature table, in order.
pub(crate) type SlotWriter<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Error>;

impl FileSeal {
    /// The seal of `content`, yet to be [written](Self::write).
    pub(crate) fn new(
        manifest: Manifest,
        chain: &[Certificate],
        tree: Tree,
        content: &dyn Source,
    ) -> Result<Self, Error> {
        let [before, listing] = trailer_bytes(&manifest)?;
        let trailer = [content.read_shared(before)?, content.read_shared(listing)?];
        let seal = Self { manifest, chain: chain.into(), tree, trailer, signatures: None };
        if seal.is_consistent() { Ok(seal) } else { Err(Error::Changed(content.path().into())) }
    }

    /// Writes the seal to `out`, which `path` describes. Under `per-segment` it calls `signatures`.
    pub(crate) fn write(
        &self,
        mut out: impl Write,
        path: &Path,
        signatures: impl FnOnce(SignatureTable, SlotWriter) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut checksum = blake3::Hasher::new();
        let mut put = |bytes: &[u8]| {
            checksum.update(bytes);
            out.write_all(bytes).doing("write", path)
        };
        let header = encode_packets(&self.manifest, &self.chain);
        put(&preamble(FILE_MAGIC))?;
        put(&(header.len() as u32).to_be_bytes())?;
        put(&header)?;
        put(self.tree.layer(0).as_flattened())?;
        put(&self.trailer[0])?;
        put(&self.trailer[1])?;
        if self.manifest.segmentation().scheme() == Scheme::PerSegment {
            signatures(self.table(), &mut put)?;
        }
        out.write_all(checksum.finalize().as_bytes()).doing("write", path)
    }

    /// Tells the seal where it has been written.
    pub(crate) fn stored_in(mut self, source: Box<dyn Source>) -> Self {
        if self.manifest.segmentation().scheme() == Scheme::PerSegment {
            self.signatures = Some((self.table(), source));
        }
        self
    }

    /// Writes a seal that has been stored once more, to `out`, which `path` describes.
    pub(crate) fn copy_to(&self, out: impl Write, path: &Path) -> Result<(), Error> {
        self.write(out, path, |table, put| {
            let source = self.signature_source().expect("a stored seal has its signatures");
            let segmentation = self.manifest.segmentation();
            for block in blocks(segmentation, 0..segmentation.segments()) {
                put(&Wait::Allowed.read_range(source, table.bytes_of(block))?)?;
            }
            Ok(())
        })
    }

    pub(crate) fn encoded_len(&self) -> u64 {
        let segmentation = self.manifest.segmentation();
        let is_signed = segmentation.scheme() == Scheme::PerSegment;
        let slots = if is_signed { segmentation.segments() } else { 0 };
        self.table().bytes_of(0..slots).end + HASH_LEN
    }

    /// The offset of the first leaf in the seal that has these packets.
    pub(crate) fn leaves_start(manifest: &Manifest, chain: &[Certificate]) -> u64 {
        HEADER_START + encode_packets(manifest, chain).len() as u64
    }

    /// The manifest and the chain of the seal in `source`. The rest is neither read nor checked.
    pub(crate) fn read_packets(source: &dyn Source) -> Result<(Manifest, Vec<Certificate>), Error> {
        Checksummed { source, total: u64::MAX, at: 0, checksum: blake3::Hasher::new() }.packets()
    }

    pub(crate) fn read(source: Box<dyn Source>, total: u64) -> Result<Self, Error> {
        let mut reader =
            Checksummed { source: &*source, total, at: 0, checksum: blake3::Hasher::new() };
        let (manifest, chain) = reader.packets()?;
        let segmentation = *manifest.segmentation();

        // The manifest is not verified yet, so it sizes nothing that the file does not really hold.
        reader.check_remaining(segmentation.segments() * HASH_LEN)?;
        let mut leaves = Vec::new();
        while let missing @ 1.. = segmentation.segments() - leaves.len() as u64 {
            let bytes = reader.take((missing * HASH_LEN).min(64 << 10))?;
            leaves.extend_from_slice(decode_leaves(&*source, &bytes)?);
        }
        leaves.shrink_to_fit();
        let [before, listing] = trailer_bytes(&manifest)?.map(|bytes| len(&bytes) as u64);
        let trailer = [reader.take(before)?.into(), reader.take(listing)?.into()];
        if segmentation.scheme() == Scheme::PerSegment {
            let end =
                SignatureTable::new(&manifest, reader.at).bytes_of(0..segmentation.segments()).end;
            while reader.at < end {
                reader.take((end - reader.at).min(64 << 10))?;
            }
        }
        let expected = reader.checksum.finalize();
        let intact = *reader.take(HASH_LEN)? == *expected.as_bytes() && reader.at == total;

        let seal = Self {
            manifest,
            chain,
            tree: Tree::new(segmentation.scheme().tree_hash(), leaves),
            trailer,
            signatures: None,
        };
        if intact && seal.is_consistent() {
            Ok(seal.stored_in(source))
        } else {
            Err(bad(&*source, DAMAGED))
        }
    }

    /// The listing, if the content is a directory that can be read without a key.
    pub(crate) fn listing(&self) -> Result<Option<Listing>, Error> {
        if listing_segments(&self.manifest)?.is_none() {
            return Ok(None);
        }
        let wire = self.trailer[1].clone();
        Listing::after_files(self.manifest.segmentation().length() - wire.len() as u64, wire)
            .map(Some)
    }

    pub(super) fn put_signature_value(
        &self,
        index: u64,
        wait: Wait,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let Some((table, source)) = &self.signatures else {
            self.manifest.put_proof(&self.tree, index, out);
            return Ok(());
        };
        let slot = wait.read_range(&**source, table.bytes_of(index..index + 1))?;
        let value = table.values(&slot).next().flatten();
        out.extend_from_slice(value.ok_or_else(|| bad(&**source, DAMAGED))?);
        Ok(())
    }

    /// Where the signatures are, under `per-segment`.
    pub(super) fn signature_source(&self) -> Option<&dyn Source> {
        self.signatures.as_ref().map(|(_, source)| &**source)
    }

    fn table(&self) -> SignatureTable {
        let before =
            size_of_val(self.tree.layer(0)) + self.trailer[0].len() + self.trailer[1].len();
        let start = Self::leaves_start(&self.manifest, &self.chain) + before as u64;
        SignatureTable::new(&self.manifest, start)
    }

    /// Whether the tree is the manifest's and the trailer the tree's.
    fn is_consistent(&self) -> bool {
        let mut leaves = Vec::new();
        if let Ok(Some(segments)) = listing_segments(&self.manifest)
            && !segments.is_empty()
        {
            let segmentation = self.manifest.segmentation();
            let [before, listing] = &self.trailer;
            let in_first = listing.len().min(segmentation.segment_size() - before.len());
            let (start, rest) = listing.split_at(in_first);
            segmentation.leaves(segments.start, &[before, start].concat(), &mut leaves);
            segmentation.leaves(segments.start + 1, rest, &mut leaves);
        }
        self.manifest.checkpoint().is_none()
            && self.tree.root() == self.manifest.root()
            && self.tree.layer(0).ends_with(&leaves)
    }
}

/// The segments that the seal holds a copy of.
fn listing_segments(manifest: &Manifest) -> Result<Option<Range<u64>>, Error> {
    if manifest.recipients().is_some() { Ok(None) } else { Listing::segments(manifest) }
}

fn trailer_bytes(manifest: &Manifest) -> Result<[Range<u64>; 2], Error> {
    let bytes = manifest.segmentation().bytes_of(listing_segments(manifest)?.unwrap_or_default());
    let listing_start = bytes.end.saturating_sub(manifest.listing_len().unwrap_or(0));
    Ok([bytes.start..listing_start, listing_start..bytes.end])
}

/// Reads a seal from its start, and hashes what it reads.
struct Checksummed<'a> {
    source: &'a dyn Source,
    total: u64,
    at: u64,
    checksum: blake3::Hasher,
}

impl Checksummed<'_> {
    fn packets(&mut self) -> Result<(Manifest, Vec<Certificate>), Error> {
        let start = self.take(HEADER_START)?;
        let len = u32::from_be_bytes(*start.last_chunk().expect("the length was read")).into();
        if len > MAX_HEADER_LEN || !start.starts_with(&preamble(FILE_MAGIC)) {
            return Err(bad(self.source, DAMAGED));
        }
        decode_packets(self.source, &self.take(len)?)
    }

    fn check_remaining(&self, count: u64) -> Result<(), Error> {
        if count <= self.total - self.at { Ok(()) } else { Err(bad(self.source, TRUNCATED)) }
    }

    fn take(&mut self, count: u64) -> Result<Vec<u8>, Error> {
        self.check_remaining(count)?;
        let mut bytes = vec![0; count as usize];
        self.source.read_at(self.at, &mut bytes)?;
        self.checksum.update(&bytes);
        self.at += count;
        Ok(bytes)
    }
}
