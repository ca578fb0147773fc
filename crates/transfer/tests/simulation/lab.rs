//! A producer behind a forwarder, and clients that reach it over wires.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use ndnseal_net::{Face, Node, NodeConfig};
use ndnseal_packet::{Frame, Name};
use ndnseal_security::{Algorithm, PrivateKey, Signer, Trust};
use ndnseal_transfer::{Client, ConsumerOptions, Error, FetchStats, Producer, Publication, Trace};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::wire::{Shape, Wire};

pub(crate) const SEGMENT: usize = 8192;

pub(crate) static ROOT: LazyLock<Signer> = LazyLock::new(|| {
    let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
    let lifetime = Duration::from_secs(86_400);
    Signer::self_signed(key, &name("/lab"), SystemTime::now().into(), lifetime).unwrap()
});

pub(crate) fn name(uri: &str) -> Name {
    uri.parse().unwrap()
}

/// It does not compress, so the wire carries all of it.
pub(crate) fn noise(len: usize) -> Vec<u8> {
    let mut content = vec![0; len];
    blake3::Hasher::new().finalize_xof().fill(&mut content);
    content
}

pub(crate) fn publish(uri: &str, len: usize, signer: &Signer) -> Publication {
    publish_bytes(uri, noise(len), signer)
}

pub(crate) fn publish_bytes(uri: &str, content: Vec<u8>, signer: &Signer) -> Publication {
    let content = content.into();
    Publication::sign_bytes(content, &name(uri).with_version(1), signer, &Default::default())
        .unwrap()
}

/// The far end of every wire.
pub(crate) struct Server(Node);

impl Server {
    /// Serves `/lab/f`, of `len` bytes.
    pub(crate) async fn of_file(len: usize) -> Self {
        Self::of([publish("/lab/f", len, &ROOT)]).await
    }

    pub(crate) async fn of(publications: impl IntoIterator<Item = Publication>) -> Self {
        // The wires and the link service draw on this thread's generator.
        fastrand::seed(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
        let node = Node::spawn(NodeConfig::embedded());
        let server = Producer::new(publications).unwrap().start(node.face()).await.unwrap();
        tokio::spawn(server.run(drop));
        Self(node)
    }

    /// Serves `/lab`, and gives `tamper` each answer. That says what to send, and after how long.
    pub(crate) async fn tampering(
        publication: Publication,
        mut tamper: impl FnMut(Frame) -> Option<(Frame, Duration)> + Send + 'static,
    ) -> Self {
        let server = Self::of([]).await;
        let (mut face, mut producer) = (server.0.face(), Producer::new([publication]).unwrap());
        face.register(&name("/lab")).await.unwrap();
        tokio::spawn(async move {
            let (mut frames, mut delayed) = (Vec::new(), JoinSet::new());
            loop {
                tokio::select! {
                    _ = face.event(&mut frames) => {}
                    Some(Ok(frame)) = delayed.join_next() => face.send(frame),
                }
                producer.answer(&std::mem::take(&mut frames), |frame| match tamper(frame) {
                    Some((frame, Duration::ZERO)) => face.send(frame),
                    Some((frame, delay)) => {
                        delayed.spawn(async move {
                            tokio::time::sleep(delay).await;
                            frame
                        });
                    }
                    None => {}
                });
                face.flush().await;
            }
        });
        server
    }

    /// A face that leads straight here over `wire`.
    pub(crate) async fn face(&self, wire: &Wire) -> Face {
        let (near, far) = wire.connect();
        self.0.attach(far).await.unwrap();
        Face::over(near)
    }

    /// A forwarder with a content store, whose route leads here over `wire`.
    pub(crate) async fn cache(&self, wire: &Wire) -> Node {
        let (near, far) = wire.connect();
        self.0.attach(far).await.unwrap();
        let cache = Node::spawn(NodeConfig::default());
        let upstream = cache.attach(near).await.unwrap();
        cache.add_face_route(&name("/lab"), upstream, 0).await.unwrap();
        cache
    }
}

pub(crate) fn client(faces: impl IntoIterator<Item = Face>) -> Client {
    client_with(faces, ConsumerOptions::default())
}

/// With `TRACE` in the environment, the client prints its trace.
pub(crate) fn client_with(
    faces: impl IntoIterator<Item = Face>,
    mut options: ConsumerOptions,
) -> Client {
    if std::env::var_os("TRACE").is_some() {
        options.trace.get_or_insert(Trace::new(|sample| println!("{sample:?}")));
    }
    options.memory = ndnseal_transfer::Memory::temporary();
    Client::new(faces, Trust::new([ROOT.certificate().clone()]), options).unwrap()
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) stats: FetchStats,
    /// When each segment came, since the open began.
    arrivals: Vec<Duration>,
}

/// Opens `uri` and fetches all of it.
pub(crate) async fn fetch(client: Client, uri: &str) -> Result<Outcome, Error> {
    let start = Instant::now();
    let manifest = client.open(&name(uri)).await?;
    let segments: Vec<_> = (0..manifest.segmentation().segments()).collect();
    let mut arrivals = Vec::new();
    let stats = client.fetch(&manifest, segments, |_| arrivals.push(start.elapsed())).await?;
    Ok(Outcome { stats, arrivals })
}

/// Fetches a file of `len` bytes straight from its server. Also returns the bytes that the wire
/// carried for each byte of content, of which headers make about 1.07.
pub(crate) async fn fetch_over(shape: Shape, len: usize) -> (Outcome, f64) {
    let server = Server::of_file(len).await;
    let wire = Wire::new(shape);
    let outcome = fetch(client([server.face(&wire).await]), "/lab/f").await.unwrap();
    let cost = wire.carried() as f64 / len as f64;
    let offered = wire.offered() as f64 / len as f64;
    println!("{shape:?}: {outcome}; for each byte {offered:.3} sent, {cost:.3} carried");
    (outcome, cost)
}

impl Outcome {
    pub(crate) fn elapsed(&self) -> Duration {
        self.arrivals[self.arrivals.len() - 1]
    }

    /// Mbit/s of content, from the first Interest of the open.
    pub(crate) fn goodput(&self) -> f64 {
        self.goodput_between(Duration::ZERO, self.elapsed())
    }

    /// Mbit/s of content after the first second and before the last 1%, which is what a file much
    /// longer than a test's would get.
    pub(crate) fn sustained_goodput(&self) -> f64 {
        self.goodput_between(Duration::from_secs(1), self.arrivals[self.arrivals.len() * 99 / 100])
    }

    /// The longest wait between two segments.
    pub(crate) fn longest_stall(&self) -> Duration {
        self.arrivals.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or_default()
    }

    pub(crate) fn goodput_between(&self, from: Duration, to: Duration) -> f64 {
        let segments = self.arrivals.iter().filter(|at| (from..=to).contains(at)).count();
        (segments * SEGMENT * 8) as f64 / to.saturating_sub(from).as_secs_f64() / 1e6
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:.2} Mbit/s ({:.2} sustained) in {:.2?}, {} retransmissions, limited by {}",
            self.goodput(),
            self.sustained_goodput(),
            self.elapsed(),
            self.stats.retransmissions,
            self.stats.limit
        )
    }
}
