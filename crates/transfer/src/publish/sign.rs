//! From a file, a directory, a reader or bytes to a publication.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ndnseal_packet::Name;
use ndnseal_security::{Hash, Plan, Signer};
use rayon::prelude::*;

use super::job::{Job, nameless_in};
use super::outputs::Outputs;
use super::secrets::warn_of_keys;
use super::{Publication, PublishError, PublishOptions};
use crate::directory::{Block, DirectoryContent, Survey, hash_files};
use crate::error::Context;
use crate::storage::{CustomContent, FileContent, Source, blocks};
use crate::unix::read::Links;
use crate::{Entry, EntryKind, Error, ReadAt};

/// The hashes of a quarter of a million files. Those of more go to a temporary file.
const MAX_HASHES_IN_MEMORY: usize = 8 << 20;

impl Publication {
    /// Signs the file or directory at `path` under `name`, and writes its seal.
    ///
    /// With recipients, it also writes the ciphertext to `PATH.enc`, and that is what is published.
    ///
    /// Every way of signing refuses content in which it finds the signer's private key, and logs a
    /// warning for any other. It searches all of a directory or a reader, and the first 256 KiB of
    /// other content.
    ///
    /// ```
    /// # use ndnseal_security::{Algorithm, PrivateKey, Signer};
    /// # use ndnseal_transfer::{Publication, PublishOptions};
    /// # let now = std::time::SystemTime::now().into();
    /// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
    /// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
    /// # let folder = tempfile::tempdir()?;
    /// let site = folder.path().join("site");
    /// std::fs::create_dir(&site)?;
    /// std::fs::write(site.join("index"), "welcome")?;
    ///
    /// let mut options = PublishOptions::default();
    /// options.exclude.push("*.tmp".into());
    /// Publication::sign(&site, &"/lab/site".parse()?, &signer, &options)?;
    /// assert!(folder.path().join("site.seal").exists());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn sign(
        path: &Path,
        name: &Name,
        signer: &Signer,
        options: &PublishOptions,
    ) -> Result<Self, Error> {
        let outputs = |survey: Option<&Survey>| Outputs::beside(path, survey, options);
        sign_path(&Job { name, signer, options }, path, outputs)
    }

    /// As [`sign`](Self::sign), with all that is written in nameless files in `folder`.
    pub(crate) fn sign_aside(
        path: &Path,
        name: &Name,
        signer: &Signer,
        options: &PublishOptions,
        folder: &Path,
    ) -> Result<Self, Error> {
        let outputs = |survey: Option<&Survey>| Outputs::aside(folder, survey);
        sign_path(&Job { name, signer, options }, path, outputs)
    }

    /// Signs all that `reader` yields. It is kept in a nameless file in `spool`, and no seal is saved.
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
        let content = FileContent::own(nameless_in(spool)?, spool);
        let len = io::copy(&mut reader, &mut content.file()).doing("copy the input to", spool)?;
        let input = PathBuf::from("the input");
        if job.guard().check(&content, 0..len, &input)? {
            warn_of_keys(&[input]);
        }
        job.publish(job.plan(len)?, content, Outputs::in_spool(spool), Ok)
    }

    /// Signs bytes in memory, and touches no file.
    pub fn sign_bytes(
        content: Bytes,
        name: &Name,
        signer: &Signer,
        options: &PublishOptions,
    ) -> Result<Self, Error> {
        let job = Job { name, signer, options };
        let len = content.len() as u64;
        let plan = job.plan(len)?;
        job.guard().check_file(&content, len)?;
        job.publish(plan, content, Outputs::in_memory(None)?, Ok)
    }

    /// Signs `content`, wherever it is kept. The seal is written only if the options give it a path.
    ///
    /// With recipients, the ciphertext is held in memory, and that is what is published.
    ///
    /// ```
    /// # use ndnseal_security::{Algorithm, PrivateKey, Signer};
    /// # use ndnseal_transfer::{Publication, PublishOptions, Seal};
    /// # let now = std::time::SystemTime::now().into();
    /// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
    /// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
    /// # let folder = tempfile::tempdir()?;
    /// let content = bytes::Bytes::from("anything that implements ReadAt");
    /// let seal = folder.path().join("object.seal");
    /// let mut options = PublishOptions::default();
    /// options.seal = Some(seal.clone());
    /// Publication::sign_content(content.clone(), &"/lab/object".parse()?, &signer, &options)?;
    ///
    /// // Later, on a server that has no key:
    /// let publication = Publication::from_content(content, Seal::open(&seal)?)?;
    /// assert_eq!(publication.seal().manifest().segmentation().length(), 31);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn sign_content(
        content: impl ReadAt,
        name: &Name,
        signer: &Signer,
        options: &PublishOptions,
    ) -> Result<Self, Error> {
        let job = Job { name, signer, options };
        let content = CustomContent::new(content, name);
        let plan = job.plan(content.len())?;
        job.guard().check_file(&content, content.len())?;
        job.publish(plan, content, Outputs::in_memory(options.seal.as_deref())?, Ok)
    }
}

