//! `mirror`: bringing a repository up to date, once or again and again.

use std::num::NonZeroUsize;
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_transfer::{Client, MirrorOptions, Mirrored, Repository};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::repo::{Place, unversioned, versions_to_keep};
use super::sources::Sources;
use crate::failure::{Failure, Result};
use crate::output::{self, Output};
use crate::runtime::{self, Stop};
use crate::values;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Mirror every name that starts with this
    prefix: Name,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    sources: Sources,
    /// Fetch and keep only this many of the newest sound versions of each name [default: all]
    #[arg(long, value_name = "N", value_parser = versions_to_keep)]
    keep: Option<NonZeroUsize>,
    /// Keep running, and look for new versions this often, such as 30s or 10m
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    every: Option<Duration>,
}

struct Mirror<'a> {
    repository: Repository,
    client: Client,
    prefix: Name,
    options: MirrorOptions,
    output: &'a Output,
    /// The warnings of the last round, which are not repeated while their cause lasts.
    warnings: Vec<String>,
}

/// What one round did.
#[derive(Default)]
struct Round {
    added: Vec<Value>,
    removed: Vec<String>,
    skipped: Vec<Value>,
    withheld: Vec<String>,
    failed: Vec<(String, Failure)>,
    bytes_received: u64,
    warnings: Vec<String>,
}

pub(crate) fn run(mut args: Args, output: &Output) -> Result {
    args.sources.is_selective = true;
    let prefix = unversioned(&args.prefix)?.clone();
    let mut options = MirrorOptions::default();
    options.keep = args.keep;
    runtime::block_on(async {
        let mut stop = Stop::catch()?;
        let client = match args.every {
            Some(_) => args.sources.load()?.connect_later(&prefix)?,
            None => args.sources.load()?.connect(&prefix).await?,
        };
        let repository = Repository::create(&args.place.repo)?;
        let mut mirror =
            Mirror { repository, client, prefix, options, output, warnings: Vec::new() };
        match args.every {
            Some(pause) => tokio::select! {
                outcome = mirror.every(pause) => outcome,
                () = stop.requested() => Ok(()),
            },
            None => tokio::select! {
                outcome = mirror.once() => outcome,
                () = stop.requested() => Err(Failure::interrupted("interrupted; run the same command to continue")),
            },
        }
    })
}

impl Mirror<'_> {
    async fn once(&mut self) -> Result {
        let round = self.round().await?;
        let Some((name, first)) = round.failed.iter().min_by_key(|(_, it)| it.status() != 3) else {
            return self.output.summary(&round.describe(), round.outline(&self.prefix));
        };
        let mut failure = first.clone();
        let count = output::count(round.failed.len() as u64, "version");
        failure.message =
            format!("{count} could not be mirrored, {name} because {}", first.message);
        failure.details = round.describe();
        Err(failure)
    }

    /// Only a closed output ends it.
    async fn every(&mut self, pause: Duration) -> Result {
        let path = output::path(self.repository.path());
        self.output.result(
            &json!({"ready": true, "prefix": self.prefix.to_string(), "repo": path}),
            format_args!("ready mirroring {} to {path}", self.prefix),
        )?;
        loop {
            let start = Instant::now();
            match self.round().await {
                Ok(round) if round.added.is_empty() && round.removed.is_empty() => {}
                Ok(round) => self.output.summary(&round.describe(), round.outline(&self.prefix))?,
                Err(failure) => {
                    let warning = format!("{}; trying again every {pause:?}", failure.message);
                    if !self.warnings.contains(&warning) {
                        self.output.warn(&warning);
                    }
                    self.warnings = vec![warning];
                }
            }
            tokio::time::sleep(pause.saturating_sub(start.elapsed())).await;
        }
    }

    async fn round(&mut self) -> Result<Round> {
        let mut round = Round::default();
        let note = |step| {
            let known = round.warnings.len();
            round.note(step, self.output);
            for warning in &round.warnings[known..] {
                if self.warnings.binary_search(warning).is_err() {
                    self.output.warn(warning);
                }
            }
        };
        self.repository.mirror(&self.client, &self.prefix, &self.options, note).await?;
        self.warnings = std::mem::take(&mut round.warnings);
        self.warnings.sort_unstable();
        Ok(round)
    }
}

impl Round {
    /// A closed output is noticed when the summary is printed.
    fn note(&mut self, step: Mirrored, output: &Output) {
        match step {
            Mirrored::Added(added, report) => {
                let received = report.network.bytes_received;
                self.bytes_received += received;
                let more = json!({
                    "bytes_received": received,
                    "bytes_stored": added.bytes_stored,
                    "segments_reused": report.segments_reused,
                    "segments_resumed": report.segments_resumed,
                });
                self.added.push(output::describe(&added.manifest, &more));
                let outline = output::outline(&added.manifest);
                let _ = output
                    .say(format_args!("added {outline}; {} received", output::size(received)));
            }
            Mirrored::Skipped(name, reason) => {
                self.warnings.push(format!("skipped {name}: {reason}"));
                self.skipped.push(json!({"name": name.to_string(), "reason": reason.to_string()}));
            }
            Mirrored::Failed(name, error) => {
                self.warnings.push(format!("cannot mirror {name}: {error}"));
                self.failed.push((name.to_string(), error.into()));
            }
            Mirrored::Withheld(name, reason) => {
                self.warnings.push(format!(
                    "{name} is no longer served, and `repo remove` frees its files: {reason}"
                ));
                self.withheld.push(name.to_string());
            }
            Mirrored::Ahead(name) => self.warnings.push(format!(
                "consumers get {name}, which is above all that the sources offer; if it was withdrawn, `repo remove` it here too"
            )),
            Mirrored::Pruned(removed) => {
                for (name, cause) in removed.unsound {
                    self.warnings.push(format!("{name} does not count towards --keep: {cause}"));
                }
                for name in removed.versions {
                    let _ = output.say(format_args!("removed {name}"));
                    self.removed.push(name.to_string());
                }
            }
            _ => {}
        }
    }

    fn describe(&self) -> Value {
        let failed =
            self.failed.iter().map(|(name, it)| json!({"name": name, "error": it.message}));
        json!({
            "added": self.added,
            "removed": self.removed,
            "skipped": self.skipped,
            "withheld": self.withheld,
            "failed": failed.collect::<Value>(),
            "bytes_received": self.bytes_received,
        })
    }

    fn outline(&self, prefix: &Name) -> String {
        if self.added.is_empty() && self.removed.is_empty() {
            return format!("nothing new under {prefix}");
        }
        let added = output::count(self.added.len() as u64, "version");
        let received = output::size(self.bytes_received);
        format!("{prefix}: {added} added, {} removed, {received} received", self.removed.len())
    }
}
