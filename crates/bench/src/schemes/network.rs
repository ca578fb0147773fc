//! The end-to-end workload: consumers, a line of forwarders and a producer, all on one thread.

use std::collections::{BTreeMap, HashMap};
use std::sync::mpsc;
use std::time::Instant;

use ndnseal_net::{Direction, FaceId, Node, NodeConfig, Scope, Transport};
use ndnseal_packet::{Frame, Packet};
use ndnseal_security::VerifiedManifest;
use ndnseal_transfer::{Client, ConsumerOptions, Error, FetchStats, Memory, Producer};
use tokio::task::JoinSet;

use super::workload::{self, Workload};

/// Bytes that a link between two forwarders holds, as a socket's buffer would.
const LINK_BUFFER: usize = 256 << 10;

/// The network between the consumers and the producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Topology {
    /// Forwarders between the consumers and the producer.
    pub hops: u8,
    /// Clients that fetch at once from the first forwarder.
    pub consumers: u16,
    /// The state of the forwarders' content stores.
    pub cache: Cache,
}

impl Topology {
    /// One consumer, and one forwarder with nothing in its content store.
    pub const PLAIN: Self = Self { hops: 1, consumers: 1, cache: Cache::Cold };

    /// Has the consumers fetch their shares of `workload` through new forwarders.
    pub async fn run(self, workload: &Workload, watch: Watch) -> Result<Run, Error> {
        let network = Network::new(workload, self);
        let producer = Producer::new([workload.publication.clone()])?;
        let server = producer.start(network.far().face()).await?;
        network.connect().await?;
        let outcome = tokio::select! {
            outcome = network.fetch(watch) => outcome,
            error = server.run_while_any(drop) => Err(error),
        };
        for node in network.nodes {
            node.shutdown().await;
        }
        outcome
    }
}

/// The state of the content stores when the consumers begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    /// Empty.
    Cold,
    /// The forwarder next to the consumers has all that they want.
    Warm,
    /// Cold, and every forwarder verifies what it passes on.
    Verifying,
    /// There are none.
    Off,
}

/// Noting each Interest takes time, so a run measures either its duration or its latencies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watch {
    /// The time of the whole run.
    Duration,
    /// The latency of each segment.
    Latencies,
}

/// What one run found. Times are in seconds.
pub struct Run {
    /// From the first consumer's name to its verified manifest.
    pub open: f64,
    /// From the first Interest for a segment to the last verification, of all consumers.
    pub fetch: f64,
    /// Of each segment, from its Interest reaching the first forwarder until it is verified.
    pub latencies: Vec<f64>,
    /// Sums over all consumers or all forwarders, under the names that `docs/research.md` lists.
    pub counts: Vec<(&'static str, u64)>,
}

impl Run {
    /// The one of [`counts`](Self::counts) that has this name.
    pub fn count(&self, name: &str) -> u64 {
        self.counts.iter().find(|count| count.0 == name).expect("there is such a count").1
    }
}

struct Network<'a> {
    workload: &'a Workload,
    topology: Topology,
    /// From the consumers to the producer.
    nodes: Vec<Node>,
}

impl<'a> Network<'a> {
    fn new(workload: &'a Workload, topology: Topology) -> Self {
        let mut nodes = Vec::new();
        for hop in 0..topology.hops {
            let mut config = NodeConfig::default();
            match topology.cache {
                // It takes only the memory that it fills.
                Cache::Warm if hop == 0 => config.forwarder.cache_size = usize::MAX / 16,
                Cache::Cold | Cache::Warm => {}
                Cache::Verifying => config.forwarder.trust = workload.trust.clone(),
                Cache::Off => config.forwarder.cache_size = 0,
            }
            nodes.push(Node::spawn(config));
        }
        Self { workload, topology, nodes }
    }

    fn near(&self) -> &Node {
        &self.nodes[0]
    }

    fn far(&self) -> &Node {
        &self.nodes[self.nodes.len() - 1]
    }

    /// Joins each forwarder to the next by a byte stream in memory.
    async fn connect(&self) -> Result<(), Error> {
        let prefix = workload::name(workload::IDENTITY);
        for (near, far) in self.nodes.iter().zip(&self.nodes[1..]) {
            let (near_end, far_end) = tokio::io::duplex(LINK_BUFFER);
            far.attach(Transport::stream(far_end, Scope::NonLocal)).await?;
            let face = near.attach(Transport::stream(near_end, Scope::NonLocal)).await?;
            near.add_face_route(&prefix, face, 0).await?;
        }
        Ok(())
    }

