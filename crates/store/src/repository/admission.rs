//! What a repository refuses to take: a version that consumers would not get.

use std::collections::HashSet;

use ndnseal_format::index::Key;
use ndnseal_format::seal::Head;
use ndnseal_security::{RevocationList, Trust};

use super::standing::{anchor_of, leads_to};
use super::{Judge, RepositoryError, Result, Standing, View, now};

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

/// Versions that are to be added together, and the terms on which they may be.
#[derive(Debug)]
pub struct Admission {
    /// Their heads.
    pub heads: Vec<Head>,
    /// The revocation lists among them.
    pub lists: Vec<RevocationList>,
    /// Has no anchors, and the lists that are known beside the repository's.
    pub known: Trust,
    /// What is not to be refused.
    pub allowances: Allowances,
}

impl Admission {
    /// Refuses the first of the new versions that consumers of `view` would not get.
    pub fn check(&self, view: &View) -> Result<()> {
        let trust = self.known.with_all_lists(&self.lists);
        let judge = Judge::new(view, &trust, now());
        for head in &self.heads {
            // Adding a stored version again only mends its files.
            if view.get(&Key::version(head.manifest.name()))?.is_none() {
                self.check_standing(&judge, head)?;
                self.check_succession(&judge, head)?;
            }
        }
        self.lists.iter().try_for_each(|list| check_omits_nothing(view, list))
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
