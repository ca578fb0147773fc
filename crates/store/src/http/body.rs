//! The body of one answer, read by offsets in its file.

use std::collections::VecDeque;
use std::io::Write;
use std::mem;
use std::time::Duration;

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::error::WebError;

/// What a body that is shared keeps of its past, since neighbouring ranges may overlap by a chunk.
const KEPT_LEN: u64 = 1 << 20;
const MAX_KEPT_PIECES: usize = 1024;

pub(crate) type BodyStream = BoxStream<'static, Result<Bytes, WebError>>;

pub(crate) struct HttpBody {
    chunks: BodyStream,
    /// The latest bytes that have come, which are those from `start` to `end` of the file.
    held: VecDeque<Bytes>,
    start: u64,
    end: u64,
    extent: BodyRange,
    /// How far ahead a later reader may start and still use this body. `None` if none may.
    pub(super) reach: Option<u64>,
    /// How long a cache says that it has had the answer.
    pub(super) age: Duration,
    /// Tells this content of the file from any later one.
    pub(crate) etag: Option<String>,
}

#[derive(Clone, Copy)]
pub(crate) enum BodyRange {
    Whole,
    Part { start: u64, file_len: Option<u64> },
}

impl HttpBody {
    pub(crate) fn new(chunks: BodyStream, extent: BodyRange) -> Self {
        let start = if let BodyRange::Part { start, .. } = extent { start } else { 0 };
        let (held, age) = (VecDeque::new(), Duration::ZERO);
        Self { chunks, held, start, end: start, extent, reach: None, age, etag: None }
    }

    /// A file that is at hand.
    pub(super) fn of(file: Bytes) -> Self {
        Self::new(stream::iter([Ok(file)]).boxed(), BodyRange::Whole)
    }

    /// Up to `most` bytes from `offset`, which is not before what is held. `None` if the body ends.
    pub(super) async fn read(
        &mut self,
        offset: u64,
        most: usize,
    ) -> Result<Option<Bytes>, WebError> {
        while self.end <= offset {
            self.trim();
            let Some(chunk) = self.chunks.try_next().await? else { return Ok(None) };
            self.end = self.end.saturating_add(chunk.len() as u64);
            self.held.push_back(chunk);
        }
        let mut start = self.end;
        Ok(self.held.iter().rev().find_map(|chunk| {
            start -= chunk.len() as u64;
            let within = offset.checked_sub(start)? as usize;
            Some(chunk.slice(within..within + most.min(chunk.len() - within)))
        }))
    }

    /// The bytes that a later reader would have to skip to start at `offset`, if it may.
    pub(super) fn distance_to(&self, offset: u64) -> Option<u64> {
        let distance = offset.saturating_sub(self.end);
        (offset >= self.start && distance <= self.reach?).then_some(distance)
    }

    pub(super) fn file_len(&self) -> Option<u64> {
        if let BodyRange::Part { file_len, .. } = self.extent { file_len } else { None }
    }

    /// Whether the file ends where this body has.
    pub(super) fn is_at_end_of_file(&self) -> bool {
        matches!(self.extent, BodyRange::Whole)
            || self.file_len().is_some_and(|len| self.end >= len)
    }

    fn trim(&mut self) {
        let kept = if self.reach.is_some() { KEPT_LEN } else { 0 };
        while let Some(len) = self.held.front().map(|oldest| oldest.len() as u64)
            && (self.end - self.start - len >= kept || self.held.len() > MAX_KEPT_PIECES)
        {
            self.held.pop_front();
            self.start += len;
        }
    }
}

/// Undoes gzip a little at a time, so that a small answer cannot fill the memory.
pub(super) fn gunzip(chunks: BodyStream, malformed: WebError) -> BodyStream {
    let state = (chunks, Bytes::new(), Some(MultiGzDecoder::new(Vec::new())), malformed);
    let step = |(mut chunks, mut input, decoder, malformed): (BodyStream, Bytes, _, WebError)| async move {
        let mut decoder: MultiGzDecoder<Vec<u8>> = match decoder {
            Some(decoder) => decoder,
            None => return Ok(None),
        };
        while input.is_empty() {
            let Some(more) = chunks.try_next().await? else {
                let rest = decoder.finish().map_err(|_| malformed.clone())?;
                return Ok(Some((Bytes::from(rest), (chunks, input, None, malformed))));
            };
            input = more;
        }
        let Ok(taken @ 1..) = decoder.write(&input) else { return Err(malformed) };
        let output = Bytes::from(mem::take(decoder.get_mut()));
        Ok(Some((output, (chunks, input.slice(taken..), Some(decoder), malformed))))
    };
    stream::try_unfold(state, step).boxed()
}
