//! A cache of parts of files that never change. Threads that need the same part share one request.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Condvar, Mutex, MutexGuard};

use bytes::Bytes;
use ndnseal_security::Hash;

use crate::WebError;
use crate::storage::{len, locked};

/// The size of a run of leaves.
const BLOCK_LEN: u64 = 8 << 10;
/// 32 MiB: the listing of 300,000 files, which is read once for the client and once for us.
const CAPACITY: usize = 4096;
/// The most blocks in one request, so that no size from the network is allocated unseen.
const MAX_FETCHED: u64 = 512;

#[derive(Default)]
pub(super) struct Blocks {
    state: Mutex<State>,
    fetch_ended: Condvar,
}

/// A file's id, and the number of a block.
type Key = (Hash, u64);

#[derive(Default)]
struct State {
    /// A block that is short is its file's last.
    held: HashMap<Key, Bytes>,
    /// The oldest first.
    order: VecDeque<Key>,
    awaited: Vec<(Hash, Range<u64>)>,
}

impl Blocks {
    /// Those of `bytes` that the file `id` has. What it must `fetch` reaches up to `ahead` further.
    pub(super) fn read(
        &self,
        id: &Hash,
        bytes: Range<u64>,
        ahead: u64,
        fetch: impl Fn(Range<u64>) -> Result<Bytes, WebError>,
    ) -> Result<Bytes, WebError> {
        let last = (bytes.end + ahead).div_ceil(BLOCK_LEN);
        let mut found = Vec::new();
        let mut state = locked(&self.state);
        while found.len() < len(&bytes) {
            let offset = bytes.start + found.len() as u64;
            let number = offset / BLOCK_LEN;
            if let Some(block) = state.held.get(&(*id, number)) {
                let rest = block.get((offset % BLOCK_LEN) as usize..).unwrap_or_default();
                found.extend_from_slice(&rest[..rest.len().min(len(&bytes) - found.len())]);
                if (block.len() as u64) < BLOCK_LEN {
                    break;
                }
            } else if state.awaits(id, number) {
                state = self.fetch_ended.wait(state).expect("nothing panics under the lock");
            } else {
                state = self.fill(state, id, number..last.min(number + MAX_FETCHED), &fetch)?;
            }
        }
        Ok(found.into())
    }

    pub(super) fn clear(&self) {
        let mut state = locked(&self.state);
        state.held.clear();
        state.order.clear();
    }

    /// Fetches `blocks`, up to the first that is held or awaited. The lock is let go meanwhile.
    fn fill<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        id: &Hash,
        mut blocks: Range<u64>,
        fetch: impl Fn(Range<u64>) -> Result<Bytes, WebError>,
    ) -> Result<MutexGuard<'a, State>, WebError> {
        let is_known = |&it: &u64| state.held.contains_key(&(*id, it)) || state.awaits(id, it);
        blocks.end = blocks.clone().find(is_known).unwrap_or(blocks.end);
        let request = (*id, blocks.clone());
        state.awaited.push(request.clone());
        drop(state);
        let outcome = fetch(blocks.start * BLOCK_LEN..blocks.end * BLOCK_LEN);

        let mut state = locked(&self.state);
        state.awaited.retain(|other| *other != request);
        self.fetch_ended.notify_all();
        let mut rest = outcome?;
        for number in blocks {
            let block = rest.split_to(rest.len().min(BLOCK_LEN as usize));
            let is_last = (block.len() as u64) < BLOCK_LEN;
            state.insert((*id, number), block);
            if is_last {
                break;
            }
        }
        Ok(state)
    }
}

impl State {
    fn awaits(&self, id: &Hash, number: u64) -> bool {
        self.awaited.iter().any(|(other, blocks)| other == id && blocks.contains(&number))
    }

    fn insert(&mut self, key: Key, block: Bytes) {
        if self.order.len() == CAPACITY
            && let Some(oldest) = self.order.pop_front()
        {
            self.held.remove(&oldest);
        }
        self.order.push_back(key);
        self.held.insert(key, block);
    }
}
