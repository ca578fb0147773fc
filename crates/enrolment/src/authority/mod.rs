//! The authority: a state machine that turns Interests into answers and events.

mod admission;
mod challenges;
mod issued;
mod limits;

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::fmt;
use std::time::Duration;

use challenges::Open;
use issued::Issued;
use limits::{Budget, Recent};
use ndnseal_packet::{Component, Data, DecodeError, Interest, MAX_PACKET_LEN, Name, tlv};
use ndnseal_security::{Algorithm, Certificate, RevocationList, Signer, Timestamp, Trust};

use crate::lineage::Lineage;
use crate::wire::large::{self, JOIN, MAX_PARTS, PART, PART_LEN};
use crate::wire::{CA, CHALLENGE, NEW, PROBE, code, put_name, typ};
use crate::{Challenge, Error, Issue, Pin, RequestId, Suite, profile};

/// How long a reply is kept for a request that is sent again, and a part for its `JOIN`.
const MEMORY: Duration = Duration::from_secs(300);
const MAX_REPLIES: usize = 512;
const MAX_HELD_PARTS: usize = 1024;
const REPLY_FRESHNESS: Duration = Duration::from_secs(1);

/// What an authority offers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// The longest that a key is certified for. By default 90 days.
    pub max_validity: Duration,
    /// By default all.
    pub suites: Vec<Suite>,
    /// By default all.
    pub challenges: Vec<Challenge>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            max_validity: Duration::from_secs(90 * 86_400),
            suites: Suite::ALL.into(),
            challenges: Challenge::ALL.into(),
        }
    }
}

/// What an authority's operator is to know.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A request waits for its PIN.
    Pin(PinNotice),
    /// A certificate was issued. Record it before the answer is sent.
    Issued(Issue),
    /// A request failed its challenge, and is closed.
    Refused {
        /// The request.
        request: RequestId,
        /// What it asked for.
        identity: Name,
        /// What the requester was told.
        reason: String,
    },
}

/// A PIN, and all that handing it over grants.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PinNotice {
    /// The only request that the PIN works for.
    pub request: RequestId,
    /// The identity that it asks for.
    pub identity: Name,
    /// The key that would be certified.
    pub key_name: Name,
    /// That key's algorithm.
    pub algorithm: Algorithm,
    /// How many other keys this authority has certified for the identity, and are still valid.
    pub other_holders: usize,
    /// When the PIN stops working.
    pub expires: Timestamp,
    /// The PIN.
    pub pin: Pin,
}

/// An NDNCERT authority, which certifies identities strictly under its own.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use ndnseal_enrolment::{Authority, Discovery, Event, Policy, Request, Requester, Step};
/// use ndnseal_security::{Algorithm, PrivateKey, Signer};
///
/// let time = SystemTime::now();
/// let now = time.into();
/// let key = || PrivateKey::generate(Algorithm::Ed25519);
/// let lab = Signer::self_signed(key()?, &"/lab".parse()?, now, Duration::from_secs(86_400))?;
/// let mut authority = Authority::new(lab.clone(), Policy::default(), now)?;
///
/// let mut discovery = Discovery::new(lab.chain(), now)?;
/// let profile = loop {
///     let answer = authority.handle(&discovery.interest(), now).unwrap();
///     if let Some(profile) = discovery.handle(&answer)? {
///         break profile;
///     }
/// };
///
/// let request = Request::new("/lab/alice".parse()?, key()?);
/// let (mut requester, mut step) = Requester::start(&profile, request, time)?;
/// let chain = loop {
///     step = match step {
///         Step::Send(interest) => requester.handle(&authority.handle(&interest, now).unwrap(), time)?,
///         Step::NeedPin(_) => {
///             let Some(Event::Pin(notice)) = authority.poll_event() else { panic!() };
///             requester.give_pin(&notice.pin, time)?
///         }
///         Step::Done(chain) => break chain,
///     };
/// };
/// assert_eq!(chain[0].issuer(), Some(lab.certificate().key_name()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Authority {
    signer: Signer,
    /// Anchored at the authority's own certificate, with the revocation lists.
    trust: Trust,
    policy: Policy,
    /// The profile and its metadata.
    published: [Data; 2],
    issued: Issued,
    lineage: Lineage,
    open: BTreeMap<RequestId, Open>,
    replies: Recent<Reply>,
    parts: Recent<(blake3::Hash, Vec<u8>)>,
    /// Signatures made and checked for those who have no session.
    strangers: Budget,
    uploads: Budget,
    /// Wrong guesses at six-digit PINs, over all requests.
    guesses: Budget,
    events: VecDeque<Event>,
}

