//! Digests and shared keys, for single packets. A [`Trust`](crate::Trust) accepts neither.

use alloc::vec::Vec;
use core::convert::Infallible;
use core::fmt;

use hmac::{Hmac, KeyInit, Mac};
use ndnseal_packet::{Data, DataBuilder, Name, SignatureInfo};
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::Error;

// SignatureTypes.
const HMAC_SHA256: u64 = 4;
const DIGEST_BLAKE3: u64 = 6;
const KEYED_BLAKE3: u64 = 7;

/// A plain digest in place of a signature. It detects damage, and anyone can make one.
///
/// ```
/// use ndnseal_packet::Data;
/// use ndnseal_security::Digest;
///
/// let packet = Digest::Blake3.sign(Data::builder("/lab/door".parse()?).content(b"open"));
/// Digest::Blake3.check(&packet)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Digest {
    /// DigestSha256, SignatureType 0.
    Sha256,
    /// BLAKE3, SignatureType 6.
    Blake3,
}

impl Digest {
    /// Finishes `packet` with this digest.
    pub fn sign(self, packet: DataBuilder<'_>) -> Data {
        sign(packet, &self.info(), |signed| self.hash(signed))
    }

    /// Checks that `packet` carries this digest of itself.
    pub fn check(self, packet: &Data) -> Result<(), Error> {
        check(packet, &self.info(), self.hash(packet.signed_portion()))
    }

    fn info(self) -> SignatureInfo {
        let signature_type = match self {
            Self::Sha256 => SignatureInfo::DIGEST_SHA256,
            Self::Blake3 => DIGEST_BLAKE3,
        };
        SignatureInfo::new(signature_type, None)
    }

    fn hash(self, bytes: &[u8]) -> [u8; 32] {
        match self {
            Self::Sha256 => Sha256::digest(bytes).into(),
            Self::Blake3 => blake3::hash(bytes).into(),
        }
    }
}

/// A named secret that both ends hold. It is never printed, and is wiped on drop.
///
/// ```
/// use ndnseal_packet::Data;
/// use ndnseal_security::SharedKey;
///
/// let key = SharedKey::hmac_sha256("/lab/door-key".parse()?, b"a secret that both ends hold");
/// let packet = key.sign(Data::builder("/lab/door".parse()?).content(b"open"));
/// key.verify(&packet)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SharedKey {
    info: SignatureInfo,
    secret: SharedSecret,
}

enum SharedSecret {
    HmacSha256(Zeroizing<Vec<u8>>),
    Blake3(Zeroizing<[u8; 32]>),
}

impl SharedKey {
    /// A key for HMAC-SHA-256, SignatureType 4.
    pub fn hmac_sha256(name: Name, secret: &[u8]) -> Self {
        Self {
            info: SignatureInfo::new(HMAC_SHA256, Some(name)),
            secret: SharedSecret::HmacSha256(secret.to_vec().into()),
        }
    }

    /// A key for keyed BLAKE3, SignatureType 7.
    pub fn keyed_blake3(name: Name, secret: &[u8; 32]) -> Self {
        Self {
            info: SignatureInfo::new(KEYED_BLAKE3, Some(name)),
            secret: SharedSecret::Blake3((*secret).into()),
        }
    }

    /// Finishes `packet` with this key's tag.
    pub fn sign(&self, packet: DataBuilder<'_>) -> Data {
        sign(packet, &self.info, |signed| self.tag(signed))
    }

    /// Checks that `packet` names this key and carries its tag.
    pub fn verify(&self, packet: &Data) -> Result<(), Error> {
        check(packet, &self.info, self.tag(packet.signed_portion()))
    }

    fn tag(&self, bytes: &[u8]) -> [u8; 32] {
        match &self.secret {
            SharedSecret::HmacSha256(key) => {
                let mac =
                    Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
                mac.chain_update(bytes).finalize().into_bytes().into()
            }
            SharedSecret::Blake3(key) => blake3::keyed_hash(key, bytes).into(),
        }
    }
}

impl fmt::Debug for SharedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedKey").field(&self.info.key_locator).finish_non_exhaustive()
    }
}

fn sign(
    packet: DataBuilder<'_>,
    info: &SignatureInfo,
    tag: impl FnOnce(&[u8]) -> [u8; 32],
) -> Data {
    let Ok(packet) = packet.sign(info, |signed| Ok::<_, Infallible>(tag(signed).into()));
    packet
}

fn check(packet: &Data, expected: &SignatureInfo, tag: [u8; 32]) -> Result<(), Error> {
    let labelled = packet.signature_info().is_ok_and(|info| {
        info.signature_type == expected.signature_type && info.key_locator == expected.key_locator
    });
    let intact =
        labelled && packet.is_wholly_signed() && bool::from(tag.ct_eq(packet.signature_value()));
    if intact { Ok(()) } else { Err(Error::Forged(packet.name().clone())) }
}
