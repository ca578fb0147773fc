//! Requests to one server: redirects, statuses, and the pauses that it asks for or needs.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use ureq::http::{Response, Uri};

use super::agent::Agents;
use super::error::WebError;
use super::locked;
use super::url::{Url, resolve};
use crate::store::{Caches, StoreError};

/// As many as browsers once allowed, and more than any CDN needs.
const MAX_REDIRECTS: usize = 10;
/// After a failure nothing is asked for this long, doubling while failures go on.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_millis(1600);
/// A longer Retry-After is taken for a mistake, so that a mirror that runs for ever recovers.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// A body that is not wanted is read this far, which keeps its connection usable.
const MAX_DISCARDED: u64 = 16 << 10;

/// A folder on a web server.
pub(super) struct Site {
    url: Url,
    agents: Agents,
    silence: Duration,
    pause: Mutex<Option<Pause>>,
}

/// Until it ends, requests fail with its cause and nothing is sent.
struct Pause {
    until: Instant,
    backoff: Duration,
    cause: WebError,
}

pub(super) type HttpResponse = Response<ureq::Body>;

impl Site {
    /// A request fails in time to be made again, or to be blamed, within `timeout`.
    pub(super) fn new(
        url: Url,
        authorities: &[PathBuf],
        timeout: Duration,
    ) -> Result<Self, StoreError> {
        let silence = (timeout / 2).clamp(Duration::from_millis(1), MAX_RETRY_AFTER);
        Ok(Self {
            url,
            agents: Agents::new(authorities, silence)?,
            silence,
            pause: Mutex::default(),
        })
    }

    pub(super) fn url(&self) -> &Url {
        &self.url
    }

    /// The URL of `file`, for messages.
    pub(super) fn describe(&self, file: &str) -> String {
        format!("{}/{file}", self.url)
    }

