//! `mirror`: bringing a repository up to date, once or again and again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use ndnseal_packet::Name;
use ndnseal_security::PublicationName;
use ndnseal_transfer::{Error, MirrorOptions, Mirrored, Repository};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::repo::{Grace, Place, versions_to_keep};
use super::sources::Sources;
use crate::failure::{Failure, Result};
use crate::output::{self, Output};
use crate::runtime::{self, Stop};
use crate::values;

/// A cause that has not been met for this long, and for two listings, is warned of anew.
const FORGET_AFTER: Duration = Duration::from_secs(2 * 3600);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Mirror every name that starts with this; NAME/v=NUMBER fetches one version, and protects it from pruning
    prefix: Name,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    sources: Sources,
    /// Fetch and keep only this many of the newest valid versions of each name, and the tagged ones [default: all]
    #[arg(long, value_name = "N", value_parser = versions_to_keep)]
    keep: Option<NonZeroUsize>,
    #[command(flatten)]
    grace: Grace,
    /// Keep running, and fetch each new version as soon as a source has it
    #[arg(long)]
    watch: bool,
    /// Keep running, and list all that the sources have this often, such as 30s or 10m [default with --watch: 1d]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    every: Option<Duration>,
    /// Read all that is stored, and mend what is damaged; a mirror that keeps running also does this weekly
    #[arg(long)]
    verify: bool,
}

/// Prints the steps of a mirror.
struct Printer<'a> {
    output: &'a Output,
    prefix: &'a Name,
    round: Round,
    /// When each warning's cause was last met. It is not repeated while that lasts.
    warned: HashMap<String, Instant>,
    forget_after: Duration,
}

/// What a mirror has done since it was last idle.
#[derive(Default)]
struct Round {
    added: Vec<Value>,
    removed: Vec<String>,
    skipped: Vec<Value>,
    renewed: Vec<String>,
    withheld: BTreeSet<String>,
    failed: BTreeMap<String, Failure>,
    bytes_received: u64,
}

pub(crate) fn run(mut args: Args, output: &Output) -> Result {
    args.sources.is_selective = true;
    let prefix = &args.prefix;
    if args.keep.is_some() && PublicationName::parse(prefix).is_some() {
        return Err(Failure::usage(format_args!(
            "{prefix} is one version, so --keep has nothing to choose among; give one or the other"
        )));
    }
    let mut options = MirrorOptions::default();
    (options.keep, options.every) = (args.keep, args.every);
    (options.watch, options.verify) = (args.watch, args.verify);
    let goes_on = args.watch || args.every.is_some();
    let forget_after = FORGET_AFTER.max(args.every.unwrap_or_default().saturating_mul(2));
    let mut printer =
        Printer { output, prefix, round: Round::default(), warned: HashMap::new(), forget_after };
    runtime::block_on(async {
        let client = match goes_on {
            true => args.sources.load()?.connect_later(prefix)?,
            false => args.sources.load()?.connect(prefix).await?,
        };
        let repository = args.grace.apply(Repository::create(&args.place.repo)?);
        // Not sooner, since a silent bucket blocks this thread, which must not hide a signal.
        let mut stop = Stop::catch()?;
        if goes_on {
            let path = output::path(repository.path());
            output.result(
                &json!({"ready": true, "prefix": prefix.to_string(), "repo": path}),
                format_args!("ready mirroring {prefix} to {path}"),
            )?;
        }
        let (closed, is_closed) = oneshot::channel();
        let mut closed = Some(closed);
        let note = |step| {
            if let Err(failure) = printer.note(step)
                && let Some(closed) = closed.take()
            {
                let _ = closed.send(failure);
            }
        };
        let outcome = tokio::select! {
            outcome = repository.mirror(&client, prefix, &options, note) => outcome,
            Ok(failure) = is_closed => return Err(failure),
            () = stop.requested() => return match goes_on {
                true => Ok(()),
                false => Err(Failure::interrupted("interrupted; run the same command to continue")),
            },
        };
        printer.finish(outcome)
    })
}

