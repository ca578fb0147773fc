//! Signing a file as it grows.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ndnseal_files::{Context, FileLock};
use ndnseal_packet::Name;
use ndnseal_security::{Hash, Manifest, Signer, StreamSigner, Timestamp};

use super::outputs::check_apart;
use super::previous::Previous;
use super::secrets::{KeyScanningReader, MAX_KEY_LEN};
use super::{Publication, PublishOptions, clock_version, credentials};
use crate::directory::check_named;
use crate::reader::{ContentReader, FileContent, blocks, len};
use crate::seal::StreamSeal;
use crate::{ContentError, Damage, Progress, Seal};

/// How often the file's length is looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Keeps a checkpoint's new leaves, which are held in memory, to some tens of megabytes.
const MAX_CHECKPOINT_BYTES: u64 = 1 << 30;

/// Signs checkpoints over a file that is only appended to.
///
/// Bytes are on disk before they are signed, and a checkpoint is on disk before it is served. So a
/// stream that is opened again continues where it was, and never forks.
///
/// ```
/// # use ndnseal_security::{Algorithm, PrivateKey, Signer};
/// # use ndnseal_content::{Control, LiveStream};
/// # let now = std::time::SystemTime::now().into();
/// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
/// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("log");
/// std::fs::write(&path, "started\n")?;
/// let stream = LiveStream::open(&path, &"/lab/log".parse()?, signer, &Default::default())?;
/// // A producer that serves this sees each checkpoint as it is signed.
/// let publication = stream.publication()?;
/// stream.run(|| Control::End)?;
/// assert!(publication.seal().manifest().checkpoint().is_some_and(|last| last.end));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct LiveStream {
    content: FileContent,
    log: FileLock,
    seal: Arc<StreamSeal>,
    signer: StreamSigner,
    options: PublishOptions,
}

/// What a running [`LiveStream`] is to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Control {
    /// Go on signing what is appended.
    Continue,
    /// Sign all that is there as the stream's end. Nothing can follow it.
    End,
    /// Stop, and leave the stream open for a later run.
    Stop,
}

impl LiveStream {
    /// Continues the stream in the seal of `path`, or starts one under `name` if there is no seal.
    ///
    /// A seal is continued only if it was signed under one of the signer's certificates or an anchor
    /// of [`trust`](PublishOptions::trust), and the file starts with all that it covers. That takes
    /// one pass over the file.
    pub fn open(
        path: &Path,
        name: &Name,
        signer: Signer,
        options: &PublishOptions,
    ) -> Result<Self, ContentError> {
        let amount = options.checkpoint_bytes;
        if !(1..=MAX_CHECKPOINT_BYTES).contains(&amount) {
            return Err(ContentError::CheckpointAmount { bytes: amount });
        }
        // What can be refused is refused before a seal is created.
        let versioned = options.versioned(name, clock_version())?;
        let new = StreamSigner::new(versioned, signer, &options.sign, crate::now())?;
        let content = FileContent::open(path)?.growing();
        let seal_path = options.seal_path(path)?;
        check_apart(&seal_path, path)?;
        check_named(path, &options.allow_private)?;
        credentials::check(new.signer(), options)?;
        Previous::beside(path, options)?.check_encryption(options)?;
        if !seal_path.exists() {
            KeyScanningReader::new(new.signer(), options, &content, content.size()?, path)?
                .check(0..amount)?;
        }

        let log = FileLock::open(&seal_path, &seal_path)?;
        let hash = options.sign.scheme.tree_hash();
        let chain = new.signer().chain();
        let seal =
            StreamSeal::resume(log.file(), &seal_path, hash, chain, options.trust.anchors())?;
        let last = seal.last();
        let signer = match &last {
            Some(last) => signer_after(last, &seal_path, name, new.signer(), options)?,
            None => new,
        };
        let stream = Self { content, log, seal: Arc::new(seal), signer, options: options.clone() };
        match &last {
            Some(last) => stream.check_history(last, &options.progress)?,
            None => stream.checkpoint(stream.content.size()?.min(amount), false)?,
        }
        credentials::warn_if_ending(stream.signer.signer(), options);
        Ok(stream)
    }

