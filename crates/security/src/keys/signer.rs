//! A key with its name: signing packets, and issuing certificates.

use alloc::vec::Vec;
use core::time::Duration;

use ndnseal_packet::{ContentType, Data, DataBuilder, Name, SignatureInfo};

use crate::names::SELF;
use crate::{Certificate, Error, FileError, MAX_CHAIN_LEN, PrivateKey, PublicKey, Timestamp};

/// A certificate starts this long before it is issued, so that a slow clock still accepts it.
const CLOCK_SKEW_SECONDS: u64 = 3600;
/// The certificate format's recommended FreshnessPeriod.
const FRESHNESS: Duration = Duration::from_secs(3600);

/// A private key with the certificates that name it: what signs publications and certificates.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use ndnseal_security::{Algorithm, PrivateKey, Signer};
///
/// let now = SystemTime::now().into();
/// let year = Duration::from_secs(365 * 86_400);
/// let lab = Signer::self_signed(PrivateKey::generate(Algorithm::default())?, &"/lab".parse()?, now, year)?;
///
/// let key = PrivateKey::generate(Algorithm::Ed25519)?;
/// let chain = lab.certify(&"/lab/alice".parse()?, key.public_key(), now, year)?;
/// let alice = Signer::new(key, chain)?;
/// assert_eq!(alice.chain().len(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Signer {
    key: PrivateKey,
    chain: Vec<Certificate>,
    info: SignatureInfo,
}

impl Signer {
    /// Pairs `key` with its certificate, which comes first in `chain`, and the issuers that follow.
    pub fn new(key: PrivateKey, chain: Vec<Certificate>) -> Result<Self, Error> {
        if chain.len() > MAX_CHAIN_LEN {
            return Err(Error::ChainTooLong);
        }
        let own = chain.first().filter(|own| own.public_key() == key.public_key());
        let own = own.ok_or(FileError::OtherKeysCertificate)?;
        let info = signature_info(&key, own.key_name())?;
        Ok(Self { key, chain, info })
    }

    /// Gives `key` a certificate of its own making for `identity`, to be used as a trust anchor.
    pub fn self_signed(
        key: PrivateKey,
        identity: &Name,
        now: Timestamp,
        valid_for: Duration,
    ) -> Result<Self, Error> {
        let key_name = key.public_key().name_under(identity)?;
        Self::self_signed_as(key, &key_name, now, valid_for)
    }

    /// As [`self_signed`](Self::self_signed), for a key that has its name already.
    pub(super) fn self_signed_as(
        key: PrivateKey,
        key_name: &Name,
        now: Timestamp,
        valid_for: Duration,
    ) -> Result<Self, Error> {
        let info = signature_info(&key, key_name)?;
        let unnamed = Self { key, chain: Vec::new(), info };
        let identity = key_name.prefix(key_name.len() - 2);
        let subject = Subject {
            key_name: key_name.clone(),
            ..Subject::new(&identity, unnamed.key.public_key())?
        };
        let certificate = unnamed.sign_certificate(&subject, now, valid_for)?;
        Ok(Self { chain: [certificate].into(), ..unnamed })
    }

    /// Certifies `subject` for `identity`. The result is its chain: the new certificate, then this signer's chain.
    pub fn certify(
        &self,
        identity: &Name,
        subject: &PublicKey,
        now: Timestamp,
        valid_for: Duration,
    ) -> Result<Vec<Certificate>, Error> {
        self.issue(&Subject::new(identity, subject)?, now, valid_for)
    }

    /// As [`certify`](Self::certify), for the key and name in `subject`. This is also renewal,
    /// which keeps a [declaration](Certificate::publishes_revocations).
    ///
    /// `subject` is refused if its signature can be checked, and fails. To check its identity too,
    /// or to learn who signed it, first call [`check_request`](Self::check_request).
    pub fn reissue(
        &self,
        subject: &Certificate,
        now: Timestamp,
        valid_for: Duration,
    ) -> Result<Vec<Certificate>, Error> {
        self.check_request(subject, &[], Some(subject.identity()))?;
        self.issue(&Subject::of(subject), now, valid_for)
    }

