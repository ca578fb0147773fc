//! Some bytes of one file, in order, however the server chooses to send them.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;

use super::error::WebError;
use super::locked;
use super::site::{HttpResponse, Site, discard, header, printable};
use crate::store::{Caches, StoreError};

/// What is thrown away to reach an offset where a server ignores Range: 20 s at 100 Mbit/s.
const MAX_SKIPPED: u64 = 256 << 20;
/// Whole files that are kept open for the download that goes on from there.
const MAX_PARKED: usize = 4;
/// An answer that breaks off before it has brought this much counts as a failure.
const MIN_PROGRESS: u64 = 1024;
/// A buffer grows by this much, so that no size from the network is allocated unseen.
const MAX_STEP: u64 = 4 << 20;

/// What a server has shown of itself.
#[derive(Default)]
pub(super) struct ServerQuirks {
    ignores_range: AtomicBool,
    /// Its ranges are of compressed bytes, and so of no use.
    compresses: AtomicBool,
    has_warned: AtomicBool,
    parked: Mutex<Vec<(String, Body)>>,
}

/// It makes its request when it is first read, and another wherever an answer breaks off.
pub(super) struct ResponseReader {
    site: Arc<Site>,
    quirks: Arc<ServerQuirks>,
    file: String,
    /// What has yet to be read.
    bytes: Range<u64>,
    caches: Caches,
    body: Option<Body>,
    /// Where the present body was taken up.
    resumed_at: u64,
    has_failed: bool,
    age: Duration,
}

struct Body {
    reader: Box<dyn Read + Send>,
    /// The offset in the file of the next byte.
    position: u64,
    extent: Extent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    Whole,
    Part { file_len: Option<u64> },
}

impl ServerQuirks {
    /// Whether files come only from their start, so that one download at a time is best.
    pub(super) fn ignores_range(&self) -> bool {
        self.ignores_range.load(Relaxed)
    }
}

impl ResponseReader {
    /// Those of `bytes` that `file` has.
    pub(super) fn new(
        site: Arc<Site>,
        quirks: Arc<ServerQuirks>,
        file: &str,
        bytes: Range<u64>,
        caches: Caches,
    ) -> Self {
        Self {
            site,
            quirks,
            file: file.into(),
            resumed_at: bytes.start,
            bytes,
            caches,
            body: None,
            has_failed: false,
            age: Duration::ZERO,
        }
    }

    /// How long a cache says that it has had the answer.
    pub(super) fn age(&self) -> Duration {
        self.age
    }

    /// The next `len` bytes: fewer only where the range or the file ends.
    pub(super) fn read(&mut self, len: usize) -> Result<Bytes, StoreError> {
        let mut bytes = Vec::new();
        while bytes.len() < len && !self.bytes.is_empty() {
            let start = bytes.len();
            let step = (self.bytes.end - self.bytes.start).min(MAX_STEP) as usize;
            bytes.resize(len.min(start + step), 0);
            let filled = start + self.fill(&mut bytes[start..])?;
            if filled < bytes.len() {
                bytes.truncate(filled);
                bytes.shrink_to_fit();
                self.bytes.end = self.bytes.start;
            }
        }
        if self.bytes.is_empty() {
            self.release_body();
        }
        Ok(bytes.into())
    }

    /// Fills `buffer`, which is no longer than what is left. It fills less only if the file ends.
    fn fill(&mut self, buffer: &mut [u8]) -> Result<usize, StoreError> {
        let mut filled = 0;
        while filled < buffer.len() {
            if self.body.is_none() {
                self.resumed_at = self.bytes.start;
                self.body = self.open()?;
            }
            let Some(body) = &mut self.body else { break };
            match body.read_from(self.bytes.start, &mut buffer[filled..]) {
                Ok(0) if body.is_at_end_of_file() => {
                    self.body = None;
                    break;
                }
                Ok(0) => self.resume_after(io::ErrorKind::UnexpectedEof.into())?,
                Ok(count) => {
                    filled += count;
                    self.bytes.start += count as u64;
                }
                Err(error) => self.resume_after(error)?,
            }
        }
        Ok(filled)
    }

    /// Drops a body that has broken off, and fails if another is unlikely to do better.
    fn resume_after(&mut self, error: io::Error) -> Result<(), StoreError> {
        self.body = None;
        let error = ureq::Error::from(error);
        let has_failed = self.bytes.start - self.resumed_at < MIN_PROGRESS;
        if matches!(error, ureq::Error::Timeout(_)) || has_failed && self.has_failed {
            return Err(self.site.fail(error).into());
        }
        self.has_failed = has_failed;
        Ok(())
    }

