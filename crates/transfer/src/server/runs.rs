//! Answering for runs: which to offer, and the compressed bodies that are kept for their pieces.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use ndnseal_content::EncodeBuffers;
use ndnseal_content::reader::{Wait, locked};
use ndnseal_files::FileError;
use ndnseal_format::run::{self, Body, PieceId};
use ndnseal_packet::Data;
use ndnseal_security::{Hash, Manifest, PublicationName};
use tokio::time::Instant;

use crate::{Error, Publication};

/// The bodies that are in use may take this much. Past it, runs are
/// declined, since to evict one in use would mean compressing it again for each piece.
const MAX_BYTES: usize = 64 << 20;
/// Other bodies stay, for retransmissions and other consumers, while all take less than this.
const SPARE_BYTES: usize = 8 << 20;
/// A body is in use for so long after its head was asked for, and after any piece but its last.
const AFTER_HEAD: Duration = Duration::from_secs(5);
const AFTER_PIECE: Duration = Duration::from_secs(1);
/// The cost of keeping a body beyond its bytes, with a name of the usual length.
const ENTRY_COST: usize = 2048;

/// The bytes a second at which a core compresses text. While segments go out faster than this,
/// compressing would only slow them.
const COMPRESSOR_RATE: f64 = 200e6;
/// Segments may get this many bytes ahead of that rate before runs are declined, as a burst does on
/// a slow link. The count stops at three times as many, so that a pause of 20 ms ends the declining.
const MAX_BURST: f64 = (2 << 20) as f64;
/// A plain piece takes more work than a segment, and saves few bytes. Counted as this much larger,
/// such pieces give way to segments just above 1 Gbit/s.
const PLAIN_WEIGHT: f64 = 1.5;

/// A publication, its root, and the segments of a run.
type RunKey = (PublicationName, Hash, Range<u64>);

/// What a producer's task and its worker threads share about runs.
#[derive(Debug, Default)]
pub(super) struct RunCache(Mutex<RunCacheState>);

#[derive(Debug, Default)]
struct RunCacheState {
    bodies: HashMap<RunKey, Kept>,
    /// The keys of `bodies`, in the order of their making.
    order: BTreeMap<u64, RunKey>,
    bytes: usize,
    /// How many bytes the segments were ahead of [`COMPRESSOR_RATE`], and when.
    lead: Option<(f64, Instant)>,
}

#[derive(Debug)]
struct Kept {
    body: Body,
    in_use_until: Instant,
}

impl RunCache {
    /// Notes that these segments have been asked for. A body that holds them is then not in use,
    /// since its consumer has not waited for it.
    pub(super) fn note_segments(&self, manifest: &Manifest, indices: &[u64]) {
        let mut state = locked(&self.0);
        state.count((indices.len() * manifest.segmentation().segment_size()) as f64);
        if let Some(index) = indices.first().filter(|_| state.bytes > SPARE_BYTES) {
            let first = index - index % run::MAX_SEGMENTS;
            let key = (manifest.name().clone(), *manifest.root(), first..first + run::MAX_SEGMENTS);
            state.bodies.entry(key).and_modify(|kept| kept.in_use_until = Instant::now());
        }
    }

    /// The packet of piece `id`, or one that declines it. Making a run takes [`Wait::Allowed`].
    pub(super) fn answer(
        &self,
        publication: &Publication,
        manifest: &Manifest,
        id: &PieceId,
        wait: Wait,
        scratch: &mut EncodeBuffers,
    ) -> Result<Data, Error> {
        let prefix = run::prefix(manifest.name());
        if !run::applies_to(manifest) {
            return Ok(id.decline(&prefix));
        }
        if id.is_plain() {
            let Some(bytes) = id.plain_bytes(manifest.segmentation()) else {
                return Ok(id.decline(&prefix));
            };
            let content = publication.checked_bytes(manifest, bytes, wait, scratch)?;
            locked(&self.0).count(content.len() as f64 * PLAIN_WEIGHT);
            return Ok(id.packet(&prefix, content));
        }
        let key = (manifest.name().clone(), *manifest.root(), id.segments.clone());
        let mut body = locked(&self.0).get(&key, id);
        if body.is_none() && locked(&self.0).may_make() {
            if wait == Wait::Never {
                return Err(FileError::Io(
                    "compress",
                    publication.path().into(),
                    ErrorKind::WouldBlock.into(),
                )
                .into());
            }
            body = publication.compress(manifest, id.segments.clone(), scratch)?;
            if let Some(body) = &body {
                locked(&self.0).insert(key, body.clone());
            } else if id.index == 0
                && let Some(head) =
                    publication.plain_head(manifest, id.segments.clone(), scratch)?
            {
                return Ok(head.packet(&prefix));
            }
        }
        Ok(body.and_then(|body| body.packet(&prefix, id)).unwrap_or_else(|| id.decline(&prefix)))
    }
}

impl RunCacheState {
    /// Notes that so many `bytes` have been sent as they are.
    fn count(&mut self, bytes: f64) {
        let now = Instant::now();
        self.lead = Some(((self.lead_at(now) + bytes).min(3.0 * MAX_BURST), now));
    }

    fn lead_at(&self, now: Instant) -> f64 {
        let left = |(bytes, then)| bytes - now.duration_since(then).as_secs_f64() * COMPRESSOR_RATE;
        self.lead.map_or(0.0, left).max(0.0)
    }

    fn get(&mut self, key: &RunKey, id: &PieceId) -> Option<Body> {
        let kept = self.bodies.get_mut(key)?;
        let is_last = kept.body.pieces().next_back().as_ref() == Some(id);
        let time = match id.index {
            0 => AFTER_HEAD,
            _ if is_last => Duration::ZERO,
            _ => AFTER_PIECE,
        };
        kept.in_use_until = Instant::now() + time;
        Some(kept.body.clone())
    }

    fn insert(&mut self, key: RunKey, body: Body) {
        if !self.bodies.contains_key(&key) {
            self.bytes += body.size() + ENTRY_COST;
            let number = self.order.last_key_value().map_or(0, |(last, _)| last + 1);
            self.order.insert(number, key.clone());
            self.bodies.insert(key, Kept { body, in_use_until: Instant::now() + AFTER_HEAD });
        }
    }

    /// Whether another run is worth making and has room, once the oldest that are not in use are gone.
    fn may_make(&mut self) -> bool {
        let now = Instant::now();
        if self.lead_at(now) > MAX_BURST {
            return false;
        }
        let mut unused = Vec::new();
        for (&number, key) in &self.order {
            if self.bytes <= SPARE_BYTES {
                break;
            }
            let kept = &self.bodies[key];
            if kept.in_use_until <= now {
                self.bytes -= kept.body.size() + ENTRY_COST;
                unused.push(number);
            }
        }
        for key in unused.iter().filter_map(|number| self.order.remove(number)) {
            self.bodies.remove(&key);
        }
        self.bytes < MAX_BYTES
    }
}
