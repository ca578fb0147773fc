//! A followed stream's file, which is read while it grows and so has no side files.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndnseal_content::reader::{ContentReader, overlap};
use ndnseal_files::read::{Links, folder_of, open_regular};
use ndnseal_files::write::check_writable;
use ndnseal_files::{Context, FileError, FileLock};
use ndnseal_security::VerifiedManifest;

use crate::download::plaintext::Plaintext;
use crate::download::search::{LocalCandidate, SegmentOrigin};
use crate::download::stream::SegmentStream;
use crate::download::{Order, Report};
use crate::output::FileSlice;
use crate::{Client, Error, Progress};

/// The file is created, or emptied, only by the first verified write.
pub(super) struct Growing {
    path: PathBuf,
    file: Option<FileLock>,
    /// The length to cut an existing file to.
    pending_cut: Option<u64>,
}

impl Growing {
    /// Locks the file at `path` if there is one, and else checks that there can be.
    pub(super) fn claim(path: &Path) -> Result<Self, Error> {
        let mut growing = Self { path: path.into(), file: None, pending_cut: None };
        match File::options().append(true).open(path) {
            Ok(file) => growing.file = Some(FileLock::on(file, path, path)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                check_writable(folder_of(path)).doing("write", path)?;
            }
            Err(error) => return Err(FileError::Io("write", path.into(), error).into()),
        }
        Ok(growing)
    }

    pub(super) fn exists(&self) -> bool {
        self.file.is_some()
    }

    pub(super) fn keep(&mut self, len: u64) {
        self.pending_cut = Some(len);
    }

    fn file(&mut self) -> io::Result<&File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let file = File::options().append(true).create_new(true).open(&self.path)?;
                FileLock::on(file, &self.path, &self.path).map_err(io::Error::other)?
            }
        };
        let file = self.file.insert(file).file();
        if let Some(len) = self.pending_cut.take() {
            file.set_len(len)?;
        }
        Ok(file)
    }
}

impl Write for Growing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file().map(drop)
    }
}

/// Checks that all of the file at `path` is what `checkpoint` has from byte `start` on.
///
/// If it is, the report's bytes are the file's length.
pub(super) async fn verify_beginning(
    client: &Client,
    checkpoint: &VerifiedManifest,
    start: u64,
    path: &Path,
) -> Result<Option<Report>, Error> {
    let plaintext = Plaintext::as_signed(checkpoint);
    let Ok((file, metadata)) = open_regular(path, Links::Follow) else { return Ok(None) };
    let bytes = start..start.saturating_add(metadata.len());
    if bytes.end > plaintext.len() {
        return Ok(None);
    }
    let source = Arc::new(FileSlice::new(file, path, bytes.clone()));
    let candidate = LocalCandidate {
        source: source.clone(),
        bytes: bytes.clone().into(),
        origin: SegmentOrigin::Reused,
    };
    let mut stream =
        SegmentStream::new(client, &plaintext, plaintext.segments_of(bytes.clone()).into());
    stream.search(candidate, &Progress::default())?;
    stream.start(Vec::new(), Order::Sequential, None);

    let mut on_disk = Vec::new();
    while let Some(batch) = stream.next().await? {
        if batch.origin != SegmentOrigin::Fetched {
            continue;
        }
        for segment in &batch.segments {
            let offset = plaintext.bytes_of(segment.index()..segment.index() + 1).start;
            on_disk.resize(segment.content().len(), 0);
            source.read_at(offset, &mut on_disk)?;
            let (_, shared) = overlap(&bytes, offset, on_disk.len());
            if on_disk[shared.clone()] != segment.content()[shared] {
                return Ok(None);
            }
        }
    }
    let searched = stream.report();
    Ok(Some(Report {
        bytes: metadata.len(),
        network: searched.network,
        segments_resumed: searched.segments_reused,
        segments_reused: 0,
    }))
}
