//! Staging one publication, whose content is read once: as it is signed, or else as it is checked.

use ndnseal_content::directory::{Block, hash_files};
use ndnseal_content::reader::{ContentReader, for_each_block, len};
use ndnseal_content::{StoredSeal, Tap};
use ndnseal_format::group;
use ndnseal_packet::Name;
use ndnseal_security::{Hash, PublicationName, Segmentation, Trust};
use ndnseal_store::{Content, Digester, Judge, StoredVersion};

use super::Repository;
use super::known_chunks::KnownChunks;
use super::staging::Staging;
use super::writer::{ContentWriter, PackedContent, Shape};
use crate::{ContentError, Damage, Error, Listing, Progress, Publication, RepositoryError, Seal};

/// A publication on its way into a [`Staging`].
pub(super) struct Intake<'a> {
    repository: &'a Repository,
    staging: &'a mut Staging,
    /// The stored version that it most likely shares chunks with.
    older: Option<Content>,
    writer: Option<ContentWriter>,
}

impl<'a> Intake<'a> {
    /// For a version of `name`, which may end in one.
    pub(super) fn new(
        repository: &'a Repository,
        staging: &'a mut Staging,
        name: &Name,
    ) -> Result<Self, Error> {
        let versioned = PublicationName::parse(name);
        let is_held =
            versioned.is_some() && repository.stored.read(|view| view.find(name))?.is_some();
        if is_held {
            staging.doubt_all()?;
        }
        let older = versioned.as_ref().filter(|_| !is_held).map_or(name, PublicationName::prefix);
        // A damaged version has nothing to share, and must not stand in the way.
        let older = repository.with_version(older, |version| Ok(version.content()?)).ok().flatten();
        Ok(Self { repository, staging, older, writer: None })
    }

    /// The chunks that it may share.
    pub(super) fn known(&self) -> &KnownChunks {
        &self.staging.known
    }

    /// Stages `publication`. Its content is read and checked, unless signing has passed it on.
    pub(super) fn finish(
        mut self,
        publication: &Publication,
        progress: &Progress,
    ) -> Result<(), Error> {
        let written = self.write(publication, progress)?;
        self.stage(file_seal(publication.seal())?, written)
    }

    /// Stages the content of `publication` under the manifest of `stored`, which has the same.
    pub(super) fn mend(
        mut self,
        stored: &StoredVersion,
        publication: &Publication,
        progress: &Progress,
    ) -> Result<(), Error> {
        let written = self.write(publication, progress)?;
        let damage = match self.repository.seal_of(stored, &written.content) {
            Ok(seal) => return self.stage(file_seal(&seal)?, written),
            Err(error) => error,
        };
        // The version's own file is damaged. If its head verifies, the content gives the rest,
        // but for the signatures of segments.
        let (head, trust) = (stored.head(), Trust::new([]));
        let is_genuine = self.repository.stored.read(|view| {
            let judge = Judge::new(view, &trust, crate::now()).ignoring_withdrawals();
            Ok::<_, Error>(judge.standing(head).is_accepted())
        })?;
        let new = file_seal(publication.seal())?;
        if !is_genuine || head.chain != new.chain || stored.file.layout().signatures().is_some() {
            return Err(damage);
        }
        let content = self.repository.as_source(written.content.clone());
        let seal = StoredSeal::new(head.manifest.clone(), &head.chain, new.tree.clone(), &content)?;
        self.stage(&seal, written)
    }

    fn write(
        &mut self,
        publication: &Publication,
        progress: &Progress,
    ) -> Result<PackedContent, Error> {
        let seal = file_seal(publication.seal())?;
        if self.writer.is_none() {
            let (segmentation, listing) = (seal.manifest.segmentation(), seal.listing()?);
            let shape = Shape::new(listing.as_ref(), seal.manifest.recipients().is_some());
            self.open(segmentation, shape, group::height(&seal.manifest))?;
            match listing {
                Some(listing) => {
                    self.copy_directory(seal, publication.content(), &listing, progress)?
                }
                None => self.copy_file(seal, publication.content(), progress)?,
            }
        }
        self.writer.take().expect("it has been opened").finish()
    }

