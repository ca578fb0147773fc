//! NDN as a source: all of a client's faces, with Interests and congestion control inside.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ndnseal_format::delta;
use ndnseal_net::Face;
use ndnseal_packet::{Data, Interest, Name};
use ndnseal_proto::Error;
use ndnseal_proto::catalog::{self, Ask};
use ndnseal_proto::fetch::{Fanout, FetchStats};
use ndnseal_proto::source::{
    Batch, CatalogRequest, ReadRequest, ResolveRequest, Source, Timer, Traffic, async_trait,
};
use ndnseal_security::{PublicationName, VerifiedManifest};
use tokio::sync::oneshot;

use super::clock::TokioTimer;
use super::driver::DriverHandle;
use super::faces::{FaceCommand, FaceStatus, Faces};
use super::fetch::Fetch;
use super::options::ConsumerOptions;

/// The engine shares its window among any number of ranges, so this only has to keep it busy.
const MAX_READS: usize = 64;

pub(super) struct NdnSource {
    driver: DriverHandle<Faces>,
    status: Arc<FaceStatus>,
    timeout: Duration,
}

impl NdnSource {
    pub(super) fn new(faces: Vec<Face>, options: &ConsumerOptions) -> Result<Self, Error> {
        let seed = getrandom::u64().map_err(|_| ndnseal_security::Error::Randomness)?;
        let mut faces = Faces::new(faces, &options.for_engine(), seed);
        faces.hint.clone_from(&options.forwarding_hint);
        let status = faces.status.clone();
        Ok(Self {
            driver: DriverHandle::new(faces, options.trace.clone()),
            status,
            timeout: options.timeout,
        })
    }

    pub(super) fn command(&self, command: FaceCommand) {
        self.driver.send(command);
    }

    /// Begins a fetch of segments of `manifest`, which wants none yet.
    pub(super) fn segments(&self, manifest: &VerifiedManifest) -> Fetch {
        self.driver.fetch(manifest)
    }
}

#[async_trait]
impl Source for NdnSource {
    async fn resolve(&self, request: &ResolveRequest) -> Result<VerifiedManifest, Error> {
        let (reply, outcome) = oneshot::channel();
        self.driver.send(FaceCommand::Resolve { request: request.clone(), reply });
        outcome.await.unwrap_or(Err(Error::Stopped))
    }

    async fn catalog(&self, request: &CatalogRequest) -> Result<Vec<PublicationName>, Error> {
        catalog::gather(self, request).await
    }

    async fn read(
        &self,
        request: &ReadRequest,
        deliver: &mut (dyn FnMut(Batch) + Send),
    ) -> Result<(), Error> {
        let mut fetch = self.segments(&request.manifest);
        fetch.want(request.segments.clone());
        let mut left = request.segments.end - request.segments.start;
        let mut reported = FetchStats::default();
        while left > 0 {
            let segments = fetch.batch().await?;
            // From here on they count against the window of the caller.
            fetch.release(segments.len());
            left -= segments.len() as u64;
            let earlier = std::mem::replace(&mut reported, fetch.stats());
            deliver(Batch::Verified(segments, reported.since(earlier)));
        }
        Ok(())
    }

    async fn check_offered(&self, name: &Name, timeout: Duration) -> Result<(), Error> {
        let interest = Interest::builder(PublicationName::discovery(name)).can_be_prefix();
        self.ask(interest, Fanout::First, timeout).await.map(drop)
    }

    async fn delta(
        &self,
        version: &PublicationName,
        request: &delta::Request,
        timeout: Duration,
    ) -> Result<(Bytes, Traffic), Error> {
        let interest = Interest::builder(request.name(version));
        let bytes_sent = interest.clone().nonce(0).build().wire().len() as u64;
        let answer = self.ask(interest, Fanout::Any, timeout).await?.swap_remove(0);
        let cost = Traffic { bytes_sent, bytes_received: answer.wire().len() as u64 };
        Ok((answer.wire().slice_ref(answer.content()), cost))
    }

    fn capacity(&self) -> usize {
        if self.status.is_down.load(Relaxed) { 0 } else { MAX_READS }
    }

    fn traffic(&self) -> Traffic {
        let FaceStatus { bytes_sent, bytes_received, .. } = &*self.status;
        Traffic {
            bytes_sent: bytes_sent.load(Relaxed),
            bytes_received: bytes_received.load(Relaxed),
        }
    }
}

impl Ask for NdnSource {
    async fn express(
        &self,
        interest: Interest,
        fanout: Fanout,
        timeout: Duration,
    ) -> Result<Vec<Data>, Error> {
        let (reply, outcome) = oneshot::channel();
        self.driver.send(FaceCommand::Ask { interest, fanout, timeout, reply });
        outcome.await.unwrap_or(Err(Error::Stopped))
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn now(&self) -> Instant {
        TokioTimer.now()
    }
}

impl fmt::Debug for NdnSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NdnSource").field("status", &self.status).finish_non_exhaustive()
    }
}
