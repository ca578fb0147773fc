//! Content paired with its seal, and the packets that the two make.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ndnseal_files::AlignedBuffer;
use ndnseal_format::delta;
use ndnseal_packet::{BufferPool, Data, MAX_PACKET_LEN};
use ndnseal_security::{Hash, Manifest, Statement, Trust};

use super::secrets::{Depth, KeySearch};
use crate::directory::DirectoryContent;
use crate::reader::{ContentReader, CustomContent, FileChange, FileContent, Wait, blocks, len};
use crate::seal::StoredSeal;
use crate::{ContentError, Damage, Memory, ReadAt, Seal};

/// Segments made at once: the packets are still in the L2 cache when they are sent.
pub const BATCH: usize = 32;
/// Buffers for a batch of packets each. They hold 4.5 MB: what a consumer on this host has in flight.
const MAX_LENT_BUFFERS: usize = 16;
/// Segments compared with the seal when content is opened; the rest are as they are served.
const SPOT_CHECKS: u64 = 64;
/// Past every segment.
const ALL_CHECKED: u64 = u64::MAX;

/// Content with its seal: what a `Producer` serves. It holds no key and no packets.
///
/// Cloning it is cheap. However many there are, they keep at most 128 files open between them.
#[derive(Clone)]
pub struct Publication(Arc<PublicationState>);

struct PublicationState {
    seal: Seal,
    content: Box<dyn ContentReader>,
    /// The first segment that has not been compared with the seal since the file was last written.
    unchecked: AtomicU64,
}

/// Tells a publication and its clones from all others that exist at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PublicationId(usize);

/// Buffers that encoding segments uses again and again.
#[derive(Debug)]
pub struct EncodeBuffers {
    content: AlignedBuffer,
    leaves: Vec<Hash>,
    signature: Vec<u8>,
    packets: BufferPool,
}

impl Default for EncodeBuffers {
    fn default() -> Self {
        let packets = BufferPool::new(BATCH * MAX_PACKET_LEN, MAX_LENT_BUFFERS);
        Self {
            content: AlignedBuffer::default(),
            leaves: Vec::new(),
            signature: Vec::new(),
            packets,
        }
    }
}

