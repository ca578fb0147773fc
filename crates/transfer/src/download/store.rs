//! Carrying out a plan into a file or folder, so that it can be interrupted at any moment.

use std::io::IoSlice;
use std::path::{Path, PathBuf};

use ndnseal_security::{Fault, Scheme, VerifiedSegment};

use super::claims::Claims;
use super::journal::Journal;
use super::older::Copy;
use super::plan::Plan;
use super::supply::{Batch, Origin, Supply};
use super::{DownloadOptions, Saved};
use crate::content::{Plaintext, Runs};
use crate::output::{Output, Policy};
use crate::seal::FileSeal;
use crate::storage::{AtomicFile, blocks, len, tree_of};
use crate::unix::access::Privacy;
use crate::{Client, Error, Progress, Seal};

/// The most segments in one write.
const RUN: usize = 64;

/// Writes what `options` select to `path`. It blocks between its awaits.
pub(super) async fn run(
    client: &Client,
    mut plan: Plan,
    path: &Path,
    options: &DownloadOptions,
) -> Result<Saved, Error> {
    let mut selection = plan.selection(options)?;
    let older =
        options.reuse.as_ref().map(|old| Copy::older(old, &plan, &selection)).transpose()?;
    let seal = options.save_seal.then(|| SavedSeal::claim(path)).transpose()?;
    let privacy = if plan.plaintext.is_decrypted() { Privacy::Private } else { Privacy::Usual };
    let policy = Policy { replace: options.replace, add: options.add, privacy };
    let output = Output::claim(path, &mut selection, policy)?;

    let bytes = selection.bytes();
    let wanted = plan.segments_for(&bytes);
    let mut store = Store::new(output, &plan.plaintext, &options.progress)?;
    let mut supply = Supply::new(client, &plan.plaintext, wanted.clone());
    let leftover = store.take_other_version()?;
    for copy in [leftover, older].into_iter().flatten() {
        supply.search(copy, &plan.plaintext, &options.progress)?;
    }
    options.progress.start(bytes.len());
    store.resume(&wanted, &mut supply)?;

    supply.start(std::mem::take(&mut plan.known), options.order, u64::MAX);
    while let Some(batch) = supply.next().await? {
        let fetched = if batch.origin == Origin::Fetched { batch.segments.len() } else { 0 };
        store.write(batch)?;
        supply.release(fetched);
    }

    let mut saved = store.finish(Claims::about(&plan.plaintext, &selection), seal)?;
    saved.report = supply.report();
    saved.report.bytes = bytes.len();
    saved.report.network += plan.spent;
    Ok(saved)
}

/// An output with the journal that makes it resumable.
struct Store {
    journal: Journal,
    output: Output,
    plaintext: Plaintext,
    progress: Progress,
    buffer: Vec<u8>,
}

impl Store {
    fn new(output: Output, plaintext: &Plaintext, progress: &Progress) -> Result<Self, Error> {
        Ok(Self {
            journal: Journal::new(output.resume_file()?, output.path(), plaintext),
            output,
            plaintext: plaintext.clone(),
            progress: progress.clone(),
            buffer: Vec::new(),
        })
    }

    /// What a download of another version left. Its proofs are of no use, but its bytes may be.
    fn take_other_version(&mut self) -> Result<Option<Copy>, Error> {
        let bytes = self.output.leftover().clone();
        if bytes.len() > 0 && self.journal.is_for_this_version()? {
            return Ok(None);
        }
        self.journal.start_afresh()?;
        let has_proofs = self.plaintext.manifest().segmentation().scheme() != Scheme::PerSegment;
        let copy = Copy { source: self.output.part().source(), bytes, origin: Origin::Resumed };
        Ok((has_proofs && copy.bytes.len() > 0).then_some(copy))
    }

    /// Verifies again what the journal has recorded, and tells `supply` of all that passes.
    fn resume(&mut self, wanted: &Runs, supply: &mut Supply) -> Result<(), Error> {
        let manifest = self.plaintext.manifest();
        let mut verifier = manifest.verifier();
        let part = self.output.part().source();
        for block in wanted.iter().flat_map(|run| blocks(manifest.segmentation(), run)) {
            let Some(packets) = self.journal.packets(block, &*part, &mut self.buffer)? else {
                break;
            };
            let verified = verifier.verify_all(packets).into_iter().flatten().collect();
            for segment in supply.admit(Origin::Resumed, verified).segments {
                self.progress.advance(segment.content().len());
            }
        }
        Ok(())
    }

    fn write(&mut self, Batch { origin, mut segments }: Batch) -> Result<(), Error> {
        segments.sort_unstable_by_key(VerifiedSegment::index);
        let runs = segments.chunk_by(|a, b| a.index() + 1 == b.index());
        for run in runs.flat_map(|run| run.chunks(RUN)) {
            let first = run[0].index();
            let bytes = self.plaintext.bytes_of(first..first + run.len() as u64);
            if origin != Origin::Resumed {
                let slices = if self.plaintext.is_decrypted() {
                    vec![IoSlice::new(self.plaintext.extract(run, &bytes, &mut self.buffer)?)]
                } else {
                    run.iter().map(|segment| IoSlice::new(segment.content())).collect()
                };
                self.output.part_mut().write(bytes.start, &slices)?;
            }
            self.journal.record(run)?;
            self.output.keep_if_interrupted();
            self.progress.advance(len(&bytes));
        }
        Ok(())
    }

    fn finish(mut self, claims: Claims, seal: Option<SavedSeal>) -> Result<Saved, Error> {
        if let Err(error) = self.check(claims) {
            if error.fault() == Fault::Verification {
                self.output.abandon();
            }
            return Err(error);
        }
        if let Some(seal) = &seal {
            self.write_seal(seal)?;
        }
        let saved = self.output.install()?;
        if let Some(seal) = seal {
            seal.file.replace()?;
        }
        Ok(saved)
    }

    fn check(&mut self, mut claims: Claims) -> Result<(), Error> {
        self.output.part().finish()?;
        let part = self.output.part().source();
        for block in blocks(self.plaintext.manifest().segmentation(), claims.segments()) {
            let offset = self.plaintext.bytes_of(block.clone()).start;
            self.plaintext.read(&*part, block.clone(), &mut self.buffer)?;
            claims.add_plaintext(offset, &self.buffer);
            self.plaintext.restore(block, &mut self.buffer);
            claims.add_content(&self.buffer);
        }
        Ok(claims.check()?)
    }

    fn write_seal(&mut self, saved: &SavedSeal) -> Result<(), Error> {
        let manifest = self.plaintext.manifest();
        let segmentation = manifest.segmentation();
        let part = self.output.part().source();
        let tree = tree_of(segmentation, &*part, &self.progress)?;
        let seal = FileSeal::new((**manifest).clone(), manifest.chain(), tree, &*part)?;
        // The journal's slots are the seal's.
        seal.write(saved.file.file(), &saved.path, |_, put| {
            for block in blocks(segmentation, self.plaintext.segments()) {
                put(self.journal.slots(block)?.unwrap_or_default())?;
            }
            Ok(())
        })
    }
}

/// The seal beside the output, started before the fetch so that a refusal comes first.
struct SavedSeal {
    file: AtomicFile,
    path: PathBuf,
}

impl SavedSeal {
    fn claim(output: &Path) -> Result<Self, Error> {
        let path = Seal::path_for(output)?;
        Seal::check_replaceable(&path)?;
        Ok(Self { file: AtomicFile::create(&path, 0o666)?, path })
    }
}
