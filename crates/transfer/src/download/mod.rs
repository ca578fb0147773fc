//! Fetching to a path or a pipe.
//!
//! Every task here is one mechanism: a manifest and a set of wanted segments. A partial file and
//! an older copy are merely two more untrusted sources, whose segments meet the same verifier.

mod follow;
mod journal;
mod ordered;
mod partial;
mod plaintext;
mod reuse;
mod segments;
mod sink;
mod store;

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use follow::Join;
use ndnseal_security::{PrivateKey, Scheme, VerifiedManifest, VerifiedSegment};
pub(crate) use plaintext::Plaintext;
pub use segments::Order;

use crate::client::Fetch;
use crate::{Consumer, Error, FetchStats, Listing, Progress};

/// What to fetch of a publication, and how. The default is all of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DownloadOptions {
    /// Only these bytes. A range that ends past the end is cut, and one that starts past it refused.
    pub range: Option<Range<u64>>,
    /// Of a directory, only these paths and what is under them.
    pub only: Vec<PathBuf>,
    /// The order in which segments are asked for.
    pub order: Order,
    /// Whether an existing file, or for a directory an existing directory, is replaced whole.
    pub replace: bool,
    /// Whether to write `PATH.seal` too, so that the copy can be served as a mirror.
    pub save_seal: bool,
    /// An older copy. What it has right, at the same offset or in a directory at the same path, is not fetched.
    pub reuse: Option<PathBuf>,
    /// A recipient's key, for an encrypted publication.
    pub decrypt: Option<PrivateKey>,
    /// Told of each segment that is in place.
    pub progress: Progress,
}

/// How a download went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The bytes that the output holds.
    pub bytes: u64,
    /// What the network was asked for.
    pub network: FetchStats,
    /// Segments that an interrupted download had left, and that verified.
    pub segments_resumed: u64,
    /// Segments taken from an older copy.
    pub segments_reused: u64,
}

impl Consumer {
    /// Fetches a file or directory to `path`, which appears only when it is complete.
    ///
    /// Until then the work is in `PATH.ndnseal-part` and `PATH.ndnseal-resume`. If they are left by
    /// any interruption, the same call continues from whatever in them still verifies.
    pub async fn download(
        &mut self,
        manifest: &VerifiedManifest,
        path: &Path,
        options: &DownloadOptions,
    ) -> Result<Report, Error> {
        options.check(manifest)?;
        let plaintext = Plaintext::new(manifest, options.decrypt.as_ref(), options.save_seal)?;
        let partial = partial::Partial::claim(path, manifest, options)?;
        let (listing, network) = match manifest.listing_len() {
            Some(_) => self
                .fetch_listing(manifest)
                .await
                .map(|(listing, segments, stats)| (Some((listing, segments)), stats))?,
            None => (None, FetchStats::default()),
        };
        let (options, seed) = (options.clone(), fastrand::u64(..));
        let mut report = self
            .run(manifest, move |handle| {
                store::run(handle, partial, plaintext, listing, &options, seed)
            })
            .await?;
        report.network += network;
        Ok(report)
    }

    /// Fetches a file, or a range of it, into `writer`: in order, and with a bounded buffer.
    ///
    /// After an error, `writer` has had a verified beginning of the content and nothing else.
    pub async fn write_to(
        &mut self,
        manifest: &VerifiedManifest,
        mut writer: impl Write + Send + 'static,
        options: &DownloadOptions,
    ) -> Result<Report, Error> {
        options.check(manifest)?;
        let unfit = [
            (manifest.listing_len().is_some(), "a directory"),
            (options.save_seal, "a download that saves its seal"),
            (options.reuse.is_some(), "a download that reuses an older copy"),
        ];
        if let Some((_, what)) = unfit.iter().find(|(applies, _)| *applies) {
            return Err(Error::Usage(format!("{what} cannot go to a pipe; give a path")));
        }
        let plaintext = Plaintext::new(manifest, options.decrypt.as_ref(), false)?;
        let (bytes, order, progress, seed, window) = (
            plaintext.cut(options.range.clone())?,
            options.order,
            options.progress.clone(),
            fastrand::u64(..),
            self.client.options().window.min(1024),
        );
        self.run(manifest, move |handle| {
            let segments = plaintext.segments_of(bytes.clone());
            handle.want(order.within_batches(segments.clone(), window.div_ceil(2) as u64, seed));
            ordered::write(handle, &plaintext, bytes, segments, &mut writer, &progress, |_| Ok(()))
        })
        .await
    }

    /// Fetches the listing of a directory.
    pub async fn listing(&mut self, manifest: &VerifiedManifest) -> Result<Listing, Error> {
        Ok(self.fetch_listing(manifest).await?.0)
    }

    async fn fetch_listing(
        &mut self,
        manifest: &VerifiedManifest,
    ) -> Result<(Listing, Vec<VerifiedSegment>, FetchStats), Error> {
        let not_one = || {
            Error::Usage(format!(
                "{} is a file, not a directory; fetch it instead",
                manifest.name()
            ))
        };
        let mut segments = Vec::new();
        let stats = self
            .fetch(
                manifest,
                Listing::segments(manifest)?.ok_or_else(not_one)?.collect(),
                |segment| segments.push(segment),
            )
            .await?;
        segments.sort_unstable_by_key(VerifiedSegment::index);
        let trailer = segments.iter().map(VerifiedSegment::content).collect::<Vec<_>>().concat();
        Ok((Listing::from_trailer(manifest, &trailer.into())?, segments, stats))
    }

    /// Runs `job`, which may block, on a thread of its own, and fetches what it asks for.
    async fn run(
        &mut self,
        manifest: &VerifiedManifest,
        job: impl FnOnce(&mut Fetch) -> Result<Report, Error> + Send + 'static,
    ) -> Result<Report, Error> {
        let mut fetch = self.client.segments(manifest);
        let _guard = fetch.stop_guard();
        let job = move || job(&mut fetch).map(|report| Report { network: fetch.stats(), ..report });
        let job = tokio::task::spawn_blocking(job);
        job.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

impl DownloadOptions {
    fn check(&self, manifest: &VerifiedManifest) -> Result<(), Error> {
        let (is_directory, is_stream) =
            (manifest.listing_len().is_some(), manifest.checkpoint().is_some());
        let is_part = self.range.is_some() || !self.only.is_empty();
        let conflicts = [
            (
                is_directory && self.range.is_some(),
                "a directory has no byte ranges; choose paths in it",
            ),
            (
                !is_directory && !self.only.is_empty(),
                "it is a file, so there are no paths to choose from",
            ),
            (
                self.save_seal && is_part,
                "a seal covers the whole, so it cannot be saved with a part",
            ),
            (
                self.save_seal && self.decrypt.is_some(),
                "its seal covers the ciphertext, so it cannot be saved with the plaintext",
            ),
            (
                self.save_seal && is_stream,
                "a live stream cannot be mirrored; copy its file and seal instead",
            ),
            (
                self.reuse.is_some() && (is_part || is_stream),
                "an older copy helps only a whole file or directory",
            ),
            (
                self.reuse.is_some() && manifest.recipients().is_some(),
                "each encrypted version has its own key, so an older copy cannot help",
            ),
            (
                self.reuse.is_some() && manifest.segmentation().scheme() == Scheme::PerSegment,
                "the per-segment scheme has no proofs to compare an older copy with",
            ),
        ];
        conflicts.iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, why)| {
            Err(Error::Usage(format!("cannot fetch {} that way: {why}", manifest.name())))
        })
    }
}
