//! Gathering the chunks of one version into packs, and noting where each chunk is.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use ndnseal_files::Context;
use ndnseal_files::sync::sync_files;
use ndnseal_format::frame::Magic;
use ndnseal_format::pack::{self, ChunkRef};
use ndnseal_security::Hash;
use ndnseal_store::{Area, Content, Extent, Store, new_id};

use super::journal::ChunkJournal;
use super::known_chunks::KnownChunks;
use crate::Error;

/// A pack is closed at this length: few files for a store, and not too much for a CDN to draw at once.
const TARGET_LEN: u32 = 32 << 20;
/// The id that the pack which is being written has until it is closed.
pub(super) const OPEN: Hash = [0; 32];

/// Takes the chunks of some content in order.
pub(super) struct PackWriter {
    folder: PathBuf,
    /// The staged packs, and then those of the repository.
    staged: Arc<dyn Store>,
    /// The repository's store, if it is remote. It gets each pack as it fills.
    remote: Option<Arc<dyn Store>>,
    known: Arc<KnownChunks>,
    /// The chunk map so far.
    extents: Vec<Extent>,
    open: Option<OpenPack>,
    /// Syncs or uploads the last pack while the next is written.
    storing: Option<JoinHandle<Result<(), Error>>>,
    pub(super) journal: Option<ChunkJournal>,
}

struct OpenPack {
    file: File,
    hasher: blake3::Hasher,
    len: u32,
    table: Vec<(Hash, ChunkRef)>,
    by_hash: HashMap<Hash, ChunkRef>,
    /// The first of the extents that may be in it.
    first_extent: usize,
}

impl PackWriter {
    /// Writes in `folder`, from which `staged` reads.
    pub(super) fn new(
        folder: &Path,
        staged: Arc<dyn Store>,
        store: &Arc<dyn Store>,
        known: Arc<KnownChunks>,
    ) -> Self {
        Self {
            folder: folder.into(),
            staged,
            remote: store.local_path("").is_none().then(|| store.clone()),
            known,
            extents: Vec::new(),
            open: None,
            storing: None,
            journal: None,
        }
    }

    /// The bytes of content that it has taken.
    pub(super) fn position(&self) -> u64 {
        self.extents.last().map_or(0, |extent| extent.content.end)
    }

    /// Takes a chunk that is stored already.
    pub(super) fn share(&mut self, chunk: &ChunkRef) -> Result<(), Error> {
        let extent = Extent::of_chunk(self.position(), chunk);
        if let Some(journal) = &mut self.journal {
            journal.record(extent.content.start, chunk)?;
        }
        self.extents.push(extent);
        Ok(())
    }

    /// Takes the `stored` form of the chunk with this hash and length. Returns whether it was new.
    pub(super) fn write(&mut self, hash: Hash, len: usize, stored: &[u8]) -> Result<bool, Error> {
        let in_open = self.open.as_ref().and_then(|open| open.by_hash.get(&hash).copied());
        if let Some(chunk) = in_open.or_else(|| self.known.find(&hash, len)) {
            return self.share(&chunk).map(|()| false);
        }
        let path = self.path_of(&OPEN);
        let open = match &mut self.open {
            Some(open) => open,
            None => self.open.insert(OpenPack::create(&path, self.extents.len())?),
        };
        let (stored_len, len) = (stored.len() as u32, len as u32);
        let chunk =
            ChunkRef { pack: OPEN, pack_len: pack::MAX_LEN, offset: open.len, stored_len, len };
        open.append(stored).doing("write in", &self.folder)?;
        open.table.push((hash, chunk));
        open.by_hash.insert(hash, chunk);
        let is_full = open.len >= TARGET_LEN || open.table.len() == pack::MAX_CHUNKS;
        self.share(&chunk)?;
        if is_full && let Some(id) = self.close()? {
            self.store_in_background(id)?;
        }
        Ok(true)
    }

    /// What it has taken of `bytes`, to be read before it takes more.
    pub(super) fn content(&self, bytes: Range<u64>) -> Content {
        let first = self.extents.partition_point(|it| it.content.end <= bytes.start);
        let under = self.extents[first..].iter().take_while(|it| it.content.start < bytes.end);
        Content::new(self.staged.clone(), under.cloned().collect())
    }

    /// Closes the last pack, and gives all that it has taken.
    pub(super) fn finish(mut self) -> Result<Content, Error> {
        self.close()?;
        self.wait()?;
        Ok(Content::new(self.staged.clone(), std::mem::take(&mut self.extents)))
    }

    /// Ends the open pack, if there is one, and returns its id.
    fn close(&mut self) -> Result<Option<Hash>, Error> {
        let Some(mut open) = self.open.take() else { return Ok(None) };
        open.append(&pack::encode_table(&open.table)).doing("write in", &self.folder)?;
        let id = new_id(open.hasher.finalize().as_bytes());
        let path = self.path_of(&id);
        let moved = create_parent(&path).and_then(|()| fs::rename(self.path_of(&OPEN), &path));
        moved.doing("write in", &self.folder)?;

        for (_, chunk) in &mut open.table {
            (chunk.pack, chunk.pack_len) = (id, open.len);
        }
        self.known.add_staged(&id, &open.table);
        for extent in self.extents[open.first_extent..].iter_mut().filter(|it| it.file.1 == OPEN) {
            (extent.file.1, extent.file_len) = (id, open.len.into());
            if let (Some(journal), Some(chunk)) = (&mut self.journal, extent.chunk()) {
                journal.record(extent.content.start, &chunk)?;
            }
        }
        Ok(Some(id))
    }

    fn store_in_background(&mut self, id: Hash) -> Result<(), Error> {
        self.wait()?;
        let (path, remote) = (self.path_of(&id), self.remote.clone());
        let store = move || {
            let Some(store) = remote else { return Ok(sync_files([&*path].into_iter())?) };
            pollster::block_on(store.put_files(&[(Area::Packs.key(&id), path.clone())]))?;
            // A store may have moved it.
            let _ = fs::remove_file(&path);
            Ok(())
        };
        let thread = std::thread::Builder::new().spawn(store);
        self.storing = Some(thread.doing("write in", &self.folder)?);
        Ok(())
    }

    fn wait(&mut self) -> Result<(), Error> {
        self.storing.take().map_or(Ok(()), |thread| thread.join().unwrap_or(Err(Error::Stopped)))
    }

    fn path_of(&self, pack: &Hash) -> PathBuf {
        self.folder.join(Area::Packs.key(pack))
    }
}

impl Drop for PackWriter {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}

impl OpenPack {
    fn create(path: &Path, first_extent: usize) -> Result<Self, Error> {
        let _ = fs::remove_file(path);
        let file =
            create_parent(path).and_then(|()| File::create_new(path)).doing("write", path)?;
        let (hasher, table, by_hash) = Default::default();
        let mut pack = Self { file, hasher, len: 0, table, by_hash, first_extent };
        pack.append(&Magic::PACK.preamble()).doing("write", path)?;
        Ok(pack)
    }

    fn append(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.hasher.update(bytes);
        self.len += bytes.len() as u32;
        self.file.write_all(bytes)
    }
}

fn create_parent(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
