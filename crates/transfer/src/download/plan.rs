//! Where each wanted byte is to come from, and the executor that brings it to a sink.

use std::io::IoSlice;
use std::ops::Range;
use std::sync::Arc;

use ndnseal_content::reader::{ContentReader, len};
use ndnseal_files::AlignedBuffer;
use ndnseal_format::RangeSet;
use rayon::prelude::*;

use super::delta::{self, OldFiles, Reuse, ZeroFinder};
use super::search::{LocalCandidate, SegmentBatch, SegmentOrigin};
use super::stream::SegmentStream;
use super::{DownloadError, DownloadOptions, Order, Report, Snapshot};
use crate::download::selection::Selection;
use crate::output::Draft;
use crate::{Client, Error, Progress};

/// For a sink that takes bytes in order, a candidate is compared this many segments at a time,
/// since all of them may wait in memory.
const COMPARED_AT_ONCE: u64 = 4096;
/// Checksums are asked for so many segments at a time, and only for as long as they show zeros.
const SEARCHED_FOR_ZEROS: u64 = 32_768;
/// A search for zeros drops what is on its way, so it is not begun for fewer segments than this.
const WORTH_RESTARTING: u64 = 128;
/// Copied by one thread at once: enough to hide the system calls, and within its L2 cache.
const COPY_BLOCK: u64 = 256 << 10;

/// Where a download's verified content goes.
pub(crate) trait Sink {
    /// What it takes.
    fn selection(&self) -> &Selection;

    /// Where it builds its content out of sight. A sink with none is given segments in order.
    fn draft(&self) -> Option<&dyn Draft> {
        None
    }

    /// What an interrupted download left in it: the segments that verify, and other bytes to try.
    fn resumed(&self) -> (RangeSet, Option<LocalCandidate>) {
        Default::default()
    }

    /// Takes verified segments.
    async fn write(&mut self, batch: SegmentBatch) -> Result<(), Error>;

    /// Compares its content with the signed hashes that no single segment proves. `needs_root` asks
    /// for the root too, since some bytes of its draft have been compared with the tree in no other way.
    fn check(&mut self, needs_root: bool) -> Result<Option<Mismatch>, Error>;
}

/// Bytes of a sink that lack the hash which their publisher signed.
pub(crate) struct Mismatch {
    pub(crate) bytes: RangeSet,
    /// What that means once each of their segments has been verified.
    pub(crate) error: DownloadError,
}

/// How to fill a sink: each selected byte is kept, copied or fetched. Making it writes nothing.
pub(crate) struct DownloadPlan {
    client: Client,
    snapshot: Snapshot,
    /// Segments that the sink holds already, verified.
    keep: RangeSet,
    /// Bytes to copy from older files. The hash of the whole file that they are in verifies them.
    copy: LocalCandidate,
    /// Bytes to copy from earlier in the draft, where a source says that they are too. They are verified likewise.
    repeats: LocalCandidate,
    /// Bytes to copy from identical files of the draft, once those are there. They are verified likewise.
    duplicates: LocalCandidate,
    /// Segments to fetch, unless their proofs show that one of the `candidates` has them.
    fetch: RangeSet,
    candidates: Vec<LocalCandidate>,
    order: Order,
    progress: Progress,
    /// What planning has cost and saved.
    report: Report,
}

