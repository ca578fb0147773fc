//! Asking several sources the same question, and choosing among their answers.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures_channel::oneshot;
use futures_util::future::{BoxFuture, Either, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use ndnseal_format::delta;
use ndnseal_format::link::Link;
use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Fault, PublicationName, VerifiedManifest};

use super::interface::{CatalogRequest, Repeat, ResolveRequest, Source, Timer, Traffic};
use crate::fetch::{TIME_TO_NAME, TIME_TO_PROVE};
use crate::trust_policy::{TrustError, is_revoked};
use crate::{Error, SourceError};

/// The pause before a source is asked again, which doubles up to the maximum.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// What a silent source adds to the listing of several.
const CATALOG_TIMEOUT: Duration = Duration::from_secs(2);
/// What a silent source adds to a download by being asked for repeats.
const HINT_TIMEOUT: Duration = Duration::from_secs(2);
/// Above the number of names that a command opens at once.
const MAX_RESOLVED: usize = 256;

/// All sources of one client. Any one of them is enough, and the failures of others are warnings.
#[derive(Debug)]
pub struct SourceSet {
    sources: Vec<Arc<dyn Source>>,
    timer: Box<dyn Timer>,
    timeout: Duration,
    /// The latest resolved versions, each with a source that gave it. The newest come first.
    resolved: Mutex<VecDeque<(PublicationName, usize)>>,
    /// The failures that have been warned of: the source, the fault, and whether it is transient.
    warned: Mutex<Vec<(usize, Fault, bool)>>,
}

impl SourceSet {
    /// There must be at least one source. A transient failure is retried for `timeout`.
    pub fn new(sources: Vec<Arc<dyn Source>>, timer: Box<dyn Timer>, timeout: Duration) -> Self {
        assert!(!sources.is_empty(), "a set needs a source");
        Self { sources, timer, timeout, resolved: Mutex::default(), warned: Mutex::default() }
    }

    /// The sources, in the order in which they were given.
    pub fn sources(&self) -> &[Arc<dyn Source>] {
        &self.sources
    }

    /// The highest version that any source has and that verifies, or else the most telling error.
    ///
    /// If the highest version of one source is revoked or withdrawn, that source may have another
    /// that is higher than the rest offer. [`TrustError::MayBeOutranked`] then names their best.
    pub async fn resolve(&self, request: &ResolveRequest) -> Result<VerifiedManifest, Error> {
        request.check()?;
        let (first_found, found) = oneshot::channel::<()>();
        let (mut first_found, found) = (Some(first_found), found.map(drop).shared());
        let mut answers = Answers::new(self, |number| {
            self.resolve_at(number, request, found.clone().boxed()).boxed()
        });
        let mut best: Option<VerifiedManifest> = None;
        while let Some((number, manifest)) = answers.next().await {
            let rank = |it: &VerifiedManifest| (it.name().version(), it.name().checkpoint());
            let mut resolved = locked(&self.resolved);
            resolved.truncate(MAX_RESOLVED - 1);
            resolved.push_front((manifest.name().clone(), number));
            if *manifest.name().as_name() == request.name {
                return Ok(manifest);
            }
            best = best.into_iter().chain([manifest]).max_by_key(rank);
            drop(first_found.take());
        }
        match best {
            Some(best) if answers.has_revoked && *best.name().prefix() == request.name => {
                Err(TrustError::MayBeOutranked { lower: best.name().as_name().clone() }.into())
            }
            best => best.ok_or_else(|| answers.into_error()),
        }
    }

    /// Succeeds as soon as one source has some version of `name`.
    pub async fn check_offered(&self, name: &Name, timeout: Duration) -> Result<(), Error> {
        let mut answers = Answers::new(self, |number| {
            let attempt = move || self.sources[number].check_offered(name, timeout);
            self.retry((number, name), timeout, Error::is_transient, attempt).boxed()
        });
        let is_offered = match select(pin!(answers.next()), self.timer.sleep(timeout)).await {
            Either::Left((offer, _)) => offer.is_some(),
            Either::Right(_) => return Err(Error::Timeout(name.clone(), timeout)),
        };
        if is_offered { Ok(()) } else { Err(answers.into_error()) }
    }

    /// The anchor that `link` was made with, from any source that has it.
    pub async fn find_anchor(&self, link: &Link) -> Result<Certificate, Error> {
        let (name, key_name) = (link.name(), link.anchor_key_name());
        let mut answers = Answers::new(self, |number| {
            let attempt = move || self.sources[number].certificates(name, key_name);
            let offered = self.retry((number, name), self.timeout, Error::is_transient, attempt);
            let find = |offered: Vec<Certificate>| {
                offered.into_iter().find(|it| link.is_anchor(it)).ok_or_else(|| {
                    let cause = format!(
                        "no source has the anchor {key_name} that the link was made with; ask the sender for a new link"
                    );
                    Error::from(SourceError::new(Fault::Verification, cause))
                })
            };
            offered.map(move |offered| offered.and_then(find)).boxed()
        });
        match answers.next().await {
            Some((_, anchor)) => Ok(anchor),
            None => Err(answers.into_error()),
        }
    }

