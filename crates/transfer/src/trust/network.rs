//! A client's sources and tokio's clock, as the trust policy uses them.

use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_proto::source::ResolveRequest;
use ndnseal_proto::trust_policy::Network;
use ndnseal_proto::{Error, Instant};
use ndnseal_security::{PublicationName, Timestamp, VerifiedManifest, VerifiedSegment};

use crate::Client;

impl Network for Client {
    async fn resolve(&self, request: ResolveRequest) -> Result<VerifiedManifest, Error> {
        self.sources().resolve(&request).await
    }

    async fn check_offered(&self, prefix: &Name, timeout: Duration) -> Result<(), Error> {
        self.sources().check_offered(prefix, timeout.min(self.options().timeout)).await
    }

    async fn catalog(&self, prefix: &Name) -> Result<Vec<PublicationName>, Error> {
        // The policy lists only revocation lists, of which an old one is better than none.
        self.offered(prefix, false, true).await
    }

    async fn versions(&self, name: &Name) -> Result<Vec<PublicationName>, Error> {
        Ok(Client::versions(self, name).await?)
    }

    async fn read(&self, manifest: &VerifiedManifest) -> Result<Vec<u8>, Error> {
        let segmentation = manifest.segmentation();
        let mut content = vec![0; segmentation.length() as usize];
        let place = |segment: VerifiedSegment| {
            let start = segmentation.bytes_of(segment.index()..segment.index()).start as usize;
            content[start..][..segment.content().len()].copy_from_slice(segment.content());
        };
        let cost = self.fetch(manifest, 0..segmentation.segments(), place).await?;
        self.statement_costs().insert(manifest.name().prefix().clone(), cost);
        Ok(content)
    }

    fn source_count(&self) -> usize {
        Client::source_count(self)
    }

    fn timeout(&self) -> Duration {
        self.options().timeout
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }

    fn time(&self) -> Timestamp {
        crate::now()
    }
}
