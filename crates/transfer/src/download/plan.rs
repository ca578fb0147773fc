//! From a request to the bytes and segments that it needs. All that cannot be combined is refused here.

use std::path::{Path, PathBuf};

use ndnseal_security::{Scheme, VerifiedManifest, VerifiedSegment};

use super::older::OldFiles;
use super::trailer::Trailer;
use super::{DownloadError, DownloadOptions};
use crate::content::{Choice, Plaintext, Runs, Selection, Span};
use crate::storage::len;
use crate::unix::access::Privacy;
use crate::{Client, Error, FetchStats, Listing};

/// A request, resolved against a manifest and its listing.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) plaintext: Plaintext,
    pub(super) listing: Option<Listing>,
    pub(super) trailer: Trailer,
    /// What the listing cost.
    pub(crate) spent: FetchStats,
}

impl Plan {
    /// Refuses what `options` cannot mean, and fetches the listing unless `remembered` is it.
    pub(super) async fn new(
        client: &Client,
        manifest: &VerifiedManifest,
        options: &DownloadOptions,
        remembered: Option<&Trailer>,
    ) -> Result<Self, Error> {
        check(manifest, options)?;
        let plaintext = if options.save_seal {
            Plaintext::as_signed(manifest)
        } else {
            Plaintext::open(manifest, options.decrypt.as_ref())?
        };
        let mut plan = Self {
            plaintext,
            listing: None,
            trailer: Trailer::default(),
            spent: FetchStats::default(),
        };
        plan.fetch_listing(client, remembered).await?;
        Ok(plan)
    }

    /// The plan for another request to the same content, which costs nothing more.
    pub(super) fn again(&self, options: &DownloadOptions) -> Result<Self, DownloadError> {
        check(self.plaintext.manifest(), options)?;
        Ok(Self { spent: FetchStats::default(), ..self.clone() })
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

    /// What is to be handed out as plain bytes, which can have no paths and no files beside them.
    pub(crate) fn bare_span(&self, options: &DownloadOptions) -> Result<Span, DownloadError> {
        if options.save_seal || options.update {
            return Err(DownloadError::NeedsPath);
        }
        self.span(options)
    }

    pub(super) fn into_listing(self) -> Result<Listing, DownloadError> {
        let name = self.plaintext.manifest().name().as_name();
        self.listing.ok_or_else(|| DownloadError::NotADirectory { name: name.clone() })
    }

    /// The segments under `bytes`. Empty content has one, and a seal needs the listing's too.
    pub(super) fn segments_for(&self, bytes: &Runs, options: &DownloadOptions) -> Runs {
        if options.save_seal || self.plaintext.len() == 0 {
            return self.plaintext.segments().into();
        }
        bytes.iter().map(|run| self.plaintext.segments_of(run)).collect()
    }

    /// The first segment of the listing and any others of `wanted`, which need not be fetched again.
    pub(super) fn known(&self, wanted: &Runs) -> Vec<VerifiedSegment> {
        let Some(bytes) = self.plaintext.listing_bytes() else { return Vec::new() };
        let mut segments = self.plaintext.segments_of(bytes);
        if !wanted.contains(segments.end.saturating_sub(1)) {
            segments.end = segments.start + 1;
        }
        self.trailer.verified(&self.plaintext, segments)
    }

    /// The older copies that `options` give. An update has its `output` for one, where that can help.
    pub(super) fn old_files(
        &self,
        options: &DownloadOptions,
        output: Option<&Path>,
    ) -> Result<OldFiles, Error> {
        let can_help = check_reuse(self.plaintext.manifest()).is_ok();
        let output = output.filter(|output| options.update && can_help && output.exists());
        let mut copies = output.into_iter().chain(options.reuse.as_deref());
        let main = copies.next();
        OldFiles::list(main, copies.chain(options.also_reuse.iter().map(PathBuf::as_path)))
    }

    pub(super) fn privacy(&self) -> Privacy {
        if self.plaintext.is_decrypted() { Privacy::Private } else { Privacy::Usual }
    }

    fn span(&self, options: &DownloadOptions) -> Result<Span, DownloadError> {
        let Some(listing) = &self.listing else {
            return Span::of(self.plaintext.file_bytes(), None, options.range.clone());
        };
        let choice = Choice::new(listing.clone(), &options.only)?;
        let name = self.plaintext.manifest().name().as_name();
        let file =
            choice.single_file().ok_or_else(|| DownloadError::NotOneFile { name: name.clone() })?;
        Span::of(file.bytes.clone(), Some(file), options.range.clone())
    }

    async fn fetch_listing(
        &mut self,
        client: &Client,
        remembered: Option<&Trailer>,
    ) -> Result<(), Error> {
        let Some(bytes) = self.plaintext.listing_bytes() else { return Ok(()) };
        Listing::check_len(bytes.end - bytes.start)?;
        let segments = self.plaintext.segments_of(bytes.clone());
        match remembered.filter(|it| it.is_genuine(&self.plaintext, segments.clone())) {
            Some(trailer) => self.trailer = trailer.clone(),
            None => {
                (self.trailer, self.spent) =
                    Trailer::fetch(client, &self.plaintext, segments).await?
            }
        }
        let trailer = &self.trailer.plaintext;
        let wire = trailer.slice(trailer.len() - len(&bytes)..);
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
        if options.range.is_some() || !options.only.is_empty() || options.add || options.update {
            return Err(DownloadError::SealOfPart { name });
        }
        if options.decrypt.is_some() {
            return Err(DownloadError::SealOfPlaintext { name });
        }
        if manifest.checkpoint().is_some() {
            return Err(DownloadError::SealOfStream { name });
        }
    }
    if options.update && options.range.is_some() {
        return Err(DownloadError::UpdateOfRange);
    }
    if options.reuse.is_some() || !options.also_reuse.is_empty() {
        check_reuse(manifest)?;
    }
    Ok(())
}

fn check_reuse(manifest: &VerifiedManifest) -> Result<(), DownloadError> {
    let name = manifest.name().as_name().clone();
    if manifest.recipients().is_some() {
        return Err(DownloadError::ReuseOfSecret { name });
    }
    if manifest.segmentation().scheme() == Scheme::PerSegment {
        return Err(DownloadError::ReuseWithoutProofs { name });
    }
    Ok(())
}
