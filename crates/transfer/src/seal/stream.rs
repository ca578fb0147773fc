//! The seal of a live stream: a log with one record for each checkpoint.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use ndnseal_security::{Certificate, GrowingTree, Hash, Manifest, PublicationName, TreeHash};
use tokio::sync::mpsc::UnboundedSender;

use super::history::{self, Tenure};
use super::record::Record;
use super::{
    DAMAGED, PREAMBLE_LEN, STREAM_MAGIC, TRUNCATED, bad, decode_packets, encode_packets, preamble,
    read_preamble,
};
use crate::error::Context;
use crate::storage::{FileContent, Source, Wait, locked, sync_folder};
use crate::{Error, PublishError};

/// Earlier checkpoints kept decoded, since each is asked for again with every segment under it.
const MAX_RECENT: usize = 8;

/// Shared between the thread that signs and the one that serves.
pub(crate) struct StreamSeal {
    source: Box<dyn Source>,
    /// The certificates of the key that signs from now on, if any does.
    signer_chain: Vec<Certificate>,
    state: RwLock<State>,
    recent: Mutex<VecDeque<Manifest>>,
}

struct State {
    tree: GrowingTree,
    /// Where each checkpoint's packets are in the log.
    packets: Vec<Range<u64>>,
    /// Empty only until a new stream's first checkpoint.
    tenures: Vec<Tenure>,
    /// The end of the last whole record.
    end: u64,
    /// Who is to be told of the next checkpoint.
    listeners: Vec<UnboundedSender<PublicationName>>,
}

impl StreamSeal {
    /// Reads the log of a stream that has at least one checkpoint.
    pub(super) fn read(source: Box<dyn Source>, total: u64) -> Result<Self, Error> {
        let state = State::replay(&*source, total, TreeHash::Blake3)?;
        if state.tenures.is_empty() {
            return Err(bad(&*source, TRUNCATED));
        }
        Ok(Self::new(source, state, &[]))
    }

    /// Reads or starts the log in `file`, which the caller has locked. A new one is to use `hash`.
    ///
    /// The key of `chain` is to sign on, so what is there must lead to that chain or to `anchors`.
    pub(crate) fn resume(
        file: &File,
        path: &Path,
        hash: TreeHash,
        chain: &[Certificate],
        anchors: &[Certificate],
    ) -> Result<Self, Error> {
        let source = FileContent::own(file.try_clone().doing("read", path)?, path);
        if source.len()? == 0 {
            write_at(file, 0, &preamble(STREAM_MAGIC)).doing("write", path)?;
            sync_folder(path);
        } else if read_preamble(&source)? != *STREAM_MAGIC {
            return Err(PublishError::NotAStream { seal: path.into() }.into());
        }
        let state = State::replay(&source, source.len()?, hash)?;
        history::check(&state.tenures, chain, anchors)
            .map_err(|source| PublishError::ForeignHistory { seal: path.into(), source })?;
        file.set_len(state.end).doing("write", path)?;
        Ok(Self::new(Box::new(source), state, chain))
    }

    fn new(source: Box<dyn Source>, state: State, signer_chain: &[Certificate]) -> Self {
        Self {
            source,
            signer_chain: signer_chain.into(),
            state: RwLock::new(state),
            recent: Mutex::default(),
        }
    }

    /// Adds `leaves`, has `sign` make the next checkpoint, and serves it once it is durable in `file`.
    pub(crate) fn append(
        &self,
        file: &File,
        leaves: &[Hash],
        sign: impl FnOnce(&GrowingTree) -> Result<Manifest, Error>,
    ) -> Result<(), Error> {
        self.state_mut().grow(leaves);

        let state = self.state();
        let checkpoint = sign(&state.tree)?;
        let is_same_signer = state.tenures.last().is_some_and(|it| it.chain == self.signer_chain);
        let start = state.end;
        drop(state);

        let chain = if is_same_signer { &[] } else { &self.signer_chain[..] };
        let record = Record { packets: &encode_packets(&checkpoint, chain), leaves };
        let path = self.source.path();
        write_at(file, start, &record.encode()).doing("write", path)?;
        file.sync_data().doing("write", path)?;

        self.state_mut().accept(checkpoint, chain.into(), &record);
        Ok(())
    }

