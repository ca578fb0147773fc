//! From a file, a directory, a reader or bytes to a publication.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ndnseal_files::Context;
use ndnseal_files::read::Links;
use ndnseal_packet::Name;
use ndnseal_security::{Hash, Plan, Signer};
use rayon::prelude::*;

use super::job::{SigningJob, Tap, nameless_in};
use super::outputs::Outputs;
use super::previous::{Previous, record_exclusions};
use super::{Publication, PublishOptions};
use crate::directory::{Block, DirectoryContent, DirectoryScan, Filter, check_named, hash_files};
use crate::reader::{ContentReader, CustomContent, FileContent, blocks, len, overlap};
use crate::{ContentError, Entry, Objection, Objections, ReadAt};

/// The hashes of a quarter of a million files. Those of more go to a temporary file.
const MAX_HASHES_IN_MEMORY: usize = 8 << 20;

impl Publication {
    /// Signs the file or directory at `path` under `name`, and writes its seal.
    ///
    /// With recipients, it also writes the ciphertext to `PATH.enc`, and that is what is published.
    ///
    /// Every way of signing refuses a revoked signer, a recipient that is not trusted, and content
    /// with [private keys or other secrets](Objection). [`PublishOptions`] can allow some of those.
    ///
    /// ```
    /// # use ndnseal_security::{Algorithm, PrivateKey, Signer};
    /// # use ndnseal_content::{Publication, PublishOptions};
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
    ) -> Result<Self, ContentError> {
        let outputs = |survey: Option<&DirectoryScan>| Outputs::beside(path, survey, options);
        let previous = Previous::beside(path, options)?;
        sign_path(
            &SigningJob::new(name, signer, options, &previous)?,
            path,
            &previous,
            outputs,
            None,
        )
    }

    /// As [`sign`](Self::sign), with all that is written in nameless files in `folder`.
    /// Public content also goes to `tap`.
    #[doc(hidden)]
    pub fn sign_aside(
        path: &Path,
        name: &Name,
        signer: &Signer,
        options: &PublishOptions,
        folder: &Path,
        tap: &mut dyn Tap,
    ) -> Result<Self, ContentError> {
        let outputs = |survey: Option<&DirectoryScan>| Outputs::aside(folder, survey);
        let previous = Previous::aside(path, options)?;
        sign_path(
            &SigningJob::new(name, signer, options, &previous)?,
            path,
            &previous,
            outputs,
            Some(tap),
        )
    }

    /// Signs all that `reader` yields. It is kept in a nameless file in `spool`, and no seal is saved.
    pub fn sign_reader(
        mut reader: impl Read,
        spool: &Path,
        name: &Name,
        signer: &Signer,
        options: &PublishOptions,
    ) -> Result<Self, ContentError> {
        let job = SigningJob::new(name, signer, options, &Previous::given(options))?;
        // What can be refused at once is refused before the input is used up.
        job.plan(0)?;
        let content = FileContent::own(nameless_in(spool)?, spool);
        let len = io::copy(&mut reader, &mut content.file()).doing("copy the input to", spool)?;
        job.publish(
            (content, len, Path::new("the input")),
            || Ok(Outputs::in_spool(spool)),
            Ok,
            None,
        )
    }

    /// Signs bytes in memory, and touches no file.
    pub fn sign_bytes(
        content: Bytes,
        name: &Name,
        signer: &Signer,
        options: &PublishOptions,
    ) -> Result<Self, ContentError> {
        let job = SigningJob::new(name, signer, options, &Previous::given(options))?;
        let len = content.len() as u64;
        job.publish((content, len, Path::new("the content")), || Outputs::in_memory(None), Ok, None)
    }

    /// Signs `content`, wherever it is kept. The seal is written only if the options give it a path.
    ///
    /// With recipients, the ciphertext is held in memory, and that is what is published.
    ///
    /// ```
    /// # use ndnseal_security::{Algorithm, PrivateKey, Signer};
    /// # use ndnseal_content::{Publication, PublishOptions, Seal};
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
    ) -> Result<Self, ContentError> {
        let previous = match &options.seal {
            Some(seal) => Previous::beside(seal, options)?,
            None => Previous::given(options),
        };
        let job = SigningJob::new(name, signer, options, &previous)?;
        let content = CustomContent::new(content, name);
        let (len, outputs) = (content.len(), || Outputs::in_memory(options.seal.as_deref()));
        job.publish((content, len, Path::new("the content")), outputs, Ok, None)
    }
}

