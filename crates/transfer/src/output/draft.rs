//! Content while it is being built, under a name that nobody reads.

use std::fs::{File, Metadata};
use std::io::{self, IoSlice};
use std::path::Path;
use std::sync::Arc;

use ndnseal_content::reader::ContentReader;
use ndnseal_files::access::{Privacy, is_as_made, is_ours_alone};
use ndnseal_files::place::move_new;
use ndnseal_files::write::{allocated, create_file, open_to_update};
use ndnseal_files::{Context, Scratch, hash_of};
use ndnseal_format::RangeSet;

use super::file_slice::FileSlice;
use crate::download::selection::Span;
use crate::{Entry, Error};

/// A file or folder that stands for the selected bytes of the plaintext, and drops all others.
pub(crate) trait Draft: Send + Sync {
    /// Writes `slices` end to end, from `offset` in the plaintext.
    fn write(&self, offset: u64, slices: &[IoSlice<'_>]) -> Result<(), Error>;

    /// Reads what is there now.
    fn source(&self) -> Arc<dyn ContentReader>;

    /// Gives each file its whole length, and returns those that lack their listed hash.
    fn complete(&self) -> Result<Vec<Entry>, Error>;

    /// Makes the content durable.
    fn sync(&self) -> Result<(), Error>;
}

/// What an interrupted download left in a [`Draft`].
#[derive(Debug, Default)]
pub(crate) struct Leftover {
    /// The bytes of the plaintext that it has something for.
    pub(crate) bytes: RangeSet,
    /// The disk that they take.
    pub(crate) allocated: u64,
}

pub(super) struct FileDraft {
    file: Arc<FileSlice>,
    /// The listed file, if this is the whole of one.
    entry: Option<Entry>,
}

impl FileDraft {
    pub(super) fn create(
        scratch: &Scratch,
        span: &Span,
        privacy: Privacy,
    ) -> io::Result<(Self, Leftover)> {
        drop(create_file(scratch.path(), privacy.file_mode())?);
        let (len, allocated) = adopt(scratch.spare(), scratch.path(), span.len())?;
        let file = open_to_update(scratch.path())?;
        let file = Arc::new(FileSlice::new(file, scratch.shown(), span.bytes.clone()));
        let bytes = (span.bytes.start..span.bytes.start + len).into();
        Ok((Self { file, entry: span.whole_entry().cloned() }, Leftover { bytes, allocated }))
    }
}

impl Draft for FileDraft {
    fn write(&self, offset: u64, slices: &[IoSlice<'_>]) -> Result<(), Error> {
        self.file.write_sparse(offset, slices)
    }

    fn source(&self) -> Arc<dyn ContentReader> {
        self.file.clone()
    }

    fn complete(&self) -> Result<Vec<Entry>, Error> {
        self.file.extend()?;
        let Some(entry) = &self.entry else { return Ok(Vec::new()) };
        let hash = hash_of(self.file.file()).doing("read", self.file.path())?;
        Ok(if entry.hash() == Some(&hash) { Vec::new() } else { vec![entry.clone()] })
    }

    fn sync(&self) -> Result<(), Error> {
        Ok(ndnseal_files::sync::sync(self.file.file()).doing("write", self.file.path())?)
    }
}

/// Gives the empty file `new` up to `most` bytes of `old`, if that is a file of ours with no other
/// name. Returns their number, and the disk that they take.
pub(super) fn adopt(old: &Path, new: &Path, most: u64) -> io::Result<(u64, u64)> {
    let made = new.metadata()?;
    let ours =
        |file: File| Some((file.metadata().ok().filter(|it| is_ours_alone(it, &made))?, file));
    let Some((found, mut file)): Option<(Metadata, File)> = open_to_update(old).ok().and_then(ours)
    else {
        return Ok((0, 0));
    };
    if found.len() > most {
        file.set_len(most)?;
    }
    if is_as_made(&found, &made) {
        std::fs::remove_file(new)?;
        move_new(old, new)?;
    } else {
        // A change of mode would not shut out whoever has it open.
        io::copy(&mut file, &mut open_to_update(new)?)?;
        std::fs::remove_file(old)?;
    }
    Ok((found.len().min(most), allocated(&found).min(most)))
}
