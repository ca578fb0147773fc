//! The seal of a live stream: a log with one record for each checkpoint.

use std::ops::Range;

use ndnseal_security::{Certificate, GrowingTree, Hash, Manifest, PublicationName, TreeHash};

use super::history::{self, SignerPeriod};
use super::record::CheckpointRecord;
use super::{decode_packets, encode_packets};
use crate::frame::PREAMBLE_LEN;
use crate::{Error, Input};

/// What the records of a stream's seal add up to. Earlier checkpoints stay in storage.
pub struct StreamLog {
    tree: GrowingTree,
    /// Where each checkpoint's packets are in the log.
    packets: Vec<Range<u64>>,
    /// Empty only until a new stream's first checkpoint.
    periods: Vec<SignerPeriod>,
    end: u64,
}

/// A checkpoint that is encoded, and is to be stored before [`StreamLog::accept`] takes it.
pub struct NewRecord {
    /// What to write at [`StreamLog::end`].
    pub bytes: Vec<u8>,
    checkpoint: Manifest,
    chain: Vec<Certificate>,
    extent: (Range<u64>, u64),
}

impl StreamLog {
    /// Replays the records in a seal of `total` bytes. A log that has none yet is to use `hash`.
    pub fn read<I: Input + ?Sized>(
        input: &I,
        total: u64,
        hash: TreeHash,
    ) -> Result<Self, I::Error> {
        let mut log = Self {
            tree: GrowingTree::new(hash),
            packets: Vec::new(),
            periods: Vec::new(),
            end: PREAMBLE_LEN as u64,
        };
        let mut buffer = Vec::new();
        while let Some(record) = CheckpointRecord::read(input, log.end, total, &mut buffer)? {
            log.replay(&record).map_err(|error| input.refuse(error))?;
        }
        Ok(log)
    }

    /// The latest checkpoint, unless the stream is new.
    pub fn latest(&self) -> Option<&Manifest> {
        self.periods.last().map(|period| &period.last)
    }

    /// The chain of each signer that the stream has had, from the latest to the first.
    pub fn chains(&self) -> impl Iterator<Item = &[Certificate]> {
        self.periods.iter().rev().map(|period| &period.chain[..])
    }

    /// The tree over all complete segments.
    pub fn tree(&self) -> &GrowingTree {
        &self.tree
    }

    /// The offset just past the last whole record.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// The leaf of segment `index` under `checkpoint`, which is one of this stream's.
    pub fn leaf(&self, checkpoint: &Manifest, index: u64) -> Hash {
        // The last segment may have grown since, so its leaf comes from the checkpoint.
        match checkpoint.peaks() {
            [.., last] if index + 1 == checkpoint.segmentation().segments() => *last,
            _ => self.tree.leaves()[index as usize],
        }
    }

    /// Where the checkpoint called `name` is stored, if the stream has it.
    pub fn checkpoint_range(&self, name: &PublicationName) -> Option<Range<u64>> {
        let sequence = name.checkpoint()?;
        let is_of_this_stream = self.latest()?.name().at_checkpoint(sequence) == *name;
        self.packets.get(usize::try_from(sequence).ok()?).filter(|_| is_of_this_stream).cloned()
    }

    /// Decodes the `bytes` that were read from [`checkpoint_range`](Self::checkpoint_range).
    pub fn decode_checkpoint(
        &self,
        name: &PublicationName,
        bytes: &[u8],
    ) -> Result<Manifest, Error> {
        let (checkpoint, _) = decode_packets(bytes)?;
        let most_segments = self.tree.leaves().len() as u64 + 1;
        if checkpoint.name() != name || checkpoint.segmentation().segments() > most_segments {
            return Err(Error::Damaged);
        }
        Ok(checkpoint)
    }

    /// Checks that the signer whose chain is `ours` may continue the stream as its own.
    ///
    /// The latest checkpoint must verify under a key in `ours`, under the issuer of the last of
    /// those, or under one of `anchors`.
    pub fn check_history(
        &self,
        ours: &[Certificate],
        anchors: &[Certificate],
    ) -> Result<(), ndnseal_security::Error> {
        history::check(&self.periods, ours, anchors)
    }

    /// Adds the leaves of newly completed segments, so that the next checkpoint can be signed.
    pub fn grow(&mut self, leaves: &[Hash]) {
        for &leaf in leaves {
            self.tree.push(leaf);
        }
    }

    /// Encodes `checkpoint`, which was signed under `chain` after the tree grew by `leaves`.
    pub fn encode(
        &self,
        checkpoint: Manifest,
        chain: &[Certificate],
        leaves: &[Hash],
    ) -> NewRecord {
        let chain = if self.chains().next() == Some(chain) { &[] } else { chain };
        let record = CheckpointRecord { packets: &encode_packets(&checkpoint, chain), leaves };
        let extent = record.extent(self.end);
        NewRecord { bytes: record.encode(), checkpoint, chain: chain.into(), extent }
    }

    /// Makes the checkpoint in `record` the latest.
    pub fn accept(&mut self, record: NewRecord) {
        self.push(record.checkpoint, record.chain, record.extent);
    }

    fn replay(&mut self, record: &CheckpointRecord) -> Result<(), Error> {
        let (checkpoint, chain) = decode_packets(record.packets)?;
        if self.latest().is_none() {
            self.tree = GrowingTree::new(checkpoint.segmentation().scheme().tree_hash());
        }
        self.grow(record.leaves);
        if !self.continues_with(&checkpoint) {
            return Err(Error::Damaged);
        }
        self.push(checkpoint, chain, record.extent(self.end));
        Ok(())
    }

    /// True if `next` follows the latest checkpoint, and covers the tree as it is now.
    fn continues_with(&self, next: &Manifest) -> bool {
        let sequence = self.packets.len() as u64;
        let count = next.segmentation().segments() - 1;
        let earlier_peaks = next.peaks().split_last().map(|(_, earlier)| earlier);
        let leads_to_next = |latest: &Manifest| {
            let digest = latest.packet().implicit_digest();
            latest.name().at_checkpoint(sequence) == *next.name()
                && latest.segmentation().scheme() == next.segmentation().scheme()
                && next.checkpoint().is_some_and(|next| next.previous == Some(digest))
        };
        next.name().checkpoint() == Some(sequence)
            && self.latest().is_none_or(leads_to_next)
            && self.tree.leaves().len() as u64 == count
            && self.tree.peaks(count).as_deref() == earlier_peaks
    }

    /// `chain` is empty if it is the same as that of the checkpoint before.
    fn push(&mut self, checkpoint: Manifest, chain: Vec<Certificate>, extent: (Range<u64>, u64)) {
        let (packets, end) = extent;
        self.packets.push(packets);
        self.end = end;
        match self.periods.last_mut() {
            Some(period) if chain.is_empty() => period.last = checkpoint,
            _ => self.periods.push(SignerPeriod { chain, last: checkpoint }),
        }
    }
}
