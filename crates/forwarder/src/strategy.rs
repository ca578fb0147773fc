//! The forwarding strategies, and when an Interest needs no forwarding.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant};

use ndnseal_packet::{Component, Name};

use crate::FaceId;
use crate::pit::PitEntry;

/// Retransmissions closer together than this are dropped. It is half of the 10 ms after which
/// a consumer on a short path may notice a loss.
const MIN_RETRY_GAP: Duration = Duration::from_millis(5);

/// How long an aggregated Interest may outlive the one that is pending upstream. Past that it is
/// forwarded too, or Data that is produced late would find no Interest waiting.
const MAX_UNCOVERED: Duration = Duration::from_millis(250);

/// How Interests under a prefix choose among its next hops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// The cheapest next hop; after a Nack or a retransmission, the next one.
    #[default]
    BestRoute,
    /// Every next hop at once.
    Multicast,
}

impl Strategy {
    /// Its name in NFD's management protocol.
    pub(crate) fn name(self) -> Name {
        let word = self.to_string();
        let parts = ["localhost", "nfd", "strategy", &word];
        parts.map(|part| Component::generic(part.as_bytes())).into_iter().collect()
    }

    /// Reads a [`name`](Self::name), after which NFD's version and parameters may follow.
    pub(crate) fn from_name(name: &Name) -> Result<Self, UnknownStrategy> {
        let word = name.components().nth(3).ok_or(UnknownStrategy)?;
        String::from_utf8_lossy(word.value()).parse()
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BestRoute => "best-route",
            Self::Multicast => "multicast",
        })
    }
}

impl FromStr for Strategy {
    type Err = UnknownStrategy;

    fn from_str(text: &str) -> Result<Self, UnknownStrategy> {
        let is_named = |known: &Self| known.to_string().eq_ignore_ascii_case(text);
        [Self::BestRoute, Self::Multicast].into_iter().find(is_named).ok_or(UnknownStrategy)
    }
}

/// The text names no [`Strategy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the strategy must be best-route or multicast")]
#[non_exhaustive]
pub struct UnknownStrategy;

/// Whether an Interest from `face` that ends at `expiry` needs nothing more sent upstream.
#[inline]
pub(crate) fn is_covered(entry: &PitEntry, now: Instant, face: FaceId, expiry: Instant) -> bool {
    let Some(latest) = entry.awaited(now).max_by_key(|record| record.sent) else {
        return false;
    };
    // Of many consumers that miss the same Data, only the first to ask again is passed on.
    let is_first_retry = entry.in_record(face).is_some_and(|record| record.round == entry.round);
    now < latest.sent + MIN_RETRY_GAP || !is_first_retry && expiry <= latest.expiry + MAX_UNCOVERED
}
