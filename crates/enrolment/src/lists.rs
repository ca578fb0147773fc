//! A revocation list in a file, which its issuer replaces while the authority runs.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ndnseal_security::{RevocationList, Statement};

use crate::{Authority, Error};

#[derive(Debug)]
pub(crate) struct ListFile {
    path: PathBuf,
    /// The file as it was before it was last read.
    stamp: Option<(SystemTime, u64)>,
}

impl ListFile {
    /// Gives `authority` the list at `path`.
    pub(crate) fn open(path: &Path, authority: &mut Authority) -> Result<Self, Error> {
        let file = Self { path: path.into(), stamp: stamp(path) };
        authority.add_list(file.read()?)?;
        Ok(file)
    }

    /// Gives it the list again if the file has changed. If that fails, the last one stays in force.
    pub(crate) fn refresh(&mut self, authority: &mut Authority) {
        let stamp = stamp(&self.path);
        if stamp == self.stamp {
            return;
        }
        self.stamp = stamp;
        if let Err(error) = self.read().and_then(|list| authority.add_list(list)) {
            tracing::warn!("keeping the earlier revocation list: {error}");
        }
    }

    fn read(&self) -> Result<RevocationList, Error> {
        let path = self.path.clone();
        let mut contents = Vec::new();
        let most = Statement::MAX_FILE_LEN as u64 + 1;
        let read = File::open(&path).and_then(|file| file.take(most).read_to_end(&mut contents));
        if let Err(source) = read {
            return Err(Error::ListUnreadable { path, source });
        }
        RevocationList::read(&contents).map_err(|source| Error::ListUnusable { path, source })
    }
}

/// `None` for a pipe, which cannot be read again.
fn stamp(path: &Path) -> Option<(SystemTime, u64)> {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((metadata.modified().ok()?, metadata.len()))
}
