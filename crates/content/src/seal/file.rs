//! The seal of a file or directory, together with the place where it is stored.

use std::borrow::Cow;
use std::io::Write;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::OnceLock;

use ndnseal_files::Context;
use ndnseal_format::seal::{FileSeal, SignatureTable};
use ndnseal_format::{Input, group};
use ndnseal_security::{Certificate, Hash, Manifest, Tree};

use super::{DAMAGED, bad};
use crate::reader::{ContentReader, Wait, blocks, leaves_of, len};
use crate::{ContentError, Listing, Progress};

/// A [`FileSeal`] that can also read its `per-segment` signatures, which stay in storage.
///
/// A repository's seal may lack the leaves of its [groups](group). It learns them from the content.
pub struct StoredSeal {
    seal: FileSeal,
    /// The subtree of each group, once its content has matched. Empty if the tree has its leaves.
    groups: Box<[OnceLock<Tree>]>,
    signatures: Option<(SignatureTable, Box<dyn ContentReader>)>,
}

/// Takes slots of the signature table, in order.
pub(crate) type SlotWriter<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), ContentError>;

impl StoredSeal {
    /// The seal of `content`, yet to be [written](Self::write).
    pub fn new(
        manifest: Manifest,
        chain: &[Certificate],
        tree: Tree,
        content: &dyn ContentReader,
    ) -> Result<Self, ContentError> {
        let [before, listing] =
            FileSeal::trailer_ranges(&manifest, &tree).map_err(|error| content.refuse(error))?;
        let trailer = [content.read_shared(before)?, content.read_shared(listing)?];
        let seal = FileSeal::new(manifest, chain.into(), tree, trailer);
        Ok(seal.map_err(|_| ContentError::Changed(content.path().into()))?.into())
    }

    pub(crate) fn read(source: Box<dyn ContentReader>, total: u64) -> Result<Self, ContentError> {
        Ok(Self::from(FileSeal::read(&*source, total)?).stored_in(source))
    }

    /// The manifest and the chain of the seal in `source`. The rest is neither read nor checked.
    pub(crate) fn read_packets(
        source: &dyn ContentReader,
    ) -> Result<(Manifest, Vec<Certificate>), ContentError> {
        FileSeal::read_packets(source)
    }

    /// Writes the seal to `out`, which `path` describes. Under `per-segment` it calls `signatures`.
    pub fn write(
        &self,
        mut out: impl Write,
        path: &Path,
        signatures: impl FnOnce(SignatureTable, SlotWriter) -> Result<(), ContentError>,
    ) -> Result<(), ContentError> {
        self.seal.write(|bytes| Ok(out.write_all(bytes).doing("write", path)?), signatures)
    }

    /// Tells the seal where it has been written.
    pub fn stored_in(self, source: Box<dyn ContentReader>) -> Self {
        Self { signatures: self.layout().signatures().map(|table| (table, source)), ..self }
    }

    /// Writes a seal that has been stored once more, to `out`, which `path` describes.
    pub fn copy_to(&self, out: impl Write, path: &Path) -> Result<(), ContentError> {
        self.write(out, path, |table, put| {
            let source = self.signature_source().expect("a stored seal has its signatures");
            let segmentation = self.manifest.segmentation();
            for block in blocks(segmentation, 0..segmentation.segments()) {
                put(&Wait::Allowed.read_range(source, table.bytes_of(block))?)?;
            }
            Ok(())
        })
    }

    /// The listing, if the content is a directory that can be read without a key.
    pub(crate) fn listing(&self) -> Result<Option<Listing>, ContentError> {
        Ok(self.seal.listing()?)
    }

    /// The leaf of segment `index`, unless its group has not been learnt.
    pub(crate) fn leaf(&self, index: u64) -> Option<&Hash> {
        if self.groups.is_empty() {
            return self.tree.layer(0).get(index as usize);
        }
        let (group, place) = self.group_of(index)?;
        group.layer(0).get(place as usize)
    }