    /// The stream as a producer serves it. It sees each new checkpoint.
    pub fn publication(&self) -> Result<Publication, ContentError> {
        let content = FileContent::open(self.content.path())?.into_watched()?;
        Ok(Publication::new(self.seal.clone().into(), content))
    }

    /// Signs checkpoints until the stream has ended or `control`, asked often, says to stop. Blocks.
    ///
    /// It fails once the signer's certificate or the stream's expiry has passed, once the signer is
    /// known to be revoked, and rather than sign a private key.
    pub fn run(self, mut control: impl FnMut() -> Control) -> Result<(), ContentError> {
        let started = Instant::now();
        let mut cadence = Cadence::new(self.options.checkpoint_interval);
        let amount = self.options.checkpoint_bytes;
        loop {
            let last = self.seal.last().expect("opening signs the first checkpoint");
            // Asked first, so that the length read next takes in all that came before the end.
            let control = control();
            let pending = self.pending_after(&last)?;
            if control == Control::Stop || is_end(&last) {
                return Ok(());
            }
            self.check_unexpired(crate::now())?;

            let now = started.elapsed();
            let is_due = pending > 0 && now >= cadence.due;
            if control == Control::End || pending >= amount || is_due {
                credentials::check_not_revoked(self.signer.signer(), &self.options)?;
                cadence.signed_at(now);
                let length = last.segmentation().length() + pending.min(amount);
                self.checkpoint(length, control == Control::End && pending <= amount)?;
            } else {
                std::thread::sleep(cadence.pause(now));
            }
        }
    }

    /// Refuses a file that does not start with the bytes that `last` covers.
    fn check_history(&self, last: &Manifest, progress: &Progress) -> Result<(), ContentError> {
        let seal = Seal::from(self.seal.clone());
        let found = self.content.size()?;
        let signed = last.segmentation().length();
        let damage = Damage {
            size: (found < signed).then_some((found, signed)),
            ..seal.compare_segments(last, &self.content, found, progress)?
        };
        damage.into_result(self.content.path())
    }

    /// The bytes that the file has gained since `last`.
    fn pending_after(&self, last: &Manifest) -> Result<u64, ContentError> {
        self.content.check_unchanged()?;
        let path = self.content.path();
        let Some(pending) = self.content.size()?.checked_sub(last.segmentation().length()) else {
            return Err(ContentError::Changed(path.into()));
        };
        if pending > 0 && is_end(last) {
            let name = last.name().as_name().clone();
            return Err(ContentError::GrownPastEnd { name, path: path.into() });
        }
        Ok(pending)
    }

    fn check_unexpired(&self, now: Timestamp) -> Result<(), ContentError> {
        let path = self.content.path();
        let own = self.signer.signer().certificate();
        if now > own.not_after() {
            return Err(ContentError::SignerExpired {
                path: path.into(),
                certificate: own.name().clone(),
                at: own.not_after(),
            });
        }
        match self.options.sign.expires {
            Some(at) if now > at => Err(ContentError::StreamExpired { path: path.into(), at }),
            _ => Ok(()),
        }
    }

    /// Looks for keys in the bytes from `signed` to `length`, and for one that started before them.
    fn check_keys(&self, signed: u64, length: u64) -> Result<(), ContentError> {
        let path = self.content.path();
        let searched = KeyScanningReader::new(
            self.signer.signer(),
            &self.options,
            &self.content,
            length,
            path,
        )?;
        searched.check(signed.saturating_sub(MAX_KEY_LEN)..length)
    }

    fn checkpoint(&self, length: u64, end: bool) -> Result<(), ContentError> {
        self.content.file().sync_data().doing("flush", self.content.path())?;
        let previous = self.seal.last();
        self.check_keys(previous.as_ref().map_or(0, |it| it.segmentation().length()), length)?;
        let mut leaves = self.new_leaves(previous.as_ref(), length)?;
        let last_leaf = leaves.pop().expect("the last segment is always hashed");
        self.seal.append(self.log.file(), &leaves, |tree| {
            Ok(self.signer.sign(previous.as_ref(), length, tree, last_leaf, end)?)
        })
    }

