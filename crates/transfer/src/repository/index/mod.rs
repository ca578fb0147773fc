//! The index: a B+ tree of all versions and certificates, of which only the root is ever replaced.
//!
//! So any change appears in one rename and writes a few nodes, and a reader needs no lock.

mod change;

use std::ops::ControlFlow;

pub(super) use change::Changes;
use ndnseal_format::frame::Magic;
pub(super) use ndnseal_format::index::{Item, Key, Kind};
use ndnseal_format::index::{Node, Root};
use ndnseal_packet::Name;
use ndnseal_security::{Hash, PublicationName};

use super::RepositoryError;
use super::layout::{Area, Layout};
use crate::Error;

/// Replaced nodes that are kept for readers of an older root, such as a web cache may hold.
const MAX_RETIRED: usize = 64;

/// The index as it was at one moment.
#[derive(Debug)]
pub(super) struct Index {
    layout: Layout,
    root: Node,
    /// Oldest first.
    retired: Vec<Hash>,
    checksum: Hash,
}

impl Index {
    pub(super) fn empty(layout: &Layout) -> Self {
        Self {
            layout: layout.clone(),
            root: Node::default(),
            retired: Vec::new(),
            checksum: Hash::default(),
        }
    }

    pub(super) fn read(layout: &Layout) -> Result<Self, Error> {
        let path = layout.index();
        if layout.may_be_vacant && !path.exists() && layout.is_vacant().unwrap_or(false) {
            return Ok(Self::empty(layout));
        }
        let wire = layout.read_index()?;
        let error = match Root::decode(&wire) {
            Ok((Root { node, retired }, checksum)) => {
                return Ok(Self { layout: layout.clone(), root: node, retired, checksum });
            }
            Err(ndnseal_format::Error::LaterFormat(format)) => {
                RepositoryError::LaterFormat { path, format }
            }
            Err(_) if Magic::INDEX.starts(&wire) || layout.has_versions() => {
                RepositoryError::DamagedIndex { path }
            }
            Err(_) => RepositoryError::NotARepository { path: layout.root().into() },
        };
        Err(error.into())
    }

    /// Runs `read` on the index. If that fails while a writer changes things, it is run again.
    pub(super) fn consult<T>(
        layout: &Layout,
        mut read: impl FnMut(&Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut index = Self::read(layout)?;
        loop {
            let error = match read(&index) {
                Ok(found) => return Ok(found),
                Err(error) => error,
            };
            let now = Self::read(layout)?;
            if now.checksum == index.checksum {
                return Err(error);
            }
            index = now;
        }
    }

    /// Differs whenever what the index holds does.
    pub(super) fn checksum(&self) -> Hash {
        self.checksum
    }

    pub(super) fn get(&self, key: &Key) -> Result<Option<Item>, Error> {
        Ok(self.floor(&self.root, key)?.filter(|item| item.key == *key))
    }

    /// The version that `name` ends in, or else the highest version of `name`.
    pub(super) fn find(&self, name: &Name) -> Result<Option<Item>, Error> {
        match PublicationName::parse(name) {
            Some(name) if name.checkpoint().is_some() => Ok(None),
            Some(name) => self.get(&Key::version(&name)),
            None => {
                let last = Key { number: u64::MAX, ..Key::first(Kind::Version, name) };
                Ok(self.floor(&self.root, &last)?.filter(|item| item.key.name == *name))
            }
        }
    }

    /// All items of `kind` under `prefix`, in order.
    pub(super) fn under(&self, kind: Kind, prefix: &Name) -> Result<Vec<Item>, Error> {
        let mut items = Vec::new();
        self.scan(prefix, &Key::first(kind, prefix), &mut |item| {
            items.push(item.clone());
            ControlFlow::Continue(())
        })?;
        Ok(items)
    }

    /// The versions of `name` itself, from the lowest.
    pub(super) fn versions_of(&self, name: &Name) -> Result<Vec<Item>, Error> {
        let mut items = Vec::new();
        self.scan(name, &Key::first(Kind::Version, name), &mut |item| {
            if item.key.name != *name {
                return ControlFlow::Break(());
            }
            items.push(item.clone());
            ControlFlow::Continue(())
        })?;
        Ok(items)
    }

    /// Hands `take` the items under `prefix` that are of the kind of `start`, from there on.
    pub(super) fn scan(
        &self,
        prefix: &Name,
        start: &Key,
        take: &mut dyn FnMut(&Item) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let mut within = |item: &Item| {
            if item.key.kind != start.kind || !item.key.name.starts_with(prefix) {
                return ControlFlow::Break(());
            }
            take(item)
        };
        self.walk(&self.root, start, None, &mut within).map(drop)
    }

    /// The nodes that must not be deleted.
    pub(super) fn nodes(&self) -> Result<Vec<Hash>, Error> {
        let mut ids = self.retired.clone();
        let mut branches = vec![self.root.clone()];
        while let Some(node) = branches.pop().filter(|node| node.height > 0) {
            for item in &node.items {
                ids.push(item.id);
                if node.height > 1 {
                    branches.push(self.child(&node, item)?);
                }
            }
        }
        Ok(ids)
    }

    /// The last item under `node` whose key is at most `key`.
    fn floor(&self, node: &Node, key: &Key) -> Result<Option<Item>, Error> {
        match node.floor(key).map(|position| &node.items[position]) {
            Some(item) if node.height > 0 => self.floor(&self.child(node, item)?, key),
            found => Ok(found.cloned()),
        }
    }

    /// All keys of `node` must be below `end`. Without that, a small index could list an item endlessly.
    fn walk(
        &self,
        node: &Node,
        start: &Key,
        end: Option<&Key>,
        take: &mut dyn FnMut(&Item) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Error> {
        if node.items.last().zip(end).is_some_and(|(last, end)| last.key >= *end) {
            return Err(RepositoryError::DamagedIndex { path: self.layout.index() }.into());
        }
        if node.height == 0 {
            return Ok(node.items.iter().skip_while(|item| item.key < *start).try_for_each(take));
        }
        for position in node.floor(start).unwrap_or(0)..node.items.len() {
            let child = self.child(node, &node.items[position])?;
            let end = node.items.get(position + 1).map(|next| &next.key).or(end);
            if self.walk(&child, start, end, take)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn child(&self, parent: &Node, item: &Item) -> Result<Node, Error> {
        let path = self.layout.path(Area::Nodes, &item.id);
        let wire = self.layout.read_small(Area::Nodes, &item.id)?;
        let fits = |node: &Node| {
            let first = node.items.first().map(|first| &first.key);
            node.height + 1 == parent.height && first == Some(&item.key)
        };
        let node = wire.as_ref().and_then(Node::decode).filter(fits);
        node.ok_or_else(|| RepositoryError::DamagedIndex { path }.into())
    }
}

#[cfg(test)]
mod tests;
