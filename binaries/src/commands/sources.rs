//! The options that `get` and `ls` share: whom to trust, and where to ask.

use std::path::PathBuf;
use std::time::Duration;

use ndnseal_net::FaceUri;
use ndnseal_security::Timestamp;
use ndnseal_transfer::{Consumer, ConsumerOptions};

use crate::failure::Result;
use crate::output::Output;
use crate::{keys, runtime, values};

#[derive(Debug, clap::Args)]
pub(super) struct Sources {
    /// A certificate to trust for the names under its identity; repeatable
    #[arg(long, required = true, value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
    /// A forwarder or producer: unix:///path, tcp://host:port or udp://host:port; repeatable [default: the local forwarder]
    #[arg(long, value_name = "URI")]
    connect: Vec<FaceUri>,
    /// Give up after this long without progress
    #[arg(long, value_name = "SECONDS", value_parser = values::duration, default_value = "15")]
    timeout: Duration,
    /// Refuse any version below this
    #[arg(long, value_name = "NUMBER")]
    min_version: Option<u64>,
    /// Judge certificates as of this time [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    /// The most segments requested and not yet written
    #[arg(long, value_name = "SEGMENTS", default_value_t = 8192, value_parser = clap::value_parser!(u32).range(1..=65536))]
    window: u32,
}

impl Sources {
    /// Connects to all sources at once. Any one is enough.
    pub(super) async fn connect(mut self, output: &Output) -> Result<Consumer> {
        let trust = keys::trust(&self.trust)?;
        if self.connect.is_empty() {
            self.connect.push(runtime::forwarder(None)?);
        }
        let attempts: Vec<_> =
            self.connect.into_iter().map(|uri| tokio::spawn(runtime::connect(uri))).collect();
        let (mut faces, mut errors) = (Vec::new(), Vec::new());
        for attempt in attempts {
            match attempt.await.expect("connecting does not panic") {
                Ok(face) => faces.push(face),
                Err(error) => errors.push(error),
            }
        }
        let fatal = errors.pop_if(|_| faces.is_empty());
        errors.iter().for_each(|error| output.warn(error));
        fatal.map_or(Ok(()), Err)?;

        let mut options = ConsumerOptions::default();
        (options.timeout, options.window, options.at) =
            (self.timeout, self.window as usize, self.at);
        options.min_version = self.min_version.unwrap_or(0);
        Ok(Consumer::new(faces, trust, options)?)
    }
}
