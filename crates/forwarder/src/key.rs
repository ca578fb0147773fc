//! Names as table keys. One pass hashes every prefix of a name, for all the tables.

use std::hash::{BuildHasher, Hasher, RandomState};
use std::ops::Range;

use foldhash::SharedSeed;
use foldhash::fast::SeedableRandomState;
use ndnseal_packet::tlv::Reader;
use ndnseal_packet::{Name, types};

/// A name, or a prefix of one, with its hash.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) hash: u64,
}

/// The keys of a name and of all its prefixes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Keys<'a> {
    name: &'a [u8],
    /// The length and hash of each prefix, from the root.
    prefixes: &'a [(usize, u64)],
    has_keyword: bool,
}

impl<'a> Keys<'a> {
    /// The number of components.
    #[inline]
    pub(crate) fn depth(&self) -> usize {
        self.prefixes.len() - 1
    }

    #[inline]
    pub(crate) fn prefix(&self, depth: usize) -> Key<'a> {
        let (len, hash) = self.prefixes[depth];
        Key { bytes: &self.name[..len], hash }
    }

    #[inline]
    pub(crate) fn full(&self) -> Key<'a> {
        self.prefix(self.depth())
    }

    /// True if any component is a keyword. A segment's name has none.
    #[inline]
    pub(crate) fn has_keyword(&self) -> bool {
        self.has_keyword
    }

    /// The name less its last component, if that is an implicit digest.
    #[inline]
    pub(crate) fn without_digest(&self) -> Option<Key<'a>> {
        self.ends_with(types::IMPLICIT_DIGEST).then(|| self.prefix(self.depth() - 1))
    }

    /// Whether the last component has this type, which must be below 253.
    #[inline]
    pub(crate) fn ends_with(&self, typ: u32) -> bool {
        let start = self.depth().checked_sub(1).map(|parent| self.prefixes[parent].0);
        start.is_some_and(|start| u32::from(self.name[start]) == typ)
    }
}

/// Makes [`Keys`] under a random seed, so that a sender cannot choose names that collide.
#[derive(Clone, Debug)]
pub(crate) struct NameHasher(SeedableRandomState);

/// Room for the hashes of one name, kept between packets.
pub(crate) type Scratch = Vec<(usize, u64)>;

impl NameHasher {
    pub(crate) fn new() -> Self {
        // The standard hasher is seeded by the operating system; foldhash's own seed is not.
        let seed = RandomState::new().hash_one(0);
        Self(SeedableRandomState::with_seed(seed, SharedSeed::global_random()))
    }

    #[inline]
    pub(crate) fn keys<'a>(&self, name: &'a Name, scratch: &'a mut Scratch) -> Keys<'a> {
        let name = name.value();
        let mut last = (0, 0);
        scratch.clear();
        scratch.push(last);
        let mut has_keyword = false;
        let mut reader = Reader::new(name);
        while let Ok(component) = reader.element() {
            last = (last.0 + component.wire.len(), self.extend(last.1, component.wire));
            scratch.push(last);
            has_keyword |= component.typ == types::KEYWORD;
        }
        Keys { name, prefixes: scratch, has_keyword }
    }

    pub(crate) fn hash(&self, name: &Name) -> u64 {
        self.keys(name, &mut Scratch::new()).full().hash
    }

    #[inline]
    pub(crate) fn extend(&self, hash: u64, bytes: &[u8]) -> u64 {
        let mut hasher = self.0.build_hasher();
        hasher.write_u64(hash);
        hasher.write(bytes);
        hasher.finish()
    }
}

/// Where a packet's name lies in its encoding, and so in any copy of that.
#[inline]
pub(crate) fn name_range(wire: &[u8], name: &Name) -> Range<usize> {
    if name.is_empty() {
        return 0..0;
    }
    let start = name.value().as_ptr().addr() - wire.as_ptr().addr();
    start..start + name.value().len()
}
