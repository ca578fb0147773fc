//! Checking all that a repository holds, and rebuilding its index.

use ndnseal_packet::Name;
use ndnseal_security::{PublicationName, Timestamp, Trust};

use super::index::{Changes, Index, Item, Kind};
use super::layout::{Area, Layout, hash_of};
use super::record::Record;
use super::staging::certificate_item;
use super::standing::Judge;
use super::version::Version;
use super::{Repository, RepositoryError, names_of};
use crate::directory::{Block, DirectoryContent, hash_files};
use crate::storage::Source;
use crate::{Error, Progress, Seal};

/// What [`Repository::reindex`] has found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reindexed {
    /// The versions that the new index lists.
    pub versions: Vec<PublicationName>,
    /// The files of versions that are damaged, and were not set aside before.
    pub damaged: Vec<std::path::PathBuf>,
    /// How many files have been set aside.
    pub set_aside: usize,
}

impl Repository {
    /// Checks every byte of every version under `prefix`, and tells `report` of each.
    ///
    /// With `trust` it also checks their signatures, as of that time and against the stored and
    /// remembered revocation lists. Without, it finds damage but not forgery. It fails only if the index cannot be read.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// let trust = ndnseal_security::Trust::new([signer.certificate().clone()]);
    /// let mut sound = 0;
    /// repository.verify(&"/".parse()?, Some((&trust, now)), &Default::default(), |_, outcome| {
    ///     sound += u32::from(outcome.is_ok());
    /// })?;
    /// assert_eq!(sound, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn verify(
        &self,
        prefix: &Name,
        trust: Option<(&Trust, Timestamp)>,
        progress: &Progress,
        mut report: impl FnMut(&PublicationName, Result<(), Error>),
    ) -> Result<(), Error> {
        let (items, certificates) = Index::consult(&self.layout, |index| {
            Ok((
                index.under(Kind::Version, prefix)?,
                index.under(Kind::Certificate, &Name::root())?,
            ))
        })?;
        let remembered = trust.map(|(trust, _)| self.with_remembered(trust, &[])).transpose()?;
        let trust = remembered.as_ref().zip(trust.map(|(_, at)| at));
        let check = Check {
            repository: self,
            layout: &self.layout,
            certificates: &certificates,
            trust,
            progress,
        };
        for item in &items {
            let name = PublicationName::new(item.key.name.clone(), item.key.number)
                .map_err(|_| RepositoryError::DamagedIndex { path: self.layout.index() })?;
            let outcome = check.version(item);
            // One that was removed meanwhile is no concern of ours.
            let listed = || Index::consult(&self.layout, |index| index.get(&item.key));
            if outcome.is_ok() || listed()?.as_ref() == Some(item) {
                report(&name, outcome);
            }
        }
        Ok(())
    }

    /// Builds a new index from the files of the versions.
    ///
    /// It mends a repository whose index is lost or damaged. What it cannot account for is listed in
    /// the file `set-aside`, and is not pruned while that file exists.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// std::fs::remove_file(repository.path().join("index"))?;
    /// assert_eq!(Repository::reindex(repository.path())?.versions.len(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn reindex(path: &std::path::Path) -> Result<Reindexed, Error> {
        let repository = Self::at(Layout::new(path))?;
        let layout = repository.layout.clone();
        match Index::read(&layout) {
            Ok(_) | Err(Error::Repository(RepositoryError::DamagedIndex { .. })) => {}
            Err(error) => return Err(error),
        }
        let lock = layout.lock()?;
        let mut changes = Changes::new();
        let mut damaged = Vec::new();
        for id in layout.ids(Area::Versions)? {
            let version = Version::read(&layout, &id)?.filter(|it| it.check_whole().is_ok());
            let Some(version) = version else {
                damaged.push(id);
                continue;
            };
            for item in version.head.chain.iter().map(certificate_item).chain([version.item()]) {
                changes.insert(item.key.clone(), Some(item));
            }
        }
        let items = changes.values().flatten().filter(|item| item.key.kind == Kind::Version);
        let items: Vec<_> = items.cloned().collect();

        // A damaged version may need any object, and a lost one any that the others do not.
        let known = Record::SetAside.read(&layout)?;
        damaged.retain(|id| !known.contains(&Area::Versions.file(id)));
        let mut objects = layout.ids(Area::Objects)?;
        if damaged.is_empty() {
            let needed = repository.objects_of(&items)?;
            objects.retain(|id| !needed.contains(id));
        }
        let files = damaged.iter().map(|id| Area::Versions.file(id));
        let files: Vec<_> = files.chain(objects.iter().map(|id| Area::Objects.file(id))).collect();
        let set_aside = files.len();
        Record::SetAside.extend(&layout, &lock, files)?;
        Index::empty(&layout).change(&lock, changes)?;
        let damaged = damaged.iter().map(|id| layout.path(Area::Versions, id)).collect();
        Ok(Reindexed { versions: names_of(&items), damaged, set_aside })
    }
}

