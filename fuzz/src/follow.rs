//! A follower, against a publisher that signs two histories and a source that mixes them.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::ops::Range;
use std::pin::pin;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::FutureExt;
use ndnseal_packet::Name;
use ndnseal_proto::fetch::FetchStats;
use ndnseal_proto::follow::{Follower, Join, OrderedSegments, StreamOutput, StreamSource};
use ndnseal_proto::{Error, Instant};
use ndnseal_security::{
    GrowingTree, Proof, PublicationName, Run, Scheme, StreamSigner, VerifiedManifest,
    VerifiedSegment,
};

use crate::fixture::{PUBLISHER, name, now, options, pattern, trust};
use crate::script::{Script, random_scripts};

const NAME: &str = "/a/b/log";
/// The length under each checkpoint. The last is the end.
const LENGTHS: [usize; 6] = [0, 700, 2048, 2049, 5000, 5000];
/// The first byte in which the two histories differ.
const FORK: usize = 1500;

struct History {
    content: Vec<u8>,
    checkpoints: Vec<(VerifiedManifest, Vec<VerifiedSegment>)>,
}

static HISTORIES: LazyLock<[History; 2]> = LazyLock::new(|| [0, 1].map(History::new));

/// The output is always the start of one history, and after a success all of the one that ended.
pub(crate) fn check(input: &[u8]) {
    let script = RefCell::new(Script::new(&input[..input.len().min(256)]));
    let source = ScriptedSource { script, clock: Cell::new(Instant::now()) };
    let max_idle = source.script.borrow_mut().flag().then_some(Duration::from_secs(5));
    let mut output = Output(Vec::new());
    let outcome = {
        let mut follow = pin!(async {
            let opened = source.open(name(NAME), None).await?;
            let follower = Follower::join(&source, &name(NAME), opened, Join::Start).await?;
            follower.run(&source, &mut output, max_idle).await
        });
        (0..1000).find_map(|_| follow.as_mut().now_or_never()).expect("it never hangs")
    };
    assert!(HISTORIES.iter().any(|history| history.content.starts_with(&output.0)));
    if let Ok((end, _)) = outcome {
        assert!(end.checkpoint().unwrap().end && blake3::hash(&output.0) == *end.root());
    }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    [vec![0; 64]].into_iter().chain(random_scripts(32, 64)).collect()
}

impl History {
    fn new(difference: u8) -> Self {
        let mut content = pattern(5000);
        content[FORK] ^= difference;
        let options = options(Scheme::Blake3Merkle, 1024, Proof::Cap);
        let stream = PublicationName::new(name(NAME), 1).unwrap();
        let signer = StreamSigner::new(stream, PUBLISHER.clone(), &options, now()).unwrap();
        let mut checkpoints: Vec<(VerifiedManifest, _)> = Vec::new();
        for (number, len) in (1..).zip(LENGTHS) {
            let mut leaves = Vec::new();
            signer.segmentation(len as u64).unwrap().leaves(0, &content[..len], &mut leaves);
            let last_leaf = leaves.pop().unwrap();
            let mut tree = GrowingTree::new(Scheme::Blake3Merkle.tree_hash());
            leaves.into_iter().for_each(|leaf| tree.push(leaf));
            let previous = checkpoints.last().map(|(previous, _)| &**previous);
            let signed =
                signer.sign(previous, len as u64, &tree, last_leaf, number == LENGTHS.len());
            let manifest = trust().verify(&signed.unwrap(), PUBLISHER.chain(), &[], now()).unwrap();

            let mut run = Run { content: content[..len].to_vec().into(), ..Run::default() };
            for index in 0..manifest.segmentation().segments() {
                run.proofs.push_with(|out| manifest.put_stream_proof(&tree, index, out));
            }
            let segments = manifest.verifier().verify_run(run).into_iter().map(Result::unwrap);
            checkpoints.push((manifest, segments.collect()));
        }
        Self { content, checkpoints }
    }
}

/// Takes each answer from the script, and fails once that is used up. Sleeping moves its clock.
struct ScriptedSource<'a> {
    script: RefCell<Script<'a>>,
    clock: Cell<Instant>,
}

impl StreamSource for ScriptedSource<'_> {
    type Segments = Segments;

    async fn open(&self, name: Name, _: Option<Duration>) -> Result<VerifiedManifest, Error> {
        let is_over = self.script.borrow().is_empty();
        let choice = usize::from(self.script.borrow_mut().byte());
        let asked = PublicationName::parse(&name).and_then(|name| name.checkpoint());
        if asked.is_some() && choice % 4 == 1 {
            return pending().await;
        }
        let number = asked.map_or(choice / 16 % LENGTHS.len(), |number| number as usize);
        let found = HISTORIES[choice / 8 % 2].checkpoints.get(number);
        let found = found.filter(|_| !is_over && choice % 8 != 7);
        found.map(|(manifest, _)| manifest.clone()).ok_or(Error::NotServed(name))
    }

    fn fetch_in_order(&self, manifest: &VerifiedManifest, segments: Range<u64>) -> Segments {
        let mut all = HISTORIES.iter().flat_map(|history| &history.checkpoints);
        let (_, held) = all.find(|(it, _)| it.packet() == manifest.packet()).unwrap();
        Segments(held[segments.start as usize..segments.end as usize].iter())
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(15)
    }

    async fn sleep(&self, duration: Duration) {
        self.clock.set(self.clock.get() + duration);
    }

    fn now(&self) -> Instant {
        self.clock.get()
    }
}

struct Segments(std::slice::Iter<'static, VerifiedSegment>);

impl OrderedSegments for Segments {
    async fn next_run(&mut self) -> Result<Option<Vec<VerifiedSegment>>, Error> {
        Ok(self.0.next().map(|segment| vec![segment.clone()]))
    }

    fn stats(&self) -> FetchStats {
        FetchStats::default()
    }
}

struct Output(Vec<u8>);

impl StreamOutput for Output {
    type Error = Error;

    async fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}
