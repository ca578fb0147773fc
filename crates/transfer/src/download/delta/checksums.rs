//! Asking a source for the checksums of blocks.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use ndnseal_format::RangeSet;
use ndnseal_security::PublicationName;
use tokio::task::JoinSet;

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
    /// Requests pending at once. It starts at one, and grows by one with each answer.
    window: usize,
    has_failed: bool,
    pub(super) spent: FetchStats,
}

impl ChecksumClient {
    pub(super) fn new(client: &Client, publication: &PublicationName) -> Self {
        Self {
            client: client.clone(),
            publication: publication.clone(),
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

    /// The number and checksum of each of `blocks` that was answered for, in ascending order.
    pub(super) async fn sums(&mut self, kind: Kind, blocks: &RangeSet) -> Vec<(u64, Sum)> {
        let mut sums = Vec::new();
        for (request, answer) in self.ask(kind, blocks).await {
            let numbers = request.blocks.into_iter().flatten();
            sums.extend(numbers.zip(answer.as_chunks().0.iter().map(Sum::from_bytes)));
        }
        sums
    }

    fn patience(&self) -> Duration {
        let timeout = self.client.options().timeout;
        if self.window == 1 { timeout.min(FIRST_PATIENCE) } else { timeout }
    }
}

fn answer_len(request: &Request) -> usize {
    request.count() as usize * request.kind.answer_len()
}
