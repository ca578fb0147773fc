//! Interests whose answers may have to be read from a disk, in a form that can wait for a thread.

use bytes::Bytes;
use ndnseal_content::EncodeBuffers;
use ndnseal_content::reader::Wait;
use ndnseal_format::run::PieceId;
use ndnseal_packet::{Data, Frame, Interest, Packet};
use ndnseal_proto::responder::{Part, PartKind, ReplyPath, VersionKey, key_of};
use ndnseal_security::Manifest;

use super::runs::RunCache;
use crate::{Error, Publication};

#[derive(Debug)]
pub(super) enum PendingRequest {
    /// Plain Interests for segments of an open version, which are read and hashed together.
    Segments { manifest: Manifest, indices: Vec<u64>, paths: Vec<ReplyPath> },
    /// Any other Interest. It has no part until its name has been looked up in the repository.
    Single { interest: Interest, part: Option<Part>, path: ReplyPath },
}

impl PendingRequest {
    /// The version that is to answer, if that is known.
    pub(super) fn version(&self) -> Option<VersionKey> {
        match self {
            Self::Segments { manifest, .. } => Some(key_of(manifest.name())),
            Self::Single { part, .. } => Some(key_of(&part.as_ref()?.name)),
        }
    }

    /// The piece of a run that it is for, if it is for one.
    pub(super) fn piece(&self) -> Option<&PieceId> {
        match self {
            Self::Single { part: Some(Part { kind: PartKind::Run(id), .. }), .. } => Some(id),
            _ => None,
        }
    }

    /// The number of Interests.
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Segments { indices, .. } => indices.len(),
            Self::Single { .. } => 1,
        }
    }

    /// About the memory that it takes once it is [detached](Self::detach).
    pub(super) fn size(&self) -> usize {
        let owned = match self {
            Self::Segments { indices, .. } => indices.len() * (size_of::<u64>() + ReplyPath::SIZE),
            // The part holds the name twice more, and it may have a queue of its own.
            Self::Single { interest, .. } => 4 * interest.wire().len() + size_of::<Self>(),
        };
        size_of::<Self>() + owned
    }

    /// Copies what it shares with the buffer that it was received in, so that the buffer can go.
    pub(super) fn detach(&mut self) {
        match self {
            Self::Segments { paths, .. } => paths.iter_mut().for_each(ReplyPath::detach),
            Self::Single { interest, path, .. } => {
                let wire = Bytes::copy_from_slice(interest.wire());
                *interest = Interest::decode(wire).expect("it was decoded before");
                path.detach();
            }
        }
    }

    /// Hands `send` an answer for each Interest, or fails and sends nothing.
    pub(super) fn answer(
        &self,
        publication: &Publication,
        runs: &RunCache,
        wait: Wait,
        scratch: &mut EncodeBuffers,
        send: &mut dyn FnMut(Frame),
    ) -> Result<(), Error> {
        match self {
            Self::Segments { manifest, indices, paths } => {
                let packets = publication.encode(manifest, indices, wait, scratch)?;
                runs.note_segments(manifest, indices);
                for (path, data) in paths.iter().zip(packets) {
                    send(path.reply(Packet::Data(data)));
                }
            }
            Self::Single { interest, part: Some(part), path } => {
                let find = |_: &_| packet(publication, part, runs, wait, scratch);
                send(path.reply_or_refuse(interest, ndnseal_security::answer(interest, find)?));
            }
            Self::Single { part: None, .. } => self.refuse(send),
        }
        Ok(())
    }

    /// After damage was met: answers the Interests for the segments that are sound.
    pub(super) fn answer_sound(
        self,
        publication: &Publication,
        runs: &RunCache,
        scratch: &mut EncodeBuffers,
        send: &mut dyn FnMut(Frame),
    ) {
        let Self::Segments { manifest, indices, paths } = self else { return self.refuse(send) };
        let asked = indices.into_iter().zip(paths);
        let (indices, paths): (Vec<_>, _) =
            asked.filter(|(index, _)| publication.is_sound(&manifest, *index, scratch)).unzip();
        if !indices.is_empty() {
            // The failure is known already.
            let sound = Self::Segments { manifest, indices, paths };
            let _ = sound.answer(publication, runs, Wait::Allowed, scratch, send);
        }
    }

    /// Hands `send` a Nack. Segments get none, since their Interests are not kept.
    pub(super) fn refuse(&self, send: &mut dyn FnMut(Frame)) {
        if let Self::Single { interest, path, .. } = self {
            send(path.reply_or_refuse(interest, None));
        }
    }
}

fn packet(
    publication: &Publication,
    part: &Part,
    runs: &RunCache,
    wait: Wait,
    scratch: &mut EncodeBuffers,
) -> Result<Option<Data>, Error> {
    let Some(manifest) = publication.seal().find(&part.name, wait)? else { return Ok(None) };
    match part.kind {
        PartKind::Checkpoint => Ok(Some(manifest.packet().clone())),
        PartKind::Segment(index) if index < manifest.segmentation().segments() => {
            Ok(publication.encode(&manifest, &[index], wait, scratch)?.pop())
        }
        PartKind::Segment(_) => Ok(None),
        PartKind::Run(ref id) => runs.answer(publication, &manifest, id, wait, scratch).map(Some),
        PartKind::Delta(ref asked) => {
            let (request, name) = &**asked;
            let answer = publication.delta(&manifest, request, wait, scratch)?;
            Ok(answer.map(|answer| Data::builder(name.clone()).content(&answer).digest()))
        }
    }
}
