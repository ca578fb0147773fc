//! Changing the index: new nodes beside the old ones, and then a new root.

use std::collections::BTreeMap;
use std::time::Duration;

use ndnseal_format::index::{Item, Key, Node, Root};
use ndnseal_security::Hash;
use pollster::block_on;

use super::{Repository, RepositoryError, Result, View};
use crate::layout::{Area, INDEX, random};
use crate::store::{Condition, StoreError};

/// Replaced nodes that are kept for readers of an older root, such as a web cache may hold.
const MAX_RETIRED: usize = 64;
/// A race on a local disk is over in a millisecond, and one on a bucket in some hundreds.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(500);
/// Lost races in a row, which take some four minutes, before a writer gives up.
const MAX_CONFLICTS: usize = 1000;

/// What each key is to stand for. `None` removes it.
pub(super) type IndexChanges = BTreeMap<Key, Option<Item>>;

struct Rewrite<'a> {
    view: &'a View<'a>,
    retired: Vec<Hash>,
    written: Vec<Hash>,
}

impl Repository {
    /// Runs `change`, which ends by [rewriting](View::rewrite) the index that it is given, until
    /// no other writer comes between.
    pub(super) fn update<T>(&self, mut change: impl FnMut(&View) -> Result<T>) -> Result<T> {
        until_no_conflict(|| {
            let view = View::read(self)?;
            let outcome = change(&view);
            // Another writer may have deleted what an old index leads to.
            let is_damage = matches!(
                outcome,
                Err(RepositoryError::DamagedIndex { .. } | RepositoryError::DamagedVersion { .. })
            );
            if is_damage && View::read(self)?.wire() != view.wire() {
                return Err(StoreError::Conflict(self.store.describe(INDEX)).into());
            }
            outcome
        })
    }
}

/// Repeats `write` while it loses races, after random pauses that grow so that writers spread out.
pub(super) fn until_no_conflict<T>(mut write: impl FnMut() -> Result<T>) -> Result<T> {
    let mut pause = FIRST_PAUSE;
    for _ in 0..MAX_CONFLICTS {
        match write() {
            Err(RepositoryError::Store(StoreError::Conflict(_))) => {}
            outcome => return outcome,
        }
        std::thread::sleep(pause.mul_f64(fastrand::f64()));
        pause = MAX_PAUSE.min(2 * pause);
    }
    write()
}

impl View<'_> {
    /// Makes all `changes` appear at once. It fails if the index has changed since it was read.
    pub(super) fn rewrite(&self, changes: IndexChanges) -> Result<()> {
        self.write_root(changes, self.index.root.sweep)
    }

    /// As [`rewrite`](Self::rewrite), and has every writer check again that its files are there.
    pub(super) fn rewrite_as_sweep(&self, changes: IndexChanges) -> Result<()> {
        self.write_root(changes, random())
    }

    fn write_root(&self, changes: IndexChanges, sweep: u64) -> Result<()> {
        let retired = self.index.root.retired.clone();
        let mut rewrite = Rewrite { view: self, retired, written: Vec::new() };
        let outcome = rewrite.run(changes, sweep);
        let unused = match &outcome {
            Ok(expired) => &expired[..],
            // After any other failure, the write may have taken effect all the same.
            Err(error) if error.is_full_disk() => &rewrite.written,
            Err(_) => &[],
        };
        for id in unused {
            // A sweep deletes what is left.
            let _ = block_on(self.repository.store.delete(&Area::Nodes.key(id)));
        }
        outcome.map(drop)
    }

    /// The nodes that must not be deleted.
    pub(super) fn nodes(&self) -> Result<Vec<Hash>> {
        let mut ids = self.index.root.retired.clone();
        let mut branches = vec![self.index.root.node.clone()];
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
}

