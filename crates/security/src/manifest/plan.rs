//! Settling a publication before its content is read, and signing it after.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use ndnseal_packet::{ContentType, Data, MAX_PACKET_LEN};

use super::layout::{Fit, Layout};
use super::{Cap, Fields, PAGE_HEIGHT};
use crate::merkle::{Hash, Tree};
use crate::{
    Algorithm, ArgumentError, Certificate, ContentKey, Error, Manifest, PublicationName, Scheme,
    Segmentation, Signer, Timestamp,
};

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
    /// How long caches may give a segment to an Interest with MustBeFresh, as other programs send.
    pub freshness_period: Option<Duration>,
    /// The time of signing, if the manifest is to record it. A stream's checkpoints do not.
    pub signed_at: Option<Timestamp>,
    /// A note for people, which is signed and never encrypted. A stream's checkpoints have none.
    pub message: Option<String>,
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
///
/// ```
/// use ndnseal_security::{Plan, PublicationName, SignOptions, Tree};
#[doc = example_signer!()]
///
/// let content = b"hello";
/// let options = SignOptions::default();
/// let name = PublicationName::new("/lab/note".parse()?, 1)?;
/// let plan = Plan::new(name, content.len() as u64, &signer, &options, now)?;
///
/// let mut leaves = Vec::new();
/// plan.segmentation().leaves(0, content, &mut leaves);
/// let manifest = plan.sign(&Tree::new(options.scheme.tree_hash(), leaves))?;
/// assert_eq!(manifest.root(), blake3::hash(content).as_bytes());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
        let Layout { segmentation, cap } = fit.choose()?;
        let fields = Fields {
            segmentation,
            root: Hash::default(),
            cap,
            nodes: Vec::new(),
            expires: options.expires,
            listing_len: None,
            encryption,
            freshness_period: options.freshness_period,
            signed_at: options.signed_at,
            message: options.message.clone(),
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
    let packet =
        Data::builder(name.manifest()).content_type(ContentType::MANIFEST).content(&content);
    Manifest::from_packet(&signer.sign_packet(packet)?)
}

pub(super) fn check_options(
    name: &PublicationName,
    signer: &Signer,
    options: &SignOptions,
    now: Timestamp,
) -> Result<(), Error> {
    signer.check_may_sign(name.prefix(), now)?;
    let scheme = options.scheme;
    let algorithm = signer.key().algorithm();
    if scheme == Scheme::PerSegment
        && matches!(algorithm, Algorithm::SlhDsaB128s | Algorithm::SlhDsaB128f)
    {
        return Err(Error::WrongUse(
            algorithm,
            "sign each segment, since one signature fills a packet; use a Merkle scheme",
        ));
    }
    if let Some(expires) = options.expires.filter(|&expires| expires < now) {
        return Err(ArgumentError::ExpiryInPast { expires }.into());
    }
    let len = options.message.as_ref().map_or(0, String::len);
    if len > Manifest::MAX_MESSAGE_LEN {
        return Err(ArgumentError::MessageTooLong { len }.into());
    }
    // A size that no packet could hold is refused later, by an error that names a size that fits.
    if let Some(size) = options.segment_size
        && size < MAX_PACKET_LEN
        && !scheme.allows(size)
    {
        return Err(ArgumentError::SegmentSize { scheme, size }.into());
    }
    Ok(())
}
