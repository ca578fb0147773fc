//! Which version of each name a freshness statement may call current.

use ndnseal_format::index::{Item, Kind};
use ndnseal_packet::Name;
use ndnseal_security::{Manifest, PublicationName, Releases, Statement};
use rayon::prelude::*;

use super::view::names_of;
use super::{Judge, RepositoryError, Result, Standing};

/// What a freshness statement can say about the names under one identity.
#[derive(Debug, Default)]
pub struct CurrentVersions {
    /// Of each name, the highest version that is not revoked, if a trusted key has signed it.
    pub manifests: Vec<Manifest>,
    /// Highest versions that are damaged, or that an untrusted key has signed above a trusted
    /// version. No lower version of their names is current.
    pub omitted: Vec<(PublicationName, RepositoryError)>,
}

/// A name's current manifest, or the version that keeps it from having one.
type CurrentOrBlocker<'a> = Result<Manifest, (&'a Item, RepositoryError)>;

impl Judge<'_> {
    /// The current versions under `identity`.
    pub fn current(&self, identity: &Name) -> Result<CurrentVersions> {
        let mut items = self.view.under(Kind::Version, identity)?;
        // Naming the release statements shows that a tag is current too.
        items.retain(|item| {
            !Statement::is_name(&item.key.name) || Releases::is_name(&item.key.name)
        });
        let names = items.par_chunk_by(|a, b| a.key.name == b.key.name);
        let mut current = CurrentVersions::default();
        for verdict in names.filter_map(|versions| self.current_of(versions)).collect::<Vec<_>>() {
            match verdict {
                Ok(manifest) => current.manifests.push(manifest),
                Err((item, cause)) => {
                    current.omitted.extend(names_of([item]).pop().zip(Some(cause)))
                }
            }
        }
        Ok(current)
    }

    /// `versions` are those of one name, from the lowest. `None` if no trusted key has signed any.
    fn current_of<'a>(&self, versions: &'a [Item]) -> Option<CurrentOrBlocker<'a>> {
        let mut untrusted = None;
        for item in versions.iter().rev() {
            let head = match self.view.version(item) {
                Ok(version) => version.file.head,
                Err(cause) => return Some(Err((item, cause))),
            };
            match self.standing(&head) {
                // Consumers of one that has expired are then told so, and get no older one.
                Standing::Accepted(_) | Standing::OutOfDate(_) => {
                    return Some(untrusted.map_or(Ok(head.manifest), Err));
                }
                Standing::Untrusted(cause) => untrusted = untrusted.or(Some((item, cause.into()))),
                Standing::Revoked(_) => {}
                Standing::Unreadable(cause) => return Some(Err((item, cause))),
            }
        }
        if let Some((item, cause)) = untrusted {
            tracing::warn!("{} is not attested: {cause}", item.key.versioned());
        }
        None
    }
}
