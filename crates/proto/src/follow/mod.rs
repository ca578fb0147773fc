//! Following a live stream until its signed end.
//!
//! Checkpoints are asked for before they exist, and the bytes of several are fetched at once, so a
//! [`Follower`] stays about one and a half round trips behind the signer.

mod checkpoints;
mod source;
mod step;

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use futures_channel::mpsc;
use futures_util::StreamExt;
use futures_util::future::select;
use ndnseal_packet::Name;
use ndnseal_security::{PublicationName, VerifiedManifest};

pub use self::source::{OrderedSegments, StreamOutput, StreamSource};
use self::step::CheckpointFetch;
use crate::Error;
use crate::fetch::FetchStats;

/// Checkpoints whose bytes are on their way at once. Beyond that, one step takes in several.
const MAX_STEPS: usize = 8;

/// Where a follower joins a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Join {
    /// At its first byte. One checkpoint vouches for all that came before it.
    #[default]
    Start,
    /// After the bytes that this checkpoint covers.
    Checkpoint(u64),
    /// After all that is there now.
    Latest,
}

/// A position in a stream, from which to follow it.
#[derive(Debug)]
pub struct Follower {
    checkpoint: VerifiedManifest,
    is_latest: bool,
    /// The first byte to write.
    pub start: u64,
}

impl Follower {
    /// Joins the stream whose checkpoint `opened` is what `name` resolved to.
    pub async fn join(
        source: &impl StreamSource,
        name: &Name,
        opened: VerifiedManifest,
        join: Join,
    ) -> Result<Self, Error> {
        let mut is_latest = opened.name().as_name() != name;
        let mut checkpoint = opened;
        if let Join::Checkpoint(sequence) = join {
            let name = checkpoint.name().at_checkpoint(sequence);
            checkpoint = source.open(name.as_name().clone(), None).await?;
            is_latest = false;
        }
        let start = if join == Join::Start { 0 } else { checkpoint.segmentation().length() };
        Ok(Self { checkpoint, is_latest, start })
    }

    /// Moves on to the latest checkpoint, which must keep the bytes of this one, and returns it.
    pub async fn latest(&mut self, source: &impl StreamSource) -> Result<&VerifiedManifest, Error> {
        if !self.is_latest {
            let name = self.checkpoint.name();
            let stream = PublicationName::new(name.prefix().clone(), name.version())?;
            let latest = source.open(stream.as_name().clone(), None).await?;
            if latest.name().checkpoint() > name.checkpoint() {
                // Its first bytes come only once it has been checked against the earlier one.
                CheckpointFetch::between(source, &self.checkpoint, &latest)?.next().await?;
                self.checkpoint = latest;
            }
            self.is_latest = true;
        }
        Ok(&self.checkpoint)
    }

    /// Writes the stream to `output` as it grows. At its signed end, it returns the last checkpoint
    /// and what the segments cost.
    ///
    /// It fails with [`Error::Truncated`] if the producer is gone, or signs nothing for `max_idle`.
    /// What was verified before a failure is still written.
    pub async fn run<O: StreamOutput>(
        self,
        source: &impl StreamSource,
        output: &mut O,
        max_idle: Option<Duration>,
    ) -> Result<(VerifiedManifest, FetchStats), O::Error> {
        // One more is being written, and the channel has one more place for its sender.
        let (mut sender, mut steps) = mpsc::channel(MAX_STEPS - 2);
        let first = CheckpointFetch::first(source, &self.checkpoint, self.start);
        let watch = async {
            let (start, is_latest) = (&self.checkpoint, self.is_latest);
            let watched = checkpoints::watch(source, start, is_latest, max_idle, &mut sender).await;
            if let Err(error) = watched {
                let _ = sender.clone().try_send(Err(error));
            }
            sender.close_channel();
            pending().await
        };
        let write = async {
            let (mut step, mut spent) = (first, FetchStats::default());
            loop {
                while let Some(bytes) = step.next().await? {
                    output.write(bytes).await?;
                }
                // Even a step with no bytes leaves the output as the stream has it.
                output.write(&[]).await?;
                spent += step.stats();
                match steps.next().await {
                    Some(next) => step = next?,
                    None => return Ok((step.into_checkpoint(), spent)),
                }
            }
        };
        select(pin!(write), pin!(watch)).await.factor_first().0
    }
}
