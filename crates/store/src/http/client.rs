//! The HTTP client of web servers and buckets. It repeats a request whose failure may pass.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, stream};
use http::{HeaderMap, Method, StatusCode};
use reqwest::{Body, Response, Url, redirect};
use tokio::time::{Instant, timeout, timeout_at};

use super::error::WebError;
use super::runtime::PerProcess;
use super::throttle::Throttle;
use super::{headers, locked};
use crate::location::RemoteOptions;
use crate::store::StoreError;

/// Ends a request that keeps failing while others succeed.
const MAX_ATTEMPTS: usize = 32;
/// Longer times are cut to this, so that they can be added to a clock.
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// An upload is handed over in pieces of this size, each of which shows that it is moving.
const UPLOAD_PIECE: usize = 64 << 10;
/// Over HTTP/2 one answer may be a whole range ahead of its reader, and unread ones stop no other.
const STREAM_WINDOW: u32 = 8 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;

/// Requests to one store. Its futures must be awaited within [`run`](super::runtime::run).
pub(crate) struct WebClient {
    /// The store, for messages.
    url: String,
    tls: rustls::ClientConfig,
    uses_proxy: bool,
    silence: Duration,
    pub(super) retry_for: Duration,
    connections: PerProcess<reqwest::Client>,
    pub(super) throttle: Throttle,
    received: Arc<AtomicU64>,
}

/// A request that can be sent again.
pub(crate) struct WebRequest {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl WebClient {
    /// Messages call the store `url`.
    pub(crate) fn new(url: String, options: &RemoteOptions) -> Result<Self, StoreError> {
        let retry_for = options.retry_for.min(MAX_TIMEOUT);
        let mut tls =
            ndnseal_tls::client_config(&options.tls_authorities).map_err(WebError::authority)?;
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self {
            url,
            tls,
            uses_proxy: true,
            silence: options.silence.clamp(Duration::from_millis(1), MAX_TIMEOUT),
            retry_for,
            connections: PerProcess::new(),
            throttle: Throttle::new(retry_for),
            received: Arc::default(),
        })
    }

    pub(super) fn without_proxy(self) -> Self {
        Self { uses_proxy: false, ..self }
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// How many requests the server is thought to bear at once.
    pub(crate) fn parallelism(&self) -> usize {
        self.throttle.limit()
    }

    /// The bytes of bodies so far.
    pub(crate) fn bytes_received(&self) -> u64 {
        self.received.load(Relaxed)
    }

    /// The first answer that does not say that the server is busy. It follows no redirect.
    pub(crate) async fn send(&self, request: &WebRequest) -> Result<Response, WebError> {
        let began = Instant::now();
        let mut attempts = 0;
        loop {
            let _permit = self.throttle.admit(began).await?;
            let (error, wait) = match self.attempt(request).await {
                Ok(answer) if !is_busy(answer.status()) => {
                    self.note_answer(answer.headers());
                    return Ok(answer);
                }
                Ok(answer) => {
                    let (status, said) = (answer.status().as_u16(), answer.headers());
                    let wait = headers::retry_after(said).or_else(|| headers::quota_reset(said, 0));
                    (WebError::Busy { url: self.url.clone(), status, retry_after: wait }, wait)
                }
                Err(error) if self.may_pass(&error) => (error, None),
                Err(error) => return Err(error),
            };
            self.throttle.pause(error.clone(), wait.unwrap_or_default());
            attempts += 1;
            if attempts == MAX_ATTEMPTS {
                return Err(error);
            }
        }
    }

    /// The body of `answer`. It fails if the server falls silent.
    pub(crate) fn chunks(
        &self,
        answer: Response,
    ) -> impl Stream<Item = Result<Bytes, WebError>> + Send + Sync + use<> {
        let state = (answer, self.url.clone(), self.received.clone());
        let waited = self.silence;
        stream::try_unfold(state, move |(mut answer, url, received)| async move {
            match timeout(waited, answer.chunk()).await {
                Ok(Ok(Some(chunk))) => {
                    received.fetch_add(chunk.len() as u64, Relaxed);
                    Ok(Some((chunk, (answer, url, received))))
                }
                Ok(Ok(None)) => Ok(None),
                Ok(Err(_)) => Err(WebError::Broken { url }),
                Err(_) => Err(WebError::Silent { url, waited }),
            }
        })
    }

    /// Sends `request` once. It gives up when neither the upload nor the answer moves.
    async fn attempt(&self, request: &WebRequest) -> Result<Response, WebError> {
        let connections = self.connections.get_or_make(|| self.connect())?;
        let moved = Arc::new(Mutex::new(Instant::now()));
        let mut sent = reqwest::Request::new(request.method.clone(), request.url.clone());
        *sent.headers_mut() = request.headers.clone();
        *sent.body_mut() = Some(upload(request.body.clone(), moved.clone()));
        let mut answer = connections.execute(sent);
        loop {
            let last = *locked(&moved);
            match timeout_at(last + self.silence, &mut answer).await {
                Ok(outcome) => return outcome.map_err(|error| WebError::of(&self.url, error)),
                Err(_) if *locked(&moved) > last => {}
                Err(_) => {
                    return Err(WebError::Silent { url: self.url.clone(), waited: self.silence });
                }
            }
        }
    }

    /// Pauses before the server's quota runs out, so that no request is refused.
    fn note_answer(&self, said: &HeaderMap) {
        self.throttle.on_answer();
        let others = self.throttle.pending().saturating_sub(1);
        if let Some(wait) = headers::quota_reset(said, others as u64) {
            self.throttle.pause(WebError::Quota { url: self.url.clone(), wait }, wait);
        }
    }

    /// A server that has answered before and cannot be reached may be restarting.
    fn may_pass(&self, error: &WebError) -> bool {
        error.is_transient()
            || matches!(error, WebError::Unreachable { .. }) && self.throttle.has_had_answer()
    }

    fn connect(&self) -> Result<reqwest::Client, WebError> {
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(self.tls.clone())
            .user_agent(concat!("ndnseal/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            // Without pings, a request that is repeated would go down the same dead connection.
            .http2_keep_alive_interval(self.silence / 2)
            .http2_keep_alive_timeout(self.silence);
        let builder = if self.uses_proxy { builder } else { builder.no_proxy() };
        builder.build().map_err(WebError::setup)
    }
}

/// Any 5xx may pass, a CDN's own codes too, except the two that refuse the request's form.
fn is_busy(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 425 | 429 | 500 | 502..=504 | 506..=599)
}

/// A body that notes in `moved` when the connection last took some of it.
fn upload(mut body: Bytes, moved: Arc<Mutex<Instant>>) -> Body {
    if body.len() <= UPLOAD_PIECE {
        return body.into();
    }
    let pieces = std::iter::from_fn(move || {
        *locked(&moved) = Instant::now();
        let piece = body.split_to(body.len().min(UPLOAD_PIECE));
        (!piece.is_empty()).then_some(Ok::<_, WebError>(piece))
    });
    Body::wrap_stream(stream::iter(pieces))
}
