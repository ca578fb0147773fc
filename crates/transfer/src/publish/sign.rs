//! From content to a publication: hash every leaf once, sign, and write the seal.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use bytes::Bytes;
use ndnseal_packet::Name;
use ndnseal_security::{ContentKey, Plan, Signer, Tree};

use super::{Publication, PublishError, PublishOptions};
use crate::directory::{self, DirectoryContent};
use crate::error::Context;
use crate::seal::FileSeal;
use crate::storage::{AtomicFile, FileContent, Source, beside, leaves_of, par_blocks};
use crate::{Error, Seal};

impl Publication {
    /// Signs the file or directory at `path` under `name`, and writes its seal.
    ///
    /// With recipients, it also writes the ciphertext to `PATH.enc`, and that is what is published.
    pub fn sign(
        path: &Path,
        name: &Name,
        signer: &Signer,
        options: &PublishOptions,
    ) -> Result<Self, Error> {
        let job = Job { name, signer, options };
        if path.is_dir() {
            return job.sign_directory(path);
        } else if !options.exclude.is_empty() {
            return Err(PublishError::NothingToExclude { path: path.into() }.into());
        }
        let file = FileContent::open(path)?;
        let plan = job.plan(file.len()?)?;
        if plan.content_key().is_none() {
            let seal_path = job.seal_path(path)?;
            let seal = job.seal(plan, &file)?;
            return Ok(Self::new(job.store(seal, &file, &seal_path)?, file.into_watched()?));
        }
        let encrypted_path = beside(path, ".enc")?;
        let seal_path = job.seal_path(&encrypted_path)?;
        if encrypted_path.exists() && !seal_path.exists() {
            return Err(Error::Usage(format!(
                "{encrypted_path:?} has no seal, so it is not ours to overwrite; move it away"
            )));
        }
        let encrypted = AtomicFile::create(&encrypted_path, 0o666)?;
        let (seal, ciphertext) = job.encrypt(plan, &file, encrypted.file(), &encrypted_path)?;
        let seal = job.store(seal, &ciphertext, &seal_path)?;
        encrypted.replace()?;
        Ok(Self::new(seal, FileContent::open(&encrypted_path)?.into_watched()?))
    }

    /// Signs all that `reader` yields. It and its seal are kept in nameless files in `spool`.
    pub fn sign_reader(
        mut reader: impl Read,
        spool: &Path,
        name: &Name,
        signer: &Signer,
        options: &PublishOptions,
    ) -> Result<Self, Error> {
        let job = Job { name, signer, options };
        // What can be refused at once is refused before the input is used up.
        job.plan(0)?;
        let temporary = || tempfile::tempfile_in(spool).doing("write in", spool);
        let mut content = FileContent::own(temporary()?, spool);
        let plan = job
            .plan(io::copy(&mut reader, &mut content.file()).doing("copy the input to", spool)?)?;
        let seal;
        if plan.content_key().is_some() {
            (seal, content) = job.encrypt(plan, &content, &temporary()?, spool)?;
        } else {
            seal = job.seal(plan, &content)?;
        }
        let stored = FileContent::own(temporary()?, spool);
        job.write(&seal, &content, stored.file(), spool)?;
        Ok(Self::new(seal.stored_in(Box::new(stored)).into(), content))
    }

    /// Signs bytes in memory, and touches no file.
    pub fn sign_bytes(
        content: Bytes,
        name: &Name,
        signer: &Signer,
        options: &PublishOptions,
    ) -> Result<Self, Error> {
        let job = Job { name, signer, options };
        let plan = job.plan(content.len() as u64)?;
        if plan.content_key().is_some() {
            return Err(Error::Usage(
                "bytes in memory are not encrypted; sign a file or a reader".into(),
            ));
        }
        let (seal, mut stored) = (job.seal(plan, &content)?, Vec::new());
        job.write(&seal, &content, &mut stored, content.path())?;
        Ok(Self::new(seal.stored_in(Box::new(Bytes::from(stored))).into(), content))
    }
}

struct Job<'a> {
    name: &'a Name,
    signer: &'a Signer,
    options: &'a PublishOptions,
}