/// A signed reply, inside the packet from which it is fetched if it is large.
#[derive(Clone)]
struct Reply {
    packet: Data,
    enclosure: Data,
}

/// Why a request is refused, as the requester is told.
struct Refusal {
    code: u64,
    reason: String,
}

impl Authority {
    /// An authority for the identity of `signer`, whose certificate must be valid at time `now`.
    pub fn new(signer: Signer, policy: Policy, now: Timestamp) -> Result<Self, Error> {
        if policy.suites.is_empty() {
            return Err(Error::NothingGiven { what: "suite" });
        }
        if policy.challenges.is_empty() {
            return Err(Error::NothingGiven { what: "challenge" });
        }
        let mut issued = Issued::default();
        for certificate in signer.chain() {
            certificate.check_validity(now)?;
            issued.add(certificate, certificate.not_before());
        }
        Ok(Self {
            trust: Trust::read(Certificate::write_chain(signer.chain()).as_bytes())?,
            published: profile::publish(&signer, &policy, now)?,
            signer,
            policy,
            issued,
            lineage: Lineage::default(),
            open: BTreeMap::new(),
            replies: Recent::new(MAX_REPLIES),
            parts: Recent::new(MAX_HELD_PARTS),
            strangers: Budget::new(64, 100, now),
            uploads: Budget::new(256, 10, now),
            // A year of guessing at one an hour wins less than one time in a hundred.
            guesses: Budget::new(30, 3_600_000, now),
            events: VecDeque::new(),
        })
    }

    /// Takes back a certificate that was issued before a restart. Call it in the order of issue.
    pub fn remember(&mut self, issue: &Issue) {
        self.issued.add(&issue.certificate, issue.at);
        self.lineage.add(issue);
    }

    /// Stops the keys on `list` from being certified. Neither they nor any key that was got through
    /// one of them can renew. No list takes a revocation back.
    ///
    /// If the authority's certificate declares a list, possession fails without a current one.
    pub fn add_list(&mut self, list: RevocationList) -> Result<(), Error> {
        let key = list.issuer().public_key();
        let is_own = key == self.signer.certificate().public_key();
        if !is_own && self.signer.chain().iter().all(|own| key.verify_packet(own.packet()).is_err())
        {
            return Err(Error::ForeignList { list: list.name().as_name().clone() });
        }
        self.trust = self.trust.with_list(list);
        Ok(())
    }

    /// Its own certificate as the anchor, with its issuers and the lists that it has been given.
    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    /// The authority's own identity.
    pub fn identity(&self) -> &Name {
        self.signer.certificate().identity()
    }

    /// What to register: its services, and the keys under its identity that have a valid certificate.
    ///
    /// The identity itself is not among them, since the names under it belong to other producers.
    pub fn prefixes(&self, now: Timestamp) -> Vec<Name> {
        let keys = self.issued.valid_keys(now).filter(|key| key.starts_with(self.identity()));
        [self.identity().with(CA)].into_iter().chain(keys.cloned()).collect()
    }

    /// The answer to `interest`, if it gets one. Call [`poll_event`](Self::poll_event) before sending it.
    pub fn handle(&mut self, interest: &Interest, now: Timestamp) -> Option<Data> {
        self.open.retain(|_, open| open.deadline >= now);
        self.replies.expire(now);
        self.parts.expire(now);

        let Some(parameters) = interest.parameters().ok()? else {
            let find = |name: &Name| Ok::<_, Infallible>(self.find(name).cloned());
            let Ok(answer) = ndnseal_security::answer(interest, find);
            return answer;
        };
        let answer = match self.verb(interest)? {
            PART => self.hold_part(interest, parameters, now)?,
            JOIN => {
                let request = self.join(parameters)?;
                large::link(interest, &self.reply(&request, now)?.enclosure)
            }
            _ => match self.reply(interest, now)? {
                reply if reply.packet.wire().len() <= MAX_PACKET_LEN => reply.packet,
                reply => large::link(interest, &reply.enclosure),
            },
        };
        (answer.wire().len() <= MAX_PACKET_LEN).then_some(answer)
    }

