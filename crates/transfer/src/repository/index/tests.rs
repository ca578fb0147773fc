//! The index against a plain map.

use std::collections::BTreeMap;

use super::*;

/// Names so long that a few thousand of them take three levels.
fn item(name: u32, version: u64) -> Item {
    let name = format!("/{}/{name:0>1000}", name % 3).parse().unwrap();
    let key = Key { kind: Kind::Version, name, number: version };
    Item { key, id: [version as u8; 32], head_len: 7 }
}

#[test]
fn the_index_holds_what_a_map_would_as_it_grows_and_shrinks() {
    let folder = tempfile::tempdir().unwrap();
    let layout = Layout::new(folder.path());
    let lock = layout.lock().unwrap();
    Index::empty(&layout).change(&lock, Changes::new()).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut model = BTreeMap::new();
    let mut heights = Vec::new();

    for (added, removed) in [(3, 0), (70, 1), (5000, 9), (1, 1), (0, 4400), (9, 300), (0, 9999)] {
        let mut held: Vec<Key> = model.keys().cloned().collect();
        held.rotate_left(random.usize(..=model.len()));
        let mut changes: Changes = held.into_iter().take(removed).map(|key| (key, None)).collect();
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
        Index::read(&layout).unwrap().change(&lock, changes).unwrap();

        let index = Index::read(&layout).unwrap();
        heights.push(index.root.height);
        let prefix = "/1".parse().unwrap();
        let expected = model.values().filter(|item| item.key.name.starts_with(&prefix));
        assert!(index.under(Kind::Version, &prefix).unwrap().iter().eq(expected));
        assert_eq!(index.under(Kind::Version, &Name::root()).unwrap().len(), model.len());
        for _ in 0..20 {
            let key = item(random.u32(..9000), 2).key;
            let newest = model.range(..=&key).next_back().filter(|(it, _)| it.name == key.name);
            assert_eq!(index.find(&key.name).unwrap().as_ref(), newest.map(|(_, item)| item));
        }
        let mut needed = index.nodes().unwrap();
        let mut stored = layout.ids(Area::Nodes).unwrap();
        needed.sort_unstable();
        needed.dedup();
        stored.sort_unstable();
        assert_eq!(needed, stored);
    }
    assert_eq!((heights[0], heights[2], heights[6]), (0, 2, 0));
}

#[test]
fn one_addition_writes_one_node_a_level() {
    let folder = tempfile::tempdir().unwrap();
    let layout = Layout::new(folder.path());
    let lock = layout.lock().unwrap();
    let adding = |item: Item| (item.key.clone(), Some(item));
    let all = (0..1000).map(|name| adding(item(name, 1))).collect();
    Index::empty(&layout).change(&lock, all).unwrap();
    let before = layout.ids(Area::Nodes).unwrap().len();

    let older = Index::read(&layout).unwrap();
    Index::read(&layout).unwrap().change(&lock, [adding(item(500, 2))].into()).unwrap();
    assert!(before > 10 && layout.ids(Area::Nodes).unwrap().len() <= before + 2);
    assert_eq!(older.find(&item(500, 1).key.name).unwrap(), Some(item(500, 1)));
}
