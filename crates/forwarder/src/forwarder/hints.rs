//! ForwardingHints, followed as NFD follows them.

use ndnseal_packet::{Interest, Name};

use crate::fib::{Fib, NextHop};
use crate::key::{NameHasher, Scratch};
use crate::{Config, FaceId};

/// Where a hint has led its Interest far enough.
#[derive(Debug)]
pub(super) enum Regions {
    These(Vec<Name>),
    All,
}

impl Regions {
    pub(super) fn new(config: &Config) -> Self {
        if config.follows_hints { Self::These(config.regions.clone()) } else { Self::All }
    }

    /// Takes the hint off an Interest that has reached its producer's region.
    #[cold]
    pub(super) fn strip_if_reached(&self, interest: &mut Interest) {
        let is_reached = |hint: Name| match self {
            Self::These(regions) => regions.iter().any(|region| region.starts_with(&hint)),
            Self::All => true,
        };
        if interest.forwarding_hint().any(is_reached) {
            *interest = interest.with_forwarding_hint(&[]);
        }
    }
}

/// Fills `hops` with the usable next hops of the first name in the hint that has any. Gives the
/// hash of their prefix.
#[cold]
pub(super) fn follow(
    interest: &Interest,
    fib: &Fib,
    hasher: &NameHasher,
    may_use: impl Fn(FaceId) -> bool,
    hops: &mut Vec<NextHop>,
) -> Option<u64> {
    let mut scratch = Scratch::new();
    for hint in interest.forwarding_hint() {
        let prefix = fib.next_hops(hasher.keys(&hint, &mut scratch), &may_use, hops);
        if !hops.is_empty() {
            return prefix;
        }
    }
    None
}
