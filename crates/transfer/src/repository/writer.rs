//! Turning a version's content into chunks as it passes, on every core. `add` and `mirror` share it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ndnseal_format::chunk;
use ndnseal_format::pack::{self, ChunkRef};
use ndnseal_security::{EncodedChunk, Hash};
use ndnseal_store::{Content, Digester};
use rayon::prelude::*;

use super::known_chunks::KnownChunks;
use super::pack_writer::PackWriter;
use crate::{Error, Listing};

/// A file of this length starts and ends a chunk, so it is shared wherever it lies. Shorter files
/// are compressed together.
const LARGE_FILE: u64 = chunk::MIN_LEN as u64;
/// What each thread is given at once, so that few wait for the last chunk of a round.
const ROUND_PER_THREAD: usize = 3 << 20;
const MAX_ROUND: usize = 48 << 20;
/// Cutting stops this far from the end of the buffer. So each cut sees all that it may depend on,
/// and a block that is not digested yet is still whole in what remains.
const MARGIN: usize = chunk::MAX_LEN + Digester::MAX_BLOCK_LEN;

/// Takes the bytes of some content in order.
pub(super) struct ContentWriter {
    packs: PackWriter,
    encoder: Encoder,
    digester: Digester,
    /// The bytes from `start` on, which are in no chunk yet.
    buffer: Vec<u8>,
    start: u64,
    round: usize,
    /// The last round's chunks, which are written while the next round is compressed.
    encoded: Vec<Encoded>,
    bytes_stored: u64,
}

/// Content that is all in packs.
pub(super) struct PackedContent {
    pub(super) content: Content,
    /// It has the blocks that were pushed whole.
    pub(super) digester: Digester,
    /// The bytes of files that were in no pack before.
    pub(super) bytes_stored: u64,
}

/// Where chunks are cut, and whether they are compressed.
#[derive(Default)]
pub(super) struct Shape {
    /// The ascending offsets at which a chunk ends, whatever the bytes are.
    cuts: Vec<u64>,
    listing_start: Option<u64>,
    is_encrypted: bool,
}

struct Encoder {
    shape: Shape,
    known: Arc<KnownChunks>,
    /// Chunks that came compressed, by their offset.
    offered: BTreeMap<u64, EncodedChunk>,
}

enum Encoded {
    Shared(ChunkRef),
    New { hash: Hash, len: usize, stored: Bytes },
}

impl Shape {
    /// That of a file, or of the directory with this `listing`.
    pub(super) fn new(listing: Option<&Listing>, is_encrypted: bool) -> Self {
        let Some(listing) = listing else { return Self { is_encrypted, ..Self::default() } };
        let files = (0..listing.len()).map(|position| listing.bytes_of(position));
        let large = files.filter(|bytes| bytes.end - bytes.start >= LARGE_FILE);
        let cuts = large.flat_map(|bytes| [bytes.start, bytes.end]).chain([listing.files_len()]);
        Self { cuts: cuts.collect(), listing_start: Some(listing.files_len()), is_encrypted }
    }

    /// The length of the chunk at offset `start`, which `rest` starts with.
    fn cut(&self, start: u64, rest: &[u8]) -> usize {
        let next = self.cuts.get(self.cuts.partition_point(|&cut| cut <= start));
        let rest = &rest[..next.map_or(rest.len(), |cut| rest.len().min((cut - start) as usize))];
        if self.is_encrypted {
            rest.len().min(chunk::MAX_LEN)
        } else if self.is_listing(start) {
            pack::cut_listing(rest)
        } else {
            chunk::cut(rest)
        }
    }

    fn is_listing(&self, offset: u64) -> bool {
        self.listing_start.is_some_and(|start| offset >= start)
    }
}

impl ContentWriter {
    /// Goes on from what `packs` has taken.
    pub(super) fn new(
        packs: PackWriter,
        known: Arc<KnownChunks>,
        shape: Shape,
        digester: Digester,
    ) -> Self {
        Self {
            start: packs.position(),
            packs,
            encoder: Encoder { shape, known, offered: BTreeMap::new() },
            digester,
            buffer: Vec::new(),
            round: MAX_ROUND.min(ROUND_PER_THREAD * rayon::current_num_threads()),
            encoded: Vec::new(),
            bytes_stored: 0,
        }
    }

    /// The bytes that it has taken.
    pub(super) fn position(&self) -> u64 {
        self.start + self.buffer.len() as u64
    }

    /// Takes the next bytes.
    pub(super) fn push(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= self.round + MARGIN { self.run_round(MARGIN) } else { Ok(()) }
    }

    /// Offers compressed forms of bytes that are to come. One that fits a cut is stored as it is.
    pub(super) fn offer(&mut self, chunks: &[EncodedChunk]) {
        for chunk in chunks.iter().filter(|chunk| chunk.range.start >= self.start) {
            self.encoder.offered.entry(chunk.range.start).or_insert_with(|| chunk.clone());
        }
    }

    /// Takes as the next bytes those of a stored chunk, without reading it. Returns false, and
    /// takes nothing, unless its pack may be shared.
    pub(super) fn share(&mut self, chunk: &ChunkRef) -> Result<bool, Error> {
        if !self.encoder.known.may_share(&chunk.pack) {
            return Ok(false);
        }
        self.flush()?;
        self.packs.share(chunk)?;
        self.start += u64::from(chunk.len);
        Ok(true)
    }

