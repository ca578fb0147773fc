//! Which next hop has which version, as far as its answers have shown.
//!
//! None of this is verified, so it only orders the next hops and never rules one out.

use std::mem;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::FaceId;
use crate::topic::Edition;

/// The table keeps the prefixes that were used in this generation and in the last.
const PREFIXES_PER_GENERATION: usize = 1024;
const MAX_HOLDERS: usize = 64;
const VERSIONS_PER_HOLDER: usize = 4;

/// A discovery answer is doubted once the manifest that it names has gone unanswered this often and
/// for this long.
/// A consumer asks at 0, 250 and 750 ms.
const ASKS_BEFORE_DOUBT: u8 = 2;
const DOUBT_AFTER: Duration = Duration::from_millis(600);

/// How long doubt and silence are held against a next hop.
const REMEMBERED_FOR: Duration = Duration::from_secs(30);

/// What is known of the next hops of each prefix, by its hash.
#[derive(Debug, Default)]
pub(crate) struct Holders {
    current: HashMap<u64, Vec<Holder>>,
    previous: HashMap<u64, Vec<Holder>>,
}

/// One next hop of one prefix.
#[derive(Debug)]
pub(crate) struct Holder {
    pub(crate) face: FaceId,
    /// The versions that it has named or served, latest first.
    versions: [Option<u64>; VERSIONS_PER_HOLDER],
    /// The edition that its last discovery answer named.
    named: Option<Edition>,
    /// The last version whose manifest it served.
    proven: Option<u64>,
    /// Since when, and how often, it has been asked for the manifest of that edition.
    unanswered: Option<(Instant, u8)>,
    /// The consumer that could not verify its manifest, and when.
    rejected_by: Option<(FaceId, Instant)>,
    silent_since: Option<Instant>,
    /// How long its last answer to discovery took.
    pub(crate) delay: Duration,
}

impl Holders {
    pub(crate) fn is_empty(&self) -> bool {
        self.current.is_empty() && self.previous.is_empty()
    }

    pub(crate) fn of(&mut self, prefix: u64) -> &mut [Holder] {
        if let Some(holders) = self.previous.remove(&prefix) {
            *self.list(prefix) = holders;
        }
        self.current.get_mut(&prefix).map_or(&mut [], Vec::as_mut_slice)
    }

    /// The record of `face`. A missing record is created.
    pub(crate) fn holder(&mut self, prefix: u64, face: FaceId) -> &mut Holder {
        let known = self.of(prefix).iter().position(|holder| holder.face == face);
        let holders = self.list(prefix);
        let index = known.unwrap_or_else(|| {
            if holders.len() == MAX_HOLDERS {
                holders.remove(0);
            }
            holders.reserve_exact(1);
            holders.push(Holder::new(face));
            holders.len() - 1
        });
        &mut holders[index]
    }

    fn list(&mut self, prefix: u64) -> &mut Vec<Holder> {
        if self.current.len() == PREFIXES_PER_GENERATION && !self.current.contains_key(&prefix) {
            self.previous = mem::take(&mut self.current);
        }
        self.current.entry(prefix).or_default()
    }
}

impl Holder {
    fn new(face: FaceId) -> Self {
        Self {
            face,
            versions: [None; VERSIONS_PER_HOLDER],
            named: None,
            proven: None,
            unanswered: None,
            rejected_by: None,
            silent_since: None,
            delay: Duration::ZERO,
        }
    }

    pub(crate) fn has(&self, version: u64) -> bool {
        self.versions.contains(&Some(version))
    }

    /// True if its last discovery answer named another version.
    pub(crate) fn disputes(&self, version: u64) -> bool {
        self.named.is_some_and(|(named, _)| named != version)
    }

    pub(crate) fn is_silent(&self, now: Instant) -> bool {
        self.silent_since.is_some_and(|since| now < since + REMEMBERED_FOR)
    }

    /// True if this next hop has failed to serve the manifest that it named, or if `downstream`
    /// could not verify that manifest. Other next hops' answers then rank higher.
    pub(crate) fn is_doubted(&self, now: Instant, downstream: FaceId) -> bool {
        let is_unproven = self.unanswered.is_some_and(|(since, asks)| {
            let timeout = DOUBT_AFTER.max(4 * self.delay);
            asks >= ASKS_BEFORE_DOUBT && (since + timeout..since + REMEMBERED_FOR).contains(&now)
        });
        is_unproven || self.is_rejected_by(now, downstream)
    }

    pub(crate) fn is_rejected_by(&self, now: Instant, downstream: FaceId) -> bool {
        self.rejected_by.is_some_and(|(face, at)| face == downstream && now < at + REMEMBERED_FOR)
    }

    pub(crate) fn handle_discovery_answer(&mut self, edition: Option<Edition>, delay: Duration) {
        self.named = edition;
        self.delay = delay;
        self.silent_since = None;
        if let Some((version, _)) = edition {
            self.add_version(version);
        }
    }

    pub(crate) fn handle_silence(&mut self, now: Instant) {
        if !self.is_silent(now) {
            self.silent_since = Some(now);
        }
    }

    pub(crate) fn handle_manifest_request(&mut self, now: Instant, edition: Edition) {
        // A stream's producer rightly keeps silent about a checkpoint that is yet to come.
        if self.named == Some(edition) {
            let running = self.unanswered.filter(|&(since, _)| now < since + REMEMBERED_FOR);
            let (since, asks) = running.unwrap_or((now, 0));
            self.unanswered = Some((since, asks.saturating_add(1)));
        }
    }

    pub(crate) fn handle_manifest(&mut self, version: u64) {
        self.add_version(version);
        self.proven = Some(version);
        if !self.disputes(version) {
            self.unanswered = None;
        }
    }

    /// A consumer asks under a retry name for a manifest that it could not verify.
    pub(crate) fn handle_manifest_retry(&mut self, now: Instant, version: u64, downstream: FaceId) {
        if self.proven == Some(version) {
            self.rejected_by = Some((downstream, now));
        }
    }

    pub(crate) fn add_version(&mut self, version: u64) {
        if !self.has(version) {
            self.versions.rotate_right(1);
            self.versions[0] = Some(version);
        }
    }
}
