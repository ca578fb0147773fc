//! The Content of a manifest. `docs/format.md` is its specification.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use ndnseal_packet::DecodeError;
use ndnseal_packet::tlv::{Field, Reader};

use super::TAG_LEN;
use crate::merkle::{self, Hash, Position};
use crate::{Error, Manifest, Scheme, Segmentation, Timestamp};

const FORMAT_VERSION: u64 = 1;
/// The same elements, for an encrypted directory. Readers of version 1 then say that they are too
/// old, where they would call the combination malformed.
const ENCRYPTED_DIRECTORY_VERSION: u64 = 2;
/// Adds FreshnessPeriod. Older readers would take each of its segments for a forgery.
const FRESHNESS_VERSION: u64 = 3;

/// A page holds the 2^8 cap nodes under one node that the manifest lists.
pub(crate) const PAGE_HEIGHT: u32 = 8;

// All odd, so critical: a reader that does not know one must refuse the manifest.
const VERSION: u32 = 129;
const SCHEME: u32 = 131;
const LENGTH: u32 = 133;
const SEGMENT_SIZE: u32 = 135;
const ROOT: u32 = 137;
const CAP_HEIGHT: u32 = 139;
const CAP: u32 = 141;
const PAGE_HASHES: u32 = 143;
const PEAKS: u32 = 145;
const PREVIOUS: u32 = 147;
const END: u32 = 149;
const EXPIRES: u32 = 151;
const LISTING_LENGTH: u32 = 153;
const KEY_COMMITMENT: u32 = 155;
const RECIPIENTS: u32 = 157;
const WRAPPED_KEY: u32 = 159;
// Even, so that a reader that does not know it still decrypts.
const KEY_BINDING: u32 = 160;
const FRESHNESS_PERIOD: u32 = 161;
// Even, since a reader can do without them.
const SIGNED_AT: u32 = 162;
const MESSAGE: u32 = 164;

#[derive(Clone, Debug)]
pub(crate) struct Fields {
    pub(crate) segmentation: Segmentation,
    pub(crate) root: Hash,
    pub(crate) cap: Cap,
    /// The hashes that `cap` describes. They lead to `root`.
    pub(crate) nodes: Vec<Hash>,
    pub(crate) expires: Option<Timestamp>,
    pub(crate) listing_len: Option<u64>,
    pub(crate) encryption: Option<Encryption>,
    pub(crate) freshness_period: Option<Duration>,
    pub(crate) signed_at: Option<Timestamp>,
    pub(crate) message: Option<String>,
}

/// Where proofs stop.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cap {
    /// At this layer, which the manifest holds.
    Inline(u32),
    /// At this layer, which is in pages; the manifest holds the layer [`PAGE_HEIGHT`] above it.
    Paged(u32),
    /// At the peaks of a stream.
    Peaks(Checkpoint),
}

/// What a checkpoint of a live stream signs beyond an ordinary manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The SHA-256 of the previous checkpoint's packet; `None` for checkpoint 0.
    pub previous: Option<Hash>,
    /// Whether the stream ends here.
    pub end: bool,
}

#[derive(Clone, Debug)]
#[cfg_attr(
    not(feature = "std"),
    expect(dead_code, reason = "only decryption reads the commitment")
)]
pub(crate) struct Encryption {
    pub(crate) commitment: Hash,
    pub(crate) keys: Vec<WrappedKey>,
    /// A MAC under the content key of the prefix and the signer's public key.
    pub(crate) binding: Option<Hash>,
}

/// A KEM ciphertext, followed by the content key encrypted under its secret.
pub(crate) type WrappedKey = Vec<u8>;

