//! What an issuer can check of a certificate before it certifies the key in it.

use ndnseal_packet::Name;

use super::key_name_of;
use crate::names::SELF;
use crate::{Certificate, Error, Signer};

/// Who signed a certificate that is to be issued again. See [`Signer::check_request`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RequestOrigin {
    /// The key itself, so its holder asked for this identity.
    OwnKey,
    /// The issuer, or one of the issuers above it: this is a renewal.
    ThisChain,
    /// Another issuer, whose certificate came with it. It is whole, but anyone could have made it.
    OtherIssuer,
    /// Nothing could be checked: it names another issuer, whose certificate did not come with it.
    Unknown,
}

impl Signer {
    /// Checks `request`, which came with the certificates `issuers`, before it is
    /// [issued again](Self::reissue).
    ///
    /// Its signature must verify under the key that it names. Its identity must be `expected`, if
    /// that is given. It must be given if a third party signed the request, or if the request is for
    /// the issuer's own identity, with which its key could sign all that the issuer's can.
    ///
    /// ```
    /// use ndnseal_security::{Algorithm, PrivateKey, RequestOrigin, Signer};
    #[doc = example_signer!()]
    ///
    /// let alice = "/lab/alice".parse()?;
    /// let requester = Signer::self_signed(PrivateKey::generate(Algorithm::Ed25519)?, &alice, now, DAY)?;
    /// let request = requester.certificate();
    ///
    /// assert_eq!(signer.check_request(request, &[], Some(&alice))?, RequestOrigin::OwnKey);
    /// assert!(signer.check_request(request, &[], Some(&"/lab/bob".parse()?)).is_err());
    /// let chain = signer.reissue(request, now, DAY)?;
    /// assert_eq!(chain[0].issuer(), Some(signer.certificate().key_name()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn check_request(
        &self,
        request: &Certificate,
        issuers: &[Certificate],
        expected: Option<&Name>,
    ) -> Result<RequestOrigin, Error> {
        if let Some(expected) = expected.filter(|&expected| expected != request.identity()) {
            return Err(Error::UnexpectedIdentity {
                found: request.identity().clone(),
                expected: expected.clone(),
            });
        }
        let takes_name_of = |own: &Certificate| {
            own.key_name() == request.key_name() && own.public_key() != request.public_key()
        };
        if self.chain().iter().any(takes_name_of) {
            return Err(Error::KeyNameTaken { key_name: request.key_name().clone() });
        }

        let unconfirmed = || Error::UncheckedRequest { name: request.name().clone() };
        let (origin, signer) = if request.is_self_signed() {
            (RequestOrigin::OwnKey, request)
        } else if let Some(issuer) = issuer_among(self.chain(), request) {
            (RequestOrigin::ThisChain, issuer)
        } else if let Some(issuer) = issuer_among(issuers, request) {
            (RequestOrigin::OtherIssuer, issuer)
        } else if looks_self_signed(request) {
            (RequestOrigin::OwnKey, request)
        } else if expected.is_some() {
            return Ok(RequestOrigin::Unknown);
        } else {
            return Err(unconfirmed());
        };
        if signer.public_key().verify_packet(request.packet()).is_err() {
            return Err(Error::ForgedRequest { name: request.name().clone() });
        }
        let own = self.certificate();
        let is_rival =
            request.identity() == own.identity() && request.public_key() != own.public_key();
        match (origin, expected) {
            (RequestOrigin::OtherIssuer, None) => Err(unconfirmed()),
            (RequestOrigin::OwnKey, None) if is_rival => {
                Err(Error::RequestForOwnIdentity { identity: own.identity().clone() })
            }
            _ => Ok(origin),
        }
    }
}

fn issuer_among<'a>(among: &'a [Certificate], subject: &Certificate) -> Option<&'a Certificate> {
    let key_name = key_name_of(subject.issuer()?)?;
    among.iter().find(|issuer| *issuer.key_name() == key_name)
}

/// A self-signed request whose name was edited names a stranger as its issuer, but keeps the key id
/// in its KeyLocator, or the issuer id `self`.
fn looks_self_signed(request: &Certificate) -> bool {
    let issuer_id = request.name().components().nth(request.key_name().len());
    let same_key_id =
        |issuer: Name| issuer.components().last() == request.key_name().components().last();
    issuer_id == Some(SELF) || request.issuer().and_then(key_name_of).is_some_and(same_key_id)
}