    /// The versions that any source says it has, by name and then from the lowest.
    pub async fn catalog(&self, request: &CatalogRequest) -> Result<Vec<PublicationName>, Error> {
        if self.sources.len() > 1 && request.timeout > CATALOG_TIMEOUT {
            let brief = CatalogRequest { timeout: CATALOG_TIMEOUT, ..request.clone() };
            if let Ok(versions) = self.merged_catalog(&brief).await {
                return Ok(versions);
            }
        }
        self.merged_catalog(request).await
    }

    /// As [`Source::delta`], from the first source that has the answer.
    pub async fn delta(
        &self,
        version: &PublicationName,
        request: &delta::Request,
        timeout: Duration,
    ) -> Result<(Bytes, Traffic), Error> {
        let holders = self.holders_of(version);
        let mut numbers: Vec<_> = (0..self.sources.len()).collect();
        numbers.sort_by_key(|&number| !holders[number]);
        let mut outcome = Err(Error::NotServed(version.as_name().clone()));
        for number in numbers {
            if outcome.is_err() && (holders[number] || self.sources[number].capacity() > 0) {
                let attempt = || self.sources[number].delta(version, request, timeout);
                outcome = self
                    .retry((number, version.as_name()), timeout, Error::is_transient, attempt)
                    .await;
            }
        }
        outcome
    }

    /// The [repeats](Source::repeats) from the first source of `manifest`'s version that knows any.
    /// They ascend within the content, and each starts after the end of its original.
    pub async fn repeats(&self, manifest: &VerifiedManifest) -> Vec<Repeat> {
        let (version, length) = (manifest.name(), manifest.segmentation().length());
        let holders = self.holders_of(version);
        for (number, source) in self.sources.iter().enumerate().filter(|(at, _)| holders[*at]) {
            let silence = pin!(self.silence_of(number, HINT_TIMEOUT));
            let Either::Left((Ok(mut repeats), _)) = select(source.repeats(version), silence).await
            else {
                continue;
            };
            let mut end = 0;
            repeats.retain(|Repeat { bytes, original }| {
                let is_sound = (end..bytes.end).contains(&bytes.start)
                    && bytes.end <= length
                    && original.saturating_add(bytes.end - bytes.start) <= bytes.start;
                if is_sound {
                    end = bytes.end;
                }
                is_sound
            });
            if !repeats.is_empty() {
                return repeats;
            }
        }
        Vec::new()
    }

    /// What all sources have sent and received so far.
    pub fn traffic(&self) -> Traffic {
        let each = || self.sources.iter().map(|source| source.traffic());
        Traffic {
            bytes_sent: each().map(|it| it.bytes_sent).sum(),
            bytes_received: each().map(|it| it.bytes_received).sum(),
        }
    }

    /// For each source, whether it has lately resolved `version`. If none has, all are taken to.
    pub(crate) fn holders_of(&self, version: &PublicationName) -> Vec<bool> {
        let mut holders = vec![false; self.sources.len()];
        for (_, number) in locked(&self.resolved).iter().filter(|(name, _)| name == version) {
            holders[*number] = true;
        }
        if !holders.contains(&true) {
            holders.fill(true);
        }
        holders
    }

    /// Warns once of each kind of failure of a source, unless it is the only one.
    pub(crate) fn warn(&self, number: usize, error: &Error) {
        let kind = (number, error.fault(), error.is_transient());
        let mut warned = locked(&self.warned);
        if self.sources.len() > 1 && matches!(error, Error::Source(_)) && !warned.contains(&kind) {
            warned.push(kind);
            tracing::warn!("{error}");
        }
    }

    /// Resolves at one source, which gets only a little longer once another has `found` a version.
    async fn resolve_at(
        &self,
        number: usize,
        request: &ResolveRequest,
        found: BoxFuture<'_, ()>,
    ) -> Result<VerifiedManifest, Error> {
        let source = &self.sources[number];
        let may_pass = |error: &Error| {
            error.is_transient() || request.wait.is_some() && error.fault() == Fault::Network
        };
        let timeout = request.wait.unwrap_or(self.timeout);
        let resolve =
            self.retry((number, &request.name), timeout, may_pass, || source.resolve(request));
        let grace = async {
            found.await;
            let mut time_to_name = self.timer.sleep(TIME_TO_NAME);
            let offer = source.check_offered(&request.name, TIME_TO_NAME);
            match select(offer, &mut time_to_name).await {
                Either::Left((Ok(()), _)) => self.timer.sleep(TIME_TO_PROVE).await,
                Either::Left((Err(_), rest)) => rest.await,
                Either::Right(_) => {}
            }
        };
        match select(pin!(resolve), pin!(grace)).await {
            Either::Left((manifest, _)) => {
                manifest.and_then(|it| request.check_name(it.name()).map(|()| it))
            }
            Either::Right(_) => Err(Error::Timeout(request.name.clone(), TIME_TO_NAME)),
        }
    }

