//! A key's certificate by itself, for protocols that check the key's signatures on their own.

use alloc::vec::Vec;

use super::Link;
use crate::{Certificate, Error, Timestamp, Trust};

impl Trust {
    /// The chain from `certificate` to an anchor, if its key is trusted for its identity at time
    /// `at`. `others` holds, in any order, the certificates in between.
    ///
    /// ```
    #[doc = example_signer!()]
    /// let key = ndnseal_security::PrivateKey::generate(ndnseal_security::Algorithm::Ed25519)?;
    /// let issued = signer.certify(&"/lab/alice".parse()?, key.public_key(), now, DAY)?;
    /// assert_eq!(trust.verify_certificate(&issued[0], &[], now)?, issued);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn verify_certificate(
        &self,
        certificate: &Certificate,
        others: &[Certificate],
        at: Timestamp,
    ) -> Result<Vec<Certificate>, Error> {
        let mut chain = Vec::from([certificate.clone()]);
        if !self.anchors.contains(certificate) {
            let Some(locator) = certificate.issuer().filter(|_| !certificate.is_self_signed())
            else {
                return Err(Error::UntrustedKey(certificate.key_name().clone()));
            };
            let name = certificate.identity();
            let link = Link { packet: certificate.packet(), locator, name, certifies: true };
            chain.extend(self.path(link, others, Some(at))?);
        }
        if chain.len() > super::MAX_CHAIN_LEN {
            return Err(Error::ChainTooLong);
        }
        certificate.check_validity(at)?;
        self.check_revocations(&chain, at)?;
        Ok(chain)
    }
}
