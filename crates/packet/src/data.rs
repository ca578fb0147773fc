use alloc::vec::Vec;
use core::convert::Infallible;
use core::ops::Range;
use core::time::Duration;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::tlv::{self, Field, Reader};
use crate::{DecodeError, Name, SignatureInfo, types};

/// A well-formed Data packet. Its signature has not been checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Data {
    wire: Bytes,
    name: Name,
    content_type: ContentType,
    freshness_ms: u64,
    signed_start: u32,
    final_block_id: Span,
    content: Span,
    signature_info: Span,
    signature_value: Span,
}

/// What the Content of a [`Data`] packet is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentType(pub u64);

impl ContentType {
    /// Plain bytes, the default.
    pub const BLOB: Self = Self(0);
    /// A public key.
    pub const KEY: Self = Self(2);
    /// A manifest.
    pub const MANIFEST: Self = Self(4);
}

impl Data {
    /// Starts a packet named `name`.
    pub fn builder<'a>(name: Name) -> DataBuilder<'a> {
        DataBuilder {
            name,
            content_type: ContentType::BLOB,
            freshness: None,
            final_segment: None,
            content: &[],
        }
    }

    /// Decodes exactly one Data element.
    pub fn decode(wire: Bytes) -> Result<Self, DecodeError> {
        if u32::try_from(wire.len()).is_err() {
            return Err(DecodeError::Invalid(types::DATA));
        }
        let mut reader = Reader::new(tlv::only(&wire, types::DATA)?);
        let name = reader.expect(types::NAME)?;
        let [meta_info, content, signature_info, signature_value] = reader.fields([
            types::META_INFO,
            types::CONTENT,
            types::SIGNATURE_INFO,
            types::SIGNATURE_VALUE,
        ])?;
        let [content_type, freshness, final_block_id] =
            Reader::new(meta_info.optional().unwrap_or_default()).fields([
                types::CONTENT_TYPE,
                types::FRESHNESS_PERIOD,
                types::FINAL_BLOCK_ID,
            ])?;
        let span = |part: Option<&[u8]>| part.map_or(Span::default(), |part| Span::of(&wire, part));
        Ok(Self {
            name: Name::from_value(wire.slice_ref(name.value))?,
            signed_start: Span::of(&wire, name.wire).start,
            content_type: ContentType(content_type.if_present(Field::integer)?.unwrap_or(0)),
            freshness_ms: freshness.if_present(Field::integer)?.unwrap_or(0),
            final_block_id: span(final_block_id.optional()),
            content: span(content.optional()),
            signature_info: span(Some(signature_info.required()?)),
            signature_value: span(Some(signature_value.required()?)),
            wire,
        })
    }

    /// The encoded packet.
    #[inline]
    pub fn wire(&self) -> &Bytes {
        &self.wire
    }

    /// A copy that does not keep the buffer it was received in alive.
    pub fn detached(&self) -> Self {
        Self::decode(Bytes::copy_from_slice(&self.wire)).expect("these bytes were decoded before")
    }

    /// The name.
    #[inline]
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The ContentType.
    pub fn content_type(&self) -> ContentType {
        self.content_type
    }

    /// The FreshnessPeriod, zero if there is none.
    #[inline]
    pub fn freshness(&self) -> Duration {
        Duration::from_millis(self.freshness_ms)
    }

    /// The FinalBlockId, if it is a segment number.
    pub fn final_segment(&self) -> Option<u64> {
        let value = tlv::only(&self.wire[self.final_block_id.range()], types::SEGMENT).ok()?;
        tlv::integer(value)
    }

    /// The Content, empty if there is none.
    #[inline]
    pub fn content(&self) -> &[u8] {
        &self.wire[self.content.range()]
    }

    /// Decodes the SignatureInfo, which forwarding never needs.
    pub fn signature_info(&self) -> Result<SignatureInfo, DecodeError> {
        SignatureInfo::decode(&self.wire.slice(self.signature_info.range()))
    }

    /// The SignatureValue.
    #[inline]
    pub fn signature_value(&self) -> &[u8] {
        &self.wire[self.signature_value.range()]
    }

