use std::path::{Path, PathBuf};

use ndnseal_packet::Name;
use ndnseal_security::{Fault, Timestamp, Trust};
use ndnseal_transfer::{Damage, Error, Progress, Seal};
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::keys;
use crate::output::{self, Output};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The files or directories
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A certificate to trust for the names under its identity; repeatable
    #[arg(long, required = true, value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
    /// Require the seal to be for this name, with or without a version
    #[arg(long)]
    name: Option<Name>,
    /// The seal [default: PATH.seal]
    #[arg(long, value_name = "FILE")]
    seal: Option<PathBuf>,
    /// Judge certificates as of this time, such as 2026-12-25 or 2026-12-25T09:30:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
}

/// Every path is checked, and the exit status is that of the last failure.
pub(crate) fn run(args: Args, output: &Output) -> Result {
    if args.seal.is_some() && args.paths.len() > 1 {
        return Err(Failure::usage("--seal names the seal of one path; verify one at a time"));
    }
    let (trust, at) = (keys::trust(&args.trust)?, args.at.unwrap_or_else(keys::now));
    let mut outcome = Ok(());
    for path in &args.paths {
        if let Err(failure) = verify(path, &args, &trust, at, output)
            && let Err(earlier) = std::mem::replace(&mut outcome, Err(failure))
        {
            output.failure(&earlier);
        }
    }
    outcome
}

fn verify(path: &Path, args: &Args, trust: &Trust, at: Timestamp, output: &Output) -> Result {
    let seal = Seal::open(&args.seal.clone().map_or_else(|| Seal::path_for(path), Ok)?)?;
    let claimed = seal.manifest().name().clone();
    if let Some(name) =
        args.name.as_ref().filter(|&name| name != claimed.prefix() && name != claimed.as_name())
    {
        return Err(Failure::new(
            Fault::Verification,
            format_args!(
                "the seal of {path:?} is for {claimed}, not {name}; check that it is the right file"
            ),
        ));
    }
    let progress = Progress::default();
    let bar = output.bar("verifying", &progress);
    let verdict = seal.verify(path, trust, at, &progress);
    drop(bar);
    let shown = output::path(path);
    let manifest = verdict.map_err(|error| {
        if let Error::Damaged(_, damage) = &error {
            let _ = output.say(itemise(damage));
        }
        let mut failure = Failure::from(error);
        failure.details = output::describe(
            &seal.manifest(),
            &output::joined(json!({"path": shown, "verified": false}), &failure.details),
        );
        failure
    })?;
    output.summary(
        &output::describe(&manifest, &json!({"path": shown, "verified": true})),
        format_args!(
            "{shown} is {}, signed by {}",
            output::outline(&manifest),
            manifest.chain()[0].identity()
        ),
    )
}

/// All of the damage, where the error's one sentence has room for only some.
fn itemise(damage: &Damage) -> String {
    let ranges = damage
        .ranges
        .iter()
        .map(|range| format!("damaged {}-{}", range.start, range.end.saturating_sub(1)));
    let kinds =
        [("changed", &damage.changed), ("missing", &damage.missing), ("extra", &damage.extra)];
    let paths = kinds.into_iter().flat_map(|(kind, paths)| {
        paths.iter().map(move |path| format!("{kind} {}", output::path(path)))
    });
    ranges.chain(paths).collect::<Vec<_>>().join("\n")
}
