//! NDN certificates, and the files that hold them.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use ndnseal_packet::{Bytes, ContentType, Data, DecodeError, Name, types};

use super::armor::{self, Text};
use super::foreign::Format;
use crate::names::KEY;
use crate::{Error, FileError, MAX_PIECED_LEN, PublicKey, Timestamp};

/// ndnd's label.
const SUBJECT: &str = "NDN CERT";
/// A label of their own keeps a file's issuers from becoming anchors along with its subject.
const ISSUER: &str = "NDN ISSUER CERT";

/// An NDN certificate (version 2), named `/identity/KEY/key-id/issuer-id/version`. It is well
/// formed; only a [`Trust`](crate::Trust) says whether to believe it.
///
/// ```
/// use ndnseal_security::Certificate;
#[doc = example_signer!()]
///
/// let file = Certificate::write_chain(signer.chain());
/// let chain = Certificate::read_chain(file.as_bytes())?;
/// assert_eq!(chain[0].identity().to_string(), "/lab");
/// chain[0].check_validity(now)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    packet: Data,
    identity: Name,
    key_name: Name,
    public_key: PublicKey,
    issuer: Option<Name>,
    validity: [Timestamp; 2],
    publishes_revocations: bool,
}

impl Certificate {
    /// Reads the certificate that `packet` is.
    pub fn from_packet(packet: &Data) -> Result<Self, Error> {
        let malformed = |error| Error::Malformed("certificate", error);
        if packet.content_type() != ContentType::KEY || packet.wire().len() > MAX_PIECED_LEN {
            return Err(malformed(DecodeError::Invalid(types::CONTENT_TYPE)));
        }
        let packet = packet.detached();
        let name = packet.name();
        let depth =
            name.len().checked_sub(4).filter(|&depth| name.components().nth(depth) == Some(KEY));
        let depth = depth.ok_or(malformed(DecodeError::Invalid(types::NAME)))?;
        let info = packet.signature_info().map_err(malformed)?;
        let validity = info.validity.map(|ends| ends.map(|end| Timestamp::from_compact(&end)));
        let Some([Some(from), Some(to)]) = validity else {
            return Err(malformed(DecodeError::Invalid(types::VALIDITY_PERIOD)));
        };
        Ok(Self {
            identity: name.prefix(depth),
            key_name: name.prefix(depth + 2),
            public_key: PublicKey::from_spki(packet.content())?,
            issuer: info.key_locator,
            validity: [from, to],
            publishes_revocations: info.publishes_revocations,
            packet,
        })
    }

    /// The certificates that a file is about, without their issuers: what trusting the file trusts.
    ///
    /// The file may be PEM, bare base64 or binary, in any line wrapping and with text around it.
    pub fn read_all(file: &[u8]) -> Result<Vec<Self>, Error> {
        if let Ok(packet) = Data::decode(Bytes::copy_from_slice(file)) {
            return Ok([Self::from_file_packet(packet.wire())?].into());
        }
        let text = Text::new(file);
        let mut packets = text.blocks(SUBJECT)?;
        if packets.is_empty() && !text.labels().any(|label| label == ISSUER) {
            packets = text.bare_packets()?;
        }
        if packets.is_empty() {
            // Of an X.509 certificate and its key, the certificate is what was meant.
            let found = Format::all_in(file, &text).max_by_key(|&format| format == Format::X509);
            return Err(found
                .map_or(FileError::NoCertificate, Format::instead_of_certificate)
                .into());
        }
        packets.iter().map(|wire| Self::from_file_packet(wire)).collect()
    }

    /// A file's first certificate, followed by the issuers that the file carries.
    pub fn read_chain(file: &[u8]) -> Result<Vec<Self>, Error> {
        let mut rest = Self::read_with_issuers(file)?;
        Ok(rest.remove(0).with_issuers_among(rest))
    }

    /// As [`read_chain`](Self::read_chain), from the file's first certificate of `key`.
    pub fn read_chain_of(file: &[u8], key: &PublicKey) -> Result<Vec<Self>, Error> {
        let mut rest = Self::read_with_issuers(file)?;
        let own = rest.iter().position(|certificate| certificate.public_key() == key);
        let own = own.ok_or(FileError::OtherKeysCertificate)?;
        Ok(rest.remove(own).with_issuers_among(rest))
    }

    /// Each certificate that a file is about, followed by the issuers that the file carries.
    pub fn read_chains(file: &[u8]) -> Result<Vec<Vec<Self>>, Error> {
        let all = Self::read_with_issuers(file)?;
        let with_issuers = |subject: Self| {
            let others = all.iter().filter(|it| **it != subject).cloned().collect();
            subject.with_issuers_among(others)
        };
        Ok(Self::read_all(file)?.into_iter().map(with_issuers).collect())
    }