impl Publication {
    /// A revocation list or an attestation, to be served or stored. It needs no key.
    ///
    /// ```
    /// # use ndnseal_security::{Algorithm, PrivateKey, RevocationList, Signer};
    /// # let now = std::time::SystemTime::now().into();
    /// # let day = std::time::Duration::from_secs(86_400);
    /// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
    /// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, day)?;
    /// let list = RevocationList::sign(&signer, None, &[], now, day)?;
    /// let publication = ndnseal_content::Publication::from_statement(&list)?;
    /// assert_eq!(publication.seal().manifest().name(), list.name());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_statement(statement: &Statement) -> Result<Self, ContentError> {
        let manifest = statement.manifest().clone();
        let content = statement.content().clone();
        let seal = StoredSeal::new(manifest, statement.chain(), statement.tree(), &content)?;
        Self::from_content(content, seal.into())
    }

    /// Opens the file or directory at `path`, which `seal` must describe. It needs no key.
    ///
    /// It refuses a seal whose key the [user's memory](Memory::of_user) knows to be revoked.
    ///
    /// ```
    /// # use ndnseal_security::{Algorithm, PrivateKey, Signer};
    /// # use ndnseal_content::{Publication, Seal};
    /// # let now = std::time::SystemTime::now().into();
    /// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
    /// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("notes");
    /// # std::fs::write(&path, "as signed")?;
    /// # Publication::sign(&path, &"/lab/notes/v=1".parse()?, &signer, &Default::default())?;
    /// let publication = Publication::open(&path, Seal::open(&Seal::path_for(&path)?)?)?;
    /// assert_eq!(publication.seal().manifest().name().to_string(), "/lab/notes/v=1");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open(path: &Path, seal: Seal) -> Result<Self, ContentError> {
        check_not_revoked(&seal)?;
        Self::pair(path, seal)
    }

    /// As [`open`](Self::open), whoever signed.
    pub(super) fn pair(path: &Path, seal: Seal) -> Result<Self, ContentError> {
        let search = KeySearch { chain: &seal.chain(), key_file: None };
        let publication = match seal.listing()? {
            Some(listing) => {
                let content = DirectoryContent::as_signed(path, listing);
                search.check_directory(&content, Depth::Sample)?;
                Self::new(seal, content)
            }
            None => {
                let file = FileContent::open(path)?;
                let len = file.size()?;
                check_size(&seal.manifest(), len, path)?;
                search.check_file(&file, len, Depth::Sample)?;
                Self::new(seal, file.into_watched()?)
            }
        };
        publication.spot_checked()
    }

    /// Pairs `content` with the `seal` that describes it. It needs no key.
    ///
    /// The content is the bytes as published: for a directory its files and then its listing, and
    /// for an encrypted publication the ciphertext. [`sign_content`](Self::sign_content) has an
    /// example.
    pub fn from_content(content: impl ReadAt, seal: Seal) -> Result<Self, ContentError> {
        check_not_revoked(&seal)?;
        let manifest = seal.manifest();
        let content = CustomContent::new(content, manifest.name());
        check_size(&manifest, content.len(), content.path())?;
        Self::new(seal, content).spot_checked()
    }

    /// The seal.
    pub fn seal(&self) -> &Seal {
        &self.0.seal
    }

    /// Where the content is. For content that is in no file, a label.
    pub fn path(&self) -> &Path {
        self.0.content.path()
    }

    #[doc(hidden)]
    pub fn content(&self) -> &dyn ContentReader {
        &*self.0.content
    }

    #[doc(hidden)]
    pub fn new(seal: Seal, content: impl ContentReader + 'static) -> Self {
        let unchecked = AtomicU64::new(ALL_CHECKED);
        Self(Arc::new(PublicationState { seal, content: Box::new(content), unchecked }))
    }

    #[doc(hidden)]
    pub fn id(&self) -> PublicationId {
        PublicationId(Arc::as_ptr(&self.0).addr())
    }

    #[doc(hidden)]
    pub fn device(&self) -> Option<u64> {
        self.0.content.device()
    }

    /// Whether [`watch`](Self::watch) has any file to look at.
    #[doc(hidden)]
    pub fn is_watched(&self) -> bool {
        self.0.content.watched().is_some() || self.seal().watched().is_some()
    }

    /// Refuses content that is no longer what was signed. Blocks.
    ///
    /// A file that was written is hashed again, over as many calls as it takes: each takes the
    /// bytes that it reads from `budget`.
    #[doc(hidden)]
    pub fn watch(&self, budget: &mut u64, scratch: &mut EncodeBuffers) -> Result<(), ContentError> {
        self.seal().watch()?;
        let Some(file) = self.0.content.watched() else { return Ok(()) };
        let manifest = self.seal().manifest();
        let segmentation = manifest.segmentation();
        let grows = manifest.checkpoint().is_some();
        match file.look(segmentation.length(), grows) {
            FileChange::None => {}
            FileChange::Ongoing(len) if len <= segmentation.length() || grows => return Ok(()),
            FileChange::Settled(len) if fits(&manifest, len) => self.0.unchecked.store(0, Relaxed),
            _ => return Err(ContentError::Changed(self.path().into())),
        }
        for block in blocks(segmentation, self.0.unchecked.load(Relaxed)..segmentation.segments()) {
            if *budget == 0 {
                return Ok(());
            }
            *budget = budget.saturating_sub(len(&segmentation.bytes_of(block.clone())) as u64);
            self.read_checked(&manifest, &Vec::from_iter(block.clone()), Wait::Allowed, scratch)?;
            self.0.unchecked.store(block.end, Relaxed);
        }
        self.0.unchecked.store(ALL_CHECKED, Relaxed);
        Ok(())
    }

    /// Whether the segment `index` can be read, and matches the seal. Blocks.
    #[doc(hidden)]
    pub fn is_sound(&self, manifest: &Manifest, index: u64, scratch: &mut EncodeBuffers) -> bool {
        matches!(self.read(manifest, &[index], Wait::Allowed, scratch), Ok(None))
    }

    /// Whether it is in a repository, so that damage in one part says nothing about the rest.
    #[doc(hidden)]
    pub fn is_stored(&self) -> bool {
        self.0.content.is_stored()
    }

    /// The packets of `segments`. None is made unless all match the seal.
    #[doc(hidden)]
    pub fn encode(
        &self,
        manifest: &Manifest,
        segments: &[u64],
        wait: Wait,
        scratch: &mut EncodeBuffers,
    ) -> Result<Vec<Data>, ContentError> {
        self.read_checked(manifest, segments, wait, scratch)?;
        let mut packets = Vec::with_capacity(segments.len());
        for (index, content) in self.contents(manifest, segments, &scratch.content) {
            scratch.signature.clear();
            self.seal().put_proof(manifest, index, wait, &mut scratch.signature)?;
            let buffer = scratch.packets.with_room(MAX_PACKET_LEN);
            manifest.put_segment(index, content, &scratch.signature, buffer);
            let wire = buffer.split().freeze();
            packets.push(Data::decode(wire).expect("segments are well formed"));
        }
        Ok(packets)
    }

    /// The answer to `request`, unless it reaches past the end. It tells only of bytes that match the seal.
    #[doc(hidden)]
    pub fn delta(
        &self,
        manifest: &Manifest,
        request: &delta::Request,
        wait: Wait,
        scratch: &mut EncodeBuffers,
    ) -> Result<Option<Vec<u8>>, ContentError> {
        let segmentation = manifest.segmentation();
        let block_len = request.kind.block_len();
        let step = BATCH as u64 * delta::COARSE;
        let mut answer = Vec::new();
        for run in &request.blocks {
            if run.end > segmentation.length().div_ceil(block_len) {
                return Ok(None);
            }
            let end = segmentation.length().min(run.end * block_len);
            for start in (run.start * block_len..end).step_by(step as usize) {
                let bytes = start..end.min(start + step);
                let bytes = self.checked_bytes(manifest, bytes, wait, scratch)?;
                request.kind.put_answer(bytes, &mut answer);
            }
        }
        Ok(Some(answer))
    }

    /// `bytes` of the content, once the segments that hold them have been compared with the seal.
    #[doc(hidden)]
    pub fn checked_bytes<'a>(
        &'a self,
        manifest: &Manifest,
        bytes: Range<u64>,
        wait: Wait,
        scratch: &'a mut EncodeBuffers,
    ) -> Result<&'a [u8], ContentError> {
        let segments = manifest.segmentation().segments_of(bytes.clone());
        self.read_checked(manifest, &Vec::from_iter(segments.clone()), wait, scratch)?;
        let skipped = (bytes.start - manifest.segmentation().bytes_of(segments).start) as usize;
        Ok(self.as_read(bytes, &scratch.content, skipped))
    }

    /// Reads `segments` into the scratch, and refuses them unless they match the seal.
    pub(super) fn read_checked(
        &self,
        manifest: &Manifest,
        segments: &[u64],
        wait: Wait,
        scratch: &mut EncodeBuffers,
    ) -> Result<(), ContentError> {
        let Some(wrong) = self.read(manifest, segments, wait, scratch)? else { return Ok(()) };
        if wait == Wait::Never {
            return Err(ContentError::Changed(self.path().into()));
        }
        // `cp` may be rewriting the file, so fail only if the same segment is wrong twice.
        let bytes_of = |index: u64| {
            let suspects = self.seal().as_file().map(|seal| seal.neighbours(index));
            manifest.segmentation().bytes_of(suspects.unwrap_or(index..index + 1))
        };
        let mut tried = Vec::new();
        let mut wrong = wrong;
        while !tried.contains(&wrong) {
            tried.push(wrong);
            self.0.content.refresh(bytes_of(wrong));
            match self.read(manifest, segments, wait, scratch)? {
                Some(index) => wrong = index,
                None => return Ok(()),
            }
        }
        Err(ContentError::Changed(self.0.content.culprit(bytes_of(wrong))))
    }

    /// Reads `segments` into the scratch, and returns one that does not match the seal, if any.
    ///
    /// Content that was signed in memory cannot have changed, and is neither copied nor hashed.
    fn read(
        &self,
        manifest: &Manifest,
        segments: &[u64],
        wait: Wait,
        scratch: &mut EncodeBuffers,
    ) -> Result<Option<u64>, ContentError> {
        let segmentation = manifest.segmentation();
        if self.0.content.in_memory(0..segmentation.length()).is_some() {
            return Ok(None);
        }
        let mut end = 0;
        let mut cut_short = None;
        // Consecutive segments take one read.
        for run in segments.chunk_by(|a, b| a + 1 == *b) {
            let last = run[run.len() - 1];
            let bytes = segmentation.bytes_of(run[0]..last + 1);
            let start = end;
            end += len(&bytes);
            scratch.content.reserve(segments.len() * segmentation.segment_size());
            if !wait.read(&*self.0.content, bytes.start, &mut scratch.content[start..end])? {
                cut_short = Some(last);
            }
        }
        let contents = self.contents(manifest, segments, &scratch.content).collect();
        scratch.leaves.clear();
        segmentation.scattered_leaves(contents, &mut scratch.leaves);
        if let Some(seal) = self.seal().as_file() {
            let mut rest = &scratch.leaves[..];
            for run in segments.chunk_by(|a, b| a + 1 == *b) {
                seal.learn(run[0], &rest[..run.len()], self.content(), wait)?;
                rest = &rest[run.len()..];
            }
        }
        let mut found = segments.iter().zip(&scratch.leaves);
        let wrong = found.find(|&(&index, leaf)| self.seal().leaf(manifest, index) != Some(*leaf));
        Ok(wrong.map(|(&index, _)| index).or(cut_short))
    }

    /// Each of `segments` with its content, once they have been [`read`](Self::read).
    fn contents<'a>(
        &'a self,
        manifest: &'a Manifest,
        segments: &'a [u64],
        scratch: &'a [u8],
    ) -> impl Iterator<Item = (u64, &'a [u8])> {
        let mut position = 0;
        segments.iter().map(move |&index| {
            let bytes = manifest.segmentation().bytes_of(index..index + 1);
            let content = self.as_read(bytes, scratch, position);
            position += content.len();
            (index, content)
        })
    }

    /// `bytes` of the content, which a read has put at `position` unless they were in memory.
    fn as_read<'a>(&'a self, bytes: Range<u64>, scratch: &'a [u8], position: usize) -> &'a [u8] {
        let end = position + len(&bytes);
        self.0.content.in_memory(bytes).unwrap_or_else(|| &scratch[position..end])
    }

    fn spot_checked(self) -> Result<Self, ContentError> {
        let manifest = self.seal().manifest();
        let segmentation = manifest.segmentation();
        let last = segmentation.segments() - 1;
        let step = segmentation.segments().div_ceil(SPOT_CHECKS) as usize;
        let mut scratch = EncodeBuffers::default();
        let mut damage = Damage::default();
        for index in (0..last).step_by(step).chain([last]) {
            if self.read(&manifest, &[index], Wait::Allowed, &mut scratch)?.is_none() {
                continue;
            }
            let bytes = segmentation.bytes_of(index..index + 1);
            match self.0.content.culprit(bytes.clone()).strip_prefix(self.path()) {
                Ok(file) if file != Path::new("") => {
                    // Finding the file may have meant hashing it, and one is reason enough.
                    damage.changed.push(file.into());
                    break;
                }
                _ => damage.add_range(bytes),
            }
        }
        damage.into_result(self.path())?;
        // Still served: whom to believe is for consumers to judge.
        if let Some(own) = self.seal().chain().first()
            && own.public_key().verify_packet(manifest.packet()).is_err()
        {
            tracing::warn!(
                "the seal of {:?} is not signed by the key that it names, so consumers will refuse it; copy it again, or sign again",
                self.path()
            );
        }
        Ok(self)
    }
}

impl std::fmt::Debug for Publication {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Publication")
            .field("seal", self.seal())
            .field("path", &self.path())
            .finish()
    }
}

/// Whether content of `len` bytes can be what `manifest` covers. A stream may have grown since.
fn fits(manifest: &Manifest, len: u64) -> bool {
    let signed = manifest.segmentation().length();
    len == signed || len > signed && manifest.checkpoint().is_some()
}

fn check_not_revoked(seal: &Seal) -> Result<(), ContentError> {
    let known = Memory::of_user().recall(&Trust::new([]))?;
    Ok(known.check_not_revoked(&seal.chain()).map_err(ndnseal_security::Error::from)?)
}

fn check_size(manifest: &Manifest, found: u64, path: &Path) -> Result<(), ContentError> {
    let size = (!fits(manifest, found)).then_some((found, manifest.segmentation().length()));
    Damage { size, ..Damage::default() }.into_result(path)
}
