//! Signing and verifying what is on disk.

use std::path::PathBuf;

use ndnseal_security::{Attestation, Statement, Timestamp};
use ndnseal_transfer::{
    Allowances, Publication, PublishOptions, Remote, Remotes, Repository, VerifyOptions,
    verify_fetched,
};
use pyo3::prelude::*;

use crate::errors::{duration, exception, parse_name, unusable};
use crate::keys::Key;
use crate::manifest::Manifest;
use crate::runtime::work;
use crate::trust::{self, Certificates, now, read_file};

/// The keyword arguments of `ndnseal.sign`, which describes them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct SignArguments {
    repo: Option<PathBuf>,
    version: Option<u64>,
    valid_for: Option<f64>,
    message: Option<String>,
    to: Vec<Certificates>,
    trust: Vec<Certificates>,
    revoked: Vec<PathBuf>,
    exclude: Vec<String>,
    dereference: bool,
    allow_private: Vec<String>,
    allow_unencrypted: bool,
    allow_older: bool,
    allow_new_anchor: bool,
    allow_identical: bool,
}

/// The keyword arguments of `ndnseal.verify`, which describes them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct VerifyArguments {
    trust: Vec<Certificates>,
    revoked: Vec<PathBuf>,
    name: Option<String>,
    seal: Option<PathBuf>,
    at: Option<u64>,
    max_age: Option<f64>,
    statements: Vec<PathBuf>,
    allow_unfinished: bool,
    allow_excluded: bool,
    only: Vec<PathBuf>,
    exclude: Vec<PathBuf>,
}

#[pyfunction]
pub(crate) fn sign(
    py: Python<'_>,
    path: PathBuf,
    name: &str,
    key: &Key,
    arguments: SignArguments,
) -> PyResult<Manifest> {
    let name = parse_name(name)?;
    let signer = key.signer()?;
    let validity = arguments.valid_for.map(|it| duration("valid_for", it)).transpose()?;
    let mut options = PublishOptions::default();
    options.sign.expires = validity.map(|validity| now().plus(validity));
    options.sign.message = arguments.message;
    options.version = arguments.version;
    options.exclude = arguments.exclude;
    options.dereference = arguments.dereference;
    options.allow_private = arguments.allow_private;
    options.allow_unencrypted = arguments.allow_unencrypted;
    options.key_file = key.file.clone();
    let mut allowances = Allowances::default();
    allowances.older = arguments.allow_older;
    allowances.new_anchor = arguments.allow_new_anchor;
    allowances.identical = arguments.allow_identical;
    work(py, move |progress| {
        options.progress = progress;
        options.trust = trust::load_for_signing(&arguments.trust, &arguments.revoked)?;
        for file in &arguments.to {
            trust::chains(file)?.into_iter().for_each(|chain| options.encrypt_to(chain));
        }
        let Some(repo) = arguments.repo else {
            let publication = Publication::sign(&path, &name, &signer, &options);
            return Ok(Manifest(publication.map_err(exception)?.seal().manifest()));
        };
        let repository = Repository::create(&repo).map_err(exception)?.allowing(allowances);
        let added = repository.sign(&[(path, name)], &signer, &options);
        let added = added.map_err(exception)?.remove(0);
        Ok(Manifest(added.manifest))
    })
}

#[pyfunction]
pub(crate) fn verify(
    py: Python<'_>,
    path: PathBuf,
    arguments: VerifyArguments,
    decrypt: Option<&Key>,
) -> PyResult<Manifest> {
    let mut options = VerifyOptions::default();
    options.name = arguments.name.as_deref().map(parse_name).transpose()?;
    options.at = arguments.at.map(Timestamp::from_unix);
    options.max_age = arguments.max_age.map(|it| duration("max_age", it)).transpose()?;
    options.allow_unfinished = arguments.allow_unfinished;
    options.allow_excluded = arguments.allow_excluded;
    options.only = arguments.only;
    options.exclude = arguments.exclude;
    options.decrypt = decrypt.map(|key| key.private.clone());
    work(py, move |progress| {
        options.progress = progress;
        let mut trust = trust::load(&arguments.trust, &arguments.revoked)?;
        if trust.anchors().is_empty() {
            // Only a name that the caller gave may choose a remote: a seal could claim any.
            let name = options.name.as_ref().ok_or_else(trust::nothing_trusted)?;
            let remote = Remotes::load().and_then(|it| it.complete(name, Remote::default()));
            trust = remote.map_err(exception)?.trust.with_all_lists(trust.lists());
        }
        for file in &arguments.statements {
            let statement = Statement::read(&read_file(file, Statement::MAX_FILE_LEN)?);
            let statement = statement.and_then(Attestation::try_from);
            options.statements.push(statement.map_err(unusable(file))?);
        }
        let verified =
            match options.find_seal(&path, arguments.seal.as_deref()).map_err(exception)? {
                Some(seal) => seal.verify(&path, &trust, &options).map_err(Into::into),
                None => verify_fetched(&path, &trust, &options),
            };
        Ok(Manifest((*verified.map_err(exception)?).clone()))
    })
}
