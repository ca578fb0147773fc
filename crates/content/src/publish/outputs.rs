//! Where a seal and a ciphertext go. That is settled before any content is hashed.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ndnseal_files::place::beside;
use ndnseal_files::read::folder_of;
use ndnseal_files::{AtomicFile, FileError};

use super::PublishOptions;
use crate::directory::DirectoryScan;
use crate::{ContentError, Seal};

/// The places of all that signing writes.
pub(super) struct Outputs {
    pub(super) seal: OutputLocation,
    /// Unused unless there are recipients.
    pub(super) ciphertext: OutputLocation,
}

pub(super) enum OutputLocation {
    /// A file that gets this name once it is whole.
    File(AtomicFile, PathBuf),
    /// A nameless file in this folder.
    Spool(PathBuf),
    Memory,
}

impl Outputs {
    pub(super) fn in_spool(folder: &Path) -> Self {
        Self {
            seal: OutputLocation::Spool(folder.into()),
            ciphertext: OutputLocation::Spool(folder.into()),
        }
    }

    /// In `folder`, which is about to change, and so must not be part of a directory's `survey`.
    pub(super) fn aside(
        folder: &Path,
        survey: Option<&DirectoryScan>,
    ) -> Result<Self, ContentError> {
        if survey.is_some_and(|survey| survey.would_hold(&resolved(folder).join("any"))) {
            return Err(ContentError::RepositoryInsideContent { path: folder.into() });
        }
        Ok(Self::in_spool(folder))
    }

    /// In memory, but for a seal that has a `path`.
    pub(super) fn in_memory(path: Option<&Path>) -> Result<Self, ContentError> {
        let seal = match path {
            Some(path) => Seal::check_replaceable(path).and_then(|()| create(path))?,
            None => OutputLocation::Memory,
        };
        Ok(Self { seal, ciphertext: OutputLocation::Memory })
    }

    /// Beside the file or directory `source`, or where `options` say. A directory has a `survey`.
    pub(super) fn beside(
        source: &Path,
        survey: Option<&DirectoryScan>,
        options: &PublishOptions,
    ) -> Result<Self, ContentError> {
        let claim = |published: &Path| Self::claim(source, published, survey, options);
        let published = if options.sign.recipients.is_empty() {
            source.into()
        } else {
            beside(source, ".enc")?
        };
        let (path, cause) = match claim(&published) {
            Err(ContentError::File(FileError::Io(_, path, cause)))
                if is_read_only(cause.kind()) =>
            {
                (path, cause)
            }
            outcome => return outcome,
        };
        match (&options.seal, &options.fallback_spool) {
            // The ciphertext follows its seal.
            (Some(seal), _) if path == published => {
                claim(&folder_of(seal).join(published.file_name().unwrap_or_default()))
            }
            (Some(_), _) => Err(FileError::Io("write", path, cause).into()),
            (None, Some(spool)) => {
                tracing::warn!(
                    "cannot write {path:?}: {cause}; the seal is kept in memory, and --seal would save it elsewhere"
                );
                Ok(Self::in_spool(spool))
            }
            (None, None) => Err(ContentError::NoPlaceForSeal { path, source: cause }),
        }
    }

    /// `published` is `source` itself, or where its ciphertext is to go.
    fn claim(
        source: &Path,
        published: &Path,
        survey: Option<&DirectoryScan>,
        options: &PublishOptions,
    ) -> Result<Self, ContentError> {
        let check_outside = |path: &Path| match survey {
            Some(survey) if survey.would_hold(&resolved(path)) => {
                Err(ContentError::InsideContent { path: path.into() })
            }
            _ => Ok(()),
        };
        let seal = options.seal_path(published)?;
        check_apart(&seal, source)?;
        check_apart(&seal, published)?;
        check_outside(&seal)?;
        Seal::check_replaceable(&seal)?;

        let mut ciphertext = OutputLocation::Memory;
        if published != source {
            check_outside(published)?;
            check_ours(published, &seal)?;
            ciphertext = create(published)?;
        }
        Ok(Self { seal: create(&seal)?, ciphertext })
    }
}

/// Refuses a `seal` whose path is, or leads to, that of `content`.
pub(super) fn check_apart(seal: &Path, content: &Path) -> Result<(), ContentError> {
    if resolved(seal) == resolved(content) {
        return Err(ContentError::SealOverContent { seal: seal.into() });
    }
    Ok(())
}

/// Refuses to overwrite a file at `ciphertext`, unless signing left it there with `seal`.
fn check_ours(ciphertext: &Path, seal: &Path) -> Result<(), ContentError> {
    // Signing again is the cure for a damaged seal, so one of those counts.
    let is_public = || Seal::open(seal).is_ok_and(|seal| seal.manifest().recipients().is_none());
    if ciphertext.exists() && (!seal.exists() || is_public()) {
        return Err(ContentError::ForeignCiphertext { path: ciphertext.into() });
    }
    Ok(())
}

fn create(path: &Path) -> Result<OutputLocation, ContentError> {
    Ok(OutputLocation::File(AtomicFile::create(path, 0o666)?, path.into()))
}

/// `path` without links, whether or not there is a file yet.
fn resolved(path: &Path) -> PathBuf {
    let in_folder = |folder: PathBuf| folder.join(path.file_name().unwrap_or_default());
    let found = path.canonicalize().or_else(|_| folder_of(path).canonicalize().map(in_folder));
    found.unwrap_or_else(|_| path.into())
}

/// Whether creating a file failed because its folder takes none. Under `/proc` it is not found.
fn is_read_only(kind: ErrorKind) -> bool {
    matches!(
        kind,
        ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied | ErrorKind::NotFound
    )
}
