//! The seal: all that a server, a mirror or an offline verifier needs beside the content.

mod file;
mod stream;
mod verify;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndnseal_files::place::beside;
use ndnseal_format::frame::Magic;
use ndnseal_format::seal::read_magic;
use ndnseal_format::{Input, ListingError};
use ndnseal_packet::{Bytes, Data};
use ndnseal_security::{Certificate, Hash, Manifest, PublicationName, Run};

use crate::reader::{ContentReader, FileChange, FileContent, Wait, WatchedFile};
use crate::{ContentError, Listing};

pub use file::StoredSeal;
pub use ndnseal_format::seal::Head;
pub use stream::StreamSeal;

const TRUNCATED: &str = "is cut short; copy it again, or sign again";
const DAMAGED: &str = "is damaged; copy it again, or sign again";

/// A signed manifest with its certificates and its tree. It is consistent, and not yet trusted.
///
/// ```
/// # use ndnseal_security::{Algorithm, PrivateKey, Signer, Trust};
/// # use ndnseal_content::{Publication, Seal};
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
/// assert!(seal.verify(&path, &trust, &Default::default()).is_ok());
/// std::fs::write(&path, "as edited")?;
/// assert!(seal.verify(&path, &trust, &Default::default()).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Seal(SealKind);

#[derive(Clone)]
enum SealKind {
    File(Arc<StoredSeal>),
    Stream(Arc<StreamSeal>),
}

impl Seal {
    /// Where the seal of `content` is kept by default: `PATH.seal`.
    pub fn path_for(content: &Path) -> Result<PathBuf, ContentError> {
        Ok(beside(content, ".seal")?)
    }

    /// Whether a file that starts with `bytes` claims to be a seal.
    pub fn has_magic(bytes: &[u8]) -> bool {
        Magic::FILE_SEAL.starts(bytes) || Magic::STREAM_SEAL.starts(bytes)
    }

    /// Reads a seal, and checks that it is whole and that its tree is its manifest's.
    pub fn open(path: &Path) -> Result<Self, ContentError> {
        let file = FileContent::open(path)?;
        let len = file.size()?;
        Self::read(Box::new(file.into_watched()?), len)
    }

    /// As [`open`](Self::open), for a seal in memory.
    pub fn from_bytes(bytes: Bytes) -> Result<Self, ContentError> {
        let len = bytes.len() as u64;
        Self::read(Box::new(bytes), len)
    }

    /// The manifest; for a stream, its latest checkpoint.
    pub fn manifest(&self) -> Manifest {
        match &self.0 {
            SealKind::File(seal) => seal.manifest.clone(),
            SealKind::Stream(seal) => seal.latest(),
        }
    }

    /// The certificate of the key that signed the manifest, then its issuers.
    pub fn chain(&self) -> Vec<Certificate> {
        match &self.0 {
            SealKind::File(seal) => seal.chain.clone(),
            SealKind::Stream(seal) => seal.chain(),
        }
    }

    fn read(source: Box<dyn ContentReader>, len: u64) -> Result<Self, ContentError> {
        Ok(if read_magic(&*source)? == Magic::FILE_SEAL {
            StoredSeal::read(source, len)?.into()
        } else {
            Arc::new(StreamSeal::read(source, len)?).into()
        })
    }

    /// The certificates behind any of the seal's manifests. They stay the same as a stream grows.
    #[doc(hidden)]
    pub fn certificates(&self) -> Vec<Certificate> {
        match &self.0 {
            SealKind::File(seal) => seal.chain.clone(),
            SealKind::Stream(seal) => seal.certificates(),
        }
    }

    /// The manifest of this name, if the seal has it.
    #[doc(hidden)]
    pub fn find(
        &self,
        name: &PublicationName,
        wait: Wait,
    ) -> Result<Option<Manifest>, ContentError> {
        match &self.0 {
            SealKind::File(seal) => {
                Ok((seal.manifest.name() == name).then(|| seal.manifest.clone()))
            }
            SealKind::Stream(seal) => seal.checkpoint(name, wait),
        }
    }

    pub(crate) fn head(&self) -> Head {
        match &self.0 {
            SealKind::File(seal) => seal.head(),
            SealKind::Stream(seal) => {
                Head { manifest: seal.latest(), chain: seal.chain(), pages: Vec::new() }
            }
        }
    }

    #[doc(hidden)]
    pub fn page(&self, index: u64) -> Option<Data> {
        self.as_file().and_then(|seal| seal.manifest.page(&seal.tree, index))
    }

    /// The leaf of segment `index` under `manifest`, which is one of this seal's. A repository's
    /// seal has it once it has [learnt](StoredSeal::learn) it.
    pub(crate) fn leaf(&self, manifest: &Manifest, index: u64) -> Option<Hash> {
        match &self.0 {
            SealKind::File(seal) => seal.leaf(index).copied(),
            SealKind::Stream(seal) => Some(seal.leaf(manifest, index)),
        }
    }

