//! The seal: all that a server, a mirror or an offline verifier needs beside the content.

mod damage;
mod file;
mod history;
mod record;
mod signatures;
mod stream;
mod verify;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use damage::Damage;
pub(crate) use file::FileSeal;
use ndnseal_packet::tlv::Reader;
use ndnseal_packet::{Bytes, Data};
use ndnseal_security::{Certificate, Hash, MAX_CHAIN_LEN, Manifest, PublicationName};
pub(crate) use signatures::SignatureTable;
pub(crate) use stream::StreamSeal;

use crate::storage::{Change, FileContent, Source, Wait, WatchedFile, beside};
use crate::{Error, Listing, PublishError};

const FILE_MAGIC: &[u8; 8] = b"NDNSEALF";
const STREAM_MAGIC: &[u8; 8] = b"NDNSEALS";
const FORMAT_VERSION: u32 = 1;
/// The magic number and the format version.
const PREAMBLE_LEN: u64 = 12;

const TRUNCATED: &str = "is cut short; copy it again, or sign again";
const DAMAGED: &str = "is damaged; copy it again, or sign again";

/// A signed manifest with its certificates and its tree. It is consistent, and not yet trusted.
///
/// ```
/// # use ndnseal_security::{Algorithm, PrivateKey, Signer, Trust};
/// # use ndnseal_transfer::{Progress, Publication, Seal};
/// # let now = std::time::SystemTime::now().into();
/// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
/// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("notes");
/// std::fs::write(&path, "as signed")?;
/// Publication::sign(&path, &"/lab/notes".parse()?, &signer, &Default::default())?;
///
/// let seal = Seal::open(&Seal::path_for(&path)?)?;
/// let trust = Trust::new([signer.certificate().clone()]);
/// assert!(seal.verify(&path, &trust, now, &Progress::default()).is_ok());
/// std::fs::write(&path, "as edited")?;
/// assert!(seal.verify(&path, &trust, now, &Progress::default()).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Seal(Kind);

/// All that a consumer needs of a seal before any segment.
#[derive(Debug)]
pub(crate) struct Head {
    pub(crate) manifest: Manifest,
    pub(crate) chain: Vec<Certificate>,
    pub(crate) pages: Vec<Data>,
}

#[derive(Clone)]
enum Kind {
    File(Arc<FileSeal>),
    Stream(Arc<StreamSeal>),
}

impl Seal {
    /// Where the seal of `content` is kept by default: `PATH.seal`.
    pub fn path_for(content: &Path) -> Result<PathBuf, Error> {
        beside(content, ".seal")
    }

