//! Manifests that can be believed, and how one checkpoint follows from another.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Deref;

use ndnseal_packet::Data;

use super::Link;
use crate::manifest::{Cap, PAGE_HEIGHT};
use crate::merkle::{self, Hash, Position};
use crate::{
    Certificate, Error, Manifest, Releases, RevocationList, Segmentation, Timestamp, Trust,
    VerifiedSegment, Verifier,
};

impl Trust {
    /// Verifies `manifest` as of time `at`.
    ///
    /// `chain` is the signer's certificate and then its issuers, as far as they are not anchors.
    /// `pages` are the manifest's cap pages, which only very large publications have.
    pub fn verify(
        &self,
        manifest: &Manifest,
        chain: &[Certificate],
        pages: &[Data],
        at: Timestamp,
    ) -> Result<VerifiedManifest, Error> {
        let mut signed = self.verify_signature(manifest, chain, at)?;
        for (index, page) in (0..).zip(pages) {
            signed.add_page(index, page)?;
        }
        signed.complete().ok_or(Error::MissingPages)
    }

    pub(crate) fn verify_signature(
        &self,
        manifest: &Manifest,
        chain: &[Certificate],
        at: Timestamp,
    ) -> Result<SignedManifest, Error> {
        let is_list = RevocationList::is_name(manifest.name().prefix());
        let chain = if is_list {
            // A list has to be fetched before the lists are at hand, so none is required for it.
            let chain = self.chain_of_list(manifest, chain)?;
            self.check_not_revoked(&chain)?;
            chain
        } else if Releases::is_name(manifest.name().prefix()) {
            // What it withdraws stays withdrawn after its key has expired.
            let chain = self.path(Link::of(manifest), chain, None)?;
            self.check_revocations(&chain, at)?;
            chain
        } else {
            self.chain_of(Link::of(manifest), chain, at)?
        };
        if !chain[0].public_key().is_canonical(manifest.packet().signature_value()) {
            return Err(Error::Forged(manifest.packet().name().clone()));
        }
        if let Some(expires) = manifest.expires().filter(|&expires| at > expires && !is_list) {
            return Err(Error::Expired(manifest.name().as_name().clone(), expires));
        }
        self.check_not_withdrawn(manifest)?;
        Ok(SignedManifest {
            manifest: manifest.clone(),
            chain,
            pages: alloc::vec![None; manifest.page_count() as usize],
        })
    }
}

/// A [`Manifest`] signed by a key that is trusted for its name. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct VerifiedManifest {
    manifest: Manifest,
    chain: Arc<[Certificate]>,
    cap: Arc<[Hash]>,
}

impl VerifiedManifest {
    /// A verifier of this publication's segments. Make one for each thread.
    pub fn verifier(&self) -> Verifier {
        Verifier::new(self.clone())
    }

    /// The certificates from the signer to the anchor.
    pub fn chain(&self) -> &[Certificate] {
        &self.chain
    }

    /// The nodes at which proofs end.
    pub fn cap(&self) -> &[Hash] {
        &self.cap
    }

    /// The level of the [`cap`](Self::cap), or `None` for a checkpoint, whose peaks each have their own.
    pub fn cap_height(&self) -> Option<u32> {
        self.checkpoint().is_none().then(|| self.cap_above(0).1)
    }

    /// The cap pages, as the producer serves them.
    pub fn pages(&self) -> impl Iterator<Item = Data> {
        let pages = (0..self.page_count()).zip(self.cap.chunks(1 << PAGE_HEIGHT));
        pages.map(|(index, nodes)| self.page_packet(index, nodes))
    }

    /// The last second at which the manifest and its whole chain are valid.
    ///
    /// A revocation list or a release statement verifies for ever, since what it takes back stays so.
    pub fn valid_until(&self) -> Timestamp {
        let prefix = self.name().prefix();
        if RevocationList::is_name(prefix) || Releases::is_name(prefix) {
            return Timestamp::from_unix(u64::MAX);
        }
        let ends = self.chain.iter().map(Certificate::not_after).chain(self.expires());
        ends.min().expect("a chain ends in an anchor")
    }

    /// Checks that this checkpoint is the next after `previous`, and [continues](Self::check_continues) it.
    pub fn check_extends(&self, previous: &Self, overlap: &VerifiedSegment) -> Result<(), Error> {
        let follows = self.checkpoint().and_then(|this| this.previous);
        if follows != Some(previous.packet().implicit_digest()) {
            return Err(Error::Fork(self.name().as_name().clone()));
        }
        self.check_keeps(previous, overlap)
    }

