//! Verifying a copy against the record of its download, under the same policy as a fetch.

use std::path::Path;

use ndnseal_files::Context;
use ndnseal_format::record::Record;
use ndnseal_security::{Trust, VerifiedManifest};

use crate::download::find_records;
use crate::download::selection::Selection;
use crate::{ContentError, DownloadError, DownloadOptions, Error, Seal, Snapshot, VerifyOptions};

/// As [`Seal::verify`], for a copy that has no seal, by the record that its download left.
///
/// The record gets no trust: it only supplies the signed manifest and listing. So a copy of part of
/// a directory passes only if `options` choose the same part.
///
/// ```
#[doc = include_str!("../doc_setup.txt")]
/// let mut options = DownloadOptions::default();
/// options.update = true;
/// client.download(&site, path("copy"), options).await?;
///
/// let mut options = VerifyOptions::default();
/// options.memory = Memory::temporary();
/// assert_eq!(verify_fetched(&path("copy"), &client.trust(), &options)?.name().prefix(), &site);
/// std::fs::write(path("copy/docs/index"), "WELCOME")?;
/// assert!(verify_fetched(&path("copy"), &client.trust(), &options).is_err());
/// # Ok(()) }
/// ```
pub fn verify_fetched(
    path: &Path,
    trust: &Trust,
    options: &VerifyOptions,
) -> Result<VerifiedManifest, Error> {
    let copy = path.canonicalize().doing("read", path)?;
    let verify = |record: Record| -> Result<_, Error> {
        let manifest = options.judge(&record.head(), trust)?;
        let chosen = DownloadOptions {
            only: options.only.clone(),
            exclude: options.exclude.clone(),
            decrypt: options.decrypt.clone().filter(|_| manifest.recipients().is_some()),
            allow_unfinished: true,
            ..DownloadOptions::default()
        };
        chosen.check(&manifest)?;
        let snapshot =
            Snapshot::from_stored(&manifest, chosen.decrypt.as_ref(), &record.listing_segments)?;
        let snapshot = snapshot.ok_or(ContentError::BadListing(
            "the record of the download has another than was signed; fetch the copy again".into(),
        ))?;
        let selection = if copy.is_dir() {
            snapshot.select(&chosen)?
        } else {
            Selection::Span(snapshot.span(&chosen)?)
        };
        snapshot.compare(&selection, &copy, &options.progress)?.into_result(path)?;
        Ok(options.check_ended(manifest)?)
    };
    let seal = Seal::path_for(path)?;
    let mut verdict = Err(DownloadError::NoRecord { path: path.into(), seal }.into());
    for record in find_records(&copy, &options.memory)? {
        verdict = verdict.or_else(|_: Error| verify(record));
    }
    verdict
}
