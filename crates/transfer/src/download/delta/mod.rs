//! Finding a publication's bytes in older files, wherever they have moved to.
//!
//! Each step is tried only on what the cheaper ones before it left: whole files by the listing's
//! hashes, or a single file's unmoved bytes by the signed cap; coarse and then fine blocks by a
//! source's checksums; and last the few bytes that complete a segment. The result is only a guess,
//! and is verified like all other bytes.

mod checksums;
mod files;
mod listed;
mod repeats;
mod reuse_map;
mod scan;
mod zeros;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use ndnseal_format::RangeSet;
use ndnseal_format::delta::{COARSE, FINE, Kind};
use ndnseal_security::Matcher;

use self::checksums::ChecksumClient;
use self::files::Hashes;
pub(crate) use self::files::{OldFile, OldFiles};
pub(super) use self::listed::find_duplicates;
pub(crate) use self::repeats::find_repeats;
pub(super) use self::repeats::map_repeats;
use self::reuse_map::ReuseMap;
pub(crate) use self::reuse_map::ReuseOrigin;
use self::scan::Sought;
pub(super) use self::zeros::ZeroFinder;
use super::Snapshot;
use super::search::{LocalCandidate, Search, SegmentOrigin};
use crate::download::plaintext::Plaintext;
use crate::{Client, Error, FetchStats, Progress};

/// So little is fetched without asking for checksums, which takes up to four round trips.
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

/// Where older files may have a publication's bytes.
pub(super) struct Reuse {
    pub(super) map: ReuseMap,
    /// The bytes of `map` that a hash or a checksum has confirmed. Any others merely kept their offset.
    pub(super) found: RangeSet,
    /// What the checksums cost.
    pub(super) spent: FetchStats,
}

/// The best guess that `old` allows at the `wanted` bytes.
pub(super) async fn locate(
    client: &Client,
    snapshot: &Snapshot,
    wanted: &RangeSet,
    old: OldFiles,
) -> Result<Reuse, Error> {
    let plaintext = &snapshot.plaintext;
    let files: Arc<[OldFile]> = old.files.into();
    let mut locator = Locator {
        plaintext,
        wanted,
        found: ReuseMap::new(files.clone()),
        checksums: ChecksumClient::new(client, plaintext.manifest()),
        likeliest: Vec::new(),
        old: files,
    };
    let mut unconfirmed = None;
    if !locator.old.is_empty() && !wanted.is_empty() {
        let unmoved = locator.find_listed(snapshot);
        if snapshot.listing.is_none() {
            locator.find_unmoved(&unmoved, old.hashes)?;
        }
        if locator.missing().len() > NOT_WORTH_ASKING {
            locator.find_blocks(Kind::CoarseSums, &locator.missing()).await;
            // With no checksums, proofs can still show which unmoved segments are right. A web
            // server has the coarse or wide ones only, so a later failure says nothing.
            unconfirmed = Some(unmoved).filter(|_| locator.checksums.has_failed());
            locator.find_fine_blocks().await;
            locator.complete_segments().await;
        }
    }
    let (found, mut map) = (locator.found.bytes(), locator.found);
    if let Some(unmoved) = unconfirmed {
        map.fill_from(&unmoved, 0..plaintext.len());
    }
    Ok(Reuse { map, found, spent: locator.checksums.spent })
}

/// Where one stored version, whose files are `old`, has the content of `snapshot`, and what it cost
/// to find that out. Offsets are those in that version's content.
pub(crate) async fn locate_stored(
    client: &Client,
    snapshot: &Snapshot,
    old: OldFiles,
) -> Result<(Vec<(Range<u64>, ReuseOrigin)>, FetchStats), Error> {
    let all = RangeSet::from(0..snapshot.plaintext.len());
    let Reuse { map, found, spent } = locate(client, snapshot, &all, old).await?;
    Ok((map.in_stored_content(&found), spent))
}

struct Locator<'a> {
    plaintext: &'a Plaintext,
    /// In bytes.
    wanted: &'a RangeSet,
    old: Arc<[OldFile]>,
    /// The earlier versions of the files that are wanted, in ascending order.
    likeliest: Vec<usize>,
    found: ReuseMap,
    checksums: ChecksumClient,
}

