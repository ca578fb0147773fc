//! The sink that gives a download to a repository's writer, and fills the gaps with what is held.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ndnseal_content::reader::len;
use ndnseal_files::Context;
use ndnseal_format::RangeSet;
use ndnseal_format::seal::SignatureTable;
use ndnseal_security::Fault;
use ndnseal_store::Content;

use super::writer::{ContentWriter, PackedContent};
use crate::Error;
use crate::download::plaintext::Plaintext;
use crate::download::selection::{Selection, Span};
use crate::download::{LocalCandidate, Mismatch, SegmentBatch, Sink};

/// A kill loses about this much of a fetch.
const SAVE_EVERY: Duration = Duration::from_millis(250);
/// Held bytes that are read at once.
const COPY_STEP: u64 = 2 << 20;
/// A shorter chunk is read and cut again, so that fragments do not gather from version to version.
const MIN_SHARED_LEN: u32 = 8 << 10;

/// Bytes of the content that need not be fetched. They are a guess, which the root confirms.
#[derive(Clone)]
pub(super) struct HeldBytes {
    pub(super) bytes: Range<u64>,
    pub(super) held: HeldLocation,
}

/// Where the first of some [`HeldBytes`] is.
#[derive(Clone)]
pub(super) enum HeldLocation {
    /// At this offset of an older version.
    Older(Content, u64),
    /// At this offset of the same content.
    Earlier(u64),
    Loose(Bytes),
}

/// Takes segments in order.
pub(super) struct RepositorySink {
    writer: ContentWriter,
    plaintext: Plaintext,
    selection: Selection,
    held: VecDeque<HeldBytes>,
    guess: Option<LocalCandidate>,
    /// Where the signatures of segments go, as slots.
    signatures: Option<(File, PathBuf)>,
    saved: Instant,
}

impl HeldBytes {
    /// `first`, and what `second` has of other bytes. Each of them ascends, as does the result.
    pub(super) fn merge(mut first: Vec<Self>, second: Vec<Self>) -> Vec<Self> {
        let taken: RangeSet = first.iter().map(|run| run.bytes.clone()).collect();
        for run in second {
            let within: RangeSet = taken.within(run.bytes.clone()).collect();
            let gaps = RangeSet::from(run.bytes.clone()).without(&within);
            first.extend(gaps.iter().map(|gap| run.part(gap)));
        }
        first.sort_unstable_by_key(|run| run.bytes.start);
        first
    }

    fn part(&self, bytes: Range<u64>) -> Self {
        let skipped = bytes.start - self.bytes.start;
        let held = match &self.held {
            HeldLocation::Older(content, offset) => {
                HeldLocation::Older(content.clone(), offset + skipped)
            }
            HeldLocation::Earlier(offset) => HeldLocation::Earlier(offset + skipped),
            HeldLocation::Loose(loose) => HeldLocation::Loose(loose.slice(skipped as usize..)),
        };
        Self { bytes, held }
    }
}

impl RepositorySink {
    /// Goes on from what `writer` has. A `guess` at the whole content is compared with proofs.
    pub(super) fn new(
        writer: ContentWriter,
        plaintext: &Plaintext,
        held: Vec<HeldBytes>,
        guess: Option<LocalCandidate>,
    ) -> Self {
        Self {
            writer,
            plaintext: plaintext.clone(),
            selection: Selection::Span(Span { bytes: 0..plaintext.len(), entry: None }),
            held: held.into(),
            guess,
            signatures: None,
            saved: Instant::now(),
        }
    }

    /// Also writes the signature of each segment to `file`, which is at `path`.
    pub(super) fn keep_signatures(&mut self, file: File, path: PathBuf) {
        self.signatures = Some((file, path));
    }

    /// Keeps what has come for the next run, unless `error` may be the writer's own.
    pub(super) fn suspend(mut self, error: &Error) {
        if error.fault() != Fault::Local {
            let _ = self.writer.flush();
        }
    }

    pub(super) fn finish(mut self) -> Result<PackedContent, Error> {
        self.fill_until(self.plaintext.len())?;
        self.writer.finish()
    }

    /// Gives the writer held bytes, up to the offset `end`.
    fn fill_until(&mut self, end: u64) -> Result<(), Error> {
        while self.writer.position() < end {
            let position = self.writer.position();
            let run = self.held.front().expect("each byte is fetched or held");
            if run.bytes.end <= position {
                self.held.pop_front();
                continue;
            }
            // A chunk that reaches into a fetched segment is still shared whole.
            let run = run.part(position..run.bytes.end);
            let mut count = len(&(position..end.min(run.bytes.end).min(position + COPY_STEP)));
            let mut buffer = Vec::new();
            match run.held {
                HeldLocation::Older(content, offset) => {
                    let rest = offset..offset + (run.bytes.end - position);
                    if self.share_first(&content, &rest)? {
                        continue;
                    }
                    // The next chunk may be one to share.
                    let first = content.extents(offset..offset + 1).first();
                    count = first.map_or(count, |it| count.min(len(&(offset..it.content.end))));
                    buffer.resize(count, 0);
                    content.read_at(offset, &mut buffer)?;
                }
                HeldLocation::Earlier(offset) => {
                    buffer.resize(count, 0);
                    self.writer.read_back(offset, &mut buffer)?;
                }
                HeldLocation::Loose(bytes) => buffer.extend_from_slice(&bytes[..count]),
            }
            self.writer.push(&buffer)?;
        }
        Ok(())
    }

    /// Shares the chunk of `content` that `bytes` start with, if they hold all of one.
    fn share_first(&mut self, content: &Content, bytes: &Range<u64>) -> Result<bool, Error> {
        let first = content.extents(bytes.start..bytes.start + 1).first();
        let whole =
            first.filter(|it| it.content.start == bytes.start && it.content.end <= bytes.end);
        let chunk = whole.and_then(|it| it.chunk()).filter(|chunk| chunk.len >= MIN_SHARED_LEN);
        chunk.map_or(Ok(false), |chunk| self.writer.share(&chunk))
    }
}

impl Sink for RepositorySink {
    fn selection(&self) -> &Selection {
        &self.selection
    }

    fn resumed(&self) -> (RangeSet, Option<LocalCandidate>) {
        let held = self.held.iter().map(|run| run.bytes.clone());
        let bytes: RangeSet = held.chain(std::iter::once(0..self.writer.position())).collect();
        let segments = bytes.iter().map(|run| self.plaintext.segments_within(run));
        (segments.filter(|run| !run.is_empty()).collect(), self.guess.clone())
    }

    async fn write(&mut self, batch: SegmentBatch) -> Result<(), Error> {
        let table = SignatureTable::new(self.plaintext.manifest(), 0);
        let mut slots = Vec::new();
        for segment in &batch.segments {
            let start = segment.index() * self.plaintext.segment_size();
            self.fill_until(start)?;
            self.writer.offer(segment.chunks());
            let taken = (self.writer.position() - start) as usize;
            self.writer.push(segment.content().get(taken..).unwrap_or_default())?;
            if self.signatures.is_some() {
                table.put(segment.proof(), &mut slots);
            }
        }
        if let Some((file, path)) = &mut self.signatures {
            file.write_all(&slots).doing("write", path)?;
        }
        if self.saved.elapsed() >= SAVE_EVERY {
            self.writer.save()?;
            self.saved = Instant::now();
        }
        Ok(())
    }

    fn check(&mut self, _needs_root: bool) -> Result<Option<Mismatch>, Error> {
        Ok(None)
    }
}
