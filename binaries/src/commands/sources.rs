//! The options that `get`, `ls` and `mirror` share: whom to trust, where to ask, and how fast.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Timestamp, Trust};
use ndnseal_transfer::{Client, Congestion, ConsumerOptions, Error, Sample, SourceUri, Trace};
use serde_json::{Value, json};

use super::statements::Revoked;
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::{runtime, values};

#[derive(Debug, clap::Args)]
pub(super) struct Sources {
    /// A certificate to trust for the names under its identity; repeatable
    #[arg(long, required = true, value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
    #[command(flatten)]
    revoked: Revoked,
    /// Set by the commands that have `--max-age`.
    #[arg(skip)]
    pub(super) max_age: Option<Duration>,
    /// A forwarder or producer, at unix:///path, tcp://host:port or udp://host:port, or a repository on a web server, at https://host/path; repeatable [default: the local forwarder]
    #[arg(long, value_name = "URI")]
    connect: Vec<SourceUri>,
    /// Have forwarders route by this name, for content that has no route of its own; repeatable, best first
    #[arg(long, value_name = "NAME")]
    hint: Vec<Name>,
    /// A private authority to trust for the TLS of web servers, beside the system's; repeatable
    #[arg(long, value_name = "FILE.pem")]
    tls_ca: Vec<PathBuf>,
    /// Give up after this long without progress
    #[arg(long, value_name = "SECONDS", value_parser = values::duration, default_value = "15")]
    timeout: Duration,
    /// Refuse any version below this
    #[arg(long, value_name = "NUMBER")]
    min_version: Option<u64>,
    /// When the origin does not answer, take the version that a cache has, which may not be the newest
    #[arg(long)]
    allow_stale: bool,
    /// Judge certificates as of this time [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    /// The most segments requested and not yet written; only as many are used as the path needs
    #[arg(long, value_name = "SEGMENTS", default_value_t = 8192, value_parser = clap::value_parser!(u32).range(1..=65536))]
    window: u32,
    /// Set when the first segment may not be needed, so that it is not asked for with the manifest.
    #[arg(skip)]
    pub(super) is_selective: bool,
    /// Fetch no more than this in a second, such as 500k or 2MiB
    #[arg(long, value_name = "BYTES", value_parser = rate)]
    limit_rate: Option<NonZeroU64>,
    /// The congestion controller: model, which measures the path, or cubic, which yields at every loss
    #[arg(long, value_name = "NAME", default_value_t)]
    congestion: Congestion,
    /// Write each source's rate, window, round trips and losses to this file, as ten JSON lines a second
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

impl Sources {
    /// Connects to all sources at once. Any one is enough.
    pub(super) async fn connect(self, _output: &Output) -> Result<Client> {
        let (uris, trust, options) = self.load()?;
        Ok(Client::connect_any(&uris, trust, options).await?)
    }

    /// A client whose sources may all be down for now.
    pub(super) fn connect_later(self) -> Result<Client> {
        let (uris, trust, options) = self.load()?;
        Ok(Client::connect_later(&uris, trust, options)?)
    }

    fn load(mut self) -> Result<(Vec<SourceUri>, Trust, ConsumerOptions)> {
        let trust = self.revoked.trust(&self.trust)?;
        if self.connect.is_empty() {
            self.connect.push(runtime::forwarder(None)?.into());
        }
        let mut options = ConsumerOptions::default();
        options.timeout = self.timeout;
        options.window = self.window as usize;
        options.at = self.at;
        options.min_version = self.min_version.unwrap_or(0);
        options.rate_limit = self.limit_rate;
        options.congestion = self.congestion;
        options.forwarding_hint = self.hint;
        options.max_age = self.max_age;
        options.allow_stale = self.allow_stale;
        options.tls_authorities = self.tls_ca;
        if self.is_selective {
            options.first_segments = 0;
        }
        options.trace = self.trace.map(|path| trace_to(path, self.connect.clone())).transpose()?;
        Ok((self.connect, trust, options))
    }
}

fn rate(text: &str) -> std::result::Result<NonZeroU64, String> {
    NonZeroU64::new(values::size(text)?).ok_or_else(|| "the rate must be above zero".into())
}

/// A trace that goes to `path`. If it cannot be written later on, the fetch goes on without it.
fn trace_to(path: PathBuf, sources: Vec<SourceUri>) -> Result<Trace> {
    if path.is_file() && !is_trace(&path) {
        return Err(Failure::usage(format_args!(
            "{path:?} exists and is not a trace; choose another file for --trace"
        )));
    }
    let file = File::create(&path).map_err(|error| Error::Io("create", path.clone(), error))?;
    let mut writer = Some(file);
    Ok(Trace::new(move |sample| {
        let line = format!("{}\n", describe(sample, &sources[sample.source]));
        if let Some(file) = &mut writer
            && let Err(error) = file.write_all(line.as_bytes())
        {
            tracing::warn!("the trace stops here: {}", Error::Io("write", path.clone(), error));
            writer = None;
        }
    }))
}

/// Whether the file at `path` is empty, or starts with a line that [`describe`] wrote.
fn is_trace(path: &Path) -> bool {
    let mut start = String::new();
    File::open(path).and_then(|file| file.take(4096).read_to_string(&mut start)).is_ok()
        && start.lines().next().is_none_or(|line| {
            let sample: Value = serde_json::from_str(line).unwrap_or_default();
            sample["seconds"].is_number() && sample["source"].is_string()
        })
}

fn describe(sample: &Sample, source: &SourceUri) -> Value {
    let millis = |duration: Duration| duration.as_micros() as f64 / 1e3;
    json!({
        "seconds": sample.time.as_millis() as f64 / 1e3,
        "source": source.to_string(),
        "phase": sample.phase,
        "rate": (sample.bytes as f64 / sample.interval.as_secs_f64()) as u64,
        "pacing_rate": sample.pacing_rate,
        "window": sample.window,
        "in_flight": sample.in_flight,
        "rtt_ms": millis(sample.rtt),
        "slowest_rtt_ms": millis(sample.slowest_rtt),
        "near_answers": sample.near_answers,
        "losses": sample.losses,
        "timeouts": sample.timeouts,
        "marks": sample.marks,
    })
}