    async fn fetch(&self, watch: Watch) -> Result<Run, Error> {
        if self.topology.cache == Cache::Warm {
            self.warm_up().await?;
        }
        let mut consumers = Vec::new();
        for number in 0..self.topology.consumers.into() {
            consumers.push(self.open(self.workload.wanted_by(number)).await?);
        }
        let open = consumers[0].open;
        let (sender, interests) = mpsc::channel();
        if watch == Watch::Latencies {
            self.report_interests(sender).await?;
        }
        let before = self.forwarding().await?;

        let started = Instant::now();
        let mut tasks = JoinSet::new();
        for (number, consumer) in consumers.into_iter().enumerate() {
            tasks.spawn(async move { (number, consumer.fetch(watch).await) });
        }
        let mut outcomes = tasks.join_all().await;

        outcomes.sort_by_key(|&(number, _)| number);
        let fetched = outcomes.into_iter().map(|(_, outcome)| outcome);
        let fetched: Vec<Fetched> = fetched.collect::<Result<_, _>>()?;
        let ended = fetched.iter().map(|it| it.ended).max().expect("there is a consumer");
        let sum = |count: fn(&Fetched) -> u64| fetched.iter().map(count).sum();
        let mut counts = vec![
            ("content_bytes", sum(|it| it.content_bytes)),
            ("bytes_sent", sum(|it| it.stats.bytes_sent)),
            ("bytes_received", sum(|it| it.stats.bytes_received)),
            ("total_bytes_sent", sum(|it| it.client.traffic().bytes_sent)),
            ("total_bytes_received", sum(|it| it.client.traffic().bytes_received)),
            ("retransmissions", sum(|it| it.stats.retransmissions)),
        ];
        let after = self.forwarding().await?.into_iter().zip(before);
        counts.extend(after.map(|((name, after), (_, before))| (name, after - before)));
        let latencies = latencies(interests.try_iter(), &fetched);
        Ok(Run { open, fetch: (ended - started).as_secs_f64(), latencies, counts })
    }

    /// Has an earlier consumer fetch all that the measured ones will want.
    async fn warm_up(&self) -> Result<(), Error> {
        let consumers = 0..self.topology.consumers.into();
        let wanted = consumers.flat_map(|number| self.workload.wanted_by(number));
        let consumer = self.open(Vec::new()).await?;
        consumer.client.fetch(&consumer.manifest, wanted, drop).await?;
        Ok(())
    }

    async fn open(&self, wanted: Vec<u64>) -> Result<Consumer, Error> {
        let mut options = ConsumerOptions::default();
        options.memory = Memory::temporary();
        // As `get` does when it wants a selection.
        options.first_segments = 0;
        // The schemes are compared segment by segment.
        options.compression = false;
        let client = Client::new([self.near().face()], self.workload.trust.clone(), options)?;
        let name = self.workload.manifest().name().clone();
        let started = Instant::now();
        let manifest = client.open(name.as_name()).await?;
        Ok(Consumer { client, manifest, wanted, open: started.elapsed().as_secs_f64() })
    }

    async fn report_interests(&self, sender: mpsc::Sender<Asked>) -> Result<(), Error> {
        let publication = self.workload.manifest().name().clone();
        let tap = move |face, direction, frame: &Frame| {
            if direction == Direction::In
                && let Packet::Interest(interest) = &frame.packet
                && let Some(index) = publication.segment_index(interest.name())
            {
                let _ = sender.send(Asked { face, index, at: Instant::now() });
            }
        };
        Ok(self.near().set_tap(tap).await?)
    }

    /// What the forwarders have done with segments so far.
    async fn forwarding(&self) -> Result<[(&'static str, u64); 4], Error> {
        let mut counters = Vec::new();
        for node in &self.nodes {
            counters.push(node.status().await?.counters);
        }
        Ok([
            ("cache_hits", counters.iter().map(|it| it.cache_hits).sum()),
            ("aggregated", counters.iter().map(|it| it.aggregated).sum()),
            ("forwarder_verified", counters.iter().map(|it| it.verified).sum()),
            // The producer's face is the oldest.
            ("segments_served", self.far().status().await?.faces[0].received.data),
        ])
    }
}

/// A consumer that has verified the manifest.
struct Consumer {
    client: Client,
    manifest: VerifiedManifest,
    wanted: Vec<u64>,
    open: f64,
}

/// A consumer that has verified its share.
struct Fetched {
    client: Client,
    ended: Instant,
    stats: FetchStats,
    content_bytes: u64,
    /// When each segment was verified, if latencies are watched.
    arrivals: Vec<(u64, Instant)>,
}

/// An Interest for a segment, at the forwarder next to the consumers.
struct Asked {
    face: FaceId,
    index: u64,
    at: Instant,
}

impl Consumer {
    async fn fetch(self, watch: Watch) -> Result<Fetched, Error> {
        let Self { client, manifest, wanted, .. } = self;
        let mut missing = wanted.len();
        let mut content_bytes = 0;
        let mut arrivals = Vec::new();
        let fetch = client.fetch(&manifest, wanted, |segment| {
            missing -= 1;
            content_bytes += segment.content().len() as u64;
            if watch == Watch::Latencies {
                arrivals.push((segment.index(), Instant::now()));
            }
        });
        let stats = fetch.await?;
        let ended = Instant::now();
        assert_eq!(missing, 0, "a fetch that succeeds is complete");
        Ok(Fetched { client, ended, stats, content_bytes, arrivals })
    }
}

/// A segment that was asked for twice counts from the first time.
fn latencies(interests: impl Iterator<Item = Asked>, consumers: &[Fetched]) -> Vec<f64> {
    // Faces are numbered as they are opened, so this is in the consumers' order.
    let mut faces: BTreeMap<FaceId, HashMap<u64, Instant>> = BTreeMap::new();
    for Asked { face, index, at } in interests {
        faces.entry(face).or_default().entry(index).or_insert(at);
    }
    let mut latencies = Vec::new();
    for (asked, consumer) in faces.values().zip(consumers) {
        latencies
            .extend(consumer.arrivals.iter().map(|(index, at)| (*at - asked[index]).as_secs_f64()));
    }
    latencies
}