    /// Writes the chunks whose ends are certain, so that an interruption loses little.
    pub(super) fn save(&mut self) -> Result<(), Error> {
        self.run_round(MARGIN)?;
        self.write_encoded()
    }

    /// Writes all that it has taken, which ends a chunk.
    pub(super) fn flush(&mut self) -> Result<(), Error> {
        self.run_round(0)?;
        self.write_encoded()
    }

    /// Fills `buffer` with bytes that it has taken, from `offset` on.
    pub(super) fn read_back(&mut self, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        let in_chunks = buffer.len().min(self.start.saturating_sub(offset) as usize);
        let (earlier, later) = buffer.split_at_mut(in_chunks);
        if !earlier.is_empty() {
            self.write_encoded()?;
            self.packs.content(offset..offset + in_chunks as u64).read_at(offset, earlier)?;
        }
        let skipped = offset.saturating_sub(self.start) as usize;
        later.copy_from_slice(&self.buffer[skipped..][..later.len()]);
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<PackedContent, Error> {
        self.flush()?;
        let Self { packs, digester, bytes_stored, .. } = self;
        Ok(PackedContent { content: packs.finish()?, digester, bytes_stored })
    }

    /// Encodes the buffer until no more than `margin` bytes remain, and meanwhile writes the last round.
    fn run_round(&mut self, margin: usize) -> Result<(), Error> {
        if self.buffer.len() <= margin {
            return Ok(());
        }
        let capacity = self.buffer.len() + chunk::MAX_LEN;
        let buffer = Bytes::from(std::mem::take(&mut self.buffer));
        let Self { packs, encoder, digester, start, encoded, bytes_stored, .. } = self;
        let (last_round, encoder) = (std::mem::take(encoded), &*encoder);
        let mut cut = 0;
        let ranges = std::iter::from_fn(|| {
            let from = Some(cut).filter(|&cut| buffer.len() - cut > margin)?;
            cut += encoder.shape.cut(*start + from as u64, &buffer[from..]);
            Some(from..cut)
        });
        let encode = |range: Range<usize>| {
            (range.start, encoder.encode(*start + range.start as u64, buffer.slice(range)))
        };
        let (written, (mut chunks, ())) = rayon::join(
            || write(packs, last_round, &encoder.shape, bytes_stored),
            || {
                let chunks = || ranges.par_bridge().map(encode).collect::<Vec<_>>();
                rayon::join(chunks, || digester.absorb(*start, &buffer))
            },
        );
        chunks.sort_unstable_by_key(|(offset, _)| *offset);
        self.encoded = chunks.into_iter().map(|(_, chunk)| chunk).collect();
        self.start += cut as u64;
        self.encoder.offered = self.encoder.offered.split_off(&self.start);
        if margin > 0 {
            self.buffer.reserve(capacity);
            self.buffer.extend_from_slice(&buffer[cut..]);
        }
        written
    }

    fn write_encoded(&mut self) -> Result<(), Error> {
        let chunks = std::mem::take(&mut self.encoded);
        write(&mut self.packs, chunks, &self.encoder.shape, &mut self.bytes_stored)
    }
}

impl Encoder {
    fn encode(&self, start: u64, content: Bytes) -> Encoded {
        let (hash, len) = (blake3::hash(&content).into(), content.len());
        if let Some(chunk) = self.known.find(&hash, len) {
            return Encoded::Shared(chunk);
        }
        // The sizes of compressed chunks would tell of a secret, and ciphertext does not shrink.
        let compressed = (!self.shape.is_encrypted).then(|| {
            self.offered_for(start, &content).unwrap_or_else(|| {
                let mut encoded = Vec::new();
                chunk::encode(&content, &mut encoded);
                encoded.into()
            })
        });
        Encoded::New {
            hash,
            len,
            stored: compressed.filter(|it| it.len() < len).unwrap_or(content),
        }
    }

    /// Only the segments that were wanted of an offered chunk have been verified, so it is decoded again.
    fn offered_for(&self, start: u64, content: &[u8]) -> Option<Bytes> {
        let end = start + content.len() as u64;
        let offered = self.offered.get(&start).filter(|chunk| chunk.range.end == end)?;
        let mut decoded = vec![0; content.len()];
        chunk::decode(&offered.bytes, &mut decoded).ok()?;
        (decoded == content).then(|| offered.bytes.clone())
    }
}

/// Gives `packs` the next `chunks`, and counts those of files that are new.
fn write(
    packs: &mut PackWriter,
    chunks: Vec<Encoded>,
    shape: &Shape,
    bytes_stored: &mut u64,
) -> Result<(), Error> {
    for chunk in chunks {
        let is_listing = shape.is_listing(packs.position());
        match chunk {
            Encoded::Shared(chunk) => packs.share(&chunk)?,
            Encoded::New { hash, len, stored } => {
                if packs.write(hash, len, &stored)? && !is_listing {
                    *bytes_stored += len as u64;
                }
            }
        }
    }
    Ok(())
}
