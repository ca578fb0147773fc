//! The file of one version: its seal, and what lets a reader take a proof from it by offset.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ndnseal_packet::{Data, Name, tlv};
use ndnseal_security::{Hash, Statement, Tree};

use super::RepositoryError;
use super::index::{Item, Key};
use super::layout::{Area, Carrier, Layout, after_preamble, hash_of, preamble};
use crate::directory::DirectoryContent;
use crate::error::Context;
use crate::hint::{COARSE, Kind};
use crate::seal::{FileSeal, Head};
use crate::storage::{FileContent, Source};
use crate::{Error, Publication, Seal};

const MAGIC: &[u8; 8] = b"NDNSEALV";
/// The preamble, the sizes of the pages and of the seal, and the id of the content.
const HEADER_LEN: u64 = 12 + 4 + 8 + 32;
/// Above the 192 pages that a manifest has room for.
const MAX_PAGES_LEN: u32 = 2 << 20;
/// Above those pages with the longest manifest and chain.
const MAX_HEAD_LEN: u32 = 3 << 20;
/// Content whose checksums are made at once.
const SUMMED_AT_ONCE: u64 = 32 * COARSE;
/// Paths start from runs of 256 leaves, which are 8 KiB to fetch.
pub(super) const RUN_HEIGHT: u32 = 8;

/// A stored version. Nothing in it has been verified.
pub(super) struct Version {
    layout: Layout,
    id: Hash,
    header: Header,
    pub(super) head: Head,
}

#[derive(Clone, Copy)]
struct Header {
    pages_len: u32,
    seal_len: u64,
    /// The object that holds all the content. A public directory has one for each file instead.
    object: Option<Hash>,
}

impl Version {
    /// Reads the head of the version that `item` stands for.
    pub(super) fn of(layout: &Layout, item: &Item) -> Result<Self, Error> {
        let version = match &layout.carrier {
            Some(carrier) => Self::bring(layout, &**carrier, item)?,
            None => Self::read(layout, &item.id)?,
        };
        let version = version.filter(|it| it.item().key == item.key);
        version.ok_or_else(|| damaged(item.key.versioned(), layout.path(Area::Versions, &item.id)))
    }

    /// Reads the head of the file `id`. `None` if that is missing or damaged.
    pub(super) fn read(layout: &Layout, id: &Hash) -> Result<Option<Self>, Error> {
        let path = layout.path(Area::Versions, id);
        if !path.is_file() {
            return Ok(None);
        }
        let file = FileContent::open(&path)?;
        let Some((header, head)) = read_head(file)? else { return Ok(None) };
        Ok(Some(Self { layout: layout.clone(), id: *id, header, head }))
    }

    /// As [`read`](Self::read), in one request.
    fn bring(layout: &Layout, carrier: &dyn Carrier, item: &Item) -> Result<Option<Self>, Error> {
        let len = item.head_len.min(MAX_HEAD_LEN);
        let start = carrier.start_of(Area::Versions, &item.id, len.into())?;
        let is_whole = start.len() == len as usize;
        let Some((header, head)) = read_head(start)?.filter(|_| is_whole) else { return Ok(None) };
        for certificate in &head.chain {
            carrier.keep(certificate.packet().wire());
        }
        Ok(Some(Self { layout: layout.clone(), id: item.id, header, head }))
    }

    pub(super) fn item(&self) -> Item {
        let key = Key::version(self.head.manifest.name());
        Item { key, id: self.id, head_len: head_len(&self.head) }
    }

    pub(super) fn path(&self) -> PathBuf {
        self.layout.path(Area::Versions, &self.id)
    }

    /// The object that holds all the content, unless this is a public directory.
    pub(super) fn object(&self) -> Option<Hash> {
        self.header.object
    }

    /// Refuses a file that has changed since it was stored.
    pub(super) fn check_whole(&self) -> Result<(), Error> {
        if hash_of(&self.path()) == Some(self.id) { Ok(()) } else { Err(self.damaged(self.path())) }
    }

    /// Refuses a file that is not the one which its own `seal` and `content` give.
    pub(super) fn check_derived(&self, seal: &Seal, content: &dyn Source) -> Result<(), Error> {
        let derived = write(seal, self.object(), content, io::sink(), &self.path())?;
        if derived.id == self.id { Ok(()) } else { Err(self.damaged(self.path())) }
    }