    /// The next thing that has happened.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn verb<'a>(&self, interest: &'a Interest) -> Option<Component<'a>> {
        interest.name().after(&self.identity().with(CA))?.next()
    }

    fn find(&self, name: &Name) -> Option<&Data> {
        if !name.starts_with(&self.identity().with(CA)) {
            return self.issued.find(name);
        }
        let published = self.published.iter().rfind(|packet| packet.name().starts_with(name));
        let enclosed = || self.replies.find(|reply| reply.enclosure.name() == name);
        published.or_else(|| enclosed().map(|reply| &reply.enclosure))
    }

    /// The answer to PROBE: an unused name for clients that take a suggestion as it is, and the
    /// authority's own identity for those that want their chosen name to be under a suggestion.
    fn suggest_names(&self) -> Result<Vec<u8>, Refusal> {
        let label = format!("{:016x}", u64::from_be_bytes(crate::random()?));
        let mut reply = Vec::new();
        for name in [&self.identity().with(Component::generic(label.as_bytes())), self.identity()] {
            put_name(&mut reply, typ::PROBE_RESPONSE, name);
        }
        Ok(reply)
    }

    fn hold_part(&mut self, interest: &Interest, part: &[u8], now: Timestamp) -> Option<Data> {
        if part.len() > PART_LEN || !self.uploads.take(now) {
            return None;
        }
        self.parts.push((blake3::hash(part), part.into()), now.plus(MEMORY));
        Some(Data::builder(interest.name().clone()).digest())
    }

    fn join(&self, digests: &[u8]) -> Option<Interest> {
        let (digests, []) = digests.as_chunks::<32>() else { return None };
        if digests.len() > MAX_PARTS {
            return None;
        }
        let mut wire = Vec::new();
        for digest in digests {
            let (_, part) = self.parts.find(|(held, _)| held.as_bytes() == digest)?;
            wire.extend_from_slice(part);
        }
        Interest::decode(wire.into()).ok()
    }

    /// A request that comes again gets the same reply and changes nothing: its name covers all of it.
    fn reply(&mut self, request: &Interest, now: Timestamp) -> Option<Reply> {
        let parameters = request.parameters().ok()??;
        if let Some(reply) = self.replies.find(|reply| reply.packet.name() == request.name()) {
            return Some(reply.clone());
        }
        if request.name().value().len() > MAX_PACKET_LEN {
            return None;
        }
        let outcome = match self.verb(request)? {
            NEW if self.strangers.take(now) => self.admit(request, parameters, now),
            CHALLENGE => self.challenge(request, parameters, now)?,
            PROBE if self.strangers.take(now) => self.suggest_names(),
            _ => return None,
        };
        let content = outcome.unwrap_or_else(|refusal| refusal.encode());
        let unsigned = Data::builder(request.name().clone()).freshness(REPLY_FRESHNESS);
        let signed = self.signer.sign_packet(unsigned.content(&content));
        let packet = signed.inspect_err(|error| tracing::warn!("cannot answer: {error}")).ok()?;
        let reply = Reply { enclosure: large::enclose(self.identity(), &packet), packet };
        self.replies.push(reply.clone(), now.plus(MEMORY));
        Some(reply)
    }
}

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Authority").field("identity", self.identity()).finish_non_exhaustive()
    }
}

impl Refusal {
    /// A reason may quote a name that the requester chose, of any length.
    const MAX_REASON_LEN: usize = 600;

    fn new(code: u64, reason: impl fmt::Display) -> Self {
        Self { code, reason: reason.to_string().chars().take(Self::MAX_REASON_LEN).collect() }
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        tlv::put_integer(&mut out, typ::ERROR_CODE, self.code);
        tlv::put(&mut out, typ::ERROR_INFO, self.reason.as_bytes());
        out
    }
}

impl From<DecodeError> for Refusal {
    fn from(error: DecodeError) -> Self {
        Self::new(code::BAD_FORMAT, format_args!("the request is malformed: {error}"))
    }
}

impl From<ndnseal_security::Error> for Refusal {
    fn from(error: ndnseal_security::Error) -> Self {
        Self::new(code::INVALID_PARAMETER, error)
    }
}