impl Rewrite<'_> {
    /// Returns the nodes that are no longer kept.
    fn run(&mut self, changes: IndexChanges, sweep: u64) -> Result<Vec<Hash>> {
        let View { repository, index } = self.view;
        let items = self.apply(&index.root.node, &Vec::from_iter(changes))?;
        let node = self.root_over(index.root.node.height, items)?;

        let kept = if repository.frees_at_once() { 0 } else { MAX_RETIRED };
        let retired = self.retired.split_off(self.retired.len().saturating_sub(kept));
        let root = Root { node, retired, sweep }.encode();
        let condition = index.wire.clone().map_or(Condition::Absent, Condition::Holds);
        block_on(repository.store.put(INDEX, root.into(), condition))?;
        Ok(std::mem::take(&mut self.retired))
    }

    /// The items that take the place of those of `node`.
    fn apply(&mut self, node: &Node, changes: &[(Key, Option<Item>)]) -> Result<Vec<Item>> {
        if node.height == 0 {
            let held = node.items.iter().map(|item| (&item.key, Some(item)));
            let mut items = BTreeMap::from_iter(held);
            items.extend(changes.iter().map(|(key, item)| (key, item.as_ref())));
            return Ok(items.into_values().flatten().cloned().collect());
        }
        let mut items = Vec::new();
        let mut rest = changes;
        for (position, item) in node.items.iter().enumerate() {
            let next = node.items.get(position + 1);
            let count = rest.partition_point(|(key, _)| next.is_none_or(|next| *key < next.key));
            let (own, later) = rest.split_at(count);
            rest = later;
            if own.is_empty() {
                items.push(item.clone());
                continue;
            }
            let child = self.view.child(node, item)?;
            let below = self.apply(&child, own)?;
            self.retired.push(item.id);
            items.extend(self.store(Node::pack(child.height, below))?);
        }
        Ok(items)
    }

    /// The lowest node that reaches all of `items`, which are those of a node of this `height`.
    fn root_over(&mut self, mut height: u8, mut items: Vec<Item>) -> Result<Node> {
        let mut root = loop {
            let mut nodes = Node::pack(height, items);
            if nodes.len() <= 1 {
                break nodes.pop().unwrap_or_default();
            }
            items = self.store(nodes)?;
            height += 1;
        };
        while root.height > 0
            && let [only] = &root.items[..]
        {
            self.retired.push(only.id);
            root = self.view.child(&root, only)?;
        }
        Ok(root)
    }

    /// Writes `nodes`, and returns the items that stand for them.
    fn store(&mut self, nodes: Vec<Node>) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for node in nodes {
            let id = self.view.repository.store_small(Area::Nodes, node.encode().into())?;
            self.written.push(id);
            items.push(Item { key: node.items[0].key.clone(), id, head_len: 0 });
        }
        Ok(items)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use ndnseal_format::index::Kind;
    use ndnseal_packet::Name;

    use super::*;
    use crate::MemoryStore;

    /// Names so long that a few thousand of them take three levels.
    fn item(name: u32, version: u64) -> Item {
        let name = format!("/{}/{name:0>1000}", name % 3).parse().unwrap();
        let key = Key { kind: Kind::Version, name, number: version };
        Item { key, id: [version as u8; 32], head_len: 7 }
    }

    #[test]
    fn the_index_holds_what_a_map_would_as_it_grows_and_shrinks() {
        let repository = Repository::new(Arc::new(MemoryStore::default()));
        View::empty(&repository).rewrite(IndexChanges::new()).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut model = BTreeMap::new();
        let mut heights = Vec::new();

        for (added, removed) in [(3, 0), (70, 1), (5000, 9), (1, 1), (0, 4400), (9, 300), (0, 9999)]
        {
            let mut held: Vec<Key> = model.keys().cloned().collect();
            held.rotate_left(random.usize(..=model.len()));
            let mut changes: IndexChanges =
                held.into_iter().take(removed).map(|key| (key, None)).collect();
            for _ in 0..added {
                let item = item(random.u32(..9000), random.u64(..3));
                changes.insert(item.key.clone(), Some(item));
            }
            for (key, item) in changes.clone() {
                match item {
                    Some(item) => model.insert(key, item),
                    None => model.remove(&key),
                };
            }
            View::read(&repository).unwrap().rewrite(changes).unwrap();

            let view = View::read(&repository).unwrap();
            heights.push(view.index.root.node.height);
            let prefix = "/1".parse().unwrap();
            let expected = model.values().filter(|item| item.key.name.starts_with(&prefix));
            assert!(view.under(Kind::Version, &prefix).unwrap().iter().eq(expected));
            assert_eq!(view.under(Kind::Version, &Name::root()).unwrap().len(), model.len());
            for _ in 0..20 {
                let key = item(random.u32(..9000), 2).key;
                let newest = model.range(..=&key).next_back().filter(|(it, _)| it.name == key.name);
                assert_eq!(view.find(&key.name).unwrap().as_ref(), newest.map(|(_, item)| item));
            }
            let mut needed = view.nodes().unwrap();
            let files = repository.files(Area::Nodes).unwrap();
            let mut stored: Vec<_> = files.into_iter().map(|(id, _)| id).collect();
            needed.sort_unstable();
            needed.dedup();
            stored.sort_unstable();
            assert_eq!(needed, stored);
        }
        assert_eq!((heights[0], heights[2], heights[6]), (0, 2, 0));
    }

    #[test]
    fn what_was_added_is_found_from_the_nodes_that_changed() {
        let repository = Repository::new(Arc::new(MemoryStore::default()));
        repository.initialize().unwrap();
        let mut random = fastrand::Rng::with_seed(2);
        let mut heights = Vec::new();
        for (version, count) in (1..).zip([3, 1, 100, 2, 0, 400, 1]) {
            let earlier = View::read(&repository).unwrap().wire();
            let items = (0..count).map(|_| item(random.u32(..9000), version));
            let changes: IndexChanges = items.map(|item| (item.key.clone(), Some(item))).collect();
            let added = changes.keys().map(|key| (key.name.clone(), key.number)).collect();
            View::read(&repository).unwrap().rewrite(changes).unwrap();

            let view = View::read(&repository).unwrap();
            assert_eq!(view.added_since(earlier), Some(added));
            assert_eq!(view.added_since(bytes::Bytes::new()), None);
            heights.push(view.index.root.node.height);
        }
        assert_eq!((heights[1], heights[2]), (0, 1));
    }

    #[test]
    fn one_addition_writes_one_node_a_level_and_a_stale_writer_loses() {
        let repository = Repository::new(Arc::new(MemoryStore::default()));
        let adding = |item: Item| (item.key.clone(), Some(item));
        let all = (0..1000).map(|name| adding(item(name, 1))).collect();
        View::empty(&repository).rewrite(all).unwrap();
        let before = repository.files(Area::Nodes).unwrap().len();

        let older = View::read(&repository).unwrap();
        View::read(&repository).unwrap().rewrite([adding(item(500, 2))].into()).unwrap();
        assert!(before > 10 && repository.files(Area::Nodes).unwrap().len() <= before + 2);
        assert_eq!(older.find(&item(500, 1).key.name).unwrap(), Some(item(500, 1)));
        let stale = older.rewrite([adding(item(500, 3))].into());
        assert!(matches!(stale, Err(RepositoryError::Store(StoreError::Conflict(_)))));
    }
}
