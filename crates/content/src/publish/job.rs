//! The steps of signing: hash every leaf once, perhaps encrypting, sign, and store the seal.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;

use bytes::Bytes;
use ndnseal_files::Context;
use ndnseal_packet::Name;
use ndnseal_security::{
    ContentKey, Hash, Plan, PublicationName, Scheme, Segmentation, Signer, Tree,
};

use super::outputs::{OutputLocation, Outputs};
use super::previous::Previous;
use super::secrets::{KeyScanningReader, KeySearch};
use super::{Publication, PublishOptions, clock_version, credentials};
use crate::reader::{ContentReader, FileContent, for_each_block, leaves_of, locked, par_blocks};
use crate::seal::StoredSeal;
use crate::{ContentError, Listing, Seal};

/// Is given public content as it is signed, so that storing it takes no second read.
///
/// Ciphertext does not pass it, nor does anything after a byte that may not be published.
pub trait Tap {
    /// Comes before any bytes. The `listing` of a directory does not have its hashes yet.
    fn start(
        &mut self,
        segmentation: &Segmentation,
        listing: Option<&Listing>,
    ) -> Result<(), ContentError>;

    /// Takes the next bytes.
    fn push(&mut self, bytes: &[u8]) -> Result<(), ContentError>;
}

/// What is to be signed under, by whom, and how.
pub(super) struct SigningJob<'a> {
    name: &'a Name,
    signer: &'a Signer,
    pub(super) options: &'a PublishOptions,
    /// The default version is no lower than this, even if the clock was set back.
    lowest_version: u64,
}

impl<'a> SigningJob<'a> {
    /// Refuses a signer or a recipient that may not be used, and a public version after an
    /// encrypted `previous` one.
    pub(super) fn new(
        name: &'a Name,
        signer: &'a Signer,
        options: &'a PublishOptions,
        previous: &Previous,
    ) -> Result<Self, ContentError> {
        credentials::check(signer, options)?;
        previous.check_encryption(options)?;
        Ok(Self { name, signer, options, lowest_version: previous.next_version(name) })
    }

