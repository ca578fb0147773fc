//! The two suites, and the key exchange of each.

use std::fmt;

use getrandom::SysRng;
use getrandom::rand_core::UnwrapErr;
use ndnseal_packet::{DecodeError, tlv};
use p256::ecdh::EphemeralSecret;
use p256::elliptic_curve::sec1::ToSec1Point;
use x_wing::{Decapsulate, Decapsulator, Encapsulate, Generate, KeyExport};
use zeroize::Zeroizing;

use crate::wire::{Message, typ};

pub(crate) type Secret = Zeroizing<[u8; 32]>;

/// The algorithms that protect a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Suite {
    /// X-Wing, BLAKE3's key derivation and AES-256-GCM. Only ndnseal speaks it.
    PostQuantum,
    /// ECDH on P-256, HKDF-SHA256 and AES-128-GCM, as NDNCERT 0.3 has it.
    Standard,
}

impl Suite {
    /// Every suite, the preferred one first.
    pub const ALL: &[Self] = &[Self::PostQuantum, Self::Standard];

    /// The name on the wire and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::PostQuantum => "post-quantum",
            Self::Standard => "standard",
        }
    }

    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        Self::ALL.iter().copied().find(|suite| suite.name().as_bytes() == name)
    }

    /// The suites that a profile or a reply announces. Other software announces none.
    pub(crate) fn announced(message: &Message) -> Vec<Self> {
        match message.all(typ::SUITE).next() {
            Some(_) => message.all(typ::SUITE).filter_map(Self::named).collect(),
            None => vec![Self::Standard],
        }
    }

    pub(crate) fn announce(suites: &[Self], out: &mut Vec<u8>) {
        for suite in suites {
            tlv::put(out, typ::SUITE, suite.name().as_bytes());
        }
    }

    /// The suite of the offer in a NEW request.
    pub(crate) fn offered(request: &Message) -> Result<Self, DecodeError> {
        match (request.optional(typ::KEM_PUBLIC_KEY)?, request.optional(typ::ECDH_PUB)?) {
            (Some(_), Some(_)) => Err(DecodeError::Unexpected(typ::ECDH_PUB)),
            (Some(_), None) => Ok(Self::PostQuantum),
            (None, _) => Ok(Self::Standard),
        }
    }

    /// The authority's half of the exchange: appends its answer to the offer in `request`.
    pub(crate) fn accept(
        self,
        request: &Message,
        out: &mut Vec<u8>,
    ) -> Result<Secret, DecodeError> {
        match self {
            Self::PostQuantum => {
                let key = x_wing::EncapsulationKey::try_from(request.bytes(typ::KEM_PUBLIC_KEY)?);
                let key = key.map_err(|_| DecodeError::Invalid(typ::KEM_PUBLIC_KEY))?;
                let (ciphertext, secret) = key.encapsulate_with_rng(&mut generator());
                tlv::put(out, typ::KEM_CIPHERTEXT, &ciphertext);
                Ok(Secret::new(secret.into()))
            }
            // Diffie-Hellman is the same from both sides.
            Self::Standard => Offer::new(self, out).finish(request),
        }
    }
}

impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The requester's half of the exchange: a key that serves one request.
pub(crate) enum Offer {
    PostQuantum(Box<x_wing::DecapsulationKey>),
    Standard(EphemeralSecret),
}

impl Offer {
    /// Makes the key, and appends its public half.
    pub(crate) fn new(suite: Suite, out: &mut Vec<u8>) -> Self {
        match suite {
            Suite::PostQuantum => {
                let key = x_wing::DecapsulationKey::generate_from_rng(&mut generator());
                tlv::put(out, typ::KEM_PUBLIC_KEY, &key.encapsulation_key().to_bytes());
                Self::PostQuantum(Box::new(key))
            }
            Suite::Standard => {
                let key = EphemeralSecret::generate_from_rng(&mut generator());
                tlv::put(out, typ::ECDH_PUB, key.public_key().to_sec1_point(false).as_bytes());
                Self::Standard(key)
            }
        }
    }

    /// The secret shared with the sender of `answer`.
    pub(crate) fn finish(&self, answer: &Message) -> Result<Secret, DecodeError> {
        match self {
            Self::PostQuantum(key) => {
                let ciphertext = x_wing::Ciphertext::try_from(answer.bytes(typ::KEM_CIPHERTEXT)?);
                let ciphertext =
                    ciphertext.map_err(|_| DecodeError::Invalid(typ::KEM_CIPHERTEXT))?;
                Ok(Secret::new(key.decapsulate(&ciphertext).into()))
            }
            Self::Standard(key) => {
                let point = p256::PublicKey::from_sec1_bytes(answer.bytes(typ::ECDH_PUB)?);
                let point = point.map_err(|_| DecodeError::Invalid(typ::ECDH_PUB))?;
                Ok(Secret::new((*key.diffie_hellman(&point).raw_secret_bytes()).into()))
            }
        }
    }
}

/// Encapsulation takes only a generator that cannot fail. Each caller has just drawn from this one.
fn generator() -> UnwrapErr<SysRng> {
    UnwrapErr(SysRng)
}
