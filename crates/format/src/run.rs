//! Runs: up to 128 consecutive segments under one proof, cut into packets called pieces.
//!
//! A producer makes a compressed [`Body`], and answers each [`PieceId`] from it. The pieces of a
//! *plain* run are the content itself, so a producer keeps nothing for them. A consumer or a cache
//! puts the pieces together in an [`Assembly`], and then verifies the body. No piece is signed.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use ndnseal_packet::{Component, Data, Name, types};
use ndnseal_security::{
    EncodedChunk, Manifest, PublicationName, Role, Scheme, Segmentation, VerifiedSegment, Verifier,
};

use crate::{Error, chunk};

/// The most segments in a run: 1 MiB at the default size.
pub const MAX_SEGMENTS: u64 = 128;

const RUN: Component = Component::keyword(b"run");
/// No piece is longer than this or than a segment, so it fits wherever a segment does.
const MAX_PIECE_LEN: usize = 8192;

/// The start of a body's hash. It keeps apart the pieces of producers that compress differently.
pub type Tag = [u8; 8];

/// The tag of every plain run, which all producers send alike.
const PLAIN: Tag = [0; 8];

/// Whether the segments of `manifest` may travel in runs. Compressed sizes would tell of an
/// encrypted publication's content, and signatures of single segments cannot be merged.
pub fn applies_to(manifest: &Manifest) -> bool {
    manifest.recipients().is_none() && manifest.segmentation().scheme() != Scheme::PerSegment
}

/// The name under which the pieces of `publication` are.
pub fn prefix(publication: &PublicationName) -> Name {
    let manifest = publication.manifest();
    manifest.prefix(manifest.len() - 1).with(RUN)
}

/// Which piece of which run a name asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PieceId {
    /// The segments of the run.
    pub segments: Range<u64>,
    /// Its place in the body, from 1. Piece 0 is the *head*, which has the tag, length and proof.
    pub index: u8,
    /// The tag of the body. It is zeros for a head, whose name has none.
    pub tag: Tag,
}

impl PieceId {
    /// The head of the run of `segments`, which are between 1 and [`MAX_SEGMENTS`].
    pub fn head(segments: Range<u64>) -> Self {
        Self { segments, index: 0, tag: Tag::default() }
    }

    /// Its name under a publication's [`prefix`].
    pub fn name(&self, prefix: &Name) -> Name {
        let mut value = Vec::new();
        value.put_u32(self.segments.start as u32);
        value.put_u8((self.segments.end - self.segments.start) as u8);
        if self.index > 0 {
            value.put_slice(&self.tag);
            value.put_u8(self.index);
        }
        prefix.with(Component::generic(&value))
    }

    /// The piece that `name` is of any publication.
    pub fn parse(name: &Name) -> Option<(PublicationName, Self)> {
        let (prefix, _) = name.split_last()?;
        let (beside_manifest, _) = prefix.split_last().filter(|(_, last)| *last == RUN)?;
        match Role::of(&beside_manifest.with_segment(0)) {
            Role::Manifest(publication) => Some((publication, Self::under(&prefix, name)?)),
            _ => None,
        }
    }

    /// The piece that `name` is under a publication's [`prefix`].
    pub fn under(prefix: &Name, name: &Name) -> Option<Self> {
        let mut rest = name.after(prefix)?;
        let last = rest.next().filter(|it| it.typ() == types::GENERIC && rest.next().is_none())?;
        let mut value = last.value();
        let first = u64::from(value.try_get_u32().ok()?);
        let count = u64::from(value.try_get_u8().ok()?);
        let head = (1..=MAX_SEGMENTS).contains(&count).then(|| Self::head(first..first + count))?;
        match *value {
            [] => Some(head),
            [ref tag @ .., index @ 1..=u8::MAX] => {
                Some(Self { index, tag: tag.try_into().ok()?, ..head })
            }
            _ => None,
        }
    }

    /// Whether it is a piece of a plain run, other than the head.
    pub fn is_plain(&self) -> bool {
        self.index > 0 && self.tag == PLAIN
    }

    /// The bytes of the publication's content that it holds, if it is a piece of a plain run.
    pub fn plain_bytes(&self, segmentation: &Segmentation) -> Option<Range<u64>> {
        let within = Head::plain(segmentation, self.segments.clone(), &[])?.bytes_of(self)?;
        let start = segmentation.bytes_of(self.segments.clone()).start;
        Some(start + within.start as u64..start + within.end as u64)
    }

    /// Its packet under a publication's [`prefix`].
    pub fn packet(&self, prefix: &Name, content: &[u8]) -> Data {
        Data::builder(self.name(prefix)).content(content).digest()
    }