/// `outputs` is called once nothing else can be refused without reading the content.
fn sign_path(
    job: &Job,
    path: &Path,
    outputs: impl FnOnce(Option<&Survey>) -> Result<Outputs, Error>,
) -> Result<Publication, Error> {
    if path.is_dir() {
        return sign_directory(job, path, outputs);
    }
    if !job.options.exclude.is_empty() {
        return Err(PublishError::NothingToExclude { path: path.into() }.into());
    }
    let file = FileContent::open(path)?;
    let len = file.len()?;
    let plan = job.plan(len)?;
    check_stated_size(&file)?;
    job.guard().check_file(&file, len)?;
    job.publish(plan, file, outputs(None)?, FileContent::into_watched)
}

/// The size of the listing is known before any hash is, so one pass gives the hashes and the tree.
fn sign_directory(
    job: &Job,
    root: &Path,
    outputs: impl FnOnce(Option<&Survey>) -> Result<Outputs, Error>,
) -> Result<Publication, Error> {
    // What can be refused at once is refused before the directory is walked.
    job.plan(0)?;
    let links = if job.options.dereference { Links::Follow } else { Links::Keep };
    let (survey, listing) = Survey::new(root, &job.options.exclude, links)?;
    let draft = DirectoryContent::as_signed(root, listing.clone());
    let plan = job.plan(draft.len())?.with_listing(draft.listing().wire().len() as u64)?;
    let outputs = outputs(Some(&survey))?;
    if survey.is_emptied() {
        tracing::warn!("the exclusions leave no file in {root:?}; check their patterns");
    }

    // The hashes wait apart, since the listing that they go into is being read meanwhile.
    let spool = std::env::temp_dir();
    let mut hashes = BufWriter::new(tempfile::spooled_tempfile(MAX_HASHES_IN_MEMORY));
    let keep = |_, hash: Hash| hashes.write_all(&hash).doing("write in", &spool);
    let mut leaves = hash_directory(job, &plan, &draft, keep)?;
    drop(draft);
    hashes.rewind().doing("write in", &spool)?;
    let listing = listing.with_hashes(BufReader::new(hashes.get_mut())).doing("read in", &spool)?;
    let content = DirectoryContent::as_signed(root, listing);
    if plan.content_key().is_some() {
        return job.publish_encrypted(plan, &survey.watching(&content), outputs);
    }

    // The segments that hold the listing were hashed with zeros in place of its hashes.
    let segmentation = plan.segmentation();
    let stale = segmentation.segments_of(content.listing().files_len()..content.len());
    if !stale.is_empty() {
        leaves.truncate(stale.start as usize);
    }
    let mut bytes = Vec::new();
    for block in blocks(segmentation, stale) {
        content.read_exactly(segmentation.bytes_of(block.clone()), &mut bytes)?;
        segmentation.leaves(block.start, &bytes, &mut leaves);
    }
    let seal = job.seal(plan, leaves, &survey.watching(&content), outputs.seal)?;
    Ok(Publication::new(seal, content))
}

/// Hands `take_hash` the hash of each entry. Gives the leaves of `content`, unless it is to be encrypted.
fn hash_directory(
    job: &Job,
    plan: &Plan,
    content: &DirectoryContent,
    take_hash: impl FnMut(usize, Hash) -> Result<(), Error>,
) -> Result<Vec<Hash>, Error> {
    let check_size =
        |entry: Entry| check_stated_size(&FileContent::open(&content.path_of(&entry))?);
    content.listing().iter().par_bridge().try_for_each(|entry| match entry.kind {
        EntryKind::File(_) | EntryKind::Executable(_) if entry.size() == 0 => check_size(entry),
        _ => Ok(()),
    })?;

    let guard = job.guard();
    let segmentation = plan.segmentation();
    let is_public = plan.content_key().is_none();
    let inspect = |block: &Block| {
        if !block.is_complete {
            let read = block.bytes.start..block.bytes.start + block.buffer.len() as u64;
            for (_, entry) in content.files_in(read.clone()) {
                check_size(entry)?;
            }
            return Err(Error::Changed(content.culprit(read)));
        }
        let leaves = if is_public { block.leaves(segmentation) } else { Vec::new() };
        Ok((leaves, guard.check_block(content, block)?))
    };
    let mut leaves = Vec::new();
    let mut keys = Vec::new();
    let take = |(block_leaves, block_keys): (Vec<_>, Vec<_>)| {
        leaves.extend(block_leaves);
        keys.extend(block_keys);
    };
    hash_files(content, segmentation, &job.options.progress, inspect, take, take_hash)?;
    warn_of_keys(&keys);
    Ok(leaves)
}

/// Files under `/proc` and `/sys` state a size that has nothing to do with what they hold.
fn check_stated_size(file: &FileContent) -> Result<(), Error> {
    let stated = file.len()?;
    let has_byte = |offset| file.read_at(offset, &mut [0]);
    let is_short = stated > 0 && !has_byte(stated - 1)?;
    let is_long = has_byte(stated).unwrap_or(false);
    if is_short || is_long {
        file.check_unchanged()?;
    }
    let path = file.path();
    if is_short {
        return Err(PublishError::FalseSize { path: path.into(), stated }.into());
    }
    if is_long {
        tracing::warn!(
            "{path:?} states a size of {stated} bytes and holds more, which are not signed; copy it to a file, or pipe it in"
        );
    }
    Ok(())
}
