//! NDN as a source: all of a client's faces, with Interests and congestion control inside.

use std::convert::Infallible;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_channel::oneshot;
use futures_util::future::{Either, select, select_all};
use ndnseal_format::delta;
use ndnseal_packet::{Data, Interest, Name};
use ndnseal_security::{Certificate, PublicationName, Releases, VerifiedManifest};

use super::driver::DriverHandle;
use super::faces::{Face, FaceCommand, Faces, SharedFaceStatus};
use super::fetch::Fetch;
use super::{Runtime, Settings};
use crate::catalog::{self, Ask};
use crate::fetch::{Fanout, FetchStats};
use crate::source::{
    Batch, CatalogRequest, Notify, ReadRequest, ResolveRequest, Source, Timer, Traffic,
    async_trait, fetch_certificate, watch_face,
};
use crate::{Error, Instant};

/// The engine shares its window among any number of ranges, so this only has to keep it busy.
const MAX_READS: usize = 64;

/// All of a consumer's faces as one [`Source`].
pub struct NdnSource<F: Face> {
    driver: DriverHandle<Faces<F>>,
    runtime: Arc<dyn Runtime>,
    status: Arc<SharedFaceStatus>,
    face_count: usize,
    timeout: Duration,
}

impl<F: Face> NdnSource<F> {
    /// There must be at least one face. `seed` should be random.
    pub fn new(faces: Vec<F>, settings: &Settings, runtime: impl Runtime, seed: u64) -> Self {
        let runtime: Arc<dyn Runtime> = Arc::new(runtime);
        let face_count = faces.len();
        let mut faces = Faces::new(faces, &settings.fetch, seed);
        faces.hint.clone_from(&settings.forwarding_hint);
        let status = faces.status.clone();
        let driver = DriverHandle::new(faces, settings.trace.clone(), runtime.clone());
        Self { driver, runtime, status, face_count, timeout: settings.fetch.timeout }
    }

    /// Hands `command` to the first face, in the task that runs it.
    pub fn command(&self, command: F::Command) {
        self.driver.send(FaceCommand::ForFirstFace(command));
    }

    pub(super) fn face_count(&self) -> usize {
        self.face_count
    }

    /// Begins a fetch of segments of `manifest`, which wants none yet.
    pub(super) fn segments(&self, manifest: &VerifiedManifest) -> Fetch {
        self.driver.fetch(manifest)
    }
}

#[async_trait]
impl<F: Face> Source for NdnSource<F> {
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

    async fn certificates(&self, name: &Name, key_name: &Name) -> Result<Vec<Certificate>, Error> {
        let versioned = PublicationName::parse(name);
        let prefix = versioned.as_ref().map_or(name, PublicationName::prefix);
        Ok(vec![fetch_certificate(self, key_name, prefix, self.runtime.time().unix()).await?])
    }

    async fn check_offered(&self, name: &Name, timeout: Duration) -> Result<(), Error> {
        let interest = Interest::builder(PublicationName::discovery(name)).can_be_prefix();
        let offer = pin!(self.ask(interest, Fanout::First, timeout));
        if !Releases::is_name(name) {
            return offer.await.map(drop);
        }
        // Every open asks this, and must not wait out a forwarder that says "no" with silence.
        match select(offer, pin!(catalog::is_empty(self, name, timeout))).await {
            Either::Left((offer, _)) => offer.map(drop),
            Either::Right((true, _)) => Err(Error::NotServed(name.clone())),
            Either::Right((false, offer)) => offer.await.map(drop),
        }
    }

    async fn watch(&self, prefix: &Name, timer: &dyn Timer, notify: Notify<'_>) -> Infallible {
        let watch = |face| Box::pin(watch_face(self, face, prefix, timer, notify));
        select_all((0..self.face_count).map(watch)).await.0
    }

    async fn delta(
        &self,
        version: &PublicationName,
        request: &delta::Request,
        timeout: Duration,
    ) -> Result<(Bytes, Traffic), Error> {
        if let delta::Kind::WideSums(_) = request.kind {
            return Err(Error::NotServed(version.as_name().clone()));
        }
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
        let SharedFaceStatus { bytes_sent, bytes_received, .. } = &*self.status;
        Traffic {
            bytes_sent: bytes_sent.load(Relaxed),
            bytes_received: bytes_received.load(Relaxed),
        }
    }
}

impl<F: Face> Ask for NdnSource<F> {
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
        self.runtime.now()
    }
}

impl<F: Face> fmt::Debug for NdnSource<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NdnSource").field("status", &self.status).finish_non_exhaustive()
    }
}
