//! What a change in a library means for its server. This blocks.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use ndnseal_packet::Name;
use ndnseal_security::{Hash, Manifest};

use super::Library;
use crate::Error;
use crate::publish::producer::routes::catalog_routes;

/// Registering takes a round trip and a place in the forwarder's table for each.
const MAX_PREFIXES: usize = 256;

/// A library at one moment.
#[derive(Debug, Default)]
pub(super) struct Survey {
    pub(super) state: Hash,
    /// The prefixes that Interests for it come under.
    pub(super) routes: BTreeSet<Name>,
    /// The open versions that it no longer has.
    pub(super) gone: Vec<Manifest>,
    pub(super) names: usize,
    pub(super) versions: usize,
}

/// Prefixes of few components that cover many names.
struct Cover {
    prefixes: BTreeSet<Name>,
    depth: usize,
}

impl Survey {
    /// `None` if the library is still in the `known` state.
    pub(super) fn take(
        library: &dyn Library,
        known: Option<Hash>,
        open: Vec<Manifest>,
    ) -> Result<Option<Self>, Error> {
        let state = library.state()?;
        if known == Some(state) {
            return Ok(None);
        }
        let mut survey = Self { state, ..Self::default() };
        let mut names = Cover::default();
        let mut last = Name::root();
        library.versions((&Name::root(), 0), &mut |name, _| {
            survey.versions += 1;
            if *name != last {
                survey.names += 1;
                names.add(name);
                last = name.clone();
            }
            ControlFlow::Continue(())
        })?;
        let mut keys = Cover::default();
        for key in library.keys()? {
            keys.add(&key);
        }
        let mut catalogs = Cover::default();
        for route in names.prefixes.iter().flat_map(catalog_routes) {
            catalogs.add(&route);
        }
        survey.routes = [names, keys, catalogs].into_iter().flat_map(|it| it.prefixes).collect();

        for manifest in open {
            let head = library.head(manifest.name().as_name()).ok().flatten();
            if head.is_none_or(|head| head.manifest.packet() != manifest.packet()) {
                survey.gone.push(manifest);
            }
        }
        Ok(Some(survey))
    }
}

impl Default for Cover {
    fn default() -> Self {
        Self { prefixes: BTreeSet::new(), depth: usize::MAX }
    }
}

impl Cover {
    fn add(&mut self, name: &Name) {
        let prefix = name.prefix(self.depth);
        if !self.prefixes.contains(&prefix) {
            self.prefixes.insert(prefix.detached());
        }
        while self.prefixes.len() > MAX_PREFIXES {
            self.depth = self.prefixes.iter().map(Name::len).max().unwrap_or(1) - 1;
            self.prefixes = self.prefixes.iter().map(|prefix| prefix.prefix(self.depth)).collect();
        }
    }
}