    /// Whether a file that starts with `bytes` claims to be a seal.
    pub fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(FILE_MAGIC) || bytes.starts_with(STREAM_MAGIC)
    }

    /// Reads a seal, and checks that it is whole and that its tree is its manifest's.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = FileContent::open(path)?;
        let len = file.len()?;
        Self::read(Box::new(file.into_watched()?), len)
    }

    /// As [`open`](Self::open), for a seal in memory.
    pub fn from_bytes(bytes: Bytes) -> Result<Self, Error> {
        let len = bytes.len() as u64;
        Self::read(Box::new(bytes), len)
    }

    /// The manifest; for a stream, its latest checkpoint.
    pub fn manifest(&self) -> Manifest {
        match &self.0 {
            Kind::File(seal) => seal.manifest.clone(),
            Kind::Stream(seal) => seal.latest(),
        }
    }

    /// The certificate of the key that signed the manifest, then its issuers.
    pub fn chain(&self) -> Vec<Certificate> {
        match &self.0 {
            Kind::File(seal) => seal.chain.clone(),
            Kind::Stream(seal) => seal.chain(),
        }
    }

    fn read(source: Box<dyn Source>, len: u64) -> Result<Self, Error> {
        Ok(if read_preamble(&*source)? == *FILE_MAGIC {
            FileSeal::read(source, len)?.into()
        } else {
            Arc::new(StreamSeal::read(source, len)?).into()
        })
    }

    /// The certificates behind any of the seal's manifests. They stay the same as a stream grows.
    pub(crate) fn certificates(&self) -> Vec<Certificate> {
        match &self.0 {
            Kind::File(seal) => seal.chain.clone(),
            Kind::Stream(seal) => seal.certificates(),
        }
    }

    /// The manifest of this name, if the seal has it.
    pub(crate) fn find(
        &self,
        name: &PublicationName,
        wait: Wait,
    ) -> Result<Option<Manifest>, Error> {
        match &self.0 {
            Kind::File(seal) => Ok((seal.manifest.name() == name).then(|| seal.manifest.clone())),
            Kind::Stream(seal) => seal.checkpoint(name, wait),
        }
    }

    pub(crate) fn head(&self) -> Head {
        let manifest = self.manifest();
        let pages = (0..manifest.page_count()).filter_map(|index| self.page(index)).collect();
        Head { manifest, chain: self.chain(), pages }
    }

    pub(crate) fn page(&self, index: u64) -> Option<Data> {
        self.as_file().and_then(|seal| seal.manifest.page(&seal.tree, index))
    }

    /// The leaf of segment `index` under `manifest`, which is one of this seal's.
    pub(crate) fn leaf(&self, manifest: &Manifest, index: u64) -> Hash {
        match &self.0 {
            Kind::File(seal) => seal.tree.layer(0)[index as usize],
            Kind::Stream(seal) => seal.leaf(manifest, index),
        }
    }

    /// Puts the proof or signature of that segment in `out`.
    pub(crate) fn signature_value(
        &self,
        manifest: &Manifest,
        index: u64,
        wait: Wait,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        out.clear();
        match &self.0 {
            Kind::File(seal) => return seal.put_signature_value(index, wait, out),
            Kind::Stream(seal) => seal.put_proof(manifest, index, out),
        }
        Ok(())
    }

    /// The listing, if the content is a directory that can be read without a key.
    pub(crate) fn listing(&self) -> Result<Option<Listing>, Error> {
        self.as_file().map_or(Ok(None), FileSeal::listing)
    }

    pub(crate) fn as_stream(&self) -> Option<&StreamSeal> {
        if let Kind::Stream(seal) = &self.0 { Some(seal) } else { None }
    }

    pub(crate) fn as_file(&self) -> Option<&FileSeal> {
        if let Kind::File(seal) = &self.0 { Some(seal) } else { None }
    }

    /// The seal's file, if signatures are read from it as they are served.
    pub(crate) fn watched(&self) -> Option<&WatchedFile> {
        self.as_file()?.signature_source()?.watched()
    }

    /// Refuses a [`watched`](Self::watched) file that is no longer this seal.
    pub(crate) fn watch(&self) -> Result<(), Error> {
        let Some(file) = self.watched() else { return Ok(()) };
        if let Change::None | Change::Ongoing(_) = file.look(0, false) {
            return Ok(());
        }
        match Self::open(file.path()) {
            Ok(now) if now.manifest().packet() == self.manifest().packet() => Ok(()),
            _ => Err(Error::Changed(file.path().into())),
        }
    }

    /// Refuses to let a new file seal take the place of something that must not be lost.
    pub(crate) fn check_replaceable(path: &Path) -> Result<(), Error> {
        let Ok(existing) = FileContent::open(path) else { return Ok(()) };
        let is_named_as_seal = path.extension().is_some_and(|extension| extension == "seal");
        match read_preamble(&existing) {
            Ok(magic) if magic == *STREAM_MAGIC => {
                Err(PublishError::SealOverStream { seal: path.into() }.into())
            }
            Err(_) if existing.len()? > 0 && !is_named_as_seal => {
                Err(PublishError::SealOverOtherFile { seal: path.into() }.into())
            }
            _ => Ok(()),
        }
    }
}

impl From<FileSeal> for Seal {
    fn from(seal: FileSeal) -> Self {
        Self(Kind::File(Arc::new(seal)))
    }
}

impl From<Arc<StreamSeal>> for Seal {
    fn from(seal: Arc<StreamSeal>) -> Self {
        Self(Kind::Stream(seal))
    }
}

impl std::fmt::Debug for Seal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Seal").field(self.manifest().name().as_name()).finish_non_exhaustive()
    }
}

fn preamble(magic: &[u8; 8]) -> Vec<u8> {
    [&magic[..], &FORMAT_VERSION.to_be_bytes()].concat()
}

