//! The one trust policy: which version of a name a consumer may use.
//!
//! A version is accepted if its chain leads to an anchor, no key in that chain is revoked, it is
//! not withdrawn, and it is not lower than one that was accepted before. Every program decides this
//! here.

mod data;
mod enclosing;
mod error;
mod freshness;
mod lists;
mod network;
mod offline;
mod open;
mod outlasting;
mod records;
mod releases;
mod seen;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Attestation, Certificate, Releases, Timestamp, Trust};

pub use self::error::{TrustError, is_revoked, is_withdrawn};
pub use self::freshness::attestation_names;
pub use self::network::Network;
pub use self::records::{RecordStore, Records};
use self::seen::Choice;
use crate::Instant;

/// How long sources get to say that they have a list or a statement that may not exist.
const OFFER_TIMEOUT: Duration = Duration::from_secs(3);
/// The least that a single source gets for that. Not every forwarder says "no" with a Nack, and
/// every fetch through such a forwarder waits this long.
const MIN_OFFER_WAIT: Duration = Duration::from_millis(250);

/// Anchors, the statements of issuers and publishers, and the highest version seen of each name.
///
/// It owns no socket and reads no clock. Its methods take a [`Network`], which supplies both, so
/// their futures run on any executor.
#[derive(Debug)]
pub struct TrustPolicy {
    options: TrustOptions,
    records: Records,
    state: Mutex<PolicyState>,
    /// The warnings that were given about release statements, here or in a fork.
    warned: Arc<Mutex<HashSet<String>>>,
}

/// What a user may choose about the policy.
#[derive(Clone, Copy, Debug, Default)]
pub struct TrustOptions {
    /// Versions below this are refused.
    pub min_version: u64,
    /// The time at which certificates must be valid, if not the present.
    pub at: Option<Timestamp>,
    /// Accept only a version that a freshness statement of at most this age names.
    pub max_age: Option<Duration>,
    /// Take a cache's word for which version is the newest, when no producer answers.
    pub allow_stale: bool,
}

#[derive(Clone, Debug)]
struct PolicyState {
    trust: Trust,
    /// The records of the lists that are in `trust` already.
    recalled: HashSet<String>,
    /// When each list was last asked for. Opens that need the same list take turns, so that it is
    /// fetched once, and none goes ahead without it.
    asked: HashMap<Name, Arc<futures_util::lock::Mutex<Option<Instant>>>>,
    /// From the chains of single packets that have verified, newest first.
    certificates: Vec<Certificate>,
    /// Statements that the user supplied.
    given: Vec<Attestation>,
    /// The release statements about each name that has any, whether or not they still count.
    releases: HashMap<Name, Vec<Releases>>,
    /// The newest statement about each name whose key was already revoked when it was read.
    late_releases: HashMap<Name, Releases>,
    /// The names that were last opened at a version that the user or a statement chose.
    chosen: HashMap<Name, Choice>,
}

impl TrustPolicy {
    /// A policy for the anchors of `trust`, which adds to `records` what it learns.
    pub fn new(trust: Trust, records: Records, options: TrustOptions) -> Self {
        let policy = Self {
            options,
            records,
            warned: Arc::default(),
            state: Mutex::new(PolicyState {
                trust: trust.clone(),
                recalled: HashSet::new(),
                asked: HashMap::new(),
                certificates: Vec::new(),
                given: Vec::new(),
                releases: HashMap::new(),
                late_releases: HashMap::new(),
                chosen: HashMap::new(),
            }),
        };
        for list in trust.lists() {
            policy.add_list(list.clone());
        }
        policy
    }

    /// A policy that knows what this one does, and adds only to `records` what it learns.
    pub fn fork(&self, records: Records) -> Self {
        // A list that only the fork has fetched must not count as asked for here.
        let state = PolicyState { asked: HashMap::new(), ..self.state().clone() };
        Self {
            options: self.options,
            records,
            state: Mutex::new(state),
            warned: self.warned.clone(),
        }
    }

    /// The anchors, with the revocation lists that were given, recalled or fetched so far.
    pub fn trust(&self) -> Trust {
        self.state().trust.clone()
    }

    /// The time at which certificates are judged.
    fn time(&self, network: &impl Network) -> Timestamp {
        self.options.at.unwrap_or_else(|| network.time())
    }

    fn state(&self) -> MutexGuard<'_, PolicyState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// How long to wait for an offer, after an exchange with the sources that took `elapsed`.
///
/// One source could withhold the answer anyway, so it gets only a fair time. Among several, the
/// honest one may be the slowest.
fn offer_wait(network: &impl Network, elapsed: Duration) -> Duration {
    if network.source_count() > 1 {
        return OFFER_TIMEOUT;
    }
    elapsed.clamp(MIN_OFFER_WAIT, OFFER_TIMEOUT)
}
