//! `verify`: checking copies against their seals or the records of their downloads, offline.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Timestamp, Trust};
use ndnseal_transfer::{
    ContentError, Damage, Error, Progress, Remote, Remotes, TrustError, VerifyOptions,
    verify_fetched,
};
use serde_json::json;

use super::statements::{self, Revoked};
use crate::failure::{Failure, Result};
use crate::keys::{self, Passphrase};
use crate::output::{self, Output};
use crate::values;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The files or directories
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A certificate to trust for the names under its identity; repeatable [default: those of the remote for --name]
    #[arg(long, required_unless_present = "name", value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
    #[command(flatten)]
    revoked: Revoked,
    /// Require a freshness statement from `repo attest`, at most this old, that names the version
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    max_age: Option<Duration>,
    /// A statement from `repo attest --out`, beside those that `get` has remembered; repeatable
    #[arg(long, value_name = "FILE", requires = "max_age")]
    statement: Vec<PathBuf>,
    /// The name that the seal must be for, or a prefix of it; needed unless the --trust key itself signed
    #[arg(long)]
    name: Option<Name>,
    /// The seal [default: PATH.seal, or else the record that `get` left]
    #[arg(long, value_name = "FILE")]
    seal: Option<PathBuf>,
    /// Check the dates of certificates and the publication's expiry against this time, such as 2026-12-25 or 2026-12-25T09:30:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    /// Refuse a stream whose end was not signed, as is the default
    #[arg(long, conflicts_with = "allow_unfinished")]
    require_end: bool,
    /// Accept a stream whose end was not signed, and which may therefore be cut short
    #[arg(long)]
    allow_unfinished: bool,
    /// Ignore paths that the publisher excluded, and leave them unverified; meant for the publisher's own folder
    #[arg(long)]
    allow_excluded: bool,
    /// For a copy without a seal: the part of the directory that `get --only` fetched; repeatable
    #[arg(long, value_name = "PATH|GLOB", conflicts_with = "seal")]
    only: Vec<PathBuf>,
    /// For a copy without a seal: what `get --exclude` left out; repeatable
    #[arg(long, value_name = "PATH|GLOB", conflicts_with = "seal")]
    exclude: Vec<PathBuf>,
    /// For a copy without a seal: the key that `get --decrypt` was given
    #[arg(long, value_name = "STEM.key", conflicts_with = "seal")]
    decrypt: Option<PathBuf>,
    #[command(flatten)]
    passphrase: Passphrase,
}

/// Every path is checked, and the exit status is that of the last failure.
pub(crate) fn run(args: Args, output: &Output) -> Result {
    if args.seal.is_some() && args.paths.len() > 1 {
        return Err(Failure::usage("--seal names the seal of one path; verify one at a time"));
    }
    // Only a name that the user gave may choose a remote: a seal could claim any.
    let anchors = match args.name.as_ref().filter(|_| args.trust.is_empty()) {
        Some(name) => Remotes::load()?.complete(name, Remote::default())?.trust,
        None => keys::trust(&args.trust)?,
    };
    let mut options = VerifyOptions::default();
    let trust = args.revoked.with_lists(anchors, &options.memory)?;
    options.name.clone_from(&args.name);
    options.at = args.at;
    options.max_age = args.max_age;
    options.statements =
        args.statement.iter().map(|path| statements::read(path)).collect::<Result<_>>()?;
    options.allow_unfinished = args.allow_unfinished;
    options.allow_excluded = args.allow_excluded;
    options.only.clone_from(&args.only);
    options.exclude.clone_from(&args.exclude);
    if let Some(key) = &args.decrypt {
        options.decrypt = Some(keys::private_key(key, &args.passphrase, output)?);
    }
    let mut last_failure = None;
    for path in &args.paths {
        options.progress = Progress::default();
        let seal = args.seal.as_deref();
        let Err(failure) = verify(path, seal, &trust, &options, output) else { continue };
        if let Some(earlier) = last_failure.replace(failure) {
            output.failure(&earlier);
        }
    }
    last_failure.map_or(Ok(()), Err)
}

fn verify(
    path: &Path,
    seal: Option<&Path>,
    trust: &Trust,
    options: &VerifyOptions,
    output: &Output,
) -> Result {
    let seal = options.find_seal(path, seal)?;
    let shown = output::path(path);
    let bar = output.bar("verifying", &options.progress);
    let verdict = match &seal {
        Some(seal) => seal.verify(path, trust, options).map_err(Error::from),
        None => verify_fetched(path, trust, options),
    };
    drop(bar);
    let manifest = verdict.map_err(|error| {
        let mut failure = explain(path, error, output);
        let details = output::joined(json!({"path": shown, "verified": false}), &failure.details);
        failure.details =
            seal.as_ref().map_or(details.clone(), |it| output::describe(&it.manifest(), &details));
        failure
    })?;

    let excluded = seal.filter(|_| options.allow_excluded).map(|seal| seal.excluded_paths(path));
    let excluded = excluded.transpose()?.unwrap_or_default();
    if !excluded.is_empty() {
        output.say(labelled("excluded", &excluded).collect::<Vec<_>>().join("\n"))?;
    }
    let fields = json!({"path": shown, "verified": true, "excluded": output::paths(&excluded)});
    output.summary(
        &output::describe(&manifest, &fields),
        format_args!(
            "{shown} is {}, signed by {}",
            output::outline(&manifest),
            manifest.chain()[0].identity()
        ),
    )
}

/// Prints all of any damage, where the error's one sentence has room for only some.
fn explain(path: &Path, error: Error, output: &Output) -> Failure {
    let damage = match &error {
        Error::Content(ContentError::Damaged(_, damage)) => damage,
        Error::Trust(refusal) => {
            let flag = match refusal {
                TrustError::NameNeeded { .. } | TrustError::Superseded { .. } => " (--name)",
                TrustError::Unfinished { .. } => " (--allow-unfinished)",
                _ => "",
            };
            return Failure::new(error.fault(), format_args!("{path:?} is refused: {error}{flag}"));
        }
        _ => return error.into(),
    };
    // The failure matters more than a closed pipe.
    let _ = output.say(itemise(damage));
    let more = json!({"executable": output::paths(&damage.executable)});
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
