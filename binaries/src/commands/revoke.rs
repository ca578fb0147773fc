//! `cert revoke`: keeping an issuer's list of revoked keys.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_enrolment::Record;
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
    /// The record of `ca serve`, which shows each subject's successors: the keys that it was used to obtain [default: STEM.record beside the issuer's key]
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// Also revoke each subject's successors; use this if the key was stolen
    #[arg(long, conflicts_with = "allow_successors")]
    with_successors: bool,
    /// Leave each subject's successors valid; use this if the key was only retired
    #[arg(long)]
    allow_successors: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    if input::is_dash(&args.list) {
        return Err(Failure::usage(
            "the list is read and written again, so give a file for --list",
        ));
    }
    let mut chains = keys::chains(&args.subjects)?;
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
    chains.extend(successors(&args, &chains, &known)?.into_iter().map(|it| vec![it]));
    let chains: Vec<&[Certificate]> = chains.iter().map(Vec::as_slice).collect();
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

/// The valid keys that were got through `subjects`, if those are to be revoked too.
///
/// Only the user knows whether a thief or the rightful holder got them, so the user must say.
fn successors(
    args: &Args,
    subjects: &[Vec<Certificate>],
    known: &Trust,
) -> Result<Vec<Certificate>> {
    let beside = Some(Record::folder_for(&args.issuer)).filter(|folder| folder.is_dir());
    let is_needed = !subjects.is_empty() && !args.allow_successors;
    let Some(record) = args.record.clone().or(beside).filter(|_| is_needed) else {
        if args.with_successors && !subjects.is_empty() {
            return Err(Failure::usage(
                "there is no record beside the issuer's key; give --record",
            ));
        }
        return Ok(Vec::new());
    };
    let subjects: Vec<_> = subjects.iter().map(|chain| &chain[0]).collect();
    let mut successors = Record::successors(&record, &subjects)?;
    successors
        .retain(|it| it.not_after() >= keys::now() && !known.revokes(std::slice::from_ref(it)));
    match successors.first() {
        Some(first) if !args.with_successors => Err(Failure::usage(format_args!(
            "nothing is revoked yet, because the key was used to get {}, such as {}; give --with-successors if it was stolen, or --allow-successors if it was only retired",
            output::count(successors.len() as u64, "other key"),
            first.key_name()
        ))),
        _ => Ok(successors),
    }
}

/// Keeps a renewal from undoing a revocation that runs beside it, where folders can be locked.
fn take_turn(list: &Path) -> Option<File> {
    let list = list.canonicalize().or_else(|_| std::path::absolute(list)).ok()?;
    let folder = File::open(list.parent()?).ok()?;
    folder.lock().ok().map(|()| folder)
}