    /// The empty answer, which tells a consumer to ask for the segments instead.
    pub fn decline(&self, prefix: &Name) -> Data {
        self.packet(prefix, &[])
    }
}

/// A run's proof, and how its body is cut. The cuts follow from the body's length.
#[derive(Clone, Debug)]
pub struct Head {
    segments: Range<u64>,
    tag: Tag,
    len: usize,
    piece_len: usize,
    proof: Bytes,
}

impl Head {
    /// That of the plain run of `segments`, which have this [`range_proof`](Manifest::range_proof).
    pub fn plain(segmentation: &Segmentation, segments: Range<u64>, proof: &[u8]) -> Option<Self> {
        let bytes = segmentation.bytes_of(segments.clone());
        let len = bytes.end.checked_sub(bytes.start)?.try_into().ok()?;
        Self::new(segmentation, segments, PLAIN, len, proof)
    }

    /// Its packet under a publication's [`prefix`].
    pub fn packet(&self, prefix: &Name) -> Data {
        let len = (self.len as u32).to_be_bytes();
        self.id(0).packet(prefix, &[&self.tag[..], &len, &self.proof].concat())
    }

    /// `None` unless the publication has `segments`, and they can have a body of `len` bytes.
    fn new(
        segmentation: &Segmentation,
        segments: Range<u64>,
        tag: Tag,
        len: usize,
        proof: &[u8],
    ) -> Option<Self> {
        let bytes = segmentation.bytes_of(segments.clone());
        let is_possible = (1..=MAX_SEGMENTS).contains(&segments.end.saturating_sub(segments.start))
            && segments.end <= segmentation.segments()
            && (1..=bytes.end - bytes.start).contains(&(len as u64))
            && (tag == PLAIN) == (len as u64 == bytes.end - bytes.start);
        let pieces = len.div_ceil(segmentation.segment_size().min(MAX_PIECE_LEN));
        let proof = Bytes::copy_from_slice(proof);
        is_possible.then(|| Self { segments, tag, len, piece_len: len.div_ceil(pieces), proof })
    }

    /// The pieces after the head. A segment fits a packet, so they are not many more than the segments.
    fn pieces(&self) -> u8 {
        self.len.div_ceil(self.piece_len) as u8
    }

    fn id(&self, index: u8) -> PieceId {
        let tag = if index == 0 { Tag::default() } else { self.tag };
        PieceId { segments: self.segments.clone(), index, tag }
    }

    /// The bytes of the body that piece `id` holds, if it is one of this body's.
    fn bytes_of(&self, id: &PieceId) -> Option<Range<usize>> {
        let start = usize::from(id.index.checked_sub(1)?) * self.piece_len;
        let is_own = start < self.len && *id == self.id(id.index);
        is_own.then(|| start..self.len.min(start + self.piece_len))
    }
}

/// A whole run: its head, and its content as it is or in encoded chunks. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Body {
    head: Head,
    bytes: Bytes,
}

impl Body {
    /// The run of `segments`, whose content `chunks` cover in order, with their
    /// [`range_proof`](Manifest::range_proof). `None` if it is no shorter than that content.
    pub fn new(
        segmentation: &Segmentation,
        segments: Range<u64>,
        proof: &[u8],
        chunks: &[EncodedChunk],
    ) -> Option<Self> {
        let len = chunks.iter().map(|it| 8 + it.bytes.len()).sum();
        let mut bytes = Vec::with_capacity(len);
        for chunk in chunks {
            bytes.put_u32((chunk.range.end - chunk.range.start).try_into().ok()?);
            bytes.put_u32(chunk.bytes.len().try_into().ok()?);
            bytes.put_slice(&chunk.bytes);
        }
        let head = Head::new(segmentation, segments, tag_of(&bytes), len, proof)?;
        Some(Self { head, bytes: bytes.into() })
    }

    /// Its length in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Its pieces, from the head on.
    pub fn pieces(&self) -> impl DoubleEndedIterator<Item = PieceId> {
        (0..=self.head.pieces()).map(|index| self.head.id(index))
    }

    /// The packet of piece `id` under a publication's [`prefix`], if it is one of this body's.
    pub fn packet(&self, prefix: &Name, id: &PieceId) -> Option<Data> {
        if *id == self.head.id(0) {
            return Some(self.head.packet(prefix));
        }
        Some(id.packet(prefix, &self.bytes[self.head.bytes_of(id)?]))
    }