    async fn merged_catalog(
        &self,
        request: &CatalogRequest,
    ) -> Result<Vec<PublicationName>, Error> {
        let has_answer = &AtomicBool::new(false);
        let mut answers = Answers::new(self, |number| {
            let may_pass = |error: &Error| error.is_transient() && !has_answer.load(Relaxed);
            let attempt = move || self.sources[number].catalog(request);
            self.retry((number, &request.prefix), request.timeout, may_pass, attempt).boxed()
        });
        let mut all = Vec::new();
        while let Some((_, versions)) = answers.next().await {
            has_answer.store(true, Relaxed);
            all.extend(versions.into_iter().filter(|it| request.includes(it.prefix())));
        }
        if !has_answer.load(Relaxed) {
            return Err(answers.into_error());
        }
        all.sort_by(|a, b| (a.prefix(), a.version()).cmp(&(b.prefix(), b.version())));
        all.dedup();
        Ok(all)
    }

    /// Repeats `attempt` about `name` at one source while its failure `may_pass`, for up to `timeout`.
    async fn retry<'a, T>(
        &self,
        (number, name): (usize, &Name),
        timeout: Duration,
        may_pass: impl Fn(&Error) -> bool,
        attempt: impl Fn() -> BoxFuture<'a, Result<T, Error>>,
    ) -> Result<T, Error> {
        let started = self.timer.now();
        let mut pause = FIRST_PAUSE;
        loop {
            let silence = self.silence_of(number, timeout.max(self.timeout));
            let error = match select(attempt(), pin!(silence)).await {
                Either::Left((Ok(answer), _)) => return Ok(answer),
                Either::Left((Err(error), _)) => error,
                Either::Right(_) => Error::Timeout(name.clone(), timeout),
            };
            self.warn(number, &error);
            if !may_pass(&error) || self.timer.now() - started + pause >= timeout {
                return Err(error);
            }
            self.timer.sleep(pause).await;
            pause = MAX_PAUSE.min(2 * pause);
        }
    }

    /// Ends once a source has received nothing for a little over `timeout`, so that its own error
    /// comes first. The wait is in steps, of which a suspended process loses only one.
    async fn silence_of(&self, number: usize, timeout: Duration) {
        const STEPS: u32 = 4;
        let mut quiet_steps = 0;
        while quiet_steps <= STEPS {
            let before = self.sources[number].traffic().bytes_received;
            self.timer.sleep(timeout / STEPS).await;
            let is_quiet = self.sources[number].traffic().bytes_received == before;
            quiet_steps = if is_quiet { quiet_steps + 1 } else { 0 };
        }
    }
}

/// The answers of all sources to one question, as they come.
struct Answers<'a, T> {
    set: &'a SourceSet,
    pending: FuturesUnordered<BoxFuture<'a, (usize, Result<T, Error>)>>,
    /// The sources that have not answered.
    awaited: Vec<usize>,
    /// The most telling so far.
    error: Option<Error>,
    /// Whether a source has answered with a version that is revoked or withdrawn.
    has_revoked: bool,
}

impl<'a, T: 'a> Answers<'a, T> {
    fn new(set: &'a SourceSet, ask: impl Fn(usize) -> BoxFuture<'a, Result<T, Error>>) -> Self {
        let awaited: Vec<_> = (0..set.sources.len()).collect();
        let ask = |&number: &usize| ask(number).map(move |answer| (number, answer)).boxed();
        Self {
            set,
            pending: awaited.iter().map(ask).collect(),
            awaited,
            error: None,
            has_revoked: false,
        }
    }

    /// The next success, and its source. Sources that are down count only until one has answered.
    async fn next(&mut self) -> Option<(usize, T)> {
        let sources = &self.set.sources;
        while self.awaited.len() == sources.len()
            || self.awaited.iter().any(|&number| sources[number].capacity() > 0)
        {
            let (number, outcome) = self.pending.next().await?;
            self.awaited.retain(|&other| other != number);
            match outcome {
                Ok(answer) => return Some((number, answer)),
                Err(error) => {
                    self.has_revoked |= matches!(&error, Error::Security(it) if is_revoked(it));
                    self.error =
                        self.error.take().into_iter().chain([error]).max_by_key(Error::weight);
                }
            }
        }
        None
    }

    fn into_error(self) -> Error {
        self.error.expect("some source has answered, and none with success")
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
