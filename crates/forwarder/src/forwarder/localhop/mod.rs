//! Registrations by `/localhop`, from keys that are certified for their prefixes.
//!
//! Anyone can send these, so the checks run from the cheapest to the dearest, and signatures that
//! fail are rationed. A key's certificates are asked of the face that the command came from, and
//! pass through neither the PIT nor the content store.

mod chain_fetch;
mod registrants;

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use ndnseal_packet::{Data, Interest, InterestSignature, Name};
use ndnseal_security::{Certificate, Error, StatementError, Trust};

use self::chain_fetch::{ChainFetch, Progress};
use self::registrants::Registrants;
use super::Forwarder;
use super::commands::{Command, Outcome, RouteChange};
use crate::fib::Route;
use crate::management::{Challenge, Response, millis};
use crate::profile::Requester;
use crate::{Config, FaceId, Links};

/// How far a SignatureTime may be from our clock. It is NFD's default.
const GRACE_MS: u64 = 120_000;

/// The longest that a route lasts unrenewed: twice the 300 s after which stock clients renew.
/// A key is remembered for as long, which is more than its commands could be replayed for.
const MAX_LEASE: Duration = Duration::from_secs(600);

/// Chains that are being fetched at once. The oldest makes way for a new one.
const MAX_CHAIN_FETCHES: usize = 32;

/// Signatures and chains that may fail in one tick: for each face that a certified key has used,
/// and for all other faces together. Further commands are dropped unread.
const MAX_FAILURES: u8 = 8;

#[derive(Debug)]
pub(super) struct Localhop {
    trust: Trust,
    allows_replayable: bool,
    /// Random, so that no other forwarder and no other run has the same challenges.
    run: u64,
    registrants: Registrants,
    /// Oldest first.
    fetches: Vec<ChainFetch>,
    /// In this tick, by [`Forwarder::account`].
    failures: HashMap<Option<FaceId>, u8>,
}

/// A command whose signature has not been checked.
#[derive(Debug)]
struct Claim {
    change: RouteChange,
    signature: InterestSignature,
    /// The KeyLocator, which names the key or one of its certificates.
    locator: Name,
    time_ms: u64,
    key_name: Name,
}

impl Localhop {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            trust: config.registration_trust.clone(),
            allows_replayable: config.allows_replayable_registrations,
            run: RandomState::new().hash_one(0),
            registrants: Registrants::default(),
            fetches: Vec::new(),
            failures: HashMap::default(),
        }
    }
}

impl Forwarder {
    /// Replaces [`Config::registration_trust`](crate::Config::registration_trust). The routes of
    /// keys that it revokes, or whose anchors it lacks, end at once.
    pub fn set_registration_trust(&mut self, trust: Trust) {
        let barred = self.localhop.registrants.barred_by(&trust);
        if !barred.is_empty() {
            self.fib.retain_routes(|route| route.registrant.is_none_or(|it| !barred.contains(&it)));
        }
        self.localhop.trust = trust;
    }

    /// False if the command is not for this forwarder.
    pub(super) fn remote_command(
        &mut self,
        now: Instant,
        requester: Requester,
        command: &Command,
        interest: &Interest,
        links: &mut impl Links,
    ) -> bool {
        if !command.changes_route() || self.localhop.trust.anchors().is_empty() {
            return false;
        }
        match self.read_claim(requester.face, command, interest) {
            Ok(claim) => self.handle_claim(now, requester, claim, links),
            Err(refusal) => self.respond(requester, Err(refusal), links),
        }
        true
    }