impl Fields {
    /// `sequence` is the checkpoint number in the manifest's name, if it has one.
    pub(crate) fn decode(content: &[u8], sequence: Option<u64>) -> Result<Self, Error> {
        let malformed = |error| Error::Malformed("manifest", error);
        let mut reader = Reader::new(content);
        let first = reader.expect(VERSION).map_err(malformed)?;
        match ndnseal_packet::tlv::integer(first.value) {
            Some(FORMAT_VERSION) => {
                let fields = Self::decode_elements(reader, sequence).map_err(malformed)?;
                if fields.format_version() != FORMAT_VERSION {
                    return Err(malformed(DecodeError::Invalid(LISTING_LENGTH)));
                }
                Ok(fields)
            }
            // Anything else of this version is taken for a later release's use of it.
            Some(version @ (ENCRYPTED_DIRECTORY_VERSION | FRESHNESS_VERSION)) => {
                Self::decode_elements(reader, sequence)
                    .ok()
                    .filter(|fields| fields.format_version() == version)
                    .ok_or(Error::FormatVersion(version))
            }
            Some(later) => Err(Error::FormatVersion(later)),
            None => Err(malformed(DecodeError::Invalid(VERSION))),
        }
    }

    /// The length of the content without the tags of its encryption.
    pub(crate) fn plaintext_len(&self) -> u64 {
        let tags = if self.encryption.is_some() { self.segmentation.segments() } else { 0 };
        self.segmentation.length() - tags * TAG_LEN as u64
    }

    fn format_version(&self) -> u64 {
        if self.freshness_period.is_some() {
            FRESHNESS_VERSION
        } else if self.listing_len.is_some() && self.encryption.is_some() {
            ENCRYPTED_DIRECTORY_VERSION
        } else {
            FORMAT_VERSION
        }
    }

    fn decode_elements(reader: Reader<'_>, sequence: Option<u64>) -> Result<Self, DecodeError> {
        #[rustfmt::skip]
        let [scheme, length, size, root, height, cap, pages, peaks, previous, end, expires, listing, commitment, recipients, binding, freshness, signed_at, message] =
            reader.fields([
                SCHEME, LENGTH, SEGMENT_SIZE, ROOT, CAP_HEIGHT, CAP, PAGE_HASHES, PEAKS, PREVIOUS, END,
                EXPIRES, LISTING_LENGTH, KEY_COMMITMENT, RECIPIENTS, KEY_BINDING, FRESHNESS_PERIOD,
                SIGNED_AT, MESSAGE,
            ])?;
        let number = scheme.integer()?;
        let scheme =
            *Scheme::ALL.iter().find(|known| known.number() == number).ok_or(scheme.invalid())?;
        let segment_size = usize::try_from(size.integer()?)
            .ok()
            .filter(|&size| scheme.allows(size))
            .ok_or(size.invalid())?;
        let segmentation =
            Segmentation::new(scheme, length.integer()?, segment_size).ok_or(length.invalid())?;

        let level = || {
            let within = |&level: &u32| level <= merkle::height(segmentation.segments());
            u32::try_from(height.integer()?).ok().filter(within).ok_or(height.invalid())
        };
        let (cap, nodes) = if let Some(sequence) = sequence {
            absent([height, cap, pages, listing, commitment])?;
            let link = previous.if_present(Field::array)?;
            if link.is_some() != (sequence > 0) || scheme == Scheme::PerSegment {
                return Err(previous.invalid());
            }
            let end = end.if_present(Field::array::<0>)?.is_some();
            (Cap::Peaks(Checkpoint { previous: link, end }), peaks)
        } else if pages.optional().is_some() {
            absent([cap, peaks, previous, end])?;
            (Cap::Paged(level()?), pages)
        } else {
            absent([peaks, previous, end])?;
            (Cap::Inline(level()?), cap)
        };
        let (hashes, []) = nodes.required()?.as_chunks() else { return Err(nodes.invalid()) };

        let fields = Self {
            segmentation,
            root: root.array()?,
            cap,
            nodes: hashes.into(),
            expires: expires.if_present(Field::integer)?.map(Timestamp::from_unix),
            listing_len: listing.if_present(Field::integer)?,
            encryption: decode_encryption(commitment, recipients, binding)?,
            freshness_period: freshness.if_present(Field::integer)?.map(Duration::from_millis),
            signed_at: signed_at.if_present(Field::integer)?.map(Timestamp::from_unix),
            message: message.if_present(decode_message)?,
        };
        if !fields.nodes_lead_to_root() {
            return Err(nodes.invalid());
        }
        if fields.encryption.is_some()
            && segmentation.segment_len(segmentation.segments() - 1) < TAG_LEN
        {
            return Err(length.invalid());
        }
        if fields.listing_len.is_some_and(|len| len > fields.plaintext_len()) {
            return Err(listing.invalid());
        }
        Ok(fields)
    }

