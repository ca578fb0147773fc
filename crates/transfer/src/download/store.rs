//! Writing verified segments at their offsets, from whichever source they come.

use std::io::IoSlice;
use std::ops::Range;

use ndnseal_packet::Data;
use ndnseal_security::{VerifiedSegment, Verifier};

use super::partial::Partial;
use super::reuse::Reuse;
use super::segments::{SegmentSet, merged};
use super::sink::{DirectorySink, Sink};
use super::{DownloadOptions, Plaintext, Report};
use crate::client::Fetch;
use crate::seal::FileSeal;
use crate::storage::{AtomicFile, blocks, len, tree_of};
use crate::{Error, Listing, Progress, Seal};

/// The most segments in one write.
const RUN: usize = 64;

/// The blocking side of a download. `listing` comes with the segments that held it.
pub(super) fn run(
    handle: &mut Fetch,
    partial: Partial,
    plaintext: Plaintext,
    listing: Option<(Listing, Vec<VerifiedSegment>)>,
    options: &DownloadOptions,
    seed: u64,
) -> Result<Report, Error> {
    let (listing, listing_segments) = listing.unzip();
    if options.reuse.is_some() && partial.journal.is_blank() {
        // Before the old copy is hashed into a tree as large as the signed length demands.
        partial.check_space(plaintext.len())?;
    }
    let mut reuse = options
        .reuse
        .as_ref()
        .map(|old| Reuse::new(plaintext.manifest(), old, listing.as_ref(), &options.progress))
        .transpose()?;
    let (mut store, bytes) = Store::open(partial, plaintext, listing, options)?;

    store.resume(|segment| reuse.iter_mut().for_each(|reuse| reuse.learn(segment)))?;
    let segments_resumed = store.done.len();
    store.partial.check_space(bytes.saturating_sub(options.progress.done()))?;
    let mut batch = listing_segments.unwrap_or_default();
    let mut awaited = 0;
    if reuse.is_none() {
        store.write(std::mem::take(&mut batch))?;
        awaited =
            store.wanted.iter().map(|run| run.end - run.start).sum::<u64>() - store.done.len();
        let done = store.done.clone();
        handle.want(
            options
                .order
                .arrange(store.wanted.clone(), seed)
                .filter(move |&index| !done.contains(index)),
        );
    }
    let mut fetched = 0;
    loop {
        reuse.iter_mut().for_each(|reuse| batch.iter().for_each(|segment| reuse.learn(segment)));
        store.write(batch)?;
        handle.release(fetched);
        if let Some(reuse) = &mut reuse {
            let differing: Vec<_> = reuse
                .take_differing()
                .into_iter()
                .filter(|&index| !store.done.contains(index))
                .collect();
            awaited += differing.len() as u64;
            handle.want(differing.into_iter());
        }
        if awaited == 0 {
            break;
        }
        batch = handle.blocking_batch()?;
        fetched = batch.len();
        awaited -= fetched as u64;
    }

    let before_reuse = store.done.len();
    if let Some(reuse) = reuse {
        store.copy_from(reuse)?;
    }
    let segments_reused = store.done.len() - before_reuse;
    store.finish(options.save_seal)?;
    Ok(Report { bytes, segments_resumed, segments_reused, ..Report::default() })
}

struct Store {
    partial: Partial,
    sink: Box<dyn Sink>,
    plaintext: Plaintext,
    verifier: Verifier,
    /// Ascending runs of segments.
    wanted: Vec<Range<u64>>,
    done: SegmentSet,
    buffer: Vec<u8>,
    progress: Progress,
}

impl Store {
    /// Also returns the size of the output.
    fn open(
        partial: Partial,
        plaintext: Plaintext,
        listing: Option<Listing>,
        options: &DownloadOptions,
    ) -> Result<(Self, u64), Error> {
        let manifest = plaintext.manifest();
        let (sink, ranges): (Box<dyn Sink>, _) = match listing {
            Some(listing) => {
                let content = DirectorySink::new(&partial.part, listing).only(&options.only)?;
                content.prepare()?;
                let ranges = merged(content.chosen_bytes());
                (Box::new(content), ranges)
            }
            None => {
                let range = plaintext.cut(options.range.clone())?;
                (Box::new(partial.open_file(range.clone())?), vec![range])
            }
        };
        let bytes = ranges.iter().map(|range| range.end - range.start).sum();
        // A seal covers the listing too.
        let whole = (options.range.is_none() && options.only.is_empty())
            .then(|| 0..manifest.segmentation().segments());
        let wanted = merged(
            whole.into_iter().chain(ranges.into_iter().map(|range| plaintext.segments_of(range))),
        );
        options.progress.start(bytes);
        let (verifier, progress) = (manifest.verifier(), options.progress.clone());
        Ok((
            Self {
                partial,
                sink,
                plaintext,
                verifier,
                wanted,
                done: SegmentSet::default(),
                buffer: Vec::new(),
                progress,
            },
            bytes,
        ))
    }

