//! Private keys as other software stores them, with the names and certificates that come along.

use alloc::vec::Vec;
use core::time::Duration;

use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Bytes, Data, DecodeError, Name, types};
use zeroize::Zeroizing;

use super::armor::{Block, Text};
use super::foreign::{self, Format};
use super::{key_file, key_name_of};
use crate::{Certificate, Error, FileError, PrivateKey, Signer, Timestamp};

/// The TLV type of a SafeBag's key, which is PKCS#8's EncryptedPrivateKeyInfo.
const ENCRYPTED_KEY: u32 = 129;

/// A private key out of another program's file, with its name and certificate if it had them.
///
/// ```
/// use ndnseal_security::{Algorithm, ImportedKey, Signer};
///
/// // What `ndnsec export` wrote.
/// let file = include_bytes!("../../tests/foreign/ndnsec.safebag");
/// let imported = ImportedKey::read(file, Some(b"sesame"))?;
///
/// let signer = Signer::new(imported.key().clone(), imported.chain().into())?;
/// assert_eq!(signer.key().algorithm(), Algorithm::EcdsaP256);
/// assert_eq!(signer.certificate().identity().to_string(), "/ndn/edu/site/carol");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct ImportedKey {
    key: PrivateKey,
    /// The name in an ndnd key, which comes without a certificate.
    stored_name: Option<Name>,
    chain: Vec<Certificate>,
}

impl ImportedKey {
    /// Reads a SafeBag of `ndnsec export`, a key of `ndnd sec keygen`, or PKCS#8 or SEC 1, each in
    /// PEM, bare base64 or binary. A SafeBag or an encrypted key needs its passphrase.
    pub fn read(file: &[u8], passphrase: Option<&[u8]>) -> Result<Self, Error> {
        let text = Text::new(file);
        let stored = stored_key(file, &text)?;
        let mut imported = match Format::of_binary(&stored) {
            Some(Format::SafeBag) => return Self::from_safe_bag(&stored, passphrase),
            Some(Format::NdndKey) => Self::from_ndnd(stored)?,
            _ => {
                let key = key_file::from_der(&stored, passphrase)?;
                Self { key, stored_name: None, chain: Vec::new() }
            }
        };
        // Only PEM has room for certificates beside the key.
        if text.labels().next().is_none() {
            return Ok(imported);
        }
        match imported.add_certificates(file) {
            Ok(()) | Err(Error::File(FileError::KeyForCertificate | FileError::X509)) => {
                Ok(imported)
            }
            Err(error) => Err(error),
        }
    }

    /// Takes the key's own certificate from `file`, in place of any that it had, or issuers that
    /// continue its chain. A file with neither is refused.
    pub fn add_certificates(&mut self, file: &[u8]) -> Result<(), Error> {
        let added = Certificate::read_with_issuers(file)?;
        let mut all = [&added[..], &self.chain].concat();
        let own = all.iter().position(|one| one.public_key() == self.key.public_key());
        let chain = all.remove(own.ok_or(FileError::OtherKeysCertificate)?).with_issuers_among(all);
        if !added.iter().any(|one| chain.contains(one)) {
            return Err(FileError::OtherKeysCertificate.into());
        }
        self.chain = chain;
        Ok(())
    }

    /// The private key.
    pub fn key(&self) -> &PrivateKey {
        &self.key
    }

    /// The key's certificate, then its issuers. It is empty if none came with the key.
    pub fn chain(&self) -> &[Certificate] {
        &self.chain
    }

    /// The identity that the key had. PKCS#8 has none without a certificate.
    pub fn identity(&self) -> Option<Name> {
        self.key_name().map(|name| name.prefix(name.len() - 2))
    }

    /// Gives the key a certificate of its own making for `identity`.
    ///
    /// If that is the identity it had, it keeps its key name, so that others' certificates for it
    /// still apply.
    pub fn self_signed(
        &self,
        identity: &Name,
        now: Timestamp,
        valid_for: Duration,
    ) -> Result<Signer, Error> {
        let key = self.key.clone();
        match self.key_name() {
            Some(key_name) if self.identity().as_ref() == Some(identity) => {
                Signer::self_signed_as(key, key_name, now, valid_for)
            }
            _ => Signer::self_signed(key, identity, now, valid_for),
        }
    }

    fn key_name(&self) -> Option<&Name> {
        self.chain.first().map(Certificate::key_name).or(self.stored_name.as_ref())
    }

    fn from_safe_bag(bag: &[u8], passphrase: Option<&[u8]>) -> Result<Self, Error> {
        let (packet, encrypted) = split_safe_bag(bag).map_err(|_| FileError::DamagedExport)?;
        let certificate = Certificate::from_file_packet(&packet)?;
        // No passphrase is asked for a key that could not be used.
        key_file::check_usable(certificate.public_key().algorithm())?;
        let key = key_file::from_der(encrypted, passphrase)?;
        if key.public_key() != certificate.public_key() {
            return Err(FileError::DamagedExport.into());
        }
        Ok(Self { key, stored_name: None, chain: [certificate].into() })
    }

    /// The packet has the key's name and DER, and is signed by the key.
    fn from_ndnd(wire: Block) -> Result<Self, Error> {
        let packet = Data::decode(Bytes::from_owner(wire)).map_err(|_| FileError::DamagedExport)?;
        let key = key_file::from_der(packet.content(), None)?;
        let is_whole = key.public_key().verify_packet(&packet).is_ok();
        if !is_whole || key_name_of(packet.name()).as_ref() != Some(packet.name()) {
            return Err(FileError::DamagedExport.into());
        }
        Ok(Self { key, stored_name: Some(packet.name().clone()), chain: Vec::new() })
    }
}

/// The bytes of the key in `file`, without their PEM or base64.
fn stored_key(file: &[u8], text: &Text) -> Result<Block, Error> {
    if Format::of_binary(file).is_some() {
        return Ok(Zeroizing::new(file.into()));
    }
    if let Some(der) = key_file::pem_key(text)? {
        return Ok(der);
    }
    if let Some(packet) = text.blocks(foreign::NDND_KEY)?.into_iter().next() {
        return match Format::of_binary(&packet) {
            Some(Format::NdndKey) => Ok(packet),
            _ => Err(FileError::DamagedExport.into()),
        };
    }
    match text.bare_bytes() {
        Some(bytes) if Format::of_binary(&bytes).is_some() => Ok(bytes),
        // How the type and length of a SafeBag start in base64.
        _ if text.first_word().is_some_and(|word| word.starts_with("gP0")) => {
            Err(FileError::DamagedExport.into())
        }
        _ => Err(key_file::why_no_key(file, text)),
    }
}

/// The certificate's packet, and the encrypted key.
fn split_safe_bag(bag: &[u8]) -> Result<(Vec<u8>, &[u8]), DecodeError> {
    let mut fields = Reader::new(tlv::only(bag, foreign::SAFE_BAG)?);
    let mut packet = Vec::new();
    tlv::put(&mut packet, types::DATA, fields.expect(types::DATA)?.value);
    Ok((packet, fields.expect(ENCRYPTED_KEY)?.value))
}
