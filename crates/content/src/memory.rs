//! The folder in which a user's programs share what the trust policy has learnt.

use std::fs::{self, File};
use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::io::Read;
use std::path::{Path, PathBuf};

use ndnseal_files::read::{Links, open_regular};
use ndnseal_files::{AtomicFile, Context};
use ndnseal_proto::trust_policy::{RecordStore, Records, TrustError};
use ndnseal_security::{RevocationList, Statement, Trust};

use crate::ContentError;

/// Where revocation lists, freshness statements and the highest version seen of each name are kept,
/// so that nothing goes back behind them. The default is [`of_user`](Self::of_user).
///
/// ```
/// # use ndnseal_security::{Algorithm, PrivateKey, RevocationList, Signer, Trust};
/// # let now = std::time::SystemTime::now().into();
/// # let day = std::time::Duration::from_secs(86_400);
/// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
/// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, day)?;
/// # let folder = tempfile::tempdir()?;
/// let memory = ndnseal_content::Memory::in_folder(folder.path());
/// let list = RevocationList::sign(&signer, None, &[], now, day)?;
/// memory.remember(&list)?;
///
/// let trust = memory.recall(&Trust::new([signer.certificate().clone()]))?;
/// assert_eq!(trust.lists()[0].name(), list.name());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Memory {
    records: Records,
    folder: Option<PathBuf>,
}

impl Memory {
    /// The memory that all of this user's programs share, the command `ndnseal` among them.
    ///
    /// It is in the place that the XDG Base Directory Specification gives for state. A process with
    /// no home gets a [`temporary`](Self::temporary) one.
    pub fn of_user() -> Self {
        let folder = ndnseal_files::xdg::folder("XDG_STATE_HOME", ".local/state");
        folder.map_or_else(Self::temporary, Self::in_folder)
    }

    /// A memory in `folder`, which is made when there is first something to keep.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { records: Records::new(RecordFolder(folder.clone())), folder: Some(folder) }
    }

    /// A memory that starts empty, and is lost with its last clone.
    pub fn temporary() -> Self {
        Self { records: Records::temporary(), folder: None }
    }

    /// A memory that knows all that this one does, and does not save what it learns. It is for dry runs.
    #[must_use]
    pub fn unsaved(&self) -> Self {
        Self { records: self.records.unsaved(), folder: self.folder.clone() }
    }

    /// `trust` with every remembered revocation list.
    pub fn recall(&self, trust: &Trust) -> Result<Trust, ContentError> {
        Ok(trust.with_all_lists(&self.records.lists()?))
    }

    /// Keeps `list`, so that what it revokes stays revoked for every program that uses this memory.
    pub fn remember(&self, list: &RevocationList) -> Result<(), ContentError> {
        Ok(self.records.keep_list(list)?)
    }

    /// `trust` with `list`, which the user gave, and which is remembered if that is possible.
    pub fn with_given(&self, trust: &Trust, list: RevocationList) -> Trust {
        if let Err(error) = self.remember(&list) {
            tracing::warn!("later runs will not know of {}: {error}", list.name());
        }
        trust.with_list(list)
    }

    /// As [`with_given`](Self::with_given), for the list in the file at `path`. It is refused unless
    /// its key leads to an anchor or stands above one.
    pub fn with_list_file(&self, trust: &Trust, path: &Path) -> Result<Trust, ContentError> {
        let file = read_statement(File::open(path).doing("read", path)?).doing("read", path)?;
        let list = RevocationList::read(&file).and_then(|it| trust.check_list(&it).map(|()| it));
        let list = list.map_err(|cause| ContentError::UnusableList { path: path.into(), cause })?;
        Ok(self.with_given(trust, list))
    }

    #[doc(hidden)]
    pub fn records(&self) -> Records {
        self.records.clone()
    }

    /// A place for other state of this user's, unless the memory is temporary.
    #[doc(hidden)]
    pub fn folder(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(name))
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self::of_user()
    }
}

#[derive(Debug)]
struct RecordFolder(PathBuf);

impl RecordFolder {
    fn unreadable(&self, name: &str, error: &std::io::Error) -> TrustError {
        TrustError::UnreadableRecord { record: self.describe(name), cause: error.to_string() }
    }
}

impl RecordStore for RecordFolder {
    fn list(&self, folder: &str) -> Result<Vec<String>, TrustError> {
        let entries = match fs::read_dir(self.0.join(folder)).and_then(Iterator::collect) {
            Ok(entries) => entries,
            // A folder that this user may not list holds nothing of theirs, as under `sudo -u`.
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
                Vec::<fs::DirEntry>::new()
            }
            Err(error) => return Err(self.unreadable(folder, &error)),
        };
        let names = entries.iter().filter_map(|entry| entry.file_name().into_string().ok());
        // Anything else is a file being written, or another program's litter.
        let is_ours = |name: &String| name.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-');
        Ok(names.filter(is_ours).collect())
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, TrustError> {
        let opened = open_regular(&self.0.join(name), Links::Keep);
        match opened.and_then(|(file, _)| read_statement(file)) {
            Ok(record) => Ok(Some(record)),
            Err(error) if error.kind() == NotFound => Ok(None),
            Err(error) => Err(self.unreadable(name, &error)),
        }
    }

    fn write(&self, name: &str, record: &[u8]) -> Result<(), TrustError> {
        let path = self.0.join(name);
        let write = || -> Result<(), ContentError> {
            let folder = path.parent().expect("a record is in a folder");
            fs::create_dir_all(folder).doing("create", folder)?;
            Ok(AtomicFile::holding(&path, 0o644, record)?.replace()?)
        };
        write().map_err(|error| TrustError::UnwritableRecord { cause: error.to_string() })
    }

    fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.0.join(name));
    }

    fn describe(&self, name: &str) -> String {
        format!("{:?}", self.0.join(name))
    }
}

/// No more of `file` than the largest list or statement, which is also the largest record.
fn read_statement(file: File) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(Statement::MAX_FILE_LEN as u64).read_to_end(&mut bytes).map(|_| bytes)
}
