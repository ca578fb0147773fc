//! Requests for the files of one folder on a web server: credentials, redirects and statuses.

use std::ops::Range;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CACHE_CONTROL, IF_NONE_MATCH, RANGE};
use http::{HeaderMap, HeaderValue, Method};
use reqwest::Response;

use super::client::{WebClient, WebRequest};
use super::credentials::WebCredentials;
use super::error::WebError;
use super::headers;
use super::url::Url;
use crate::location::RemoteOptions;
use crate::store::{Caches, StoreError};

/// As many as browsers once allowed, and more than any CDN needs.
const MAX_REDIRECTS: usize = 10;

/// A folder on a web server.
pub(super) struct Site {
    pub(super) url: Url,
    pub(super) client: WebClient,
}

impl Site {
    pub(super) fn new(mut url: Url, options: &RemoteOptions) -> Result<Self, StoreError> {
        if url.credentials.is_empty() {
            url.credentials = WebCredentials::configured_for(&url)?;
        }
        let mut client = WebClient::new(url.to_string(), options)?;
        if !url.is_secure() && !url.credentials.is_empty() && !options.allow_http_credentials {
            if !url.is_loopback() {
                return Err(WebError::PlainCredentials { url: url.to_string() }.into());
            }
            // A proxy may be on another machine.
            client = client.without_proxy();
        }
        Ok(Self { url, client })
    }

    /// The URL of `file`, for messages.
    pub(super) fn describe(&self, file: &str) -> String {
        format!("{}/{file}", self.url)
    }

    /// An answer of status 200, 206 or 416, or of 304 if the file has the ETag `known`.
    pub(super) async fn get(
        &self,
        file: &str,
        range: Option<&Range<u64>>,
        caches: Caches,
        known: Option<&str>,
    ) -> Result<Response, StoreError> {
        let mut answer = self.follow(file, range, caches, known).await?;
        // A cache may have been asked while the file was still being uploaded.
        if matches!(answer.status().as_u16(), 404 | 410) && caches == Caches::Allowed {
            let again = self.follow(file, range, Caches::Bypassed, None).await?;
            if again.status().is_success() {
                answer = again;
            }
        }
        match answer.status().as_u16() {
            200 | 206 | 416 => Ok(answer),
            304 if known.is_some() => Ok(answer),
            404 | 410 => Err(StoreError::Missing(self.describe(file))),
            status => Err(WebError::Refused { url: self.describe(file), status }.into()),
        }
    }

    pub(super) fn malformed(&self, file: &str, part: &'static str) -> WebError {
        WebError::Malformed { url: self.describe(file), part }
    }

    /// Follows redirects. Only the folder's own server gets its credentials.
    async fn follow(
        &self,
        file: &str,
        range: Option<&Range<u64>>,
        caches: Caches,
        known: Option<&str>,
    ) -> Result<Response, WebError> {
        let redirect = |problem| WebError::Redirect { url: self.describe(file), problem };
        let mut url =
            self.url.locate(file, (caches == Caches::Bypassed).then(|| fastrand::u64(..)));
        let own = url.origin();
        for _ in 0..=MAX_REDIRECTS {
            let mut headers = request_headers(range, caches, known);
            if let Some(value) = self.url.credentials.header().filter(|_| url.origin() == own) {
                headers.insert(AUTHORIZATION, value);
            }
            let request = WebRequest { method: Method::GET, url, headers, body: Bytes::new() };
            let answer = self.client.send(&request).await?;
            if !matches!(answer.status().as_u16(), 301..=303 | 307 | 308) {
                return Ok(answer);
            }
            let location = headers::text(answer.headers(), "location");
            let next = location.and_then(|location| request.url.join(location).ok());
            url = match next {
                Some(next) if ["https", request.url.scheme()].contains(&next.scheme()) => next,
                Some(next) if next.scheme() == "http" => {
                    return Err(redirect("from https to http"));
                }
                _ => return Err(redirect("to no usable URL")),
            };
        }
        Err(redirect("more than 10 times"))
    }
}

fn request_headers(range: Option<&Range<u64>>, caches: Caches, known: Option<&str>) -> HeaderMap {
    let range = range.map(|range| format!("bytes={}-{}", range.start, range.end - 1));
    let all = [
        (ACCEPT_ENCODING, Some("identity")),
        (RANGE, range.as_deref()),
        (CACHE_CONTROL, (caches != Caches::Allowed).then_some("no-cache")),
        (IF_NONE_MATCH, known),
    ];
    let encode = |(name, value): (_, Option<_>)| Some((name, HeaderValue::from_str(value?).ok()?));
    all.into_iter().filter_map(encode).collect()
}
