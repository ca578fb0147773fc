//! The seal of a live stream in its file, which one thread appends to while others serve from it.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use ndnseal_files::Context;
use ndnseal_files::sync::sync_folder;
use ndnseal_format::Input;
use ndnseal_format::frame::Magic;
use ndnseal_format::seal::{StreamLog, read_magic};
use ndnseal_security::{Certificate, GrowingTree, Hash, Manifest, PublicationName, TreeHash};
use tokio::sync::mpsc::UnboundedSender;

use super::{TRUNCATED, bad};
use crate::ContentError;
use crate::reader::{ContentReader, FileContent, Wait, locked};

/// Earlier checkpoints kept decoded, since each is asked for again with every segment under it.
const MAX_RECENT: usize = 8;

/// Shared between the thread that signs and the one that serves.
pub struct StreamSeal {
    source: Box<dyn ContentReader>,
    /// The certificates of the key that signs from now on, if any does.
    signer_chain: Vec<Certificate>,
    state: RwLock<StreamState>,
    recent: Mutex<VecDeque<Manifest>>,
}

struct StreamState {
    log: StreamLog,
    /// Who is to be told of the next checkpoint.
    listeners: Vec<UnboundedSender<PublicationName>>,
}

impl StreamSeal {
    /// Reads the log of a stream that has at least one checkpoint.
    pub(super) fn read(source: Box<dyn ContentReader>, total: u64) -> Result<Self, ContentError> {
        let log = StreamLog::read(&*source, total, TreeHash::Blake3)?;
        if log.latest().is_none() {
            return Err(bad(&*source, TRUNCATED));
        }
        Ok(Self::new(source, log, &[]))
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
    ) -> Result<Self, ContentError> {
        let source = FileContent::own(file.try_clone().doing("read", path)?, path);
        let input: &dyn ContentReader = &source;
        if source.size()? == 0 {
            file.write_all_at(&Magic::STREAM_SEAL.preamble(), 0).doing("write", path)?;
            sync_folder(path);
        } else if read_magic(input)? != Magic::STREAM_SEAL {
            return Err(ContentError::NotAStream { seal: path.into() });
        }
        let log = StreamLog::read(input, source.size()?, hash)?;
        log.check_history(chain, anchors)
            .map_err(|source| ContentError::ForeignHistory { seal: path.into(), source })?;
        file.set_len(log.end()).doing("write", path)?;
        Ok(Self::new(Box::new(source), log, chain))
    }

    fn new(source: Box<dyn ContentReader>, log: StreamLog, signer_chain: &[Certificate]) -> Self {
        Self {
            source,
            signer_chain: signer_chain.into(),
            state: RwLock::new(StreamState { log, listeners: Vec::new() }),
            recent: Mutex::default(),
        }
    }

    /// Adds `leaves`, has `sign` make the next checkpoint, and serves it once it is durable in `file`.
    pub(crate) fn append(
        &self,
        file: &File,
        leaves: &[Hash],
        sign: impl FnOnce(&GrowingTree) -> Result<Manifest, ContentError>,
    ) -> Result<(), ContentError> {
        self.state_mut().log.grow(leaves);

        let state = self.state();
        let checkpoint = sign(state.log.tree())?;
        let name = checkpoint.name().clone();
        let record = state.log.encode(checkpoint, &self.signer_chain, leaves);
        let start = state.log.end();
        drop(state);

        let path = self.source.path();
        file.write_all_at(&record.bytes, start).doing("write", path)?;
        file.sync_data().doing("write", path)?;

        let mut state = self.state_mut();
        state.log.accept(record);
        for listener in state.listeners.drain(..) {
            let _ = listener.send(name.clone());
        }
        Ok(())
    }

    /// Sends `listener` one checkpoint's name, as soon as there is one after number `seen`.
    pub fn notify(&self, seen: u64, listener: &UnboundedSender<PublicationName>) {
        let mut state = self.state_mut();
        if let Some(latest) = state.log.latest().filter(|it| it.name().checkpoint() > Some(seen)) {
            // A listener that is gone needs no news.
            let _ = listener.send(latest.name().clone());
            return;
        }
        state.listeners.retain(|other| !other.is_closed() && !other.same_channel(listener));
        state.listeners.push(listener.clone());
    }

    pub(crate) fn last(&self) -> Option<Manifest> {
        self.state().log.latest().cloned()
    }

    pub(super) fn latest(&self) -> Manifest {
        self.last().expect("a stream is sealed only after its first checkpoint")
    }

    /// The chain of the latest checkpoint.
    pub(super) fn chain(&self) -> Vec<Certificate> {
        self.state().log.chains().next().unwrap_or_default().into()
    }

    /// The certificates behind all checkpoints, past and to come, each once.
    pub(super) fn certificates(&self) -> Vec<Certificate> {
        let mut all = self.signer_chain.clone();
        for certificate in self.state().log.chains().flatten() {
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
    ) -> Result<Option<Manifest>, ContentError> {
        let latest = self.latest();
        if latest.name() == name {
            return Ok(Some(latest));
        }
        if let Some(recent) = locked(&self.recent).iter().find(|it| it.name() == name) {
            return Ok(Some(recent.clone()));
        }
        let Some(range) = self.state().log.checkpoint_range(name) else { return Ok(None) };
        let bytes = wait.read_range(&*self.source, range)?;
        let checkpoint = self.state().log.decode_checkpoint(name, &bytes);
        let checkpoint = checkpoint.map_err(|error| self.source.refuse(error))?;
        let mut recent = locked(&self.recent);
        recent.push_front(checkpoint.clone());
        recent.truncate(MAX_RECENT);
        Ok(Some(checkpoint))
    }

    pub(super) fn leaf(&self, checkpoint: &Manifest, index: u64) -> Hash {
        self.state().log.leaf(checkpoint, index)
    }

    pub(super) fn put_proof(&self, checkpoint: &Manifest, index: u64, out: &mut Vec<u8>) {
        checkpoint.put_stream_proof(self.state().log.tree(), index, out);
    }

    fn state(&self) -> RwLockReadGuard<'_, StreamState> {
        self.state.read().expect("nothing panics while it holds the lock")
    }

    fn state_mut(&self) -> RwLockWriteGuard<'_, StreamState> {
        self.state.write().expect("nothing panics while it holds the lock")
    }
}