    /// Sends `listener` one checkpoint's name, as soon as there is one after number `seen`.
    pub(crate) fn notify(&self, seen: u64, listener: &UnboundedSender<PublicationName>) {
        let mut state = self.state_mut();
        if let Some(latest) = state.latest().filter(|it| it.name().checkpoint() > Some(seen)) {
            // A listener that is gone needs no news.
            let _ = listener.send(latest.name().clone());
            return;
        }
        state.listeners.retain(|other| !other.is_closed() && !other.same_channel(listener));
        state.listeners.push(listener.clone());
    }

    pub(crate) fn last(&self) -> Option<Manifest> {
        self.state().latest().cloned()
    }

    pub(super) fn latest(&self) -> Manifest {
        self.last().expect("a stream is sealed only after its first checkpoint")
    }

    /// The chain of the latest checkpoint.
    pub(super) fn chain(&self) -> Vec<Certificate> {
        self.state().tenures.last().map(|tenure| tenure.chain.clone()).unwrap_or_default()
    }

    /// The certificates behind all checkpoints, past and to come, each once.
    pub(super) fn certificates(&self) -> Vec<Certificate> {
        let mut all = self.signer_chain.clone();
        for certificate in self.state().tenures.iter().rev().flat_map(|tenure| &tenure.chain) {
            if !all.contains(certificate) {
                all.push(certificate.clone());
            }
        }
        all
    }

    pub(super) fn checkpoint(
        &self,
        name: &PublicationName,
        wait: Wait,
    ) -> Result<Option<Manifest>, Error> {
        let latest = self.latest();
        if latest.name() == name {
            return Ok(Some(latest));
        }
        if let Some(recent) = locked(&self.recent).iter().find(|it| it.name() == name) {
            return Ok(Some(recent.clone()));
        }
        let Some(sequence) = name.checkpoint() else { return Ok(None) };
        if latest.name().at_checkpoint(sequence) != *name {
            return Ok(None);
        }
        let Some(bytes) = self.state().packets_of(sequence) else { return Ok(None) };

        let source = &*self.source;
        let (checkpoint, _) = decode_packets(source, &wait.read_range(source, bytes)?)?;
        let most_segments = self.state().tree.leaves().len() as u64 + 1;
        if checkpoint.name() != name || checkpoint.segmentation().segments() > most_segments {
            return Err(bad(source, DAMAGED));
        }
        let mut recent = locked(&self.recent);
        recent.push_front(checkpoint.clone());
        recent.truncate(MAX_RECENT);
        Ok(Some(checkpoint))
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

    fn state_mut(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().expect("nothing panics while it holds the lock")
    }
}

impl State {
    fn replay(source: &dyn Source, total: u64, hash: TreeHash) -> Result<Self, Error> {
        let mut state = Self {
            tree: GrowingTree::new(hash),
            packets: Vec::new(),
            tenures: Vec::new(),
            end: PREAMBLE_LEN,
            listeners: Vec::new(),
        };
        let mut buffer = Vec::new();
        while let Some(record) = Record::read(source, state.end, total, &mut buffer)? {
            let (checkpoint, chain) = decode_packets(source, record.packets)?;
            if state.latest().is_none() {
                state.tree = GrowingTree::new(checkpoint.segmentation().scheme().tree_hash());
            }
            state.grow(record.leaves);
            if !state.continues_with(&checkpoint) {
                return Err(bad(source, DAMAGED));
            }
            state.accept(checkpoint, chain, &record);
        }
        Ok(state)
    }

    fn latest(&self) -> Option<&Manifest> {
        self.tenures.last().map(|tenure| &tenure.last)
    }

    fn packets_of(&self, sequence: u64) -> Option<Range<u64>> {
        self.packets.get(usize::try_from(sequence).ok()?).cloned()
    }

    fn grow(&mut self, leaves: &[Hash]) {
        for &leaf in leaves {
            self.tree.push(leaf);
        }
    }

    /// Whether `next` comes next, and covers the tree as it is now.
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

    /// `chain` is empty if it is that of the checkpoint before.
    fn accept(&mut self, checkpoint: Manifest, chain: Vec<Certificate>, record: &Record) {
        self.packets.push(record.packets_at(self.end));
        self.end += record.encoded_len();
        for listener in self.listeners.drain(..) {
            let _ = listener.send(checkpoint.name().clone());
        }
        match self.tenures.last_mut() {
            Some(tenure) if chain.is_empty() => tenure.last = checkpoint,
            _ => self.tenures.push(Tenure { chain, last: checkpoint }),
        }
    }
}

fn write_at(mut file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}
