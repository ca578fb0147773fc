use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use ndnseal_net::Face;
use ndnseal_packet::{Data, Frame, Interest, NackReason, Name, Packet, tlv, types};
use ndnseal_security::{Manifest, PublicationName, Role};
use tokio::time::{MissedTickBehavior, interval};

use super::publication::{Publication, Scratch};
use crate::Error;

/// Interests answered between two writes: the packets are still in the L2 cache when they are sent.
pub(super) const BATCH: usize = 32;
/// How often sources are looked at for changes. Each segment is checked as it is served in any case.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);
/// How often Interests for a checkpoint yet to be signed are tried again, and how many are held.
const WAIT_INTERVAL: Duration = Duration::from_millis(20);
const MAX_WAITING: usize = 64;
/// ndn-cxx's value: a cached discovery answer hides a new version for no longer than this.
const DISCOVERY_FRESHNESS: Duration = Duration::from_millis(10);

/// Answers Interests for any number of publications, from their content and seals.
#[derive(Debug, Default)]
pub struct Producer {
    /// By prefix and version.
    publications: BTreeMap<(Name, u64), Publication>,
    /// The manifest of the segment served last, which is nearly always that of the next.
    current: Option<(Publication, Manifest)>,
    waiting: VecDeque<Frame>,
    withdrawn: Vec<Error>,
    scratch: Scratch,
}

impl Producer {
    /// Serves `publications`, of which no two may have one name and version.
    pub fn new(publications: impl IntoIterator<Item = Publication>) -> Result<Self, Error> {
        let mut producer = Self::default();
        for publication in publications {
            let manifest = publication.seal().manifest();
            let path = publication.path().to_owned();
            if let Some(other) = producer.publications.insert(key(manifest.name()), publication) {
                return Err(Error::Usage(format!(
                    "{:?} and {path:?} are both {}; serve one of them",
                    other.path(),
                    manifest.name()
                )));
            }
        }
        Ok(producer)
    }

    /// Registers the publications' prefixes, and the names of the certificates that a consumer may lack.
    pub async fn register(&self, face: &mut Face) -> Result<(), Error> {
        let certificates =
            self.publications.values().flat_map(|publication| publication.seal().certificates());
        let keys = certificates
            .filter(|certificate| !certificate.is_self_signed())
            .map(|certificate| certificate.key_name().clone());
        for prefix in self
            .publications
            .keys()
            .map(|(prefix, _)| prefix.clone())
            .chain(keys)
            .collect::<BTreeSet<_>>()
        {
            face.register(&prefix).await?;
        }
        Ok(())
    }

    /// Serves on `face` for as long as there is anything to serve.
    ///
    /// A publication whose source changes or fails is withdrawn, and `report` is told why; the last
    /// one's reason is returned instead. Reads block, so give a producer on slow disks its own thread.
    pub async fn serve(&mut self, face: &mut Face, mut report: impl FnMut(Error)) -> Error {
        let [mut watch, mut wait] = [WATCH_INTERVAL, WAIT_INTERVAL].map(interval);
        watch.set_missed_tick_behavior(MissedTickBehavior::Delay);
        wait.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // ndnd takes a Nack for an Interest, so only our own forwarder gets any.
        let nacks = face.is_in_process();
        let mut frames = Vec::new();
        while !self.publications.is_empty() {
            self.withdrawn.drain(..).for_each(&mut report);
            tokio::select! {
                biased;
                _ = watch.tick() => self.watch(),
                _ = wait.tick(), if !self.waiting.is_empty() => frames.extend(self.waiting.drain(..)),
                _ = face.event(&mut frames) => {}
            }
            for batch in frames.chunks(BATCH) {
                self.answer(batch, |frame| {
                    if nacks || !matches!(frame.packet, Packet::Nack(..)) {
                        face.send(frame);
                    }
                });
                face.flush().await;
            }
            frames.clear();
        }
        let last = self
            .withdrawn
            .pop()
            .unwrap_or_else(|| Error::Usage("there is nothing to serve".into()));
        self.withdrawn.drain(..).for_each(report);
        last
    }

    /// Hands `send` the Data, or else a Nack, for each Interest in `frames`. This is
    /// [`serve`](Self::serve) without a face.
    pub fn answer(&mut self, mut frames: &[Frame], mut send: impl FnMut(Frame)) {
        while let Some(frame) = frames.first() {
            let answered = self.answer_run(frames, &mut send);
            frames = &frames[answered.max(1)..];
            let (Packet::Interest(interest), 0) = (&frame.packet, answered) else { continue };
            match ndnseal_security::answer(interest, |name| {
                Ok::<_, std::convert::Infallible>(self.find(name))
            }) {
                Ok(Some(data)) => send(reply(frame, Packet::Data(data))),
                Ok(None) if self.is_future_checkpoint(interest.name()) => {
                    self.hold(frame, interest)
                }
                Ok(None) => {
                    send(reply(frame, Packet::Nack(interest.clone(), NackReason::NO_ROUTE)))
                }
            }
        }
    }