/// `outputs` is called once nothing else can be refused without reading the content.
fn sign_path(
    job: &SigningJob,
    path: &Path,
    previous: &Previous,
    outputs: impl FnOnce(Option<&DirectoryScan>) -> Result<Outputs, ContentError>,
    tap: Option<&mut dyn Tap>,
) -> Result<Publication, ContentError> {
    check_named(path, &job.options.allow_private)?;
    if path.is_dir() {
        return sign_directory(job, path, previous, outputs, tap);
    }
    if !job.options.exclude.is_empty() {
        return Err(ContentError::NothingToExclude { path: path.into() });
    }
    let file = FileContent::open(path)?;
    // A file that is copied into a repository while it is signed may be appended to.
    let file = if tap.is_some() { file.appending() } else { file };
    let len = file.size()?;
    Objections::check(false_size(&file)?)?;
    job.publish((file, len, path), || outputs(None), FileContent::into_watched, tap)
}

/// The size of the listing is known before any hash is, so one pass gives the hashes and the tree.
fn sign_directory(
    job: &SigningJob,
    root: &Path,
    previous: &Previous,
    outputs: impl FnOnce(Option<&DirectoryScan>) -> Result<Outputs, ContentError>,
    tap: Option<&mut dyn Tap>,
) -> Result<Publication, ContentError> {
    // What can be refused at once is refused before the directory is walked.
    job.plan(0)?;
    let links = if job.options.dereference { Links::Follow } else { Links::Keep };
    let PublishOptions { exclude, allow_private, .. } = job.options;
    let filter = Filter::new(root, exclude, allow_private, &previous.exclusions(job.options)?)?;
    let (mut survey, listing) = DirectoryScan::new(root, filter, links)?;
    survey.allows_appending = tap.is_some();
    let draft = DirectoryContent::as_signed(root, listing.clone());
    let plan = job.plan(draft.size())?.with_listing(draft.listing().wire().len() as u64)?;
    let outputs = outputs(Some(&survey))?;
    let mut tap = tap.filter(|_| plan.content_key().is_none());
    if let Some(tap) = &mut tap {
        tap.start(plan.segmentation(), Some(draft.listing()))?;
    }

    // The hashes are spooled, because other threads are still reading the listing.
    let spool = std::env::temp_dir();
    let mut hashes = BufWriter::new(tempfile::spooled_tempfile(MAX_HASHES_IN_MEMORY));
    let keep = |_, hash: Hash| Ok(hashes.write_all(&hash).doing("write in", &spool)?);
    let mut leaves = hash_directory(job, &plan, &survey, &draft, keep, &mut tap)?;
    drop(draft);
    hashes.rewind().doing("write in", &spool)?;
    let listing = listing.with_hashes(BufReader::new(hashes.get_mut())).doing("read in", &spool)?;
    let content = DirectoryContent::as_signed(root, listing);
    if plan.content_key().is_some() {
        let publication = job.publish_encrypted(plan, &survey.watching(&content), outputs)?;
        let prefix = publication.seal().manifest().name().prefix().clone();
        record_exclusions(&prefix, content.listing().excludes(), job.options);
        return Ok(publication);
    }

    // The segments that hold the listing were hashed with zeros in place of its hashes.
    let segmentation = plan.segmentation();
    let stale = segmentation.segments_of(content.listing().files_len()..content.size());
    if !stale.is_empty() {
        leaves.truncate(stale.start as usize);
    }
    let mut bytes = Vec::new();
    for block in blocks(segmentation, stale) {
        content.read_exactly(segmentation.bytes_of(block.clone()), &mut bytes)?;
        segmentation.leaves(block.start, &bytes, &mut leaves);
        if let Some(tap) = &mut tap {
            tap.push(&bytes)?;
        }
    }
    let seal = job.seal(plan, leaves, &survey.watching(&content), outputs.seal)?;
    Ok(Publication::new(seal, content))
}

