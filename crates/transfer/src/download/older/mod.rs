//! Finding a publication's bytes in older files, wherever they have moved to.
//!
//! Each step is tried only on what the cheaper ones before it left: whole files by the listing's
//! hashes, bytes that have not moved by the signed cap, coarse and then fine blocks by a source's
//! checksums, and last the few bytes that complete a segment. The result is only a guess, which
//! then meets the verifier like any other copy.

mod ask;
mod files;
mod listed;
mod patchwork;
mod scan;

use std::ops::Range;
use std::sync::Arc;

use self::ask::Asker;
pub(super) use self::files::OldFiles;
use self::patchwork::{Patchwork, Place};
use self::scan::Sought;
use super::plan::Plan;
use super::search::{Copy, Search};
use super::supply::Origin;
use crate::content::{Plaintext, Runs, Selection};
use crate::hint::{COARSE, FINE, Kind, Sum};
use crate::{Client, Error, FetchStats, Progress};

/// So little is fetched without asking for hints, which takes up to four round trips.
const NOT_WORTH_ASKING: u64 = COARSE;
/// In a long gap, one coarse block in so many is searched finely first, to see whether the rest is worth it.
const SAMPLE_EVERY: u64 = 32;
/// What is searched finely at once, and what is fetched as loose bytes: some 64 MiB of memory each.
const MAX_FINE_BYTES: u64 = 256 << 20;
const MAX_LOOSE_BYTES: u64 = 64 << 20;
/// Old bytes scanned for each that is missing, past the first 64 MiB: a disk is about so much faster than a network.
const SCAN_PER_MISSING: u64 = 256;
const MIN_SCAN: u64 = 64 << 20;
/// Likewise for old bytes that have a place already, and so can only be needed twice.
const RESCAN_PER_MISSING: u64 = 8;

/// The best guess that `old` allows at the segments `wanted` for `selection`, and what its hints cost.
pub(super) async fn locate(
    client: &Client,
    plan: &Plan,
    selection: &Selection,
    wanted: &Runs,
    old: OldFiles,
    progress: &Progress,
) -> Result<(Option<Copy>, FetchStats), Error> {
    if old.is_empty() || wanted.len() == 0 {
        return Ok((None, FetchStats::default()));
    }
    let plaintext = &plan.plaintext;
    let old = Arc::new(old);
    let mut locator = Locator {
        plaintext,
        wanted: wanted.iter().map(|run| plaintext.bytes_of(run)).collect(),
        found: Patchwork::new(old.clone()),
        asker: Asker::new(client, plaintext.manifest().name()),
        likeliest: Vec::new(),
        old,
    };
    let unmoved = locator.find_listed(plan, selection);
    locator.find_unmoved(&unmoved, progress)?;
    let mut lacks_hints = false;
    if locator.missing().len() > NOT_WORTH_ASKING {
        locator.find_blocks(Kind::CoarseSums, &locator.missing()).await;
        // A web server has only these.
        lacks_hints = locator.asker.has_failed();
        locator.find_fine_blocks().await;
        locator.complete_segments().await;
    }
    let Locator { mut found, asker, .. } = locator;
    if lacks_hints {
        // Proofs can still show which of them are right.
        found.fill_from(&unmoved, 0..plaintext.len());
    }
    Ok((Some(as_copy(found)), asker.spent))
}

struct Locator<'a> {
    plaintext: &'a Plaintext,
    /// In bytes.
    wanted: Runs,
    old: Arc<OldFiles>,
    /// The earlier versions of the files that are wanted, in ascending order.
    likeliest: Vec<usize>,
    found: Patchwork,
    asker: Asker,
}

