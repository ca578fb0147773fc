//! Signing the checkpoints of a live stream.

use core::time::Duration;

use super::layout::{SEGMENT_SIZES, SMALLEST_SIZE, signature_room};
use super::plan::{check_options, sign_fields};
use super::{Cap, Checkpoint, Fields};
use crate::merkle::{self, GrowingTree, Hash};
use crate::{
    ArgumentError, Error, MAX_SEGMENTS, Manifest, Proof, PublicationName, Scheme, Segmentation,
    SignOptions, Signer, Timestamp,
};

/// Signs the checkpoints of a live stream.
///
/// ```
/// use ndnseal_security::{GrowingTree, PublicationName, SignOptions, StreamSigner};
#[doc = example_signer!()]
///
/// let options = SignOptions::default();
/// let name = PublicationName::new("/lab/log".parse()?, 1)?;
/// let stream = StreamSigner::new(name, signer, &options, now)?;
/// // The log stays within its first segment, so no leaf is final yet.
/// let tree = GrowingTree::new(options.scheme.tree_hash());
///
/// let mut latest = None;
/// for (log, end) in [("up\n", false), ("up\ndown\n", true)] {
///     let length = log.len() as u64;
///     let mut leaves = Vec::new();
///     stream.segmentation(length)?.leaves(0, log.as_bytes(), &mut leaves);
///     latest = Some(stream.sign(latest.as_ref(), length, &tree, leaves[0], end)?);
/// }
/// assert_eq!(latest.unwrap().name().to_string(), "/lab/log/v=1/seq=1");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct StreamSigner {
    name: PublicationName,
    signer: Signer,
    scheme: Scheme,
    segment_size: usize,
    expires: Option<Timestamp>,
    freshness_period: Option<Duration>,
}

impl StreamSigner {
    /// Settles a segment size at which proofs fit however long the stream grows.
    pub fn new(
        name: PublicationName,
        signer: Signer,
        options: &SignOptions,
        now: Timestamp,
    ) -> Result<Self, Error> {
        check_options(&name, &signer, options, now)?;
        if options.scheme == Scheme::PerSegment {
            return Err(ArgumentError::StreamPerSegment.into());
        }
        if !options.recipients.is_empty() {
            return Err(ArgumentError::StreamEncrypted.into());
        }
        if options.proof == Proof::Full {
            return Err(ArgumentError::StreamFullProofs.into());
        }
        let fits = |&size: &usize| {
            let longest =
                Segmentation::new(options.scheme, MAX_SEGMENTS.saturating_mul(size as u64), size);
            let room = longest.and_then(|longest| {
                signature_room(&name.at_checkpoint(u64::MAX), &longest, &signer, options)
            });
            room >= Some(merkle::height(MAX_SEGMENTS) as usize * size_of::<Hash>())
        };
        let automatic = SEGMENT_SIZES.into_iter().find(fits);
        let size = options.segment_size.or(automatic).unwrap_or(SMALLEST_SIZE);
        if !fits(&size) {
            return Err(ArgumentError::SegmentsDoNotFit { size, would_fit: automatic }.into());
        }
        Ok(Self {
            name,
            signer,
            scheme: options.scheme,
            segment_size: size,
            expires: options.expires,
            freshness_period: options.freshness_period,
        })
    }

    /// The signer.
    pub fn signer(&self) -> &Signer {
        &self.signer
    }

    /// How the stream is cut when it is `length` bytes long.
    pub fn segmentation(&self, length: u64) -> Result<Segmentation, Error> {
        Segmentation::new(self.scheme, length, self.segment_size)
            .ok_or(ArgumentError::StreamTooLong.into())
    }

    /// Signs the checkpoint after `previous`, at `length` bytes, as the last one if `end` is set.
    ///
    /// `tree` holds the leaves of all segments but the last, whose leaf is `last_leaf`.
    pub fn sign(
        &self,
        previous: Option<&Manifest>,
        length: u64,
        tree: &GrowingTree,
        last_leaf: Hash,
        end: bool,
    ) -> Result<Manifest, Error> {
        let segmentation = self.segmentation(length)?;
        let peaks = tree.peaks(segmentation.segments() - 1);
        let mut nodes = peaks.ok_or(ArgumentError::MissingLeaves { length })?;
        nodes.push(last_leaf);
        let sequence = previous
            .and_then(|previous| previous.name().checkpoint())
            .map_or(0, |sequence| sequence + 1);
        let fields = Fields {
            segmentation,
            root: self.scheme.tree_hash().fold_peaks(&nodes),
            cap: Cap::Peaks(Checkpoint {
                previous: previous.map(|previous| previous.packet().implicit_digest()),
                end,
            }),
            nodes,
            expires: self.expires,
            listing_len: None,
            encryption: None,
            freshness_period: self.freshness_period,
            signed_at: None,
            message: None,
        };
        sign_fields(&self.name.at_checkpoint(sequence), &fields, &self.signer)
    }
}