    /// The contents of a certificate file for `chain`: a subject, then its issuers.
    pub fn write_chain(chain: &[Self]) -> String {
        let labels = [SUBJECT].into_iter().chain(core::iter::repeat(ISSUER));
        let block = |(certificate, label): (&Self, _)| {
            format!("{}\n{}", certificate.name(), *armor::encode(label, certificate.packet.wire()))
        };
        chain.iter().zip(labels).map(block).collect()
    }

    /// This certificate alone in bare base64, which is what `ndnsec` reads.
    pub fn to_base64(&self) -> String {
        armor::encode_bare(self.packet.wire())
    }

    pub(super) fn read_with_issuers(file: &[u8]) -> Result<Vec<Self>, Error> {
        let mut certificates = Self::read_all(file)?;
        for wire in Text::new(file).blocks(ISSUER)? {
            certificates.push(Self::from_file_packet(&wire)?);
        }
        Ok(certificates)
    }

    pub(super) fn with_issuers_among(self, mut others: Vec<Self>) -> Vec<Self> {
        let mut chain = Vec::from([self]);
        while let Some(last) = chain.last().filter(|last| !last.is_self_signed()) {
            let wanted = last.issuer().and_then(key_name_of);
            match others.iter().position(|other| Some(other.key_name()) == wanted.as_ref()) {
                Some(found) => chain.push(others.remove(found)),
                None => break,
            }
        }
        chain
    }

    pub(super) fn from_file_packet(wire: &[u8]) -> Result<Self, Error> {
        let damaged = |source| Error::File(FileError::DamagedCertificate { source });
        let packet = Data::decode(Bytes::copy_from_slice(wire)).map_err(damaged)?;
        match Self::from_packet(&packet) {
            Err(Error::Malformed(_, source)) => Err(damaged(source)),
            outcome => outcome,
        }
    }

    /// The Data packet.
    pub fn packet(&self) -> &Data {
        &self.packet
    }

    /// The full name.
    pub fn name(&self) -> &Name {
        self.packet.name()
    }

    /// The name under which the key may sign.
    pub fn identity(&self) -> &Name {
        &self.identity
    }

    /// `/identity/KEY/key-id`, which every certificate of this key shares.
    pub fn key_name(&self) -> &Name {
        &self.key_name
    }

    /// The key name in a KeyLocator, which names a key or one of its certificates.
    pub fn key_name_in(locator: &Name) -> Option<Name> {
        key_name_of(locator)
    }

    /// The certified key.
    pub fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    /// The KeyLocator: the issuer's key or certificate.
    pub fn issuer(&self) -> Option<&Name> {
        self.issuer.as_ref()
    }

    /// Whether the certificate names no issuer but its own key.
    pub fn is_self_signed(&self) -> bool {
        self.issuer.as_ref().is_none_or(|issuer| issuer.starts_with(&self.key_name))
    }

    /// Whether it declares that its key publishes a [`RevocationList`](crate::RevocationList).
    /// What the key has certified is then refused unless a current list is at hand.
    pub fn publishes_revocations(&self) -> bool {
        self.publishes_revocations
    }

    /// The first second of validity.
    pub fn not_before(&self) -> Timestamp {
        self.validity[0]
    }

    /// The last second of validity.
    pub fn not_after(&self) -> Timestamp {
        self.validity[1]
    }

    /// When it was issued, as its version says. Validity may start earlier, to allow for slow clocks.
    pub fn issued_at(&self) -> Timestamp {
        let version = self.name().components().last().and_then(|it| it.number(types::VERSION));
        let stated = version.map(|millis| Timestamp::from_unix(millis / 1000));
        stated.filter(|&at| self.check_validity(at).is_ok()).unwrap_or(self.not_before())
    }

    /// The algorithm of a new key under this one, unless its holder chooses another.
    ///
    /// It is the same algorithm, since a chain is only as strong as its weakest key. Where that is
    /// only verified here, it is ECDSA on P-256, which all other NDN software takes.
    pub fn inherited_algorithm(&self) -> crate::Algorithm {
        let own = self.public_key.algorithm();
        if own.is_verify_only() { crate::Algorithm::EcdsaP256 } else { own }
    }

    /// Refuses a time outside the validity period.
    pub fn check_validity(&self, at: Timestamp) -> Result<(), Error> {
        match self.validity {
            [from, _] if at < from => Err(Error::NotYetValid(self.name().clone(), from)),
            [_, to] if at > to => Err(Error::Expired(self.name().clone(), to)),
            _ => Ok(()),
        }
    }
}

/// The key name in a KeyLocator, which names a key, or a certificate with or without its version.
pub(crate) fn key_name_of(locator: &Name) -> Option<Name> {
    let len = locator.len();
    let depth = (2..=4).find_map(|back| {
        len.checked_sub(back).filter(|&depth| locator.components().nth(depth) == Some(KEY))
    })?;
    Some(locator.prefix(depth + 2))
}
