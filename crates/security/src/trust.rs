//! From anchors, along a chain of certificates, to a manifest that can be believed.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Deref;

use ndnseal_packet::{Data, Name};

use crate::keys::key_name_of;
use crate::manifest::{Cap, PAGE_HEIGHT};
use crate::merkle::{self, Hash, Position};
use crate::{Certificate, Error, Manifest, Timestamp, VerifiedSegment, Verifier};

/// The most certificates from a publisher to its anchor, both included.
pub const MAX_CHAIN_LEN: usize = 8;

/// The anchors: certificates that are believed as they stand. Cloning it is cheap.
///
/// A key may sign names under its identity, and may certify strictly longer identities. An anchor
/// may also certify other keys of its own identity.
#[derive(Clone, Debug)]
pub struct Trust {
    anchors: Arc<[Certificate]>,
}

impl Trust {
    /// Trusts `anchors`, each for the names under its identity.
    pub fn new(anchors: impl IntoIterator<Item = Certificate>) -> Self {
        Self { anchors: anchors.into_iter().collect() }
    }

    /// Whether `name` is under the identity of an anchor.
    pub fn covers(&self, name: &Name) -> bool {
        self.anchors.iter().any(|anchor| name.starts_with(anchor.identity()))
    }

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
        let prefix = manifest.name().prefix();
        if !self.covers(prefix) {
            return Err(Error::NoAnchor(prefix.clone()));
        }
        let chain = self.path(
            Link {
                packet: manifest.packet(),
                locator: manifest.key_locator(),
                name: prefix,
                certifies: false,
            },
            chain,
            at,
        )?;
        if !chain[0].public_key().is_canonical(manifest.packet().signature_value()) {
            return Err(Error::Forged(manifest.packet().name().clone()));
        }
        if let Some(expires) = manifest.expires().filter(|&expires| at > expires) {
            return Err(Error::Expired(manifest.name().as_name().clone(), expires));
        }
        Ok(SignedManifest {
            manifest: manifest.clone(),
            chain,
            pages: alloc::vec![None; manifest.page_count() as usize],
        })
    }

    /// The certificates from the signer of `link` to an anchor, each link checked.
    ///
    /// Identities get shorter at each step short of the anchor, so a chain cannot loop.
    fn path<'a>(
        &self,
        mut link: Link<'a>,
        chain: &'a [Certificate],
        at: Timestamp,
    ) -> Result<Vec<Certificate>, Error> {
        for used in 0..MAX_CHAIN_LEN {
            let key_name = key_name_of(link.locator)
                .ok_or_else(|| Error::UntrustedKey(link.locator.clone()))?;
            // A renewed anchor may stand beside its expired predecessor.
            let anchors = self.anchors.iter().filter(|anchor| *anchor.key_name() == key_name);
            if let Some(anchor) =
                anchors.map(|anchor| link.check(anchor, at).map(|()| anchor)).reduce(Result::or)
            {
                return Ok(chain[..used].iter().chain([anchor?]).cloned().collect());
            }
            let identity = key_name.prefix(key_name.len() - 2);
            if !link.name.starts_with(&identity) || link.certifies && *link.name == identity {
                return Err(Error::OutsideNamespace(identity, link.packet.name().clone()));
            }
            if !self.covers(&identity) {
                return Err(Error::UntrustedKey(key_name));
            }
            let signer = chain.get(used).filter(|signer| *signer.key_name() == key_name);
            let signer = signer.ok_or_else(|| Error::MissingCertificate(link.locator.clone()))?;
            let locator = signer
                .issuer()
                .filter(|_| !signer.is_self_signed())
                .ok_or(Error::UntrustedKey(key_name))?;
            link.check(signer, at)?;
            link =
                Link { packet: signer.packet(), locator, name: signer.identity(), certifies: true };
        }
        Err(Error::ChainTooLong)
    }
}

/// A signed packet, and the name that its signer needs authority over.
struct Link<'a> {
    packet: &'a Data,
    locator: &'a Name,
    name: &'a Name,
    certifies: bool,
}

impl Link<'_> {
    fn check(&self, signer: &Certificate, at: Timestamp) -> Result<(), Error> {
        if !self.name.starts_with(signer.identity()) {
            return Err(Error::OutsideNamespace(
                signer.identity().clone(),
                self.packet.name().clone(),
            ));
        }
        signer.public_key().verify_packet(self.packet)?;
        signer.check_validity(at)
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
        *slot = Some(genuine.then(|| nodes.into()).ok_or_else(forged)?);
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
    pub fn valid_until(&self) -> Timestamp {
        let ends = self.chain.iter().map(Certificate::not_after).chain(self.expires());
        ends.min().expect("a chain ends in an anchor")
    }

    /// Checks that this checkpoint is the next after `previous`, and keeps all of its bytes.
    ///
    /// `overlap` is the last segment of `previous` as fetched under this checkpoint. The left
    /// siblings in its proof are the earlier peaks, so it alone vouches for all history.
    pub fn check_extends(&self, previous: &Self, overlap: &VerifiedSegment) -> Result<(), Error> {
        let (old, new) = (previous.segmentation(), self.segmentation());
        let index = old.segments() - 1;
        let linked = self.checkpoint().and_then(|this| this.previous)
            == Some(previous.packet().implicit_digest())
            && previous.checkpoint().is_some_and(|previous| !previous.end)
            && (old.scheme(), old.segment_size()) == (new.scheme(), new.segment_size())
            && old.length() <= new.length();
        let peaks_then = || {
            let overlap = self
                .verifier()
                .without_memo()
                .verify(overlap.packet().clone())
                .ok()
                .filter(|it| it.index() == index)?;
            let (peak, top) = self.cap_above(index);
            let (proof, _) = overlap.packet().signature_value().as_chunks();
            let on_the_left = (0..top)
                .zip(proof)
                .rev()
                .filter(|(level, _)| index >> level & 1 == 1)
                .map(|(_, node)| *node);
            let last_leaf = old.leaf(index, &overlap.content()[..old.segment_len(index)]);
            Some(
                self.cap[..peak]
                    .iter()
                    .copied()
                    .chain(on_the_left)
                    .chain([last_leaf])
                    .collect::<Vec<Hash>>(),
            )
        };
        if linked && peaks_then().as_deref() == Some(previous.peaks()) {
            Ok(())
        } else {
            Err(Error::Fork(self.name().as_name().clone()))
        }
    }
}

impl Deref for VerifiedManifest {
    type Target = Manifest;

    fn deref(&self) -> &Manifest {
        &self.manifest
    }
}
