//! Carrying out a plan into a file or folder, so that it can be interrupted at any moment.

use std::io::IoSlice;
use std::path::{Path, PathBuf};

use ndnseal_security::{Fault, Scheme, VerifiedManifest, VerifiedSegment};

use super::claims::Claims;
use super::journal::Journal;
use super::older::{OldFiles, locate};
use super::plan::Plan;
use super::search::Copy;
use super::supply::{Batch, Origin, Supply};
use super::update::Update;
use super::{DownloadOptions, Report, Saved};
use crate::content::{Plaintext, Runs, Selection};
use crate::output::{Output, Policy};
use crate::seal::FileSeal;
use crate::storage::{AtomicFile, blocks, len, tree_of};
use crate::{Client, Error, Progress, Seal};

/// The most segments in one write.
const RUN: usize = 64;

/// Writes what `options` select to `path`. It blocks between its awaits.
pub(super) async fn run(
    client: &Client,
    manifest: &VerifiedManifest,
    path: &Path,
    options: &DownloadOptions,
) -> Result<Saved, Error> {
    let update =
        if options.update { Some(Update::begin(client, path, manifest).await?) } else { None };
    let remembered = update.as_ref().and_then(Update::trailer);
    let plan = Plan::new(client, manifest, options, remembered).await?;
    let mut selection = plan.selection(options)?;
    let old = plan.old_files(options, Some(path))?;

    // The files that go with the output are started now, so that a refusal comes before the fetch.
    let mut companions = Companions::default();
    if options.save_seal {
        companions.claim_seal(path)?;
    }
    if let Some(update) = &update {
        companions.record = update.new_record(&plan, selection.choice())?;
        if selection.choice().is_none()
            && update.is_file_current(&plan.plaintext, &options.progress)?
        {
            companions.install()?;
            return Ok(Saved { was_current: true, ..Saved::default() });
        }
    }

    let earlier = update.as_ref().and_then(Update::earlier);
    let policy = Policy {
        // With no record of its own files, an update takes the output for an older copy.
        replace: options.replace || options.update && earlier.is_none(),
        add: options.add || options.update,
        privacy: plan.privacy(),
    };
    let output = Output::claim(path, &mut selection, policy, earlier.as_ref())?;
    if options.update {
        // Another update may have ended before this one had the lock.
        Update::begin(client, path, manifest).await?;
    }
    let was_current = options.update && output.changes_nothing();
    let mut store = Store::new(output, &plan.plaintext, &options.progress)?;
    let report = store.fill(client, &plan, &selection, old, options).await?;
    let saved = store.finish(Claims::about(&plan.plaintext, &selection), companions)?;
    Ok(Saved { report, was_current, ..saved })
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

    async fn fill(
        &mut self,
        client: &Client,
        plan: &Plan,
        selection: &Selection,
        old: OldFiles,
        options: &DownloadOptions,
    ) -> Result<Report, Error> {
        let bytes = selection.bytes();
        let wanted = plan.segments_for(&bytes, options);
        let (older, hints) = locate(client, plan, selection, &wanted, old, &self.progress).await?;
        let mut supply = Supply::new(client, &self.plaintext, wanted.clone());
        for copy in [self.take_other_version()?, older].into_iter().flatten() {
            supply.search(copy, &self.plaintext, &self.progress)?;
        }
        self.progress.start(bytes.len());
        self.resume(&wanted, &mut supply)?;

        supply.start(plan.known(&wanted), options.order, u64::MAX);
        while let Some(batch) = supply.next().await? {
            let fetched = if batch.origin == Origin::Fetched { batch.segments.len() } else { 0 };
            self.write(batch)?;
            supply.release(fetched);
        }
        let mut report = Report { bytes: bytes.len(), ..supply.report() };
        report.network += plan.spent;
        report.network += hints;
        Ok(report)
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

    fn finish(mut self, claims: Claims, companions: Companions) -> Result<Saved, Error> {
        if let Err(error) = self.check(claims) {
            if error.fault() == Fault::Verification {
                self.output.abandon();
            }
            return Err(error);
        }
        if let Some((file, path)) = &companions.seal {
            self.write_seal(file, path)?;
        }
        self.output.install(|| companions.install())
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

    fn write_seal(&mut self, file: &AtomicFile, path: &Path) -> Result<(), Error> {
        let manifest = self.plaintext.manifest();
        let segmentation = manifest.segmentation();
        let part = self.output.part().source();
        let tree = tree_of(segmentation, &*part, &self.progress)?;
        let seal = FileSeal::new((**manifest).clone(), manifest.chain(), tree, &*part)?;
        // The journal's slots are the seal's.
        seal.write(file.file(), path, |_, put| {
            for block in blocks(segmentation, self.plaintext.segments()) {
                put(self.journal.slots(block)?.unwrap_or_default())?;
            }
            Ok(())
        })
    }
}

/// The files that get their names just after the output.
#[derive(Default)]
struct Companions {
    seal: Option<(AtomicFile, PathBuf)>,
    record: Option<AtomicFile>,
}

impl Companions {
    fn claim_seal(&mut self, output: &Path) -> Result<(), Error> {
        let path = Seal::path_for(output)?;
        Seal::check_replaceable(&path)?;
        self.seal = Some((AtomicFile::create(&path, 0o666)?, path));
        Ok(())
    }

    fn install(self) -> Result<(), Error> {
        for file in self.seal.map(|(file, _)| file).into_iter().chain(self.record) {
            file.replace()?;
        }
        Ok(())
    }
}
