use alloc::format;

use super::plan::{SEGMENT_SIZES, check_options, does_not_fit, sign_fields, signature_room};
use super::{Cap, Checkpoint, Fields};
use crate::merkle::{self, GrowingTree, Hash};
use crate::{
    Error, MAX_SEGMENTS, Manifest, Proof, PublicationName, Scheme, Segmentation, SignOptions,
    Signer, Timestamp,
};

/// Signs the checkpoints of a live stream.
#[derive(Clone, Debug)]
pub struct StreamSigner {
    name: PublicationName,
    signer: Signer,
    scheme: Scheme,
    segment_size: usize,
    expires: Option<Timestamp>,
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
        let refuse = |what| {
            Err(Error::Unsupported(format!("a live stream cannot {what}; leave that option out")))
        };
        if options.scheme == Scheme::PerSegment {
            return refuse(
                "use the per-segment scheme, which has no proofs to show that history is unchanged",
            );
        } else if !options.recipients.is_empty() {
            return refuse("be encrypted");
        } else if options.proof == Proof::Full {
            return refuse("have full proofs, since its proofs end at the peaks");
        }
        let fits = |&size: &usize| {
            let longest =
                Segmentation::new(options.scheme, MAX_SEGMENTS.saturating_mul(size as u64), size);
            let room = longest.and_then(|longest| {
                signature_room(&name.at_checkpoint(u64::MAX), &longest, &signer)
            });
            room >= Some(merkle::height(MAX_SEGMENTS) as usize * size_of::<Hash>())
        };
        let automatic = SEGMENT_SIZES.into_iter().find(fits);
        let size = options.segment_size.or(automatic).unwrap_or(SEGMENT_SIZES[3]);
        if !fits(&size) {
            return Err(does_not_fit(size, automatic));
        }
        Ok(Self {
            name,
            signer,
            scheme: options.scheme,
            segment_size: size,
            expires: options.expires,
        })
    }

    /// The signer.
    pub fn signer(&self) -> &Signer {
        &self.signer
    }

    /// How the stream is cut when it is `length` bytes long.
    pub fn segmentation(&self, length: u64) -> Result<Segmentation, Error> {
        let too_long = || {
            Error::Unsupported(format!(
                "the stream has outgrown {MAX_SEGMENTS} segments; start a new one"
            ))
        };
        Segmentation::new(self.scheme, length, self.segment_size).ok_or_else(too_long)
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
        let short = || Error::Unsupported(format!("the tree lacks leaves for {length} bytes"));
        let mut nodes = tree.peaks(segmentation.segments() - 1).ok_or_else(short)?;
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
        };
        sign_fields(&self.name.at_checkpoint(sequence), &fields, &self.signer)
    }
}
