//! A publication that is opened once and read many times.

use std::ops::Range;
use std::sync::Arc;

use ndnseal_content::reader::{blocks, len};
use ndnseal_format::RangeSet;
use ndnseal_format::record::{ListingSegments, Record, Written};
use ndnseal_security::{PrivateKey, Proofs, Run, VerifiedManifest, VerifiedSegment};

use super::delta::{self, OldFile, Reuse};
use super::search::{LocalCandidate, SegmentOrigin};
use super::stream::SegmentStream;
use super::{DownloadError, DownloadOptions, Order};
use crate::download::plaintext::Plaintext;
use crate::download::selection::{PathSelection, Selection, Span};
use crate::{Client, Error, FetchStats, Listing, Progress};

/// A shorter listing is fetched whole: checksums would add round trips, and save a segment or two.
const MIN_REUSED_LISTING: usize = 32 << 10;

/// One version of a publication, with its listing and its content key.
///
/// Given to [`Client::read`], [`Client::copy_to`] or [`Client::reader`], it spares each of them
/// fetching the listing. It is plain data, which any client can use.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(crate) plaintext: Plaintext,
    pub(super) listing: Option<Listing>,
    pub(super) listing_segments: ListingSegments,
    /// What the listing cost.
    pub(crate) spent: FetchStats,
}

impl Snapshot {
    /// What it holds, if it is a directory.
    pub fn listing(&self) -> Option<&Listing> {
        self.listing.as_ref()
    }

    /// Its manifest.
    pub fn manifest(&self) -> &VerifiedManifest {
        self.plaintext.manifest()
    }

    /// Fetches the listing of `manifest`, if it has one. Encrypted content takes a `recipient`'s
    /// key, and is the ciphertext without one.
    pub(crate) async fn open(
        client: &Client,
        manifest: &VerifiedManifest,
        recipient: Option<&PrivateKey>,
    ) -> Result<Self, Error> {
        Self::open_with(client, manifest, recipient, None).await
    }

    /// As [`open`](Self::open), but it fetches nothing if the `stored` segments verify. Otherwise
    /// they serve as an older copy of the listing.
    pub(crate) async fn open_with(
        client: &Client,
        manifest: &VerifiedManifest,
        recipient: Option<&PrivateKey>,
        stored: Option<&ListingSegments>,
    ) -> Result<Self, Error> {
        let mut snapshot = Self::without_listing(manifest, recipient)?;
        let plaintext = &snapshot.plaintext;
        let Some(bytes) = plaintext.listing_bytes() else { return Ok(snapshot) };
        Listing::check_len(bytes.end - bytes.start)?;
        let segments = plaintext.segments_of(bytes.clone());
        let held = match stored.filter(|held| is_genuine(held, plaintext, segments.clone())) {
            Some(held) => held.clone(),
            None => {
                let is_worth_it = plaintext.allows_reuse() && len(&bytes) >= MIN_REUSED_LISTING;
                let old =
                    stored.filter(|_| is_worth_it).map(|it| OldFile::in_memory(&it.plaintext));
                let (held, spent) = fetch_listing(client, &snapshot, segments, old).await?;
                snapshot.spent = spent;
                held
            }
        };
        snapshot.with_listing(bytes, held)
    }

    /// As [`open`](Self::open) with no source to ask. It is `None` if the `stored` segments are not
    /// those of the listing.
    pub(crate) fn from_stored(
        manifest: &VerifiedManifest,
        recipient: Option<&PrivateKey>,
        stored: &ListingSegments,
    ) -> Result<Option<Self>, Error> {
        let snapshot = Self::without_listing(manifest, recipient)?;
        let plaintext = &snapshot.plaintext;
        let Some(bytes) = plaintext.listing_bytes() else { return Ok(Some(snapshot)) };
        if !is_genuine(stored, plaintext, plaintext.segments_of(bytes.clone())) {
            return Ok(None);
        }
        snapshot.with_listing(bytes, stored.clone()).map(Some)
    }

    fn without_listing(
        manifest: &VerifiedManifest,
        recipient: Option<&PrivateKey>,
    ) -> Result<Self, Error> {
        Ok(Self {
            plaintext: Plaintext::open(manifest, recipient)?,
            listing: None,
            listing_segments: ListingSegments::default(),
            spent: FetchStats::default(),
        })
    }

    /// Takes the listing at `bytes` from the verified segments that are `held`.
    fn with_listing(self, bytes: Range<u64>, held: ListingSegments) -> Result<Self, Error> {
        let wire = held.plaintext.slice(held.plaintext.len() - len(&bytes)..);
        let listing = Some(Listing::after_files(bytes.start, wire)?);
        Ok(Self { listing, listing_segments: held, ..self })
    }

