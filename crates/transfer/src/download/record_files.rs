//! Where the record of a copy is kept.
//!
//! Each download leaves one in the user's state folder, under the identity of the file or folder.
//! So it follows a rename, and is never taken for that of something else at the same path. An update
//! also keeps one beside the copy, for other users and for containers with no lasting home.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ndnseal_files::access::Privacy;
use ndnseal_files::place::side_file;
use ndnseal_files::read::{Links, folder_of, lasting_identity, open_regular};
use ndnseal_files::scratch::MARK;
use ndnseal_files::{AtomicFile, Context, FileError};
use ndnseal_format::record::Record;
use ndnseal_packet::Name;
use ndnseal_security::Hash;

use super::{DownloadError, DownloadOptions};
use crate::output::{Fingerprints, Target};
use crate::{Client, Error, Memory};

/// Room for the longest listing with a signature for each of its segments.
const MAX_LEN: u64 = 1 << 30;
/// How long the state folder keeps the record of a copy that has been moved or deleted, at least.
const GRACE: Duration = Duration::from_secs(30 * 86_400);

/// The files that hold, or are to hold, the record of one publication at one path.
pub(super) struct RecordFiles {
    state_folder: Option<PathBuf>,
    prefix: Name,
    /// The file in the state folder that holds the record now.
    in_state: Option<PathBuf>,
    beside: Option<(PathBuf, Privacy)>,
    pub(super) found: Option<Record>,
    /// Whether that is known to be this very copy's, so that all files that it lacks are the user's.
    pub(super) is_complete: bool,
    /// Those of the record in the state folder, which nobody else can have written.
    pub(super) fingerprints: Fingerprints,
}

impl RecordFiles {
    /// Those in the state folder alone, for the publication `prefix` at `path`.
    pub(super) fn in_state(client: &Client, prefix: &Name, path: &Path) -> Self {
        let mut files = Self {
            state_folder: client.options().memory.folder("copies"),
            prefix: prefix.clone(),
            in_state: None,
            beside: None,
            found: None,
            is_complete: false,
            fingerprints: Fingerprints::default(),
        };
        files.in_state = lasting_identity(path).and_then(|identity| files.state_path(&identity));
        files.found = files.in_state.as_ref().and_then(|path| read_record(path).ok());
        files.is_complete = files.found.is_some();
        files
    }

    /// All of them, for the publication `prefix` at `target`. An update refuses a record beside the
    /// copy that it cannot read, or that is of another publication.
    pub(super) fn open(
        client: &Client,
        prefix: &Name,
        target: &Target,
        options: &DownloadOptions,
    ) -> Result<Self, Error> {
        let mut files = Self::in_state(client, prefix, &target.path);
        if let Some(record) = files.found.as_mut().filter(|_| !options.replace) {
            files.fingerprints = Fingerprints::new(std::mem::take(&mut record.fingerprints));
        }
        let mut paths = target.record_paths()?;
        let existing = paths.iter().position(|path| path.exists());
        let path = paths.swap_remove(existing.unwrap_or(0));
        match existing.map(|_| read_record(&path)) {
            Some(Ok(record)) if record.manifest.name().prefix() == prefix => {
                // One that came with a `cp` still vouches for hashes, but not for the whole folder.
                let identity = lasting_identity(&target.path);
                let is_complete = record.place.as_ref().is_none_or(|(of, _)| Some(*of) == identity);
                if is_complete || files.found.is_none() {
                    (files.found, files.is_complete) = (Some(record), is_complete);
                }
            }
            Some(Ok(record)) if options.update && target.existing.is_some() => {
                let had = record.manifest.name().as_name().clone();
                return Err(DownloadError::OtherPublication { path, had }.into());
            }
            Some(Ok(_)) if !target.is_merge() => {}
            Some(Err(error)) if options.update => return Err(error),
            None if options.update => {}
            _ => return Ok(files),
        }
        files.beside = Some((path, target.policy.privacy));
        Ok(files)
    }