impl Printer<'_> {
    /// Fails only if the summary of a round cannot be printed.
    fn note(&mut self, step: Mirrored) -> Result {
        match step {
            Mirrored::Added(added, report) => {
                let received = report.network.bytes_received;
                self.round.bytes_received += received;
                let more = json!({
                    "mended": !added.is_new,
                    "bytes_received": received,
                    "bytes_stored": added.bytes_stored,
                    "segments_reused": report.segments_reused,
                    "segments_resumed": report.segments_resumed,
                });
                self.round.added.push(output::describe(&added.manifest, &more));
                let verb = if added.is_new { "added" } else { "mended" };
                let outline = output::outline(&added.manifest);
                self.say(&format!("{verb} {outline}; {} received", output::size(received)));
            }
            Mirrored::Renewed(name) => {
                self.say(&format!("added the certificate {name}"));
                self.round.renewed.push(name.to_string());
            }
            Mirrored::Skipped(name, reason) => {
                self.warn(format!("skipped {name}: {reason}"));
                let skipped = json!({"name": name.to_string(), "reason": reason.to_string()});
                self.round.skipped.push(skipped);
            }
            Mirrored::Failed(name, error) => {
                self.warn(format!("cannot mirror {name}: {error}"));
                self.round.failed.insert(name.to_string(), error.into());
            }
            Mirrored::Withheld(name, reason) => {
                self.warn(format!(
                    "{name} is no longer served, and `repo remove` frees its files: {reason}"
                ));
                self.round.withheld.insert(name.to_string());
            }
            Mirrored::Ahead(name) => self.warn(format!(
                "consumers get {name}, which is above all that the sources offer; if it was taken back, `repo withdraw` it at the origin, or `repo remove` it here"
            )),
            Mirrored::Pruned(removed) => {
                for (name, cause) in removed.unsound {
                    self.warn(format!("{name} does not count towards --keep: {cause}"));
                }
                for name in removed.versions {
                    self.say(&format!("removed {name}"));
                    self.round.removed.push(name.to_string());
                }
            }
            Mirrored::Stalled(error) => self.warn(format!("{error}; the mirror keeps trying")),
            Mirrored::Idle => {
                self.warned.retain(|_, met| met.elapsed() < self.forget_after);
                let round = std::mem::take(&mut self.round);
                if round.has_changes() {
                    // A failure that comes back after some progress is news.
                    self.warned.retain(|warning, _| !warning.ends_with("keeps trying"));
                    return self.output.summary(&round.describe(), round.outline(self.prefix));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Ends a single run. A failed verification outweighs any other failure.
    fn finish(&self, outcome: std::result::Result<(), Error>) -> Result {
        let round = &self.round;
        let worst = round.failed.iter().min_by_key(|(_, it)| it.status() != 3);
        let mut failure = match (worst, outcome) {
            (None, Ok(())) => {
                return self.output.summary(&round.describe(), round.outline(self.prefix));
            }
            (Some((name, first)), outcome) if outcome.is_ok() || first.status() == 3 => {
                let mut failure = first.clone();
                let count = output::count(round.failed.len() as u64, "version");
                failure.message =
                    format!("{count} could not be mirrored, {name} because {}", first.message);
                failure
            }
            (_, outcome) => return Ok(outcome?),
        };
        failure.details = round.describe();
        Err(failure)
    }

    /// A closed output is noticed when the summary is printed.
    fn say(&self, line: &str) {
        let _ = self.output.say(line);
    }

    fn warn(&mut self, warning: String) {
        if self.warned.insert(warning.clone(), Instant::now()).is_none() {
            self.output.warn(warning);
        }
    }
}

impl Round {
    fn has_changes(&self) -> bool {
        !(self.added.is_empty() && self.removed.is_empty() && self.renewed.is_empty())
    }

    fn describe(&self) -> Value {
        let failed =
            self.failed.iter().map(|(name, it)| json!({"name": name, "error": it.message}));
        json!({
            "added": self.added,
            "removed": self.removed,
            "renewed": self.renewed,
            "skipped": self.skipped,
            "withheld": self.withheld,
            "failed": failed.collect::<Value>(),
            "bytes_received": self.bytes_received,
        })
    }

    fn outline(&self, prefix: &Name) -> String {
        if !self.has_changes() {
            return format!("nothing new under {prefix}");
        }
        let mended = self.added.iter().filter(|it| it["mended"] == true).count();
        let added = output::count((self.added.len() - mended) as u64, "version");
        let mended = if mended == 0 { String::new() } else { format!(" {mended} mended,") };
        let (removed, received) = (self.removed.len(), output::size(self.bytes_received));
        format!("{prefix}: {added} added,{mended} {removed} removed, {received} received")
    }
}