    /// The leaves from the last segment of `previous` on. Nothing before that is read again.
    fn new_leaves(
        &self,
        previous: Option<&Manifest>,
        length: u64,
    ) -> Result<Vec<Hash>, ContentError> {
        let segmentation = self.signer.segmentation(length)?;
        let first = previous.map_or(0, |previous| previous.segmentation().segments() - 1);
        let mut buffer = Vec::new();
        let mut leaves = Vec::new();
        for block in blocks(&segmentation, first..segmentation.segments()) {
            self.content.read_exactly(segmentation.bytes_of(block.clone()), &mut buffer)?;
            if block.start == first && previous.is_some_and(|it| !keeps_last_segment(it, &buffer)) {
                return Err(ContentError::Changed(self.content.path().into()));
            }
            segmentation.leaves(block.start, &buffer, &mut leaves);
        }
        Ok(leaves)
    }
}

impl std::fmt::Debug for LiveStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LiveStream").field("content", &self.content.path()).finish_non_exhaustive()
    }
}

/// When checkpoints are due, in time since the run began.
struct Cadence {
    interval: Duration,
    due: Duration,
}

impl Cadence {
    fn new(interval: Duration) -> Self {
        Self { interval, due: interval }
    }

    /// A checkpoint that is on time keeps the beat, so that small delays do not add up.
    fn signed_at(&mut self, now: Duration) {
        let is_on_time = now.checked_sub(self.due).is_some_and(|late| late < POLL_INTERVAL);
        let beat = if is_on_time { self.due } else { now };
        self.due = beat.saturating_add(self.interval);
    }

    /// How long to sleep before the file is looked at again.
    fn pause(&self, now: Duration) -> Duration {
        if now < self.due { POLL_INTERVAL.min(self.due - now) } else { POLL_INTERVAL }
    }
}

/// The signer of the checkpoints after `last`, whose name and layout `options` must agree with.
fn signer_after(
    last: &Manifest,
    seal: &Path,
    name: &Name,
    signer: &Signer,
    options: &PublishOptions,
) -> Result<StreamSigner, ContentError> {
    let name = options.versioned(name, last.name().version())?;
    let scheme = last.segmentation().scheme();
    let segment_size = last.segmentation().segment_size();
    let is_same_stream = name.prefix() == last.name().prefix()
        && name.version() == last.name().version()
        && options.sign.scheme == scheme
        && options.sign.segment_size.is_none_or(|size| size == segment_size);
    if !is_same_stream {
        let name = last.name().as_name().clone();
        let other = ContentError::OtherStream { seal: seal.into(), name, scheme, segment_size };
        return Err(other);
    }
    let mut sign = options.sign.clone();
    sign.segment_size = Some(segment_size);
    Ok(StreamSigner::new(name, signer.clone(), &sign, crate::now())?)
}

fn is_end(checkpoint: &Manifest) -> bool {
    checkpoint.checkpoint().is_some_and(|checkpoint| checkpoint.end)
}

/// Whether `bytes` start with the last segment of `checkpoint`.
fn keeps_last_segment(checkpoint: &Manifest, bytes: &[u8]) -> bool {
    let segmentation = checkpoint.segmentation();
    let last = segmentation.segments() - 1;
    let mut leaf = Vec::new();
    segmentation.leaves(last, &bytes[..len(&segmentation.bytes_of(last..last + 1))], &mut leaf);
    checkpoint.peaks().ends_with(&leaf)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checkpoints_keep_their_interval_however_long_signing_and_waking_take() {
        let millis = Duration::from_millis;
        let mut cadence = Cadence::new(millis(100));
        let mut now = Duration::ZERO;
        for count in 1..=100 {
            while now < cadence.due {
                now += cadence.pause(now) + millis(1);
            }
            assert!((millis(100 * count)..=millis(100 * count + 1)).contains(&now), "{now:?}");
            cadence.signed_at(now);
            now += millis(33);
        }
        // After a quiet spell there is no burst to catch up.
        cadence.signed_at(millis(60_050));
        assert_eq!(cadence.due, millis(60_150));
    }
}
