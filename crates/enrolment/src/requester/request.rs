//! What is asked for, and the certificate requests that say so.

use std::time::Duration;

use ndnseal_packet::{Component, ContentType, Data, Interest, Name, SignatureInfo, tlv};
use ndnseal_security::{Algorithm, Certificate, FileError, PrivateKey, Timestamp};

use crate::wire::typ;
use crate::{Challenge, Error, Profile, Suite};

/// Other authorities copy the start, so it is put back for slow clocks, but within what they allow.
const BACKDATE_SECONDS: u64 = 30;
/// Other authorities refuse an end past their limit by their own clock.
const END_MARGIN: Duration = Duration::from_secs(60);

/// The certificate that a requester wants.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The identity, which must be under the authority's.
    pub identity: Name,
    /// The key to certify: a signing key, or in the post-quantum suite a recipient key.
    pub key: PrivateKey,
    /// An earlier certificate of the key, whose key id and promise of a revocation list are kept.
    pub previous: Option<Certificate>,
    /// By default, as long as the authority allows. Ours renews for no longer than the credential had.
    pub valid_for: Option<Duration>,
    /// By default, the best that the authority offers.
    pub suite: Option<Suite>,
    /// What passes the possession challenge. Without it, the challenge is a PIN.
    pub credential: Option<Credential>,
}

/// A certificate that the authority issued earlier, and its key.
#[derive(Clone, Debug)]
pub struct Credential {
    pub(crate) key: PrivateKey,
    pub(crate) certificate: Certificate,
}

impl Credential {
    /// Pairs `key` with its `certificate`.
    pub fn new(key: PrivateKey, certificate: Certificate) -> Result<Self, Error> {
        if certificate.public_key() != key.public_key() {
            return Err(ndnseal_security::Error::from(FileError::OtherKeysCertificate).into());
        }
        Ok(Self { key, certificate })
    }
}

/// The key that signs a request's Interests, each at a later time than the last.
#[derive(Debug)]
pub(super) struct InterestSigner {
    key: PrivateKey,
    info: SignatureInfo,
    last_ms: u64,
}

impl InterestSigner {
    pub(super) fn sign(
        &mut self,
        name: Name,
        parameters: &[u8],
        now_ms: u64,
    ) -> Result<Interest, Error> {
        self.last_ms = now_ms.max(self.last_ms + 1);
        // NDNts demands both a SignatureNonce and a SignatureTime.
        let mut info = self.info.clone();
        info.nonce = Some(crate::random::<8>()?.to_vec().into());
        info.time = Some(self.last_ms);
        Ok(Interest::builder(name)
            .must_be_fresh()
            .sign(parameters, &info, |it| self.key.sign(it))?)
    }

    /// Appends element `typ`: a certificate of the key in `named`, which asks for `period`.
    fn put_request(
        &self,
        out: &mut Vec<u8>,
        typ: u32,
        named: &Named,
        period: [Timestamp; 2],
    ) -> Result<(), Error> {
        let issuer: &[u8] = if typ == typ::CERT_REQUEST { b"self" } else { b"requester" };
        let name = named.key_name.with(Component::generic(issuer));
        let mut info = self.info.clone();
        info.publishes_revocations = named.publishes_revocations;
        info.validity = Some(period.map(Timestamp::to_compact));
        let unsigned = Data::builder(name.with_version(period[0].unix() * 1000))
            .content_type(ContentType::KEY)
            .freshness(Duration::from_secs(3600))
            .content(&named.public_key_info);
        tlv::put(out, typ, unsigned.sign(&info, |signed| self.key.sign(signed))?.wire());
        Ok(())
    }
}

/// A key as a certificate states it.
struct Named {
    key_name: Name,
    public_key_info: Vec<u8>,
    publishes_revocations: bool,
}

impl Request {
    /// Asks for `key` to be certified for `identity`, by a PIN.
    pub fn new(identity: Name, key: PrivateKey) -> Self {
        Self { identity, key, previous: None, valid_for: None, suite: None, credential: None }
    }

    pub(super) fn challenge(&self) -> Challenge {
        if self.credential.is_some() { Challenge::Possession } else { Challenge::Pin }
    }

    pub(super) fn is_for_recipient(&self) -> bool {
        self.key.algorithm().signature_type().is_none()
    }

    /// Refuses, before anything is sent, what cannot succeed or must not be tried.
    pub(super) fn check(&self, profile: &Profile, suite: Suite) -> Result<(), Error> {
        if self.is_for_recipient() && suite != Suite::PostQuantum {
            return Err(Error::RecipientNeedsPostQuantum { algorithm: self.key.algorithm() });
        }
        if self.valid_for.is_some_and(|asked| asked > profile.max_validity()) {
            let seconds = profile.max_validity().as_secs();
            return Err(Error::ValidityTooLong { authority: profile.identity().clone(), seconds });
        }
        let Some(Credential { key, certificate }) = &self.credential else { return Ok(()) };
        if profile.check_signed(certificate.packet()).is_err() {
            return Err(Error::ForeignCredential { certificate: certificate.name().clone() });
        }
        if key.algorithm().signature_type().is_none() && key.public_key() != self.key.public_key() {
            return Err(Error::RecipientCredential { certificate: certificate.name().clone() });
        }
        Ok(())
    }

    /// Appends the CertRequest. A recipient key cannot sign one, so a key made for this request
    /// does, and a RecipientRequest follows.
    pub(super) fn put(
        &self,
        out: &mut Vec<u8>,
        profile: &Profile,
        now: Timestamp,
    ) -> Result<InterestSigner, Error> {
        let key = if self.is_for_recipient() {
            PrivateKey::generate(Algorithm::default())?
        } else {
            self.key.clone()
        };
        let named = self.name(&key)?;
        let signature_type = key.algorithm().signature_type().expect("it is a signing key");
        let info = SignatureInfo::new(signature_type, Some(named.key_name.clone()));
        let signer = InterestSigner { key, info, last_ms: 0 };

        let period = self.period(profile, now);
        signer.put_request(out, typ::CERT_REQUEST, &named, period)?;
        if self.is_for_recipient() {
            signer.put_request(out, typ::RECIPIENT_REQUEST, &self.name(&self.key)?, period)?;
        }
        Ok(signer)
    }

    /// The name that `key` had under this identity, or the one that any issuer of ours would give it.
    fn name(&self, key: &PrivateKey) -> Result<Named, Error> {
        let possessed = self.credential.iter().map(|credential| &credential.certificate);
        let earlier = self.previous.iter().chain(possessed).find(|earlier| {
            earlier.public_key() == key.public_key() && *earlier.identity() == self.identity
        });
        let Some(certificate) = earlier else {
            return Ok(Named {
                key_name: key.public_key().name_under(&self.identity)?,
                public_key_info: key.public_key().to_spki(),
                publishes_revocations: false,
            });
        };
        let public_key_info = certificate.packet().content().into();
        Ok(Named {
            key_name: certificate.key_name().clone(),
            public_key_info,
            publishes_revocations: certificate.publishes_revocations(),
        })
    }

    fn period(&self, profile: &Profile, now: Timestamp) -> [Timestamp; 2] {
        let most = profile.max_validity() - END_MARGIN.min(profile.max_validity() / 2);
        let start = Timestamp::from_unix(now.unix().saturating_sub(BACKDATE_SECONDS));
        let end = now.plus(self.valid_for.map_or(most, |asked| asked.min(most)));
        [start.max(profile.current.not_before()), end.min(profile.current.not_after())]
    }
}
