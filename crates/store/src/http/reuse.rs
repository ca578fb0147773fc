//! What one store keeps of earlier answers, so that later reads need no request or no body.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::Bytes;
use quick_cache::sync::Cache;

use super::body::HttpBody;
use super::locked;

/// The index is read afresh this often, in case a server has given two contents one ETag.
const ETAG_LIFETIME: Duration = Duration::from_secs(300);
/// Answers that are kept open for the reader that goes on from there.
const MAX_PARKED: usize = 16;
/// A read that starts this near to the end of the last one goes on from it.
pub(super) const NEAR: u64 = 1 << 20;
/// Reading ahead starts after this much of a file was read in order, and grows up to the maximum.
const READ_AHEAD: Range<u64> = 256 << 10..32 << 20;
const MAX_STREAKS: usize = 256;

pub(crate) struct ResponseCache {
    /// When the index was last sent, its ETag, and its bytes.
    index: Mutex<Option<(Instant, String, Bytes)>>,
    parked: Mutex<Vec<(String, HttpBody)>>,
    /// The bytes of each file that were lately read in order.
    streaks: Cache<String, Range<u64>>,
}

impl ResponseCache {
    pub(crate) fn new() -> Self {
        Self { index: Mutex::default(), parked: Mutex::default(), streaks: Cache::new(MAX_STREAKS) }
    }

    /// The ETag and the bytes of the index.
    pub(super) fn index(&self) -> Option<(String, Bytes)> {
        let (at, etag, wire) = locked(&self.index).clone()?;
        (at.elapsed() < ETAG_LIFETIME).then_some((etag, wire))
    }

    pub(super) fn keep_index(&self, etag: String, wire: Bytes) {
        *locked(&self.index) = Some((Instant::now(), etag, wire));
    }

    /// Keeps `body` open, if a later reader may use it.
    pub(super) fn park(&self, key: &str, body: HttpBody) {
        if body.reach.is_some() {
            let mut parked = locked(&self.parked);
            if parked.len() == MAX_PARKED {
                parked.remove(0);
            }
            parked.push((key.into(), body));
        }
    }

    /// The body of `key` that another reader has left nearest to `offset`.
    pub(super) fn unpark(&self, key: &str, offset: u64) -> Option<HttpBody> {
        let mut parked = locked(&self.parked);
        let own = parked.iter().enumerate().filter(|(_, (other, _))| other == key);
        let (_, nearest) =
            own.filter_map(|(at, (_, body))| Some((body.distance_to(offset)?, at))).min()?;
        Some(parked.remove(nearest).1)
    }

    /// Notes a read of `range`, and says how much more to ask for with it. A server or a check
    /// reads a file in small pieces, each of which would otherwise cost a round trip.
    pub(super) fn read_ahead(&self, key: &str, range: &Range<u64>) -> u64 {
        let streak = self.streaks.get(key).filter(|it| it.end.abs_diff(range.start) <= NEAR);
        let start = streak.map_or(range.start, |streak| streak.start.min(range.start));
        self.streaks.insert(key.into(), start..range.end);
        match range.start - start {
            len if len < READ_AHEAD.start => 0,
            len => len.saturating_mul(4).min(READ_AHEAD.end),
        }
    }
}
