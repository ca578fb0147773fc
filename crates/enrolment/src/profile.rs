//! An authority's signed profile: writing it, finding it and checking it.

use std::time::Duration;

use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Bytes, Data, DecodeError, Interest, MAX_PACKET_LEN, Name, types};
use ndnseal_security::{Certificate, Signer, Timestamp};

use crate::wire::large::Download;
use crate::wire::{INFO, METADATA, Message, put_name, service, typ};
use crate::{Error, Policy, Suite};

const FIELDS: [u32; 6] = [
    typ::CA_PREFIX,
    typ::CA_INFO,
    typ::PARAMETER_KEY,
    typ::MAX_VALIDITY_PERIOD,
    typ::CA_CERTIFICATE,
    typ::SUITE,
];

/// Short, so that the profile of a restarted authority is found at once.
const METADATA_FRESHNESS: Duration = Duration::from_millis(10);
const PROFILE_FRESHNESS: Duration = Duration::from_secs(3600);

/// What an authority offers, verified under the certificate that the requester holds for it.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The certificate that the requester holds, and its issuers.
    pub(crate) chain: Vec<Certificate>,
    /// The one in the profile: of the same key, but perhaps renewed.
    pub(crate) current: Certificate,
    suites: Vec<Suite>,
    max_validity: Duration,
}

impl Profile {
    /// The authority's identity.
    pub fn identity(&self) -> &Name {
        self.chain[0].identity()
    }

    /// The longest that it certifies a key for.
    pub fn max_validity(&self) -> Duration {
        self.max_validity
    }

    /// The suite that a request would use: `wanted`, or else the best that is offered.
    pub fn choose(&self, wanted: Option<Suite>) -> Result<Suite, Error> {
        let best = Suite::ALL.iter().copied().find(|suite| self.suites.contains(suite));
        let suite = wanted.or(best).unwrap_or(Suite::PostQuantum);
        if !self.suites.contains(&suite) {
            return Err(Error::NoSuchSuite { authority: self.identity().clone(), suite });
        }
        Ok(suite)
    }

    /// Refuses a packet that the authority's key did not sign.
    pub(crate) fn check_signed(&self, packet: &Data) -> Result<(), Error> {
        check_signed(&self.chain[0], packet)
    }

    fn verify(packet: &Data, chain: &[Certificate]) -> Result<Self, Error> {
        check_signed(&chain[0], packet)?;
        let message = Message::parse(packet.content(), &FIELDS)?;
        if message.name(typ::CA_PREFIX)? != *chain[0].identity() {
            return Err(DecodeError::Invalid(typ::CA_PREFIX).into());
        }
        let current = message.certificate(typ::CA_CERTIFICATE)?;
        if current.public_key() != chain[0].public_key() {
            return Err(Error::NotTheAuthority { name: packet.name().clone() });
        }
        Ok(Self {
            chain: chain.into(),
            current,
            suites: Suite::announced(&message),
            max_validity: Duration::from_secs(message.integer(typ::MAX_VALIDITY_PERIOD)?),
        })
    }
}

fn check_signed(authority: &Certificate, packet: &Data) -> Result<(), Error> {
    let outcome = authority.public_key().verify_packet(packet);
    outcome.map_err(|_| Error::NotTheAuthority { name: packet.name().clone() })
}

/// Finds and verifies a [`Profile`]. Send its [`interest`](Self::interest) and give it the answer,
/// until it has the profile. [`Authority`](crate::Authority) has an example.
#[derive(Debug)]
pub struct Discovery {
    chain: Vec<Certificate>,
    /// `None` until the newest version is known.
    download: Option<Download>,
}

impl Discovery {
    /// Looks for the authority whose certificate comes first in `chain`, before its issuers.
    pub fn new(chain: &[Certificate], now: Timestamp) -> Result<Self, Error> {
        let own = chain.first().ok_or(Error::NothingGiven { what: "certificate" })?;
        own.check_validity(now)?;
        Ok(Self { chain: chain.into(), download: None })
    }

    /// What to send now.
    pub fn interest(&self) -> Interest {
        match &self.download {
            Some(download) => download.interest(),
            None => {
                let name = service(self.chain[0].identity(), INFO).with(METADATA);
                Interest::builder(name).can_be_prefix().must_be_fresh().build()
            }
        }
    }

    /// Takes the answer to the last Interest.
    pub fn handle(&mut self, data: &Data) -> Result<Option<Profile>, Error> {
        if let Some(download) = &mut self.download {
            let whole = download.handle(data)?;
            return whole.map(|packet| Profile::verify(&packet, &self.chain)).transpose();
        }
        // The version is only a hint: it is the profile that is verified.
        let versioned = Reader::new(data.content()).expect(types::NAME)?.value;
        let versioned = Name::from_value(Bytes::copy_from_slice(versioned))?;
        if !versioned.starts_with(&service(self.chain[0].identity(), INFO)) {
            return Err(DecodeError::Invalid(types::NAME).into());
        }
        self.download = Some(Download::new(versioned.with_segment(0))?);
        Ok(None)
    }
}

/// The packet that names the profile's version, and the profile.
pub(crate) fn publish(
    signer: &Signer,
    policy: &Policy,
    now: Timestamp,
) -> Result<[Data; 2], Error> {
    let identity = signer.certificate().identity();
    let mut content = Vec::new();
    put_name(&mut content, typ::CA_PREFIX, identity);
    tlv::put(&mut content, typ::CA_INFO, b"ndnseal");
    tlv::put_integer(&mut content, typ::MAX_VALIDITY_PERIOD, policy.max_validity.as_secs());
    tlv::put(&mut content, typ::CA_CERTIFICATE, signer.certificate().packet().wire());
    Suite::announce(&policy.suites, &mut content);

    // The milliseconds come from the content, so that two starts in one second differ in caches.
    let [a, b, ..] = *blake3::hash(&content).as_bytes();
    let version = now.unix() * 1000 + u64::from(u16::from_be_bytes([a, b])) % 1000;
    let versioned = service(identity, INFO).with_version(version);
    let profile = Data::builder(versioned.with_segment(0)).freshness(PROFILE_FRESHNESS);
    let profile = signer.sign_packet(profile.final_segment(0).content(&content))?;

    let mut pointer = Vec::new();
    tlv::put(&mut pointer, types::NAME, versioned.value());
    let name = service(identity, INFO).with(METADATA).with_version(version).with_segment(0);
    let unsigned = Data::builder(name).freshness(METADATA_FRESHNESS).content(&pointer);
    let signed = signer.sign_packet(unsigned.clone())?;
    let metadata = if signed.wire().len() <= MAX_PACKET_LEN { signed } else { unsigned.digest() };
    Ok([metadata, profile])
}