    /// Checks that this is a later checkpoint of the stream of `earlier`, and keeps all of its bytes.
    ///
    /// `overlap` is the last segment of `earlier` as fetched under this checkpoint. The left siblings
    /// in its proof are the earlier peaks, so it alone vouches for all history, and the checkpoints
    /// in between are not needed.
    pub fn check_continues(&self, earlier: &Self, overlap: &VerifiedSegment) -> Result<(), Error> {
        let is_same_stream = self.name().at_checkpoint(0) == earlier.name().at_checkpoint(0);
        match (earlier.name().checkpoint(), self.name().checkpoint()) {
            (Some(then), Some(now)) if is_same_stream && then < now => match now - then {
                1 => self.check_extends(earlier, overlap),
                _ => self.check_keeps(earlier, overlap),
            },
            _ => Err(Error::Fork(self.name().as_name().clone())),
        }
    }

    fn check_keeps(&self, earlier: &Self, overlap: &VerifiedSegment) -> Result<(), Error> {
        let old = earlier.segmentation();
        let new = self.segmentation();
        let may_grow = earlier.checkpoint().is_some_and(|earlier| !earlier.end)
            && old.scheme() == new.scheme()
            && old.segment_size() == new.segment_size()
            && old.length() <= new.length();
        if may_grow && self.earlier_peaks(old, overlap).as_deref() == Some(earlier.peaks()) {
            Ok(())
        } else {
            Err(Error::Fork(self.name().as_name().clone()))
        }
    }

    /// The peaks that this stream had when it was as long as `old`, whose last segment `overlap` is.
    fn earlier_peaks(&self, old: &Segmentation, overlap: &VerifiedSegment) -> Option<Vec<Hash>> {
        let index = old.segments() - 1;
        // It may have been verified under another manifest than this one.
        let overlap = self.verifier().without_memo().verify(overlap.to_packet()).ok()?;
        if overlap.index() != index {
            return None;
        }
        let (peak, top) = self.cap_above(index);
        let (proof, _) = overlap.proof().as_chunks();
        let mut peaks = self.cap[..peak].to_vec();
        for (level, sibling) in (0..top).zip(proof).rev() {
            if index >> level & 1 == 1 {
                peaks.push(*sibling);
            }
        }
        peaks.push(old.leaf(index, &overlap.content()[..old.segment_len(index)]));
        Some(peaks)
    }
}

impl Deref for VerifiedManifest {
    type Target = Manifest;

    fn deref(&self) -> &Manifest {
        &self.manifest
    }
}

/// A manifest whose signature is trusted, and whose cap pages are still arriving.
#[derive(Debug)]
pub(crate) struct SignedManifest {
    manifest: Manifest,
    chain: Vec<Certificate>,
    pages: Vec<Option<Vec<Hash>>>,
}

impl SignedManifest {
    pub(crate) fn add_page(&mut self, index: u64, packet: &Data) -> Result<(), Error> {
        let forged = || Error::Forged(packet.name().clone());
        let fields = self.manifest.fields();
        let (Cap::Paged(height), Some(slot)) = (fields.cap, self.pages.get_mut(index as usize))
        else {
            return Err(forged());
        };
        let remaining =
            merkle::width(fields.segmentation.segments(), height) - (index << PAGE_HEIGHT);
        let (nodes, _) = packet.content().as_chunks();
        let top = Position::in_layer(fields.nodes.len() as u64);
        let genuine = nodes.len() as u64 == remaining.min(1 << PAGE_HEIGHT)
            && fields.segmentation.scheme().tree_hash().reduce(nodes, top)
                == fields.nodes[index as usize]
            && self.manifest.page_packet(index, nodes) == *packet;
        if !genuine {
            return Err(forged());
        }
        *slot = Some(nodes.into());
        Ok(())
    }

    pub(crate) fn complete(&self) -> Option<VerifiedManifest> {
        let pages = self.pages.iter().map(Option::as_deref).collect::<Option<Vec<_>>>()?;
        let cap = if pages.is_empty() {
            self.manifest.fields().nodes[..].into()
        } else {
            pages.concat().into()
        };
        Some(VerifiedManifest {
            manifest: self.manifest.clone(),
            chain: self.chain[..].into(),
            cap,
        })
    }
}
