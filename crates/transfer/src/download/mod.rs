//! Fetching to a path, a writer or memory.
//!
//! A [`Snapshot`] turns a request into a selection of bytes or paths. A `DownloadPlan` says for each
//! byte whether it is kept, copied from an older file or fetched, and brings it, verified, to a `Sink`.
//! For a path, `save` wraps that in a transaction.

mod check;
mod delta;
mod diff;
mod error;
mod follow;
mod journal;
mod options;
mod part;
mod pipe;
pub(crate) mod plaintext;
mod plan;
mod preview;
mod record_files;
mod request;
mod save;
mod search;
mod segment_set;
pub(crate) mod selection;
mod snapshot;
mod stream;
mod subject;

use std::io::Write;
use std::path::Path;

use bytes::Bytes;
use ndnseal_security::{VerifiedManifest, VerifiedSegment};
use tokio::io::AsyncWrite;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use self::pipe::{Blocking, PipeSink};
use self::stream::SegmentStream;
use crate::download::plaintext::Plaintext;
use crate::{Client, Error, FetchStats, Listing};

pub use ndnseal_proto::fetch::Order;

pub(crate) use self::delta::{OldFile, OldFiles, ReuseOrigin, find_repeats, locate_stored};
pub use self::diff::{Difference, DifferenceKind};
pub use self::error::DownloadError;
pub use self::follow::{FollowOptions, Join};
pub use self::options::{DownloadOptions, Report, Saved};
pub(crate) use self::part::PartialOutput;
pub(crate) use self::plan::{DownloadPlan, Mismatch, Sink};
pub(crate) use self::record_files::{find_records, read_record};
pub(crate) use self::request::path_after;
pub use self::request::{Request, Resolved};
pub(crate) use self::save::check_version;
pub(crate) use self::search::{LocalCandidate, SegmentBatch, SegmentOrigin};
pub use self::snapshot::Snapshot;
pub use self::subject::Subject;
pub use crate::output::{Conflict, ConflictKind, Conflicts};