    /// Makes all the checks that need no key.
    fn read_claim(
        &self,
        from: FaceId,
        command: &Command,
        interest: &Interest,
    ) -> Result<Claim, Response> {
        let change = RouteChange::of(command, from, self.reports.now_ms())?;
        if change.route.face != from || change.route.origin == Route::STATIC {
            return Err(forbidden("a remote command may change only its own face's client routes"));
        }
        let unsigned = || forbidden("the command must be signed by a named key, with a time");
        let signature = interest.signature().map_err(|_| unsigned())?;
        let locator = signature.info.key_locator.clone().ok_or_else(unsigned)?;
        let time_ms = signature.info.time.ok_or_else(unsigned)?;
        let key_name = Certificate::key_name_in(&locator).ok_or_else(unsigned)?;
        let identity = key_name.prefix(key_name.len() - 2);
        if !self.localhop.trust.covers(&identity) {
            return Err(forbidden(format_args!("no key of {identity} is trusted here")));
        }
        if !change.prefix.starts_with(&identity) {
            let prefix = &change.prefix;
            return Err(forbidden(format_args!("a key of {identity} may not register {prefix}")));
        }
        // What was accepted before this run is forgotten, and could be replayed. A start that lies
        // ahead only shows that the clock has been put back.
        let now_ms = self.reports.now_ms();
        let start_ms = self.reports.start_ms();
        let predates_run = time_ms < start_ms && start_ms <= now_ms;
        if predates_run || time_ms.abs_diff(now_ms) > GRACE_MS {
            return Err(forbidden("the SignatureTime is not recent; check both clocks"));
        }
        self.check_challenge(from, interest)?;
        Ok(Claim { change, signature, locator, time_ms, key_name })
    }

    /// Refuses a command that may have been made for another forwarder, or for another face.
    fn check_challenge(&self, from: FaceId, interest: &Interest) -> Result<(), Response> {
        let ours = Challenge::new(self.localhop.run, from);
        match interest.parameters().ok().flatten().and_then(Challenge::find) {
            Some(signed) if signed == ours => Ok(()),
            Some(_) => Err(Response {
                challenge: Some(ours),
                ..forbidden("the command must be signed with this challenge")
            }),
            None if self.localhop.allows_replayable => Ok(()),
            None => Err(forbidden(
                "the command could be a replay from another forwarder; register with ndnseal, or start this one with --allow-replayable-registrations",
            )),
        }
    }

    fn handle_claim(&mut self, now: Instant, to: Requester, claim: Claim, links: &mut impl Links) {
        let Localhop { trust, registrants, fetches, .. } = &mut self.localhop;
        if registrants.is_in_good_standing(&claim.key_name, trust, self.verification.time) {
            return self.settle(now, to, claim, links);
        }
        if let Some(running) = fetches.iter_mut().find(|it| it.is_for(to.face, &claim.key_name)) {
            return running.hold(to, claim);
        }
        if fetches.len() == MAX_CHAIN_FETCHES {
            fetches.remove(0);
        }
        let fetch = ChainFetch::new(now, to, claim);
        let progress = fetch.begin(trust);
        self.advance_fetch(now, fetch, progress, links);
    }

    /// Takes Data that no PIT entry wants, if it is a certificate that a command waits for.
    #[cold]
    pub(super) fn take_certificate(
        &mut self,
        now: Instant,
        from: FaceId,
        data: &Data,
        links: &mut impl Links,
    ) -> bool {
        let fetches = &mut self.localhop.fetches;
        let Some(index) = fetches.iter().position(|it| it.wants(from, data.name())) else {
            return false;
        };
        let mut fetch = fetches.remove(index);
        let progress = fetch.handle_data(data, &self.localhop.trust);
        self.advance_fetch(now, fetch, progress, links);
        true
    }

    pub(super) fn time_registrations(&mut self, now: Instant, links: &mut impl Links) {
        self.localhop.failures.clear();
        self.localhop.registrants.expire(now);
        for mut fetch in std::mem::take(&mut self.localhop.fetches) {
            let progress = fetch.handle_time(now);
            self.advance_fetch(now, fetch, progress, links);
        }
    }