    /// Reads the seal, and with it the whole tree.
    pub(super) fn seal(&self) -> Result<Seal, Error> {
        let file = FileContent::open(&self.path())?;
        let start = self.header.seal_start();
        let len = self.header.seal_len.min(file.len()?.saturating_sub(start));
        match FileSeal::read(Box::new(Tail { source: file.into_watched()?, start }), len) {
            Err(Error::BadSeal(path, _)) => Err(self.damaged(path)),
            other => Ok(other?.into()),
        }
    }

    /// The objects that the content is in.
    pub(super) fn objects(&self) -> Result<Vec<Hash>, Error> {
        if let Some(object) = self.object() {
            return Ok(vec![object]);
        }
        let listing = self.seal()?.listing()?.ok_or_else(|| self.damaged(self.path()))?;
        let files = listing.iter().filter(|entry| entry.size() > 0);
        Ok(files.filter_map(|entry| entry.hash().copied()).collect())
    }

    /// Reads no content: each segment is compared with the seal as it is served.
    pub(super) fn publication(&self) -> Result<Publication, Error> {
        let seal = self.seal()?;
        let Some(object) = self.object() else {
            let content = self.directory(&seal)?;
            return Ok(Publication::new(seal, content));
        };
        Ok(Publication::new(seal, self.file(&object)?.into_watched()?))
    }

    pub(super) fn file(&self, object: &Hash) -> Result<FileContent, Error> {
        let path = self.layout.path(Area::Objects, object);
        if !path.is_file() {
            return Err(self.damaged(path));
        }
        let file = FileContent::open(&path)?;
        if file.len()? != self.head.manifest.segmentation().length() {
            return Err(self.damaged(path));
        }
        Ok(file)
    }

    /// The list or freshness statement that this version is.
    pub(super) fn statement(&self) -> Result<Statement, Error> {
        let Head { manifest, chain, .. } = &self.head;
        Statement::check_manifest(manifest)?;
        Ok(Statement::new(manifest.clone(), chain.clone(), self.small_content()?)?)
    }

    /// All the content of a small file, whose root is its BLAKE3 hash.
    fn small_content(&self) -> Result<Bytes, Error> {
        let id = self.head.manifest.root();
        let len = self.head.manifest.segmentation().length();
        let content = match &self.layout.carrier {
            Some(carrier) => carrier.start_of(Area::Objects, id, len)?,
            None => self.file(id)?.read_shared(0..len)?,
        };
        if blake3::hash(&content) != *id {
            return Err(self.damaged(self.layout.path(Area::Objects, id)));
        }
        Ok(content)
    }

    pub(super) fn directory(&self, seal: &Seal) -> Result<DirectoryContent, Error> {
        let listing = seal.listing()?.ok_or_else(|| self.damaged(self.path()))?;
        let layout = self.layout.clone();
        let locate = move |id: &Hash| layout.path(Area::Objects, id);
        Ok(DirectoryContent::by_hash(self.layout.root(), listing, locate))
    }

    /// Blames `path`, which this version needs.
    pub(super) fn damaged(&self, path: PathBuf) -> Error {
        damaged(self.head.manifest.name().as_name().clone(), path)
    }
}

/// Writes the file for `seal` and its `content` to `out`, which `path` describes, and returns its item.
pub(super) fn write(
    seal: &Seal,
    object: Option<Hash>,
    content: &dyn Source,
    out: impl Write,
    path: &Path,
) -> Result<Item, Error> {
    let head = seal.head();
    let name = head.manifest.name();
    let seal =
        seal.as_file().ok_or_else(|| RepositoryError::Stream { name: name.as_name().clone() })?;
    let pages: Vec<u8> = head.pages.iter().flat_map(|page| page.wire().to_vec()).collect();
    let header = Header { pages_len: pages.len() as u32, seal_len: seal.encoded_len(), object };

    let mut out = BufWriter::new(Hashing { out, hasher: blake3::Hasher::new() });
    out.write_all(&[header.encode(), pages].concat()).doing("write", path)?;
    seal.copy_to(&mut out, path)?;
    write_paths(&seal.tree, &mut out).doing("write", path)?;
    write_sums(content, head.manifest.segmentation().length(), &mut out, path)?;
    out.flush().doing("write", path)?;
    let id = out.get_ref().hasher.finalize().into();
    Ok(Item { key: Key::version(name), id, head_len: head_len(&head) })
}