    pub(super) fn plan(&self, length: u64) -> Result<Plan<'a>, ContentError> {
        let name = self.options.versioned(self.name, clock_version().max(self.lowest_version))?;
        Ok(Plan::new(name, length, self.signer, &self.options.sign, crate::now())?)
    }

    pub(super) fn key_search(&self) -> KeySearch<'a> {
        KeySearch::new(self.signer, self.options)
    }

    /// Publishes a single file of `len` bytes, which messages call `path`, or its ciphertext.
    /// `served` makes of the content what a producer reads.
    pub(super) fn publish<C: ContentReader, S: ContentReader + 'static>(
        &self,
        (content, len, path): (C, u64, &Path),
        outputs: impl FnOnce() -> Result<Outputs, ContentError>,
        served: impl FnOnce(C) -> Result<S, ContentError>,
        tap: Option<&mut dyn Tap>,
    ) -> Result<Publication, ContentError> {
        let plan = self.plan(len)?;
        let outputs = outputs()?;
        let searched = KeyScanningReader::new(self.signer, self.options, &content, len, path)?;
        if plan.content_key().is_some() {
            return self.publish_encrypted(plan, &searched, outputs);
        }
        let segmentation = *plan.segmentation();
        let progress = &self.options.progress;
        let read = |offset, buffer: &mut [u8]| searched.read_all_at(offset, buffer);
        let hash = || {
            let read = |block, buffer: &mut [u8]| read(segmentation.bytes_of(block).start, buffer);
            leaves_of(&segmentation, progress, read)
        };
        let mut leaves = Vec::new();
        if let Some(tap) = tap {
            tap.start(&segmentation, None)?;
            for_each_block(&segmentation, progress, read, |more, bytes| {
                leaves.extend_from_slice(more);
                tap.push(bytes)
            })?;
        } else {
            leaves = hash()?;
        }
        if content.has_grown() && hash()? != leaves {
            return Err(ContentError::Changed(path.into()));
        }
        let seal = self.seal(plan, leaves, &content, outputs.seal)?;
        Ok(Publication::new(seal, served(content)?))
    }

    /// Encrypts `plaintext`, and publishes the ciphertext.
    pub(super) fn publish_encrypted(
        &self,
        plan: Plan<'_>,
        plaintext: &dyn ContentReader,
        outputs: Outputs,
    ) -> Result<Publication, ContentError> {
        match outputs.ciphertext {
            OutputLocation::File(out, path) => {
                let file = out.file().try_clone().doing("write", &path)?;
                let (leaves, ciphertext) = self.encrypt_to_file(&plan, plaintext, file, &path)?;
                let seal = self.seal(plan, leaves, &ciphertext, outputs.seal)?;
                out.replace()?;
                Ok(Publication::new(seal, FileContent::open(&path)?.into_watched()?))
            }
            OutputLocation::Spool(folder) => {
                let file = nameless_in(&folder)?;
                let (leaves, ciphertext) = self.encrypt_to_file(&plan, plaintext, file, &folder)?;
                let seal = self.seal(plan, leaves, &ciphertext, outputs.seal)?;
                Ok(Publication::new(seal, ciphertext))
            }
            OutputLocation::Memory => {
                let memory = Mutex::new(vec![0; plan.segmentation().length() as usize]);
                let leaves = self.encrypt(&plan, plaintext, |at, bytes| {
                    locked(&memory)[at as usize..][..bytes.len()].copy_from_slice(bytes);
                    Ok(())
                })?;
                let ciphertext = Bytes::from(std::mem::take(&mut *locked(&memory)));
                let seal = self.seal(plan, leaves, &ciphertext, outputs.seal)?;
                Ok(Publication::new(seal, ciphertext))
            }
        }
    }

    /// Signs the tree over `leaves`, which are those of `content`, and stores the seal at `place`.
    pub(super) fn seal(
        &self,
        plan: Plan<'_>,
        leaves: Vec<Hash>,
        content: &dyn ContentReader,
        place: OutputLocation,
    ) -> Result<Seal, ContentError> {
        let tree = Tree::new(plan.segmentation().scheme().tree_hash(), leaves);
        self.seal_tree(plan, tree, content, place)
    }

    /// As [`seal`](Self::seal), with the `tree` built. For a seal's own file it must have its leaves.
    pub(super) fn seal_tree(
        &self,
        plan: Plan<'_>,
        tree: Tree,
        content: &dyn ContentReader,
        place: OutputLocation,
    ) -> Result<Seal, ContentError> {
        let scheme = plan.segmentation().scheme();
        let seal = StoredSeal::new(plan.sign(&tree)?, self.signer.chain(), tree, content)?;
        credentials::warn_if_ending(self.signer, self.options);
        let stored: Box<dyn ContentReader> = match place {
            OutputLocation::File(out, path) => {
                self.write(&seal, content, out.file(), &path)?;
                warn_if_lower(seal.manifest.name(), &path);
                out.replace()?;
                Box::new(FileContent::open(&path)?.into_watched()?)
            }
            // Only the signatures of segments are ever read back.
            _ if scheme != Scheme::PerSegment => {
                content.check_unchanged()?;
                return Ok(seal.into());
            }
            OutputLocation::Spool(folder) => {
                let file = nameless_in(&folder)?;
                self.write(&seal, content, &file, &folder)?;
                Box::new(FileContent::own(file, &folder))
            }
            OutputLocation::Memory => {
                let mut bytes = Vec::new();
                self.write(&seal, content, &mut bytes, content.path())?;
                Box::new(Bytes::from(bytes))
            }
        };
        Ok(seal.stored_in(stored).into())
    }

    fn encrypt_to_file(
        &self,
        plan: &Plan<'_>,
        plaintext: &dyn ContentReader,
        file: File,
        path: &Path,
    ) -> Result<(Vec<Hash>, FileContent), ContentError> {
        let write = |at, bytes: &[u8]| Ok(file.write_all_at(bytes, at).doing("write", path)?);
        Ok((self.encrypt(plan, plaintext, write)?, FileContent::own(file, path)))
    }

    /// Hands `write` the ciphertext by offset, and returns its leaves.
    ///
    /// The ciphertext of each segment is written exactly once, so a changing source cannot reuse a key.
    fn encrypt(
        &self,
        plan: &Plan<'_>,
        plaintext: &dyn ContentReader,
        write: impl Fn(u64, &[u8]) -> Result<(), ContentError> + Sync,
    ) -> Result<Vec<Hash>, ContentError> {
        let segmentation = plan.segmentation();
        let key = plan.content_key().expect("the plan has recipients");
        let size = segmentation.segment_size();
        let plain_size = (size - ContentKey::TAG_LEN) as u64;
        let encrypt = |block: Range<u64>, buffer: &mut [u8]| {
            for (index, segment) in block.zip(buffer.chunks_mut(size)) {
                let len = segment.len() - ContentKey::TAG_LEN;
                plaintext.read_all_at(index * plain_size, &mut segment[..len])?;
                key.encrypt(index, segment);
            }
            Ok(())
        };
        let leaves = leaves_of(segmentation, &self.options.progress, |block, buffer| {
            encrypt(block.clone(), buffer)?;
            write(segmentation.bytes_of(block).start, buffer)
        })?;
        if plaintext.has_grown()
            && leaves_of(segmentation, &self.options.progress, encrypt)? != leaves
        {
            return Err(ContentError::Changed(plaintext.path().into()));
        }
        plaintext.check_unchanged()?;
        Ok(leaves)
    }

    /// Writes `seal`, signing each segment if the scheme asks for that, unless `content` has changed.
    fn write(
        &self,
        seal: &StoredSeal,
        content: &dyn ContentReader,
        out: impl Write,
        path: &Path,
    ) -> Result<(), ContentError> {
        let segmentation = seal.manifest.segmentation();
        seal.write(out, path, |table, put| {
            let sign = |block: Range<u64>| {
                let (mut slots, buffer) = (Vec::new(), &mut Vec::new());
                for index in block {
                    content.read_exactly(segmentation.bytes_of(index..index + 1), buffer)?;
                    table.put(&seal.manifest.sign_segment(self.signer, index, buffer)?, &mut slots);
                }
                Ok(slots)
            };
            par_blocks(segmentation, &self.options.progress, sign, |slots| put(&slots))
        })?;
        content.check_unchanged()
    }
}

/// A version that the user numbered below the last, or numbers after times, would go unnoticed.
fn warn_if_lower(name: &PublicationName, replaced: &Path) {
    let old = FileContent::open(replaced).and_then(|file| StoredSeal::read_packets(&file));
    if let Ok((old, _)) = old
        && old.name().prefix() == name.prefix()
        && old.name().version() > name.version()
    {
        tracing::warn!(
            "{name} is lower than version {}, whose seal it replaces, so consumers who can reach both will get that one; give a higher version",
            old.name().version()
        );
    }
}

pub(super) fn nameless_in(folder: &Path) -> Result<File, ContentError> {
    Ok(tempfile::tempfile_in(folder).doing("write in", folder)?)
}