    /// Verifies again what an earlier run left, and shows `take` each segment that passes.
    fn resume(&mut self, mut take: impl FnMut(&VerifiedSegment)) -> Result<(), Error> {
        let (manifest, table) = (self.plaintext.manifest(), self.partial.journal.table());
        for block in self.wanted.iter().flat_map(|run| blocks(manifest.segmentation(), run.clone()))
        {
            let Some(slots) = self.partial.journal.slots(block.clone())? else { break };
            let mut packets = Vec::new();
            for (index, value) in
                block.zip(table.values(slots)).filter_map(|(index, value)| Some((index, value?)))
            {
                let bytes = self.plaintext.bytes_of(index..index + 1);
                self.buffer.resize(len(&bytes), 0);
                if self.sink.read_at(bytes.start, &mut self.buffer)? {
                    self.plaintext.restore(index, &mut self.buffer);
                    packets.push(manifest.segment(index, &self.buffer, value));
                }
            }
            for segment in self.verifier.verify_all(packets).into_iter().flatten() {
                self.done.insert(segment.index());
                self.progress.advance(segment.content().len());
                take(&segment);
            }
        }
        Ok(())
    }

    fn write(&mut self, mut segments: Vec<VerifiedSegment>) -> Result<(), Error> {
        let is_wanted = |index| {
            self.wanted
                .get(self.wanted.partition_point(|run| run.end <= index))
                .is_some_and(|run| run.start <= index)
        };
        segments.retain(|segment| is_wanted(segment.index()) && self.done.insert(segment.index()));
        segments.sort_unstable_by_key(VerifiedSegment::index);
        for run in
            segments.chunk_by(|a, b| a.index() + 1 == b.index()).flat_map(|run| run.chunks(RUN))
        {
            let bytes = self.plaintext.bytes_of(run[0].index()..run[0].index() + run.len() as u64);
            if self.plaintext.is_decrypted() {
                self.buffer.clear();
                run.iter()
                    .try_for_each(|segment| self.plaintext.append(segment, &mut self.buffer))?;
                self.sink.write_at(bytes.start, &self.buffer)?;
            } else {
                let parts: Vec<_> =
                    run.iter().map(|segment| IoSlice::new(segment.content())).collect();
                self.sink.write_parts(bytes.start, &parts, &mut self.buffer)?;
            }
            self.partial.journal.record(run)?;
            self.progress.advance(len(&bytes));
        }
        Ok(())
    }

    /// Takes all that is still missing from the older copy, through the verifier.
    fn copy_from(&mut self, reuse: Reuse) -> Result<(), Error> {
        let (mut old, segmentation) =
            (reuse.into_source(), *self.plaintext.manifest().segmentation());
        for block in blocks(&segmentation, 0..segmentation.segments()) {
            let packets: Vec<Data> = old.packets(block, |index| !self.done.contains(index))?;
            let segments = self.verifier.verify_all(packets).into_iter().collect::<Result<_, _>>();
            self.write(segments.map_err(|_| old.changed())?)?;
        }
        Ok(())
    }

    fn finish(mut self, save_seal: bool) -> Result<(), Error> {
        let seal = save_seal.then(|| self.write_seal()).transpose()?;
        self.sink.finish()?;
        self.partial.publish()?;
        seal.map_or(Ok(()), AtomicFile::replace)
    }

    fn write_seal(&mut self) -> Result<AtomicFile, Error> {
        let manifest = self.plaintext.manifest();
        let segmentation = manifest.segmentation();
        let tree = tree_of(segmentation, &*self.sink, &self.progress)?;
        let seal = FileSeal::new((**manifest).clone(), manifest.chain(), tree, &*self.sink)?;
        let path = Seal::path_for(&self.partial.output)?;
        let file = AtomicFile::create(&path, 0o666)?;
        // The journal's slots are the seal's.
        seal.write(file.file(), &path, |_, put| {
            blocks(segmentation, 0..segmentation.segments())
                .try_for_each(|block| put(self.partial.journal.slots(block)?.unwrap_or_default()))
        })?;
        Ok(file)
    }
}