impl DownloadPlan {
    /// Plans the rest of what `sink` takes from `snapshot`, with as much as possible from `old`.
    pub(crate) async fn new(
        client: &Client,
        snapshot: &Snapshot,
        sink: &mut impl Sink,
        old: OldFiles,
        options: &DownloadOptions,
    ) -> Result<Self, Error> {
        let (plaintext, selection) = (&snapshot.plaintext, sink.selection());
        let bytes = selection.bytes();
        // Empty content has one segment, and a seal needs those of the listing too.
        let is_all_wanted = options.save_seal || plaintext.len() == 0;
        let wanted =
            if is_all_wanted { plaintext.segments().into() } else { plaintext.covering(&bytes) };
        let (keep, leftover) = sink.resumed();
        let mut fetch = wanted.without(&keep);

        // Only a whole file has a hash that can verify bytes which are copied without proofs.
        let may_copy = sink.draft().is_some() && selection.has_whole_files(plaintext);
        let mut missing = plaintext.bytes_under(&fetch);
        if may_copy {
            missing = missing.intersection(&bytes);
        }
        let mut duplicates = LocalCandidate::empty();
        if let (Selection::Paths(choice), Some(draft)) = (selection, sink.draft())
            && plaintext.allows_reuse()
        {
            let map = delta::find_duplicates(choice, draft.source().path());
            duplicates = LocalCandidate { bytes: map.bytes(), source: Arc::new(map), ..duplicates };
        }
        let distinct = missing.without(&duplicates.bytes);
        let Reuse { map, found, spent } = delta::locate(client, snapshot, &distinct, old).await?;
        let guessed = map.bytes();
        let source: Arc<dyn ContentReader> = Arc::new(map);
        let reused =
            |bytes| LocalCandidate { source: source.clone(), bytes, origin: SegmentOrigin::Reused };

        let mut report =
            Report { bytes: bytes.len(), network: snapshot.spent, ..Report::default() };
        report.network += spent;
        report.segments_resumed = wanted.len() - fetch.len();
        let mut copy = reused(RangeSet::default());
        if may_copy {
            // The segments of the listing are at hand, verified.
            let listing = plaintext.listing_bytes().unwrap_or_default().into();
            let copied = plaintext.covering(&missing).without(&plaintext.covering(&listing));
            let copied = copied.without(&plaintext.covering(&distinct.without(&found)));
            report.segments_reused = copied.len();
            let copied_bytes = plaintext.bytes_under(&copied);
            copy.bytes = distinct.intersection(&copied_bytes);
            duplicates.bytes = duplicates.bytes.intersection(&copied_bytes);
            fetch = fetch.without(&copied);
        }
        let mut repeats = LocalCandidate::empty();
        if let Some(draft) = sink.draft().filter(|_| selection.is_everything(plaintext)) {
            let to_fetch = plaintext.bytes_under(&fetch).intersection(&bytes);
            let found = delta::find_repeats(client, plaintext, to_fetch.len()).await;
            let map = delta::map_repeats(found, &draft.source(), &duplicates.bytes);
            let repeated = map.bytes().intersection(&to_fetch);
            let segments = repeated.iter().map(|run| plaintext.segments_within(run));
            let segments: RangeSet = segments.filter(|run| !run.is_empty()).collect();
            report.segments_reused += segments.len();
            fetch = fetch.without(&segments);
            let bytes = plaintext.bytes_under(&segments);
            repeats = LocalCandidate { bytes, source: Arc::new(map), ..repeats };
        }
        Ok(Self {
            client: client.clone(),
            snapshot: snapshot.clone(),
            keep,
            copy,
            repeats,
            duplicates,
            fetch,
            candidates: leftover
                .into_iter()
                .chain((!guessed.is_empty()).then(|| reused(guessed)))
                .collect(),
            order: options.order,
            progress: options.progress.clone(),
            report,
        })
    }

    /// The most content that executing it fetches. Candidates and runs of zeros may make that less.
    pub(super) fn bytes_to_fetch(&self) -> u64 {
        let plaintext = &self.snapshot.plaintext;
        let listing = plaintext.covering(&plaintext.listing_bytes().unwrap_or_default().into());
        plaintext.bytes_under(&self.fetch.without(&listing)).len()
    }

    /// Fills `sink`. On success, every byte in it is what the publisher signed.
    pub(crate) async fn execute(self, sink: &mut impl Sink) -> Result<Report, Error> {
        let plaintext = &self.snapshot.plaintext;
        let mut report = self.report;
        self.progress.start(report.bytes);
        self.progress.advance(plaintext.bytes_under(&self.keep).len() as usize);
        self.copy_to(sink, &self.copy)?;
        report.absorb(self.fetch_to(sink, &self.fetch, &self.candidates).await?);
        self.copy_to(sink, &self.repeats)?;
        self.copy_to(sink, &self.duplicates)?;

        // Copied bytes that have no other proof are checked against the root. A single file has no
        // listed hash, and a listing may falsely call two files identical.
        let copied = self.copy.bytes.union(&self.repeats.bytes).union(&self.duplicates.bytes);
        let unproven =
            if self.snapshot.listing.is_some() { &self.duplicates.bytes } else { &copied };
        let needs_root = !unproven.is_empty() && sink.selection().is_everything(plaintext);
        let mut mismatch = sink.check(needs_root)?;
        let suspects = mismatch.as_ref().map(|it| it.bytes.intersection(&copied));
        if let Some(suspects) = suspects.filter(|suspects| !suspects.is_empty())
            && let Some(source) = sink.draft().map(Draft::source)
        {
            // A checksum was false, or an old file has changed. Proofs show which segments are wrong.
            let segments = plaintext.covering(&suspects);
            let bytes = sink.selection().bytes();
            let in_place = LocalCandidate { source, bytes, origin: SegmentOrigin::Resumed };
            let repair = self.fetch_to(sink, &segments, &[in_place]).await?;
            report.segments_reused -= segments.len() - repair.segments_resumed;
            report.network += repair.network;
            mismatch = sink.check(false)?;
        }
        mismatch.map_or(Ok(report), |mismatch| Err(mismatch.error.into()))
    }

