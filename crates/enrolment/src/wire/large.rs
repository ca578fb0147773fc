//! Requests and replies that are too large for one packet, as post-quantum ones often are.
//!
//! A request goes up as `PART`s, and a `JOIN` lists their digests. A reply is left inside a packet
//! under `REPLY`, and a link to that comes back. Both travel untouched with their signatures, so
//! nothing here needs to be trusted.

use std::collections::VecDeque;

use ndnseal_packet::{
    Bytes, Component, ContentType, Data, DecodeError, Interest, MAX_PACKET_LEN, Name, tlv, types,
};
use ndnseal_security::{Lookup, MAX_PIECED_LEN};

use super::service;
use crate::Error;

pub(crate) const PART: Component = Component::generic(b"PART");
pub(crate) const JOIN: Component = Component::generic(b"JOIN");
const REPLY: Component = Component::generic(b"REPLY");
const LINK: ContentType = ContentType(1);

/// Leaves room in a packet for the longest identity.
pub(crate) const PART_LEN: usize = 6144;
pub(crate) const MAX_PARTS: usize = MAX_PIECED_LEN.div_ceil(PART_LEN);
/// What a face adds to an Interest.
const NONCE_LEN: usize = 6;

/// Puts `reply` inside a packet that is named for it.
pub(crate) fn enclose(authority: &Name, reply: &Data) -> Data {
    let name = service(authority, REPLY).with(Component::generic(&reply.implicit_digest()));
    Data::builder(name).content(reply.wire()).digest()
}

/// The answer to `interest` that says where its reply is.
pub(crate) fn link(interest: &Interest, enclosure: &Data) -> Data {
    let mut content = Vec::new();
    tlv::put(&mut content, types::NAME, enclosure.name().value());
    Data::builder(interest.name().clone()).content_type(LINK).content(&content).digest()
}

/// One request on its way, and its reply on the way back.
#[derive(Debug)]
pub(crate) struct Call {
    request: Name,
    /// The last of them is answered with the reply, or a link to it.
    unanswered: VecDeque<Interest>,
    enclosure: Option<Download>,
}

impl Call {
    pub(crate) fn new(authority: &Name, request: Interest) -> Self {
        let name = request.name().clone();
        let mut unanswered = VecDeque::new();
        if request.wire().len() + NONCE_LEN <= MAX_PACKET_LEN {
            unanswered.push_back(request);
        } else {
            let carry = |verb, parameters: &[u8]| {
                let builder = Interest::builder(service(authority, verb)).must_be_fresh();
                builder.build_with_parameters(parameters)
            };
            let mut digests = Vec::new();
            for part in request.wire().chunks(PART_LEN) {
                digests.extend_from_slice(blake3::hash(part).as_bytes());
                unanswered.push_back(carry(PART, part));
            }
            unanswered.push_back(carry(JOIN, &digests));
        }
        Self { request: name, unanswered, enclosure: None }
    }

    /// What to send now.
    pub(crate) fn interest(&self) -> Interest {
        match &self.enclosure {
            Some(enclosure) => enclosure.interest(),
            None => self.unanswered[0].clone(),
        }
    }

    /// Takes the answer to [`interest`](Self::interest), and gives the reply once it is whole.
    pub(crate) fn handle(&mut self, data: &Data) -> Result<Option<Data>, Error> {
        let reply = if let Some(enclosure) = &mut self.enclosure {
            let Some(whole) = enclosure.handle(data)? else { return Ok(None) };
            Data::decode(Bytes::copy_from_slice(whole.content()))?
        } else if self.unanswered.len() > 1 {
            self.unanswered.pop_front();
            return Ok(None);
        } else if data.content_type() == LINK {
            let target = Bytes::copy_from_slice(tlv::only(data.content(), types::NAME)?);
            self.enclosure = Some(Download::new(Name::from_value(target)?)?);
            return Ok(None);
        } else {
            data.clone()
        };
        if *reply.name() != self.request {
            return Err(DecodeError::Invalid(types::NAME).into());
        }
        Ok(Some(reply))
    }
}

/// Fetches a packet that may come in pieces, one Interest at a time.
#[derive(Debug)]
pub(crate) struct Download {
    lookup: Lookup,
    next: Interest,
}

impl Download {
    pub(crate) fn new(name: Name) -> Result<Self, DecodeError> {
        if name.is_empty() {
            return Err(DecodeError::Invalid(types::NAME));
        }
        let is_full = name.components().any(|part| part.typ() == types::IMPLICIT_DIGEST);
        let builder = Interest::builder(name.clone());
        let next = if is_full { builder.build() } else { builder.can_be_prefix().build() };
        Ok(Self { lookup: Lookup::direct(name), next })
    }

    pub(crate) fn interest(&self) -> Interest {
        self.next.clone()
    }

    pub(crate) fn handle(&mut self, data: &Data) -> Result<Option<Data>, Error> {
        if !self.next.matches(data) {
            return Err(DecodeError::Invalid(types::NAME).into());
        }
        let whole = self.lookup.handle(data)?;
        if let Some(missing) = self.lookup.interests().into_iter().next() {
            self.next = missing.build();
        }
        Ok(whole)
    }
}