/// Hands `take_hash` the hash of each entry. Gives the leaves of `content`, unless it is to be encrypted.
///
/// `tap` gets the segments before those of the listing.
///
/// The files are searched even if `survey` has objections already, so that one refusal names all.
fn hash_directory(
    job: &SigningJob,
    plan: &Plan,
    survey: &DirectoryScan,
    content: &DirectoryContent,
    take_hash: impl FnMut(usize, Hash) -> Result<(), ContentError>,
    tap: &mut Option<&mut dyn Tap>,
) -> Result<Vec<Hash>, ContentError> {
    let false_size = |entry: Entry| false_size(&FileContent::open(&content.path_of(&entry))?);
    let empty = content.listing().iter().filter(|it| it.hash().is_some() && it.size() == 0);
    let empty = empty.par_bridge().map(false_size).filter_map(Result::transpose);
    let mut objections: Vec<_> = empty.collect::<Result<_, _>>()?;
    objections.extend_from_slice(&survey.objections);

    let search = job.key_search();
    let segmentation = plan.segmentation();
    let is_public = plan.content_key().is_none();
    let listing_start =
        segmentation.segments_of(content.listing().files_len()..content.size()).start;
    let tapped = segmentation.bytes_of(0..if tap.is_some() { listing_start } else { 0 });
    let inspect = |block: &Block| {
        let mut found = Vec::new();
        if !block.is_complete {
            let read = block.bytes.start..block.bytes.start + block.buffer.len() as u64;
            for (_, entry) in content.files_in(read.clone()) {
                found.extend(false_size(entry)?);
            }
            if found.is_empty() {
                return Err(ContentError::Changed(content.culprit(read)));
            }
        }
        for (objection, path) in search.in_block(content, block)? {
            if objection == Objection::SigningKey || !survey.filter.allows(&path) {
                found.push((objection, content.path().join(path)));
            }
        }
        let (_, part) = overlap(&tapped, block.bytes.start, len(&block.bytes));
        let leaves = if is_public { block.leaves(segmentation) } else { Vec::new() };
        Ok((leaves, found, block.buffer[part].to_vec()))
    };
    let mut leaves = Vec::new();
    let take = |(block_leaves, found, bytes): (Vec<_>, Vec<_>, Vec<_>)| {
        leaves.extend(block_leaves);
        objections.extend(found);
        tap.as_mut().filter(|_| objections.is_empty()).map_or(Ok(()), |tap| tap.push(&bytes))
    };
    let progress = &job.options.progress;
    hash_files((content, content.listing()), segmentation, progress, inspect, take, take_hash)?;
    Objections::check(objections)?;
    Ok(leaves)
}

/// Files under `/proc` and `/sys` state a size that has nothing to do with what they hold.
fn false_size(file: &FileContent) -> Result<Option<(Objection, PathBuf)>, ContentError> {
    let stated = file.size()?;
    let has_byte = |offset| file.read_at(offset, &mut [0]);
    let is_short = stated > 0 && !has_byte(stated - 1)?;
    if !is_short && !has_byte(stated).unwrap_or(false) || file.size()? > stated {
        return Ok(None);
    }
    file.check_unchanged()?;
    Ok(Some((Objection::FalseSize, file.path().into())))
}