    fn stage(self, seal: &StoredSeal, mut written: PackedContent) -> Result<(), Error> {
        written.digester.set_height(group::height(&seal.manifest));
        let digest = written.digester.finish(&written.content, &Progress::default())?;
        let digest = digest.ok_or_else(|| ContentError::Changed(self.staging.folder().into()))?;
        self.staging.add_version(seal, (&written.content, &digest.sums), written.bytes_stored)
    }

    fn open(
        &mut self,
        segmentation: &Segmentation,
        shape: Shape,
        height: u32,
    ) -> Result<(), Error> {
        let known = self.staging.known.clone();
        known.learn(self.older.as_ref(), segmentation.length())?;
        let digester = Digester::without_nodes(segmentation, height);
        self.writer = Some(ContentWriter::new(self.staging.packs(), known, shape, digester));
        Ok(())
    }

    /// It is the bytes that are stored that are checked, so a changing source cannot spoil them.
    fn copy_file(
        &mut self,
        seal: &StoredSeal,
        source: &dyn ContentReader,
        progress: &Progress,
    ) -> Result<(), Error> {
        let segmentation = seal.manifest.segmentation();
        let fill = |offset, buffer: &mut [u8]| source.read_at(offset, buffer).map(drop);
        let mut damage = Damage::default();
        let signed = seal.leaves(source, progress)?;
        let mut signed = (0..).zip(&*signed);
        for_each_block(segmentation, progress, fill, |leaves, bytes| {
            for (_, (index, _)) in leaves.iter().zip(&mut signed).filter(|(leaf, it)| *leaf != it.1)
            {
                damage.add_range(segmentation.bytes_of(index..index + 1));
            }
            if damage == Damage::default() { self.push(bytes) } else { Ok(()) }
        })?;
        Ok(damage.into_result(source.path())?)
    }

    /// The bytes must match both the signed tree and the listing's file hashes.
    fn copy_directory(
        &mut self,
        seal: &StoredSeal,
        source: &dyn ContentReader,
        listing: &Listing,
        progress: &Progress,
    ) -> Result<(), Error> {
        let segmentation = seal.manifest.segmentation();
        let signed = seal.leaves(source, progress)?;
        let inspect = |block: &Block| {
            let signed = &signed[block.segments.start as usize..][..len(&block.segments)];
            let is_signed = block.leaves(segmentation) == signed;
            Ok(is_signed.then(|| block.buffer[..len(&block.bytes)].to_vec()))
        };
        let mut matches_tree = true;
        let take = |bytes: Option<Vec<u8>>| {
            matches_tree &= bytes.is_some();
            bytes.filter(|_| matches_tree).map_or(Ok(()), |bytes| self.push(&bytes))
        };
        let mut damage = Damage::default();
        let take_hash = |position, found: Hash| {
            let entry = listing.entry(position);
            if entry.hash().is_some_and(|listed| *listed != found) {
                damage.changed.push(entry.path);
            }
            Ok(())
        };
        hash_files((source, listing), segmentation, progress, inspect, take, take_hash)?;
        damage.into_result(source.path())?;
        let contradiction = || ContentError::ListingContradictsTree { path: source.path().into() };
        if matches_tree { Ok(()) } else { Err(contradiction().into()) }
    }
}

impl Tap for Intake<'_> {
    fn start(
        &mut self,
        segmentation: &Segmentation,
        listing: Option<&Listing>,
    ) -> Result<(), ContentError> {
        let listing_len = listing.map(|listing| listing.wire().len() as u64);
        let height = group::planned_height(segmentation, listing_len);
        Ok(self.open(segmentation, Shape::new(listing, false), height)?)
    }

    fn push(&mut self, bytes: &[u8]) -> Result<(), ContentError> {
        Ok(self.writer.as_mut().expect("it has been opened").push(bytes)?)
    }
}

pub(super) fn file_seal(seal: &Seal) -> Result<&StoredSeal, RepositoryError> {
    let stream = || RepositoryError::Stream { name: seal.manifest().name().as_name().clone() };
    seal.as_file().ok_or_else(stream)
}