/// The magic number of a seal of a format that we read.
fn read_preamble(source: &dyn Source) -> Result<[u8; 8], Error> {
    let mut bytes = [0; PREAMBLE_LEN as usize];
    let whole = source.read_at(0, &mut bytes)?;
    let [magic @ .., _, _, _, _] = bytes;
    if !whole {
        return Err(bad(source, TRUNCATED));
    }
    if !Seal::has_magic(&magic) {
        return Err(bad(source, "is not a seal; give the .seal file"));
    }
    if bytes[..] != preamble(&magic) {
        return Err(bad(source, "is of a later format; upgrade ndnseal"));
    }
    Ok(magic)
}

fn bad(source: &dyn Source, problem: &'static str) -> Error {
    Error::BadSeal(source.path().into(), problem)
}

/// No hash is zero. A hole in a sparse file is, and would fill memory at no cost in disk.
fn decode_leaves<'a>(source: &dyn Source, bytes: &'a [u8]) -> Result<&'a [Hash], Error> {
    match bytes.as_chunks() {
        (leaves, []) if !leaves.contains(&Hash::default()) => Ok(leaves),
        _ => Err(bad(source, DAMAGED)),
    }
}

/// A manifest, followed by its chain.
fn encode_packets(manifest: &Manifest, chain: &[Certificate]) -> Vec<u8> {
    let packets = [manifest.packet()].into_iter().chain(chain.iter().map(Certificate::packet));
    packets.map(|packet| &packet.wire()[..]).collect::<Vec<_>>().concat()
}

fn decode_packets(
    source: &dyn Source,
    bytes: &[u8],
) -> Result<(Manifest, Vec<Certificate>), Error> {
    let mut reader = Reader::new(bytes);
    let mut packets = Vec::new();
    while !reader.is_empty() && packets.len() <= MAX_CHAIN_LEN {
        let packet =
            reader.element().and_then(|element| Data::decode(Bytes::copy_from_slice(element.wire)));
        packets.push(packet.map_err(|_| bad(source, DAMAGED))?);
    }
    let (manifest, chain) =
        packets.split_first().filter(|_| reader.is_empty()).ok_or_else(|| bad(source, DAMAGED))?;
    let explain = |error| match error {
        ndnseal_security::Error::FormatVersion(_) => Error::Security(error),
        _ => bad(source, DAMAGED),
    };
    let chain =
        chain.iter().map(Certificate::from_packet).collect::<Result<_, _>>().map_err(explain)?;
    Ok((Manifest::from_packet(manifest).map_err(explain)?, chain))
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::time::Duration;

    use ndnseal_security::{Algorithm, Plan, PrivateKey, Proof, SignOptions, Signer, Tree};

    use super::*;

    /// Opens `start` followed by a hole, which makes a file of 200 GiB that takes no space.
    fn open_sparse(start: &[u8]) -> Result<Seal, Error> {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(start).unwrap();
        file.as_file().set_len(200 << 30).unwrap();
        Seal::open(file.path())
    }

    #[test]
    fn a_sparse_seal_that_claims_a_huge_tree_is_refused_without_allocating_it() {
        let (prefix, now) = ("/a".parse().unwrap(), crate::now());
        let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
        let signer = Signer::self_signed(key, &prefix, now, Duration::from_secs(60)).unwrap();
        let mut options = SignOptions::default();
        options.segment_size = Some(1024);
        options.proof = Proof::Full;
        let name = PublicationName::new(prefix, 1).unwrap();
        let plan = Plan::new(name, 4 << 40, &signer, &options, now).unwrap();
        let manifest = plan.sign(&Tree::new(options.scheme.tree_hash(), vec![[1; 32]])).unwrap();
        let header = encode_packets(&manifest, &[]);

        let file = [preamble(FILE_MAGIC), (header.len() as u32).to_be_bytes().into(), header];
        let stream = [preamble(STREAM_MAGIC), record::head(u32::MAX, u32::MAX).into()];
        for start in [file.concat(), stream.concat()] {
            assert!(matches!(open_sparse(&start), Err(Error::BadSeal(_, DAMAGED))));
        }
    }
}
