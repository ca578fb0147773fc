//! Following a live stream until its signed end.
//!
//! Checkpoints are asked for before they exist, and the bytes of several are fetched at once, so a
//! follower stays about one and a half round trips behind the signer.

mod checkpoints;
mod file;
mod step;

use std::collections::VecDeque;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{PublicationName, VerifiedManifest};
use tokio::io::AsyncWrite;

use self::checkpoints::Checkpoints;
use self::file::{Growing, verify_beginning};
use self::step::Step;
use super::pipe::{self, Blocking};
use super::record::Record;
use super::record_files::RecordFiles;
use super::{DownloadError, Report, Snapshot, on_own_thread};
use crate::{Client, Error};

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

/// How to follow a stream. A [`Join`] will do in their place.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct FollowOptions {
    /// Where to begin.
    pub join: Join,
    /// How long to wait for a new checkpoint; by default, for as long as a source offers an old one.
    ///
    /// An idle producer signs nothing, so only this bounds how long a replay can hold a follower.
    pub max_idle: Option<Duration>,
    /// Whether a file that is not the stream's beginning is replaced.
    pub replace: bool,
}

impl From<Join> for FollowOptions {
    fn from(join: Join) -> Self {
        Self { join, ..Self::default() }
    }
}

impl Client {
    /// Writes the stream `name` to `writer` as it grows, and returns its last checkpoint at its signed end.
    ///
    /// Each checkpoint must keep all bytes of the one before, or this fails before writing any of its
    /// own. A producer that falls silent for the whole timeout gives [`Error::Truncated`].
    ///
    /// ```
    #[doc = include_str!("../../doc_setup.txt")]
    /// let mut seen = Vec::new();
    /// client.follow(&log, &mut seen, ndnseal_transfer::Join::Start).await?;
    /// assert_eq!(seen, b"started\nfinished\n");
    /// # Ok(()) }
    /// ```
    pub async fn follow(
        &self,
        name: &Name,
        writer: impl AsyncWrite + Unpin,
        options: impl Into<FollowOptions>,
    ) -> Result<(VerifiedManifest, Report), Error> {
        Follower::join(self, name, options.into()).await?.run(writer).await
    }

    /// As [`follow`](Self::follow), for a writer that blocks. It gets a thread of its own.
    pub async fn follow_to_writer(
        &self,
        name: &Name,
        writer: impl Write + Send + 'static,
        options: impl Into<FollowOptions>,
    ) -> Result<(VerifiedManifest, Report), Error> {
        let follower = Follower::join(self, name, options.into()).await?;
        on_own_thread(follower.run(Blocking(Box::new(writer)))).await
    }

    /// As [`follow`](Self::follow), into a file that grows under its own name.
    ///
    /// If the file holds the beginning already, that is verified and kept.
    pub async fn follow_to_file(
        &self,
        name: &Name,
        path: impl AsRef<Path>,
        options: impl Into<FollowOptions>,
    ) -> Result<(VerifiedManifest, Report), Error> {
        let path = path.as_ref().to_owned();
        let mut follower = Follower::join(self, name, options.into()).await?;
        on_own_thread(async move {
            let mut file = Growing::claim(&path)?;
            if file.exists() {
                file.keep(follower.resume(&path).await?);
            }
            let (client, is_whole) =
                (follower.client.clone(), follower.options.join == Join::Start);
            let (end, report) = follower.run(Blocking(Box::new(file))).await?;
            if is_whole {
                let mut record = Record::new(&Snapshot::open(&client, &end, None).await?, None);
                RecordFiles::in_state(&client, end.name().prefix(), &path)
                    .finish(&mut record, &path)?;
            }
            Ok((end, report))
        })
        .await
    }
}

struct Follower {
    client: Client,
    options: FollowOptions,
    /// The checkpoint that the last step leads to.
    reached: VerifiedManifest,
    is_latest: bool,
    /// The first byte to write.
    start: u64,
    report: Report,
}

impl Follower {
    async fn join(client: &Client, name: &Name, options: FollowOptions) -> Result<Self, Error> {
        let mut reached = client.open(name).await?;
        if reached.checkpoint().is_none() {
            let name = reached.name().as_name().clone();
            return Err(DownloadError::NotAStream { name }.into());
        }
        let mut is_latest = reached.name().as_name() != name;
        if let Join::Checkpoint(sequence) = options.join {
            reached = client.open(reached.name().at_checkpoint(sequence).as_name()).await?;
            is_latest = false;
        }
        let start = if options.join == Join::Start { 0 } else { reached.segmentation().length() };
        let report = Report::default();
        Ok(Self { client: client.clone(), options, reached, is_latest, start, report })
    }

    /// Moves past what the file at `path` holds, and returns how much of it to keep.
    async fn resume(&mut self, path: &Path) -> Result<u64, Error> {
        let kept = match self.options.join {
            // Where an earlier run began is not known.
            Join::Latest => None,
            _ => {
                self.skip_to_latest().await?;
                verify_beginning(&self.client, &self.reached, self.start, path).await?
            }
        };
        match kept {
            Some(kept) => {
                self.start += kept.bytes;
                self.report.absorb(kept);
                Ok(kept.bytes)
            }
            None if self.options.replace => Ok(0),
            None => Err(Error::Exists(path.into())),
        }
    }

    async fn skip_to_latest(&mut self) -> Result<(), Error> {
        if self.is_latest {
            return Ok(());
        }
        let name = self.reached.name();
        let stream = PublicationName::new(name.prefix().clone(), name.version())?;
        let latest = self.client.open(stream.as_name()).await?;
        if latest.name().checkpoint() > name.checkpoint() {
            // Its first bytes come only once it has been checked against the earlier one.
            Step::between(&self.client, &self.reached, &latest)?.next().await?;
            self.reached = latest;
        }
        self.is_latest = true;
        Ok(())
    }

    async fn run(
        mut self,
        mut writer: impl AsyncWrite + Unpin,
    ) -> Result<(VerifiedManifest, Report), Error> {
        let client = &self.client;
        let mut steps = VecDeque::from([Step::first(client, &self.reached, self.start)]);
        let mut checkpoints =
            Checkpoints::after(client, &self.reached, self.is_latest, self.options.max_idle);
        // What was verified before a failure is still written.
        let mut failure = None;
        loop {
            let has_room = steps.len() < MAX_STEPS;
            let wants_more = has_room && failure.is_none() && !checkpoints.has_ended();
            let has_step = !steps.is_empty();
            tokio::select! {
                biased;
                bytes = async { steps[0].next().await }, if has_step => match bytes? {
                    Some(bytes) => pipe::write(&mut writer, bytes).await?,
                    None => {
                        // Even a step with no bytes leaves the output as the stream has it.
                        pipe::write(&mut writer, &[]).await?;
                        self.report.absorb(steps[0].report());
                        steps.pop_front();
                    }
                },
                later = checkpoints.next(), if wants_more => {
                    let step = |later| Ok((Step::between(client, &self.reached, &later)?, later));
                    match later.and_then(step) {
                        Ok((step, later)) => {
                            steps.push_back(step);
                            self.reached = later;
                        }
                        Err(error) => failure = Some(error),
                    }
                }
                else => break,
            }
        }
        match failure {
            Some(error) => Err(error),
            None => Ok((self.reached, self.report)),
        }
    }
}
