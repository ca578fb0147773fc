//! A publication in memory, and the work of producing and of consuming it.

use std::hint::black_box;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use ndnseal_packet::{Bytes, Data, Name};
use ndnseal_security::{
    Algorithm, Certificate, Manifest, Plan, PrivateKey, Proof, Scheme, SignOptions, Signer,
    Timestamp, Tree, Trust,
};
use ndnseal_transfer::{Error, Memory, Publication, PublishOptions};

/// The identity of the anchor, and so the prefix of every name.
pub(crate) const IDENTITY: &str = "/bench";
/// Long enough that signing gives no warning of the certificate's end.
const VALIDITY: Duration = Duration::from_secs(365 * 86_400);

/// What is published, and how much of it a consumer wants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// Bytes of content.
    pub size: usize,
    /// Bytes of content in a segment.
    pub segment_size: usize,
    /// The share of the segments that a consumer fetches.
    pub fraction: f64,
    /// How far proofs reach.
    pub proof: Proof,
    /// The certificates below the anchor, which a consumer must fetch.
    pub certificates: u8,
    /// The algorithm of every key.
    pub algorithm: Algorithm,
    /// How segments are tied to the signature.
    pub scheme: Scheme,
}

impl Shape {
    /// How many of `segments` a consumer wants: its fraction, and at least one.
    pub(crate) fn share_of(&self, segments: u64) -> usize {
        ((segments as f64 * self.fraction) as usize).max(1)
    }
}

/// One signed publication in memory, and the shuffled share of it that a consumer wants.
pub struct Workload {
    pub(crate) shape: Shape,
    pub(crate) trust: Trust,
    pub(crate) publication: Publication,
    content: Bytes,
    signer: Signer,
    options: SignOptions,
    now: Timestamp,
    /// The packets that the first consumer wants, as they would arrive.
    packets: Vec<Bytes>,
    /// The part of the cap that does not fit the manifest, if any.
    pages: Vec<Data>,
}

impl Workload {
    /// Signs as much of the start of `content` as `shape` says.
    pub fn new(shape: Shape, content: &Bytes) -> Result<Self, Error> {
        let content = content.slice(..shape.size);
        let now = SystemTime::now().into();
        let (signer, trust) = make_keys(&shape, now)?;
        let mut publish = PublishOptions::default();
        publish.sign.scheme = shape.scheme;
        publish.sign.proof = shape.proof;
        publish.sign.segment_size = Some(shape.segment_size);
        publish.version = Some(1);
        publish.memory = Memory::temporary();
        let prefix = name(&format!("{}/file", signer.certificate().identity()));
        let publication = Publication::sign_bytes(content.clone(), &prefix, &signer, &publish)?;

        let mut workload = Self {
            shape,
            trust,
            publication,
            content,
            signer,
            options: publish.sign,
            now,
            packets: Vec::new(),
            pages: Vec::new(),
        };
        let mut out = Packets::default();
        workload.produce(&mut out)?;
        let packet = |index| Bytes::copy_from_slice(out.get(index));
        workload.packets = workload.wanted_by(0).into_iter().map(packet).collect();
        workload.pages = out.pages;
        Ok(workload)
    }

    /// The signed manifest.
    pub fn manifest(&self) -> Manifest {
        self.publication.seal().manifest()
    }

    /// The segments that the consumer with this number wants, in its order. Each draws its own.
    pub(crate) fn wanted_by(&self, consumer: usize) -> Vec<u64> {
        let segments = self.manifest().segmentation().segments();
        let mut wanted: Vec<u64> = (0..segments).collect();
        fastrand::Rng::with_seed(1 + consumer as u64).shuffle(&mut wanted);
        wanted[..self.shape.share_of(segments)].into()
    }

    /// The packets that the first consumer wants, in its order.
    pub fn wanted(&self) -> &[Bytes] {
        &self.packets
    }

    /// Hashes and signs the content, and encodes every segment into `out`. Returns the seconds taken.
    pub fn produce(&self, out: &mut Packets) -> Result<f64, Error> {
        let name = self.manifest().name().clone();
        out.wire.clear();
        out.ranges.clear();

        let started = Instant::now();
        let length = self.content.len() as u64;
        let plan = Plan::new(name, length, &self.signer, &self.options, self.now)?;
        let segmentation = *plan.segmentation();
        let mut leaves = Vec::new();
        segmentation.leaves(0, &self.content, &mut leaves);
        let tree = Tree::new(segmentation.scheme().tree_hash(), leaves);
        let manifest = plan.sign(&tree)?;
        let mut signature = Vec::new();
        for index in 0..segmentation.segments() {
            let bytes = segmentation.bytes_of(index..index + 1);
            let content = &self.content[bytes.start as usize..bytes.end as usize];
            if segmentation.scheme() == Scheme::PerSegment {
                signature = manifest.sign_segment(&self.signer, index, content)?;
            } else {
                signature.clear();
                manifest.put_proof(&tree, index, &mut signature);
            }
            let start = out.wire.len();
            manifest.put_segment(index, content, &signature, &mut out.wire);
            out.ranges.push(start..out.wire.len());
        }
        out.pages = (0..manifest.page_count()).flat_map(|i| manifest.page(&tree, i)).collect();
        black_box(out);
        Ok(started.elapsed().as_secs_f64())
    }

    /// Decodes and verifies the certificates, the manifest and the wanted segments, all anew.
    /// Returns the seconds taken.
    pub fn consume(&self) -> Result<f64, Error> {
        let manifest = self.manifest().packet().wire().clone();
        let decode = |wire: &Bytes| Data::decode(wire.clone()).expect("we encoded it");
        let issued = &self.signer.chain()[..self.shape.certificates.into()];

        let started = Instant::now();
        let manifest = Manifest::from_packet(&decode(&manifest))?;
        let mut chain = Vec::new();
        for certificate in issued {
            chain.push(Certificate::from_packet(&decode(certificate.packet().wire()))?);
        }
        let mut verifier = self.trust.verify(&manifest, &chain, &self.pages, self.now)?.verifier();
        for verdict in verifier.verify_all(self.packets.iter().map(decode).collect()) {
            black_box(verdict?);
        }
        Ok(started.elapsed().as_secs_f64())
    }
}

/// The publisher, and trust in the anchor at the far end of its chain.
fn make_keys(shape: &Shape, now: Timestamp) -> Result<(Signer, Trust), Error> {
    let mut identity = name(IDENTITY);
    let anchor = PrivateKey::generate(shape.algorithm)?;
    let mut signer = Signer::self_signed(anchor, &identity, now, VALIDITY)?;
    let trust = Trust::new([signer.certificate().clone()]);
    for level in 1..=shape.certificates {
        // Only an anchor may certify its own identity.
        identity = name(&format!("{identity}/{level}"));
        let key = PrivateKey::generate(shape.algorithm)?;
        let chain = signer.certify(&identity, key.public_key(), now, VALIDITY)?;
        signer = Signer::new(key, chain)?;
    }
    Ok((signer, trust))
}

/// Encoded segments. The memory is used again, as a producer's is.
#[derive(Default)]
pub struct Packets {
    wire: Vec<u8>,
    ranges: Vec<Range<usize>>,
    pages: Vec<Data>,
}

impl Packets {
    /// The packet of segment `index`.
    pub fn get(&self, index: u64) -> &[u8] {
        &self.wire[self.ranges[index as usize].clone()]
    }
}

pub(crate) fn name(uri: &str) -> Name {
    uri.parse().expect("the name is valid")
}