impl<'a> Job<'a> {
    fn plan(&self, length: u64) -> Result<Plan<'a>, Error> {
        Ok(Plan::new(
            self.options.versioned(self.name, None)?,
            length,
            self.signer,
            &self.options.sign,
            crate::now(),
        )?)
    }

    fn seal_path(&self, content: &Path) -> Result<std::path::PathBuf, Error> {
        let path = self.options.seal.clone().map_or_else(|| Seal::path_for(content), Ok)?;
        if path
            .canonicalize()
            .is_ok_and(|seal| content.canonicalize().is_ok_and(|content| seal.starts_with(content)))
        {
            return Err(Error::Usage(format!(
                "the seal {path:?} would overwrite what it seals; choose another path for it"
            )));
        }
        Seal::check_replaceable(&path).map(|()| path)
    }

    fn sign_directory(&self, root: &Path) -> Result<Publication, Error> {
        self.plan(0)?.with_listing(0)?;
        let (seal_path, started) = (self.seal_path(root)?, SystemTime::now());
        let listing = directory::describe(root, &self.options.exclude, &self.options.progress)?;
        let listing_len = listing.wire().len() as u64;
        let plan = self.plan(listing.files_len() + listing_len)?.with_listing(listing_len)?;
        let content = DirectoryContent::new(root, listing);
        let seal = self.seal(plan, &content)?;
        content.check_untouched(started)?;
        Ok(Publication::new(self.store(seal, &content, &seal_path)?, content))
    }

    fn seal(&self, plan: Plan<'_>, content: &dyn Source) -> Result<FileSeal, Error> {
        let segmentation = *plan.segmentation();
        let read = |block, buffer: &mut [u8]| {
            content.read_all_at(segmentation.bytes_of(block).start, buffer)
        };
        let tree = Tree::new(
            segmentation.scheme().tree_hash(),
            leaves_of(&segmentation, &self.options.progress, read)?,
        );
        FileSeal::new(plan.sign(&tree)?, self.signer.chain(), tree, content)
    }

    /// Each segment is read and encrypted exactly once, so a changing source cannot reuse a key.
    fn encrypt(
        &self,
        plan: Plan<'_>,
        plaintext: &dyn Source,
        out: &File,
        path: &Path,
    ) -> Result<(FileSeal, FileContent), Error> {
        let (segmentation, key) =
            (*plan.segmentation(), plan.content_key().expect("the plan has recipients"));
        let size = segmentation.segment_size();
        let encrypt = |block: Range<u64>, buffer: &mut [u8]| {
            for (index, segment) in block.clone().zip(buffer.chunks_mut(size)) {
                let len = segment.len() - ContentKey::TAG_LEN;
                plaintext.read_all_at(
                    index * (size - ContentKey::TAG_LEN) as u64,
                    &mut segment[..len],
                )?;
                key.encrypt(index, segment);
            }
            out.write_all_at(buffer, segmentation.bytes_of(block).start).doing("write", path)
        };
        let tree = Tree::new(
            segmentation.scheme().tree_hash(),
            leaves_of(&segmentation, &self.options.progress, encrypt)?,
        );
        plaintext.check_unchanged()?;
        let ciphertext = FileContent::own(out.try_clone().doing("write", path)?, path);
        Ok((FileSeal::new(plan.sign(&tree)?, self.signer.chain(), tree, &ciphertext)?, ciphertext))
    }

    fn store(&self, seal: FileSeal, content: &dyn Source, path: &Path) -> Result<Seal, Error> {
        let file = AtomicFile::create(path, 0o666)?;
        self.write(&seal, content, file.file(), path)?;
        content.check_unchanged()?;
        file.replace()?;
        Ok(seal.stored_in(Box::new(FileContent::open(path)?.into_watched()?)).into())
    }

    fn write(
        &self,
        seal: &FileSeal,
        content: &dyn Source,
        out: impl Write,
        path: &Path,
    ) -> Result<(), Error> {
        let segmentation = seal.manifest.segmentation();
        seal.write(out, path, |table, put| {
            let sign = |block: Range<u64>, buffer: &mut Vec<u8>| {
                let mut slots = Vec::new();
                for index in block {
                    content.read_exactly(segmentation.bytes_of(index..index + 1), buffer)?;
                    table.put(&seal.manifest.sign_segment(self.signer, index, buffer)?, &mut slots);
                }
                Ok(slots)
            };
            par_blocks(segmentation, &self.options.progress, sign, |slots| put(&slots))
        })
    }
}