    /// As [`reissue`](Self::reissue), and declares that the subject's key
    /// [publishes a revocation list](Certificate::publishes_revocations).
    ///
    /// ```
    #[doc = example_signer!()]
    /// let chain = signer.reissue_declaring_revocations(signer.certificate(), now, DAY)?;
    /// assert!(chain[0].publishes_revocations());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn reissue_declaring_revocations(
        &self,
        subject: &Certificate,
        now: Timestamp,
        valid_for: Duration,
    ) -> Result<Vec<Certificate>, Error> {
        self.check_request(subject, &[], Some(subject.identity()))?;
        let algorithm = subject.public_key().algorithm();
        if algorithm.signature_type().is_none() || algorithm.is_verify_only() {
            return Err(Error::WrongUse(algorithm, "sign a revocation list"));
        }
        self.issue(&Subject { publishes_revocations: true, ..Subject::of(subject) }, now, valid_for)
    }

    /// The key's own certificate.
    pub fn certificate(&self) -> &Certificate {
        &self.chain[0]
    }

    /// The key's own certificate, then its issuers.
    pub fn chain(&self) -> &[Certificate] {
        &self.chain
    }

    /// The private key.
    pub fn key(&self) -> &PrivateKey {
        &self.key
    }

    /// Signs one packet for [`Trust::verify_data`](crate::Trust::verify_data), and refuses one that
    /// is outside the key's identity, or a certificate that is not valid at time `now`.
    pub fn sign_data(&self, packet: DataBuilder<'_>, now: Timestamp) -> Result<Data, Error> {
        let packet = self.sign_packet(packet)?;
        self.check_may_sign(packet.name(), now)?;
        Ok(packet)
    }

    /// Signs one packet of any name, with a KeyLocator that names the key.
    pub fn sign_packet(&self, packet: DataBuilder<'_>) -> Result<Data, Error> {
        packet.sign(&self.info, |signed| self.key.sign(signed))
    }

    pub(crate) fn info(&self) -> &SignatureInfo {
        &self.info
    }

    /// Refuses to make a signature that no verifier would accept.
    pub(crate) fn check_may_sign(&self, name: &Name, now: Timestamp) -> Result<(), Error> {
        let identity = self.certificate().identity();
        if !name.starts_with(identity) {
            return Err(Error::OutsideNamespace(identity.clone(), name.clone()));
        }
        self.certificate().check_validity(now)
    }

    fn issue(
        &self,
        subject: &Subject,
        now: Timestamp,
        valid_for: Duration,
    ) -> Result<Vec<Certificate>, Error> {
        let own = self.certificate();
        let Subject { identity, key_name, .. } = subject;
        // A key renews itself even after it has expired; the result is a new anchor.
        if key_name == own.key_name() && subject.key == own.public_key() {
            return Ok([self.sign_certificate(subject, now, valid_for)?].into());
        }
        self.check_may_sign(identity, now)?;
        if *identity == own.identity() && !own.is_self_signed() {
            return Err(Error::OutsideNamespace(own.identity().clone(), key_name.clone()));
        }
        if self.chain.len() == MAX_CHAIN_LEN {
            return Err(Error::ChainTooLong);
        }
        let mut chain = Vec::from([self.sign_certificate(subject, now, valid_for)?]);
        chain.extend_from_slice(&self.chain);
        Ok(chain)
    }

    fn sign_certificate(
        &self,
        subject: &Subject,
        now: Timestamp,
        valid_for: Duration,
    ) -> Result<Certificate, Error> {
        let key_name = &subject.key_name;
        let issuer = self.info.key_locator.as_ref().filter(|&issuer| issuer != key_name);
        let issuer_id = issuer.and_then(|issuer| issuer.components().last()).unwrap_or(SELF);
        let name = key_name.with(issuer_id).with_version(now.unix() * 1000);
        let mut info = self.info.clone();
        let from = Timestamp::from_unix(now.unix().saturating_sub(CLOCK_SKEW_SECONDS));
        info.validity = Some([from, now.plus(valid_for)].map(Timestamp::to_compact));
        info.publishes_revocations = subject.publishes_revocations;
        let spki = subject.key.to_spki();
        let unsigned =
            Data::builder(name).content_type(ContentType::KEY).freshness(FRESHNESS).content(&spki);
        Certificate::from_packet(&unsigned.sign(&info, |signed| self.key.sign(signed))?)
    }
}

/// What a certificate says of a key.
struct Subject<'a> {
    identity: &'a Name,
    key_name: Name,
    key: &'a PublicKey,
    publishes_revocations: bool,
}

impl<'a> Subject<'a> {
    fn new(identity: &'a Name, key: &'a PublicKey) -> Result<Self, Error> {
        Ok(Self {
            identity,
            key_name: key.name_under(identity)?,
            key,
            publishes_revocations: false,
        })
    }

    fn of(certificate: &'a Certificate) -> Self {
        Self {
            identity: certificate.identity(),
            key_name: certificate.key_name().clone(),
            key: certificate.public_key(),
            publishes_revocations: certificate.publishes_revocations(),
        }
    }
}

fn signature_info(key: &PrivateKey, key_name: &Name) -> Result<SignatureInfo, Error> {
    let signature_type = key.algorithm().signature_type().ok_or_else(|| key.cannot_sign())?;
    Ok(SignatureInfo::new(signature_type, Some(key_name.clone())))
}
