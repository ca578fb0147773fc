//! Packets that are each signed by themselves, as applications and other programs make them.

use std::time::Duration;

use ndnseal_packet::Data;
use ndnseal_security::{Certificate, MAX_CHAIN_LEN, VerifiedData};

use super::{Network, TrustPolicy, offer_wait};
use crate::Error;
use crate::catalog::Ask;
use crate::source::fetch_certificate;

/// Certificates kept from one packet to the next: eight chains of the greatest length.
const MAX_CERTIFICATES: usize = 64;

impl TrustPolicy {
    /// Verifies one signed packet. It gets the certificates that it lacks from `faces`, and holds
    /// them against the revocation lists as it does a manifest's.
    pub async fn verify_data(
        &self,
        network: &impl Network,
        faces: &impl Ask,
        packet: Data,
    ) -> Result<VerifiedData, Error> {
        self.recall_lists()?;
        let started = network.now();
        let verify = |certificates: &[Certificate]| {
            let trust = self.trust().deferring_lists();
            trust.verify_data(packet.clone(), certificates, self.time(network))
        };
        let known = self.state().certificates.clone();
        let mut outcome = verify(&known);
        // A known certificate may have been renewed since, so a failure starts from none.
        let mut fetched = Vec::new();
        if outcome.is_err() && !known.is_empty() {
            outcome = verify(&fetched);
        }
        while let Err(missing @ ndnseal_security::Error::MissingCertificate(locator)) = &outcome
            && fetched.len() < MAX_CHAIN_LEN
        {
            let certificate =
                fetch_certificate(faces, locator, packet.name(), network.time().unix()).await;
            fetched.push(certificate.map_err(|_| missing.clone())?);
            outcome = verify(&fetched);
        }
        let verified = outcome?;
        self.remember_certificates(verified.chain());
        let elapsed = if fetched.is_empty() { Duration::ZERO } else { network.now() - started };
        self.seek_lists(network, verified.chain(), offer_wait(network, elapsed)).await?;
        self.trust().check_revocations(verified.chain(), self.time(network))?;
        Ok(verified)
    }

    /// As [`verify_data`](Self::verify_data), but with no look at the records or the sources if the
    /// packet is signed under `chain`, which that has just accepted.
    pub(crate) async fn verify_data_like(
        &self,
        network: &impl Network,
        faces: &impl Ask,
        packet: Data,
        chain: &[Certificate],
    ) -> Result<VerifiedData, Error> {
        match self.trust().verify_data(packet.clone(), chain, self.time(network)) {
            Ok(verified) if verified.chain() == chain => Ok(verified),
            _ => self.verify_data(network, faces, packet).await,
        }
    }

    fn remember_certificates(&self, chain: &[Certificate]) {
        let known = &mut self.state().certificates;
        known.retain(|old| chain.iter().all(|new| new.key_name() != old.key_name()));
        known.splice(..0, chain.iter().cloned());
        known.truncate(MAX_CERTIFICATES);
    }
}