    /// Those of `segments` that `manifest` has, as `content` holds them, with their proofs.
    pub(crate) fn read_run(
        &self,
        manifest: &Manifest,
        content: &dyn ContentReader,
        segments: Range<u64>,
    ) -> Result<Run, ContentError> {
        let segmentation = manifest.segmentation();
        let bytes = content.read_shared(segmentation.bytes_of(segments.clone()))?;
        let mut run = Run { first: segments.start, content: bytes, ..Run::default() };
        let segments = segments.start..segments.end.min(segmentation.segments());
        if let Some(seal) = self.as_file()
            && segments.clone().any(|index| seal.leaf(index).is_none())
        {
            let mut leaves = Vec::new();
            segmentation.leaves(segments.start, &run.content, &mut leaves);
            seal.learn(segments.start, &leaves, content, Wait::Allowed)?;
        }
        for index in segments {
            run.proofs.push_with(|out| self.put_proof(manifest, index, Wait::Allowed, out))?;
        }
        Ok(run)
    }

    /// Appends the proof or signature of segment `index` under `manifest`.
    pub(crate) fn put_proof(
        &self,
        manifest: &Manifest,
        index: u64,
        wait: Wait,
        out: &mut Vec<u8>,
    ) -> Result<(), ContentError> {
        match &self.0 {
            SealKind::File(seal) => return seal.put_signature_value(index, wait, out),
            SealKind::Stream(seal) => seal.put_proof(manifest, index, out),
        }
        Ok(())
    }

    /// The listing, if the content is a directory that can be read without a key.
    pub(crate) fn listing(&self) -> Result<Option<Listing>, ContentError> {
        self.as_file().map_or(Ok(None), StoredSeal::listing)
    }

    #[doc(hidden)]
    pub fn as_stream(&self) -> Option<&StreamSeal> {
        if let SealKind::Stream(seal) = &self.0 { Some(seal) } else { None }
    }

    #[doc(hidden)]
    pub fn as_file(&self) -> Option<&StoredSeal> {
        if let SealKind::File(seal) = &self.0 { Some(seal) } else { None }
    }

    /// The seal's file, if signatures are read from it as they are served.
    pub(crate) fn watched(&self) -> Option<&WatchedFile> {
        self.as_file()?.signature_source()?.watched()
    }

    /// Refuses a [`watched`](Self::watched) file that is no longer this seal.
    pub(crate) fn watch(&self) -> Result<(), ContentError> {
        let Some(file) = self.watched() else { return Ok(()) };
        if let FileChange::None | FileChange::Ongoing(_) = file.look(0, false) {
            return Ok(());
        }
        match Self::open(file.path()) {
            Ok(now) if now.manifest().packet() == self.manifest().packet() => Ok(()),
            _ => Err(ContentError::Changed(file.path().into())),
        }
    }

    /// Refuses to let a new file seal take the place of something that must not be lost.
    #[doc(hidden)]
    pub fn check_replaceable(path: &Path) -> Result<(), ContentError> {
        let Ok(existing) = FileContent::open(path) else { return Ok(()) };
        match read_magic(&existing as &dyn ContentReader) {
            Ok(Magic::STREAM_SEAL) => Err(ContentError::SealOverStream { seal: path.into() }),
            Err(_) if existing.size()? > 0 => {
                Err(ContentError::SealOverOtherFile { seal: path.into() })
            }
            _ => Ok(()),
        }
    }
}

impl From<StoredSeal> for Seal {
    fn from(seal: StoredSeal) -> Self {
        Self(SealKind::File(Arc::new(seal)))
    }
}

impl From<Arc<StreamSeal>> for Seal {
    fn from(seal: Arc<StreamSeal>) -> Self {
        Self(SealKind::Stream(seal))
    }
}

impl std::fmt::Debug for Seal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Seal").field(self.manifest().name().as_name()).finish_non_exhaustive()
    }
}

/// Lets the format crate decode a seal from a file, and names the file in its errors.
impl Input for dyn ContentReader + '_ {
    type Error = ContentError;

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, ContentError> {
        self.read_at(offset, buffer)
    }

    fn refuse(&self, error: ndnseal_format::Error) -> ContentError {
        use ndnseal_format::Error as Format;
        match error {
            Format::Truncated => bad(self, TRUNCATED),
            Format::Damaged => bad(self, DAMAGED),
            Format::WrongMagic => bad(self, "is not a seal; give the .seal file"),
            Format::LaterFormat(_) => bad(self, "is of a later format; upgrade ndnseal"),
            Format::Listing(error) => error.into(),
            Format::Security(error) => error.into(),
        }
    }
}

impl From<ListingError> for ContentError {
    fn from(ListingError(problem): ListingError) -> Self {
        Self::BadListing(problem)
    }
}

fn bad(source: &dyn ContentReader, problem: &'static str) -> ContentError {
    ContentError::BadSeal(source.path().into(), problem)
}