    /// `None` if the file ends before the next byte.
    fn open(&mut self) -> Result<Option<Body>, StoreError> {
        if let Some(body) = self.unpark() {
            return Ok(Some(body));
        }
        let asked = Some(&self.bytes).filter(|_| !self.quirks.compresses.load(Relaxed));
        let answer = self.site.get(&self.file, asked, self.caches)?;
        let age = header(&answer, "age").and_then(|age| age.parse().ok());
        self.age = Duration::from_secs(age.unwrap_or(0));
        if answer.status() == 416 {
            discard(answer);
            return Ok(None);
        }
        let is_compressed = self.is_compressed(&answer)?;
        if answer.status() == 200 {
            return self.whole(answer, is_compressed).map(Some);
        }
        if is_compressed && asked.is_some() {
            self.quirks.compresses.store(true, Relaxed);
            return self.open();
        }
        let range = header(&answer, "content-range").and_then(parse_content_range);
        let is_usable = |&(start, _): &_| {
            !is_compressed
                && self.bytes.start.checked_sub(start).is_some_and(|it| it <= MAX_SKIPPED)
        };
        let Some((position, file_len)) = range.filter(is_usable) else {
            return Err(self.site.malformed(&self.file, "its Content-Range").into());
        };
        self.quirks.ignores_range.store(false, Relaxed);
        let reader = Box::new(answer.into_body().into_reader());
        Ok(Some(Body { reader, position, extent: Extent::Part { file_len } }))
    }

    fn is_compressed(&self, answer: &HttpResponse) -> Result<bool, StoreError> {
        match header(answer, "content-encoding").map(str::to_ascii_lowercase).as_deref() {
            // Some object stores repeat the framing of the upload here.
            None | Some("" | "identity" | "aws-chunked") => Ok(false),
            Some("gzip" | "x-gzip") => Ok(true),
            Some(other) => {
                let url = self.site.describe(&self.file);
                Err(WebError::Encoding { url, encoding: printable(other) }.into())
            }
        }
    }

    /// The body of an answer that is the whole file.
    fn whole(&self, answer: HttpResponse, is_compressed: bool) -> Result<Body, StoreError> {
        let is_longer = answer.body().content_length().is_some_and(|len| len > self.bytes.end);
        if self.bytes.start > 0 || is_longer {
            self.quirks.ignores_range.store(true, Relaxed);
        }
        if self.bytes.start > MAX_SKIPPED {
            return Err(WebError::NoRanges { url: self.site.url().to_string() }.into());
        }
        if self.bytes.start > 0 && !self.quirks.has_warned.swap(true, Relaxed) {
            let url = self.site.url();
            tracing::warn!("{url} ignores Range or compresses, so files are read from their start");
        }
        let reader = answer.into_body().into_reader();
        let reader: Box<dyn Read + Send> =
            if is_compressed { Box::new(MultiGzDecoder::new(reader)) } else { Box::new(reader) };
        Ok(Body { reader, position: 0, extent: Extent::Whole })
    }

    /// The body of this file that another download has left nearest before the next byte.
    fn unpark(&self) -> Option<Body> {
        let mut parked = locked(&self.quirks.parked);
        let reach = self.bytes.start.saturating_sub(MAX_SKIPPED)..=self.bytes.start;
        let usable = parked.iter().enumerate().filter(|(_, (file, body))| {
            self.caches == Caches::Allowed && *file == self.file && reach.contains(&body.position)
        });
        let (nearest, _) = usable.max_by_key(|(_, (_, body))| body.position)?;
        Some(parked.remove(nearest).1)
    }

    /// Lets a later download use the connection, or go on from here where Range is ignored.
    fn release_body(&mut self) {
        let Some(mut body) = self.body.take() else { return };
        if body.extent != Extent::Whole {
            // Only reading the end of a chunked body frees its connection for the next request.
            let _ = body.reader.read(&mut [0]);
        } else if self.quirks.ignores_range() {
            let mut parked = locked(&self.quirks.parked);
            if parked.len() == MAX_PARKED {
                parked.remove(0);
            }
            parked.push((self.file.clone(), body));
        }
    }
}

impl Body {
    /// Reads from `offset` in the file, which is not before the body's position.
    fn read_from(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position < offset {
            let mut unwanted = self.reader.by_ref().take(offset - self.position);
            self.position += io::copy(&mut unwanted, &mut io::sink())?;
        }
        let count = if self.position == offset { self.reader.read(buffer)? } else { 0 };
        self.position += count as u64;
        Ok(count)
    }

    /// Whether the file ends where this body has.
    fn is_at_end_of_file(&self) -> bool {
        match self.extent {
            Extent::Whole => true,
            Extent::Part { file_len } => file_len.is_some_and(|len| self.position >= len),
        }
    }
}

/// The first offset and the file's length in `bytes FIRST-LAST/LENGTH`.
fn parse_content_range(value: &str) -> Option<(u64, Option<u64>)> {
    let (range, file_len) = value.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, file_len.parse().ok()))
}
