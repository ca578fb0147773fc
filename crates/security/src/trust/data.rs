//! Single Data packets, each with a signature of its own.

use alloc::sync::Arc;
use core::ops::Deref;

use ndnseal_packet::{Data, Name};

use super::Link;
use crate::{Algorithm, Certificate, Error, Timestamp, Trust};

/// A Data packet signed by a key that is trusted for its name. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct VerifiedData {
    packet: Data,
    chain: Arc<[Certificate]>,
}

impl Trust {
    /// Verifies one signed packet as of time `at`, by the rules for a manifest.
    ///
    /// `certificates` holds, in any order, those between the signer and an anchor. If one is
    /// missing, [`Error::MissingCertificate`] gives the name to fetch before trying again.
    ///
    /// ```
    /// use ndnseal_packet::Data;
    #[doc = example_signer!()]
    ///
    /// let reading = Data::builder("/lab/temperature".parse()?).content(b"21.5");
    /// let packet = signer.sign_data(reading, now)?;
    ///
    /// let verified = trust.verify_data(packet, &[], now)?;
    /// assert_eq!(verified.content(), b"21.5");
    /// assert_eq!(verified.chain()[0].identity().to_string(), "/lab");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn verify_data(
        &self,
        packet: Data,
        certificates: &[Certificate],
        at: Timestamp,
    ) -> Result<VerifiedData, Error> {
        let locator = &signer_of(&packet)?;
        let link = Link { packet: &packet, locator, name: packet.name(), certifies: false };
        let chain = self.chain_of(link, certificates, at)?.into();
        Ok(VerifiedData { packet, chain })
    }

    /// Whether a key that is trusted for `prefix` signed `packet`, and is not revoked.
    ///
    /// Dates are not judged, so this is not enough to use the content. It says whether a version
    /// outranks lower ones, which it still does after it has expired.
    pub fn has_signed_packet(&self, packet: &Data, prefix: &Name, chain: &[Certificate]) -> bool {
        let Ok(locator) = &signer_of(packet) else { return false };
        let link = Link { packet, locator, name: prefix, certifies: false };
        self.path(link, chain, None).is_ok_and(|chain| !self.revokes(&chain))
    }
}

/// The KeyLocator of a packet that is signed with a public key.
fn signer_of(packet: &Data) -> Result<Name, Error> {
    let info = packet.signature_info().map_err(|error| Error::Malformed("packet", error))?;
    let signature_type = info.signature_type;
    let has_public_key = Algorithm::from_signature_type(signature_type).is_some();
    let locator = info.key_locator.filter(|_| has_public_key);
    locator.ok_or_else(|| Error::NotSigned { name: packet.name().clone(), signature_type })
}

impl VerifiedData {
    /// The certificates from the signer to the anchor.
    pub fn chain(&self) -> &[Certificate] {
        &self.chain
    }
}

impl Deref for VerifiedData {
    type Target = Data;

    fn deref(&self) -> &Data {
        &self.packet
    }
}