/// For each run of leaves, its sibling at each level up to the root. Zeros stand for none.
fn write_paths(tree: &Tree, out: &mut impl Write) -> io::Result<()> {
    let layers = (RUN_HEIGHT..).map(|level| tree.layer(level));
    let layers: Vec<_> = layers.take_while(|layer| layer.len() > 1).collect();
    for run in 0..tree.layer(RUN_HEIGHT).len() {
        for (above, layer) in layers.iter().enumerate() {
            out.write_all(layer.get((run >> above) ^ 1).unwrap_or(&Hash::default()))?;
        }
    }
    Ok(())
}

/// The checksum of each coarse block, which a web server cannot work out as a producer does.
fn write_sums(
    content: &dyn Source,
    length: u64,
    out: &mut impl Write,
    path: &Path,
) -> Result<(), Error> {
    let mut buffer = Vec::new();
    let mut sums = Vec::new();
    for start in (0..length).step_by(SUMMED_AT_ONCE as usize) {
        content.read_exactly(start..length.min(start + SUMMED_AT_ONCE), &mut buffer)?;
        sums.clear();
        Kind::CoarseSums.put_answer(&buffer, &mut sums);
        out.write_all(&sums).doing("write", path)?;
    }
    Ok(())
}

/// `None` if `source` does not start as a version's file does.
fn read_head(source: impl Source) -> Result<Option<(Header, Head)>, Error> {
    let mut bytes = [0; HEADER_LEN as usize];
    source.read_at(0, &mut bytes)?;
    let header = after_preamble(&bytes, MAGIC, source.path())?.and_then(Header::decode);
    let Some(header) = header else { return Ok(None) };
    let mut pages = vec![0; header.pages_len as usize];
    source.read_at(HEADER_LEN, &mut pages)?;
    let Some(pages) = decode_pages(&pages.into()) else { return Ok(None) };
    match FileSeal::read_packets(&Tail { source, start: header.seal_start() }) {
        Ok((manifest, chain)) => Ok(Some((header, Head { manifest, chain, pages }))),
        Err(Error::BadSeal(..)) => Ok(None),
        Err(error) => Err(error),
    }
}

fn decode_pages(wire: &Bytes) -> Option<Vec<Data>> {
    let mut reader = tlv::Reader::new(wire);
    let mut pages = Vec::new();
    while !reader.is_empty() {
        pages.push(Data::decode(wire.slice_ref(reader.element().ok()?.wire)).ok()?);
    }
    Some(pages)
}

fn head_len(head: &Head) -> u32 {
    let pages: usize = head.pages.iter().map(|page| page.wire().len()).sum();
    (HEADER_LEN + pages as u64 + FileSeal::leaves_start(&head.manifest, &head.chain)) as u32
}

fn damaged(name: Name, path: PathBuf) -> Error {
    RepositoryError::DamagedVersion { name, path }.into()
}

impl Header {
    fn seal_start(&self) -> u64 {
        HEADER_LEN + u64::from(self.pages_len)
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = preamble(MAGIC);
        bytes.extend_from_slice(&self.pages_len.to_be_bytes());
        bytes.extend_from_slice(&self.seal_len.to_be_bytes());
        bytes.extend_from_slice(&self.object.unwrap_or_default());
        bytes
    }

    /// Reads what follows the preamble.
    fn decode(bytes: &[u8]) -> Option<Self> {
        let (pages_len, rest) = bytes.split_first_chunk()?;
        let (seal_len, object) = rest.split_first_chunk()?;
        let object = Hash::try_from(object).ok()?;
        Some(Self {
            pages_len: Some(u32::from_be_bytes(*pages_len)).filter(|&len| len <= MAX_PAGES_LEN)?,
            seal_len: u64::from_be_bytes(*seal_len),
            object: Some(object).filter(|object| *object != Hash::default()),
        })
    }
}

/// What a source holds from `start` on.
struct Tail<S> {
    source: S,
    start: u64,
}

impl<S: Source> Source for Tail<S> {
    fn path(&self) -> &Path {
        self.source.path()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, Error> {
        self.source.read_at(self.start + offset, buffer)
    }

    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.source.read_cached(self.start + offset, buffer)
    }
}

/// Hashes what passes through it.
struct Hashing<W> {
    out: W,
    hasher: blake3::Hasher,
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
