//! From a request to the bytes and segments that it needs. All that cannot be combined is refused here.

use ndnseal_security::{Scheme, VerifiedManifest, VerifiedSegment};

use super::{DownloadError, DownloadOptions};
use crate::content::{Choice, Plaintext, Runs, Selection, Span};
use crate::{Client, Error, FetchStats, Listing};

/// A request, resolved against a manifest and its listing.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) plaintext: Plaintext,
    pub(super) listing: Option<Listing>,
    /// The segments that held the listing, which need not be fetched again.
    pub(super) known: Vec<VerifiedSegment>,
    /// What the listing cost.
    pub(crate) spent: FetchStats,
}

impl Plan {
    /// Refuses what `options` cannot mean, and fetches the listing if there is one.
    pub(crate) async fn new(
        client: &Client,
        manifest: &VerifiedManifest,
        options: &DownloadOptions,
    ) -> Result<Self, Error> {
        check(manifest, options)?;
        let plaintext = if options.save_seal {
            Plaintext::as_signed(manifest)
        } else {
            Plaintext::open(manifest, options.decrypt.as_ref())?
        };
        let mut plan =
            Self { plaintext, listing: None, known: Vec::new(), spent: FetchStats::default() };
        plan.fetch_listing(client).await?;
        Ok(plan)
    }

    /// What is to be written at a path.
    pub(super) fn selection(&self, options: &DownloadOptions) -> Result<Selection, DownloadError> {
        match &self.listing {
            Some(listing) if options.makes_folder(self.plaintext.manifest()) => {
                Ok(Selection::Paths(Choice::new(listing.clone(), &options.only)?))
            }
            _ => Ok(Selection::Span(self.span(options)?)),
        }
    }

    /// What is to be handed out as plain bytes, which can have no paths and no seal beside them.
    pub(crate) fn bare_span(&self, options: &DownloadOptions) -> Result<Span, DownloadError> {
        if options.save_seal {
            return Err(DownloadError::SealWithoutPath);
        }
        self.span(options)
    }

    pub(super) fn into_listing(self) -> Result<Listing, DownloadError> {
        let name = self.plaintext.manifest().name().as_name();
        self.listing.ok_or_else(|| DownloadError::NotADirectory { name: name.clone() })
    }

    /// The segments under `bytes`. Once that is all the files, it is the listing too, as a seal needs.
    pub(super) fn segments_for(&self, bytes: &Runs) -> Runs {
        if *bytes == self.plaintext.file_bytes().into() {
            return self.plaintext.segments().into();
        }
        bytes.iter().map(|run| self.plaintext.segments_of(run)).collect()
    }

    fn span(&self, options: &DownloadOptions) -> Result<Span, DownloadError> {
        let Some(listing) = &self.listing else {
            return Span::of(self.plaintext.file_bytes(), None, options.range.clone());
        };
        let choice = Choice::new(listing.clone(), &options.only)?;
        let name = self.plaintext.manifest().name().as_name();
        let file =
            choice.single_file().ok_or_else(|| DownloadError::NotOneFile { name: name.clone() })?;
        Span::of(file.bytes.clone(), Some(file.clone()), options.range.clone())
    }

    async fn fetch_listing(&mut self, client: &Client) -> Result<(), Error> {
        let Some(bytes) = self.plaintext.listing_bytes() else { return Ok(()) };
        Listing::check_len(bytes.end - bytes.start)?;
        let segments = self.plaintext.segments_of(bytes.clone());
        let keep = |segment| self.known.push(segment);
        self.spent = client.fetch(self.plaintext.manifest(), segments, keep).await?;
        self.known.sort_unstable_by_key(VerifiedSegment::index);

        let mut trailer = Vec::new();
        let listing_len = self.plaintext.extract(&self.known, &bytes, &mut trailer)?.len();
        let start = trailer.len() - listing_len;
        let wire = bytes::Bytes::from(trailer).slice(start..);
        self.listing = Some(Listing::after_files(bytes.start, wire)?);
        Ok(())
    }
}

fn check(manifest: &VerifiedManifest, options: &DownloadOptions) -> Result<(), DownloadError> {
    let name = manifest.name().as_name().clone();
    if !options.only.is_empty() && manifest.listing_len().is_none() {
        return Err(DownloadError::NotADirectory { name });
    }
    if options.require_end && manifest.checkpoint().is_some_and(|checkpoint| !checkpoint.end) {
        return Err(DownloadError::NotEnded { name });
    }
    if options.save_seal {
        if options.range.is_some() || !options.only.is_empty() || options.add {
            return Err(DownloadError::SealOfPart { name });
        }
        if options.decrypt.is_some() {
            return Err(DownloadError::SealOfPlaintext { name });
        }
        if manifest.checkpoint().is_some() {
            return Err(DownloadError::SealOfStream { name });
        }
    }
    if options.reuse.is_some() {
        if manifest.recipients().is_some() {
            return Err(DownloadError::ReuseOfSecret { name });
        }
        if manifest.segmentation().scheme() == Scheme::PerSegment {
            return Err(DownloadError::ReuseWithoutProofs { name });
        }
    }
    Ok(())
}
