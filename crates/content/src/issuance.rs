//! Making certificates, by the same rules for the program, Python and Rust.

use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Algorithm, Certificate, Error as Refusal, PrivateKey, Signer, Trust};

use crate::{ContentError, Memory, now};

const YEAR: Duration = Duration::from_secs(365 * 86_400);
/// An anchor is costly to replace, since every consumer holds it. An issued certificate is not.
const ANCHOR_VALIDITY: Duration = YEAR.saturating_mul(10);

/// Who signs a certificate, and on what terms. It certifies nothing by or for a key that is known
/// to be revoked.
///
/// ```
/// use ndnseal_content::Issuance;
/// use ndnseal_security::{Algorithm, PrivateKey, Signer};
///
/// let key = PrivateKey::generate(Algorithm::MlDsa44Ed25519)?;
/// let chain = Issuance::by(None).certify(&key, &"/lab".parse()?)?;
///
/// let lab = Issuance::by(Some(Signer::new(key, chain)?));
/// let key = PrivateKey::generate(lab.algorithm())?;
/// let chain = lab.certify(&key, &"/lab/alice".parse()?)?;
/// assert_eq!(chain[0].public_key().algorithm(), Algorithm::MlDsa44Ed25519);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Issuance {
    /// The key that signs. Without one, a key signs its own certificate.
    pub issuer: Option<Signer>,
    /// By default 10 years for a self-signed certificate, and otherwise 1 year.
    pub valid_for: Option<Duration>,
    /// Declare that the subject publishes a revocation list. A renewal keeps an earlier declaration.
    pub publishes_revocations: bool,
    /// Where the known revocations are. By default [`Memory::of_user`].
    pub memory: Memory,
}

impl Issuance {
    /// The default terms.
    pub fn by(issuer: Option<Signer>) -> Self {
        Self { issuer, valid_for: None, publishes_revocations: false, memory: Memory::of_user() }
    }

    /// The algorithm for a new key: the one [inherited](Certificate::inherited_algorithm) from the
    /// issuer, or else the default.
    pub fn algorithm(&self) -> Algorithm {
        let inherited = self.issuer.as_ref().map(|it| it.certificate().inherited_algorithm());
        inherited.unwrap_or_default()
    }

    /// The first certificate of `key`, for `identity`, followed by its issuers.
    pub fn certify(
        &self,
        key: &PrivateKey,
        identity: &Name,
    ) -> Result<Vec<Certificate>, ContentError> {
        let Some(issuer) = &self.issuer else {
            if key.algorithm().signature_type().is_none() {
                let what = "sign its own certificate; give --issuer, or `issuer` in a program";
                return Err(Refusal::WrongUse(key.algorithm(), what).into());
            }
            let own = Signer::self_signed(key.clone(), identity, now(), YEAR)?;
            return self.sign(&own, own.certificate());
        };
        self.sign(issuer, &issuer.certify(identity, key.public_key(), now(), YEAR)?[0])
    }

    /// A new certificate for the key and name in `request`, followed by its issuers.
    ///
    /// `request` is a certificate and the issuers that came with it. [`Signer::check_request`] says
    /// what is checked, and when the `expected` identity must be given.
    ///
    /// # Panics
    ///
    /// If `request` is empty.
    pub fn reissue(
        &self,
        request: &[Certificate],
        expected: Option<&Name>,
    ) -> Result<Vec<Certificate>, ContentError> {
        let (subject, carried) = request.split_first().expect("a request has a certificate");
        let Some(issuer) = &self.issuer else {
            let what = "be certified again without an issuer; give one";
            return Err(Refusal::WrongUse(subject.public_key().algorithm(), what).into());
        };
        issuer.check_request(subject, carried, expected)?;
        self.check_not_revoked(request)?;
        self.sign(issuer, subject)
    }

    fn sign(
        &self,
        issuer: &Signer,
        subject: &Certificate,
    ) -> Result<Vec<Certificate>, ContentError> {
        let is_anchor = subject.key_name() == issuer.certificate().key_name();
        let valid_for = self.valid_for.unwrap_or(if is_anchor { ANCHOR_VALIDITY } else { YEAR });
        let chain = if self.publishes_revocations {
            issuer.reissue_declaring_revocations(subject, now(), valid_for)?
        } else {
            issuer.reissue(subject, now(), valid_for)?
        };
        // A key that certifies itself drops its issuers, so the new chain alone would not show it.
        self.check_not_revoked(issuer.chain())?;
        self.check_not_revoked(&chain)?;
        Ok(chain)
    }

    fn check_not_revoked(&self, chain: &[Certificate]) -> Result<(), ContentError> {
        let known = self.memory.recall(&Trust::new([]))?;
        Ok(known.check_not_revoked(chain).map_err(Refusal::from)?)
    }
}