    /// What `options` would have written at a path.
    pub(crate) fn select(&self, options: &DownloadOptions) -> Result<Selection, DownloadError> {
        match &self.listing {
            Some(listing) if options.range.is_none() && options.file.is_none() => {
                Ok(Selection::Paths(PathSelection::new(listing.clone(), options)?))
            }
            _ => Ok(Selection::Span(self.span(options)?)),
        }
    }

    /// The bytes that `options` choose, which must be those of one file.
    pub(crate) fn span(&self, options: &DownloadOptions) -> Result<Span, DownloadError> {
        let Some(listing) = &self.listing else {
            return Span::of(self.plaintext.file_bytes(), None, options.range.clone());
        };
        let name = self.manifest().name().as_name().clone();
        let file = match options.file.clone() {
            Some(path) => match listing.resolve(&path) {
                Some(entry) if entry.hash().is_some() => entry,
                Some(_) => return Err(DownloadError::NotAFile { name, path }),
                None => return Err(DownloadError::NotListed { path }),
            },
            None => (PathSelection::new(listing.clone(), options)?.single_file())
                .ok_or(DownloadError::NotOneFile { name })?,
        };
        Span::of(file.bytes.clone(), Some(file), options.range.clone())
    }

    /// The record of having written this version, or the entries of `choice`.
    pub(crate) fn record(&self, choice: Option<&PathSelection>) -> Record {
        let written = choice.map(|choice| Written::new(choice.listing(), |at| choice.contains(at)));
        Record {
            manifest: (**self.manifest()).clone(),
            chain: self.manifest().chain().into(),
            pages: self.manifest().pages().collect(),
            listing_segments: self.listing_segments.clone(),
            written: written.unwrap_or_default(),
            earlier_manifest: None,
            place: None,
            fingerprints: Default::default(),
        }
    }

    /// The first segment of the listing and any others of `wanted`, which need not be fetched again.
    pub(super) fn known(&self, wanted: &RangeSet) -> Vec<VerifiedSegment> {
        let Some(bytes) = self.plaintext.listing_bytes() else { return Vec::new() };
        let mut segments = self.plaintext.segments_of(bytes);
        if !wanted.contains(segments.end.saturating_sub(1)) {
            segments.end = segments.start + 1;
        }
        verified(&self.listing_segments, &self.plaintext, segments)
    }
}

async fn fetch_listing(
    client: &Client,
    snapshot: &Snapshot,
    segments: Range<u64>,
    old: Option<OldFile>,
) -> Result<(ListingSegments, FetchStats), Error> {
    let plaintext = &snapshot.plaintext;
    let all = plaintext.bytes_of(segments.clone());
    let mut bytes = vec![0; len(&all)];
    let mut proofs = vec![Vec::new(); len(&segments)];
    let Reuse { map, mut spent, .. } =
        delta::locate(client, snapshot, &all.into(), old.into_iter().collect()).await?;
    let mut stream = SegmentStream::new(client, plaintext, segments.clone().into());
    let guess =
        LocalCandidate { bytes: map.bytes(), source: Arc::new(map), origin: SegmentOrigin::Reused };
    if !guess.bytes.is_empty() {
        stream.search(guess, &Progress::default())?;
    }
    stream.start(Vec::new(), Order::default(), None);
    while let Some(batch) = stream.next().await? {
        for segment in batch.segments {
            let position = (segment.index() - segments.start) as usize;
            let start = position * plaintext.segment_size() as usize;
            let content = plaintext.open_segment(&segment)?;
            bytes[start..][..content.len()].copy_from_slice(&content);
            proofs[position] = segment.proof().into();
        }
    }
    spent += stream.report().network;
    Ok((ListingSegments { plaintext: bytes.into(), proofs }, spent))
}

/// Whether `held` are `segments`, the last of `plaintext`.
fn is_genuine(held: &ListingSegments, plaintext: &Plaintext, segments: Range<u64>) -> bool {
    let has_their_size = held.plaintext.len() == len(&plaintext.bytes_of(segments.clone()))
        && held.proofs.len() == len(&segments);
    has_their_size
        && blocks(plaintext.manifest().segmentation(), segments)
            .all(|block| verified(held, plaintext, block.clone()).len() == len(&block))
}

/// Those of `segments`, all of which are `held`, that verify.
fn verified(
    held: &ListingSegments,
    plaintext: &Plaintext,
    segments: Range<u64>,
) -> Vec<VerifiedSegment> {
    let skipped = held.proofs.len() - len(&(segments.start..plaintext.segments().end));
    let start = skipped * plaintext.segment_size() as usize;
    let mut content =
        held.plaintext[start..][..len(&plaintext.bytes_of(segments.clone()))].to_vec();
    plaintext.restore(segments.clone(), &mut content);
    let proofs: Proofs = held.proofs[skipped..][..len(&segments)].iter().collect();
    let run = Run { first: segments.start, content: content.into(), proofs };
    plaintext.manifest().verifier().verify_run(run).into_iter().flatten().collect()
}
