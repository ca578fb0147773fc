//! What a repository refuses to take: a version that consumers would not get.

use std::collections::HashSet;

use ndnseal_security::{Certificate, RevocationList, Statement, Trust};

use super::index::{Index, Key};
use super::standing::{Judge, Standing, anchor_of, leads_to};
use super::version::Version;
use super::{Repository, RepositoryError};
use crate::seal::Head;
use crate::{Error, Memory, Publication};

/// What may be added although consumers would not get it. By default, nothing.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Allowances {
    /// A version below the highest of its name.
    pub older: bool,
    /// A version that has expired, or whose certificate has.
    pub expired: bool,
    /// A version whose chain ends at another key than that of the highest version of its name.
    pub new_anchor: bool,
}

/// Versions that are to be added together.
#[derive(Debug, Default)]
pub(super) struct Admission {
    heads: Vec<Head>,
    /// The revocation lists among them.
    lists: Vec<RevocationList>,
    /// The certificates of them all, each once.
    certificates: Vec<Certificate>,
}

impl Admission {
    pub(super) fn push(&mut self, publication: &Publication) -> Result<(), Error> {
        let head = publication.seal().head();
        let manifest = &head.manifest;
        if manifest.checkpoint().is_some() {
            return Err(RepositoryError::Stream { name: manifest.name().as_name().clone() }.into());
        }
        if RevocationList::is_name(manifest.name().prefix()) {
            Statement::check_manifest(manifest)?;
            let content = publication.content().read_shared(0..manifest.segmentation().length())?;
            let statement = Statement::new(manifest.clone(), head.chain.clone(), content)?;
            self.lists.push(statement.try_into()?);
        }
        for certificate in &head.chain {
            if !self.certificates.contains(certificate) {
                self.certificates.push(certificate.clone());
            }
        }
        self.heads.push(head);
        Ok(())
    }
}

impl Repository {
    /// Refuses the first of the new versions that consumers of `index` would not get.
    pub(super) fn admit(&self, index: &Index, admission: &Admission) -> Result<(), Error> {
        let known = Memory::of_user().with_lists(&Trust::new([]), &admission.certificates);
        let trust = known.with_all_lists(&admission.lists);
        let judge = Judge::new(self, index, &trust, crate::now());
        for head in &admission.heads {
            // Adding a stored version again only mends its files.
            if index.get(&Key::version(head.manifest.name()))?.is_none() {
                self.check_standing(&judge, head)?;
                self.check_succession(index, &judge, head)?;
            }
        }
        admission.lists.iter().try_for_each(|list| self.check_omits_nothing(index, list))
    }

    fn check_standing(&self, judge: &Judge, head: &Head) -> Result<(), Error> {
        let name = head.manifest.name().as_name().clone();
        match judge.standing(head) {
            Standing::OutOfDate(_) if self.allowances.expired => Ok(()),
            Standing::OutOfDate(cause) => {
                Err(RepositoryError::OutOfDate { name, cause: cause.into() }.into())
            }
            standing => standing.into_result().map(drop),
        }
    }

    fn check_succession(&self, index: &Index, judge: &Judge, head: &Head) -> Result<(), Error> {
        let name = head.manifest.name();
        let (highest, chain) = match judge.highest(name.prefix()) {
            Ok(None) => return Ok(()),
            Ok(Some(Version { head, .. })) => (head.manifest.name().version(), head.chain),
            // A new version is the way to mend a name whose highest is damaged.
            Err(_) => (index.find(name.prefix())?.map_or(0, |it| it.key.number), Vec::new()),
        };
        let is_under = |chain, other| anchor_of(other).is_none_or(|key| leads_to(chain, &key));
        let is_related = is_under(&head.chain, &chain) || is_under(&chain, &head.chain);
        let is_older = name.version() < highest;
        let name = name.as_name().clone();
        if is_older && !self.allowances.older {
            return Err(RepositoryError::Older { name, highest }.into());
        }
        if let Some(anchor) = anchor_of(&chain)
            && !is_related
            && !self.allowances.new_anchor
        {
            return Err(RepositoryError::NewAnchor { name, anchor }.into());
        }
        Ok(())
    }

    /// Consumers fetch only the newest version of a list, so that must repeat every revocation.
    fn check_omits_nothing(&self, index: &Index, list: &RevocationList) -> Result<(), Error> {
        let name = list.name();
        if index.get(&Key::version(name))?.is_some() {
            return Ok(());
        }
        let stored = self.with_lists(index, &Trust::new([]), [list.issuer().identity().clone()])?;
        let listed: HashSet<_> = list.keys().map(|key| key.digest).collect();
        let own = stored.trust.lists().iter().filter(|it| it.name().prefix() == name.prefix());
        let earlier = own.filter(|it| it.name().version() < name.version());
        match earlier.flat_map(RevocationList::keys).find(|key| !listed.contains(key.digest)) {
            Some(key) => {
                let (list, key) = (name.as_name().clone(), key.name.clone());
                Err(RepositoryError::ListOmits { list, key }.into())
            }
            None => Ok(()),
        }
    }
}
