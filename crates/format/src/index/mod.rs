//! A repository's index: a B+ tree of versions, certificates, and what is being deleted.
//!
//! The index file holds the [`Root`]. Every other [`Node`] is a file named by its id.

mod node;

use bytes::Bytes;
use ndnseal_security::Hash;

pub use self::node::{Item, Key, Kind, MAX_NODE_LEN, Node};
use crate::Error;
use crate::frame::{Magic, append_checksum};

/// What the index file holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Root {
    /// The top of the tree.
    pub node: Node,
    /// Replaced nodes that are kept for readers of an older root, oldest first. At most 255.
    pub retired: Vec<Hash>,
    /// A random number that each sweep replaces, so that a writer can tell whether there was one.
    pub sweep: u64,
}

impl Root {
    /// The index file.
    pub fn encode(&self) -> Vec<u8> {
        let mut wire = Magic::INDEX.preamble();
        wire.extend_from_slice(&self.sweep.to_be_bytes());
        wire.push(self.retired.len().try_into().expect("at most 255 nodes are retired"));
        wire.extend_from_slice(self.retired.as_flattened());
        wire.extend_from_slice(&self.node.encode());
        append_checksum(&mut wire);
        wire
    }

    /// Decodes an index file.
    pub fn decode(wire: &Bytes) -> Result<Self, Error> {
        let parse = |body: &[u8]| {
            let (sweep, body) = match Magic::format_of(wire) {
                1 => (0, body),
                _ => body.split_first_chunk().map(|(it, rest)| (u64::from_be_bytes(*it), rest))?,
            };
            let (&count, rest) = body.split_first()?;
            let (retired, node) = rest.split_at_checked(usize::from(count) * size_of::<Hash>())?;
            let node = Node::decode(&wire.slice_ref(node))?;
            Some(Self { node, retired: retired.as_chunks().0.into(), sweep })
        };
        parse(Magic::INDEX.strip_checked(wire)?).ok_or(Error::Damaged)
    }
}
