//! `serve`: serving a repository as it changes, with no key.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use ndnseal_net::NodeConfig;
use ndnseal_transfer::{Activity, Repository, Server};
use serde_json::json;

use super::listening::Listening;
use super::registration::{self, Expose, Registration};
use crate::failure::Result;
use crate::keys;
use crate::monitoring::metrics::{self, ServerMetrics};
use crate::output::{self, Output};
use crate::runtime::{self, Stop};

/// Lines that wait for a slow reader of the log. Further ones are dropped, so that serving goes on.
const LOG_BACKLOG: usize = 4096;

#[derive(Debug, clap::Args)]
#[command(mut_arg("register_key", |key| key.conflicts_with("listen")))]
pub(crate) struct Args {
    /// The repository: a folder, or s3://bucket/prefix
    #[arg(value_name = "DIR")]
    repo: PathBuf,
    #[command(flatten)]
    listening: Listening,
    #[command(flatten)]
    expose: Expose,
    #[command(flatten)]
    metrics: metrics::Args,
    #[command(flatten)]
    registration: Registration,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    let repository = Repository::open_early(&args.repo)?;
    if args.listening.has_own_forwarder() {
        runtime::block_on_with_worker(serve(repository, args, output))
    } else {
        runtime::block_on(serve(repository, args, output))
    }
}

async fn serve(repository: Repository, args: Args, output: &Output) -> Result {
    let key = args.registration.load(output)?;
    let mut stop = Stop::catch()?;
    let metrics = args.metrics.bind().await?;
    let frontend = args.listening.frontend(NodeConfig::embedded())?;
    let outcome = async {
        let face = registration::connect(&frontend, key, args.expose).await?;
        let mut server = Server::start(repository, face).await?;
        let uris = frontend.open().await?;
        let tally = ServerMetrics::new(server.meter());
        if let [Activity::Changed { names, versions }] = tally.count(server.serve().await)[..] {
            let holdings = holdings(names, versions);
            metrics.announce(
                output,
                json!({"ready": true, "uris": uris, "names": names, "versions": versions}),
                format!("ready {} serving {holdings}", uris.join(" ")),
            )?;
        }

        let log = Log::start(output.clone());
        let mut metrics = std::pin::pin!(metrics.serve(frontend.node(), Some(&tally)));
        loop {
            tokio::select! {
                activities = server.serve() => log.record(tally.count(activities)),
                failure = &mut metrics => return Err(failure),
                () = stop.requested() => break,
            }
        }
        log.record(server.stop());
        log.finish().await;
        Ok(())
    }
    .await;
    frontend.shutdown().await;
    outcome
}

/// Writes to stderr from a thread of its own.
struct Log {
    lines: SyncSender<String>,
    writer: tokio::sync::oneshot::Receiver<()>,
    output: Output,
}

impl Log {
    fn start(output: Output) -> Self {
        let (lines, backlog) = mpsc::sync_channel::<String>(LOG_BACKLOG);
        let (running, writer) = tokio::sync::oneshot::channel();
        thread::spawn(move || {
            let _running = running;
            for line in backlog {
                let _ = io::stderr().write_all(line.as_bytes());
            }
        });
        Self { lines, writer, output }
    }

    fn record(&self, activities: Vec<Activity>) {
        for activity in activities {
            if let Some(line) = self.line(&activity) {
                let _ = self.lines.try_send(line + "\n");
            }
        }
    }

    /// Gives the last lines a moment to be written.
    async fn finish(self) {
        drop(self.lines);
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), self.writer).await;
    }

    fn line(&self, activity: &Activity) -> Option<String> {
        let (fields, text) = match activity {
            Activity::Failed(error) => (
                json!({"event": "failed", "problem": error.to_string()}),
                format!("warning: {error}"),
            ),
            _ if self.output.is_quiet() => return None,
            Activity::Changed { names, versions } => (
                json!({"event": "changed", "names": names, "versions": versions}),
                format!("now holding {}", holdings(*names, *versions)),
            ),
            Activity::Opened(manifest) => (
                output::describe(manifest, &json!({"event": "serving"})),
                format!("serving {}", output::outline(manifest)),
            ),
            Activity::Closed { name, requests } => (
                json!({"event": "served", "name": name.to_string(), "requests": requests}),
                format!("served {} for {name}", output::count(*requests, "request")),
            ),
            _ => return None,
        };
        let time = keys::now().to_string();
        if self.output.is_json() {
            return Some(output::joined(json!({"time": time}), &fields).to_string());
        }
        Some(format!("{time} {text}"))
    }
}

fn holdings(names: usize, versions: usize) -> String {
    let versions = output::count(versions as u64, "version");
    format!("{versions} of {}", output::count(names as u64, "name"))
}