    fn nodes_lead_to_root(&self) -> bool {
        let hash = self.segmentation.scheme().tree_hash();
        let leaves = self.segmentation.segments();
        let is_layer = |level| {
            self.nodes.len() as u64 == merkle::width(leaves, level)
                && hash.reduce(&self.nodes, Position::Root) == self.root
        };
        match self.cap {
            Cap::Inline(height) => is_layer(height),
            Cap::Paged(height) => is_layer(height + PAGE_HEIGHT),
            Cap::Peaks(_) => {
                self.nodes.len() == merkle::peak_of(leaves, leaves - 1).0 + 1
                    && hash.fold_peaks(&self.nodes) == self.root
            }
        }
    }

    #[cfg(feature = "std")]
    pub(crate) fn encode(&self) -> Vec<u8> {
        use ndnseal_packet::tlv::{put, put_integer, put_nested};

        let mut content = Vec::new();
        let out = &mut content;
        put_integer(out, VERSION, self.format_version());
        put_integer(out, SCHEME, self.segmentation.scheme().number());
        put_integer(out, LENGTH, self.segmentation.length());
        put_integer(out, SEGMENT_SIZE, self.segmentation.segment_size() as u64);
        put(out, ROOT, &self.root);
        let nodes = self.nodes.as_flattened();
        match self.cap {
            Cap::Inline(height) | Cap::Paged(height) => {
                put_integer(out, CAP_HEIGHT, height.into());
                put(out, if let Cap::Paged(_) = self.cap { PAGE_HASHES } else { CAP }, nodes);
            }
            Cap::Peaks(Checkpoint { previous, end }) => {
                put(out, PEAKS, nodes);
                if let Some(digest) = &previous {
                    put(out, PREVIOUS, digest);
                }
                if end {
                    put(out, END, &[]);
                }
            }
        }
        if let Some(time) = self.expires {
            put_integer(out, EXPIRES, time.unix());
        }
        if let Some(len) = self.listing_len {
            put_integer(out, LISTING_LENGTH, len);
        }
        if let Some(Encryption { commitment, keys, binding }) = &self.encryption {
            put(out, KEY_COMMITMENT, commitment);
            put_nested(out, RECIPIENTS, |out| {
                for key in keys {
                    put(out, WRAPPED_KEY, key);
                }
            });
            if let Some(binding) = binding {
                put(out, KEY_BINDING, binding);
            }
        }
        if let Some(period) = self.freshness_period {
            put_integer(out, FRESHNESS_PERIOD, millis(period));
        }
        if let Some(time) = self.signed_at {
            put_integer(out, SIGNED_AT, time.unix());
        }
        if let Some(message) = &self.message {
            put(out, MESSAGE, message.as_bytes());
        }
        content
    }
}

pub(super) fn millis(period: Duration) -> u64 {
    period.as_millis().try_into().unwrap_or(u64::MAX)
}

fn absent<const N: usize>(fields: [Field<'_>; N]) -> Result<(), DecodeError> {
    match fields.iter().find(|field| field.optional().is_some()) {
        Some(present) => Err(present.invalid()),
        None => Ok(()),
    }
}

fn decode_message(field: Field<'_>) -> Result<String, DecodeError> {
    let text = core::str::from_utf8(field.required()?).ok();
    text.filter(|it| it.len() <= Manifest::MAX_MESSAGE_LEN).map(String::from).ok_or(field.invalid())
}

fn decode_encryption(
    commitment: Field<'_>,
    recipients: Field<'_>,
    binding: Field<'_>,
) -> Result<Option<Encryption>, DecodeError> {
    let Some(commitment) = commitment.if_present(Field::array)? else {
        absent([recipients])?;
        return Ok(None);
    };
    let mut reader = Reader::new(recipients.required()?);
    let mut keys = Vec::new();
    while !reader.is_empty() {
        keys.push(reader.expect(WRAPPED_KEY)?.value.into());
    }
    let binding = binding.if_present(Field::array)?;
    Ok(Some(Encryption { commitment, keys, binding }))
}
