//! The three workloads: produce, consume and end to end.
//!
//! `benches/` compiles this file too, so it imports nothing from this package.

use std::hint::black_box;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use ndnseal_net::{Node, NodeConfig};
use ndnseal_packet::{Bytes, Data, Name};
use ndnseal_security::{
    Algorithm, Manifest, Plan, PrivateKey, Scheme, SignOptions, Signer, Timestamp, Tree, Trust,
};
use ndnseal_transfer::{
    Client, ConsumerOptions, Error, FetchStats, Producer, Publication, PublishOptions,
};

/// One signed publication in memory, and the shuffled share of it that a consumer wants.
pub(crate) struct Workload {
    content: Bytes,
    signer: Signer,
    options: SignOptions,
    now: Timestamp,
    trust: Trust,
    publication: Publication,
    wanted: Vec<u64>,
    /// The packets of `wanted`, as they would arrive.
    packets: Vec<Bytes>,
    /// The part of the cap that does not fit the manifest, if any.
    pages: Vec<Data>,
}

impl Workload {
    /// Signs `content`, of whose segments `fraction`, and at least one, will be wanted.
    pub(crate) fn new(
        content: Bytes,
        algorithm: Algorithm,
        options: SignOptions,
        fraction: f64,
    ) -> Result<Self, Error> {
        let now = SystemTime::now().into();
        let week = Duration::from_secs(7 * 86400);
        let signer =
            Signer::self_signed(PrivateKey::generate(algorithm)?, &name("/bench"), now, week)?;
        let mut publish = PublishOptions::default();
        publish.sign = options.clone();
        publish.version = Some(1);
        let publication =
            Publication::sign_bytes(content.clone(), &name("/bench/file"), &signer, &publish)?;

        let segments = publication.seal().manifest().segmentation().segments();
        let mut wanted: Vec<u64> = (0..segments).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut wanted);
        wanted.truncate(((segments as f64 * fraction) as usize).max(1));

        let trust = Trust::new([signer.certificate().clone()]);
        let mut workload = Self {
            content,
            signer,
            options,
            now,
            trust,
            publication,
            wanted,
            packets: Vec::new(),
            pages: Vec::new(),
        };
        let mut out = Packets::default();
        workload.produce(&mut out)?;
        let packet = |&index| Bytes::copy_from_slice(out.get(index));
        workload.packets = workload.wanted.iter().map(packet).collect();
        workload.pages = out.pages;
        Ok(workload)
    }

    pub(crate) fn manifest(&self) -> Manifest {
        self.publication.seal().manifest()
    }

    /// The packets that a consumer wants, in the order it wants them.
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

    /// Decodes and verifies the manifest, and then the wanted segments, with a new verifier.
    pub(crate) fn consume(&self) -> Result<Duration, Error> {
        let manifest = self.manifest().packet().wire().clone();
        let decode = |wire: &Bytes| Data::decode(wire.clone()).expect("we encoded it");

        let started = Instant::now();
        let manifest = Manifest::from_packet(&decode(&manifest))?;
        let mut verifier = self.trust.verify(&manifest, &[], &self.pages, self.now)?.verifier();
        for verdict in verifier.verify_all(self.packets.iter().map(decode).collect()) {
            black_box(verdict?);
        }
        Ok(started.elapsed())
    }

    /// Fetches the wanted segments through a new forwarder, whose content store is empty. The time
    /// runs from the first Interest to the last verification; the manifest is fetched before.
    pub(crate) async fn end_to_end(&self) -> Result<(Duration, FetchStats), Error> {
        let node = Node::spawn(NodeConfig::default());
        let mut producer = Producer::new([self.publication.clone()])?;
        let mut face = node.face();
        producer.register(&mut face).await?;
        let fetch = async {
            let client =
                Client::new([node.face()], self.trust.clone(), ConsumerOptions::default())?;
            let manifest = client.open(self.manifest().name().as_name()).await?;
            let wanted = self.wanted.clone();
            let mut taken = 0;

            let started = Instant::now();
            let stats = client.fetch(&manifest, wanted, |_| taken += 1).await?;
            let elapsed = started.elapsed();
            assert_eq!(taken, self.wanted.len(), "a fetch that succeeds is complete");
            Ok((elapsed, stats))
        };
        let outcome = tokio::select! {
            outcome = fetch => outcome,
            error = producer.serve(&mut face, drop) => Err(error),
        };
        node.shutdown().await;
        outcome
    }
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

fn name(uri: &str) -> Name {
    uri.parse().expect("the name is valid")
}
