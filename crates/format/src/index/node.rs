//! One node of the index, and its bytes.

use bytes::Bytes;
use ndnseal_packet::{Name, tlv};
use ndnseal_security::{Hash, PublicationName};

/// The size of the largest node. Two levels then hold at least 250,000 versions with names of 40 bytes, and a reader of a web
/// server finds any of them in 128 KiB.
pub const MAX_NODE_LEN: usize = 64 << 10;
/// Far more than any disk can fill.
const MAX_HEIGHT: u8 = 8;
/// An item's number, id and head length.
const FIXED_LEN: usize = 8 + 32 + 4;

/// Items in strictly ascending order.
///
/// At height 0 they are what is stored. Above, each has the first key and the id of a lower node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    /// The number of levels below this node.
    pub height: u8,
    /// The items.
    pub items: Vec<Item>,
}

/// One entry of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    /// What it is filed under.
    pub key: Key,
    /// The id of the file that it stands for.
    pub id: Hash,
    /// For a version, the bytes of its file that come before the leaves. One request can fetch them.
    /// For what is pruned or unused, the end of its grace period in seconds since 1970.
    pub head_len: u32,
}

/// What items are ordered by. The keys of one kind under any prefix are adjacent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// What the item is.
    pub kind: Kind,
    /// A publication's name without its version, or a certificate's name.
    pub name: Name,
    /// A publication's version. For a certificate, the start of its id: two may claim one name.
    pub number: u64,
}

/// What an item at height 0 stands for. The number is its TLV type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// A version's file.
    Version = 1,
    /// A certificate, stored as an object.
    Certificate = 2,
    /// The file of a version that was taken out, and whose files stay for a grace period.
    Pruned = 3,
    /// A file that no version needs, and that stays for a grace period. The name is its folder's,
    /// and the number is the end of its id.
    Unused = 4,
    /// A file that is being deleted, filed as an unused one is.
    Condemned = 5,
}

impl Kind {
    const ALL: [Self; 5] =
        [Self::Version, Self::Certificate, Self::Pruned, Self::Unused, Self::Condemned];
}

impl Key {
    /// The key of a version.
    pub fn version(name: &PublicationName) -> Self {
        Self { kind: Kind::Version, name: name.prefix().clone(), number: name.version() }
    }

    /// Comes before all other keys of `kind` under `prefix`.
    pub fn first(kind: Kind, prefix: &Name) -> Self {
        Self { kind, name: prefix.clone(), number: 0 }
    }

    /// The name with its number as a version.
    pub fn versioned(&self) -> Name {
        self.name.with_version(self.number)
    }
}

impl Item {
    fn encoded_len(&self) -> usize {
        tlv::element_len(self.key.kind as u32, FIXED_LEN + self.key.name.value().len())
    }

    fn decode(wire: &Bytes, element: &tlv::Element) -> Option<Self> {
        let kind = Kind::ALL.into_iter().find(|&kind| kind as u32 == element.typ)?;
        let (number, rest) = element.value.split_first_chunk()?;
        let (id, rest) = rest.split_first_chunk()?;
        let (head_len, name) = rest.split_first_chunk()?;
        let name = Name::from_value(wire.slice_ref(name)).ok()?;
        let key = Key { kind, name, number: u64::from_be_bytes(*number) };
        Some(Self { key, id: *id, head_len: u32::from_be_bytes(*head_len) })
    }
}

impl Node {
    /// `items` in as few nodes of about one size as will hold them.
    pub fn pack(height: u8, items: Vec<Item>) -> Vec<Self> {
        let total: usize = items.iter().map(Item::encoded_len).sum();
        let room = MAX_NODE_LEN - 1;
        let share = total.div_ceil(total.div_ceil(room).max(1));
        let mut nodes: Vec<Self> = Vec::new();
        let mut filled = 0;
        for item in items {
            let len = item.encoded_len();
            match nodes.last_mut() {
                Some(node) if filled < share && filled + len <= room => node.items.push(item),
                _ => {
                    nodes.push(Self { height, items: vec![item] });
                    filled = 0;
                }
            }
            filled += len;
        }
        nodes
    }

    /// The position of the last item whose key is at most `key`.
    pub fn floor(&self, key: &Key) -> Option<usize> {
        self.items.partition_point(|item| item.key <= *key).checked_sub(1)
    }

    /// The node's file.
    pub fn encode(&self) -> Vec<u8> {
        let mut wire = vec![self.height];
        for Item { key, id, head_len } in &self.items {
            tlv::put_header(&mut wire, key.kind as u32, FIXED_LEN + key.name.value().len());
            wire.extend_from_slice(&key.number.to_be_bytes());
            wire.extend_from_slice(id);
            wire.extend_from_slice(&head_len.to_be_bytes());
            wire.extend_from_slice(key.name.value());
        }
        wire
    }

    /// `None` if the node is malformed, too large or out of order.
    pub fn decode(wire: &Bytes) -> Option<Self> {
        let (&height, rest) = wire.split_first()?;
        if height > MAX_HEIGHT || wire.len() > MAX_NODE_LEN {
            return None;
        }
        let mut reader = tlv::Reader::new(rest);
        let mut items = Vec::new();
        while !reader.is_empty() {
            items.push(Item::decode(wire, &reader.element().ok()?)?);
        }
        let ascends = items.is_sorted_by(|a, b| a.key < b.key);
        (ascends && (height == 0 || !items.is_empty())).then_some(Self { height, items })
    }
}
