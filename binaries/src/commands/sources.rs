//! The options that `get`, `ls`, `diff` and `mirror` share: whom to trust, where to ask, and how fast.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Timestamp, Trust};
use ndnseal_transfer::{
    Client, Congestion, ConsumerOptions, Error, FileError, Memory, Remote, RemoteError, Remotes,
    Sample, SourceUri, Trace,
};
use serde_json::{Value, json};

use super::statements::Revoked;
use super::target::Target;
use crate::failure::{Failure, Result};
use crate::{keys, runtime, values};

#[derive(Debug, clap::Args)]
pub(super) struct Sources {
    /// A certificate to trust for the names under its identity; repeatable [default: those of the name's remote]
    #[arg(long, value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
    #[command(flatten)]
    revoked: Revoked,
    /// The anchor of a link, which counts in place of `--trust` and the remotes.
    #[arg(skip)]
    link_trust: Option<Trust>,
    /// Where what is learnt is kept.
    #[arg(skip)]
    pub(super) memory: Memory,
    /// Set by the commands that have `--max-age`.
    #[arg(skip)]
    pub(super) max_age: Option<Duration>,
    /// A forwarder or producer, at unix:///path, tcp://host:port, udp://host:port, ws://host/path or wss://host/path, or a repository, in a folder or at https://host/path or s3://bucket/prefix; repeatable [default: those of the name's remote, or else the local forwarder]
    #[arg(long, value_name = "URI")]
    connect: Vec<SourceUri>,
    /// Have forwarders route by this name, for content that has no route of its own; repeatable, best first
    #[arg(long, value_name = "NAME")]
    hint: Vec<Name>,
    /// A private authority to trust for https:// and wss://, beside the system's; repeatable
    #[arg(long, value_name = "FILE.pem")]
    tls_ca: Vec<PathBuf>,
    /// Send a password or token over plain http://, also to another machine
    #[arg(long)]
    allow_http_credentials: bool,
    /// Give up after this long without progress
    #[arg(long, value_name = "SECONDS", value_parser = values::duration, default_value = "15")]
    timeout: Duration,
    /// Refuse any version below this
    #[arg(long, value_name = "NUMBER")]
    min_version: Option<u64>,
    /// When the origin does not answer, take the version that a cache has, which may not be the newest
    #[arg(long)]
    allow_stale: bool,
    /// Check the dates of certificates against this time [default: now]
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
    /// The congestion controller: model, which measures the path, or cubic, which slows down at every loss
    #[arg(long, value_name = "NAME", default_value_t)]
    congestion: Congestion,
    /// Write each source's rate, window, round trips and losses to this file, as ten JSON lines a second
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

/// The flags once their files have been read, and the stored remotes that fill in for absent ones.
pub(super) struct Connector {
    flags: Sources,
    given: Remote,
    remotes: Remotes,
}

impl Sources {
    /// If `target` is a link, fetches its anchor, and takes its sources unless others were given.
    pub(super) fn follow_link(&mut self, target: &Target) -> Result {
        let Target::Link(link) = target else { return Ok(()) };
        if !self.trust.is_empty() {
            return Err(Failure::usage(
                "a link names its own anchor; leave out --trust, or give a name",
            ));
        }
        if self.connect.is_empty() {
            let uris = link.sources().iter().map(|source| source.parse());
            self.connect = uris.collect::<std::result::Result<_, Error>>()?;
        }
        let options = self.options(self.tls_ca.clone());
        let find = async { Ok(Client::trust_of_link(link, &self.connect, options).await?) };
        self.link_trust = Some(runtime::block_on(find)?);
        Ok(())
    }

    pub(super) fn load(self) -> Result<Connector> {
        let mut given = Remote::default();
        given.trust = self.link_trust.clone().map_or_else(|| keys::trust(&self.trust), Ok)?;
        given.connect.clone_from(&self.connect);
        given.tls_ca.clone_from(&self.tls_ca);
        let remotes = if given.is_complete() { Remotes::default() } else { Remotes::load()? };
        Ok(Connector { flags: self, given, remotes })
    }

