//! `verify`: checking copies against their seals, offline.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Attestation, Fault, Manifest, PublicationName, Timestamp, Trust};
use ndnseal_transfer::{Damage, Error, Memory, Progress, Seal};
use serde_json::{Value, json};

use super::statements::{self, Revoked};
use crate::failure::{Failure, Result};
use crate::output::{self, Output};
use crate::{keys, values};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The files or directories
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A certificate to trust for the names under its identity; repeatable
    #[arg(long, required = true, value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
    #[command(flatten)]
    revoked: Revoked,
    /// Accept only the version that a statement from `repo attest` names, signed at most this long ago
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    max_age: Option<Duration>,
    /// A statement from `repo attest --out`, beside those that `get` has remembered; repeatable
    #[arg(long, value_name = "FILE", requires = "max_age")]
    statement: Vec<PathBuf>,
    /// Require the seal to be for this name, with or without a version
    #[arg(long)]
    name: Option<Name>,
    /// The seal [default: PATH.seal]
    #[arg(long, value_name = "FILE")]
    seal: Option<PathBuf>,
    /// Judge certificates, and also the publication's own expiry (Expires), as of this time, such as 2026-12-25 or 2026-12-25T09:30:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    /// Refuse a live stream whose end was not signed, and which may therefore be cut short
    #[arg(long)]
    require_end: bool,
}

/// Every path is checked, and the exit status is that of the last failure.
pub(crate) fn run(args: Args, output: &Output) -> Result {
    if args.seal.is_some() && args.paths.len() > 1 {
        return Err(Failure::usage("--seal names the seal of one path; verify one at a time"));
    }
    let trust = args.revoked.trust(&args.trust)?;
    let given = args.statement.iter().map(|path| statements::read(path));
    let given: Vec<Attestation> = given.collect::<Result<_>>()?;
    let at = args.at.unwrap_or_else(keys::now);
    let mut last_failure = None;
    for path in &args.paths {
        let Err(failure) = verify(path, &args, &trust, &given, at, output) else { continue };
        if let Some(earlier) = last_failure.replace(failure) {
            output.failure(&earlier);
        }
    }
    last_failure.map_or(Ok(()), Err)
}

fn verify(
    path: &Path,
    args: &Args,
    trust: &Trust,
    given: &[Attestation],
    at: Timestamp,
    output: &Output,
) -> Result {
    let seal = Seal::open(&args.seal.clone().map_or_else(|| Seal::path_for(path), Ok)?)?;
    let claimed = seal.manifest();
    if let Some(name) = &args.name {
        check_name(path, claimed.name(), name)?;
    }
    let shown = output::path(path);
    let unverified = |mut failure: Failure| {
        let details = output::joined(json!({"path": shown, "verified": false}), &failure.details);
        failure.details = output::describe(&claimed, &details);
        failure
    };

    let memory = Memory::of_user();
    let trust = memory.with_lists(trust, &seal.chain());
    if let Some(max_age) = args.max_age {
        let current = memory.current(&trust, given, claimed.name().prefix(), at, max_age);
        let verdict = current.and_then(|current| Ok(current.check(&claimed)?));
        verdict.map_err(|error| unverified(error.into()))?;
    }

    let progress = Progress::default();
    let bar = output.bar("verifying", &progress);
    let verdict = seal.verify(path, &trust, at, &progress);
    drop(bar);
    let manifest = verdict.map_err(|error| unverified(explain(error, output)))?;
    if args.require_end {
        check_ended(path, &manifest).map_err(unverified)?;
    }

    let excluded = seal.excluded_paths(path)?;
    if !excluded.is_empty() {
        output.say(labelled("excluded", &excluded).collect::<Vec<_>>().join("\n"))?;
        output.warn(format_args!(
            "the seal's exclusions hide {} in {path:?}, starting with {:?}; nothing vouches for what is hidden",
            output::count(excluded.len() as u64, "path"),
            excluded[0]
        ));
    }
    let fields = json!({"path": shown, "verified": true, "excluded": as_json(&excluded)});
    output.summary(
        &output::describe(&manifest, &fields),
        format_args!(
            "{shown} is {}, signed by {}",
            output::outline(&manifest),
            manifest.chain()[0].identity()
        ),
    )
}

fn check_name(path: &Path, claimed: &PublicationName, wanted: &Name) -> Result {
    if claimed.is_called(wanted) {
        return Ok(());
    }
    Err(Failure::new(
        Fault::Verification,
        format_args!(
            "the seal of {path:?} is for {claimed}, not {wanted}; check that it is the right file"
        ),
    ))
}

/// Anything but a stream is whole by its nature.
fn check_ended(path: &Path, manifest: &Manifest) -> Result {
    if manifest.checkpoint().is_none_or(|checkpoint| checkpoint.end) {
        return Ok(());
    }
    Err(Failure::new(
        Fault::Verification,
        format_args!(
            "{path:?} is the stream up to {}, which is not a signed end, so it may be cut short; get a copy with its end",
            manifest.name()
        ),
    ))
}

/// Prints all of any damage, where the error's one sentence has room for only some.
fn explain(error: Error, output: &Output) -> Failure {
    let Error::Damaged(_, damage) = &error else { return error.into() };
    // The failure matters more than a closed pipe.
    let _ = output.say(itemise(damage));
    let more = json!({"executable": as_json(&damage.executable)});
    let mut failure = Failure::from(error);
    failure.details = output::joined(failure.details, &more);
    failure
}

fn itemise(damage: &Damage) -> String {
    // A copy on a file system without modes, such as exFAT, has nothing else wrong with it.
    let is_modes_alone =
        damage.changed == damage.executable && damage.missing.is_empty() && damage.extra.is_empty();
    let changed = if is_modes_alone { "executable-bit" } else { "changed" };
    let ranges = damage.ranges.iter();
    let lines = ranges
        .map(|range| format!("damaged {}-{}", range.start, range.end.saturating_sub(1)))
        .chain(labelled(changed, &damage.changed))
        .chain(labelled("missing", &damage.missing))
        .chain(labelled("extra", &damage.extra));
    lines.collect::<Vec<_>>().join("\n")
}

fn labelled(label: &str, paths: &[PathBuf]) -> impl Iterator<Item = String> {
    paths.iter().map(move |path| format!("{label} {}", output::path(path)))
}

fn as_json(paths: &[PathBuf]) -> Value {
    paths.iter().map(|path| output::path(path)).collect()
}
