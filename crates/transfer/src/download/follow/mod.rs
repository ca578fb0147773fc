//! Following a live stream into a writer or a file, with the logic of [`ndnseal_proto::follow`].

mod file;

use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use ndnseal_files::FileError;
use ndnseal_packet::Name;
use ndnseal_proto::follow::{Follower, OrderedSegments, StreamOutput, StreamSource};
use ndnseal_security::{VerifiedManifest, VerifiedSegment};
use tokio::io::AsyncWrite;

use self::file::{Growing, verify_beginning};
use super::pipe::{self, Blocking};
use super::record_files::RecordFiles;
use super::stream::SegmentStream;
use super::{DownloadError, Order, Report, Snapshot, on_own_thread};
use crate::download::plaintext::Plaintext;
use crate::{Client, Error, FetchStats};

pub use ndnseal_proto::follow::Join;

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
        let options = options.into();
        let follower = self.join(name, options.join).await?;
        self.run_follower(follower, writer, options).await
    }

    /// As [`follow`](Self::follow), for a writer that blocks. It gets a thread of its own.
    pub async fn follow_to_writer(
        &self,
        name: &Name,
        writer: impl Write + Send + 'static,
        options: impl Into<FollowOptions>,
    ) -> Result<(VerifiedManifest, Report), Error> {
        let (client, options, writer) = (self.clone(), options.into(), Blocking(Box::new(writer)));
        let follower = self.join(name, options.join).await?;
        on_own_thread(async move { client.run_follower(follower, writer, options).await }).await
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
        let (client, options, path) = (self.clone(), options.into(), path.as_ref().to_owned());
        let mut follower = self.join(name, options.join).await?;
        on_own_thread(async move {
            let mut file = Growing::claim(&path)?;
            let mut kept = None;
            // Where an earlier run from the latest checkpoint began is not known.
            if file.exists() && options.join != Join::Latest {
                let start = follower.start;
                kept = verify_beginning(&client, follower.latest(&client).await?, start, &path)
                    .await?;
            }
            if file.exists() && kept.is_none() && !options.replace {
                return Err(FileError::Exists(path).into());
            }
            let mut report = kept.unwrap_or_default();
            follower.start += report.bytes;
            file.keep(report.bytes);

            let (end, rest) =
                client.run_follower(follower, Blocking(Box::new(file)), options).await?;
            report.absorb(rest);
            if options.join == Join::Start {
                let mut record = Snapshot::open(&client, &end, None).await?.record(None);
                RecordFiles::in_state(&client, end.name().prefix(), &path)
                    .finish(&mut record, &path)?;
            }
            Ok((end, report))
        })
        .await
    }

    async fn join(&self, name: &Name, join: Join) -> Result<Follower, Error> {
        let opened = self.open(name).await?;
        if opened.checkpoint().is_none() {
            return Err(DownloadError::NotAStream { name: opened.name().as_name().clone() }.into());
        }
        Ok(Follower::join(self, name, opened, join).await?)
    }

    async fn run_follower(
        &self,
        follower: Follower,
        writer: impl AsyncWrite + Unpin,
        options: FollowOptions,
    ) -> Result<(VerifiedManifest, Report), Error> {
        let start = follower.start;
        let (end, network) = follower.run(self, &mut Flushed(writer), options.max_idle).await?;
        let bytes = end.segmentation().length() - start;
        Ok((end, Report { bytes, network, ..Report::default() }))
    }
}

impl StreamSource for Client {
    type Segments = SegmentStream;

    async fn open(
        &self,
        name: Name,
        wait: Option<Duration>,
    ) -> Result<VerifiedManifest, ndnseal_proto::Error> {
        self.policy().open(self, &name, wait).await
    }

    fn fetch_in_order(&self, manifest: &VerifiedManifest, segments: Range<u64>) -> SegmentStream {
        let mut stream = SegmentStream::new(self, &Plaintext::as_signed(manifest), segments.into());
        stream.start(Vec::new(), Order::Sequential, Some(SegmentStream::usual_stretch(self)));
        stream
    }

    fn timeout(&self) -> Duration {
        self.options().timeout
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }
}

impl OrderedSegments for SegmentStream {
    async fn next_run(&mut self) -> Result<Option<Vec<VerifiedSegment>>, ndnseal_proto::Error> {
        Ok(self.next().await?.map(|batch| batch.segments))
    }

    fn stats(&self) -> FetchStats {
        self.report().network
    }
}

struct Flushed<W>(W);

impl<W: AsyncWrite + Unpin> StreamOutput for Flushed<W> {
    type Error = Error;

    async fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        pipe::write(&mut self.0, bytes).await
    }
}
