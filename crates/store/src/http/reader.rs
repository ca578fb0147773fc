//! Some bytes of one remote file, in order, over as many requests as that takes.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;

use super::body::Body;
use super::client::Client;
use super::error::WebError;
use super::{locked, runtime};
use crate::layout::INDEX;
use crate::store::{Caches, ObjectReader, StoreError};

/// An answer that breaks off before it has brought this much counts as a failure.
const MIN_PROGRESS: u64 = 1024;
/// The most that is allocated for bytes that have not come, since a size may be from the network.
const MAX_RESERVED: usize = 4 << 20;
/// The index is read afresh this often, in case a server has given two contents one ETag.
const ETAG_LIFETIME: Duration = Duration::from_secs(300);

/// A web server or a bucket.
#[async_trait]
pub(crate) trait Origin: Send + Sync {
    fn client(&self) -> &Client;

    fn last_index(&self) -> &LastIndex;

    /// Asks for `range`, which is not empty, unless the file still has the ETag `known`.
    async fn get(
        &self,
        key: &str,
        range: Range<u64>,
        caches: Caches,
        known: Option<&str>,
    ) -> Result<Answer, StoreError>;

    /// Takes back a body whose reader has all that it wanted.
    fn release(&self, _key: &str, _body: Body) {}
}

pub(crate) enum Answer {
    /// It starts at or before the range.
    Body(Body),
    /// The file ends before the range.
    PastEnd,
    /// The file has the known ETag, says a cache that has held it for `age`.
    Unchanged { age: Duration },
}

/// The index as it was last read, so that reading it again costs no body while it is unchanged.
#[derive(Default)]
pub(crate) struct LastIndex(Mutex<Option<(Instant, String, Bytes)>>);

/// It makes its request when it is first read, and another wherever an answer breaks off.
pub(crate) struct RemoteReader<'a> {
    origin: &'a dyn Origin,
    key: String,
    /// What has yet to be read.
    range: Range<u64>,
    caches: Caches,
    body: Option<Body>,
    age: Duration,
    /// The ETag of the index, while all that has been read is from one answer.
    etag: Option<String>,
}

impl<'a> RemoteReader<'a> {
    pub(crate) fn new(
        origin: &'a dyn Origin,
        key: &str,
        range: Range<u64>,
        caches: Caches,
    ) -> Self {
        Self { origin, key: key.into(), range, caches, body: None, age: Duration::ZERO, etag: None }
    }

    /// All of `range` that the file has. Even for no bytes, it finds out whether there is a file.
    pub(crate) async fn read_range(
        origin: &'a dyn Origin,
        key: &str,
        range: Range<u64>,
    ) -> Result<Bytes, StoreError> {
        let asked = if range.is_empty() { 0..1 } else { range.clone() };
        let bytes = Self::new(origin, key, asked, Caches::Allowed).read(usize::MAX).await?;
        Ok(if range.is_empty() { Bytes::new() } else { bytes })
    }

    async fn collect(&mut self, len: usize) -> Result<Bytes, StoreError> {
        let left = self.range.end.saturating_sub(self.range.start);
        let len = len.min(left.try_into().unwrap_or(usize::MAX));
        let mut bytes = Vec::new();
        let mut progress = (self.range.start, Instant::now());
        while bytes.len() < len {
            let Some(piece) = self.next_piece(len - bytes.len(), &mut progress).await? else {
                self.range.end = self.range.start;
                bytes.shrink_to_fit();
                let bytes = Bytes::from(bytes);
                self.remember_if_whole_index(&bytes);
                return Ok(bytes);
            };
            if piece.len() == len {
                return Ok(piece);
            }
            bytes.reserve(MAX_RESERVED.min(len - bytes.len()));
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes.into())
    }

    /// `None` if the file has ended. `progress` is where and when the reader last got further.
    async fn next_piece(
        &mut self,
        most: usize,
        progress: &mut (u64, Instant),
    ) -> Result<Option<Bytes>, StoreError> {
        loop {
            if self.body.is_none() {
                self.body = self.open().await?;
            }
            let Some(body) = &mut self.body else { return Ok(None) };
            let error = match body.read(self.range.start, most).await {
                Ok(Some(piece)) => {
                    self.range.start += piece.len() as u64;
                    if self.range.start - progress.0 >= MIN_PROGRESS {
                        *progress = (self.range.start, Instant::now());
                    }
                    return Ok(Some(piece));
                }
                Ok(None) if body.is_at_end_of_file() => {
                    self.body = None;
                    return Ok(None);
                }
                Ok(None) => WebError::Broken { url: self.origin.client().url().into() },
                Err(error) => error,
            };
            self.body = None;
            self.prepare_to_resume(error, progress.1.elapsed())?;
        }
    }

    /// Fails with `error` if another request is unlikely to do better.
    fn prepare_to_resume(&self, error: WebError, stuck_for: Duration) -> Result<(), WebError> {
        /// A server that cuts its answers, but sends some bytes each time, needs no pause.
        const PROMPT: Duration = Duration::from_millis(20);
        let client = self.origin.client();
        if !error.is_transient() || stuck_for >= client.retry_for {
            return Err(error);
        }
        if stuck_for > PROMPT {
            client.throttle.pause(error, Duration::ZERO);
        }
        Ok(())
    }

    /// `None` if the file ends before the next byte.
    async fn open(&mut self) -> Result<Option<Body>, StoreError> {
        let is_index = self.key == INDEX && self.range.start == 0;
        let last = locked(&self.origin.last_index().0).clone().filter(|(at, ..)| {
            is_index && self.caches != Caches::Bypassed && at.elapsed() < ETAG_LIFETIME
        });
        let known = last.as_ref().map(|(_, etag, _)| etag.as_str());
        let answer = self.origin.get(&self.key, self.range.clone(), self.caches, known).await?;
        self.etag = None;
        Ok(match answer {
            Answer::Body(mut body) => {
                (self.age, self.etag) = (body.age, body.etag.take().filter(|_| is_index));
                Some(body)
            }
            Answer::Unchanged { age } => {
                self.age = age;
                last.map(|(_, _, wire)| Body::of(wire))
            }
            Answer::PastEnd => None,
        })
    }

    /// Takes the last `bytes` of the file.
    fn remember_if_whole_index(&mut self, bytes: &Bytes) {
        if let Some(etag) = self.etag.take().filter(|_| bytes.len() as u64 == self.range.start) {
            *locked(&self.origin.last_index().0) = Some((Instant::now(), etag, bytes.clone()));
        }
    }
}

#[async_trait]
impl ObjectReader for RemoteReader<'_> {
    async fn read(&mut self, len: usize) -> Result<Bytes, StoreError> {
        let bytes = runtime::run(self.collect(len)).await?;
        if let Some(body) = self.body.take_if(|_| self.range.is_empty()) {
            self.origin.release(&self.key, body);
        }
        Ok(bytes)
    }

    fn age(&self) -> Duration {
        self.age
    }
}
