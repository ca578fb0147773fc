//! NDNCERT: each end against a peer that holds the session's key and says anything.

pub(crate) mod authority;
pub(crate) mod requester;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aes_gcm::{AeadInOut, Aes128Gcm, KeyInit};
use ndnseal_packet::tlv::{self, Reader};
use ndnseal_security::Timestamp;
use sha2::Sha256;

/// P-256's generator. As a public key, it makes the shared secret the other side's x.
const GENERATOR: &[u8; 65] = b"\x04\
    \x6b\x17\xd1\xf2\xe1\x2c\x42\x47\xf8\xbc\xe6\xe5\x63\xa4\x40\xf2\
    \x77\x03\x7d\x81\x2d\xeb\x33\xa0\xf4\xa1\x39\x45\xd8\x98\xc2\x96\
    \x4f\xe3\x42\xe2\xfe\x1a\x7f\x9b\x8e\xe7\xeb\x4a\x7c\x0f\x9e\x16\
    \x2b\xce\x33\x57\x6b\x31\x5e\xce\xcb\xb6\x40\x68\x37\xbf\x51\xf5";

/// The standard suite's channel, written apart from the crate's own.
struct Channel {
    cipher: Aes128Gcm,
    id: Vec<u8>,
    sent: u32,
}

impl Channel {
    fn new(their_point: &[u8], salt: &[u8], id: &[u8]) -> Self {
        let mut key = [0; 16];
        hkdf::Hkdf::<Sha256>::new(Some(salt), &their_point[1..33]).expand(id, &mut key).unwrap();
        Self { cipher: Aes128Gcm::new(&key.into()), id: id.into(), sent: 0 }
    }

    fn seal(&mut self, plaintext: &[u8]) -> Vec<u8> {
        self.sent += 1;
        let mut iv = [9; 12];
        iv[8..].copy_from_slice(&(self.sent << 16).to_be_bytes());
        let mut payload = plaintext.to_vec();
        let buffer = (&mut payload[..]).into();
        let tag = self.cipher.encrypt_inout_detached(&iv.into(), &self.id, buffer).unwrap();
        elements(&[(157, &iv), (175, &tag), (159, &payload)])
    }

    fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let mut plaintext = find(sealed, 159)?.to_vec();
        let iv = find(sealed, 157)?.try_into().ok()?;
        let tag = find(sealed, 175)?.try_into().ok()?;
        self.cipher.decrypt_inout_detached(iv, &self.id, (&mut plaintext[..]).into(), tag).ok()?;
        Some(plaintext)
    }
}

fn elements(parts: &[(u32, &[u8])]) -> Vec<u8> {
    let mut out = Vec::new();
    for (typ, value) in parts {
        tlv::put(&mut out, *typ, value);
    }
    out
}

fn find(message: &[u8], typ: u32) -> Option<&[u8]> {
    let mut reader = Reader::new(message);
    let mut elements = std::iter::from_fn(|| reader.element().ok());
    elements.find(|element| element.typ == typ).map(|element| element.value)
}

fn system_time(time: Timestamp) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(time.unix())
}
