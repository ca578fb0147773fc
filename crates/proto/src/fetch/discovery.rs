//! Asking one source which version, or which checkpoint of a stream, is the latest.
//!
//! The replies are unsigned: the manifest has to bind the name that they give.

use std::time::Duration;

use ndnseal_packet::{Bytes, Data, InterestBuilder, Name, tlv, types};
use ndnseal_security::{Lookup, MAX_CHAIN_LEN, PublicationName};
use web_time::Instant;

use crate::responder::CERTIFICATE_HINT;

/// Requests whose answers are still welcome: at one a second, a round trip of that many seconds.
const MAX_LIVE_LOOKUPS: usize = 16;

#[derive(Debug)]
pub(super) struct Discovery {
    /// The producer's prefix.
    prefix: Name,
    /// What is asked about: the prefix, or one version of it.
    subject: Name,
    /// The stock request, which a cache can answer with anything, old versions included.
    direct: Lookup,
    /// Requests that only the producer can answer, and when each was sent.
    live: Vec<(Lookup, Instant)>,
}

#[derive(Clone, Debug)]
pub(super) struct DiscoveryReply {
    pub(super) name: PublicationName,
    pub(super) certificates: Vec<Name>,
    pub(super) responder: Responder,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Responder {
    /// Anyone, caches included.
    Unknown,
    Producer {
        rtt: Duration,
    },
}

impl Discovery {
    pub(super) fn new(prefix: &Name, subject: &Name) -> Self {
        Self {
            prefix: prefix.clone(),
            subject: subject.clone(),
            direct: Lookup::direct(PublicationName::discovery(subject)),
            live: Vec::new(),
        }
    }

    /// The Interests that ask once more. `nonce` should be random.
    pub(super) fn ask(&mut self, now: Instant, nonce: u64) -> Vec<InterestBuilder> {
        let live = Lookup::retry(&self.prefix, PublicationName::discovery(&self.subject), nonce);
        let mut interests = live.interests();
        interests.extend(self.direct.interests().into_iter().map(InterestBuilder::must_be_fresh));
        self.live.truncate(MAX_LIVE_LOOKUPS - 1);
        self.live.insert(0, (live, now));
        interests
    }

    /// The Interests that a cache may answer with what the producer once said.
    pub(super) fn ask_caches(&self) -> Vec<InterestBuilder> {
        self.direct.interests()
    }

    /// The reply in `data`, if it is an answer that names a publication under the prefix.
    pub(super) fn handle_data(&mut self, now: Instant, data: &Data) -> Option<DiscoveryReply> {
        let live = self.live.iter().position(|(lookup, _)| lookup.wants(data.name()));
        let reply = if let Some(position) = live {
            let (mut lookup, sent) = self.live.remove(position);
            let responder = Responder::Producer { rtt: now.saturating_duration_since(sent) };
            DiscoveryReply::read(&lookup.handle(data).ok()??, responder)
        } else if self.direct.wants(data.name()) {
            DiscoveryReply::read(data, Responder::Unknown)
        } else {
            None
        };
        reply.filter(|reply| *reply.name.prefix() == self.prefix)
    }
}

impl DiscoveryReply {
    fn read(answer: &Data, responder: Responder) -> Option<Self> {
        let mut reader = tlv::Reader::new(answer.content());
        let name = PublicationName::parse(&read_name(&mut reader)?)?;
        let mut certificates = Vec::new();
        while certificates.len() < MAX_CHAIN_LEN
            && let Ok(element) = reader.element()
        {
            if element.typ == CERTIFICATE_HINT {
                certificates.extend(read_name(&mut tlv::Reader::new(element.value)));
            }
        }
        Some(Self { name, certificates, responder })
    }
}

fn read_name(reader: &mut tlv::Reader) -> Option<Name> {
    Name::from_value(Bytes::copy_from_slice(reader.expect(types::NAME).ok()?.value)).ok()
}
