//! `get --watch`: one fetch for each version that the request comes to stand for.

use std::convert::Infallible;
use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::Instant;

use ndnseal_security::Fault;
use ndnseal_transfer::{Client, Error, PublicationName, Traffic};
use serde_json::json;

use super::destination::Destination;
use super::job::{Job, Outcome};
use super::{Args, summary};
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::runtime::{self, Stop};

pub(super) fn run(job: &Job, args: Args, output: &Output) -> Result {
    let name = &job.request.name;
    if let Some(version) = PublicationName::parse(name) {
        return Err(Failure::usage(format_args!(
            "{name} is one version, which never changes; watch {}",
            version.prefix()
        )));
    }
    let is_stdout = job.destination.as_ref().is_some_and(Destination::is_stdout);
    if is_stdout || args.range.is_some() || args.save_seal {
        return Err(Failure::usage(
            "--watch keeps whole files up to date at a path; leave out -o -, --range and --save-seal",
        ));
    }
    runtime::block_on(async {
        let mut stop = Stop::catch()?;
        // A worker may start before its sources do.
        let client = args.sources.load()?.connect_later(name)?;
        tokio::select! {
            Err(failure) = follow(job, &client, args.exec.as_deref(), output) => Err(failure),
            () = stop.requested() => Ok(()),
        }
    })
}

/// Ends only with a failure that needs another command line. What is wrong with one version, such
/// as a missing path, may be right in the next.
async fn follow(
    job: &Job,
    client: &Client,
    exec: Option<&OsStr>,
    output: &Output,
) -> Result<Infallible> {
    let name = &job.request.name;
    let mut updates = client.updates(job.request.clone());
    output.result(
        &json!({"ready": true, "name": name.to_string()}),
        format_args!("ready watching {name}"),
    )?;
    let mut last_warning = None;
    loop {
        let next = updates.next().await;
        let (started, before) = (Instant::now(), client.traffic());
        let outcome = match next {
            Ok(resolved) => tokio::select! {
                outcome = job.fetch(client, resolved, output) => {
                    outcome.inspect_err(|_| updates.retry())
                }
                () = updates.withdrawal() => continue,
            },
            Err(error @ Error::Download(_)) => Err(error.into()),
            Err(error) if error.fault() == Fault::Usage => return Err(error.into()),
            Err(error) => Err(error.into()),
        };
        match outcome {
            Ok(outcome) => {
                last_warning = None;
                summary::print(&outcome, traffic_since(client, before), started.elapsed(), output)?;
                if let Some(command) = exec
                    && let Err(problem) = execute(command, &outcome, output).await
                {
                    let version = outcome.manifest.name();
                    output.warn(format_args!("the command of --exec for {version} {problem}"));
                }
            }
            Err(failure) if last_warning.as_ref() == Some(&failure.message) => {}
            Err(failure) => {
                output.warn(format_args!("{}; still watching", failure.message));
                last_warning = Some(failure.message);
            }
        }
    }
}

/// Runs `command` to its end. What comes from the network reaches it only in variables.
async fn execute(
    command: &OsStr,
    Outcome { manifest, path, .. }: &Outcome,
    output: &Output,
) -> std::result::Result<(), String> {
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(command).stdin(Stdio::null());
    shell.env("NDNSEAL_NAME", manifest.name().prefix().to_string());
    shell.env("NDNSEAL_VERSION", manifest.name().version().to_string());
    shell.env("NDNSEAL_PATH", std::path::absolute(path).as_ref().unwrap_or(path));
    if output.is_json() {
        shell.stdout(std::io::stderr());
    }
    match tokio::task::spawn_blocking(move || shell.status()).await.expect("it does not panic") {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("ended with {status}")),
        Err(error) => Err(format!("could not be started: {error}")),
    }
}

fn traffic_since(client: &Client, before: Traffic) -> Traffic {
    let now = client.traffic();
    Traffic {
        bytes_sent: now.bytes_sent - before.bytes_sent,
        bytes_received: now.bytes_received - before.bytes_received,
    }
}