    fn advance_fetch(
        &mut self,
        now: Instant,
        fetch: ChainFetch,
        progress: Progress,
        links: &mut impl Links,
    ) {
        let verdict = match progress {
            Progress::Wait => return self.localhop.fetches.push(fetch),
            Progress::Ask => {
                for interest in fetch.interests() {
                    let interest = interest.nonce(self.random.u32(..)).build();
                    self.faces.send(fetch.face, FaceId::INTERNAL, interest.into(), links);
                }
                return self.localhop.fetches.push(fetch);
            }
            Progress::Whole(_) if !self.may_fail(fetch.face) => return,
            Progress::Whole(chain) => self.enrol(now, fetch.face, &chain),
            Progress::Failed(error) => Err(forbidden(error)),
        };
        for (to, claim) in fetch.claims {
            match &verdict {
                Ok(()) => self.settle(now, to, claim, links),
                Err(refusal) => self.respond(to, Err(refusal.clone()), links),
            }
        }
    }

    /// Verifies a key's certificates, and remembers the key.
    fn enrol(&mut self, now: Instant, from: FaceId, chain: &[Certificate]) -> Result<(), Response> {
        let mut verified = Vec::new();
        // From the anchor down, so that an invented chain costs one signature and not eight.
        for start in (0..chain.len()).rev() {
            let trust = &self.localhop.trust;
            match trust.verify_certificate(&chain[start], chain, self.verification.time) {
                Ok(path) => verified = path,
                Err(error) => {
                    self.count_failure(from);
                    return Err(untrusted(error));
                }
            }
        }
        self.localhop.registrants.insert(now, verified)
    }

    /// Answers the claim of a key that is in good standing.
    fn settle(&mut self, now: Instant, to: Requester, claim: Claim, links: &mut impl Links) {
        if self.may_fail(to.face) {
            let outcome = self.grant(now, to.face, claim);
            self.respond(to, outcome, links);
        }
    }

    fn grant(&mut self, now: Instant, from: FaceId, claim: Claim) -> Outcome {
        let Claim { mut change, signature, time_ms, key_name, .. } = claim;
        let registrant = self.localhop.registrants.get_mut(&key_name);
        let registrant =
            registrant.ok_or_else(|| forbidden("the certificate is of another key"))?;
        if time_ms <= registrant.last_time_ms {
            return Err(forbidden("the key has signed a later command; this may be a replay"));
        }
        if !registrant.public_key().verify_interest(&signature) {
            self.count_failure(from);
            return Err(forbidden("the signature does not verify"));
        }
        registrant.last_time_ms = time_ms;
        registrant.kept_until = now + MAX_LEASE;

        let valid_for =
            registrant.valid_until().unix().saturating_sub(self.verification.time.unix());
        let longest = millis(MAX_LEASE.min(Duration::from_secs(valid_for)));
        change.lease_ms = Some(change.lease_ms.map_or(longest, |asked| asked.min(longest)));
        change.route.registrant = Some(registrant.id);
        if let Some(profile) = self.profile_mut(from) {
            profile.is_certified = true;
        }

        let table = self.fib.status();
        let adds_route = !change.is_removal && !self.has_route(&change.prefix, &change.route);
        if adds_route && table.bytes > table.capacity / 2 {
            return Err(Response::new(507, "the rest of the routing table is kept for local use"));
        }
        self.change_route(now, change)
    }

    /// Strangers share one account, since a new address costs them nothing.
    fn account(&self, face: FaceId) -> Option<FaceId> {
        self.profile(face).is_some_and(|profile| profile.is_certified).then_some(face)
    }

    fn may_fail(&self, face: FaceId) -> bool {
        self.localhop.failures.get(&self.account(face)).is_none_or(|&count| count < MAX_FAILURES)
    }

    fn count_failure(&mut self, face: FaceId) {
        let account = self.account(face);
        *self.localhop.failures.entry(account).or_default() += 1;
    }
}

fn forbidden(why: impl ToString) -> Response {
    Response::new(403, why)
}

/// A revocation list that is lacking may have been fetched by the next try.
fn untrusted(error: Error) -> Response {
    match error {
        Error::Statement(
            StatementError::MissingList { .. } | StatementError::ExpiredList { .. },
        ) => Response::new(503, error),
        _ => forbidden(error),
    }
}
