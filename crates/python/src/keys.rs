//! Private keys with their certificates: making, loading and saving them.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ndnseal_security::{Error, FileError};
use ndnseal_transfer::{Algorithm, Certificate, Issuance, KeyFiles, PrivateKey, Signer};
use pyo3::prelude::*;
use zeroize::Zeroizing;

use crate::errors::{LocalError, UsageError, duration, exception, parse, parse_name, unusable};
use crate::runtime::work;
use crate::trust::{MAX_KEY_FILE_LEN, read_file};

/// A private key, and the certificate that names it. It cannot be pickled.
#[pyclass(frozen, module = "ndnseal")]
pub(crate) struct Key {
    pub(crate) private: PrivateKey,
    /// Never empty.
    chain: Vec<Certificate>,
    /// Where it came from, so that signing can refuse to publish that file.
    pub(crate) file: Option<PathBuf>,
}

#[pymethods]
impl Key {
    /// Makes a key that may sign the names under `identity`, or for `algorithm` "ml-kem-768" or
    /// "x-wing", that can be encrypted to.
    ///
    /// `issuer` signs its certificate, for `valid_for` seconds or else a year, and by default the
    /// key has the issuer's algorithm. Without one it signs its own, for ten years.
    #[staticmethod]
    #[pyo3(signature = (identity, *, algorithm=None, issuer=None, valid_for=None))]
    fn generate(
        py: Python<'_>,
        identity: &str,
        algorithm: Option<&str>,
        issuer: Option<&Self>,
        valid_for: Option<f64>,
    ) -> PyResult<Self> {
        let identity = parse_name(identity)?;
        let mut issuance = Issuance::by(issuer.map(Self::signer).transpose()?);
        issuance.valid_for = valid_for.map(|seconds| duration("valid_for", seconds)).transpose()?;
        let algorithm: Algorithm = algorithm.map_or(Ok(issuance.algorithm()), parse)?;
        work(py, move |_| {
            let private = PrivateKey::generate(algorithm).map_err(exception)?;
            let chain = issuance.certify(&private, &identity).map_err(exception)?;
            Ok(Self { private, chain, file: None })
        })
    }

    /// Reads STEM.key, given by that path or by its stem, and STEM.cert or else the certificate in
    /// the key's file.
    #[staticmethod]
    #[pyo3(signature = (path, *, passphrase=None))]
    fn load(py: Python<'_>, path: PathBuf, passphrase: Option<String>) -> PyResult<Self> {
        let passphrase = passphrase.map(Zeroizing::new);
        work(py, move |_| Self::read(&path, passphrase.as_ref().map(|it| it.as_bytes())))
    }

    /// Writes STEM.key, under `passphrase` if there is one, and STEM.cert. It replaces neither.
    #[pyo3(signature = (stem, *, passphrase=None))]
    fn save(&self, py: Python<'_>, stem: PathBuf, passphrase: Option<String>) -> PyResult<()> {
        let passphrase = passphrase.map(Zeroizing::new);
        if passphrase.as_ref().is_some_and(|passphrase| passphrase.is_empty()) {
            return Err(UsageError::new_err("the passphrase is empty; give one, or None"));
        }
        let private = self.private.clone();
        let chain = self.chain.clone();
        work(py, move |_| {
            let files = KeyFiles::at(&stem);
            if let Some(path) = files.taken() {
                return Err(LocalError::new_err(format!(
                    "{path:?} already exists, and keys are never overwritten; choose another stem"
                )));
            }
            let passphrase = passphrase.as_ref().map(|it| it.as_bytes());
            files.write(&private, passphrase, &chain).map_err(exception)
        })
    }

    #[getter]
    fn identity(&self) -> String {
        self.chain[0].identity().to_string()
    }

    #[getter]
    fn algorithm(&self) -> String {
        self.private.algorithm().to_string()
    }

    /// What STEM.cert holds. It is public, and can be given as `trust` or `to`.
    #[getter]
    fn certificate(&self) -> Vec<u8> {
        Certificate::write_chain(&self.chain).into_bytes()
    }

    fn __repr__(&self) -> String {
        format!("<ndnseal.Key {} {}>", self.algorithm(), self.chain[0].key_name())
    }
}

impl Key {
    pub(crate) fn signer(&self) -> PyResult<Signer> {
        Signer::new(self.private.clone(), self.chain.clone()).map_err(exception)
    }

    fn read(given: &Path, passphrase: Option<&[u8]>) -> PyResult<Self> {
        let files = KeyFiles::at(given);
        let is_readable = given.exists() && !given.is_dir();
        let path = if is_readable { given } else { &files.key };
        let contents = read_file(path, MAX_KEY_FILE_LEN)?;
        let private = PrivateKey::from_pem(&contents, passphrase).map_err(unusable(path))?;
        if path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o044 != 0) {
            tracing::warn!("others can read the private key {path:?}; restrict it with chmod 600");
        }

        let chain_in = |file: &[u8]| Certificate::read_chain_of(file, private.public_key());
        let carried = chain_in(&contents);
        let carries_none = matches!(carried, Err(Error::File(FileError::KeyForCertificate)));
        let chain = if carries_none || files.certificate.exists() {
            let beside = read_file(&files.certificate, MAX_KEY_FILE_LEN)?;
            chain_in(&beside).map_err(unusable(&files.certificate))?
        } else {
            carried.map_err(unusable(path))?
        };
        Ok(Self { private, chain, file: std::path::absolute(path).ok() })
    }
}
