//! Finding runs of zeros by a source's checksums, once a fetch has met some.

use ndnseal_files::sparse::is_zeros;
use ndnseal_format::RangeSet;
use ndnseal_format::delta::{Kind, Sum};

use super::checksums::ChecksumClient;
use crate::download::plaintext::Plaintext;
use crate::download::search::{LocalCandidate, SegmentBatch, SegmentOrigin};
use crate::{Client, FetchStats};

/// So many bytes of zeros suggest that there are more.
const FIRST_THRESHOLD: u64 = 128 << 10;

/// Costs nothing until it has been shown zeros.
pub(crate) struct ZeroFinder {
    checksums: ChecksumClient,
    /// The bytes of zeros that the last search found, and those that were fetched since.
    seen: u64,
    /// It grows with each search that finds less, so that scattered zeros cause few searches.
    threshold: u64,
}

impl ZeroFinder {
    pub(crate) fn new(client: &Client, plaintext: &Plaintext) -> Self {
        let checksums = ChecksumClient::new(client, plaintext.manifest());
        Self { checksums, seen: 0, threshold: FIRST_THRESHOLD }
    }

    /// Counts the fetched segments of `batch` that are all zeros.
    pub(crate) fn notice(&mut self, batch: &SegmentBatch) {
        if batch.origin == SegmentOrigin::Fetched {
            let contents = batch.segments.iter().map(|segment| segment.content());
            self.seen += contents.filter(|it| is_zeros(it)).map(|it| it.len() as u64).sum::<u64>();
        }
    }

    pub(crate) fn expects_more(&self) -> bool {
        self.seen >= self.threshold && !self.checksums.has_failed()
    }

    /// Zeros for each block under `segments` that has their checksum.
    pub(crate) async fn find(
        &mut self,
        plaintext: &Plaintext,
        segments: &RangeSet,
    ) -> LocalCandidate {
        let bytes = plaintext.bytes_under(segments);
        let (len, sums) = self.checksums.sums(Kind::CoarseSums, &bytes).await;
        let of_zeros = Sum::of(&vec![0; len as usize]);
        let zeros = sums.into_iter().filter(|&(_, sum)| sum == of_zeros);
        let bytes: RangeSet = zeros.map(|(block, _)| block * len..(block + 1) * len).collect();
        self.seen = bytes.len();
        if self.seen < self.threshold {
            self.threshold = self.threshold.saturating_mul(4);
        }
        LocalCandidate { bytes, ..LocalCandidate::empty() }
    }

    /// What the checksums cost.
    pub(crate) fn spent(&self) -> FetchStats {
        self.checksums.spent
    }
}
