//! Noticing that a published file has changed, without waiting for a consumer to ask for it.
//!
//! Each segment is compared with its seal as it is served, so nothing depends on how soon this is.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ndnseal_content::EncodeBuffers;
use ndnseal_proto::responder::{VersionKey, key_of};
use tokio::task::JoinHandle;
use tokio::time::{Sleep, sleep};

use super::open_versions::OpenVersions;
use crate::{Error, Publication};

/// The pause between two rounds.
const INTERVAL: Duration = Duration::from_millis(500);
/// The publications that one round looks at; more than these take turns.
const ROUND_PUBLICATIONS: usize = 1024;
/// The bytes of touched files that one round hashes, which leaves the disk to serving.
const ROUND_BYTES: u64 = 128 << 20;

/// The publications that a round found changed, each with its reason.
type Changed = Vec<(Publication, Error)>;

/// Looks at files in rounds, on one thread. With only content in memory, it has no thread or timer.
#[derive(Debug, Default)]
pub(super) struct FileWatcher {
    state: WatchState,
    /// Where the last round stopped short of the end.
    after: Option<VersionKey>,
}

#[derive(Debug, Default)]
enum WatchState {
    #[default]
    Idle,
    Pausing(Pin<Box<Sleep>>),
    Looking(JoinHandle<Changed>),
}

impl FileWatcher {
    /// Waits for the end of a round.
    pub(super) fn poll_round(&mut self, cx: &mut Context, open: &OpenVersions) -> Poll<Changed> {
        loop {
            match &mut self.state {
                WatchState::Idle if open.watched_after(None).next().is_none() => {
                    return Poll::Pending;
                }
                WatchState::Idle => self.state = WatchState::Pausing(Box::pin(sleep(INTERVAL))),
                WatchState::Pausing(pause) => {
                    ready!(pause.as_mut().poll(cx));
                    let round = self.next_round(open);
                    self.state =
                        WatchState::Looking(tokio::task::spawn_blocking(|| look_at(round)));
                }
                WatchState::Looking(round) => {
                    let changed = ready!(Pin::new(round).poll(cx));
                    self.state = WatchState::Idle;
                    return Poll::Ready(changed.unwrap_or_default());
                }
            }
        }
    }

    fn next_round(&mut self, open: &OpenVersions) -> Vec<Publication> {
        let rest = open.watched_after(self.after.take());
        let round: Vec<_> = rest.take(ROUND_PUBLICATIONS).cloned().collect();
        if let Some(last) = round.get(ROUND_PUBLICATIONS - 1) {
            self.after = Some(key_of(last.seal().manifest().name()));
        }
        round
    }
}

fn look_at(publications: Vec<Publication>) -> Changed {
    let mut budget = ROUND_BYTES;
    let mut scratch = EncodeBuffers::default();
    let mut changed = Vec::new();
    for publication in publications {
        if let Err(error) = publication.watch(&mut budget, &mut scratch) {
            changed.push((publication, error.into()));
        }
    }
    changed
}
