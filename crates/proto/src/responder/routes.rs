//! The prefixes that a producer asks its forwarder for.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use ndnseal_format::catalog::Query;
use ndnseal_packet::Name;

/// Forwarders bound their tables: the smallest of ours holds about 3,700 routes. Past this many,
/// names share the prefix that they have in common.
const MAX_EXACT: usize = 2048;
/// The most prefixes in a [`Cover`]. Each takes a round trip and a place in the forwarder's table.
const MAX_COVER: usize = 256;
/// A name may have hundreds of components, and must not take a route for each.
const MAX_CATALOG_DEPTH: usize = 16;

/// Routes, and which of them serves each name. It says what to register, and registers nothing.
#[derive(Debug, Default)]
pub struct Routes {
    /// Each route, with the number of names that rely on it.
    routes: BTreeMap<Name, usize>,
    names: BTreeMap<Name, Reliance>,
}

#[derive(Debug)]
struct Reliance {
    route: Name,
    users: usize,
}

impl Routes {
    /// Adds a user of `name`, and returns the route to register if that takes a new one.
    pub fn add(&mut self, name: &Name) -> Option<Name> {
        if let Some(reliance) = self.names.get_mut(name) {
            reliance.users += 1;
            return None;
        }
        let route = self.route_for(name);
        self.names.insert(name.clone(), Reliance { route: route.clone(), users: 1 });
        let names = self.routes.entry(route.clone()).or_default();
        *names += 1;
        (*names == 1).then_some(route)
    }

    /// Removes a user of `name`, and returns the route to unregister if nothing needs it now.
    pub fn remove(&mut self, name: &Name) -> Option<Name> {
        let reliance = self.names.get_mut(name)?;
        reliance.users -= 1;
        if reliance.users > 0 {
            return None;
        }
        let route = self.names.remove(name)?.route;
        let Entry::Occupied(mut names) = self.routes.entry(route) else { return None };
        *names.get_mut() -= 1;
        (*names.get() == 0).then(|| names.remove_entry().0)
    }

    fn route_for(&self, name: &Name) -> Name {
        if self.routes.len() < MAX_EXACT {
            return name.clone();
        }
        let prefixes = || (1..=name.len()).rev().map(|depth| name.prefix(depth));
        let leads_to_a_route = |prefix: &Name| {
            self.routes.range(prefix..).next().is_some_and(|(next, _)| next.starts_with(prefix))
        };
        let existing = prefixes().find(|prefix| self.routes.contains_key(prefix));
        let shared = existing.or_else(|| prefixes().find(leads_to_a_route));
        shared.unwrap_or_else(|| name.clone())
    }
}

/// A few prefixes that cover more names than memory holds. Unlike [`Routes`], it forgets the names.
#[derive(Debug)]
pub struct Cover {
    prefixes: BTreeSet<Name>,
    depth: usize,
}

impl Default for Cover {
    fn default() -> Self {
        Self { prefixes: BTreeSet::new(), depth: usize::MAX }
    }
}

impl Cover {
    /// Covers `name`, by shortening all prefixes if they would be too many.
    pub fn add(&mut self, name: &Name) {
        let prefix = name.prefix(self.depth);
        if !self.prefixes.contains(&prefix) {
            self.prefixes.insert(prefix.detached());
        }
        while self.prefixes.len() > MAX_COVER {
            self.depth = self.prefixes.iter().map(Name::len).max().unwrap_or(1) - 1;
            self.prefixes = self.prefixes.iter().map(|prefix| prefix.prefix(self.depth)).collect();
        }
    }

    /// The prefixes, in order.
    pub fn prefixes(&self) -> impl Iterator<Item = &Name> {
        self.prefixes.iter()
    }
}

/// The names under which the catalogues that list `name` are asked for, but for its own.
pub fn catalog_routes(name: &Name) -> impl Iterator<Item = Name> {
    (0..name.len().min(MAX_CATALOG_DEPTH)).map(|depth| Query::route(&name.prefix(depth)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_has_a_route_for_as_long_as_it_is_used_and_routes_stay_few() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut names: Vec<Name> =
            (0..6000).map(|n| format!("/lab/{}/file", n % 5000).parse().unwrap()).collect();
        let mut routes = Routes::default();
        let mut registered = BTreeSet::new();
        for name in &names {
            registered.extend(routes.add(name));
        }
        assert_eq!(registered.len(), MAX_EXACT + 1);

        random.shuffle(&mut names);
        for name in &names {
            assert!((1..=3).any(|depth| registered.contains(&name.prefix(depth))), "{name}");
            if let Some(route) = routes.remove(name) {
                assert!(registered.remove(&route));
            }
        }
        assert!(registered.is_empty());
    }
}
