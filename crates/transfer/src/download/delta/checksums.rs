//! Asking a source for the checksums of blocks.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use ndnseal_format::{RangeSet, group};
use ndnseal_security::{Manifest, PublicationName};
use tokio::task::JoinSet;

use super::blocks_under;
use crate::{Client, FetchStats};
use ndnseal_format::delta::{Kind, Request, Sum};

/// A producer that offers no checksums may say nothing at all, and is not waited for longer.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
/// Answers on their way at once. These are not paced, so they are kept to one short burst.
const MAX_BYTES_PENDING: usize = 64 << 10;

/// Fetches checksums and loose bytes of one publication, until a request for them fails.
pub(super) struct ChecksumClient {
    client: Client,
    publication: PublicationName,
    len: u64,
    /// The checksums that a repository has, and whether they stand in for the coarse ones.
    stored: Kind,
    uses_stored: bool,
    /// Requests pending at once. It starts at one, and grows by one with each answer.
    window: usize,
    has_failed: bool,
    pub(super) spent: FetchStats,
}

impl ChecksumClient {
    pub(super) fn new(client: &Client, manifest: &Manifest) -> Self {
        Self {
            client: client.clone(),
            publication: manifest.name().clone(),
            len: manifest.segmentation().length(),
            stored: Kind::stored(group::height(manifest)),
            uses_stored: false,
            window: 1,
            has_failed: false,
            spent: FetchStats::default(),
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// The requests for `blocks` that were answered, with their answers, in ascending order.
    pub(super) async fn ask(&mut self, kind: Kind, blocks: &RangeSet) -> Vec<(Request, Bytes)> {
        let mut requests = VecDeque::from(Request::covering(kind, blocks.iter()));
        let most = requests.iter().map(answer_len).max().map_or(1, |len| MAX_BYTES_PENDING / len);
        let mut pending = JoinSet::new();
        let mut answers = Vec::new();
        while !self.has_failed {
            while pending.len() < self.window.min(most)
                && let Some(request) = requests.pop_front()
            {
                let (client, version) = (self.client.clone(), self.publication.clone());
                let timeout = self.patience();
                pending.spawn(async move {
                    let answer = client.sources().delta(&version, &request, timeout).await;
                    (request, answer)
                });
            }
            match pending.join_next().await {
                None => break,
                Some(Ok((request, Ok((answer, cost))))) if answer.len() == answer_len(&request) => {
                    self.spent.bytes_sent += cost.bytes_sent;
                    self.spent.bytes_received += cost.bytes_received;
                    self.window += 1;
                    // A copy, so that the buffer it was received in is not kept.
                    answers.push((request, Bytes::copy_from_slice(&answer)));
                }
                Some(_) => self.has_failed = true,
            }
        }
        answers.sort_unstable_by_key(|(request, _)| request.blocks[0].start);
        answers
    }

    /// The size of a block, and the number and checksum of each whole block under `bytes` that was
    /// answered for, in ascending order. If no source has coarse checksums, wide ones stand in.
    pub(super) async fn sums(&mut self, kind: Kind, bytes: &RangeSet) -> (u64, Vec<(u64, Sum)>) {
        if kind == Kind::CoarseSums && kind != self.stored {
            if !self.uses_stored {
                let answer = self.sums_of_kind(kind, bytes).await;
                if !self.has_failed || self.window > 1 {
                    return answer;
                }
                (self.uses_stored, self.has_failed) = (true, false);
            }
            return self.sums_of_kind(self.stored, bytes).await;
        }
        self.sums_of_kind(kind, bytes).await
    }

    async fn sums_of_kind(&mut self, kind: Kind, bytes: &RangeSet) -> (u64, Vec<(u64, Sum)>) {
        let block_len = kind.block_len();
        let whole_blocks = RangeSet::from(0..self.len / block_len);
        let blocks = &blocks_under(bytes, block_len).intersection(&whole_blocks);
        let mut sums = Vec::new();
        for (request, answer) in self.ask(kind, blocks).await {
            let numbers = request.blocks.into_iter().flatten();
            sums.extend(numbers.zip(answer.as_chunks().0.iter().map(Sum::from_bytes)));
        }
        (block_len, sums)
    }

    fn patience(&self) -> Duration {
        let timeout = self.client.options().timeout;
        if self.window == 1 { timeout.min(FIRST_PATIENCE) } else { timeout }
    }
}

fn answer_len(request: &Request) -> usize {
    request.count() as usize * request.kind.answer_len()
}
