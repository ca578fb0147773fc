//! Choosing a segment size and a cap so that every packet fits, and signing the result.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use ndnseal_packet::{ContentType, Data, MAX_PACKET_LEN};

use super::{Cap, Encryption, Fields, PAGE_HEIGHT, SegmentFormat, TAG_LEN};
use crate::merkle::{self, Hash, Tree};
use crate::{
    Algorithm, Certificate, ContentKey, Error, MAX_PIECED_LEN, Manifest, PublicationName, Scheme,
    Segmentation, Signer, Timestamp,
};

/// The sizes tried when none is chosen. 8 KiB is the largest power of two that fits a packet.
pub(super) const SEGMENT_SIZES: [usize; 4] = [8192, 4096, 2048, 1024];
/// With room for fewer hashes than this, a smaller segment is the better default.
const MIN_PROOF_ROOM: u32 = 8;
/// About what fits beside an ML-DSA-44 signature. A larger cap saves one hash a proof for each doubling.
const MAX_INLINE_CAP: u64 = 192;
/// The cap of a manifest whose signature or recipients take more than one packet in any case.
const MIN_INLINE_CAP: u64 = 64;
/// A generous bound on a manifest's type and length bytes and small fields.
const MANIFEST_FRAMING: usize = 192;

/// How to sign. The default suits most files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SignOptions {
    /// What ties a segment to the key.
    pub scheme: Scheme,
    /// Bytes of content in a segment. By default 8 KiB, halved until the rest of a packet fits.
    pub segment_size: Option<usize>,
    /// How far proofs reach.
    pub proof: Proof,
    /// A time after which consumers refuse the publication.
    pub expires: Option<Timestamp>,
    /// Whom to encrypt to. With none, the content is public.
    pub recipients: Vec<Certificate>,
}

/// How far a segment's proof reaches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Proof {
    /// To the cap, an upper layer of the tree that comes with the manifest.
    #[default]
    Cap,
    /// To the root.
    Full,
}

/// All that is settled about a publication before its content is read.
#[derive(Debug)]
pub struct Plan<'a> {
    name: PublicationName,
    signer: &'a Signer,
    fields: Fields,
    content_key: Option<ContentKey>,
}

impl<'a> Plan<'a> {
    /// Plans `length` bytes under `name`, and refuses what `signer` may not sign at time `now`.
    pub fn new(
        name: PublicationName,
        length: u64,
        signer: &'a Signer,
        options: &SignOptions,
        now: Timestamp,
    ) -> Result<Self, Error> {
        if name.checkpoint().is_some() {
            return Err(Error::UnusableName(
                name.as_name().clone(),
                "is that of a stream's checkpoint",
            ));
        }
        check_options(&name, signer, options, now)?;
        let (content_key, encryption) = match &options.recipients[..] {
            [] => None,
            recipients => {
                let signer = signer.certificate().public_key();
                Some(ContentKey::generate(name.prefix(), signer, recipients, now)?)
            }
        }
        .unzip();
        let fit = Fit { name: &name, length, signer, options, encryption: encryption.as_ref() };
        let automatic = || SEGMENT_SIZES.iter().find_map(|&size| fit.layout(size, MIN_PROOF_ROOM));
        let (segmentation, cap) = match options.segment_size {
            Some(size) => fit
                .layout(size, 0)
                .ok_or_else(|| does_not_fit(size, automatic().map(|found| found.0.segment_size()))),
            None => automatic().ok_or_else(|| does_not_fit(SEGMENT_SIZES[3], None)),
        }?;
        let fields = Fields {
            segmentation,
            root: Hash::default(),
            cap,
            nodes: Vec::new(),
            expires: options.expires,
            listing_len: None,
            encryption,
        };
        Ok(Self { name, signer, fields, content_key })
    }

    /// Marks the content as a directory whose listing is the last `listing_len` bytes of plaintext.
    pub fn with_listing(mut self, listing_len: u64) -> Result<Self, Error> {
        self.fields.listing_len = Some(listing_len);
        Ok(self)
    }

    /// How the content, after any encryption, is to be cut and hashed.
    pub fn segmentation(&self) -> &Segmentation {
        &self.fields.segmentation
    }

    /// The fresh key that each segment is to be encrypted with, once, if there are recipients.
    pub fn content_key(&self) -> Option<&ContentKey> {
        self.content_key.as_ref()
    }

    /// Signs the manifest for `tree`, the tree over the planned segments.
    pub fn sign(mut self, tree: &Tree) -> Result<Manifest, Error> {
        let level = match self.fields.cap {
            Cap::Paged(height) => height + PAGE_HEIGHT,
            Cap::Inline(height) => height,
            Cap::Peaks(_) => unreachable!("a plan is never a checkpoint's"),
        };
        self.fields.root = *tree.root();
        self.fields.nodes = tree.layer(level).into();
        sign_fields(&self.name, &self.fields, self.signer)
    }
}

