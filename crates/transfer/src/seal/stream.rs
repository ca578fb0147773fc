//! The seal of a live stream: a log with one record for each checkpoint.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use ndnseal_security::{Certificate, GrowingTree, Hash, Manifest, PublicationName, TreeHash};

use super::{
    DAMAGED, PREAMBLE_LEN, STREAM_MAGIC, TRUNCATED, bad, decode_leaves, decode_packets,
    encode_packets, preamble, read_preamble,
};
use crate::Error;
use crate::error::Context;
use crate::storage::{FileContent, Source, sync_folder};

/// The sizes of the packets and of the leaves, and four bytes of the hash of those two.
const RECORD_HEAD_LEN: u64 = 12;
const CHECKSUM_LEN: u64 = 32;
/// Above the leaves of the largest checkpoint, 1 GiB in segments of 256 bytes, with its packets.
const MAX_RECORD_LEN: u64 = 129 << 20;

/// Shared between the thread that signs and the one that serves.
pub(crate) struct StreamSeal {
    source: Box<dyn Source>,
    state: RwLock<State>,
}

struct State {
    tree: GrowingTree,
    /// `None` only until a new stream's first checkpoint.
    latest: Option<Manifest>,
    /// Where each checkpoint's packets are in the log.
    packets: Vec<Range<u64>>,
    /// One for each time that the signing key or its certificates changed.
    chains: Vec<Vec<Certificate>>,
    /// The end of the last whole record.
    end: u64,
}

impl StreamSeal {
    /// Reads the log of a stream that has at least one checkpoint.
    pub(super) fn read(source: Box<dyn Source>, total: u64) -> Result<Self, Error> {
        let state = State::replay(&*source, total, TreeHash::Blake3)?;
        if state.latest.is_none() {
            return Err(bad(&*source, TRUNCATED));
        }
        Ok(Self { source, state: RwLock::new(state) })
    }

    /// Reads or starts the log in `file`, which the caller has locked. A new one is to use `hash`.
    pub(crate) fn resume(file: &File, path: &Path, hash: TreeHash) -> Result<Self, Error> {
        let source = FileContent::own(file.try_clone().doing("read", path)?, path);
        if source.len()? == 0 {
            file.write_all_at(&preamble(STREAM_MAGIC), 0).doing("write", path)?;
            sync_folder(path);
        } else if read_preamble(&source)? != *STREAM_MAGIC {
            return Err(Error::Usage(format!(
                "{path:?} is the seal of a finished file, not of a stream; remove it, or choose another path for the seal"
            )));
        }
        let state = State::replay(&source, source.len()?, hash)?;
        file.set_len(state.end).doing("write", path)?;
        Ok(Self { source: Box::new(source), state: RwLock::new(state) })
    }

    /// Adds `leaves`, has `sign` make the next checkpoint, and serves it once it is durable in `file`.
    pub(crate) fn append(
        &self,
        file: &File,
        leaves: &[Hash],
        chain: &[Certificate],
        sign: impl FnOnce(&GrowingTree) -> Result<Manifest, Error>,
    ) -> Result<(), Error> {
        let mut state = self.write();
        leaves.iter().for_each(|&leaf| state.tree.push(leaf));
        drop(state);

        let state = self.state();
        let checkpoint = sign(&state.tree)?;
        let chain = if state.chains.last().is_some_and(|last| last == chain) { &[] } else { chain };
        let (packets, start) = (encode_packets(&checkpoint, chain), state.end);
        drop(state);
        let mut record = [
            &record_head(packets.len() as u32, size_of_val(leaves) as u32)[..],
            &packets,
            leaves.as_flattened(),
        ]
        .concat();
        record.extend_from_slice(blake3::hash(&record).as_bytes());
        file.write_all_at(&record, start)
            .and_then(|()| file.sync_data())
            .doing("write", self.source.path())?;

        self.write().accept(checkpoint, chain.into(), packets.len() as u64, record.len() as u64);
        Ok(())
    }

    pub(crate) fn last(&self) -> Option<Manifest> {
        self.state().latest.clone()
    }

    pub(super) fn latest(&self) -> Manifest {
        self.last().expect("a stream is sealed only after its first checkpoint")
    }

    pub(super) fn chains(&self) -> Vec<Vec<Certificate>> {
        self.state().chains.clone()
    }

    pub(super) fn checkpoint(&self, name: &PublicationName) -> Result<Option<Manifest>, Error> {
        let latest = self.latest();
        if latest.name() == name {
            return Ok(Some(latest));
        }
        let sequence =
            name.checkpoint().filter(|&sequence| latest.name().at_checkpoint(sequence) == *name);
        let Some(bytes) = sequence.and_then(|sequence| {
            self.state().packets.get(usize::try_from(sequence).ok()?).cloned()
        }) else {
            return Ok(None);
        };
        let mut packets = Vec::new();
        self.source.read_exactly(bytes, &mut packets)?;
        let (checkpoint, _) = decode_packets(&*self.source, &packets)?;
        let fits = checkpoint.name() == name
            && checkpoint.segmentation().segments() <= self.state().tree.leaves().len() as u64 + 1;
        if fits { Ok(Some(checkpoint)) } else { Err(bad(&*self.source, DAMAGED)) }
    }

