//! The files of a repository on a web server: the index, which changes, and the rest, which do not.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ndnseal_security::Hash;

use super::blocks::Blocks;
use crate::repository::layout::{Area, Carrier, INDEX, MAX_SMALL_LEN};
use crate::storage::locked;
use crate::web::{Caches, Site};
use crate::{Error, WebError};

/// One reading of the index serves all the questions of an open.
const INDEX_LIFETIME: Duration = Duration::from_secs(2);
/// A failure to read it serves those that were waiting.
const FAILURE_LIFETIME: Duration = Duration::from_millis(200);
/// An index that a cache admits to having had for longer is asked for again, past caches.
const MAX_AGE: Duration = Duration::from_secs(60);
/// Nodes of the index and certificates that are kept: at most 8 MiB.
const MAX_SMALL_FILES: usize = 128;
/// Fetched with a head: the leaves and checksums of a file of 3 MiB, which then need no request.
const AFTER_HEAD: u64 = 16 << 10;

pub(super) struct Files {
    pub(super) site: Site,
    pub(super) blocks: Blocks,
    /// Locked while it is fetched, so that all who need it share one request.
    index: Mutex<IndexCopy>,
    /// Each has the hash that it is under. The oldest come first.
    small: Mutex<VecDeque<(Hash, Bytes)>>,
    /// Held while one of those is fetched, for the same reason.
    small_turn: Mutex<()>,
}

#[derive(Default)]
struct IndexCopy {
    latest: Option<(Instant, Result<Bytes, WebError>)>,
    /// When it was last asked for past caches.
    doubted: Option<Instant>,
    /// Set once a cache has been caught with an old one, to which we must not go back.
    is_cache_stale: bool,
}

impl Files {
    pub(super) fn new(site: Site) -> Self {
        Self {
            site,
            blocks: Blocks::default(),
            index: Mutex::default(),
            small: Mutex::default(),
            small_turn: Mutex::default(),
        }
    }

    /// Reads the index again, unless it has just been read.
    pub(super) fn renew_index(&self) -> Result<(), WebError> {
        self.index_within(INDEX_LIFETIME).map(drop)
    }

    /// A value that differs whenever the index in use does.
    pub(super) fn index_state(&self) -> Option<Bytes> {
        self.index_within(Duration::MAX).ok()
    }

    /// Reads the index past caches, unless that has just been done, and returns its state.
    pub(super) fn doubt_index(&self) -> Option<Bytes> {
        let mut copy = locked(&self.index);
        let Some((_, Ok(held))) = copy.latest.clone() else { return None };
        if copy.doubted.is_some_and(|at| at.elapsed() < INDEX_LIFETIME) {
            return Some(held);
        }
        let wire = self.bypass_caches(&mut copy, held);
        copy.latest = Some((Instant::now(), Ok(wire.clone())));
        Some(wire)
    }

    /// `bytes` of a file, through the cache, with up to `ahead` more if it takes a request.
    pub(super) fn read(
        &self,
        (area, id): (Area, &Hash),
        bytes: Range<u64>,
        ahead: u64,
        caches: Caches,
    ) -> Result<Bytes, WebError> {
        let fetch = |bytes| self.site.download(area.file(id), bytes, caches).rest();
        self.blocks.read(id, bytes, ahead, fetch)
    }

    fn index_within(&self, lifetime: Duration) -> Result<Bytes, WebError> {
        let mut copy = locked(&self.index);
        if let Some((at, outcome)) = &copy.latest
            && at.elapsed() < if outcome.is_ok() { lifetime } else { FAILURE_LIFETIME }
        {
            return outcome.clone();
        }
        let caches = if copy.is_cache_stale { Caches::Bypassed } else { Caches::Revalidated };
        let outcome = self.fetch_index(caches).map(|(wire, age)| {
            if age > MAX_AGE { self.bypass_caches(&mut copy, wire) } else { wire }
        });
        copy.latest = Some((Instant::now(), outcome.clone()));
        outcome
    }

    /// The index as its origin has it, or else `held`: not every server takes a query.
    fn bypass_caches(&self, copy: &mut IndexCopy, held: Bytes) -> Bytes {
        let fetched = self.fetch_index(Caches::Bypassed);
        copy.doubted = Some(Instant::now());
        let Ok((wire, _)) = fetched else { return held };
        copy.is_cache_stale |= wire != held;
        wire
    }

    fn fetch_index(&self, caches: Caches) -> Result<(Bytes, Duration), WebError> {
        let mut download = self.site.download(INDEX.into(), 0..MAX_SMALL_LEN, caches);
        match download.rest() {
            Ok(wire) => Ok((wire, download.age())),
            Err(WebError::Missing { .. }) => {
                Err(WebError::NotARepository { url: self.site.url().to_string() })
            }
            Err(error) => Err(error),
        }
    }

    fn held_small(&self, id: &Hash) -> Option<Bytes> {
        locked(&self.small).iter().find(|(held, _)| held == id).map(|(_, wire)| wire.clone())
    }
}

impl Carrier for Files {
    fn index(&self) -> Result<Bytes, Error> {
        Ok(self.index_within(Duration::MAX)?)
    }

    fn small_file(&self, area: Area, id: &Hash) -> Result<Bytes, Error> {
        if let Some(wire) = self.held_small(id) {
            return Ok(wire);
        }
        let _turn = locked(&self.small_turn);
        if let Some(wire) = self.held_small(id) {
            return Ok(wire);
        }
        let wire = self.site.download(area.file(id), 0..MAX_SMALL_LEN, Caches::Allowed).rest()?;
        self.keep(&wire);
        Ok(wire)
    }

    fn start_of(&self, area: Area, id: &Hash, len: u64) -> Result<Bytes, Error> {
        Ok(self.read((area, id), 0..len, AFTER_HEAD, Caches::Allowed)?)
    }

    fn keep(&self, wire: &Bytes) {
        let id = blake3::hash(wire).into();
        let mut small = locked(&self.small);
        small.retain(|(held, _)| *held != id);
        if small.len() == MAX_SMALL_FILES {
            small.pop_front();
        }
        small.push_back((id, wire.clone()));
    }
}

impl std::fmt::Debug for Files {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Files").field(self.site.url()).finish()
    }
}
