//! Encrypted publications: one fresh content key, wrapped for each recipient.
//!
//! Anyone can copy a ciphertext and its wrapped keys into a manifest of their own, so a manifest
//! carries a *binding*: a MAC under the content key of its prefix and its signer's public key.
//! Manifests from before bindings have none, and must open. So that a copier cannot pass a new
//! ciphertext off as one of those, a new key ends in a *mark*, which only its recipients see and
//! which tells them to require the binding.

use alloc::vec::Vec;
use core::fmt;

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
use ndnseal_packet::Name;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::keys::random;
use crate::manifest::{Encryption, TAG_LEN, WrappedKey};
use crate::{
    ArgumentError, Certificate, Error, Hash, PrivateKey, PublicKey, Timestamp, VerifiedManifest,
    VerifiedSegment,
};

const COMMITMENT: &str = "ndnseal 1 content key commitment";
const SEGMENT_KEYS: &str = "ndnseal 1 segment keys";
const KEY_WRAP: &str = "ndnseal 1 key wrap";
const KEY_MARK: &str = "ndnseal 1 content key mark";
const BINDING: &str = "ndnseal 1 content key binding";

/// The random bytes of a key: 192 bits, the strength of ML-KEM-768. The other 8 are its mark, which
/// one wholly random key in 2^64 has by chance.
const RANDOM_LEN: usize = 24;

/// Their wrapped keys take up to 38 kB, which leaves a manifest room for any signature and cap.
const MAX_RECIPIENTS: usize = 32;

type Key = Zeroizing<[u8; 32]>;

/// The key of one version of one publication. It is never printed, and is wiped on drop.
///
/// ```
/// use ndnseal_security::{Algorithm, ContentKey, Plan, PrivateKey, PublicationName, SignOptions, Tree};
#[doc = example_signer!()]
///
/// let ann = PrivateKey::generate(Algorithm::MlKem768)?;
/// let chain = signer.certify(&"/lab/ann".parse()?, ann.public_key(), now, DAY)?;
/// let mut options = SignOptions::default();
/// options.recipients.push(chain[0].clone());
///
/// let plan = Plan::new(PublicationName::new("/lab/note".parse()?, 1)?, 5, &signer, &options, now)?;
/// let mut ciphertext = [&b"hello"[..], &[0; ContentKey::TAG_LEN]].concat();
/// plan.content_key().expect("there is a recipient").encrypt(0, &mut ciphertext);
/// let mut leaves = Vec::new();
/// plan.segmentation().leaves(0, &ciphertext, &mut leaves);
/// let manifest = plan.sign(&Tree::new(options.scheme.tree_hash(), leaves))?;
///
/// let verified = trust.verify(&manifest, &[], &[], now)?;
/// let segment = verified.verifier().verify(manifest.segment(0, &ciphertext, &[]))?;
/// let mut plaintext = Vec::new();
/// ContentKey::unwrap(&verified, &ann)?.decrypt(&segment, &mut plaintext)?;
/// assert_eq!(plaintext, b"hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct ContentKey {
    segment_keys: Key,
    bound: bool,
}

impl ContentKey {
    /// The bytes that encryption adds to each segment.
    pub const TAG_LEN: usize = TAG_LEN;

    pub(crate) fn generate(
        prefix: &Name,
        signer: &PublicKey,
        recipients: &[Certificate],
        now: Timestamp,
    ) -> Result<(Self, Encryption), Error> {
        if recipients.len() > MAX_RECIPIENTS {
            return Err(ArgumentError::TooManyRecipients { limit: MAX_RECIPIENTS }.into());
        }
        let mut key: Key = random()?;
        let mark = mark(&key);
        key[RANDOM_LEN..].copy_from_slice(&mark[..32 - RANDOM_LEN]);
        let encryption = Encryption {
            commitment: *derive(COMMITMENT, &*key),
            keys: recipients
                .iter()
                .map(|recipient| wrap(&key, recipient, now))
                .collect::<Result<_, _>>()?,
            binding: Some(binding(&key, prefix, signer)),
        };
        Ok((Self { segment_keys: derive(SEGMENT_KEYS, &*key), bound: true }, encryption))
    }