impl Locator<'_> {
    fn missing(&self) -> Runs {
        self.wanted.without(&self.found.bytes())
    }

    /// Takes in the listing and whole files. Returns the guess that all else is where it was.
    fn find_listed(&mut self, plan: &Plan, selection: &Selection) -> Patchwork {
        let mut files = vec![(self.plaintext.file_bytes(), self.old.main_file())];
        if let Some(listing) = &plan.listing {
            let wire = Place::Memory(listing.wire().clone());
            self.found.fill(listing.files_len()..self.plaintext.len(), &wire);
            let single = match selection {
                Selection::Span(span) => span.entry.as_ref(),
                Selection::Paths(_) => None,
            };
            let needed = listed::needed(listing, &self.wanted, single, &self.old);
            listed::find_whole(&needed, listing, &self.old, &mut self.found);
            files = needed.into_iter().map(|it| (it.entry.bytes, it.earlier)).collect();
        }
        let mut unmoved = self.found.clone();
        for (bytes, earlier) in files {
            let Some(file) = earlier else { continue };
            let end = bytes.end.min(bytes.start.saturating_add(self.old.files[file].len));
            unmoved.fill(bytes.start..end, &Place::File(file, 0));
            self.likeliest.push(file);
        }
        self.likeliest.sort_unstable();
        unmoved
    }

    /// Takes from `unmoved` what the cap shows to be right, which costs the source nothing.
    fn find_unmoved(&mut self, unmoved: &Patchwork, progress: &Progress) -> Result<(), Error> {
        let plaintext = self.plaintext;
        // Only a whole node of the cap can be compared. A checkpoint's may be of any height.
        let node: u64 = 1 << plaintext.manifest().cap_height().unwrap_or(32);
        let guessed = self.missing().intersection(&unmoved.bytes());
        let segments = guessed.iter().map(|bytes| plaintext.segments_of(bytes));
        let nodes = segments.map(|run| run.start / node * node..run.end.next_multiple_of(node));
        let wanted: Runs = self.wanted.iter().map(|bytes| plaintext.segments_of(bytes)).collect();
        let nodes: Runs = nodes.collect();
        // After an insertion near the start nothing is in its place, and a sample shows that.
        let firsts = nodes.iter().flat_map(|run| run.step_by(node as usize));
        let sample: Runs = firsts.step_by(8).map(|first| first..first + node).collect();
        for segments in [nodes.intersection(&sample), nodes.without(&sample)] {
            let compared = segments.intersection(&wanted);
            let search = Search::new(as_copy(unmoved.clone()), plaintext, &compared, progress)?;
            for segments in search.matches() {
                self.found.fill_from(unmoved, plaintext.bytes_of(segments));
            }
            if search.matches().next().is_none() && sample.iter().count() >= 8 {
                break;
            }
        }
        Ok(())
    }

    /// Finds what it can of the blocks under `bytes`.
    async fn find_blocks(&mut self, kind: Kind, bytes: &Runs) {
        let block_len = kind.block_len();
        let whole_blocks = Runs::from(0..self.plaintext.len() / block_len);
        let blocks = blocks_under(bytes, block_len).intersection(&whole_blocks);
        let mut sums = Vec::new();
        for (request, answer) in self.asker.ask(kind, &blocks).await {
            let numbers = request.blocks.into_iter().flatten();
            sums.extend(numbers.zip(answer.as_chunks().0.iter().map(Sum::from_bytes)));
        }
        if sums.is_empty() {
            return;
        }
        let sought = Sought::new(block_len, sums.iter().map(|&(_, sum)| sum).collect());
        for regions in [Self::unused_regions, Self::used_regions] {
            sought.scan(&self.old.files, &regions(self, sums.len() as u64 * block_len, block_len));
            sums.retain(|&(block, sum)| {
                let Some(place) = sought.place_of(sum) else { return true };
                self.found.fill(block * block_len..(block + 1) * block_len, &place);
                false
            });
        }
    }

    /// Where a block may start that has any unused byte, in as many files as `missing` bytes are worth.
    fn unused_regions(&self, missing: u64, block_len: u64) -> Vec<(usize, Range<u64>)> {
        let used = self.found.used();
        let others = (0..used.len()).filter(|file| self.likeliest.binary_search(file).is_err());
        let mut budget = MIN_SCAN.max(missing.saturating_mul(SCAN_PER_MISSING));
        let mut regions = Vec::new();
        for file in self.likeliest.iter().copied().chain(others) {
            for unused in Runs::from(0..self.old.files[file].len).without(&used[file]).iter() {
                let len = budget.min(unused.end - unused.start);
                if len > 0 {
                    regions
                        .push((file, unused.start.saturating_sub(block_len)..unused.start + len));
                }
                budget -= len;
            }
        }
        regions
    }

    fn used_regions(&self, missing: u64, _: u64) -> Vec<(usize, Range<u64>)> {
        let used = self.found.used();
        if used.iter().map(Runs::len).sum::<u64>() > missing.saturating_mul(RESCAN_PER_MISSING) {
            return Vec::new();
        }
        let files = used.iter().enumerate();
        files.flat_map(|(file, runs)| runs.iter().map(move |run| (file, run))).collect()
    }

    /// New data has no fine blocks to find, and their sums would add 2% to it. So gaps are sampled.
    async fn find_fine_blocks(&mut self) {
        let gaps = blocks_under(&self.missing(), COARSE);
        let is_sample = |gap: &Range<u64>, block: u64| {
            (block - gap.start).is_multiple_of(SAMPLE_EVERY) || block + 1 == gap.end
        };
        let samples =
            gaps.iter().flat_map(|gap| gap.clone().filter(move |&at| is_sample(&gap, at)));
        let samples: Vec<u64> = samples.take((MAX_FINE_BYTES / COARSE) as usize).collect();
        let bytes_of = |block: u64| block * COARSE..(block + 1) * COARSE;
        let sampled: Runs = samples.iter().map(|&block| bytes_of(block)).collect();
        self.find_blocks(Kind::FineSums, &sampled.intersection(&self.missing())).await;

        let missing = self.missing();
        let is_promising = |&block: &u64| is_worth_completing(&missing, bytes_of(block));
        let around = |block: u64| {
            block.saturating_sub(SAMPLE_EVERY / 2) * COARSE..(block + SAMPLE_EVERY / 2 + 1) * COARSE
        };
        let promising: Runs = samples.into_iter().filter(is_promising).map(around).collect();
        let rest = promising.intersection(&missing).without(&sampled);
        self.find_blocks(Kind::FineSums, &rest.first(MAX_FINE_BYTES)).await;
    }

    /// Fetches the bytes that segments lack, where that is well under fetching them whole.
    async fn complete_segments(&mut self) {
        let missing = self.missing();
        let gaps = missing.iter().map(|gap| self.plaintext.segments_of(gap));
        let segments: Runs = gaps.collect();
        let bytes =
            segments.iter().flatten().map(|index| self.plaintext.bytes_of(index..index + 1));
        let nearly_whole: Runs =
            bytes.filter(|it| is_worth_completing(&missing, it.clone())).collect();
        let blocks = blocks_under(&nearly_whole.intersection(&missing), FINE);
        let blocks = blocks.first(MAX_LOOSE_BYTES / FINE);
        for (request, mut answer) in self.asker.ask(Kind::Bytes, &blocks).await {
            for run in request.blocks {
                let bytes = run.start * FINE..run.end * FINE;
                let loose = answer.split_to((bytes.end - bytes.start) as usize);
                self.found.fill(bytes, &Place::Memory(loose));
            }
        }
    }
}

/// Whether at least a quarter of `bytes` has been found.
fn is_worth_completing(missing: &Runs, bytes: Range<u64>) -> bool {
    let len = bytes.end - bytes.start;
    Runs::from(bytes).intersection(missing).len() * 4 <= len * 3
}

fn blocks_under(bytes: &Runs, block_len: u64) -> Runs {
    bytes.iter().map(|run| run.start / block_len..run.end.div_ceil(block_len)).collect()
}

fn as_copy(patchwork: Patchwork) -> Copy {
    Copy { bytes: patchwork.bytes(), source: Arc::new(patchwork), origin: Origin::Reused }
}
