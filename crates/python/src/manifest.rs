//! What a publisher signed, as Python sees it.

use pyo3::prelude::*;

/// What a publisher signed: one version of a file, a directory or a stream.
#[pyclass(frozen, module = "ndnseal")]
pub(crate) struct Manifest(pub(crate) ndnseal_transfer::Manifest);

#[pymethods]
impl Manifest {
    /// The name, with its version.
    #[getter]
    fn name(&self) -> String {
        self.0.name().to_string()
    }

    #[getter]
    fn version(&self) -> u64 {
        self.0.name().version()
    }

    /// "file", "directory" or "stream".
    #[getter]
    fn kind(&self) -> &'static str {
        match (self.0.listing_len(), self.0.checkpoint()) {
            (Some(_), _) => "directory",
            (_, Some(_)) => "stream",
            _ => "file",
        }
    }

    /// The bytes that a reader gets: of a directory, those of all its files.
    #[getter]
    pub(crate) fn size(&self) -> u64 {
        self.0.plaintext_len() - self.0.listing_len().unwrap_or(0)
    }

    /// The root of the tree, in hexadecimal. For a plain file it is by default the `b3sum`.
    #[getter]
    fn root(&self) -> String {
        hex::encode(self.0.root())
    }

    /// The name of the key that signed.
    #[getter]
    fn signer(&self) -> String {
        self.0.key_locator().to_string()
    }

    #[getter]
    fn encrypted(&self) -> bool {
        self.0.recipients().is_some()
    }

    /// The publisher's signed note, if any. It comes from the network: print it with `repr`.
    #[getter]
    fn message(&self) -> Option<&str> {
        self.0.message()
    }

    fn __repr__(&self) -> String {
        format!("<ndnseal.Manifest {}: {} of {} bytes>", self.name(), self.kind(), self.size())
    }
}