struct Check<'a> {
    repository: &'a Repository,
    layout: &'a Layout,
    /// Those that the index lists, in its order.
    certificates: &'a [Item],
    trust: Option<(&'a Trust, Timestamp)>,
    progress: &'a Progress,
}

impl Check<'_> {
    fn version(&self, item: &Item) -> Result<(), Error> {
        let version = Version::of(self.layout, item)?;
        let seal = version.seal()?;
        version.check_whole()?;
        let bad_index = || RepositoryError::DamagedIndex { path: self.layout.index() }.into();
        if version.item() != *item {
            return Err(bad_index());
        }
        for certificate in version.head.chain.iter().map(certificate_item) {
            let path = self.layout.path(Area::Objects, &certificate.id);
            if hash_of(&path) != Some(certificate.id) {
                return Err(version.damaged(path));
            }
            let listed = self.certificates.binary_search_by(|it| it.key.cmp(&certificate.key));
            if !listed.is_ok_and(|position| self.certificates[position] == certificate) {
                return Err(bad_index());
            }
        }
        let content = self.content(&version, &seal)?;
        version.check_derived(&seal, &*content)?;
        if let Some((trust, at)) = self.trust {
            let manifest = Index::consult(self.layout, |index| {
                Judge::new(self.repository, index, trust, at).standing(&version.head).into_result()
            })?;
            seal.verify_signatures(&manifest, &*content, self.progress)?;
        }
        Ok(())
    }

    /// The content of `version`, once it is known to match `seal`, and each object its name.
    fn content(&self, version: &Version, seal: &Seal) -> Result<Box<dyn Source>, Error> {
        let Some(object) = version.object() else {
            let content = version.directory(seal)?;
            self.directory(version, seal, &content)?;
            return Ok(Box::new(content));
        };
        let manifest = &version.head.manifest;
        let file = version.file(&object)?;
        let damage = seal.compare_segments(manifest, &file, file.len()?, self.progress)?;
        // A root that is no BLAKE3 hash says nothing of the object's name.
        let is_named_rightly = object == *manifest.root() || hash_of(file.path()) == Some(object);
        if !damage.ranges.is_empty() || !is_named_rightly {
            return Err(version.damaged(file.path().into()));
        }
        Ok(Box::new(file))
    }

    fn directory(
        &self,
        version: &Version,
        seal: &Seal,
        content: &DirectoryContent,
    ) -> Result<(), Error> {
        let manifest = &version.head.manifest;
        let segmentation = manifest.segmentation();
        let matches = |block: &Block| {
            let mut leaves = block.segments.clone().zip(block.leaves(segmentation));
            Ok(leaves.all(|(index, leaf)| leaf == seal.leaf(manifest, index)))
        };
        let mut matches_tree = true;
        let take = |is_match| matches_tree &= is_match;
        let check = |position, found| {
            let entry = content.listing().entry(position);
            let path = content.path_of(&entry);
            let has_size = || path.metadata().is_ok_and(|it| it.len() == entry.size());
            let is_intact = entry.size() == 0 || entry.hash() == Some(&found) && has_size();
            if is_intact { Ok(()) } else { Err(version.damaged(path)) }
        };
        hash_files(content, segmentation, self.progress, matches, take, check)?;
        if matches_tree { Ok(()) } else { Err(version.damaged(version.path())) }
    }
}