    fn copy_to(&self, sink: &impl Sink, from: &LocalCandidate) -> Result<(), Error> {
        let Some(draft) = sink.draft() else { return Ok(()) };
        let blocks: Vec<_> = from.bytes.iter().flat_map(|run| cut(run, COPY_BLOCK)).collect();
        let copy = |block: &Range<u64>| {
            self.progress.check()?;
            AlignedBuffer::with_scratch(len(block), |buffer| {
                from.source.read_at(block.start, buffer)?;
                self.progress.advance(buffer.len());
                draft.write(block.start, &[IoSlice::new(buffer)])
            })
        };
        // In rounds, so that a disk sees mostly sequential reads.
        blocks.chunks(512).try_for_each(|round| round.par_iter().try_for_each(copy))
    }

    /// Gives `sink` each of `segments`, from the first of `candidates` that has it or the network.
    /// Once the network has brought zeros, those become a candidate too.
    async fn fetch_to(
        &self,
        sink: &mut impl Sink,
        segments: &RangeSet,
        candidates: &[LocalCandidate],
    ) -> Result<Report, Error> {
        let plaintext = &self.snapshot.plaintext;
        let is_ordered = sink.draft().is_none();
        // Long runs of zeros are among the repeats, and a search would drop what is on its way.
        let may_skip_zeros = plaintext.allows_reuse()
            && self.order == Order::default()
            && self.repeats.bytes.is_empty();
        let mut zeros = ZeroFinder::new(&self.client, plaintext);
        let mut report = Report::default();
        let mut rest = segments.clone();
        while let Some(first) = rest.first_in(plaintext.segments()) {
            let is_sparse = zeros.expects_more();
            let (at_once, stretch) = match (is_ordered, is_sparse) {
                (false, false) => (u64::MAX, None),
                (false, true) => (SEARCHED_FOR_ZEROS, None),
                (true, false) if candidates.is_empty() => {
                    (u64::MAX, Some(SegmentStream::usual_stretch(&self.client)))
                }
                (true, _) => (COMPARED_AT_ONCE, Some(COMPARED_AT_ONCE)),
            };
            let mut part: RangeSet = rest.within(first..(first / at_once + 1) * at_once).collect();
            let holes = if is_sparse { Some(zeros.find(plaintext, &part).await) } else { None };
            let mut stream = SegmentStream::new(&self.client, plaintext, part.clone());
            for candidate in holes.iter().chain(candidates) {
                stream.search(candidate.clone(), &self.progress)?;
            }
            stream.start(self.snapshot.known(&part), self.order, stretch);
            while let Some(batch) = stream.next().await? {
                if may_skip_zeros && !is_sparse {
                    zeros.notice(&batch);
                }
                let bytes = batch.segments.iter().map(|segment| segment.content().len()).sum();
                sink.write(batch).await?;
                self.progress.advance(bytes);
                if !is_sparse && zeros.expects_more() && stream.remaining() >= WORTH_RESTARTING {
                    part = stream.delivered();
                    break;
                }
            }
            report.absorb(stream.report());
            rest = rest.without(&part);
        }
        report.network += zeros.spent();
        Ok(report)
    }
}

/// `range`, cut at the multiples of `size`.
fn cut(range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    let numbers = range.start / size..range.end.div_ceil(size);
    numbers.map(move |number| range.start.max(number * size)..range.end.min((number + 1) * size))
}
