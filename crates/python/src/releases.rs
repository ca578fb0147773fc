//! Tagging and withdrawing versions in a repository.

use std::path::PathBuf;

use ndnseal_transfer::{Allowances, Error, PublicationName, ReleaseState, Repository, Signer, Tag};
use pyo3::prelude::*;

use crate::errors::{UsageError, exception, parse, parse_name};
use crate::keys::Key;
use crate::runtime::work;

/// Each tag with its version, and the withdrawn versions.
pub(crate) type Summary = (Vec<(String, u64)>, Vec<u64>);

#[pyfunction]
pub(crate) fn tag(
    py: Python<'_>,
    name: &str,
    tag: &str,
    key: &Key,
    repo: PathBuf,
) -> PyResult<Summary> {
    let (version, tag): (_, Tag) = (versioned(name)?, parse(tag)?);
    change(py, key, repo, move |repository, signer| repository.tag(&version, &tag, signer))
}

#[pyfunction]
pub(crate) fn untag(
    py: Python<'_>,
    name: &str,
    tag: &str,
    key: &Key,
    repo: PathBuf,
) -> PyResult<Summary> {
    let (name, tag): (_, Tag) = (parse_name(name)?, parse(tag)?);
    change(py, key, repo, move |repository, signer| repository.untag(&name, &tag, signer))
}

#[pyfunction]
pub(crate) fn withdraw(
    py: Python<'_>,
    name: &str,
    key: &Key,
    repo: PathBuf,
    allow_missing: bool,
) -> PyResult<Summary> {
    let version = versioned(name)?;
    let mut allowances = Allowances::default();
    allowances.missing = allow_missing;
    change(py, key, repo, move |repository, signer| {
        repository.allowing(allowances).withdraw(&version, signer)
    })
}

pub(crate) fn summary(state: &ReleaseState) -> Summary {
    let tags = state.tags().map(|(tag, version)| (tag.to_string(), version));
    (tags.collect(), state.withdrawn().collect())
}

fn change(
    py: Python<'_>,
    key: &Key,
    repo: PathBuf,
    make: impl FnOnce(Repository, &Signer) -> Result<ReleaseState, Error> + Send + 'static,
) -> PyResult<Summary> {
    let signer = key.signer()?;
    work(py, move |_| {
        let state = Repository::open(&repo).and_then(|repository| make(repository, &signer));
        Ok(summary(&state.map_err(exception)?))
    })
}

fn versioned(name: &str) -> PyResult<PublicationName> {
    let name = parse_name(name)?;
    let lacks_version =
        || UsageError::new_err(format!("{name} has no version; write {name}/v=NUMBER"));
    PublicationName::parse(&name).ok_or_else(lacks_version)
}