impl Client {
    /// Reads a file, a range of it, or one file of a directory into memory.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// assert_eq!(client.read(&notes, ..).await?, "hello, world");
    /// assert_eq!(client.read(&notes, 7..).await?, "world");
    /// assert_eq!(client.read(&site, "docs/index").await?, "welcome");
    /// # Ok(()) }
    /// ```
    pub async fn read<'a>(
        &self,
        subject: impl Into<Subject<'a>>,
        options: impl Into<DownloadOptions>,
    ) -> Result<Bytes, Error> {
        let mut bytes = Vec::new();
        self.copy_to(subject, &mut bytes, options).await?;
        Ok(bytes.into())
    }

    /// As [`read`](Self::read), into `writer`: in order, and with a bounded buffer.
    ///
    /// After an error, `writer` has had a verified beginning of the content and nothing else. An
    /// older copy is read on the calling task.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let mut writer = Vec::new();
    /// let report = client.copy_to(&notes, &mut writer, 0..5).await?;
    /// assert_eq!((report.bytes, &writer[..]), (5, &b"hello"[..]));
    /// # Ok(()) }
    /// ```
    pub async fn copy_to<'a>(
        &self,
        subject: impl Into<Subject<'a>>,
        writer: impl AsyncWrite + Unpin,
        options: impl Into<DownloadOptions>,
    ) -> Result<Report, Error> {
        let options = options.into();
        let snapshot = self.open_to_read(subject.into(), &options).await?;
        let mut pipe = PipeSink::new(writer, &snapshot, snapshot.span(&options)?);
        let old = OldFiles::list(&options.reuse)?;
        DownloadPlan::new(self, &snapshot, &mut pipe, old, &options).await?.execute(&mut pipe).await
    }

    /// As [`copy_to`](Self::copy_to), for a writer that blocks. It gets a thread of its own.
    pub async fn write_to<'a>(
        &self,
        subject: impl Into<Subject<'a>>,
        writer: impl Write + Send + 'static,
        options: impl Into<DownloadOptions>,
    ) -> Result<Report, Error> {
        let options = options.into();
        let snapshot = self.open_to_read(subject.into(), &options).await?;
        let (client, writer, spent) = (self.clone(), Blocking(Box::new(writer)), snapshot.spent);
        let copy = async move { client.copy_to(&snapshot, writer, options).await };
        let mut report = on_own_thread(copy).await?;
        report.network += spent;
        Ok(report)
    }

    /// Fetches a file or directory to `path`, which appears only when it is complete.
    ///
    /// Until then the work is in `PATH.ndnseal-part` and `PATH.ndnseal-resume`. If they are left by
    /// any interruption, the same call continues from whatever in them still verifies.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let copy = folder.path().join("copy");
    /// client.download(&site, &copy, "docs").await?;
    /// assert_eq!(std::fs::read(copy.join("docs/index"))?, b"welcome");
    /// # Ok(()) }
    /// ```
    pub async fn download<'a>(
        &self,
        subject: impl Into<Subject<'a>>,
        path: impl AsRef<Path>,
        options: impl Into<DownloadOptions>,
    ) -> Result<Saved, Error> {
        let options = options.into();
        let path = path.as_ref().to_owned();
        let client = self.for_download(&options);
        let manifest = client.manifest_of(subject.into()).await?;
        on_own_thread(async move { save::run(&client, &manifest, &path, &options).await }).await
    }

    /// Fetches the listing of a directory. Of `options`, only the recipient's key matters.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let listing = client.listing(&site, ..).await?;
    /// assert_eq!(listing.entries()[1].path.to_str(), Some("docs/index"));
    /// # Ok(()) }
    /// ```
    pub async fn listing<'a>(
        &self,
        subject: impl Into<Subject<'a>>,
        options: impl Into<DownloadOptions>,
    ) -> Result<Listing, Error> {
        let snapshot = self.snapshot(subject, options).await?;
        let name = snapshot.manifest().name().as_name().clone();
        snapshot.listing.ok_or(DownloadError::NotADirectory { name }.into())
    }

    /// Takes a [`Snapshot`]. Of `options`, only the recipient's key matters.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let snapshot = client.snapshot(&site, ..).await?;
    /// let report = client.copy_to(&snapshot, Vec::new(), "docs/index").await?;
    /// assert_eq!((report.bytes, report.network.segments_fetched), (7, 0));
    /// # Ok(()) }
    /// ```
    pub async fn snapshot<'a>(
        &self,
        subject: impl Into<Subject<'a>>,
        options: impl Into<DownloadOptions>,
    ) -> Result<Snapshot, Error> {
        // Each read from the snapshot decides for itself whether an unfinished stream will do.
        let decrypt = options.into().decrypt;
        let options = DownloadOptions { decrypt, allow_unfinished: true, ..Default::default() };
        self.open_to_read(subject.into(), &options).await
    }

    /// Fetches `segments`, each once, and hands them to `take` as they are verified.
    ///
    /// Numbers past the end are skipped.
    pub async fn fetch(
        &self,
        manifest: &VerifiedManifest,
        segments: impl IntoIterator<Item = u64>,
        mut take: impl FnMut(VerifiedSegment),
    ) -> Result<FetchStats, Error> {
        let count = manifest.segmentation().segments();
        let order: Vec<_> = segments.into_iter().filter(|&index| index < count).collect();
        let wanted = order.iter().map(|&index| index..index + 1).collect();
        let mut stream = SegmentStream::new(self, &Plaintext::as_signed(manifest), wanted);
        stream.request(order);
        while let Some(batch) = stream.next().await? {
            batch.segments.into_iter().for_each(&mut take);
        }
        Ok(stream.report().network)
    }

    /// The snapshot of `subject`, if `options` suit reading it as plain bytes, with no path.
    pub(crate) async fn open_to_read(
        &self,
        subject: Subject<'_>,
        options: &DownloadOptions,
    ) -> Result<Snapshot, Error> {
        if options.save_seal || options.update || options.dry_run {
            return Err(DownloadError::NeedsPath.into());
        }
        if let Subject::Snapshot(snapshot) = subject {
            options.check_choices(snapshot.manifest())?;
            return Ok(Snapshot { spent: FetchStats::default(), ..snapshot.clone() });
        }
        let manifest = self.manifest_of(subject).await?;
        options.check(&manifest)?;
        Snapshot::open(self, &manifest, options.decrypt.as_ref()).await
    }

    pub(crate) async fn manifest_of(
        &self,
        subject: Subject<'_>,
    ) -> Result<VerifiedManifest, Error> {
        match subject {
            Subject::Name(name) => self.open(name).await,
            Subject::Manifest(manifest) => Ok(manifest.clone()),
            Subject::Snapshot(snapshot) => Ok(snapshot.manifest().clone()),
        }
    }
}

/// Runs `job`, which may block, on a thread of its own. Dropping this drops the job at its next await.
pub(crate) async fn on_own_thread<T: Send + 'static>(
    job: impl Future<Output = T> + Send + 'static,
) -> T {
    let (mut sender, _receiver) = oneshot::channel::<()>();
    let until_dropped = async move {
        tokio::select! {
            biased;
            () = sender.closed() => None,
            outcome = job => Some(outcome),
        }
    };
    let outcome = crate::blocking(|| Handle::current().block_on(until_dropped)).await;
    outcome.expect("the receiver lives until here")
}