    /// All leaves. If it lacks them it hashes `content`, which must match.
    pub fn leaves(
        &self,
        content: &dyn ContentReader,
        progress: &Progress,
    ) -> Result<Cow<'_, [Hash]>, ContentError> {
        if self.groups.is_empty() {
            return Ok(self.tree.layer(0).into());
        }
        self.learn_all(content, progress)?;
        let all = (0..self.manifest.segmentation().segments()).map(|it| self.leaf(it).copied());
        all.collect::<Option<_>>().ok_or_else(|| ContentError::Changed(content.path().into()))
    }

    /// Learns the leaves of each group that `content` has right.
    pub(super) fn learn_all(
        &self,
        content: &dyn ContentReader,
        progress: &Progress,
    ) -> Result<(), ContentError> {
        if self.groups.iter().all(|group| group.get().is_some()) {
            return Ok(());
        }
        let segmentation = self.manifest.segmentation();
        let read = |block, buffer: &mut [u8]| {
            content.read_at(segmentation.bytes_of(block).start, buffer).map(drop)
        };
        self.learn(0, &leaves_of(segmentation, progress, read)?, content, Wait::Allowed)
    }

    /// Learns the groups that hold the segments from `first` on, if these `leaves` of theirs are
    /// right. It reads the rest of those groups from `content`.
    pub(crate) fn learn(
        &self,
        first: u64,
        leaves: &[Hash],
        content: &dyn ContentReader,
        wait: Wait,
    ) -> Result<(), ContentError> {
        if self.groups.is_empty() {
            return Ok(());
        }
        let (segmentation, height) = (self.manifest.segmentation(), self.tree.base());
        let hash = |segments: Range<u64>, out: &mut Vec<Hash>| {
            let bytes = segmentation.bytes_of(segments.clone());
            let mut buffer = vec![0; len(&bytes)];
            if !bytes.is_empty() {
                wait.read(content, bytes.start, &mut buffer)?;
                segmentation.leaves(segments.start, &buffer, out);
            }
            Ok::<_, ContentError>(())
        };
        let given = first..first + leaves.len() as u64;
        for number in group::under(&given, height) {
            let slot = &self.groups[number as usize];
            if slot.get().is_some() {
                continue;
            }
            let all = self.neighbours(number << height);
            let known = all.start.max(given.start)..all.end.min(given.end);
            let mut found = Vec::with_capacity(len(&all));
            hash(all.start..known.start, &mut found)?;
            found.extend(&leaves[len(&(first..known.start))..][..len(&known)]);
            hash(known.end..all.end, &mut found)?;
            let subtree = Tree::subtree(segmentation.scheme().tree_hash(), found);
            if *subtree.root() == self.tree.layer(height)[number as usize] {
                let _ = slot.set(subtree);
            }
        }
        Ok(())
    }

    /// The segments that are compared with the seal as one, of which `index` is one.
    pub(crate) fn neighbours(&self, index: u64) -> Range<u64> {
        let count = self.manifest.segmentation().segments();
        group::widen(&(index..index + 1), self.tree.base(), count)
    }

    /// The proof lacks its first hashes unless the segment has a [`leaf`](Self::leaf).
    pub(super) fn put_signature_value(
        &self,
        index: u64,
        wait: Wait,
        out: &mut Vec<u8>,
    ) -> Result<(), ContentError> {
        let Some((table, source)) = &self.signatures else {
            if let Some((group, place)) = self.group_of(index) {
                group.put_path(place, out);
            }
            self.manifest.put_proof(&self.tree, index, out);
            return Ok(());
        };
        let slot = wait.read_range(&**source, table.bytes_of(index..index + 1))?;
        let value = table.values(&slot).next().flatten();
        out.extend_from_slice(value.ok_or_else(|| bad(&**source, DAMAGED))?);
        Ok(())
    }

    /// Where the signatures are, under `per-segment`.
    pub(super) fn signature_source(&self) -> Option<&dyn ContentReader> {
        self.signatures.as_ref().map(|(_, source)| &**source)
    }

    /// The subtree that was learnt for segment `index`, and the segment's place in it.
    fn group_of(&self, index: u64) -> Option<(&Tree, u64)> {
        let height = self.tree.base();
        Some((self.groups.get((index >> height) as usize)?.get()?, index % (1 << height)))
    }
}

impl From<FileSeal> for StoredSeal {
    fn from(seal: FileSeal) -> Self {
        let height = seal.tree.base();
        let count = if height == 0 { 0 } else { seal.tree.layer(height).len() };
        Self { seal, groups: (0..count).map(|_| OnceLock::new()).collect(), signatures: None }
    }
}

impl Deref for StoredSeal {
    type Target = FileSeal;

    fn deref(&self) -> &FileSeal {
        &self.seal
    }
}
