//! Sources that are written outside the crates, alone and mixed, on the paused clock.

use std::future::pending;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, SystemTime};

use ndnseal_format::seal::Head;
use ndnseal_proto::source::{
    Batch, CatalogRequest, ReadRequest, ResolveRequest, Source, async_trait,
};
use ndnseal_proto::{Error, SourceError};
use ndnseal_security::{Plan, PublicationName, Run, SignOptions, Tree};
use ndnseal_store::{MemoryStore, RepositorySource};
use ndnseal_transfer::{
    Algorithm, Bytes, Client, ConsumerOptions, Fault, FetchStats, Memory, Name, Node, NodeConfig,
    PrivateKey, Producer, Progress, Publication, Repository, Signer, Trust, VerifiedManifest,
};
use tokio::time::{Instant, sleep};

const SEGMENT: usize = 8192;
const SEGMENTS: u64 = 1000;
const MILLISECOND: Duration = Duration::from_millis(1);

static SIGNER: LazyLock<Signer> = LazyLock::new(|| {
    let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
    Signer::self_signed(key, &name("/a"), SystemTime::now().into(), Duration::from_secs(86_400))
        .unwrap()
});
static CONTENT: LazyLock<Bytes> = LazyLock::new(|| {
    (0..SEGMENTS).map(|index| [index as u8; SEGMENT]).collect::<Vec<_>>().concat().into()
});

#[derive(Clone, Copy, Debug, PartialEq)]
enum Behaviour {
    /// Takes this long for each batch of 16 segments.
    Honest(Duration),
    Forges,
    Silent,
    Lacks,
    /// Fails this many reads, and is then honest.
    Busy(usize),
}

/// Holds one version of `/a/f` in memory.
#[derive(Debug)]
struct Custom {
    head: Head,
    tree: Tree,
    behaviour: Behaviour,
    /// How long it takes to resolve.
    delay: Duration,
    reads: Mutex<Vec<Range<u64>>>,
}

impl Custom {
    fn new(behaviour: Behaviour) -> Arc<Self> {
        Self::of_version(1, behaviour, Duration::ZERO)
    }

    fn of_version(version: u64, behaviour: Behaviour, delay: Duration) -> Arc<Self> {
        let (name, options) =
            (PublicationName::new(name("/a/f"), version).unwrap(), SignOptions::default());
        let plan =
            Plan::new(name, CONTENT.len() as u64, &SIGNER, &options, SystemTime::now().into())
                .unwrap();
        let mut leaves = Vec::new();
        plan.segmentation().leaves(0, &CONTENT, &mut leaves);
        let tree = Tree::new(options.scheme.tree_hash(), leaves);
        let manifest = plan.sign(&tree).unwrap();
        let pages = (0..manifest.page_count()).filter_map(|it| manifest.page(&tree, it)).collect();
        let head = Head { pages, manifest, chain: Vec::new() };
        Arc::new(Self { head, tree, behaviour, delay, reads: Mutex::default() })
    }

    fn run(&self, segments: Range<u64>) -> Run {
        let content =
            CONTENT.slice(segments.start as usize * SEGMENT..segments.end as usize * SEGMENT);
        let mut run = Run { first: segments.start, content, ..Run::default() };
        for index in segments {
            run.proofs.push_with(|out| self.head.manifest.put_proof(&self.tree, index, out));
        }
        if self.behaviour == Behaviour::Forges {
            run.content = b"forgery!".repeat(run.content.len() / 8).into();
        }
        run
    }

    fn segments_asked(&self) -> u64 {
        self.reads.lock().unwrap().iter().map(|range| range.end - range.start).sum()
    }
}

#[async_trait]
impl Source for Custom {
    async fn resolve(&self, request: &ResolveRequest) -> Result<VerifiedManifest, Error> {
        sleep(self.delay).await;
        request.verify(&self.head)
    }

    async fn catalog(&self, _: &CatalogRequest) -> Result<Vec<PublicationName>, Error> {
        Ok(vec![self.head.manifest.name().clone()])
    }

    async fn read(
        &self,
        request: &ReadRequest,
        deliver: &mut (dyn FnMut(Batch) + Send),
    ) -> Result<(), Error> {
        self.reads.lock().unwrap().push(request.segments.clone());
        let reads = self.reads.lock().unwrap().len();
        let pause = match self.behaviour {
            Behaviour::Honest(pause) => pause,
            Behaviour::Silent => pending().await,
            Behaviour::Lacks => return Err(Error::NotServed(name("/a/f"))),
            Behaviour::Busy(failures) if reads <= failures => {
                return Err(SourceError::new(Fault::Network, "the tape is busy")
                    .transient()
                    .into());
            }
            Behaviour::Busy(_) | Behaviour::Forges => MILLISECOND,
        };
        for first in request.segments.clone().step_by(16) {
            sleep(pause).await;
            deliver(Batch::Unverified(self.run(first..request.segments.end.min(first + 16))));
        }
        Ok(())
    }
}

fn name(uri: &str) -> Name {
    uri.parse().unwrap()
}

