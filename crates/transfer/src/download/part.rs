//! The sink for a file or folder, which can be interrupted at any moment and resumed.

use std::io::IoSlice;
use std::path::Path;

use ndnseal_content::StoredSeal;
use ndnseal_content::reader::blocks;
use ndnseal_files::{AtomicFile, Scratch};
use ndnseal_format::RangeSet;
use ndnseal_security::{Run, Scheme, Tree, VerifiedSegment};

use super::journal::ProofJournal;
use super::plan::{Mismatch, Sink};
use super::search::{LocalCandidate, SegmentBatch, SegmentOrigin};
use super::{DownloadError, Snapshot};
use crate::download::plaintext::Plaintext;
use crate::download::selection::Selection;
use crate::output::{Draft, open_draft};
use crate::{Error, Progress};

/// The most segments in one write.
const MAX_RUN: usize = 64;

/// A draft in a [`Scratch`], with a journal in its lock file.
pub(crate) struct PartialOutput<'a> {
    scratch: &'a Scratch,
    plaintext: Plaintext,
    selection: Selection,
    draft: Box<dyn Draft>,
    journal: ProofJournal,
    /// The segments that an interrupted download of this version left, and that verify.
    verified: RangeSet,
    /// The bytes that a download of another version left. Its proofs are of no use.
    unverified: RangeSet,
    /// The disk that the draft has taken already.
    pub(crate) allocated: u64,
    buffer: Vec<u8>,
}

impl<'a> PartialOutput<'a> {
    /// Starts to build `selection` at the path of `scratch`, or continues with what is there.
    ///
    /// New files get their group and default ACL from the folder `output`, if there is one.
    pub(crate) fn open(
        scratch: &'a Scratch,
        snapshot: &Snapshot,
        selection: Selection,
        output: Option<&Path>,
    ) -> Result<Self, Error> {
        let plaintext = snapshot.plaintext.clone();
        let (draft, leftover) = open_draft(scratch, &selection, plaintext.privacy(), output)?;
        let mut part = Self {
            journal: ProofJournal::new(scratch, &plaintext)?,
            scratch,
            plaintext,
            selection,
            draft,
            verified: RangeSet::default(),
            unverified: RangeSet::default(),
            allocated: leftover.allocated,
            buffer: Vec::new(),
        };
        if !leftover.bytes.is_empty() && part.journal.is_for_this_version()? {
            part.verified = part.verify_journal(&leftover.bytes)?;
        } else {
            part.journal.start_afresh()?;
            if part.plaintext.has_proofs() {
                part.unverified = leftover.bytes;
            }
        }
        Ok(part)
    }

    /// Makes the finished content durable, and closes it: an object store shows a file only then.
    pub(crate) fn close(self) -> Result<(), Error> {
        self.draft.sync()
    }

    /// Writes the seal of the finished content, all of which was selected. Errors name `path`.
    pub(crate) fn write_seal(&mut self, file: &AtomicFile, path: &Path) -> Result<(), Error> {
        let tree = self.tree()?;
        let manifest = self.plaintext.manifest();
        if tree.root() != manifest.root() {
            return Err(self.false_root().error.into());
        }
        let seal =
            StoredSeal::new((**manifest).clone(), manifest.chain(), tree, &*self.draft.source())?;
        // The journal's slots are the seal's.
        Ok(seal.write(file.file(), path, |_, put| {
            for block in blocks(manifest.segmentation(), self.plaintext.segments()) {
                put(self.journal.slots(block)?.unwrap_or_default())?;
            }
            Ok(())
        })?)
    }

    /// The segments under `bytes` of the draft that the journal's proofs verify.
    fn verify_journal(&mut self, bytes: &RangeSet) -> Result<RangeSet, Error> {
        let (manifest, source) = (self.plaintext.manifest(), self.draft.source());
        let mut verifier = manifest.verifier();
        let mut verified = Vec::new();
        let segments = self.plaintext.covering(bytes);
        for block in segments.iter().flat_map(|run| blocks(manifest.segmentation(), run)) {
            let Some(proofs) = self.journal.proofs(block.clone())? else { break };
            let mut content = Vec::new();
            self.plaintext.read_as_signed(&*source, block.clone(), &mut content)?;
            let run = Run { first: block.start, content: content.into(), proofs };
            let passed = verifier.verify_run(run).into_iter().flatten();
            let passed: RangeSet = passed.map(|it| it.index()..it.index() + 1).collect();
            verified.extend(passed.iter());
        }
        Ok(verified.into_iter().collect())
    }

    fn tree(&self) -> Result<Tree, Error> {
        let leaves = self.plaintext.leaves_of(&*self.draft.source(), &Progress::default())?;
        Ok(Tree::new(self.plaintext.manifest().segmentation().scheme().tree_hash(), leaves))
    }

    fn false_root(&self) -> Mismatch {
        let name = self.plaintext.manifest().name().as_name().clone();
        Mismatch { bytes: self.selection.bytes(), error: DownloadError::FalseRoot { name } }
    }
}

impl Sink for PartialOutput<'_> {
    fn selection(&self) -> &Selection {
        &self.selection
    }

    fn draft(&self) -> Option<&dyn Draft> {
        Some(&*self.draft)
    }

    fn resumed(&self) -> (RangeSet, Option<LocalCandidate>) {
        let (source, bytes) = (self.draft.source(), self.unverified.clone());
        let candidate = LocalCandidate { source, bytes, origin: SegmentOrigin::Resumed };
        (self.verified.clone(), Some(candidate).filter(|it| !it.bytes.is_empty()))
    }

    async fn write(
        &mut self,
        SegmentBatch { origin, mut segments }: SegmentBatch,
    ) -> Result<(), Error> {
        segments.sort_unstable_by_key(VerifiedSegment::index);
        let runs = segments.chunk_by(|a, b| a.index() + 1 == b.index());
        for run in runs.flat_map(|run| run.chunks(MAX_RUN)) {
            let first = run[0].index();
            let bytes = self.plaintext.bytes_of(first..first + run.len() as u64);
            if origin != SegmentOrigin::Resumed {
                let slices = if self.plaintext.is_decrypted() {
                    vec![IoSlice::new(self.plaintext.extract(run, &bytes, &mut self.buffer)?)]
                } else {
                    run.iter().map(|segment| IoSlice::new(segment.content())).collect()
                };
                self.draft.write(bytes.start, &slices)?;
            }
            self.journal.record(run)?;
            self.scratch.keep(true);
        }
        Ok(())
    }

    fn check(&mut self, needs_root: bool) -> Result<Option<Mismatch>, Error> {
        let wrong = self.draft.complete()?;
        if let Some(first) = wrong.first() {
            let error = DownloadError::FalseHash { path: first.path.clone() };
            return Ok(Some(Mismatch {
                bytes: wrong.into_iter().map(|it| it.bytes).collect(),
                error,
            }));
        }
        let manifest = self.plaintext.manifest();
        // Under `per-segment`, no segment leads to the root.
        let needs_root = needs_root
            || manifest.segmentation().scheme() == Scheme::PerSegment
                && self.selection.is_everything(&self.plaintext);
        let is_false = needs_root && self.tree()?.root() != manifest.root();
        Ok(is_false.then(|| self.false_root()))
    }
}
