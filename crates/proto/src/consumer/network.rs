//! A consumer's sources and clocks, as the trust policy uses them.

use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{PublicationName, Timestamp, VerifiedManifest};

use super::Consumer;
use crate::source::ResolveRequest;
use crate::trust_policy::Network;
use crate::{Error, Instant};

impl<T: AsRef<Consumer>> Network for T {
    async fn resolve(&self, request: ResolveRequest) -> Result<VerifiedManifest, Error> {
        self.as_ref().sources.resolve(&request).await
    }

    async fn check_offered(&self, prefix: &Name, timeout: Duration) -> Result<(), Error> {
        self.as_ref().sources.check_offered(prefix, timeout.min(self.timeout())).await
    }

    async fn catalog(&self, prefix: &Name) -> Result<Vec<PublicationName>, Error> {
        // The policy lists only revocation lists, of which an old one is better than none.
        self.as_ref().offered(prefix, false, true).await
    }

    async fn versions(&self, name: &Name) -> Result<Vec<PublicationName>, Error> {
        self.as_ref().offered(name, true, self.as_ref().allow_stale).await
    }

    async fn read(&self, manifest: &VerifiedManifest) -> Result<Vec<u8>, Error> {
        let segmentation = manifest.segmentation();
        let mut content = vec![0; segmentation.length() as usize];
        let mut fetch = self.as_ref().segments(manifest);
        let mut left = segmentation.segments();
        fetch.want(0..left);
        while left > 0 {
            let segments = fetch.batch().await?;
            fetch.release(segments.len());
            left -= segments.len() as u64;
            for segment in segments {
                let start = segmentation.bytes_of(segment.index()..segment.index()).start as usize;
                content[start..][..segment.content().len()].copy_from_slice(segment.content());
            }
        }
        self.as_ref().statement_costs().insert(manifest.name().prefix().clone(), fetch.stats());
        Ok(content)
    }

    fn source_count(&self) -> usize {
        self.as_ref().source_count
    }

    fn timeout(&self) -> Duration {
        self.as_ref().timeout
    }

    async fn sleep(&self, duration: Duration) {
        self.as_ref().runtime.sleep(duration).await;
    }

    fn now(&self) -> Instant {
        self.as_ref().runtime.now()
    }

    fn time(&self) -> Timestamp {
        self.as_ref().runtime.time()
    }
}
