//! From Interests to their answers, with no socket and no clock.

use ndnseal_packet::{Frame, Interest, Name, Packet};
use ndnseal_security::{Manifest, PublicationName, Role};
use tokio::sync::mpsc::UnboundedSender;

use super::catalog::{Catalog, Found, Part, key};
use super::held::Held;
use super::reads::Reads;
use super::request::{Request, Sender};
use crate::publish::publication::{BATCH, Scratch};
use crate::storage::Wait;
use crate::{Error, Publication};

/// The publications, and the Interests that wait for a disk or for a checkpoint.
#[derive(Debug)]
pub(super) struct Responder {
    pub(super) catalog: Catalog,
    pub(super) reads: Reads,
    /// The publications that have been removed because they failed, and why.
    pub(super) withdrawn: Vec<(Publication, Error)>,
    held: Held,
    /// Where streams send news of the checkpoints that Interests are held for.
    listener: UnboundedSender<PublicationName>,
    /// The manifest of the segment served last, which is nearly always that of the next.
    current: Option<(Publication, Manifest)>,
    scratch: Scratch,
}

impl Responder {
    /// What arrives through `listener` is for [`release`](Self::release).
    pub(super) fn new(listener: UnboundedSender<PublicationName>) -> Self {
        Self {
            catalog: Catalog::default(),
            reads: Reads::default(),
            withdrawn: Vec::new(),
            held: Held::default(),
            listener,
            current: None,
            scratch: Scratch::default(),
        }
    }

    pub(super) fn remove(&mut self, name: &PublicationName) -> Option<Publication> {
        self.current = None;
        self.held.release(name, u64::MAX);
        self.catalog.remove(&key(name))
    }

    /// Removes `publication` because of `error`, unless it is gone already.
    pub(super) fn withdraw(&mut self, publication: Publication, error: Error) {
        if self.catalog.contains(&publication) {
            self.remove(publication.seal().manifest().name());
            self.withdrawn.push((publication, error));
        }
    }

    /// The held Interests that can be answered now that `stream` has a new checkpoint.
    pub(super) fn release(&mut self, stream: &PublicationName) -> Vec<Frame> {
        let Some(publication) = self.catalog.get(stream) else { return Vec::new() };
        let manifest = publication.seal().manifest();
        let latest = manifest.name().checkpoint().unwrap_or(0);
        let frames = self.held.release(stream, latest);
        if manifest.checkpoint().is_none_or(|checkpoint| checkpoint.end) {
            // The signed end tells followers that no more will come.
            self.held.release(stream, u64::MAX);
        } else if self.held.has_any(stream) {
            self.listen(publication, latest);
        }
        frames
    }

    /// Hands `send` the answers to `frames`. What would take more than `wait` goes to the reads.
    pub(super) fn answer(&mut self, mut frames: &[Frame], wait: Wait, mut send: impl FnMut(Frame)) {
        while let Some(frame) = frames.first() {
            let mut count = 1;
            if let Packet::Interest(interest) = &frame.packet {
                let found = self
                    .segments_at(frames, interest.name())
                    .or_else(|| self.sort_out(interest, Sender::of(frame), &mut send));
                if let Some((publication, request)) = found {
                    count = request.len();
                    self.perform(publication, request, wait, &mut send);
                }
            }
            frames = &frames[count..];
        }
    }

    /// The Interests for segments of one manifest that `frames` starts with, the first for `name`.
    fn segments_at(&mut self, frames: &[Frame], name: &Name) -> Option<(Publication, Request)> {
        if self.current.as_ref().is_none_or(|(_, it)| it.name().segment_index(name).is_none()) {
            let Role::Segment(name, _) = Role::of(name) else { return None };
            let publication = self.catalog.get(&name)?;
            let manifest = publication.seal().find(&name, Wait::Never).ok()??;
            self.current = Some((publication.clone(), manifest));
        }
        let (publication, manifest) = self.current.as_ref()?;
        let index = |frame: &Frame| {
            let Packet::Interest(interest) = &frame.packet else { return None };
            let index = manifest.name().segment_index(interest.name())?;
            (index < manifest.segmentation().segments()).then_some(index)
        };
        let indices: Vec<u64> = frames.iter().take(BATCH).map_while(index).collect();
        if indices.is_empty() {
            return None;
        }
        let senders = frames[..indices.len()].iter().map(Sender::of).collect();
        let request = Request::Segments { manifest: manifest.clone(), indices, senders };
        Some((publication.clone(), request))
    }

    /// Answers `interest` or holds it, or else returns it as a request to a publication.
    fn sort_out(
        &mut self,
        interest: &Interest,
        sender: Sender,
        send: &mut impl FnMut(Frame),
    ) -> Option<(Publication, Request)> {
        let found = ndnseal_security::answer(interest, |name| match self.catalog.find(name) {
            Found::Packet(data) => Ok(data),
            Found::Part(publication, part) => Err((publication, part)),
        });
        let (publication, part) = match found {
            Ok(data) => {
                send(sender.reply_or_refuse(interest, data));
                return None;
            }
            Err(part) => part,
        };
        if let Part::Manifest(name) = &part
            && let Some(sequence) = name.checkpoint()
            && let Some(latest) = open_checkpoint(&publication)
            && sequence > latest
            && *interest.name() == name.manifest()
        {
            self.held.hold(&name.at_checkpoint(latest), sequence, sender);
            self.listen(&publication, latest);
            return None;
        }
        Some((publication, Request::Single { interest: interest.clone(), part, sender }))
    }

    fn perform(
        &mut self,
        publication: Publication,
        request: Request,
        wait: Wait,
        send: &mut impl FnMut(Frame),
    ) {
        // Consumers take a segment that is overtaken for one that is lost.
        let must_queue = wait == Wait::Never
            && matches!(request, Request::Segments { .. })
            && self.reads.is_busy_with(&publication);
        if must_queue {
            return self.reads.push(&publication, request);
        }
        match request.answer(&publication, wait, &mut self.scratch, send) {
            Ok(()) => {}
            Err(_) if wait == Wait::Never => self.reads.push(&publication, request),
            Err(error) => self.withdraw(publication, error),
        }
    }

    fn listen(&self, publication: &Publication, latest: u64) {
        if let Some(stream) = publication.seal().as_stream() {
            stream.notify(latest, &self.listener);
        }
    }
}

/// The number of the latest checkpoint, if `publication` is a stream that has not ended.
fn open_checkpoint(publication: &Publication) -> Option<u64> {
    let latest = publication.seal().manifest();
    if latest.checkpoint()?.end { None } else { latest.name().checkpoint() }
}
