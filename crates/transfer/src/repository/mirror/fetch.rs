//! Downloading one version into a repository. It blocks between its awaits.
//!
//! The content goes to the packs in order, with no copy on the way. What the repository has is not
//! fetched, and its chunks are shared without being read. The signed root then checks the whole.

use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use ndnseal_content::StoredSeal;
use ndnseal_content::reader::{ContentReader, FileContent, Wait, blocks};
use ndnseal_files::Context;
use ndnseal_format::record::ListingSegments;
use ndnseal_format::seal::{FileSeal, SignatureTable};
use ndnseal_format::{RangeSet, group, pack};
use ndnseal_packet::Name;
use ndnseal_security::{Fault, Scheme, Tree, VerifiedManifest};
use ndnseal_store::{Area, CheckedFiles, Content, Digest, Digester, StoredVersion, has_hash};

use crate::download::{
    DownloadPlan, LocalCandidate, OldFile, OldFiles, ReuseOrigin, SegmentOrigin, find_repeats,
    locate_stored,
};
use crate::repository::journal::ChunkJournal;
use crate::repository::pack_writer::{OPEN, PackWriter};
use crate::repository::sink::{HeldBytes, HeldLocation, RepositorySink};
use crate::repository::staging::Staging;
use crate::repository::writer::{ContentWriter, PackedContent, Shape};
use crate::repository::{Added, Repository, held_files};
use crate::{Client, DownloadError, DownloadOptions, Error, Progress, Report, Snapshot};

/// A download whose bytes become chunks.
struct Import<'a> {
    repository: &'a Repository,
    client: &'a Client,
    snapshot: Snapshot,
    older: Option<Older>,
    staging: Staging,
}

/// The stored version that serves as an older copy.
struct Older {
    content: Content,
    seal: FileSeal,
    digest: Digest,
}

/// Fetches and stores `manifest`'s version, with the stored version `nearest` as an older copy.
///
/// If the repository holds the version already, its damaged chunks are fetched again.
pub(super) async fn version(
    repository: &Repository,
    client: &Client,
    manifest: &VerifiedManifest,
    nearest: Option<Name>,
) -> Result<(Added, Report), Error> {
    let staging = Staging::for_fetching(repository, manifest.name().prefix())?;
    let read =
        |name: Name| repository.with_version(&name, |it| Older::read(repository, it)).ok()?;
    let older = nearest.and_then(read);
    let listing = older.as_ref().and_then(|older| older.seal.listing().ok()?);
    let stored =
        listing.map(|it| ListingSegments { plaintext: it.wire().clone(), proofs: Vec::new() });
    let snapshot = Snapshot::open_with(client, manifest, None, stored.as_ref()).await?;
    staging.scratch.keep(true);
    let mut import = Import { repository, client, snapshot, older, staging };
    loop {
        let outcome = import.run().await;
        if !import.staging.should_retry(&outcome)? {
            // A full disk or a silent source can be put right. What has failed a check would fail again.
            let may_continue = |error: &Error| error.fault() != Fault::Verification;
            import.staging.scratch.keep(outcome.as_ref().is_err_and(may_continue));
            return outcome;
        }
    }
}

impl Older {
    fn read(repository: &Repository, version: &StoredVersion) -> Result<Self, Error> {
        if !repository.stored.is_intact(Area::Versions, &version.id) {
            return Err(version.damaged(Area::Versions, &version.id).into());
        }
        let content = version.content()?;
        let seal = version.seal_reader(&content).read()?;
        Ok(Self { digest: version.digest(&seal)?, content, seal })
    }
}

