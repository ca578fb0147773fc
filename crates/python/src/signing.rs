//! Signing and verifying what is on disk.

use std::path::PathBuf;

use ndnseal_transfer::{Memory, Name, Publication, PublishOptions, Repository, Seal};
use pyo3::prelude::*;

use crate::errors::{TrustError, duration, exception, parse};
use crate::keys::Key;
use crate::manifest::Manifest;
use crate::runtime::work;
use crate::trust::{self, Certificates, now};

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are those of the Python function")]
pub(crate) fn sign(
    py: Python<'_>,
    path: PathBuf,
    name: &str,
    key: &Key,
    repo: Option<PathBuf>,
    version: Option<u64>,
    valid_for: Option<f64>,
    to: Vec<Certificates>,
    exclude: Vec<String>,
    dereference: bool,
) -> PyResult<Manifest> {
    let name: Name = parse(name)?;
    let signer = key.signer()?;
    let validity = valid_for.map(|seconds| duration("valid_for", seconds)).transpose()?;
    let mut options = PublishOptions::default();
    options.sign.expires = validity.map(|validity| now().plus(validity));
    options.version = version;
    options.exclude = exclude;
    options.dereference = dereference;
    options.key_file = key.file.clone();
    work(py, move |progress| {
        options.progress = progress;
        options.sign.recipients = trust::recipients(&to)?;
        let Some(repo) = repo else {
            let publication = Publication::sign(&path, &name, &signer, &options);
            return Ok(Manifest(publication.map_err(exception)?.seal().manifest()));
        };
        let repository = Repository::create(&repo).map_err(exception)?;
        let added = repository.sign(&[(path, name)], &signer, &options);
        let added = added.map_err(exception)?.remove(0);
        Ok(Manifest(added.manifest))
    })
}

#[pyfunction]
pub(crate) fn verify(
    py: Python<'_>,
    path: PathBuf,
    anchors: Vec<Certificates>,
    revoked: Vec<PathBuf>,
    name: Option<&str>,
    seal: Option<PathBuf>,
) -> PyResult<Manifest> {
    let wanted: Option<Name> = name.map(parse).transpose()?;
    work(py, move |progress| {
        let trust = trust::load(&anchors, &revoked)?;
        let seal = seal.map_or_else(|| Seal::path_for(&path), Ok);
        let seal = seal.and_then(|seal| Seal::open(&seal)).map_err(exception)?;
        let claimed = seal.manifest();
        if let Some(wanted) = wanted.filter(|wanted| !claimed.name().is_called(wanted)) {
            return Err(TrustError::new_err(format!(
                "the seal of {path:?} is for {}, not {wanted}; check that it is the right file",
                claimed.name()
            )));
        }
        let trust = Memory::of_user().with_lists(&trust, &seal.chain());
        seal.verify(&path, &trust, now(), &progress).map_err(exception)?;
        if let Some(first) = seal.excluded_paths(&path).map_err(exception)?.first() {
            tracing::warn!(
                "the seal's exclusions hide paths in {path:?}, starting with {first:?}; nothing vouches for what is hidden"
            );
        }
        Ok(Manifest(claimed))
    })
}