    fn options(&self, tls_ca: Vec<PathBuf>) -> ConsumerOptions {
        let mut options = ConsumerOptions::default();
        options.timeout = self.timeout;
        options.window = self.window as usize;
        options.at = self.at;
        options.min_version = self.min_version.unwrap_or(0);
        options.rate_limit = self.limit_rate;
        options.congestion = self.congestion;
        options.forwarding_hint.clone_from(&self.hint);
        options.max_age = self.max_age;
        options.memory = self.memory.clone();
        options.allow_stale = self.allow_stale;
        options.tls_authorities = tls_ca;
        options.allow_http_credentials = self.allow_http_credentials;
        if self.is_selective {
            options.first_segments = 0;
        }
        options
    }
}

impl Connector {
    /// Connects to all sources for `name` at once. Any one is enough.
    pub(super) async fn connect(&self, name: &Name) -> Result<Client> {
        let (uris, trust, options) = self.settings(name)?;
        Ok(Client::connect_any(&uris, trust, options).await?)
    }

    /// A client whose sources may all be down for now.
    pub(super) fn connect_later(&self, name: &Name) -> Result<Client> {
        let (uris, trust, options) = self.settings(name)?;
        Ok(Client::connect_later(&uris, trust, options)?)
    }

    /// The sources for `name` as others would write them. It refuses what a link would leave out.
    pub(super) fn sources_for_link(&self, name: &Name) -> Result<Vec<String>> {
        if !self.flags.hint.is_empty() {
            return Err(Failure::usage(
                "a link cannot hold --hint; give --connect a source that has a route to the name",
            ));
        }
        if self.flags.min_version.is_some() {
            return Err(Failure::usage(
                "a link cannot hold --min-version; name a version, or have the receiver give the flag",
            ));
        }
        let shown = |uri: &SourceUri| {
            let text = uri.to_string();
            if text.parse::<SourceUri>().is_ok_and(|public| public != *uri) {
                return Err(Failure::usage(format_args!(
                    "a link cannot hold the password or query of {text}; give --connect a source that needs none"
                )));
            }
            Ok(text)
        };
        self.remotes.complete(name, self.given.clone())?.connect.iter().map(shown).collect()
    }

    /// Has clients for `name` ask only these of its sources.
    pub(super) fn use_only(&mut self, name: &Name, sources: Vec<SourceUri>) -> Result {
        // A remote's TLS authorities come only with its sources.
        self.given = self.remotes.complete(name, self.given.clone())?;
        self.given.connect = sources;
        Ok(())
    }

    /// Whether one client serves for both names.
    pub(super) fn is_same_for(&self, a: &Name, b: &Name) -> bool {
        self.remotes.prefix_for(a) == self.remotes.prefix_for(b)
    }

    fn settings(&self, name: &Name) -> Result<(Vec<SourceUri>, Trust, ConsumerOptions)> {
        let remote = self.remotes.complete(name, self.given.clone()).map_err(|error| match error {
            Error::Remote(RemoteError::NoAnchor { name }) => Failure::usage(format_args!(
                "nothing is trusted for {name}; give --trust, or store it with `ndnseal remote add`"
            )),
            error => error.into(),
        });
        let (Remote { trust, mut connect, tls_ca, .. }, flags) = (remote?, &self.flags);
        let trust = flags.revoked.with_lists(trust, &flags.memory)?;
        if connect.is_empty() {
            connect.push(runtime::forwarder(None)?.into());
        }
        let mut options = flags.options(tls_ca);
        options.trace =
            flags.trace.clone().map(|path| trace_to(path, connect.clone())).transpose()?;
        Ok((connect, trust, options))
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
    let file = File::create(&path).map_err(|error| FileError::Io("create", path.clone(), error))?;
    let mut writer = Some(file);
    Ok(Trace::new(move |sample| {
        let line = format!("{}\n", describe(sample, &sources[sample.source]));
        if let Some(file) = &mut writer
            && let Err(error) = file.write_all(line.as_bytes())
        {
            tracing::warn!("the trace stops here: {}", FileError::Io("write", path.clone(), error));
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
