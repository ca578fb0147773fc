//! A folder on a web server that may be slow, busy or careless, as a store that is only read.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::StreamExt;
use reqwest::Response;

use super::body::{BodyRange, HttpBody, gunzip};
use super::client::WebClient;
use super::cold_cache::{ColdCache, FileState, LONG_RANGE};
use super::error::{WebError, printable};
use super::headers;
use super::reader::{RangeAnswer, RemoteReader, RemoteStore};
use super::reuse::{NEAR, ResponseCache};
use super::site::Site;
use super::url::Url;
use crate::location::RemoteOptions;
use crate::store::{Caches, ObjectReader, Store, StoreError};

/// What is thrown away to reach an offset where a server ignores Range: 20 s at 100 Mbit/s.
const MAX_SKIPPED: u64 = 256 << 20;
/// A cold cache is asked for this much, which is the rest of the file.
const REST_OF_FILE: u64 = 1 << 40;

/// A folder on any static web server or CDN. It obeys the usual proxy variables.
pub struct HttpStore {
    site: Site,
    ignores_range: AtomicBool,
    /// The server's ranges are of compressed bytes, and so of no use.
    compresses: AtomicBool,
    has_warned: AtomicBool,
    cache: ColdCache,
    reuse: ResponseCache,
}

impl HttpStore {
    /// It makes no request until it is read. If `url` has no credentials, it takes those that
    /// `NDNSEAL_CREDENTIALS` or the user's credentials file has for it.
    pub fn new(url: Url, options: &RemoteOptions) -> Result<Self, StoreError> {
        Ok(Self {
            site: Site::new(url, options)?,
            ignores_range: AtomicBool::default(),
            compresses: AtomicBool::default(),
            has_warned: AtomicBool::default(),
            cache: ColdCache::new(),
            reuse: ResponseCache::new(),
        })
    }

    async fn request(
        &self,
        file: &str,
        range: Range<u64>,
        caches: Caches,
        known: Option<&str>,
    ) -> Result<RangeAnswer, StoreError> {
        loop {
            let asked = Some(&range).filter(|_| !self.compresses.load(Relaxed));
            let answer = self.site.get(file, asked, caches, known).await?;
            let (age, etag) =
                (headers::age(answer.headers()), headers::settled_etag(answer.headers()));
            let mut body = match answer.status().as_u16() {
                304 => return Ok(RangeAnswer::Unchanged { age }),
                416 => return Ok(RangeAnswer::PastEnd),
                200 => self.whole(file, &range, answer)?,
                _ if asked.is_some() && self.is_compressed(file, &answer)? => {
                    self.compresses.store(true, Relaxed);
                    continue;
                }
                _ => self.part(file, &range, answer)?,
            };
            (body.age, body.etag) = (age, etag);
            return Ok(RangeAnswer::Body(body));
        }
    }

    fn part(&self, file: &str, range: &Range<u64>, answer: Response) -> Result<HttpBody, WebError> {
        let is_compressed = self.is_compressed(file, &answer)?;
        let is_usable = |&(start, _): &_| {
            !is_compressed && range.start.checked_sub(start).is_some_and(|it| it <= MAX_SKIPPED)
        };
        let found = headers::content_range(answer.headers()).filter(is_usable);
        let (start, file_len) =
            found.ok_or_else(|| self.site.malformed(file, "its Content-Range"))?;
        self.ignores_range.store(false, Relaxed);
        Ok(HttpBody::new(
            self.site.client.chunks(answer).boxed(),
            BodyRange::Part { start, file_len },
        ))
    }

    fn whole(
        &self,
        file: &str,
        range: &Range<u64>,
        answer: Response,
    ) -> Result<HttpBody, WebError> {
        let url = &self.site.url;
        if range.start > 0 || answer.content_length().is_some_and(|len| len > range.end) {
            self.ignores_range.store(true, Relaxed);
        }
        if range.start > MAX_SKIPPED {
            return Err(WebError::NoRanges { url: url.to_string() });
        }
        if range.start > 0 && !self.has_warned.swap(true, Relaxed) {
            tracing::warn!("{url} ignores Range or compresses, so files are read from their start");
        }
        let is_compressed = self.is_compressed(file, &answer)?;
        let mut chunks = self.site.client.chunks(answer).boxed();
        if is_compressed {
            chunks = gunzip(chunks, self.site.malformed(file, "its gzip"));
        }
        let mut body = HttpBody::new(chunks, BodyRange::Whole);
        body.reach = self.ignores_range.load(Relaxed).then_some(MAX_SKIPPED);
        Ok(body)
    }

    fn is_compressed(&self, file: &str, answer: &Response) -> Result<bool, WebError> {
        let encoding = headers::text(answer.headers(), "content-encoding");
        match encoding.map(str::to_ascii_lowercase).as_deref() {
            // Some object stores repeat the framing of the upload here.
            None | Some("" | "identity" | "aws-chunked") => Ok(false),
            Some("gzip" | "x-gzip") => Ok(true),
            Some(other) => Err(WebError::Encoding {
                url: self.site.describe(file),
                encoding: printable(other),
            }),
        }
    }
}

#[async_trait]
impl RemoteStore for HttpStore {
    fn client(&self) -> &WebClient {
        &self.site.client
    }

    fn reuse(&self) -> &ResponseCache {
        &self.reuse
    }

    async fn get(
        &self,
        key: &str,
        mut range: Range<u64>,
        caches: Caches,
        known: Option<&str>,
    ) -> Result<RangeAnswer, StoreError> {
        if caches != Caches::Allowed || range.end - range.start < LONG_RANGE {
            return self.request(key, range, caches, known).await;
        }
        let first = self.cache.check(&self.site, key).await?;
        let is_cold = self.cache.is_cold();
        if is_cold {
            range.end = range.end.max(range.start.saturating_add(REST_OF_FILE));
        }
        let mut answer = self.request(key, range, caches, known).await?;
        if let RangeAnswer::Body(body) = &mut answer {
            body.reach = body.reach.or(is_cold.then_some(NEAR));
            if let Some(mut state) = first {
                *state = FileState::Asked(body.file_len());
            }
        }
        Ok(answer)
    }
}

#[async_trait]
impl Store for HttpStore {
    fn describe(&self, key: &str) -> String {
        if key.is_empty() { self.site.url.to_string() } else { self.site.describe(key) }
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        RemoteReader::read_range(self, key, range).await
    }

    fn reader(&self, key: &str, range: Range<u64>, caches: Caches) -> Box<dyn ObjectReader + '_> {
        Box::new(RemoteReader::new(self, key, range, caches))
    }

    fn parallelism(&self) -> usize {
        let is_sequential = self.ignores_range.load(Relaxed) || self.cache.is_cold();
        if is_sequential { 1 } else { self.site.client.parallelism() }
    }

    fn bytes_received(&self) -> Option<u64> {
        Some(self.site.client.bytes_received())
    }
}

impl fmt::Debug for HttpStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpStore").field(&self.site.url).finish()
    }
}
