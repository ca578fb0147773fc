//! A publication in memory, and the work of producing and of consuming it.
//!
//! `benches/` compiles this file too, so it imports nothing from this package.

use std::hint::black_box;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use ndnseal_packet::{Bytes, Data, Name};
use ndnseal_security::{
    Algorithm, Certificate, Manifest, Plan, PrivateKey, Proof, Scheme, SignOptions, Signer,
    Timestamp, Tree, Trust,
};
use ndnseal_transfer::{Error, Publication, PublishOptions};

/// The identity of the anchor, and so the prefix of every name.
pub(crate) const IDENTITY: &str = "/bench";
const VALIDITY: Duration = Duration::from_secs(7 * 86400);

/// What is published, and how much of it a consumer wants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shape {
    pub(crate) size: usize,
    pub(crate) segment_size: usize,
    pub(crate) fraction: f64,
    pub(crate) proof: Proof,
    /// Those below the anchor, which a consumer must fetch.
    pub(crate) certificates: u8,
    pub(crate) algorithm: Algorithm,
    pub(crate) scheme: Scheme,
}

impl Shape {
    /// How many of `segments` a consumer wants: its fraction, and at least one.
    pub(crate) fn share_of(&self, segments: u64) -> usize {
        ((segments as f64 * self.fraction) as usize).max(1)
    }
}

/// One signed publication in memory, and the shuffled share of it that a consumer wants.
pub(crate) struct Workload {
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
    pub(crate) fn new(shape: Shape, content: &Bytes) -> Result<Self, Error> {
        let content = content.slice(..shape.size);
        let now = SystemTime::now().into();
        let (signer, trust) = make_keys(&shape, now)?;
        let mut publish = PublishOptions::default();
        publish.sign.scheme = shape.scheme;
        publish.sign.proof = shape.proof;
        publish.sign.segment_size = Some(shape.segment_size);
        publish.version = Some(1);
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

    pub(crate) fn manifest(&self) -> Manifest {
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
    pub(crate) fn wanted(&self) -> &[Bytes] {
        &self.packets
    }

    /// Hashes and signs the content, and encodes every segment into `out`.
    pub(crate) fn produce(&self, out: &mut Packets) -> Result<Duration, Error> {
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
        Ok(started.elapsed())
    }

    /// Decodes and verifies the certificates, the manifest and the wanted segments, all anew.
    pub(crate) fn consume(&self) -> Result<Duration, Error> {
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
        Ok(started.elapsed())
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
pub(crate) struct Packets {
    wire: Vec<u8>,
    ranges: Vec<Range<usize>>,
    pages: Vec<Data>,
}

impl Packets {
    pub(crate) fn get(&self, index: u64) -> &[u8] {
        &self.wire[self.ranges[index as usize].clone()]
    }
}

/// Runs `work` with `threads` threads for all that it would spread over rayon's.
pub(crate) fn on_threads<T: Send>(
    threads: usize,
    work: impl FnOnce() -> T + Send,
) -> Result<T, rayon::ThreadPoolBuildError> {
    // The main thread's size, which the standard ML-DSA keys need in a debug build.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(8 << 20).build()?;
    Ok(pool.install(work))
}

/// The same `len` random bytes at every call.
pub(crate) fn sample(len: usize) -> Bytes {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes.into()
}

pub(crate) fn name(uri: &str) -> Name {
    uri.parse().expect("the name is valid")
}