    /// Stores `record` as that of the file or folder at `path`, unless it is stored already.
    pub(super) fn write(&mut self, record: &mut Record, path: &Path) -> Result<(), Error> {
        let identity = lasting_identity(path);
        record.place = identity.zip(path.canonicalize().ok());
        let bytes = record.encode();
        let differs = |path: &Path| fs::read(path).ok().is_none_or(|stored| stored != bytes);
        if let Some((path, privacy)) = self.beside.as_ref().filter(|(path, _)| differs(path)) {
            AtomicFile::holding(path, privacy.file_mode(), &bytes)?.replace()?;
        }
        // Without this one, an update is only more careful. So the download does not fail for it.
        if let Some(path) = identity.and_then(|identity| self.state_path(&identity))
            && differs(&path)
            && let Err(error) = write_in_state(&path, &bytes)
        {
            tracing::debug!("cannot keep a record in {path:?}: {error}");
            let _ = fs::remove_file(path);
        }
        Ok(())
    }

    /// As [`write`](Self::write) once the download is in place. It drops the record of what that replaced.
    pub(super) fn finish(mut self, record: &mut Record, path: &Path) -> Result<(), Error> {
        self.write(record, path)?;
        let current = record.place.as_ref().and_then(|(identity, _)| self.state_path(identity));
        if let Some(replaced) = self.in_state.filter(|old| Some(old) != current.as_ref()) {
            let _ = fs::remove_file(replaced);
        }
        Ok(())
    }

    fn state_path(&self, identity: &Hash) -> Option<PathBuf> {
        let key = blake3::keyed_hash(identity, self.prefix.value()).to_hex();
        Some(self.state_folder.as_ref()?.join(&key[..2]).join(&key[2..32]))
    }
}

/// Whether `folder` is a copy of a directory that was published as `prefix`.
pub(super) fn is_copy_of(client: &Client, prefix: &Name, folder: &Path) -> bool {
    let Ok(folder) = folder.canonicalize() else { return false };
    let own = || read_record(&own_record(&folder).ok()??).ok();
    let record = RecordFiles::in_state(client, prefix, &folder).found.or_else(own);
    record.is_some_and(|record| record.manifest.name().prefix() == prefix)
}

/// The file of the record beside or inside `path`, if there is one.
fn own_record(path: &Path) -> Result<Option<PathBuf>, Error> {
    let suffix = format!("{MARK}state");
    Ok([side_file(path, &suffix)?, path.join(suffix)].into_iter().find(|it| it.exists()))
}

/// The records of what downloads wrote at `path`, which is no link. Nothing in them is verified.
pub(crate) fn find_records(path: &Path, memory: &Memory) -> Result<Vec<Record>, Error> {
    let mut records = Vec::from_iter(own_record(path)?.as_deref().map(read_record).transpose()?);
    if records.is_empty() {
        records.extend(crate::Cache::record_around(path));
    }
    if records.is_empty() {
        // A file's name there depends on the publication's, which is not known yet.
        let within = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let groups = memory.folder("copies").into_iter().flat_map(within);
        let files = groups.flat_map(|group| within(group.path()));
        let identity = lasting_identity(path);
        let is_its =
            |record: &Record| record.place.as_ref().is_some_and(|it| Some(it.0) == identity);
        records.extend(files.filter_map(|file| read_record(&file.path()).ok()).filter(is_its));
    }
    Ok(records)
}

pub(crate) fn read_record(path: &Path) -> Result<Record, Error> {
    let (file, metadata) = open_regular(path, Links::Keep).doing("read", path)?;
    if metadata.len() > MAX_LEN {
        return Err(FileError::Io("read", path.into(), ErrorKind::FileTooLarge.into()).into());
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(MAX_LEN).read_to_end(&mut bytes).doing("read", path)?;
    Ok(Record::decode(&bytes.into()).map_err(|error| match error {
        ndnseal_format::Error::LaterFormat(_) => DownloadError::LaterRecord { path: path.into() },
        _ => DownloadError::DamagedRecord { path: path.into() },
    })?)
}

/// The file is private and is not flushed: a torn one fails its checksum, and counts as none.
fn write_in_state(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = folder_of(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    fs::read_dir(folder)?.flatten().for_each(|entry| _ = drop_if_stale(&entry.path()));
    Ok(())
}

/// Once in each grace period, looks whether the copy of the record at `path` is still in its place.
fn drop_if_stale(path: &Path) -> io::Result<()> {
    if path.metadata()?.modified()?.elapsed().unwrap_or_default() < GRACE {
        return Ok(());
    }
    match read_record(path).ok().and_then(|record| record.place) {
        Some((identity, copy)) if lasting_identity(&copy) == Some(identity) => {
            File::open(path)?.set_modified(SystemTime::now())
        }
        _ => fs::remove_file(path),
    }
}
