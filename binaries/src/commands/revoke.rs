//! `cert revoke`: keeping an issuer's list of revoked keys.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_security::{Certificate, RevocationList, Trust};
use ndnseal_transfer::Memory;
use serde_json::json;

use super::statements;
use crate::failure::{Failure, Result};
use crate::keys::{self, Passphrase};
use crate::output::{self, Output};
use crate::{input, values};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Any certificate of a key to revoke. With none, the list is renewed, or an empty one is made
    #[arg(value_name = "SUBJECT.cert")]
    subjects: Vec<PathBuf>,
    /// The key that certified the subject, or one above that
    #[arg(long, value_name = "STEM.key")]
    issuer: PathBuf,
    /// The issuer's certificate [default: STEM.cert beside its key, or the one in its key file]
    #[arg(long, value_name = "FILE")]
    issuer_cert: Option<PathBuf>,
    /// The issuer's list, which is made or added to. `put`, `repo add` and --revoked take it
    #[arg(long, value_name = "FILE")]
    list: PathBuf,
    /// How long the list is current; a mirror can withhold the next one for that long
    #[arg(long, value_name = "DURATION", value_parser = values::duration, default_value = "30d")]
    valid_for: Duration,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    if input::is_dash(&args.list) {
        return Err(Failure::usage(
            "the list is read and written again, so give a file for --list",
        ));
    }
    let chains = keys::chains(&args.subjects)?;
    let chains: Vec<&[Certificate]> = chains.iter().map(Vec::as_slice).collect();
    let issuer = keys::issuer(&args.issuer, args.issuer_cert.as_deref(), &args.passphrase, output)?;

    let _turn = take_turn(&args.list);
    let mut file = statements::start_file(&args.list)?;
    let previous: Option<RevocationList> =
        args.list.exists().then(|| statements::read(&args.list)).transpose()?;
    let name = RevocationList::name_for(issuer.certificate());
    if let Some(other) = previous.as_ref().filter(|it| *it.name().prefix() != name) {
        return Err(Failure::usage(format_args!(
            "{:?} is the list of {}, and each key keeps its own; give that key, or another --list",
            args.list,
            other.issuer().key_name()
        )));
    }
    let now = keys::now();
    // The file may be missing or out of date, and the new list must take nothing back.
    let memory = Memory::of_user();
    let known = memory.recall(&Trust::new([]).with_all_lists(&previous))?;
    let earlier = known.lists().iter().filter(|list| *list.name().prefix() == name);
    let listed: BTreeSet<_> =
        earlier.clone().flat_map(|it| it.keys()).map(|it| it.digest).collect();
    let list = RevocationList::sign(&issuer, earlier, &chains, now, args.valid_for)?;
    file.write(&list.to_file())?;
    if previous.is_some() { file.replace() } else { file.keep_new() }?;
    memory.remember(&list).map_err(|error| {
        let problem = "the list is written, but your other commands will not know of it";
        Failure::new(error.fault(), format_args!("{problem}: {error}"))
    })?;

    let trust = Trust::new([]).with_list(list.clone());
    for chain in chains.iter().filter(|chain| !trust.revokes(chain)) {
        output.warn(format_args!(
            "nothing shows that {} was certified below this issuer; it is revoked only where it was",
            chain[0].key_name()
        ));
    }
    let added = list.keys().len() - listed.len();
    let path = output::path(&args.list);
    output.summary(
        &output::joined(statements::describe_list(&list), &json!({"list": path, "added": added})),
        format_args!(
            "wrote {path}: {} with {} ({added} new), current until {}; publish it with `put` or `repo add`",
            list.name(),
            output::count(list.keys().len() as u64, "revoked key"),
            list.expires()
        ),
    )
}

/// Keeps a renewal from undoing a revocation that runs beside it, where folders can be locked.
fn take_turn(list: &Path) -> Option<File> {
    let list = list.canonicalize().or_else(|_| std::path::absolute(list)).ok()?;
    let folder = File::open(list.parent()?).ok()?;
    folder.lock().ok().map(|()| folder)
}
