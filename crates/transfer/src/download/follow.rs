//! Following a live stream, checkpoint by checkpoint.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Fault, Hash, PublicationName, VerifiedManifest};

use super::{Plaintext, Report, ordered};
use crate::fetch::Patience;
use crate::{Consumer, Error, Progress};

/// How long the next checkpoint is awaited before the producer is asked whether it is still there.
const IDLE_CHECK: Duration = Duration::from_secs(2);
/// Digests of past checkpoints kept, to recognise a producer that has gone back: 2 MiB.
const REMEMBERED: usize = 1 << 16;

/// Where a follower joins a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Join {
    /// At its first byte. One checkpoint vouches for all that came before it.
    #[default]
    Start,
    /// After the bytes that this checkpoint covers.
    Checkpoint(u64),
    /// After all that is there now.
    Latest,
}

impl Consumer {
    /// Writes the stream `name` to `writer` as it grows, and returns its last checkpoint at its signed end.
    ///
    /// Each checkpoint must extend the one before, or this fails before writing any of its bytes.
    /// A producer that falls silent for the whole timeout gives [`Error::Truncated`].
    pub async fn follow(
        &mut self,
        name: &Name,
        join: Join,
        writer: impl Write + Send + 'static,
    ) -> Result<(VerifiedManifest, Report), Error> {
        let mut current = self.join(name, join).await?;
        let (writer, mut report) = (Arc::new(Mutex::new(writer)), Report::default());
        if join == Join::Start {
            report = self.append(None, &current, &writer).await?;
        }
        let mut digests = VecDeque::from([current.packet().implicit_digest()]);
        while current.checkpoint().is_some_and(|checkpoint| !checkpoint.end) {
            let truncated = |error: Error| match error.fault() {
                Fault::Network => Error::Truncated(current.name().as_name().clone()),
                _ => error,
            };
            let next = self.next_checkpoint(&current, &digests).await.map_err(truncated)?;
            let step = self.append(Some(&current), &next, &writer).await.map_err(truncated)?;
            report.bytes += step.bytes;
            report.network += step.network;
            digests.truncate(REMEMBERED - 1);
            digests.push_front(next.packet().implicit_digest());
            current = next;
        }
        Ok((current, report))
    }

    async fn join(&mut self, name: &Name, join: Join) -> Result<VerifiedManifest, Error> {
        let given = PublicationName::parse(name);
        let mut manifest = match &given {
            Some(given) if given.checkpoint().is_none() => {
                self.open(given.at_checkpoint(0).as_name()).await?
            }
            _ => self.open(name).await?,
        };
        if manifest.checkpoint().is_none() {
            return Err(Error::Usage(format!(
                "{} is not a live stream; fetch it without following",
                manifest.name()
            )));
        }
        if let Join::Checkpoint(sequence) = join {
            manifest = self.open(manifest.name().at_checkpoint(sequence).as_name()).await?;
        } else if given.is_some_and(|given| given.checkpoint().is_none()) {
            // Discovery goes by prefix, and may name another stream.
            let latest = self.open(&manifest.name().prefix().clone()).await.ok();
            manifest = latest
                .filter(|latest| latest.name().at_checkpoint(0) == *manifest.name())
                .unwrap_or(manifest);
        }
        Ok(manifest)
    }

    /// `digests` are those of `current` and the checkpoints before it, newest first.
    async fn next_checkpoint(
        &mut self,
        current: &VerifiedManifest,
        digests: &VecDeque<Hash>,
    ) -> Result<VerifiedManifest, Error> {
        let (name, timeout) = (current.name(), self.client.options().timeout);
        let sequence = name.checkpoint().expect("only checkpoints are followed");
        let next = name.at_checkpoint(sequence.saturating_add(1));
        let patience = |timeout| Patience { timeout, through_no_route: true };
        loop {
            if let Ok(checkpoint) =
                self.client.open_with(next.as_name(), patience(IDLE_CHECK.min(timeout))).await
            {
                return Ok(checkpoint);
            }
            let latest = self.client.open_with(name.prefix(), patience(timeout)).await?;
            let same_stream = latest.name().version() == name.version();
            let age = latest
                .name()
                .checkpoint()
                .filter(|_| same_stream)
                .map(|latest| sequence.checked_sub(latest));
            let contradicts = match age {
                Some(None) => {
                    return self.client.open_with(next.as_name(), patience(timeout)).await;
                }
                Some(Some(age)) => digests
                    .get(age as usize)
                    .is_some_and(|digest| *digest != latest.packet().implicit_digest()),
                // The publisher has signed something else under this name, without ending the stream.
                None => latest.name().version() >= name.version(),
            };
            if contradicts {
                return Err(ndnseal_security::Error::Fork(latest.name().as_name().clone()).into());
            } else if age.is_none() {
                return self.client.open_with(next.as_name(), patience(timeout)).await;
            }
        }
    }

    /// Writes the bytes that `next` adds to `previous`.
    async fn append(
        &mut self,
        previous: Option<&VerifiedManifest>,
        next: &VerifiedManifest,
        writer: &Arc<Mutex<impl Write + Send + 'static>>,
    ) -> Result<Report, Error> {
        let (start, first) = previous
            .map(|previous| previous.segmentation())
            .map_or((0, 0), |old| (old.length(), old.segments() - 1));
        let (bytes, segments) =
            (start..next.segmentation().length(), first..next.segmentation().segments());
        if bytes.end < bytes.start || segments.is_empty() {
            return Err(ndnseal_security::Error::Fork(next.name().as_name().clone()).into());
        }
        let (plaintext, mut previous, writer) =
            (Plaintext::new(next, None, false)?, previous.cloned(), writer.clone());
        self.run(next, move |handle| {
            handle.want(segments.clone());
            let vet = |overlap: &_| {
                previous.take().map_or(Ok(()), |previous| {
                    Ok(plaintext.manifest().check_extends(&previous, overlap)?)
                })
            };
            let mut writer = writer.lock().expect("one job runs at a time");
            ordered::write(
                handle,
                &plaintext,
                bytes,
                segments,
                &mut *writer,
                &Progress::default(),
                vet,
            )
        })
        .await
    }
}
