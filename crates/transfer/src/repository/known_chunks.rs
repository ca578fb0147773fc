//! The chunks that a repository holds already, so that a new version need not store them again.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use ndnseal_content::reader::locked;
use ndnseal_files::read::Stamp;
use ndnseal_format::pack::ChunkRef;
use ndnseal_security::Hash;
use ndnseal_store::{Area, Content, View};

use super::Repository;
use super::held_files::FileCache;
use crate::Error;

/// Shorter content is looked for only in the version before it. A search would cost more than it saves.
const MIN_SEARCHED_LEN: u64 = 32 << 10;
/// Chunks of other names are looked for in the largest packs, up to so many of them, which hold
/// 128 GiB, and up to so many chunks, which take about 150 MiB of memory.
const MAX_SEARCHED_PACKS: usize = 4096;
const MAX_SEARCHED_CHUNKS: usize = 900_000;
/// More packs than this are listed again only after this many times what the last listing took.
const FEW_PACKS: usize = 256;
const LISTING_PAUSE: u32 = 20;

type ChunkLocations = HashMap<Hash, ChunkRef>;

/// What a process has learnt of a repository's packs. Its clones share it.
#[derive(Debug, Default)]
pub(super) struct PackCache {
    searched: Mutex<SearchedPacks>,
    /// The local packs that had their hash, as they were then.
    intact: Mutex<HashMap<Hash, Stamp>>,
    pub(super) files: Mutex<FileCache>,
}

#[derive(Debug, Default)]
struct SearchedPacks {
    packs: HashSet<Hash>,
    chunks: ChunkLocations,
    next_listing: Option<Instant>,
}

/// The chunks that the versions of one commit may share.
pub(super) struct KnownChunks {
    repository: Repository,
    condemned: HashSet<(Area, Hash)>,
    /// Whether a local pack is hashed even if it was intact before and has not been touched since.
    pub(super) doubts_all: bool,
    /// Those of the versions before, and those that were staged. They come first.
    near: Mutex<ChunkLocations>,
    /// Whether those of other names count too.
    has_searched: AtomicBool,
    /// Whether each pack that was asked about may be shared.
    verdicts: Mutex<HashMap<Hash, Arc<OnceLock<bool>>>>,
}

impl KnownChunks {
    /// None yet.
    pub(super) fn new(repository: &Repository, doubts_all: bool) -> Result<Self, Error> {
        Ok(Self {
            repository: repository.clone(),
            condemned: repository.stored.read(|view: &View| view.condemned())?,
            doubts_all,
            near: Mutex::default(),
            has_searched: AtomicBool::new(false),
            verdicts: Mutex::default(),
        })
    }

    /// Prepares for content of `len` bytes, which follows the version that holds `older`.
    pub(super) fn learn(&self, older: Option<&Content>, len: u64) -> Result<(), Error> {
        let files = older.map(|content| content.files(0..u64::MAX)).unwrap_or_default();
        let packs = files.into_iter().filter(|((area, _), _)| *area == Area::Packs);
        let packs: Vec<_> = packs.map(|((_, id), len)| (id, len)).collect();
        let mut near = locked(&self.near);
        self.repository.stored.read_tables(&packs, |hash, chunk| {
            near.insert(hash, chunk);
        });
        // A version whose file is lost is mended only by a file with the same chunk map.
        if len < MIN_SEARCHED_LEN && !self.doubts_all { Ok(()) } else { self.search_packs() }
    }

    /// Adds the chunks of a pack that was just staged, and needs no check.
    pub(super) fn add_staged(&self, pack: &Hash, chunks: &[(Hash, ChunkRef)]) {
        locked(&self.verdicts).insert(*pack, Arc::new(true.into()));
        locked(&self.near).extend(chunks.iter().copied());
    }

    /// Where the chunk with this hash is, if it is in a pack that may be shared.
    pub(super) fn find(&self, hash: &Hash, len: usize) -> Option<ChunkRef> {
        let is_usable = |chunk: &ChunkRef| chunk.len as usize == len && self.may_share(&chunk.pack);
        let near = locked(&self.near).get(hash).copied();
        let far = || locked(&self.repository.packs.searched).chunks.get(hash).copied();
        near.filter(is_usable)
            .or_else(|| self.has_searched.load(Relaxed).then(far)?.filter(is_usable))
    }

    /// Whether `pack` is intact and is not being deleted. Each pack is hashed at most once.
    pub(super) fn may_share(&self, pack: &Hash) -> bool {
        let verdict = locked(&self.verdicts).entry(*pack).or_default().clone();
        *verdict
            .get_or_init(|| !self.condemned.contains(&(Area::Packs, *pack)) && self.is_intact(pack))
    }

    fn is_intact(&self, pack: &Hash) -> bool {
        let (stored, intact) = (&self.repository.stored, &self.repository.packs.intact);
        let Some(path) = stored.store().local_path(&Area::Packs.key(pack)) else {
            return stored.is_intact(Area::Packs, pack);
        };
        let Some(stamp) = Stamp::at(&path) else { return false };
        if !self.doubts_all && locked(intact).get(pack) == Some(&stamp) {
            return true;
        }
        let is_intact = stored.is_intact(Area::Packs, pack);
        if is_intact {
            locked(intact).insert(*pack, stamp);
        } else {
            locked(intact).remove(pack);
        }
        is_intact
    }

    /// Brings the cache up to date with the store. It reads the tables of new packs only.
    fn search_packs(&self) -> Result<(), Error> {
        let (stored, cache) = (&self.repository.stored, &self.repository.packs);
        let SearchedPacks { packs, chunks, next_listing } = &mut *locked(&cache.searched);
        self.has_searched.store(true, Relaxed);
        let began = Instant::now();
        if next_listing.is_some_and(|next| began < next) {
            return Ok(());
        }
        let mut listed = stored.packs()?;
        listed.sort_unstable_by_key(|&(id, len)| (u64::MAX - len, id));
        *next_listing = (listed.len() > FEW_PACKS).then(|| began + began.elapsed() * LISTING_PAUSE);
        let all: HashSet<_> = listed.iter().map(|(id, _)| *id).collect();
        locked(&cache.intact).retain(|id, _| all.contains(id));

        listed.truncate(MAX_SEARCHED_PACKS);
        // Each chunk maps to one pack. If a pack was deleted, start again to find other copies.
        if !packs.is_subset(&all) || packs.len() > 2 * MAX_SEARCHED_PACKS {
            packs.clear();
            chunks.clear();
        }
        listed.retain(|(id, _)| packs.insert(*id));
        stored.read_tables(&listed, |hash, chunk| {
            if chunks.len() < MAX_SEARCHED_CHUNKS {
                chunks.insert(hash, chunk);
            }
        });
        Ok(())
    }
}
