use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ndnseal_packet::Name;
use ndnseal_security::{Hash, Manifest, Signer, StreamSigner};

use super::{Publication, PublishOptions};
use crate::error::Context;
use crate::seal::StreamSeal;
use crate::storage::{FileContent, Source, blocks, len, lock};
use crate::{Error, Seal};

/// How often the file's length is looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Keeps a checkpoint's new leaves, which are held in memory, to some tens of megabytes.
const MAX_CHECKPOINT_BYTES: u64 = 1 << 30;

/// Signs checkpoints over a file that is only appended to.
///
/// Bytes are on disk before they are signed, and a checkpoint is on disk before it is served. So a
/// stream that is opened again continues where it was, and never forks.
pub struct LiveStream {
    content: FileContent,
    log: File,
    seal: Arc<StreamSeal>,
    signer: StreamSigner,
    interval: Duration,
    amount: u64,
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
    pub fn open(
        path: &Path,
        name: &Name,
        signer: Signer,
        options: &PublishOptions,
    ) -> Result<Self, Error> {
        if !(1..=MAX_CHECKPOINT_BYTES).contains(&options.checkpoint_bytes) {
            return Err(Error::Usage(
                "a checkpoint adds from 1 byte to 1 GiB; choose an amount in that range".into(),
            ));
        }
        // Refuse what can be refused before a seal is created.
        StreamSigner::new(
            options.versioned(name, None)?,
            signer.clone(),
            &options.sign,
            crate::now(),
        )?;
        let content = FileContent::open(path)?.growing();
        let seal_path = options.seal.clone().map_or_else(|| Seal::path_for(path), Ok)?;
        let log = lock(&seal_path, &seal_path)?;
        let seal = Arc::new(StreamSeal::resume(&log, &seal_path, options.sign.scheme.tree_hash())?);

        let last = seal.last();
        let name = options.versioned(name, last.as_ref().map(|last| last.name().version()))?;
        let mut sign = options.sign.clone();
        if let Some(last) = &last {
            let (scheme, size) = (last.segmentation().scheme(), last.segmentation().segment_size());
            let same_name =
                (last.name().prefix(), last.name().version()) == (name.prefix(), name.version());
            if !same_name || sign.scheme != scheme || *sign.segment_size.get_or_insert(size) != size
            {
                let stream = last.name();
                return Err(Error::Usage(format!(
                    "{seal_path:?} holds the stream {stream} ({scheme}, segments of {size}); continue it as it is, or choose another path for the seal"
                )));
            }
            Publication::open(path, seal.clone().into())?;
        }
        let signer = StreamSigner::new(name, signer, &sign, crate::now())?;
        let stream = Self {
            content,
            log,
            seal,
            signer,
            interval: options.checkpoint_interval,
            amount: options.checkpoint_bytes,
        };
        if last.is_none() {
            stream.checkpoint(stream.content.len()?.min(stream.amount), false)?;
        }
        Ok(stream)
    }

    /// The stream as a producer serves it. It sees each new checkpoint.
    pub fn publication(&self) -> Result<Publication, Error> {
        Ok(Publication::new(
            self.seal.clone().into(),
            FileContent::open(self.content.path())?.growing(),
        ))
    }

    /// Signs checkpoints until the stream has ended or `control`, asked often, says to stop. Blocks.
    pub fn run(self, mut control: impl FnMut() -> Control) -> Result<(), Error> {
        let mut signed_at = Instant::now();
        loop {
            let last = self.seal.last().expect("opening signs the first checkpoint");
            // Asked first, so that the length read next takes in all that came before the end.
            let control = control();
            self.content.check_unchanged()?;
            let (signed, length) = (last.segmentation().length(), self.content.len()?);
            let pending = length
                .checked_sub(signed)
                .ok_or_else(|| Error::Changed(self.content.path().into()))?;
            if last.checkpoint().is_some_and(|checkpoint| checkpoint.end) && pending > 0 {
                return Err(Error::Usage(format!(
                    "the stream {} has a signed end, and {:?} has grown past it; start a new stream with another seal",
                    last.name(),
                    self.content.path()
                )));
            } else if control == Control::Stop
                || last.checkpoint().is_some_and(|checkpoint| checkpoint.end)
            {
                return Ok(());
            } else if control == Control::End
                || pending >= self.amount
                || pending > 0 && signed_at.elapsed() >= self.interval
            {
                self.checkpoint(
                    signed + pending.min(self.amount),
                    control == Control::End && pending <= self.amount,
                )?;
                signed_at = Instant::now();
            } else {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
    }

    fn checkpoint(&self, length: u64, end: bool) -> Result<(), Error> {
        self.content.file().sync_data().doing("flush", self.content.path())?;
        let previous = self.seal.last();
        let mut leaves = self.new_leaves(previous.as_ref(), length)?;
        let last_leaf = leaves.pop().expect("the last segment is always hashed");
        self.seal.append(&self.log, &leaves, self.signer.signer().chain(), |tree| {
            Ok(self.signer.sign(previous.as_ref(), length, tree, last_leaf, end)?)
        })
    }

    /// The leaves from the last segment of `previous` on. Nothing before that is read again.
    fn new_leaves(&self, previous: Option<&Manifest>, length: u64) -> Result<Vec<Hash>, Error> {
        let segmentation = self.signer.segmentation(length)?;
        let first = previous.map_or(0, |previous| previous.segmentation().segments() - 1);
        let (mut buffer, mut leaves) = (Vec::new(), Vec::new());
        for block in blocks(&segmentation, first..segmentation.segments()) {
            self.content.read_exactly(segmentation.bytes_of(block.clone()), &mut buffer)?;
            if let Some(previous) = previous.filter(|_| block.start == first) {
                let (old, mut leaf) = (previous.segmentation(), Vec::new());
                old.leaves(first, &buffer[..len(&old.bytes_of(first..first + 1))], &mut leaf);
                if !previous.peaks().ends_with(&leaf) {
                    return Err(Error::Changed(self.content.path().into()));
                }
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
