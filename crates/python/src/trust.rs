//! Reading certificates and revocation lists from where the caller has them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ndnseal_security::{RevocationList, Statement, Timestamp};
use ndnseal_transfer::{Certificate, FileError, Memory, Trust};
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
///
/// With no anchors, remotes are to supply them, and the lists may be any remote's.
pub(crate) fn load(anchors: &[Certificates], revoked: &[PathBuf]) -> PyResult<Trust> {
    let mut trust = read_anchors(anchors)?;
    if trust.anchors().is_empty() {
        return load_for_signing(&[], revoked);
    }
    for path in revoked {
        trust = Memory::of_user().with_list_file(&trust, path).map_err(exception)?;
    }
    Ok(trust)
}

pub(crate) fn nothing_trusted() -> PyErr {
    UsageError::new_err(
        "nothing is trusted; give a certificate as `trust`, or store one with `ndnseal remote add`",
    )
}

/// As [`load`], for a publisher: it needs no anchor, and a list may be any recipient's issuer's.
pub(crate) fn load_for_signing(anchors: &[Certificates], revoked: &[PathBuf]) -> PyResult<Trust> {
    let mut trust = read_anchors(anchors)?;
    for path in revoked {
        let list = RevocationList::read(&read_file(path, Statement::MAX_FILE_LEN)?);
        trust = Memory::of_user().with_given(&trust, list.map_err(unusable(path))?);
    }
    Ok(trust)
}

/// Each certificate that `file` is about, followed by the issuers that the file carries.
pub(crate) fn chains(file: &Certificates) -> PyResult<Vec<Vec<Certificate>>> {
    file.read(Certificate::read_chains)
}

fn read_anchors(files: &[Certificates]) -> PyResult<Trust> {
    let add =
        |trust: Trust, file: &Certificates| Ok(trust.with_anchors_of(&file.read(Trust::read)?));
    files.iter().try_fold(Trust::new([]), add)
}

/// All of a file of at most `limit` bytes, which may be a secret.
pub(crate) fn read_file(path: &Path, limit: usize) -> PyResult<Zeroizing<Vec<u8>>> {
    let unreadable = |error| exception(FileError::Io("read", path.into(), error));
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
