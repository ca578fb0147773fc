//! The encrypted channel of one request.

use aes_gcm::{AeadInOut, Aes128Gcm, Aes256Gcm, KeyInit};
use ndnseal_packet::{DecodeError, Name, tlv};
use p256::ecdh::SharedSecret;
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::challenge::Nonce;
use crate::suite::Secret;
use crate::wire::{Message, typ};
use crate::{RequestId, Suite};

const REQUESTER_KEY: &str = "ndnseal 1 enrolment requester key";
const AUTHORITY_KEY: &str = "ndnseal 1 enrolment authority key";
const POSSESSION: &str = "ndnseal 1 enrolment possession";

const SEALED: [u32; 3] =
    [typ::INITIALIZATION_VECTOR, typ::AUTHENTICATION_TAG, typ::ENCRYPTED_PAYLOAD];

/// All that both ends know once NEW has been answered.
pub(crate) struct Agreement<'a> {
    pub(crate) suite: Suite,
    pub(crate) secret: Secret,
    pub(crate) salt: [u8; 32],
    pub(crate) id: RequestId,
    /// What was encrypted to the recipient key that is being enrolled, or zeros.
    pub(crate) recipient_secret: Secret,
    /// The name of the NEW Interest, whose digest covers the whole request.
    pub(crate) request: &'a Name,
}

#[derive(Clone, Copy)]
pub(crate) enum Side {
    Requester,
    Authority,
}

pub(crate) struct Session {
    pub(crate) id: RequestId,
    pub(crate) suite: Suite,
    sending: Cipher,
    receiving: Cipher,
    /// In the post-quantum suite, what ties a proof of possession to this session.
    binding: Option<Secret>,
    next: Iv,
    /// The least that the peer may use next, once it has sent something.
    expected: Option<Iv>,
}

#[derive(Clone, Copy)]
struct Iv {
    random: [u8; 8],
    /// 32 bits on the wire. It is wider here so that it cannot wrap.
    counter: u64,
}

enum Cipher {
    Standard(Box<Aes128Gcm>),
    PostQuantum(Box<Aes256Gcm>),
}

impl Session {
    pub(crate) fn new(agreed: &Agreement, side: Side) -> Result<Self, ndnseal_security::Error> {
        let (sending, receiving) = match side {
            Side::Requester => (REQUESTER_KEY, AUTHORITY_KEY),
            Side::Authority => (AUTHORITY_KEY, REQUESTER_KEY),
        };
        Ok(Self {
            id: agreed.id,
            suite: agreed.suite,
            sending: agreed.cipher(sending),
            receiving: agreed.cipher(receiving),
            binding: (agreed.suite == Suite::PostQuantum).then(|| agreed.derive(POSSESSION)),
            next: Iv { random: crate::random()?, counter: 0 },
            expected: None,
        })
    }

    /// What the old key signs to prove possession.
    pub(crate) fn to_prove(&self, nonce: &Nonce) -> Vec<u8> {
        match &self.binding {
            Some(binding) => {
                [POSSESSION.as_bytes(), blake3::keyed_hash(binding, nonce).as_bytes()].concat()
            }
            None => nonce.into(),
        }
    }

    pub(crate) fn seal(&mut self, plaintext: &[u8]) -> Vec<u8> {
        let counter = u32::try_from(self.next.counter).expect("a request has few messages");
        let mut iv = [0; 12];
        iv[..8].copy_from_slice(&self.next.random);
        iv[8..].copy_from_slice(&counter.to_be_bytes());
        self.next = self.next.after(plaintext);

        let mut payload = plaintext.to_vec();
        let buffer = (&mut payload[..]).into();
        let tag = match &self.sending {
            Cipher::Standard(key) => key.encrypt_inout_detached(&iv.into(), &self.id.0, buffer),
            Cipher::PostQuantum(key) => key.encrypt_inout_detached(&iv.into(), &self.id.0, buffer),
        };
        let mut sealed = Vec::new();
        tlv::put(&mut sealed, typ::INITIALIZATION_VECTOR, &iv);
        tlv::put(
            &mut sealed,
            typ::AUTHENTICATION_TAG,
            &tag.expect("a message is far below 64 GiB"),
        );
        tlv::put(&mut sealed, typ::ENCRYPTED_PAYLOAD, &payload);
        sealed
    }

