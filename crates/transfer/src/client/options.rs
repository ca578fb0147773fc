//! The settings of a client.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_proto::consumer::Settings;
use ndnseal_proto::fetch::FetchOptions;
use ndnseal_proto::trust_policy::TrustOptions;
use ndnseal_security::Timestamp;
use ndnseal_store::RemoteOptions;

use crate::{Congestion, Memory, Trace};

/// How a [`Client`](crate::Client) fetches.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConsumerOptions {
    /// How long to go on with no progress: 15 s by default, which outlasts a daemon's restart.
    pub timeout: Duration,
    /// The most segments requested and not yet written, by all fetches together. It bounds the
    /// client's memory: the default of 8,192 is 64 MiB, and enough for 1 Gbit/s over 250 ms.
    ///
    /// The client uses only as much as the path needs. So that idle readers starve nobody, a fetch
    /// may ask for 32 segments even when others hold the whole window.
    pub window: usize,
    /// Versions below this are refused as a rollback.
    pub min_version: u64,
    /// The time at which certificates must be valid, if not the present.
    pub at: Option<Timestamp>,
    /// The most bytes of segments to ask for in a second, by all fetches together.
    pub rate_limit: Option<NonZeroU64>,
    /// The congestion controller that each source gets.
    pub congestion: Congestion,
    /// How many of a file's first segments are asked for together with its manifest, up to 10. The
    /// default of 1 brings the first byte a round trip sooner. Choose 0 to read only elsewhere.
    pub first_segments: u64,
    /// Whether to ask for runs, compressed or plain, where they make a fetch faster, as by default.
    /// Without them, caches on the way are filled with plain segments.
    pub compression: bool,
    /// Names by which forwarders are to route every Interest, for content that has no route of its
    /// own. The first one that has a route is used.
    pub forwarding_hint: Vec<Name>,
    /// Is told how each source is doing.
    pub trace: Option<Trace>,
    /// Opens only a version that a freshness statement of at most this age names.
    pub max_age: Option<Duration>,
    /// Takes a cache's word for which version is the newest, when the origin does not answer.
    pub allow_stale: bool,
    /// Where revocations and the highest versions seen are kept: by default with the user's other
    /// programs, the command `ndnseal` among them.
    pub memory: Memory,
    /// PEM files of the authorities that may certify a web server's TLS, beside the system's.
    pub tls_authorities: Vec<PathBuf>,
    /// Sends a web server's password or token over plain HTTP, also to another machine.
    pub allow_http_credentials: bool,
}

impl ConsumerOptions {
    pub(crate) fn for_policy(&self) -> TrustOptions {
        let Self { min_version, at, max_age, allow_stale, .. } = *self;
        TrustOptions { min_version, at, max_age, allow_stale }
    }

    /// A request fails in time to be made again, or to be blamed, within the timeout.
    pub(crate) fn for_stores(&self) -> RemoteOptions {
        let mut options = RemoteOptions::default();
        (options.silence, options.retry_for) = (self.timeout / 2, self.timeout / 2);
        options.tls_authorities.clone_from(&self.tls_authorities);
        options.allow_http_credentials = self.allow_http_credentials;
        options
    }

    pub(crate) fn for_consumer(&self) -> Settings {
        let Self { timeout, window, rate_limit, congestion, first_segments, compression, .. } =
            *self;
        Settings {
            fetch: FetchOptions {
                timeout,
                window,
                rate_limit,
                congestion,
                first_segments,
                compression,
            },
            forwarding_hint: self.forwarding_hint.clone(),
            trace: self.trace.clone(),
            allow_stale: self.allow_stale,
        }
    }
}

impl Default for ConsumerOptions {
    fn default() -> Self {
        let FetchOptions { timeout, window, rate_limit, congestion, first_segments, compression } =
            FetchOptions::default();
        Self {
            timeout,
            window,
            min_version: 0,
            at: None,
            rate_limit,
            congestion,
            first_segments,
            compression,
            forwarding_hint: Vec::new(),
            trace: None,
            max_age: None,
            allow_stale: false,
            memory: Memory::default(),
            tls_authorities: Vec::new(),
            allow_http_credentials: false,
        }
    }
}