    /// Answers the Interests for segments of the current manifest that `frames` starts with, hashing
    /// their leaves together. Returns their number.
    fn answer_run(&mut self, frames: &[Frame], send: &mut impl FnMut(Frame)) -> usize {
        let Some((publication, manifest)) = &self.current else { return 0 };
        let index = |frame: &Frame| match &frame.packet {
            Packet::Interest(interest) => manifest
                .name()
                .segment_index(interest.name())
                .filter(|&index| index < manifest.segmentation().segments()),
            _ => None,
        };
        let segments: Vec<u64> = frames.iter().take(BATCH).map_while(index).collect();
        if segments.is_empty() {
            return 0;
        }
        let mut asked = frames.iter();
        let sent = publication.encode(manifest, &segments, &mut self.scratch, |data| {
            send(reply(asked.next().expect("one Interest for each segment"), Packet::Data(data)));
        });
        let name = key(manifest.name());
        self.or_withdraw(&name, sent);
        segments.len()
    }

    /// The packet whose name starts with `name`.
    fn find(&mut self, name: &Name) -> Option<Data> {
        match Role::of(name) {
            Role::Segment(name, index) => self.segment(&name, index),
            Role::Manifest(name) => Some(self.manifest(&name)?.1.packet().clone()),
            Role::Page(name, index) => self.manifest(&name)?.0.seal().page(index),
            Role::Discovery(prefix) => self.latest(&prefix).map(|latest| discovery_answer(&latest)),
            // Stock consumers start with CanBePrefix on a name that has no segment number.
            _ => match PublicationName::parse(name).or_else(|| self.latest(name)) {
                Some(name) => self.segment(&name, 0),
                None => self.certificate(name),
            },
        }
    }

    fn segment(&mut self, name: &PublicationName, index: u64) -> Option<Data> {
        let (publication, manifest) = self
            .manifest(name)
            .filter(|(_, manifest)| index < manifest.segmentation().segments())?;
        let mut packet = None;
        let made =
            publication.encode(&manifest, &[index], &mut self.scratch, |data| packet = Some(data));
        self.current = Some((publication, manifest));
        self.or_withdraw(&key(name), made).and(packet)
    }

    fn manifest(&mut self, name: &PublicationName) -> Option<(Publication, Manifest)> {
        let publication = self.publications.get(&key(name))?.clone();
        let manifest = self.or_withdraw(&key(name), publication.seal().find(name))??;
        Some((publication, manifest))
    }

    fn latest(&self, prefix: &Name) -> Option<PublicationName> {
        let (_, publication) = self
            .publications
            .range((prefix.clone(), 0)..=(prefix.clone(), u64::MAX))
            .next_back()?;
        Some(publication.seal().manifest().name().clone())
    }

    /// Of several certificates for one key, the one that lasts longest.
    fn certificate(&self, name: &Name) -> Option<Data> {
        let all =
            self.publications.values().flat_map(|publication| publication.seal().certificates());
        let matching = all.filter(|certificate| {
            name.starts_with(certificate.key_name()) && certificate.name().starts_with(name)
        });
        matching
            .max_by_key(|certificate| (!certificate.is_self_signed(), certificate.not_after()))
            .map(|found| found.packet().clone())
    }

    fn is_future_checkpoint(&self, name: &Name) -> bool {
        let Role::Manifest(name) = Role::of(name) else { return false };
        let latest =
            self.publications.get(&key(&name)).map(|publication| publication.seal().manifest());
        name.checkpoint().is_some()
            && latest
                .is_some_and(|latest| latest.checkpoint().is_some_and(|checkpoint| !checkpoint.end))
    }

    fn hold(&mut self, frame: &Frame, interest: &Interest) {
        self.waiting.retain(|held| match &held.packet {
            Packet::Interest(held) => held.name() != interest.name(),
            _ => true,
        });
        if self.waiting.len() == MAX_WAITING {
            self.waiting.pop_front();
        }
        // A copy, so that the buffer it was read into is not kept.
        let mut wire = Vec::new();
        frame.encode(&mut wire);
        self.waiting.extend(Frame::decode(wire.into()).ok().flatten());
    }

    fn watch(&mut self) {
        let verdicts: Vec<_> = self
            .publications
            .iter()
            .map(|(name, publication)| (name.clone(), publication.check_unchanged()))
            .collect();
        for (name, verdict) in verdicts {
            self.or_withdraw(&name, verdict);
        }
    }

    fn or_withdraw<T>(&mut self, name: &(Name, u64), result: Result<T, Error>) -> Option<T> {
        result
            .map_err(|error| {
                self.publications.remove(name);
                self.current = None;
                self.withdrawn.push(error);
            })
            .ok()
    }
}

fn key(name: &PublicationName) -> (Name, u64) {
    (name.prefix().clone(), name.version())
}

fn reply(request: &Frame, packet: Packet) -> Frame {
    let mut frame = Frame::from(packet);
    frame.pit_token.clone_from(&request.pit_token);
    // A mark on the Interest's way here is for the consumer, too.
    frame.congestion_mark = request.congestion_mark;
    frame
}

/// The metadata packet that stock tools expect. It is a hint, and has a digest for a signature.
fn discovery_answer(latest: &PublicationName) -> Data {
    let mut content = Vec::new();
    tlv::put(&mut content, types::NAME, latest.as_name().value());
    let version = latest.version().wrapping_add(latest.checkpoint().unwrap_or(0));
    let name = PublicationName::discovery(latest.prefix()).with_version(version).with_segment(0);
    Data::builder(name).freshness(DISCOVERY_FRESHNESS).final_segment(0).content(&content).digest()
}
