//! What a change in a repository means for its server. This blocks.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use ndnseal_format::index::Kind;
use ndnseal_packet::{Bytes, Name};
use ndnseal_proto::responder::{Catalog, Cover, VersionKey, catalog_routes};
use ndnseal_security::Manifest;

use crate::{Error, Repository};

/// What one look at a repository has found.
#[derive(Debug)]
pub(super) struct Survey {
    /// What it holds now, if that has changed.
    pub(super) summary: Result<Option<RepositorySummary>, Error>,
    /// The open versions that must be closed.
    pub(super) gone: Vec<Manifest>,
}

/// A repository at one moment.
#[derive(Debug, Default)]
pub(super) struct RepositorySummary {
    /// The bytes of its index file.
    pub(super) index: Bytes,
    /// The versions that have come since the survey before, if that is known.
    pub(super) added: Option<Vec<VersionKey>>,
    /// The prefixes that Interests for it come under.
    pub(super) routes: BTreeSet<Name>,
    pub(super) names: usize,
    pub(super) versions: usize,
}

impl RepositorySummary {
    /// Whether `repository` holds anything else than when its index file was `earlier`.
    pub(super) fn has_changed(repository: &Repository, earlier: &Bytes) -> Result<bool, Error> {
        repository.stored.read(|view| Ok(view.wire() != earlier))
    }

    /// If the server `takes_all_names`, the one route is `/`.
    pub(super) fn take(
        repository: &Repository,
        takes_all_names: bool,
        earlier: Bytes,
    ) -> Result<Self, Error> {
        let mut survey = repository.stored.read(|view| {
            let added = view.added_since(earlier.clone());
            Ok::<_, Error>(Self { index: view.wire(), added, ..Self::default() })
        })?;
        let mut names = Cover::default();
        let mut last = Name::root();
        repository.scan((Name::root(), 0), &mut |name, _| {
            survey.versions += 1;
            if *name != last {
                survey.names += 1;
                names.add(name);
                last = name.clone();
            }
            ControlFlow::Continue(())
        })?;
        survey.routes =
            if takes_all_names { [Name::root()].into() } else { routes(repository, names)? };
        Ok(survey)
    }
}

/// Those of the `open` versions that `repository` no longer has, or now revokes or withdraws.
pub(super) fn gone(repository: &Repository, mut open: Vec<Manifest>) -> Vec<Manifest> {
    let stored = &repository.stored;
    open.retain(|manifest| {
        let head = stored.servable(manifest.name()).ok().flatten().map(|it| it.file.head);
        let same = head.filter(|head| head.manifest.packet() == manifest.packet());
        same.is_none_or(|head| stored.check_servable(&head).is_err())
    });
    open
}

/// The routes for `names`, for the catalogues above them, and for the keys of all certificates.
fn routes(repository: &Repository, names: Cover) -> Result<BTreeSet<Name>, Error> {
    let mut keys = Cover::default();
    for item in repository.stored.read(|view| view.under(Kind::Certificate, &Name::root()))? {
        // A certificate's name is its key's, its issuer and its version.
        keys.add(&item.key.name.prefix(item.key.name.len().saturating_sub(2)));
    }
    let mut catalogs = Cover::default();
    for route in names.prefixes().flat_map(catalog_routes) {
        catalogs.add(&route);
    }
    Ok([names, keys, catalogs].iter().flat_map(Cover::prefixes).cloned().collect())
}
