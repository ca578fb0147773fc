//! Finding what one index has and an earlier one lacks, without reading the nodes that they share.

use std::collections::HashSet;

use ndnseal_format::catalog::VersionKey;
use ndnseal_format::index::{Item, Kind, Node};

use super::Index;

/// With more changed nodes than this on one level, a listing costs no more.
const MAX_NODES: usize = 64;

impl Index<'_> {
    /// The versions that this has and `earlier` does not have in the same file.
    ///
    /// `None` if that is not known, as when the earlier nodes are gone, or if a certificate has
    /// come by itself, which only a full look makes use of.
    pub async fn added_since(&self, earlier: &Index<'_>) -> Option<Vec<VersionKey>> {
        let (mut old, mut new) = (vec![earlier.root.node.clone()], vec![self.root.node.clone()]);
        loop {
            let (old_height, new_height) = (height_of(&old), height_of(&new));
            if old_height == new_height {
                drop_shared(&mut old, &mut new);
            }
            let top = old_height.max(new_height);
            if top == 0 {
                break;
            }
            if old_height == top {
                old = earlier.children(&old).await?;
            }
            if new_height == top {
                new = self.children(&new).await?;
            }
        }
        let of_kind = |kind| items_of(&new).filter(move |item| item.key.kind == kind);
        let version = |Item { key, .. }: &Item| (key.name.detached(), key.number);
        let added: Vec<_> = of_kind(Kind::Version).map(version).collect();
        (!added.is_empty() || of_kind(Kind::Certificate).next().is_none()).then_some(added)
    }

    async fn children(&self, parents: &[Node]) -> Option<Vec<Node>> {
        if items_of(parents).count() > MAX_NODES {
            return None;
        }
        let mut children = Vec::new();
        for parent in parents {
            for item in &parent.items {
                children.push(self.child(parent, item).await.ok()?);
            }
        }
        Some(children)
    }
}

fn height_of(level: &[Node]) -> u8 {
    level.first().map_or(0, |node| node.height)
}

fn items_of(level: &[Node]) -> impl Iterator<Item = &Item> {
    level.iter().flat_map(|node| &node.items)
}

fn drop_shared(old: &mut [Node], new: &mut [Node]) {
    let identify = |item: &Item| (item.key.clone(), item.id);
    let in_old: HashSet<_> = items_of(old).map(identify).collect();
    let shared: HashSet<_> = items_of(new).map(identify).filter(|it| in_old.contains(it)).collect();
    for node in old.iter_mut().chain(new) {
        node.items.retain(|item| !shared.contains(&identify(item)));
    }
}
