//! Forwarding strategies, which choose among the next hops of an Interest.
//!
//! The forwarder finds the next hops, measures them, suppresses needless retransmissions and
//! tries again after a Nack or a silence. A [`Strategy`] only says where an Interest goes.

mod best_route;

use std::fmt;
use std::time::{Duration, Instant};

use ndnseal_packet::{Component, Interest, Name};

pub use self::best_route::BestRoute;
use crate::{FaceId, RouteError};

/// Chooses the next hops of the Interests under a prefix.
///
/// It is not asked when there is only one route, nor for a discovery Interest, which goes to all.
///
/// ```
/// use ndnseal_forwarder::strategy::{Candidate, Choice, Strategy};
/// use ndnseal_forwarder::{Config, Forwarder};
/// use ndnseal_packet::Interest;
///
/// #[derive(Debug)]
/// struct LeastBusy;
///
/// impl Strategy for LeastBusy {
///     fn name(&self) -> &str {
///         "least-busy"
///     }
///
///     fn choose(&mut self, _: &Interest, candidates: &[Candidate], choice: &mut Choice) {
///         if let Some(hop) = candidates.iter().min_by_key(|hop| (hop.last_try, hop.pending)) {
///             choice.send(hop);
///         }
///     }
/// }
///
/// Forwarder::new(Config::default()).set_strategy(&"/lab".parse()?, Box::new(LeastBusy))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Strategy: fmt::Debug + Send + Sync {
    /// One word, by which status reports and `nfdc strategy set` know it.
    fn name(&self) -> &str;

    /// Picks from `candidates`, of which there is at least one, cheapest first. If it sends the
    /// Interest to none, the consumer gets a NoRoute Nack.
    ///
    /// It is called again for a retransmission. After a Nack or a silence, it is called with only
    /// the next hops that have not had the Interest.
    fn choose(&mut self, interest: &Interest, candidates: &[Candidate], choice: &mut Choice);

    /// True by default. If false, next hops are not measured, and a silence is no failure.
    fn expects_answers(&self) -> bool {
        true
    }
}

/// A next hop that an Interest may go to. Its measurements are those under the route's prefix.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// Its face.
    pub face: FaceId,
    /// The cost of its route.
    pub cost: u64,
    /// Whether it has been answering.
    pub health: Health,
    /// The Interests that it has yet to answer.
    pub pending: u32,
    /// The smoothed time that its answers take, once one has come.
    pub round_trip: Option<Duration>,
    /// When this Interest last went to it.
    pub last_try: Option<Instant>,
    /// True if it has named or served the version of the publication that is asked for.
    pub has_version: bool,
    /// True if it has been passed over for so long that its measurements are out of date.
    pub is_probe_due: bool,
}

/// How a next hop has been answering, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Health {
    /// It answers.
    Working,
    /// It has not answered yet, and is not overdue.
    Unknown,
    /// It has answered nothing for longer than its answers take. There may be nothing to answer.
    Silent,
    /// It stayed silent while another next hop answered the same Interests, or its link broke.
    Failed,
    /// It has just sent a forgery.
    Forging,
}

/// Where a [`Strategy`] sends one Interest.
#[derive(Debug, Default)]
pub struct Choice {
    pub(crate) sent: Vec<FaceId>,
    pub(crate) probed: Vec<FaceId>,
}

impl Choice {
    /// Sends the Interest to `hop`.
    pub fn send(&mut self, hop: &Candidate) {
        if !self.includes(hop) {
            self.sent.push(hop.face);
        }
    }

    /// Also sends `hop` a copy with a new Nonce, which is answered even where the two paths meet.
    /// The first answer goes to the consumer, and both are measured.
    pub fn probe(&mut self, hop: &Candidate) {
        if !self.includes(hop) {
            self.probed.push(hop.face);
        }
    }

    fn includes(&self, hop: &Candidate) -> bool {
        self.sent.contains(&hop.face) || self.probed.contains(&hop.face)
    }
}

/// Sends each Interest to every next hop, as sync protocols need.
#[derive(Clone, Copy, Debug, Default)]
pub struct Multicast;

impl Strategy for Multicast {
    fn name(&self) -> &str {
        "multicast"
    }

    fn choose(&mut self, _: &Interest, candidates: &[Candidate], choice: &mut Choice) {
        for hop in candidates {
            choice.send(hop);
        }
    }

    fn expects_answers(&self) -> bool {
        false
    }
}

/// The strategy of this name among those that every forwarder has.
pub fn built_in(name: &str) -> Result<Box<dyn Strategy>, UnknownStrategy> {
    let mut all = Strategies::default().0.into_iter();
    all.find(|strategy| strategy.name().eq_ignore_ascii_case(name)).ok_or(UnknownStrategy)
}

/// The text names no built-in [`Strategy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the strategy must be best-route or multicast")]
#[non_exhaustive]
pub struct UnknownStrategy;

/// The strategies of one forwarder, one of each name.
#[derive(Debug)]
pub(crate) struct Strategies(Vec<Box<dyn Strategy>>);

/// A place in [`Strategies`]. The default is that of [`BestRoute`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StrategyId(u8);

impl Default for Strategies {
    fn default() -> Self {
        Self(vec![Box::new(BestRoute), Box::new(Multicast)])
    }
}

impl Strategies {
    /// Adds a strategy, or replaces the one of the same name.
    pub(crate) fn install(
        &mut self,
        strategy: Box<dyn Strategy>,
    ) -> Result<StrategyId, RouteError> {
        if let Some(id) = self.find(strategy.name().as_bytes()) {
            self.0[usize::from(id.0)] = strategy;
            return Ok(id);
        }
        let id = self.0.len().try_into().map_err(|_| RouteError::TableFull)?;
        self.0.push(strategy);
        Ok(StrategyId(id))
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: StrategyId) -> &mut dyn Strategy {
        &mut *self.0[usize::from(id.0)]
    }

    pub(crate) fn word(&self, id: StrategyId) -> &str {
        self.0[usize::from(id.0)].name()
    }

    /// Its name in NFD's management protocol.
    pub(crate) fn name(&self, id: StrategyId) -> Name {
        let parts = ["localhost", "nfd", "strategy", self.word(id)];
        parts.map(|part| Component::generic(part.as_bytes())).into_iter().collect()
    }

    /// Reads a [`name`](Self::name), after which NFD's version and parameters may follow.
    pub(crate) fn named(&self, name: &Name) -> Result<StrategyId, UnknownStrategy> {
        name.components().nth(3).and_then(|word| self.find(word.value())).ok_or(UnknownStrategy)
    }

    fn find(&self, word: &[u8]) -> Option<StrategyId> {
        let index = self.0.iter().position(|it| it.name().as_bytes().eq_ignore_ascii_case(word))?;
        Some(StrategyId(index as u8))
    }
}
