//! The manifest: one signed packet that fixes every byte of every segment.

mod fields;
#[cfg(feature = "std")]
mod layout;
#[cfg(feature = "std")]
mod plan;
mod range;
mod segment;
mod segmentation;
#[cfg(feature = "std")]
mod stream;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use bytes::BufMut;
pub use fields::Checkpoint;
pub(crate) use fields::{Cap, Fields, PAGE_HEIGHT};
#[cfg(feature = "std")]
pub(crate) use fields::{Encryption, WrappedKey};
use ndnseal_packet::{ContentType, Data, DecodeError, Name, types};
#[cfg(feature = "std")]
pub use plan::{Plan, Proof, SignOptions};
pub(crate) use segment::SegmentFormat;
pub use segment::belongs_to_manifest;
pub use segmentation::{MAX_SEGMENTS, Scheme, Segmentation};
#[cfg(feature = "std")]
pub use stream::StreamSigner;

use crate::merkle::{self, GrowingTree, Hash, Tree};
use crate::{Algorithm, Error, MAX_PIECED_LEN, PublicationName, Role, Timestamp};

/// The size of the tag that ends each segment of an encrypted publication.
pub(crate) const TAG_LEN: usize = 16;

/// A well-formed manifest, which is all that a producer needs. Its claims are worth nothing until a
/// [`Trust`](crate::Trust) has made a [`VerifiedManifest`](crate::VerifiedManifest) of it.
///
/// Cloning it is cheap.
///
/// ```
/// use ndnseal_security::Manifest;
#[doc = example_manifest!()]
///
/// let received = Manifest::from_packet(manifest.packet())?;
/// assert_eq!(received.name().to_string(), "/lab/note/v=1");
/// assert_eq!(received.segmentation().length(), 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Manifest(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    packet: Data,
    name: PublicationName,
    algorithm: Algorithm,
    key_locator: Name,
    fields: Fields,
    format: SegmentFormat,
}

impl Manifest {
    /// The most bytes of a [`message`](Self::message).
    pub const MAX_MESSAGE_LEN: usize = 1024;

    /// Reads the manifest that `packet` is, and checks that it is consistent.
    pub fn from_packet(packet: &Data) -> Result<Self, Error> {
        let malformed = |typ| Error::Malformed("manifest", DecodeError::Invalid(typ));
        if packet.content_type() != ContentType::MANIFEST || packet.wire().len() > MAX_PIECED_LEN {
            return Err(malformed(types::CONTENT_TYPE));
        }
        let packet = packet.detached();
        let name = match Role::of(packet.name()) {
            Role::Manifest(name) if name.manifest() == *packet.name() => name,
            _ => return Err(malformed(types::NAME)),
        };
        let info = packet.signature_info().map_err(|error| Error::Malformed("manifest", error))?;
        // Digests and shared keys have no algorithm here, so they can never stand for trust.
        let algorithm = Algorithm::from_signature_type(info.signature_type)
            .ok_or(malformed(types::SIGNATURE_TYPE))?;
        let key_locator = info.key_locator.clone().ok_or(malformed(types::KEY_LOCATOR))?;
        let fields = Fields::decode(packet.content(), name.checkpoint())?;
        let Fields { segmentation, root, freshness_period, .. } = &fields;
        let format = SegmentFormat::new(&name, segmentation, &info, root, *freshness_period);
        Ok(Self(Arc::new(Inner { packet, name, algorithm, key_locator, fields, format })))
    }

    /// The signed packet.
    pub fn packet(&self) -> &Data {
        &self.0.packet
    }

    /// The publication's name.
    pub fn name(&self) -> &PublicationName {
        &self.0.name
    }

    /// The algorithm of the signature.
    pub fn algorithm(&self) -> Algorithm {
        self.0.algorithm
    }

    /// The name of the key that signed.
    pub fn key_locator(&self) -> &Name {
        &self.0.key_locator
    }

    /// The scheme, length and segment size.
    pub fn segmentation(&self) -> &Segmentation {
        &self.0.fields.segmentation
    }

    /// The root of the tree. Unless the scheme is `sha256-merkle`, it is the content's BLAKE3 hash.
    pub fn root(&self) -> &Hash {
        &self.0.fields.root
    }

    /// The time after which the manifest is refused, if it has one.
    pub fn expires(&self) -> Option<Timestamp> {
        self.0.fields.expires
    }

    /// The publisher's note on this version, if it has one.
    pub fn message(&self) -> Option<&str> {
        self.0.fields.message.as_deref()
    }

    /// When its signer says that it was signed, if it says so.
    pub fn signed_at(&self) -> Option<Timestamp> {
        self.0.fields.signed_at
    }

    /// A date to show: [`signed_at`](Self::signed_at), or else the version if that looks like the
    /// default, a time in milliseconds.
    pub fn date(&self) -> Option<Timestamp> {
        /// From 2001 to 2286.
        const TIMES: core::ops::Range<u64> = 1_000_000_000_000..10_000_000_000_000;
        let version = self.name().version();
        self.signed_at().or(TIMES.contains(&version).then(|| Timestamp::from_unix(version / 1000)))
    }

    /// The FreshnessPeriod that each segment carries, if any.
    pub fn freshness_period(&self) -> Option<Duration> {
        self.0.fields.freshness_period
    }

