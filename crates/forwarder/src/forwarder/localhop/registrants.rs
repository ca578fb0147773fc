//! The keys whose certificates have been verified, and the last command of each.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use ndnseal_packet::Name;
use ndnseal_security::{Certificate, PublicKey, Timestamp, Trust};

use crate::management::Response;

/// Bytes of certificates: about 4,000 ECDSA keys, or 500 post-quantum ones, under one issuer.
const MAX_SIZE: usize = 8 << 20;

/// A certificate's decoded form, and its share of the table.
const CERTIFICATE_COST: usize = 700;

/// Certificates are public, so a key that has signed nothing is soon forgotten.
const UNPROVEN_FOR: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Registrants {
    by_key_name: HashMap<Name, Registrant>,
    size: usize,
    last_id: u32,
}

#[derive(Debug)]
pub(super) struct Registrant {
    /// The tag on this key's routes.
    pub(super) id: NonZeroU32,
    /// The SignatureTime of its last command, which the next must exceed.
    pub(super) last_time_ms: u64,
    pub(super) kept_until: Instant,
    /// The key's certificate, then its issuers up to an anchor.
    chain: Vec<Certificate>,
}

impl Registrants {
    pub(super) fn get_mut(&mut self, key_name: &Name) -> Option<&mut Registrant> {
        self.by_key_name.get_mut(key_name)
    }

    /// Whether the key's chain is known, and would still verify at time `at`.
    pub(super) fn is_in_good_standing(
        &self,
        key_name: &Name,
        trust: &Trust,
        at: Timestamp,
    ) -> bool {
        self.by_key_name.get(key_name).is_some_and(|registrant| {
            at <= registrant.valid_until()
                && registrant.is_anchored_in(trust)
                && trust.check_revocations(&registrant.chain, at).is_ok()
        })
    }

    /// Takes a verified chain. A key that is known keeps its routes and its last time.
    pub(super) fn insert(&mut self, now: Instant, chain: Vec<Certificate>) -> Result<(), Response> {
        let key_name = chain[0].key_name().clone();
        let known = self.by_key_name.get_mut(&key_name);
        let size = self.size - known.as_ref().map_or(0, |it| size_of(&it.chain)) + size_of(&chain);
        if size > MAX_SIZE {
            return Err(Response::new(503, "too many keys have registered prefixes here"));
        }
        self.size = size;
        if let Some(known) = known {
            known.chain = chain;
            return Ok(());
        }
        self.last_id = self.last_id.wrapping_add(1);
        let id = NonZeroU32::new(self.last_id).unwrap_or(NonZeroU32::MIN);
        let registrant = Registrant { id, last_time_ms: 0, kept_until: now + UNPROVEN_FOR, chain };
        self.by_key_name.insert(key_name, registrant);
        Ok(())
    }

    pub(super) fn expire(&mut self, now: Instant) {
        for (_, gone) in self.by_key_name.extract_if(|_, it| it.kept_until <= now) {
            self.size -= size_of(&gone.chain);
        }
    }

    /// The keys that `trust` revokes, or has no anchor for.
    pub(super) fn barred_by(&self, trust: &Trust) -> HashSet<NonZeroU32> {
        let is_barred = |it: &&Registrant| !it.is_anchored_in(trust) || trust.revokes(&it.chain);
        self.by_key_name.values().filter(is_barred).map(|registrant| registrant.id).collect()
    }
}

impl Registrant {
    pub(super) fn public_key(&self) -> &PublicKey {
        self.chain[0].public_key()
    }

    pub(super) fn valid_until(&self) -> Timestamp {
        self.chain.iter().map(Certificate::not_after).min().expect("a chain ends in an anchor")
    }

    fn is_anchored_in(&self, trust: &Trust) -> bool {
        self.chain.last().is_some_and(|anchor| trust.anchors().contains(anchor))
    }
}

fn size_of(chain: &[Certificate]) -> usize {
    chain.iter().map(|certificate| certificate.packet().wire().len() + CERTIFICATE_COST).sum()
}
