//! Encrypted publications: one fresh content key, wrapped for each recipient.

use alloc::format;
use alloc::vec::Vec;
use core::fmt;

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::keys::random;
use crate::manifest::{Encryption, TAG_LEN, WrappedKey};
use crate::{Certificate, Error, PrivateKey, Timestamp, VerifiedManifest, VerifiedSegment};

const COMMITMENT: &str = "ndnseal 1 content key commitment";
const SEGMENT_KEYS: &str = "ndnseal 1 segment keys";
const KEY_WRAP: &str = "ndnseal 1 key wrap";

/// Their wrapped keys take 36 kB, which leaves a manifest room for any signature and cap.
const MAX_RECIPIENTS: usize = 32;

type Key = Zeroizing<[u8; 32]>;

/// The key of one version of one publication. It is never printed, and is wiped on drop.
#[derive(Clone)]
pub struct ContentKey {
    segment_keys: Key,
}

impl ContentKey {
    /// The bytes that encryption adds to each segment.
    pub const TAG_LEN: usize = TAG_LEN;

    pub(crate) fn generate(
        recipients: &[Certificate],
        now: Timestamp,
    ) -> Result<(Self, Encryption), Error> {
        if recipients.len() > MAX_RECIPIENTS {
            return Err(Error::Unsupported(format!(
                "a publication has at most {MAX_RECIPIENTS} recipients; publish it in groups"
            )));
        }
        let key: Key = random()?;
        let wrap = |recipient: &Certificate| -> Result<WrappedKey, Error> {
            recipient.check_validity(now)?;
            let (ciphertext, secret) = recipient.public_key().encapsulate()?;
            let mut wrapped = [&key[..], &[0; TAG_LEN]].concat();
            seal(&derive(KEY_WRAP, &secret), &mut wrapped);
            Ok([ciphertext, wrapped].concat())
        };
        let keys = recipients.iter().map(wrap).collect::<Result<_, _>>()?;
        Ok((Self::from_secret(&key), Encryption { commitment: *derive(COMMITMENT, &key), keys }))
    }

    /// Recovers the content key of `manifest` with a recipient's private key.
    pub fn unwrap(manifest: &VerifiedManifest, recipient: &PrivateKey) -> Result<Self, Error> {
        let name = manifest.name().as_name();
        let public =
            || Error::Unsupported(format!("{name} is not encrypted; fetch it without a key"));
        let encryption = manifest.fields().encryption.as_ref().ok_or_else(public)?;
        // Wrapped keys name no recipient, so each is tried.
        let unwrap = |wrapped: &WrappedKey| {
            let (ciphertext, wrapped) = wrapped.split_last_chunk::<{ 32 + TAG_LEN }>()?;
            let mut key = Key::default();
            open(&derive(KEY_WRAP, &*recipient.decapsulate(ciphertext)?), wrapped, &mut *key)?;
            // The commitment keeps a publisher from giving recipients different keys.
            bool::from(derive(COMMITMENT, &key).ct_eq(&encryption.commitment))
                .then(|| Self::from_secret(&key))
        };
        encryption.keys.iter().find_map(unwrap).ok_or_else(|| Error::NotARecipient(name.clone()))
    }

    /// Encrypts segment `index` in place. Its last [`TAG_LEN`](Self::TAG_LEN) bytes get the tag.
    ///
    /// Each index has a key of its own and a fixed nonce: never let out two results for one index.
    ///
    /// # Panics
    ///
    /// If `segment` has no room for the tag.
    pub fn encrypt(&self, index: u64, segment: &mut [u8]) {
        seal(&self.segment_key(index), segment);
    }

    /// Appends the plaintext of `segment`, or nothing if the publisher did not encrypt it with this key.
    pub fn decrypt(&self, segment: &VerifiedSegment, out: &mut Vec<u8>) -> Result<(), Error> {
        let start = out.len();
        out.resize(start + segment.content().len().saturating_sub(TAG_LEN), 0);
        open(&self.segment_key(segment.index()), segment.content(), &mut out[start..]).ok_or_else(
            || {
                out.truncate(start);
                Error::Forged(segment.packet().name().clone())
            },
        )
    }

    fn from_secret(key: &Key) -> Self {
        Self { segment_keys: derive(SEGMENT_KEYS, key) }
    }

    fn segment_key(&self, index: u64) -> Key {
        Key::new(blake3::keyed_hash(&self.segment_keys, &index.to_be_bytes()).into())
    }
}

impl fmt::Debug for ContentKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ContentKey").finish_non_exhaustive()
    }
}

fn derive(context: &str, material: &[u8; 32]) -> Key {
    Key::new(blake3::derive_key(context, material))
}

fn seal(key: &Key, buffer: &mut [u8]) {
    let (text, tag) =
        buffer.split_last_chunk_mut::<TAG_LEN>().expect("the buffer has room for a tag");
    let sealed = Aes256Gcm::new((&**key).into()).encrypt_inout_detached(
        &Default::default(),
        &[],
        text.into(),
    );
    *tag = sealed.expect("a segment is far below GCM's limit").into();
}

fn open(key: &Key, sealed: &[u8], plaintext: &mut [u8]) -> Option<()> {
    let (ciphertext, tag) = sealed.split_last_chunk::<TAG_LEN>()?;
    let buffers = aes_gcm::aead::inout::InOutBuf::new(ciphertext, plaintext).ok()?;
    Aes256Gcm::new((&**key).into())
        .decrypt_inout_detached(&Default::default(), &[], buffers, tag.into())
        .ok()
}