impl Import<'_> {
    async fn run(&mut self) -> Result<(Added, Report), Error> {
        let manifest = self.snapshot.manifest().clone();
        let name = manifest.name().as_name();
        if self.repository.stored.read(|view| view.find(name))?.is_some() {
            self.staging.doubt_all()?;
        }
        let older = self.older.as_ref().map(|older| &older.content);
        self.staging.known.learn(older, manifest.segmentation().length())?;

        let mut report = Report::default();
        let held = self.find_held(&mut report).await?;
        let mut written = self.fetch(self.resume()?, held, None, &mut report).await?;
        if let Some(Older { content, seal, digest }) = &self.older {
            written.digester.inherit(&written.content, (seal, content), digest);
        }
        let PackedContent { mut content, digester, mut bytes_stored } = written;
        let mut signed = self.if_signed(digester, &content)?;
        if signed.is_err() && self.snapshot.plaintext.has_proofs() {
            // A checksum was false, or a stored chunk is damaged. Proofs show which segments are wrong.
            let source = Arc::new(self.repository.as_source(content));
            let bytes = (0..manifest.segmentation().length()).into();
            let guess = LocalCandidate { source, bytes, origin: SegmentOrigin::Reused };
            (report.segments_resumed, report.segments_reused) = (0, 0);
            let written =
                self.fetch(self.staging.packs(), Vec::new(), Some(guess), &mut report).await?;
            signed = self.if_signed(written.digester, &written.content)?;
            (content, bytes_stored) = (written.content, bytes_stored + written.bytes_stored);
        }
        let (tree, sums) = signed?;
        let seal = self.seal(tree, &content)?;
        self.staging.add_version(&seal, (&content, &sums), bytes_stored)?;
        report.network += self.snapshot.spent;
        Ok((self.staging.commit(None)?.remove(0), report))
    }

    /// The ascending runs of bytes that a stored version seems to have, or that repeat earlier ones.
    async fn find_held(&self, report: &mut Report) -> Result<Vec<HeldBytes>, Error> {
        let plaintext = &self.snapshot.plaintext;
        if !plaintext.allows_reuse() {
            return Ok(Vec::new());
        }
        let mut held = Vec::new();
        if let Some(older) = &self.older {
            let (runs, spent) =
                locate_stored(self.client, &self.snapshot, self.old_files(older)?).await?;
            report.network += spent;
            held.extend(runs.into_iter().map(|(bytes, origin)| {
                let held = match origin {
                    ReuseOrigin::File(_, offset) => {
                        HeldLocation::Older(older.content.clone(), offset)
                    }
                    ReuseOrigin::Memory(loose) => HeldLocation::Loose(loose),
                };
                HeldBytes { bytes, held }
            }));
        }
        let found: RangeSet = held.iter().map(|run| run.bytes.clone()).collect();
        let is_lacking =
            |bytes: &Range<u64>| found.within(bytes.clone()).next().as_ref() != Some(bytes);
        let held =
            HeldBytes::merge(held, held_files::find(self.repository, &self.snapshot, is_lacking));

        let held_len: u64 = held.iter().map(|run| run.bytes.end - run.bytes.start).sum();
        let repeats =
            find_repeats(self.client, plaintext, plaintext.len().saturating_sub(held_len)).await;
        let repeats = repeats
            .into_iter()
            .map(|it| HeldBytes { bytes: it.bytes, held: HeldLocation::Earlier(it.original) });
        Ok(HeldBytes::merge(held, repeats.collect()))
    }

    fn old_files(&self, older: &Older) -> Result<OldFiles, Error> {
        let source: Arc<dyn ContentReader> =
            Arc::new(self.repository.as_source(older.content.clone()));
        let Some(listing) = older.seal.listing()? else {
            let bytes = 0..older.seal.manifest.segmentation().length();
            let file = OldFile::within(&source, bytes, None, PathBuf::new());
            return Ok(OldFiles::with_tree(file, older.seal.tree.clone()));
        };
        let files = listing.iter().filter(|entry| entry.size() > 0);
        Ok(files
            .map(|it| OldFile::within(&source, it.bytes.clone(), it.hash().copied(), it.path))
            .collect())
    }

    /// A writer that has the chunks which an interrupted fetch of this content has left.
    fn resume(&self) -> Result<PackWriter, Error> {
        let (folder, manifest) = (self.staging.folder(), self.snapshot.manifest());
        let path = folder.join("journal");
        let mut left = ChunkJournal::read(&path, manifest.root());
        // Chunks do not hold the signatures of segments.
        let has_proofs = self.snapshot.plaintext.has_proofs();
        left.retain(|extent| has_proofs && extent.content.end <= manifest.segmentation().length());
        if left.is_empty() {
            let _ = fs::remove_dir_all(folder.join(Area::Packs.name()));
        }
        let unfinished = fs::read(folder.join(Area::Packs.key(&OPEN))).unwrap_or_default();
        let mut packs = self.staging.packs();
        packs.journal = Some(ChunkJournal::create(&path, manifest.root())?);
        let mut verdicts = HashMap::new();
        for chunk in left.iter().filter_map(|extent| extent.chunk()) {
            if chunk.pack == OPEN {
                let stored =
                    unfinished.get(chunk.stored().start as usize..chunk.stored().end as usize);
                let mut content = vec![0; chunk.len as usize];
                let Some(stored) = stored.filter(|it| pack::decode_chunk(it, &mut content).is_ok())
                else {
                    break;
                };
                packs.write(blake3::hash(&content).into(), content.len(), stored)?;
                continue;
            }
            let key = Area::Packs.key(&chunk.pack);
            let is_usable = || {
                if folder.join(&key).is_file() {
                    has_hash(&*self.staging.files, &key, &chunk.pack)
                } else {
                    self.staging.known.may_share(&chunk.pack)
                }
            };
            if !*verdicts.entry(chunk.pack).or_insert_with(is_usable) {
                break;
            }
            packs.share(&chunk)?;
        }
        Ok(packs)
    }

    /// Gives `packs` the rest of the content: what is `held`, what proofs show `guess` to have, and
    /// from the network all else.
    async fn fetch(
        &self,
        packs: PackWriter,
        held: Vec<HeldBytes>,
        guess: Option<LocalCandidate>,
        report: &mut Report,
    ) -> Result<PackedContent, Error> {
        let (manifest, plaintext) = (self.snapshot.manifest(), &self.snapshot.plaintext);
        let resumed = plaintext.segments_within(0..packs.position()).end;
        let shape = Shape::new(self.snapshot.listing(), manifest.recipients().is_some());
        let digester = Digester::new(manifest.segmentation(), group::height(manifest));
        let writer = ContentWriter::new(packs, self.staging.known.clone(), shape, digester);
        let mut sink = RepositorySink::new(writer, plaintext, held, guess);
        if manifest.segmentation().scheme() == Scheme::PerSegment {
            let path = self.signatures_path();
            sink.keep_signatures(File::create(&path).doing("write", &path)?, path);
        }
        let options = DownloadOptions::default();
        let plan = DownloadPlan::new(
            self.client,
            &self.snapshot,
            &mut sink,
            OldFiles::default(),
            &options,
        );
        let fetched = match plan.await?.execute(&mut sink).await {
            Ok(fetched) => fetched,
            Err(error) => {
                sink.suspend(&error);
                return Err(error);
            }
        };
        // The plan counts what the sink has as resumed, and the cost of the listing each time.
        let resumed = resumed.min(fetched.segments_resumed);
        report.bytes = plaintext.file_bytes().end;
        report.network += fetched.network.since(self.snapshot.spent);
        report.segments_resumed += resumed;
        report.segments_reused += fetched.segments_reused + fetched.segments_resumed - resumed;
        sink.finish()
    }

    /// The tree and the checksums of `content`, if it has the signed root and the listed hashes.
    fn if_signed(
        &self,
        digester: Digester,
        content: &Content,
    ) -> Result<Result<(Tree, Vec<u8>), DownloadError>, Error> {
        let manifest = self.snapshot.manifest();
        let false_root = || DownloadError::FalseRoot { name: manifest.name().as_name().clone() };
        let Some(Digest { nodes, sums }) = digester.finish(content, &Progress::default())? else {
            return Ok(Err(false_root()));
        };
        let hash = manifest.segmentation().scheme().tree_hash();
        let tree = Tree::from_layer(hash, group::height(manifest), nodes);
        if tree.root() != manifest.root() {
            return Ok(Err(false_root()));
        }
        Ok(match self.false_file(content)? {
            Some(path) => Err(DownloadError::FalseHash { path }),
            None => Ok((tree, sums)),
        })
    }

    /// A file of a public directory that lacks its listed hash. Those that the older version has
    /// in the same chunks are not read.
    fn false_file(&self, content: &Content) -> Result<Option<PathBuf>, Error> {
        let is_public = self.snapshot.manifest().recipients().is_none();
        let Some(listing) = self.snapshot.listing().filter(|_| is_public) else { return Ok(None) };
        let mut checked = CheckedFiles::default();
        if let Some(older) = &self.older
            && let Some(listing) = older.seal.listing()?
        {
            checked.assume(&older.content, &listing);
        }
        Ok(checked.find_false(content, listing, &Progress::default())?)
    }

    fn seal(&self, tree: Tree, content: &Content) -> Result<StoredSeal, Error> {
        let manifest = self.snapshot.manifest();
        let content = self.repository.as_source(content.clone());
        let seal = StoredSeal::new((**manifest).clone(), manifest.chain(), tree, &content)?;
        if seal.layout().signatures().is_none() {
            return Ok(seal);
        }
        let slots = FileContent::open(&self.signatures_path())?;
        let (table, segmentation) = (SignatureTable::new(manifest, 0), manifest.segmentation());
        let folder = self.staging.folder();
        let file = tempfile::tempfile_in(folder).doing("write in", folder)?;
        seal.write(&file, folder, |_, put| {
            let mut blocks = blocks(segmentation, 0..segmentation.segments());
            blocks.try_for_each(|block| {
                put(&Wait::Allowed.read_range(&slots, table.bytes_of(block))?)
            })
        })?;
        Ok(seal.stored_in(Box::new(FileContent::own(file, folder))))
    }

    fn signatures_path(&self) -> PathBuf {
        self.staging.folder().join("signatures")
    }
}