    /// An answer of status 200, 206 or 416.
    pub(super) fn get(
        &self,
        file: &str,
        bytes: Option<&Range<u64>>,
        caches: Caches,
    ) -> Result<HttpResponse, StoreError> {
        let redirect = |problem| WebError::Redirect { url: self.describe(file), problem };
        let nonce = (caches == Caches::Bypassed).then(|| fastrand::u64(..));
        let first = self.url.locate(file, nonce).ok_or_else(|| self.malformed(file, "its URL"))?;
        let mut uri = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let is_own = uri.scheme() == first.scheme() && uri.authority() == first.authority();
            let authorization = self.url.authorization().filter(|_| is_own);
            let answer = self.send(&uri, bytes, caches, authorization)?;
            if !matches!(answer.status().as_u16(), 301..=303 | 307 | 308) {
                return self.judge(file, answer);
            }
            let next = header(&answer, "location").and_then(|location| resolve(&uri, location));
            let next = next.ok_or_else(|| redirect("to no usable URL"))?;
            if is_secure(&uri) && !is_secure(&next) {
                return Err(redirect("from https to http").into());
            }
            discard(answer);
            uri = next;
        }
        Err(redirect("more than 10 times").into())
    }

    fn send(
        &self,
        uri: &Uri,
        bytes: Option<&Range<u64>>,
        caches: Caches,
        authorization: Option<&str>,
    ) -> Result<HttpResponse, WebError> {
        self.check_not_paused()?;
        let agent = self.agents.get(is_secure(uri))?;
        let call = || {
            let mut request = agent.get(uri);
            if let Some(bytes) = bytes {
                request =
                    request.header("range", format!("bytes={}-{}", bytes.start, bytes.end - 1));
            }
            if caches != Caches::Allowed {
                request = request.header("cache-control", "no-cache");
            }
            if let Some(authorization) = authorization {
                request = request.header("authorization", authorization);
            }
            request.call()
        };
        let outcome = match call() {
            // A server may close an idle connection just as it is used again.
            Err(ureq::Error::Io(error)) if is_break(&error) => call(),
            outcome => outcome,
        };
        outcome.map_err(|error| self.fail(error))
    }

    fn check_not_paused(&self) -> Result<(), WebError> {
        match &*locked(&self.pause) {
            Some(pause) if Instant::now() < pause.until => Err(pause.cause.clone()),
            _ => Ok(()),
        }
    }

    fn judge(&self, file: &str, answer: HttpResponse) -> Result<HttpResponse, StoreError> {
        let status = answer.status().as_u16();
        if matches!(status, 200 | 206 | 416) {
            locked(&self.pause).take_if(|pause| pause.until <= Instant::now());
            return Ok(answer);
        }
        let url = self.describe(file);
        let error = match status {
            404 | 410 => StoreError::Missing(url),
            408 | 429 | 500 | 502..=504 => {
                let retry_after = retry_after(&answer);
                let busy = WebError::Busy { url: self.url.to_string(), status, retry_after };
                self.pause(busy, retry_after.unwrap_or_default()).into()
            }
            _ => WebError::Refused { url, status }.into(),
        };
        discard(answer);
        Err(error)
    }

    /// Names the cause of `error`, and pauses. The client's own words may quote a secret URL.
    pub(super) fn fail(&self, error: ureq::Error) -> WebError {
        let url = self.url.to_string();
        let cause = match error {
            ureq::Error::Timeout(_) => WebError::Silent { url, waited: self.silence },
            ureq::Error::Io(error) if is_break(&error) => WebError::Broken { url },
            ureq::Error::Io(error) => match error.downcast::<rustls::Error>() {
                Ok(error) => WebError::Tls { url, cause: printable(error) },
                Err(error) => WebError::Unreachable { url, cause: printable(error) },
            },
            ureq::Error::Rustls(error) => WebError::Tls { url, cause: printable(error) },
            ureq::Error::HostNotFound
            | ureq::Error::ConnectionFailed
            | ureq::Error::ConnectProxyFailed(_) => {
                WebError::Unreachable { url, cause: printable(error) }
            }
            _ => WebError::Malformed { url, part: "its answer" },
        };
        self.pause(cause, Duration::ZERO)
    }

    pub(super) fn malformed(&self, file: &str, part: &'static str) -> WebError {
        WebError::Malformed { url: self.describe(file), part }
    }

    fn pause(&self, cause: WebError, at_least: Duration) -> WebError {
        let now = Instant::now();
        let mut pause = locked(&self.pause);
        let backoff = match &*pause {
            None => FIRST_PAUSE,
            // Requests that fail together count once.
            Some(last) if now < last.until => last.backoff,
            Some(last) => MAX_PAUSE.min(last.backoff * 2),
        };
        let until = now + backoff.max(at_least.min(MAX_RETRY_AFTER));
        if pause.as_ref().is_none_or(|last| last.until < until) {
            *pause = Some(Pause { until, backoff, cause: cause.clone() });
        }
        cause
    }
}

pub(super) fn header<'a>(answer: &'a HttpResponse, name: &str) -> Option<&'a str> {
    Some(answer.headers().get(name)?.to_str().ok()?.trim())
}

pub(super) fn discard(answer: HttpResponse) {
    if answer.body().content_length().is_some_and(|len| len <= MAX_DISCARDED) {
        let mut body = answer.into_body().into_reader().take(MAX_DISCARDED);
        let _ = io::copy(&mut body, &mut io::sink());
    }
}

/// RFC 9110, 10.2.3. A date is judged by the server's own clock if it gives that.
fn retry_after(answer: &HttpResponse) -> Option<Duration> {
    if let Ok(seconds) = header(answer, "retry-after")?.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = |name| httpdate::parse_http_date(header(answer, name)?).ok();
    date("retry-after")?.duration_since(date("date").unwrap_or_else(SystemTime::now)).ok()
}

fn is_secure(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

fn is_break(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
}

/// A cause may quote what the server sent, such as the names in its certificate.
pub(super) fn printable(text: impl ToString) -> String {
    let replace = |it: char| if it == ' ' || it.is_ascii_graphic() { it } else { '?' };
    text.to_string().chars().take(300).map(replace).collect()
}
