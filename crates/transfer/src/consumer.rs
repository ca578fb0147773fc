//! The first interface to fetching, which does one thing at a time.

use std::collections::BTreeSet;

use ndnseal_net::{Face, FaceUri};
use ndnseal_packet::Name;
use ndnseal_security::{Trust, VerifiedManifest, VerifiedSegment};

use crate::{Client, ConsumerOptions, Error, FetchStats};

/// Fetches publications from one or more forwarders. It cannot be made without trust anchors.
#[derive(Debug)]
pub struct Consumer {
    pub(crate) client: Client,
}

impl Consumer {
    /// A consumer whose sources are `faces`.
    pub fn new(
        faces: impl IntoIterator<Item = Face>,
        trust: Trust,
        options: ConsumerOptions,
    ) -> Result<Self, Error> {
        Ok(Self { client: Client::new(faces, trust, options)? })
    }

    /// A consumer of the one forwarder at `uri`, with default options.
    pub async fn connect(uri: &FaceUri, trust: Trust) -> Result<Self, Error> {
        Ok(Self { client: Client::connect(uri, trust).await? })
    }

    /// Fetches and verifies the manifest of `name`: that version if it ends in one, else the newest
    /// that a source offers. Nothing can prove that it is the newest there is.
    pub async fn open(&mut self, name: &Name) -> Result<VerifiedManifest, Error> {
        self.client.open(name).await
    }

    /// Fetches `segments`, each named once, and hands them to `take` as they are verified.
    pub async fn fetch(
        &mut self,
        manifest: &VerifiedManifest,
        mut segments: Vec<u64>,
        mut take: impl FnMut(VerifiedSegment),
    ) -> Result<FetchStats, Error> {
        let mut seen = BTreeSet::new();
        segments.retain(|&index| index < manifest.segmentation().segments() && seen.insert(index));
        let mut remaining = segments.len();
        let mut fetch = self.client.segments(manifest);
        fetch.want(segments.into_iter());
        while remaining > 0 {
            let batch = fetch.batch().await?;
            remaining -= batch.len();
            fetch.release(batch.len());
            for segment in batch {
                take(segment);
            }
        }
        Ok(fetch.stats())
    }
}