    /// Decrypts the peer's next message. A replayed one is refused, and so is one of our own.
    pub(crate) fn open(&mut self, sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>, DecodeError> {
        let message = Message::parse(sealed, &SEALED)?;
        let wire_iv: [u8; 12] = message.array(typ::INITIALIZATION_VECTOR)?;
        let [random @ .., a, b, c, d] = wire_iv;
        let iv = Iv { random, counter: u32::from_be_bytes([a, b, c, d]).into() };
        let follows = |least: Iv| iv.random == least.random && iv.counter >= least.counter;
        if iv.random == self.next.random || !self.expected.is_none_or(follows) {
            return Err(DecodeError::Invalid(typ::INITIALIZATION_VECTOR));
        }

        let tag = message.array::<16>(typ::AUTHENTICATION_TAG)?.into();
        let mut plaintext = Zeroizing::new(message.bytes(typ::ENCRYPTED_PAYLOAD)?.to_vec());
        let buffer = (&mut plaintext[..]).into();
        let nonce = wire_iv.into();
        let outcome = match &self.receiving {
            Cipher::Standard(key) => key.decrypt_inout_detached(&nonce, &self.id.0, buffer, &tag),
            Cipher::PostQuantum(key) => {
                key.decrypt_inout_detached(&nonce, &self.id.0, buffer, &tag)
            }
        };
        outcome.map_err(|_| DecodeError::Invalid(typ::AUTHENTICATION_TAG))?;
        self.expected = Some(iv.after(&plaintext));
        Ok(plaintext)
    }
}

impl Iv {
    fn after(self, message: &[u8]) -> Self {
        Self { counter: self.counter + message.len().div_ceil(16).max(1) as u64, ..self }
    }
}

impl Agreement<'_> {
    /// The standard has one key for both directions, so only our suite looks at `direction`.
    fn cipher(&self, direction: &str) -> Cipher {
        match self.suite {
            Suite::PostQuantum => {
                Cipher::PostQuantum(Box::new(Aes256Gcm::new((&*self.derive(direction)).into())))
            }
            Suite::Standard => {
                let mut key = Zeroizing::new([0; 16]);
                let secret = SharedSecret::from(p256::FieldBytes::from(*self.secret));
                let hkdf = secret.extract::<Sha256>(Some(&self.salt));
                hkdf.expand(&self.id.0, &mut *key).expect("HKDF gives up to 8,160 bytes");
                Cipher::Standard(Box::new(Aes128Gcm::new((&*key).into())))
            }
        }
    }

    fn derive(&self, context: &str) -> Secret {
        let mut hasher = Zeroizing::new(blake3::Hasher::new_derive_key(context));
        hasher.update(&*self.secret);
        hasher.update(&*self.recipient_secret);
        hasher.update(&self.salt);
        hasher.update(&self.id.0);
        hasher.update(self.request.value());
        Secret::new(hasher.finalize().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn session(suite: Suite, side: Side, request: &str) -> Session {
        let agreed = Agreement {
            suite,
            secret: Secret::new([1; 32]),
            salt: [2; 32],
            id: RequestId([3; 8]),
            recipient_secret: Secret::default(),
            request: &request.parse().unwrap(),
        };
        Session::new(&agreed, side).unwrap()
    }

    #[test]
    fn a_message_opens_once_unaltered_and_only_at_the_other_end() {
        for &suite in Suite::ALL {
            let mut requester = session(suite, Side::Requester, "/a");
            let mut authority = session(suite, Side::Authority, "/a");
            for plaintext in [&b""[..], b"short", &[7; 33]] {
                let sealed = requester.seal(plaintext);
                for at in 0..sealed.len() {
                    let mut altered = sealed.clone();
                    altered[at] ^= 1;
                    assert!(authority.open(&altered).is_err());
                }
                assert!(requester.open(&sealed).is_err());
                assert_eq!(**authority.open(&sealed).unwrap(), *plaintext);
                assert!(authority.open(&sealed).is_err());
            }
        }
    }

    #[test]
    fn the_post_quantum_keys_are_derived_as_documented() {
        let material = [&[1; 32][..], &[0; 32], &[2; 32], &[3; 8], b"\x08\x01a"].concat();
        let key = blake3::derive_key("ndnseal 1 enrolment requester key", &material);
        let sealed = session(Suite::PostQuantum, Side::Requester, "/a").seal(b"text");
        let message = Message::parse(&sealed, &SEALED).unwrap();
        let iv = message.array::<12>(typ::INITIALIZATION_VECTOR).unwrap().into();
        let mut expected = *b"text";
        let cipher = Aes256Gcm::new(&key.into());
        let tag = cipher.encrypt_inout_detached(&iv, &[3; 8], (&mut expected[..]).into()).unwrap();
        assert_eq!(message.bytes(typ::AUTHENTICATION_TAG), Ok(&tag[..]));
    }

    #[test]
    fn a_post_quantum_proof_holds_for_one_session() {
        let to_prove =
            |side, request| session(Suite::PostQuantum, side, request).to_prove(&[0; 16]);
        assert_eq!(to_prove(Side::Requester, "/a"), to_prove(Side::Authority, "/a"));
        assert_ne!(to_prove(Side::Requester, "/a"), to_prove(Side::Authority, "/b"));
    }
}
