//! Fetching a key's certificates from the face that sent its command. It checks no signature.

use std::time::{Duration, Instant};

use ndnseal_packet::{Data, InterestBuilder, Name};
use ndnseal_security::{Certificate, Error, Lookup, MAX_CHAIN_LEN, Trust};

use super::Claim;
use crate::FaceId;
use crate::profile::Requester;

/// Commands that wait for one chain: as many as our own faces send at once. More are dropped.
const MAX_CLAIMS: usize = 32;

/// A fetch asks again this often, and ends at the default InterestLifetime.
const ASK_EVERY: Duration = Duration::from_secs(1);
const MAX_ASKS: u32 = 4;

#[derive(Debug)]
pub(super) struct ChainFetch {
    pub(super) face: FaceId,
    pub(super) claims: Vec<(Requester, Claim)>,
    key_name: Name,
    /// The key's certificate and then its issuers', as far as they have come.
    chain: Vec<Certificate>,
    /// The KeyLocator that `lookup` follows.
    wanted: Name,
    lookup: Lookup,
    started: Instant,
    asks: u32,
}

pub(super) enum Progress {
    Wait,
    /// The [`ChainFetch::interests`] are to be sent.
    Ask,
    /// Nothing more is worth fetching.
    Whole(Vec<Certificate>),
    Failed(Error),
}

impl ChainFetch {
    pub(super) fn new(now: Instant, requester: Requester, claim: Claim) -> Self {
        let wanted = claim.locator.clone();
        Self {
            face: requester.face,
            key_name: claim.key_name.clone(),
            claims: vec![(requester, claim)],
            chain: Vec::new(),
            lookup: Lookup::direct(wanted.clone()),
            wanted,
            started: now,
            asks: 1,
        }
    }

    pub(super) fn begin(&self, trust: &Trust) -> Progress {
        let anchors = trust.anchors().iter().filter(|it| *it.key_name() == self.key_name);
        match anchors.max_by_key(|anchor| anchor.not_after()) {
            Some(anchor) => Progress::Whole(vec![anchor.clone()]),
            None => Progress::Ask,
        }
    }

    pub(super) fn is_for(&self, face: FaceId, key_name: &Name) -> bool {
        self.face == face && self.key_name == *key_name
    }

    pub(super) fn hold(&mut self, requester: Requester, claim: Claim) {
        if self.claims.len() < MAX_CLAIMS {
            self.claims.push((requester, claim));
        }
    }

    pub(super) fn interests(&self) -> Vec<InterestBuilder> {
        self.lookup.interests()
    }

    pub(super) fn wants(&self, face: FaceId, name: &Name) -> bool {
        self.face == face && self.lookup.wants(name)
    }

    pub(super) fn handle_data(&mut self, data: &Data, trust: &Trust) -> Progress {
        let had_started = self.lookup.has_started();
        let packet = match self.lookup.handle(&data.detached()) {
            Ok(Some(packet)) => packet,
            Ok(None) if had_started => return Progress::Wait,
            Ok(None) => return Progress::Ask,
            Err(error) => return Progress::Failed(error),
        };
        match Certificate::from_packet(&packet) {
            Ok(certificate) => self.follow(certificate, trust),
            Err(error) => Progress::Failed(error),
        }
    }

    pub(super) fn handle_time(&mut self, now: Instant) -> Progress {
        if now < self.started + ASK_EVERY * self.asks {
            return Progress::Wait;
        }
        if self.asks == MAX_ASKS {
            return Progress::Failed(Error::MissingCertificate(self.wanted.clone()));
        }
        self.asks += 1;
        Progress::Ask
    }

    fn follow(&mut self, certificate: Certificate, trust: &Trust) -> Progress {
        // A name under a key's may be that of another key's certificate.
        if Certificate::key_name_in(&self.wanted).as_ref() != Some(certificate.key_name()) {
            return Progress::Failed(Error::MissingCertificate(self.wanted.clone()));
        }
        let is_anchor =
            |locator: &Name| trust.anchors().iter().any(|it| locator.starts_with(it.key_name()));
        let issuer = certificate.issuer().filter(|_| !certificate.is_self_signed());
        let next = issuer.filter(|locator| trust.covers(locator) && !is_anchor(locator)).cloned();
        self.chain.push(certificate);
        match next {
            None => Progress::Whole(std::mem::take(&mut self.chain)),
            Some(_) if self.chain.len() + 1 == MAX_CHAIN_LEN => {
                Progress::Failed(Error::ChainTooLong)
            }
            Some(locator) => {
                self.lookup = Lookup::direct(locator.clone());
                self.wanted = locator;
                Progress::Ask
            }
        }
    }
}
