//! What a repository refuses to take: a version that consumers would not get.

use std::collections::HashSet;

use ndnseal_format::index::Key;
use ndnseal_format::seal::Head;
use ndnseal_packet::Name;
use ndnseal_security::{Releases, RevocationList, Statement, Trust};

use super::standing::{anchor_of, leads_to};
use super::{Judge, RepositoryError, Result, Standing, View, now};

/// What may be added although consumers would not get it, or gain nothing by it. By default, nothing.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Allowances {
    /// A version below the highest of its name.
    pub older: bool,
    /// A version that has expired, or whose certificate has.
    pub expired: bool,
    /// A version whose chain ends at another key than that of the highest version of its name.
    pub new_anchor: bool,
    /// A new version that is identical to the newest of its name.
    pub identical: bool,
    /// The withdrawal of a version that is not stored and was not pruned.
    pub missing: bool,
}

/// Versions that are to be added together, and the terms on which they may be.
#[derive(Debug)]
pub struct Admission {
    /// Their heads.
    pub heads: Vec<Head>,
    /// The revocation lists and release statements among them.
    pub statements: Vec<Statement>,
    /// Has no anchors, and the lists that are known beside the repository's.
    pub known: Trust,
    /// What is not to be refused.
    pub allowances: Allowances,
}

impl Admission {
    /// Refuses the first of the new versions that consumers of `view` would not get.
    pub fn check(&self, view: &View) -> Result<()> {
        let (lists, releases) =
            (self.of_kind(RevocationList::is_name)?, self.of_kind(Releases::is_name)?);
        let trust = self.known.with_all_lists(&lists);
        let judge = Judge::new(view, &trust, now());
        for head in &self.heads {
            // Adding a stored version again only mends its files.
            if view.get(&Key::version(head.manifest.name()))?.is_none() {
                self.check_standing(&judge, head)?;
                self.check_succession(&judge, head)?;
            }
        }
        lists.iter().try_for_each(|list| check_omits_nothing(view, list))?;
        releases.iter().try_for_each(|statement| check_continues(&judge, statement))
    }

    fn of_kind<T>(&self, is_name: fn(&Name) -> bool) -> Result<Vec<T>>
    where
        T: TryFrom<Statement, Error = ndnseal_security::Error>,
    {
        let named = self.statements.iter().filter(|it| is_name(it.name().prefix()));
        named.map(|statement| Ok(statement.clone().try_into()?)).collect()
    }

    fn check_standing(&self, judge: &Judge, head: &Head) -> Result<()> {
        let name = head.manifest.name().as_name().clone();
        match judge.standing(head) {
            Standing::OutOfDate(_) if self.allowances.expired => Ok(()),
            Standing::OutOfDate(cause) => Err(RepositoryError::OutOfDate { name, cause }),
            standing => standing.into_result().map(drop),
        }
    }

    fn check_succession(&self, judge: &Judge, head: &Head) -> Result<()> {
        let name = head.manifest.name();
        let (highest, chain) = match judge.highest(name.prefix()) {
            // A release statement is compared with the chain of the publication that it is about.
            _ if Releases::is_name(name.prefix()) => {
                let subject = name.prefix().prefix(name.prefix().len() - 1);
                let highest = judge.highest(&subject).ok().flatten();
                (0, highest.map(|it| it.file.head.chain).unwrap_or_default())
            }
            Ok(None) => return Ok(()),
            Ok(Some(highest)) => {
                (highest.head().manifest.name().version(), highest.file.head.chain)
            }
            // A new version is the way to mend a name whose highest is damaged.
            Err(_) => (judge.view.find(name.prefix())?.map_or(0, |it| it.key.number), Vec::new()),
        };
        let is_under = |chain, other| anchor_of(other).is_none_or(|key| leads_to(chain, &key));
        let is_related = is_under(&head.chain, &chain) || is_under(&chain, &head.chain);
        let is_older = name.version() < highest;
        let name = name.as_name().clone();
        if is_older && !self.allowances.older {
            return Err(RepositoryError::Older { name, highest });
        }
        if let Some(anchor) = anchor_of(&chain)
            && !is_related
            && !self.allowances.new_anchor
        {
            return Err(RepositoryError::NewAnchor { name, anchor });
        }
        Ok(())
    }
}

/// Consumers fetch only the newest version of a list, so that must repeat every revocation.
fn check_omits_nothing(view: &View, list: &RevocationList) -> Result<()> {
    let name = list.name();
    if view.get(&Key::version(name))?.is_some() {
        return Ok(());
    }
    let stored = view.with_lists(&Trust::new([]), [list.issuer().identity().clone()])?;
    let listed: HashSet<_> = list.keys().map(|key| key.digest).collect();
    let own = stored.trust.lists().iter().filter(|it| it.name().prefix() == name.prefix());
    let earlier = own.filter(|it| it.name().version() < name.version());
    match earlier.flat_map(RevocationList::keys).find(|key| !listed.contains(key.digest)) {
        Some(key) => {
            let (list, key) = (name.as_name().clone(), key.name.clone());
            Err(RepositoryError::ListOmits { list, key })
        }
        None => Ok(()),
    }
}

/// Consumers fetch only the newest release statement, so that must say all that the stored ones do.
/// A version that it tags must still be stored.
fn check_continues(judge: &Judge, statement: &Releases) -> Result<()> {
    let (name, subject, state) = (statement.name(), statement.subject(), statement.state());
    if judge.view.get(&Key::version(name))?.is_some() {
        return Ok(());
    }
    let stored = judge.releases(&subject)?;
    if !state.includes(&stored) {
        return Err(RepositoryError::ReleasesOmit { name: name.as_name().clone() });
    }
    let moved = state.tags().filter(|(tag, _)| state.last_set(tag) != stored.last_set(tag));
    for name in moved.map(|(_, version)| subject.with_version(version)) {
        judge.view.find(&name)?.ok_or(RepositoryError::NotStored { name })?;
    }
    Ok(())
}
