//! Revocation lists and freshness statements in files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use ndnseal_security::{Attestation, Error, Fault, RevocationList, Statement, Trust};
use ndnseal_transfer::{AtomicFile, Memory};
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::input::{Input, is_dash};
use crate::keys;
use crate::output::joined;

#[derive(Debug, clap::Args)]
pub(super) struct Revoked {
    /// Refuse the keys on this list from `cert revoke`; repeatable
    #[arg(id = "revoked", long, value_name = "FILE")]
    pub(super) files: Vec<PathBuf>,
}

impl Revoked {
    /// The files, for the library to open.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        let named = |path: &PathBuf| if is_dash(path) { "/dev/stdin".into() } else { path.clone() };
        self.files.iter().map(named).collect()
    }

    /// The anchors at `paths`, with the lists, each of which must have to do with them.
    pub(super) fn trust(&self, paths: &[PathBuf]) -> Result<Trust> {
        self.with_lists(keys::trust(paths)?, &Memory::of_user())
    }

    /// As [`trust`](Self::trust), for anchors that have been read. `memory` keeps the lists.
    pub(super) fn with_lists(&self, mut trust: Trust, memory: &Memory) -> Result<Trust> {
        for path in &self.files {
            let list = read(path)?;
            trust.check_list(&list).map_err(keys::unusable(path))?;
            trust = memory.with_given(&trust, list);
        }
        Ok(trust)
    }
}

/// The list or the freshness statement at `path`.
pub(super) fn read<T: TryFrom<Statement, Error = Error>>(path: &Path) -> Result<T> {
    read_any(path)?.try_into().map_err(keys::unusable(path))
}

pub(super) fn read_any(path: &Path) -> Result<Statement> {
    let input = Input::open(path, "a list or statement")?;
    let mut file = input.read_start()?;
    if Statement::has_magic(&file) {
        input.read_up_to(Statement::MAX_FILE_LEN, &mut file)?;
    }
    Statement::read(&file).map_err(keys::unusable(path))
}

/// Whether `path` is a file that starts as a list or a statement does.
pub(super) fn is_statement(path: &Path) -> bool {
    let mut start = [0; 8];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && Statement::has_magic(&start)
}

/// The file for `path`, yet to be given its name. It may take the place only of its own kind.
pub(super) fn start_file(path: &Path) -> Result<AtomicFile> {
    if path.symlink_metadata().is_ok() && !is_statement(path) {
        return Err(Failure::new(
            Fault::Local,
            format_args!("{path:?} exists and is not a list or statement; choose another path"),
        ));
    }
    Ok(AtomicFile::create(path, 0o666)?)
}

/// The JSON fields that a list and a statement share.
pub(super) fn describe(statement: &Statement) -> Value {
    json!({
        "name": statement.name().to_string(),
        "version": statement.name().version(),
        "signer": statement.chain()[0].key_name().to_string(),
        "issued": statement.issued().to_string(),
        "expires": statement.expires().to_string(),
    })
}

pub(super) fn describe_list(list: &RevocationList) -> Value {
    let keys = list.keys();
    let keys =
        keys.map(|key| json!({"key": key.name.to_string(), "sha256": hex::encode(key.digest)}));
    joined(describe(list), &json!({"revoked": keys.collect::<Value>()}))
}

pub(super) fn describe_attestation(attestation: &Attestation) -> Value {
    let versions = attestation.versions();
    let versions =
        versions.map(|it| json!({"name": it.name.to_string(), "root": hex::encode(it.root)}));
    joined(describe(attestation), &json!({"current": versions.collect::<Value>()}))
}
