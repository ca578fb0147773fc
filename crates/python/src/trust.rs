//! Reading certificates and revocation lists from where the caller has them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ndnseal_security::Timestamp;
use ndnseal_transfer::{Certificate, Error, Memory, Trust};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use zeroize::Zeroizing;

use crate::errors::{UsageError, exception, unusable};

/// Room for the longest chain of the largest certificates, in base64 and UTF-16.
pub(crate) const MAX_KEY_FILE_LEN: usize = 2 << 20;

/// A file of certificates: its bytes, or its path.
#[derive(FromPyObject)]
pub(crate) enum Certificates {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

impl Certificates {
    fn read<T>(&self, parse: impl Fn(&[u8]) -> Result<T, ndnseal_security::Error>) -> PyResult<T> {
        match self {
            Self::Bytes(bytes) => parse(bytes).map_err(exception),
            Self::Path(path) => parse(&read_file(path, MAX_KEY_FILE_LEN)?).map_err(unusable(path)),
        }
    }
}

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// The trust in `anchors`, less what the lists at `revoked` take away.
pub(crate) fn load(anchors: &[Certificates], revoked: &[PathBuf]) -> PyResult<Trust> {
    let mut trust = Trust::new([]);
    for file in anchors {
        trust = trust.with_anchors_of(&file.read(Trust::read)?);
    }
    if trust.anchors().is_empty() {
        return Err(UsageError::new_err("nothing is trusted; give a certificate as `trust`"));
    }
    for path in revoked {
        trust = Memory::of_user().with_list_file(&trust, path).map_err(exception)?;
    }
    Ok(trust)
}

/// The certificates that `files` are about, unless this user has seen one of them revoked.
pub(crate) fn recipients(files: &[Certificates]) -> PyResult<Vec<Certificate>> {
    let mut recipients = Vec::new();
    for file in files {
        recipients.extend(file.read(|bytes| {
            let subjects = Certificate::read_all(bytes)?;
            for subject in &subjects {
                let chain = Certificate::read_chain_of(bytes, subject.public_key())?;
                let known = Memory::of_user().with_lists(&Trust::new([]), &chain);
                known.check_revocations(&chain, now())?;
            }
            Ok(subjects)
        })?);
    }
    Ok(recipients)
}

/// All of a file of at most `limit` bytes, which may be a secret.
pub(crate) fn read_file(path: &Path, limit: usize) -> PyResult<Zeroizing<Vec<u8>>> {
    let unreadable = |error| exception(Error::Io("read", path.into(), error));
    let file = File::open(path).map_err(unreadable)?;
    // Reserved in full, so that growing leaves no copy of a key behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_KEY_FILE_LEN + 1));
    file.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > limit {
        return Err(UsageError::new_err(format!(
            "{path:?} is too large for a key, a certificate or a list; check the path"
        )));
    }
    Ok(bytes)
}