    /// The bytes that a signature covers: from the Name to the end of the SignatureInfo.
    pub fn signed_portion(&self) -> &[u8] {
        &self.wire[self.signed_start as usize..self.signature_info.end as usize]
    }

    /// Whether the SignatureValue directly follows the signed portion and ends the packet.
    ///
    /// NDN lets non-critical elements stand on either side of it, where no signature covers them.
    pub fn is_wholly_signed(&self) -> bool {
        let unsigned = self.wire.len() - self.signature_info.end as usize;
        unsigned == tlv::element_len(types::SIGNATURE_VALUE, self.signature_value().len())
    }

    /// The SHA-256 of the whole packet, which an Interest may give as a last name component.
    pub fn implicit_digest(&self) -> [u8; 32] {
        Sha256::digest(&self.wire).into()
    }
}

/// Where a part lies in the wire encoding; a quarter of the size of a [`Bytes`], and not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Span {
    start: u32,
    end: u32,
}

impl Span {
    fn of(wire: &[u8], part: &[u8]) -> Self {
        let start = part.as_ptr().addr() - wire.as_ptr().addr();
        Self { start: start as u32, end: (start + part.len()) as u32 }
    }

    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The fields of a [`Data`] packet that is not signed yet.
#[derive(Clone, Debug)]
#[must_use]
pub struct DataBuilder<'a> {
    name: Name,
    content_type: ContentType,
    freshness: Option<Duration>,
    final_segment: Option<u64>,
    content: &'a [u8],
}

impl<'a> DataBuilder<'a> {
    /// Sets the ContentType.
    pub fn content_type(self, content_type: ContentType) -> Self {
        Self { content_type, ..self }
    }

    /// Sets the FreshnessPeriod.
    pub fn freshness(self, freshness: Duration) -> Self {
        Self { freshness: Some(freshness), ..self }
    }

    /// Sets the FinalBlockId to a segment number.
    pub fn final_segment(self, segment: u64) -> Self {
        Self { final_segment: Some(segment), ..self }
    }

    /// Sets the Content, which must be under 4 GiB.
    pub fn content(self, content: &'a [u8]) -> Self {
        Self { content, ..self }
    }

    /// Finishes with a DigestSha256, which detects damage and proves nothing about the sender.
    pub fn digest(self) -> Data {
        let info = SignatureInfo::new(SignatureInfo::DIGEST_SHA256, None);
        let Ok(data) =
            self.sign(&info, |signed| Ok::<_, Infallible>(Sha256::digest(signed).to_vec()));
        data
    }

    /// Finishes with the SignatureValue that `sign` makes of the signed portion.
    pub fn sign<E>(
        self,
        info: &SignatureInfo,
        sign: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>,
    ) -> Result<Data, E> {
        let mut value = Vec::new();
        tlv::put(&mut value, types::NAME, self.name.value());
        tlv::put_nested(&mut value, types::META_INFO, |out| self.put_meta_info(out));
        tlv::put(&mut value, types::CONTENT, self.content);
        tlv::put(&mut value, types::SIGNATURE_INFO, &info.value());
        let signature = sign(&value)?;
        tlv::put(&mut value, types::SIGNATURE_VALUE, &signature);

        let mut wire = Vec::with_capacity(tlv::element_len(types::DATA, value.len()));
        tlv::put(&mut wire, types::DATA, &value);
        Ok(Data::decode(wire.into()).expect("the builder writes well-formed packets"))
    }

    fn put_meta_info(&self, out: &mut Vec<u8>) {
        if self.content_type != ContentType::BLOB {
            tlv::put_integer(out, types::CONTENT_TYPE, self.content_type.0);
        }
        if let Some(freshness) = self.freshness {
            tlv::put_integer(out, types::FRESHNESS_PERIOD, millis(freshness));
        }
        if let Some(segment) = self.final_segment {
            tlv::put_nested(out, types::FINAL_BLOCK_ID, |out| {
                tlv::put_integer(out, types::SEGMENT, segment)
            });
        }
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