    /// The length of the content once decrypted. For public content, its length.
    pub fn plaintext_len(&self) -> u64 {
        self.0.fields.plaintext_len()
    }

    /// For a directory, the size of the listing that ends the plaintext.
    pub fn listing_len(&self) -> Option<u64> {
        self.0.fields.listing_len
    }

    /// For an encrypted publication, the number of recipients.
    pub fn recipients(&self) -> Option<usize> {
        self.0.fields.encryption.as_ref().map(|encryption| encryption.keys.len())
    }

    /// For an encrypted publication, whether it claims to be bound to its name and signer.
    ///
    /// Only a recipient can check the claim, which it does as it unwraps the content key.
    pub fn claims_binding(&self) -> Option<bool> {
        self.0.fields.encryption.as_ref().map(|encryption| encryption.binding.is_some())
    }

    /// For a live stream, what ties this checkpoint to the others.
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        match &self.0.fields.cap {
            Cap::Peaks(checkpoint) => Some(checkpoint),
            _ => None,
        }
    }

    /// The number of packets that the cap takes beyond the manifest's own.
    pub fn page_count(&self) -> u64 {
        if let Cap::Paged(_) = self.0.fields.cap { self.0.fields.nodes.len() as u64 } else { 0 }
    }

    /// The cap page of this index, from the publication's tree.
    pub fn page(&self, tree: &Tree, index: u64) -> Option<Data> {
        let Cap::Paged(height) = self.0.fields.cap else { return None };
        let nodes = tree.layer(height).chunks(1 << PAGE_HEIGHT).nth(index.try_into().ok()?)?;
        Some(self.page_packet(index, nodes))
    }

    /// The number of hashes in the proof of segment `index`.
    pub fn proof_len(&self, index: u64) -> usize {
        self.sibling_levels(index).count()
    }

    /// Appends the proof of segment `index`, from the publication's tree.
    ///
    /// It leaves out the levels below the tree's [`base`](Tree::base).
    pub fn put_proof(&self, tree: &Tree, index: u64, out: &mut Vec<u8>) {
        self.put_siblings(tree.layers(), index, out);
    }

    /// Appends the proof of segment `index` under this checkpoint, from the stream's tree.
    pub fn put_stream_proof(&self, tree: &GrowingTree, index: u64, out: &mut Vec<u8>) {
        self.put_siblings(tree.layers(), index, out);
    }

    /// The longest SignatureValue of any segment.
    pub fn max_signature_len(&self) -> usize {
        match self.segmentation().scheme() {
            Scheme::PerSegment => self.algorithm().max_signature_len(),
            _ => self.proof_len(0) * size_of::<Hash>(),
        }
    }

    /// Appends the one valid packet for segment `index`, given its proof or signature.
    pub fn put_segment(
        &self,
        index: u64,
        content: &[u8],
        signature_value: &[u8],
        out: &mut impl BufMut,
    ) {
        self.0.format.put(index, content, signature_value, out);
    }

    /// As [`put_segment`](Self::put_segment), into a packet of its own.
    pub fn segment(&self, index: u64, content: &[u8], signature_value: &[u8]) -> Data {
        let len = self.0.format.packet_len(index, content.len(), signature_value.len());
        let mut wire = Vec::with_capacity(len);
        self.put_segment(index, content, signature_value, &mut wire);
        Data::decode(wire.into()).expect("segments are well formed")
    }

    /// The SignatureValue of segment `index` under the `per-segment` scheme.
    #[cfg(feature = "std")]
    pub fn sign_segment(
        &self,
        signer: &crate::Signer,
        index: u64,
        content: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let mut signed = Vec::new();
        self.0.format.put_signed_portion(index, content, &mut signed);
        signer.key().sign(&signed)
    }

    /// The peaks of a checkpoint, the last being the leaf of its last segment; empty for a file.
    pub fn peaks(&self) -> &[Hash] {
        if self.checkpoint().is_some() { &self.0.fields.nodes } else { &[] }
    }

    pub(crate) fn fields(&self) -> &Fields {
        &self.0.fields
    }

    pub(crate) fn format(&self) -> &SegmentFormat {
        &self.0.format
    }

    pub(crate) fn page_packet(&self, index: u64, nodes: &[Hash]) -> Data {
        Data::builder(self.name().page(index)).content(nodes.as_flattened()).digest()
    }

    /// The number and level of the cap node at which the proof of segment `index` ends.
    pub(crate) fn cap_above(&self, index: u64) -> (usize, u32) {
        match self.0.fields.cap {
            Cap::Inline(height) | Cap::Paged(height) => ((index >> height) as usize, height),
            Cap::Peaks(_) => merkle::peak_of(self.segmentation().segments(), index),
        }
    }

    fn sibling_levels(&self, index: u64) -> impl Iterator<Item = u32> {
        let (_, top) = self.cap_above(index);
        merkle::sibling_levels(self.segmentation().segments(), index, top)
    }

    fn put_siblings(&self, layers: &[Vec<Hash>], index: u64, out: &mut Vec<u8>) {
        for level in self.sibling_levels(index).filter(|&it| !layers[it as usize].is_empty()) {
            out.extend_from_slice(&layers[level as usize][(index >> level) as usize ^ 1]);
        }
    }
}
