//! Some bytes of one remote file, in order, over as many requests as that takes.

use std::ops::Range;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;

use super::body::HttpBody;
use super::client::WebClient;
use super::error::WebError;
use super::reuse::{NEAR, ResponseCache};
use super::runtime;
use crate::layout::INDEX;
use crate::store::{Caches, ObjectReader, StoreError};

/// An answer that breaks off before it has brought this much counts as a failure.
const MIN_PROGRESS: u64 = 1024;
/// The most that is allocated for bytes that have not come, since a size may be from the network.
const MAX_RESERVED: usize = 4 << 20;
/// Servers refuse an offset that does not fit a signed number, or that a double cannot hold.
const MAX_OFFSET: u64 = 1 << 53;

/// A web server or a bucket.
#[async_trait]
pub(crate) trait RemoteStore: Send + Sync {
    fn client(&self) -> &WebClient;

    fn reuse(&self) -> &ResponseCache;

    /// Asks for `range`, which is not empty, unless the file still has the ETag `known`.
    async fn get(
        &self,
        key: &str,
        range: Range<u64>,
        caches: Caches,
        known: Option<&str>,
    ) -> Result<RangeAnswer, StoreError>;
}

pub(crate) enum RangeAnswer {
    /// It starts at or before the range.
    Body(HttpBody),
    /// The file ends before the range.
    PastEnd,
    /// The file has the known ETag, says a cache that has held it for `age`.
    Unchanged { age: Duration },
}

/// It makes its request when it is first read, and another wherever an answer breaks off.
pub(crate) struct RemoteReader<'a> {
    origin: &'a dyn RemoteStore,
    key: String,
    /// What has yet to be read.
    range: Range<u64>,
    /// What is asked for beyond that, for later readers.
    ahead: u64,
    caches: Caches,
    body: Option<HttpBody>,
    /// Where the body was asked for, unless another reader left it.
    asked_at: Option<u64>,
    age: Duration,
    /// The ETag of the index, while all that has been read is from one answer.
    etag: Option<String>,
}

impl<'a> RemoteReader<'a> {
    pub(crate) fn new(
        origin: &'a dyn RemoteStore,
        key: &str,
        range: Range<u64>,
        caches: Caches,
    ) -> Self {
        Self {
            origin,
            key: key.into(),
            range: range.start..range.end.min(MAX_OFFSET),
            ahead: 0,
            caches,
            body: None,
            asked_at: None,
            age: Duration::ZERO,
            etag: None,
        }
    }

    /// All of `range` that the file has. Even for no bytes, it finds out whether there is a file.
    pub(crate) async fn read_range(
        origin: &'a dyn RemoteStore,
        key: &str,
        range: Range<u64>,
    ) -> Result<Bytes, StoreError> {
        if range.is_empty() {
            let first = Self::new(origin, key, 0..1, Caches::Revalidated).read(1).await;
            return first.map(|_| Bytes::new());
        }
        let ahead = origin.reuse().read_ahead(key, &range);
        Self { ahead, ..Self::new(origin, key, range, Caches::Allowed) }.read(usize::MAX).await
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
        let client = self.origin.client();
        let Some(asked_at) = self.asked_at else { return Ok(()) };
        if !error.is_transient() || stuck_for >= client.retry_for {
            return Err(error);
        }
        if self.range.start - asked_at < MIN_PROGRESS {
            client.throttle.pause(error, Duration::ZERO);
        }
        Ok(())
    }

    /// `None` if the file ends before the next byte.
    async fn open(&mut self) -> Result<Option<HttpBody>, StoreError> {
        let (reuse, start) = (self.origin.reuse(), self.range.start);
        (self.asked_at, self.etag) = (None, None);
        if self.caches == Caches::Allowed
            && let Some(body) = reuse.unpark(&self.key, start)
        {
            return Ok(Some(body));
        }
        self.asked_at = Some(start);
        let is_index = self.key == INDEX && start == 0;
        let last = (is_index && self.caches != Caches::Bypassed).then(|| reuse.index()).flatten();
        let known = last.as_ref().map(|(etag, _)| etag.as_str());
        let asked = start..self.range.end + self.ahead;
        Ok(match self.origin.get(&self.key, asked, self.caches, known).await? {
            RangeAnswer::Body(mut body) => {
                (self.age, self.etag) = (body.age, body.etag.take().filter(|_| is_index));
                body.reach = body.reach.or((self.ahead > 0).then_some(NEAR));
                Some(body)
            }
            RangeAnswer::Unchanged { age } => {
                self.age = age;
                last.map(|(_, wire)| HttpBody::of(wire))
            }
            RangeAnswer::PastEnd => None,
        })
    }

    /// Takes the last `bytes` of the file.
    fn remember_if_whole_index(&mut self, bytes: &Bytes) {
        if let Some(etag) = self.etag.take().filter(|_| bytes.len() as u64 == self.range.start) {
            self.origin.reuse().keep_index(etag, bytes.clone());
        }
    }
}

#[async_trait]
impl ObjectReader for RemoteReader<'_> {
    async fn read(&mut self, len: usize) -> Result<Bytes, StoreError> {
        let bytes = runtime::run(self.collect(len)).await?;
        if let Some(body) = self.body.take_if(|_| self.range.is_empty()) {
            self.origin.reuse().park(&self.key, body);
        }
        Ok(bytes)
    }

    fn age(&self) -> Duration {
        self.age
    }
}