    /// Recovers the content key of `manifest` with a recipient's private key.
    ///
    /// A key that was made for another name or signer is refused: [`Error::CopiedCiphertext`].
    pub fn unwrap(manifest: &VerifiedManifest, recipient: &PrivateKey) -> Result<Self, Error> {
        let name = manifest.name().as_name();
        let Some(encryption) = &manifest.fields().encryption else {
            return Err(ArgumentError::NotEncrypted { name: name.clone() }.into());
        };
        // Wrapped keys name no recipient, so each is tried. The commitment keeps a publisher from
        // giving recipients different keys.
        let key = encryption
            .keys
            .iter()
            .filter_map(|wrapped| unwrap(wrapped, recipient))
            .find(|key| derive(COMMITMENT, &**key).ct_eq(&encryption.commitment).into())
            .ok_or_else(|| Error::NotARecipient(name.clone()))?;

        let expected = binding(&key, manifest.name().prefix(), manifest.chain()[0].public_key());
        let bound = match &encryption.binding {
            Some(found) if bool::from(found.ct_eq(&expected)) => true,
            None if !is_marked(&key) => false,
            _ => return Err(Error::CopiedCiphertext { name: name.clone() }),
        };
        Ok(Self { segment_keys: derive(SEGMENT_KEYS, &*key), bound })
    }

    /// Whether the manifest's signer is known to have encrypted the content, and for this name.
    ///
    /// It is false for a publication from before bindings. Such a one is as secret and as whole as
    /// any, but its signer may have copied the ciphertext from another without being able to read it.
    pub fn is_bound(&self) -> bool {
        self.bound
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
        let key = self.segment_key(segment.index());
        if open(&key, segment.content(), &mut out[start..]).is_none() {
            out.truncate(start);
            return Err(Error::Forged(segment.to_packet().name().clone()));
        }
        Ok(())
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

fn wrap(key: &Key, recipient: &Certificate, now: Timestamp) -> Result<WrappedKey, Error> {
    recipient.check_validity(now)?;
    let (ciphertext, secret) = recipient.public_key().encapsulate()?;
    let mut wrapped = [&key[..], &[0; TAG_LEN]].concat();
    seal(&derive(KEY_WRAP, &*secret), &mut wrapped);
    Ok([ciphertext, wrapped].concat())
}

fn unwrap(wrapped: &WrappedKey, recipient: &PrivateKey) -> Option<Key> {
    let (ciphertext, sealed) = wrapped.split_last_chunk::<{ 32 + TAG_LEN }>()?;
    let secret = recipient.decapsulate(ciphertext)?;
    let mut key = Key::default();
    open(&derive(KEY_WRAP, &*secret), sealed, &mut *key)?;
    Some(key)
}

fn derive(context: &str, material: &[u8]) -> Key {
    Key::new(blake3::derive_key(context, material))
}

/// What a marked `key` goes on with after its random bytes.
fn mark(key: &Key) -> Key {
    derive(KEY_MARK, &key[..RANDOM_LEN])
}

fn is_marked(key: &Key) -> bool {
    key[RANDOM_LEN..].ct_eq(&mark(key)[..32 - RANDOM_LEN]).into()
}

/// The version is left out, so that the signer can sign the same ciphertext again, with a later
/// expiry say, though it does not keep the key. DER gives its own length, so the two parts are
/// told apart.
fn binding(key: &Key, prefix: &Name, signer: &PublicKey) -> Hash {
    let message = [&signer.to_spki()[..], prefix.value()].concat();
    blake3::keyed_hash(&derive(BINDING, &**key), &message).into()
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
