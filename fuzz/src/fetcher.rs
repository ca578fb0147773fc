//! The fetcher, with sources that lose, reorder, repeat, refuse, forge and disconnect.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ndnseal_packet::{Data, Frame, Interest, NackReason, Packet};
use ndnseal_proto::Error;
use ndnseal_proto::fetch::{FetchOptions, Fetcher};
use ndnseal_security::{Proof, Scheme, VerifiedManifest};

use crate::fixture::{PUBLISHER, Published, options, pattern, tamper};
use crate::script::{Script, random_scripts};

/// Past the cache, a segment of 1 KiB comes in one piece and one of 8 KiB in two.
static PUBLICATIONS: LazyLock<[(Published, VerifiedManifest); 3]> = LazyLock::new(|| {
    [
        (Scheme::Blake3Merkle, 1024, 40),
        (Scheme::Blake3Merkle, 8192, 5),
        (Scheme::PerSegment, 1024, 2),
    ]
    .map(|(scheme, size, count)| {
        let (content, options) = (pattern(size * count - 9), options(scheme, size, Proof::Full));
        let published = Published::new("/a/b/v=1", &content, &PUBLISHER, &options);
        let verified = published.verified();
        (published, verified)
    })
});

struct Fetch {
    fetcher: Fetcher,
    published: &'static Published,
    now: Instant,
    window: usize,
    /// Interests that have not been answered, each with its source.
    waiting: Vec<(usize, Interest)>,
    arrived: Vec<bool>,
    held: usize,
}

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    let (published, manifest) = script.pick(&*PUBLICATIONS);
    let (sources, count) = (1 + script.below(3), published.segments.len());
    let window = 1 + script.below(32);
    let options = FetchOptions { window, timeout: Duration::MAX, ..Default::default() };
    let mut fetch = Fetch {
        fetcher: Fetcher::new(manifest, sources, &options, 1),
        published,
        now: Instant::now(),
        window: options.window,
        waiting: Vec::new(),
        arrived: vec![false; count],
        held: 0,
    };
    fetch.fetcher.want((0..count as u64 + 1).rev());
    let mut forgeries = 0;
    while !script.is_empty() {
        fetch.transmit();
        match fetch.misbehave(&mut script, sources, &mut forgeries) {
            Ok(()) => fetch.collect(),
            Err(Error::NoGenuineCopy(..)) => return assert!(forgeries >= 12),
            Err(error) => panic!("{error}"),
        }
    }

    // From here on one source is honest and the others are silent.
    fetch.waiting.clear();
    fetch.fetcher.handle_connection(0, true);
    for _ in 0..100 * count {
        fetch.release();
        fetch.transmit();
        let asked = fetch.waiting.drain(..).filter(|(source, _)| *source == 0);
        let frames: Vec<Frame> =
            asked.filter_map(|(_, interest)| Some(published.answer(&interest)?.into())).collect();
        if frames.is_empty() && !fetch.arrived.contains(&false) {
            return assert_eq!(fetch.fetcher.stats().segments_fetched, count as u64);
        } else if frames.is_empty() {
            fetch.now = fetch.now.max(fetch.fetcher.poll_timeout(fetch.now).expect("a timer runs"));
            fetch.fetcher.handle_timeout(fetch.now).unwrap();
        } else if let Err(error) = fetch.fetcher.handle_frames(fetch.now, 0, frames) {
            // A forged piece can spoil the honest one that completes it.
            return assert!(forgeries >= 12, "{error}");
        }
        fetch.collect();
    }
    panic!("the fetch does not finish: {:?}", fetch.fetcher);
}

impl Fetch {
    fn misbehave(
        &mut self,
        script: &mut Script,
        sources: usize,
        forgeries: &mut u32,
    ) -> Result<(), Error> {
        let action = script.below(12);
        match action {
            8 => {
                self.now += Duration::from_millis(1 << script.below(13));
                return self.fetcher.handle_timeout(self.now);
            }
            9 => self.fetcher.handle_connection(script.below(sources), script.flag()),
            10 => self.release(),
            11 => {
                let unasked = script.pick(&self.published.segments).clone();
                return self.fetcher.handle_frames(
                    self.now,
                    script.below(sources),
                    [unasked.into()],
                );
            }
            _ => {}
        }
        if action >= 8 || self.waiting.is_empty() {
            return Ok(());
        }
        let (source, interest) = self.waiting.remove(script.below(self.waiting.len()));
        let honest = self.published.answer(&interest).map(Frame::from);
        let nack = |reason| vec![Packet::Nack(interest.clone(), reason).into()];
        let mut frames = match (action, honest) {
            (0 | 1, Some(frame)) => vec![frame; action + 1],
            (2, Some(Frame { packet: Packet::Data(data), .. })) => {
                *forgeries += 1;
                tamper(script, &data).map(Frame::from).into_iter().collect()
            }
            (3 | 4, _) => {
                *forgeries += 1;
                let other = script.pick(&self.published.segments).wire();
                let forged = Data::builder(interest.name().clone()).content(other);
                vec![forged.final_segment(script.below(3) as u64).digest().into()]
            }
            (5, _) => nack(NackReason::CONGESTION),
            (6, _) => nack(NackReason::NO_ROUTE),
            _ => Vec::new(),
        };
        frames.iter_mut().for_each(|frame| frame.congestion_mark = action == 1);
        self.fetcher.handle_frames(self.now, source, frames)
    }

    fn transmit(&mut self) {
        let before = self.waiting.len();
        self.fetcher.poll_transmit(self.now, |source, it| self.waiting.push((source, it)));
        // A forged first piece can announce ten more.
        assert!(self.waiting.len() - before <= self.window + 10);
    }

    fn collect(&mut self) {
        for segment in self.fetcher.poll_verified() {
            let index = segment.index() as usize;
            assert_eq!(segment.to_packet(), self.published.segments[index]);
            assert!(!std::mem::replace(&mut self.arrived[index], true), "{index} came twice");
            self.held += 1;
        }
        assert!(self.held <= self.window);
    }

    fn release(&mut self) {
        self.fetcher.release(std::mem::take(&mut self.held));
    }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    random_scripts(48, 160)
}