    /// The last segment may have grown since, so its leaf comes from the checkpoint.
    pub(super) fn leaf(&self, checkpoint: &Manifest, index: u64) -> Hash {
        match checkpoint.peaks() {
            [.., last] if index + 1 == checkpoint.segmentation().segments() => *last,
            _ => self.state().tree.leaves()[index as usize],
        }
    }

    pub(super) fn put_proof(&self, checkpoint: &Manifest, index: u64, out: &mut Vec<u8>) {
        checkpoint.put_stream_proof(&self.state().tree, index, out);
    }

    fn state(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().expect("nothing panics while it holds the lock")
    }

    fn write(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().expect("nothing panics while it holds the lock")
    }
}

impl State {
    /// A last record that a crash tore was never served, and is dropped. Damage before it is an
    /// error, since signing on from there would fork the stream.
    fn replay(source: &dyn Source, total: u64, hash: TreeHash) -> Result<Self, Error> {
        let mut state = Self {
            tree: GrowingTree::new(hash),
            latest: None,
            packets: Vec::new(),
            chains: Vec::new(),
            end: PREAMBLE_LEN,
        };
        let mut record = Vec::new();
        let mut head = [0; RECORD_HEAD_LEN as usize];
        while source.read_at(state.end, &mut head)? {
            let [packets_len, leaves_len] =
                [0, 1].map(|field| u32::from_be_bytes(head.as_chunks().0[field]));
            if head != record_head(packets_len, leaves_len) {
                return if is_zeros(source, state.end..total)? {
                    Ok(state)
                } else {
                    Err(bad(source, DAMAGED))
                };
            }
            let end = state.end
                + RECORD_HEAD_LEN
                + u64::from(packets_len)
                + u64::from(leaves_len)
                + CHECKSUM_LEN;
            if end - state.end > MAX_RECORD_LEN {
                return Err(bad(source, DAMAGED));
            } else if end > total {
                break;
            }
            source.read_exactly(state.end..end, &mut record)?;
            let (body, checksum) = record.split_at(record.len() - CHECKSUM_LEN as usize);
            if blake3::hash(body) != *checksum {
                return if end == total { Ok(state) } else { Err(bad(source, DAMAGED)) };
            }
            let (packets, leaves) = body[head.len()..].split_at(packets_len as usize);
            let (checkpoint, chain) = decode_packets(source, packets)?;
            if state.latest.is_none() {
                state.tree = GrowingTree::new(checkpoint.segmentation().scheme().tree_hash());
            }
            decode_leaves(source, leaves)?.iter().for_each(|&leaf| state.tree.push(leaf));
            if !state.continues_with(&checkpoint) {
                return Err(bad(source, DAMAGED));
            }
            state.accept(checkpoint, chain, packets_len.into(), record.len() as u64);
        }
        Ok(state)
    }

    fn continues_with(&self, checkpoint: &Manifest) -> bool {
        let count = checkpoint.segmentation().segments() - 1;
        let same_stream = |latest: &Manifest| {
            latest.name().at_checkpoint(self.packets.len() as u64) == *checkpoint.name()
                && latest.segmentation().scheme() == checkpoint.segmentation().scheme()
        };
        checkpoint.name().checkpoint() == Some(self.packets.len() as u64)
            && self.latest.as_ref().is_none_or(same_stream)
            && self.tree.leaves().len() as u64 == count
            && self.tree.peaks(count).as_deref()
                == checkpoint.peaks().split_last().map(|(_, earlier)| earlier)
    }

    fn accept(
        &mut self,
        checkpoint: Manifest,
        chain: Vec<Certificate>,
        packets_len: u64,
        record_len: u64,
    ) {
        let start = self.end + RECORD_HEAD_LEN;
        self.packets.push(start..start + packets_len);
        self.chains.extend((!chain.is_empty()).then_some(chain));
        self.latest = Some(checkpoint);
        self.end += record_len;
    }
}

pub(super) fn record_head(packets_len: u32, leaves_len: u32) -> [u8; RECORD_HEAD_LEN as usize] {
    let mut head = [packets_len.to_be_bytes(), leaves_len.to_be_bytes(), [0; 4]];
    blake3::Hasher::new().update(head[..2].as_flattened()).finalize_xof().fill(&mut head[2]);
    head.as_flattened().try_into().expect("three fields of four bytes")
}

/// After a power cut, a file can have its new length and zeros for its new bytes.
fn is_zeros(source: &dyn Source, bytes: Range<u64>) -> Result<bool, Error> {
    let mut buffer = [0; 4096];
    for offset in bytes.step_by(buffer.len()) {
        source.read_at(offset, &mut buffer)?;
        if buffer != [0; 4096] {
            return Ok(false);
        }
    }
    Ok(true)
}