pub(super) fn sign_fields(
    name: &PublicationName,
    fields: &Fields,
    signer: &Signer,
) -> Result<Manifest, Error> {
    let content = fields.encode();
    Manifest::from_packet(&signer.sign_packet(
        Data::builder(name.manifest()).content_type(ContentType::MANIFEST).content(&content),
    )?)
}

pub(super) fn check_options(
    name: &PublicationName,
    signer: &Signer,
    options: &SignOptions,
    now: Timestamp,
) -> Result<(), Error> {
    signer.check_may_sign(name.prefix(), now)?;
    let (scheme, algorithm) = (options.scheme, signer.key().algorithm());
    if scheme == Scheme::PerSegment
        && matches!(algorithm, Algorithm::SlhDsaB128s | Algorithm::SlhDsaB128f)
    {
        return Err(Error::WrongUse(
            algorithm,
            "sign each segment, since one signature fills a packet; use a Merkle scheme",
        ));
    }
    if let Some(expires) = options.expires.filter(|&expires| expires < now) {
        return Err(Error::Unsupported(format!(
            "the expiry, {expires}, is in the past; choose a later one"
        )));
    }
    match options.segment_size {
        Some(size) if size < MAX_PACKET_LEN && !scheme.allows(size) => {
            let rule = if scheme == Scheme::Sha256Merkle {
                "at least 256"
            } else {
                "1024, 2048, 4096 or 8192"
            };
            Err(Error::Unsupported(format!(
                "{scheme} has no segments of {size} bytes; choose {rule}"
            )))
        }
        _ => Ok(()),
    }
}

pub(super) fn does_not_fit(size: usize, would_fit: Option<usize>) -> Error {
    let advice = would_fit.map_or(
        String::from("choose a shorter name, a smaller file or a smaller signature"),
        |size| format!("choose {size}"),
    );
    Error::Unsupported(format!(
        "segments of {size} bytes do not fit a packet of {MAX_PACKET_LEN} bytes with their name and proof or signature; {advice}"
    ))
}

/// The bytes that the largest segment's packet has left for its SignatureValue.
pub(super) fn signature_room(
    name: &PublicationName,
    segmentation: &Segmentation,
    signer: &Signer,
) -> Option<usize> {
    let format = SegmentFormat::new(name, segmentation, signer.info(), &Hash::default());
    let fits = |len| {
        format.packet_len(segmentation.segments() - 1, segmentation.segment_size(), len)
            <= MAX_PACKET_LEN
    };
    let most = MAX_PACKET_LEN.checked_sub(format.packet_len(
        segmentation.segments() - 1,
        segmentation.segment_size(),
        0,
    ))?;
    // A longer value may need longer length fields.
    (0..=most).rev().find(|&len| fits(len))
}

struct Fit<'a> {
    name: &'a PublicationName,
    length: u64,
    signer: &'a Signer,
    options: &'a SignOptions,
    encryption: Option<&'a Encryption>,
}

impl Fit<'_> {
    /// The layout with segments of `size` bytes, if they leave room for `min_hashes` and all else.
    fn layout(&self, size: usize, min_hashes: u32) -> Option<(Segmentation, Cap)> {
        let tags = match self.encryption {
            Some(_) => self
                .length
                .div_ceil(size.checked_sub(TAG_LEN)?.max(1) as u64)
                .max(1)
                .checked_mul(TAG_LEN as u64)?,
            None => 0,
        };
        let segmentation =
            Segmentation::new(self.options.scheme, self.length.checked_add(tags)?, size)?;
        let room = signature_room(self.name, &segmentation, self.signer)?;
        let (leaves, hashes) = (segmentation.segments(), (room / size_of::<Hash>()) as u32);
        let root_level = merkle::height(leaves);

        let cap = if self.options.scheme == Scheme::PerSegment {
            (room >= self.signer.key().algorithm().max_signature_len())
                .then_some(Cap::Inline(root_level))?
        } else if self.options.proof == Proof::Full {
            (hashes >= root_level).then_some(Cap::Inline(root_level))?
        } else {
            let inline = self.nodes_within(MAX_PACKET_LEN).clamp(MIN_INLINE_CAP, MAX_INLINE_CAP);
            match (0..=hashes.min(root_level)).find(|&level| merkle::width(leaves, level) <= inline)
            {
                _ if hashes < min_hashes => return None,
                Some(level) => Cap::Inline(level),
                None if merkle::width(leaves, hashes + PAGE_HEIGHT)
                    <= self.nodes_within(MAX_PIECED_LEN) =>
                {
                    Cap::Paged(hashes)
                }
                None => return None,
            }
        };
        Some((segmentation, cap))
    }

    /// How many hashes a manifest of at most `limit` bytes can list.
    fn nodes_within(&self, limit: usize) -> u64 {
        let keys: usize = self
            .encryption
            .map_or(0, |encryption| encryption.keys.iter().map(|key| key.len() + 4).sum());
        let signature =
            self.signer.info().value().len() + self.signer.key().algorithm().max_signature_len();
        let used = MANIFEST_FRAMING + self.name.manifest().value().len() + keys + signature;
        (limit.saturating_sub(used) / size_of::<Hash>()) as u64
    }
}
