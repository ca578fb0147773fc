//! Signing keys that live outside the process.

use alloc::boxed::Box;
use alloc::string::ToString;
use alloc::vec::Vec;

use crate::{Error, PublicKey};

/// A signing key that a hardware token, an agent or a service holds.
///
/// [`PrivateKey::external`](crate::PrivateKey::external) makes of it a key that signs wherever any
/// other does. Each signature is verified before it is used.
///
/// ```
/// use std::time::{Duration, SystemTime};
///
/// use ndnseal_packet::Data;
/// use ndnseal_security::{Algorithm, ExternalKey, PrivateKey, PublicKey, Signer};
///
/// struct Token {
///     // A real one would hold a session with the device.
///     inside: PrivateKey,
/// }
///
/// impl ExternalKey for Token {
///     fn public_key(&self) -> PublicKey {
///         self.inside.public_key().clone()
///     }
///
///     fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>> {
///         Ok(self.inside.sign(message)?)
///     }
/// }
///
/// let key = PrivateKey::external(Token { inside: PrivateKey::generate(Algorithm::EcdsaP256)? });
/// let now = SystemTime::now().into();
/// let signer = Signer::self_signed(key, &"/lab".parse()?, now, Duration::from_secs(3600))?;
/// let packet = signer.sign_data(Data::builder("/lab/door".parse()?).content(b"open"), now)?;
/// signer.certificate().public_key().verify_packet(&packet)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait ExternalKey: Send + Sync {
    /// The public half, as from [`PublicKey::from_bytes`]. It is asked for once.
    fn public_key(&self) -> PublicKey;

    /// Signs all of `message`, which is not hashed yet. It may block, and be called from any thread.
    ///
    /// An ECDSA signature is in DER, with a high or a low s. ML-DSA's has an empty context.
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Box<dyn core::error::Error + Send + Sync>>;
}

/// The canonical form of `key`'s signature, provided that it is one that `public` accepts.
pub(super) fn checked_signature(
    key: &dyn ExternalKey,
    public: &PublicKey,
    message: &[u8],
) -> Result<Vec<u8>, Error> {
    let signature =
        key.sign(message).map_err(|error| Error::SigningFailed { reason: error.to_string() })?;
    if !public.verify(message, &signature) {
        return Err(Error::FaultySignature { algorithm: public.algorithm() });
    }
    Ok(public.canonical(signature))
}