fn options() -> ConsumerOptions {
    let mut options = ConsumerOptions::default();
    options.memory = Memory::temporary();
    options
}

fn trust() -> Trust {
    Trust::new([SIGNER.certificate().clone()])
}

fn client(sources: &[&Arc<Custom>], options: ConsumerOptions) -> Client {
    let sources = sources.iter().map(|&source| source.clone() as Arc<dyn Source>);
    Client::from_sources([], sources, trust(), options).unwrap()
}

/// Fetches all of `/a/f`, and checks that each segment comes once and is right.
async fn fetch(client: &Client) -> Result<FetchStats, ndnseal_transfer::Error> {
    let manifest = client.open(&name("/a/f")).await?;
    let mut indices = Vec::new();
    let take = |segment: ndnseal_transfer::VerifiedSegment| {
        assert!(segment.content() == [segment.index() as u8; SEGMENT]);
        indices.push(segment.index());
    };
    let stats = client.fetch(&manifest, 0..SEGMENTS, take).await?;
    indices.sort_unstable();
    assert!(indices.into_iter().eq(0..SEGMENTS));
    Ok(stats)
}

#[tokio::test(start_paused = true)]
async fn one_source_is_asked_for_long_ranges_and_for_no_segment_twice() {
    let source = Custom::new(Behaviour::Honest(MILLISECOND));
    let client = client(&[&source], options());
    assert_eq!(fetch(&client).await.unwrap().segments_fetched, SEGMENTS);
    assert_eq!(source.segments_asked(), SEGMENTS);
    assert!(source.reads.lock().unwrap().iter().all(|range| range.end - range.start >= 128));
    assert_eq!(client.catalog(&name("/a")).await.unwrap().len(), 1);
    assert_eq!(client.versions(&name("/a")).await.unwrap(), []);
    assert!(client.open(&name("/a/g")).await.is_err_and(|it| it.fault() == Fault::Verification));
}