    /// Decompresses the run to the length that the manifest gives, and verifies all its segments.
    pub fn verify(&self, verifier: &mut Verifier) -> Result<Vec<VerifiedSegment>, Error> {
        let (segments, proof) = (self.head.segments.clone(), &self.head.proof);
        if self.head.tag == PLAIN {
            let verified = verifier.verify_range(segments, self.bytes.clone(), proof);
            return verified.map_err(|_| Error::Damaged);
        }
        let range = verifier.manifest().segmentation().bytes_of(segments.clone());
        let chunks = self.chunks(range.clone()).ok_or(Error::Damaged)?;
        let mut content = vec![0; (range.end - range.start) as usize];
        for EncodedChunk { range: own, bytes } in &chunks {
            let place = (own.start - range.start) as usize..(own.end - range.start) as usize;
            chunk::decode(bytes, &mut content[place])?;
        }
        let verified = verifier.verify_range(segments, content.into(), proof);
        let chunks: Arc<[EncodedChunk]> = chunks.into();
        let verified = verified.map_err(|_| Error::Damaged)?.into_iter();
        Ok(verified.map(|segment| segment.with_chunks(chunks.clone())).collect())
    }

    /// The chunks, if they cover exactly `content`.
    fn chunks(&self, content: Range<u64>) -> Option<Vec<EncodedChunk>> {
        let take = |rest: &mut Bytes, len: usize| (len <= rest.len()).then(|| rest.split_to(len));
        let mut rest = self.bytes.clone();
        let mut chunks = Vec::new();
        let mut position = content.start;
        while !rest.is_empty() {
            let (len, encoded_len) = (rest.try_get_u32().ok()?, rest.try_get_u32().ok()?);
            let len = (1..=chunk::MAX_LEN).contains(&(len as usize)).then_some(u64::from(len))?;
            let bytes = take(&mut rest, encoded_len as usize)?;
            chunks.push(EncodedChunk { range: position..position + len, bytes });
            position += len;
        }
        (position == content.end).then_some(chunks)
    }
}

/// The pieces of one run that have come so far.
#[derive(Debug)]
pub struct Assembly {
    head: Head,
    /// Empty until a piece comes, since heads are fetched well ahead.
    bytes: Vec<u8>,
    missing: Vec<u8>,
}

impl Assembly {
    /// Begins the run of `segments` with the content of its `head`.
    pub fn new(
        segmentation: &Segmentation,
        segments: Range<u64>,
        head: &[u8],
    ) -> Result<Self, Error> {
        let (&tag, rest) = head.split_first_chunk().ok_or(Error::Truncated)?;
        let (&len, proof) = rest.split_first_chunk().ok_or(Error::Truncated)?;
        let len = u32::from_be_bytes(len) as usize;
        let head = Head::new(segmentation, segments, tag, len, proof).ok_or(Error::Damaged)?;
        Ok(Self { missing: (1..=head.pieces()).collect(), head, bytes: Vec::new() })
    }

    /// The length of the whole body, in bytes.
    pub fn body_len(&self) -> usize {
        self.head.len
    }

    /// The length of each piece but the last.
    pub fn piece_len(&self) -> usize {
        self.head.piece_len
    }

    /// The memory that it takes now, in bytes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.head.proof.len() + self.bytes.len() + self.missing.capacity()
    }

    /// The name of piece `index`.
    pub fn id(&self, index: u8) -> PieceId {
        self.head.id(index)
    }

    /// The numbers of the pieces that have yet to come.
    pub fn missing(&self) -> &[u8] {
        &self.missing
    }

    /// Takes the `content` of piece `id`. It fails if that cannot be a piece of this body.
    pub fn insert(&mut self, id: &PieceId, content: &[u8]) -> Result<(), Error> {
        let place = self.head.bytes_of(id).filter(|place| place.len() == content.len());
        let place = place.ok_or(Error::Damaged)?;
        if let Ok(position) = self.missing.binary_search(&id.index) {
            self.missing.remove(position);
            self.bytes.resize(self.head.len, 0);
            self.bytes[place].copy_from_slice(content);
        }
        Ok(())
    }

    /// The body, if all of it has come and it has its tag.
    pub fn finish(self) -> Result<Body, Error> {
        if !self.missing.is_empty() {
            Err(Error::Truncated)
        } else if self.head.tag != PLAIN && self.head.tag != tag_of(&self.bytes) {
            Err(Error::Damaged)
        } else {
            Ok(Body { head: self.head, bytes: self.bytes.into() })
        }
    }
}

fn tag_of(body: &[u8]) -> Tag {
    *blake3::hash(body).as_bytes().first_chunk().expect("a hash is longer than a tag")
}
