//! Changing the index: new nodes beside the old ones, and then a new root.

use std::collections::BTreeMap;

use ndnseal_security::Hash;

use super::{Index, Item, Key, MAX_RETIRED, Node, Root};
use crate::Error;
use crate::repository::layout::{Area, WriteLock, remove};

/// What each key is to stand for. `None` removes it.
pub(crate) type Changes = BTreeMap<Key, Option<Item>>;

struct Rewrite<'a> {
    index: &'a Index,
    lock: &'a WriteLock,
    retired: Vec<Hash>,
    written: Vec<Hash>,
}

impl Index {
    /// Makes all `changes` appear at once. The index must have been read under `lock`.
    pub(crate) fn change(self, lock: &WriteLock, changes: Changes) -> Result<(), Error> {
        let retired = self.retired.clone();
        let mut rewrite = Rewrite { index: &self, lock, retired, written: Vec::new() };
        let items = rewrite.apply(&self.root, &Vec::from_iter(changes))?;
        let root = rewrite.root_over(self.root.height, items)?;

        // A node is named by its content, so undoing a change brings an old one back into use.
        let Rewrite { mut retired, written, .. } = rewrite;
        retired.retain(|id| !written.contains(id));
        let (expired, kept) = retired.split_at(retired.len().saturating_sub(MAX_RETIRED));
        lock.write(&self.layout.index(), &Root { node: root, retired: kept.into() }.encode())?;
        for id in expired {
            remove(&self.layout.path(Area::Nodes, id))?;
        }
        Ok(())
    }
}

impl Rewrite<'_> {
    /// The items that take the place of those of `node`.
    fn apply(&mut self, node: &Node, changes: &[(Key, Option<Item>)]) -> Result<Vec<Item>, Error> {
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
            let child = self.index.child(node, item)?;
            let below = self.apply(&child, own)?;
            self.retired.push(item.id);
            items.extend(self.store(Node::pack(child.height, below))?);
        }
        Ok(items)
    }

    /// The lowest node that reaches all of `items`, which are those of a node of this `height`.
    fn root_over(&mut self, mut height: u8, mut items: Vec<Item>) -> Result<Node, Error> {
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
            self.written.retain(|id| *id != only.id);
            self.retired.push(only.id);
            root = self.index.child(&root, only)?;
        }
        Ok(root)
    }

    /// Writes `nodes`, and returns the items that stand for them.
    fn store(&mut self, nodes: Vec<Node>) -> Result<Vec<Item>, Error> {
        let mut items = Vec::new();
        for node in nodes {
            let wire = node.encode();
            let id = blake3::hash(&wire).into();
            self.lock.write(&self.index.layout.path(Area::Nodes, &id), &wire)?;
            self.written.push(id);
            items.push(Item { key: node.items[0].key.clone(), id, head_len: 0 });
        }
        Ok(items)
    }
}