impl Locator<'_> {
    fn missing(&self) -> RangeSet {
        self.wanted.without(&self.found.bytes())
    }

    /// Records the listing, and the files whose hash already matches. Returns a map that assumes
    /// that every other byte kept its offset in its file.
    fn find_listed(&mut self, snapshot: &Snapshot) -> ReuseMap {
        let files = match &snapshot.listing {
            Some(listing) => {
                let wire = ReuseOrigin::Memory(listing.wire().clone());
                self.found.fill(listing.files_len()..self.plaintext.len(), &wire);
                listed::find_whole(listing, self.wanted, &self.old, &mut self.found)
            }
            None => {
                let lone = self.old.iter().position(|file| file.listed_as == Path::new(""));
                lone.map(|file| (self.plaintext.file_bytes(), file)).into_iter().collect()
            }
        };
        let mut unmoved = self.found.clone();
        for (bytes, file) in files {
            let end = bytes.end.min(bytes.start.saturating_add(self.old[file].len));
            unmoved.fill(bytes.start..end, &ReuseOrigin::File(file, 0));
            self.likeliest.push(file);
        }
        self.likeliest.sort_unstable();
        unmoved
    }

    /// Takes from the `unmoved` bytes of a single file what the cap shows to be right, which costs
    /// the source nothing. It hashes them unless their `hashes` are known.
    fn find_unmoved(&mut self, unmoved: &ReuseMap, hashes: Option<Hashes>) -> Result<(), Error> {
        let (plaintext, manifest) = (self.plaintext, self.plaintext.manifest());
        let count = plaintext.segments().end;
        let matches: RangeSet = match (hashes, manifest.cap_height()) {
            (Some(Hashes::Leaves(mut leaves)), _) => {
                leaves.truncate(count as usize);
                Matcher::new(manifest, vec![(0, leaves)]).matches().collect()
            }
            (Some(Hashes::Tree(tree)), Some(height)) => {
                let nodes = (0..).zip(manifest.cap().iter().zip(tree.layer(height)));
                let same = nodes.filter(|(_, (new, old))| new == old);
                same.map(|(node, _)| node << height..count.min((node + 1) << height)).collect()
            }
            _ => {
                let (bytes, source) = (unmoved.bytes(), Arc::new(unmoved.clone()));
                let candidate = LocalCandidate { source, bytes, origin: SegmentOrigin::Reused };
                let wanted = plaintext.covering(self.wanted);
                Search::new(candidate, plaintext, &wanted, &Progress::default())?.matches()
            }
        };
        for bytes in plaintext.bytes_under(&matches).iter() {
            self.found.fill_from(unmoved, bytes);
        }
        Ok(())
    }

    /// Finds what it can of the blocks under `bytes`.
    async fn find_blocks(&mut self, kind: Kind, bytes: &RangeSet) {
        let (block_len, mut sums) = self.checksums.sums(kind, bytes).await;
        if sums.is_empty() {
            return;
        }
        let sought = Sought::new(block_len, sums.iter().map(|&(_, sum)| sum).collect());
        for regions in [Self::unused_regions, Self::used_regions] {
            sought.scan(&self.old, &regions(self, sums.len() as u64 * block_len, block_len));
            let mut places = sought.places_of(&self.old, &sums).into_iter();
            sums.retain(|&(block, _)| {
                let Some((file, offset)) = places.next().flatten() else { return true };
                let place = ReuseOrigin::File(file, offset);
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
            for unused in RangeSet::from(0..self.old[file].len).without(&used[file]).iter() {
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
        if used.iter().map(RangeSet::len).sum::<u64>() > missing.saturating_mul(RESCAN_PER_MISSING)
        {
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
        let sampled: RangeSet = samples.iter().map(|&block| bytes_of(block)).collect();
        self.find_blocks(Kind::FineSums, &sampled.intersection(&self.missing())).await;

        let missing = self.missing();
        let is_promising = |&block: &u64| is_worth_completing(&missing, bytes_of(block));
        let around = |block: u64| {
            block.saturating_sub(SAMPLE_EVERY / 2) * COARSE..(block + SAMPLE_EVERY / 2 + 1) * COARSE
        };
        let promising: RangeSet = samples.into_iter().filter(is_promising).map(around).collect();
        let rest = promising.intersection(&missing).without(&sampled);
        self.find_blocks(Kind::FineSums, &rest.first(MAX_FINE_BYTES)).await;
    }

    /// Fetches the bytes that segments lack, where that is well under fetching them whole.
    async fn complete_segments(&mut self) {
        let missing = self.missing();
        let segments = self.plaintext.covering(&missing);
        let bytes =
            segments.iter().flatten().map(|index| self.plaintext.bytes_of(index..index + 1));
        let nearly_whole: RangeSet =
            bytes.filter(|it| is_worth_completing(&missing, it.clone())).collect();
        let blocks = blocks_under(&nearly_whole.intersection(&missing), FINE);
        let blocks = blocks.first(MAX_LOOSE_BYTES / FINE);
        for (request, mut answer) in self.checksums.ask(Kind::Bytes, &blocks).await {
            for run in request.blocks {
                let bytes = run.start * FINE..run.end * FINE;
                let loose = answer.split_to((bytes.end - bytes.start) as usize);
                self.found.fill(bytes, &ReuseOrigin::Memory(loose));
            }
        }
    }
}

/// Whether at least a quarter of `bytes` has been found.
fn is_worth_completing(missing: &RangeSet, bytes: Range<u64>) -> bool {
    let len = bytes.end - bytes.start;
    RangeSet::from(bytes).intersection(missing).len() * 4 <= len * 3
}

fn blocks_under(bytes: &RangeSet, block_len: u64) -> RangeSet {
    bytes.iter().map(|run| run.start / block_len..run.end.div_ceil(block_len)).collect()
}