#[tokio::test(start_paused = true)]
async fn a_bad_or_slow_source_costs_a_good_one_little_time() {
    use Behaviour::{Busy, Forges, Honest, Lacks, Silent};
    for behaviour in [Forges, Silent, Lacks, Busy(usize::MAX), Honest(900 * MILLISECOND)] {
        let (bad, good) = (Custom::new(behaviour), Custom::new(Honest(MILLISECOND)));
        for sources in [[&bad, &good], [&good, &bad]] {
            let began = Instant::now();
            let stats = fetch(&client(&sources, options())).await.unwrap();
            assert!(began.elapsed() < 2000 * MILLISECOND, "{behaviour:?}: {:?}", began.elapsed());
            assert_eq!(stats.segments_rejected > 0, behaviour == Forges);
        }
        assert!(bad.segments_asked() > 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_source_is_left_in_time_however_short_the_timeout() {
    let (silent, good) =
        (Custom::new(Behaviour::Silent), Custom::new(Behaviour::Honest(MILLISECOND)));
    for timeout in [100, 1000, 1001, 5000] {
        let mut options = options();
        options.timeout = timeout * MILLISECOND;
        let client = client(&[&silent, &good], options);
        let manifest = client.open(&name("/a/f")).await.unwrap();
        assert_eq!(client.fetch(&manifest, 0..1, drop).await.unwrap().segments_fetched, 1);
    }
    assert_eq!(silent.segments_asked(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_recovers_is_used_again() {
    let (busy, slow) =
        (Custom::new(Behaviour::Busy(3)), Custom::new(Behaviour::Honest(500 * MILLISECOND)));
    let began = Instant::now();
    fetch(&client(&[&busy, &slow], options())).await.unwrap();
    assert!(began.elapsed() < 2000 * MILLISECOND, "{:?}", began.elapsed());
    fetch(&client(&[&Custom::new(Behaviour::Busy(6))], options())).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_error_of_a_lone_source_is_its_own() {
    for (behaviour, cause) in [
        (Behaviour::Forges, "no genuine copy of /a/f/v=1/seg="),
        (Behaviour::Silent, "no answer for /a/f/v=1 in 15.0s"),
        (Behaviour::Lacks, "nobody serves /a/f"),
        (Behaviour::Busy(usize::MAX), "the tape is busy"),
    ] {
        let source = Custom::new(behaviour);
        let error = fetch(&client(&[&source], options())).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert!(source.reads.lock().unwrap().len() < 200, "{behaviour:?}");
    }
    let hung = Custom::of_version(1, Behaviour::Silent, Duration::MAX);
    let outcome = client(&[&hung], options()).open(&name("/a/f")).await;
    assert!(matches!(outcome, Err(ndnseal_transfer::Error::Timeout(..))));
}

#[tokio::test(start_paused = true)]
async fn the_highest_version_wins_if_its_source_proves_it_in_time() {
    let near = Custom::new(Behaviour::Silent);
    for (seconds, expected) in [(0, 2), (3, 2), (60, 1)] {
        let far = Custom::of_version(2, Behaviour::Silent, Duration::from_secs(seconds));
        let began = Instant::now();
        let manifest = client(&[&near, &far], options()).open(&name("/a/f")).await.unwrap();
        assert_eq!(manifest.name().version(), expected);
        assert!(began.elapsed() < Duration::from_secs(6));
    }
}

#[tokio::test(start_paused = true)]
async fn the_rate_limit_and_a_small_window_hold() {
    let source = Custom::new(Behaviour::Honest(MILLISECOND));
    let mut limited = options();
    limited.rate_limit = NonZeroU64::new(SEGMENTS * SEGMENT as u64 / 40);
    let began = Instant::now();
    fetch(&client(&[&source], limited)).await.unwrap();
    assert!((39..=41).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());

    let source = Custom::new(Behaviour::Honest(MILLISECOND));
    let mut small = options();
    small.window = 10;
    fetch(&client(&[&source], small)).await.unwrap();
    assert!(source.reads.lock().unwrap().iter().all(|range| range.end - range.start <= 10));
}

#[tokio::test(start_paused = true)]
async fn a_reader_may_rest_for_longer_than_the_timeout() {
    let source = Custom::new(Behaviour::Honest(MILLISECOND));
    let mut options = options();
    options.window = 300;
    let mut reader = client(&[&source], options).reader(&name("/a/f"), ..).await.unwrap();
    for expected in CONTENT.chunks(SEGMENT) {
        assert!(reader.chunk(u64::MAX).await.unwrap() == expected);
        if expected[0] % 100 == 0 {
            sleep(Duration::from_secs(60)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_honest_source_is_enough_for_any_fetches_at_once() {
    use Behaviour::{Busy, Forges, Honest, Lacks, Silent};
    let others = [Forges, Silent, Lacks, Busy(2), Honest(700 * MILLISECOND)].map(Custom::new);
    let honest = Custom::new(Honest(3 * MILLISECOND));
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut sources: Vec<_> = others.iter().filter(|_| rng.bool()).chain([&honest]).collect();
        rng.shuffle(&mut sources);
        let mut options = options();
        options.window = [1, 40, 300, 8192][rng.usize(..4)];
        let client = client(&sources, options);
        let manifest = client.open(&name(["/a/f", "/a/f/v=1"][rng.usize(..2)])).await.unwrap();

        let mut fetches = tokio::task::JoinSet::new();
        for _ in 0..rng.usize(1..4) {
            let first = rng.u64(..SEGMENTS);
            let wanted = first..SEGMENTS.min(first + rng.u64(1..400));
            let mut order = Vec::from_iter(wanted.clone());
            match rng.u8(..3) {
                0 => order.reverse(),
                1 => rng.shuffle(&mut order),
                _ => {}
            }
            let (client, manifest) = (client.clone(), manifest.clone());
            fetches.spawn(async move {
                let mut indices = Vec::new();
                let outcome = client.fetch(&manifest, order, |it| indices.push(it.index())).await;
                indices.sort_unstable();
                assert!(
                    outcome.is_ok() && indices.into_iter().eq(wanted),
                    "seed {seed}: {outcome:?}"
                );
            });
        }
        fetches.join_all().await;
    }
}

fn publication() -> Publication {
    Publication::sign_bytes(CONTENT.clone(), &name("/a/f/v=1"), &SIGNER, &Default::default())
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn ndn_and_another_source_share_one_fetch() {
    let node = Node::spawn(NodeConfig::embedded());
    let mut producer = Producer::new([publication()]).unwrap();
    let mut face = node.face();
    face.register(&name("/a")).await.unwrap();
    tokio::spawn(async move {
        loop {
            let mut frames = Vec::new();
            face.event(&mut frames).await;
            sleep(5 * MILLISECOND).await;
            producer.answer(&frames, |frame| face.send(frame));
        }
    });
    for behaviour in [Behaviour::Honest(5 * MILLISECOND), Behaviour::Forges, Behaviour::Silent] {
        let other = Custom::new(behaviour);
        let others = [other.clone() as Arc<dyn Source>];
        let client = Client::from_sources([node.face()], others, trust(), options()).unwrap();
        assert!(fetch(&client).await.unwrap().bytes_sent > 0);
        assert!((128..SEGMENTS).contains(&other.segments_asked()), "{behaviour:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_repository_in_memory_is_fetched_from() {
    let store = Arc::new(MemoryStore::default());
    let repository = Repository::in_store(store.clone()).unwrap();
    repository.add(&[publication()], &Progress::default()).unwrap();

    let source: Arc<dyn Source> = Arc::new(RepositorySource::new(store));
    let client = Client::from_sources([], [source], trust(), options()).unwrap();
    fetch(&client).await.unwrap();
    assert!(client.traffic().bytes_received < CONTENT.len() as u64 * 101 / 100);
    assert_eq!(client.catalog(&name("/")).await.unwrap().len(), 1);
    assert!(matches!(client.open(&name("/a/g")).await, Err(ndnseal_transfer::Error::NotServed(_))));
}
