//! ADRS (FIPS 205, section 4.2), which makes every hash call in a key a different function.

use super::params::Position;

/// Eight words, each hashed big-endian.
#[derive(Clone, Copy)]
pub(super) struct Address(pub(super) [u32; 8]);

#[derive(Clone, Copy)]
pub(super) enum Kind {
    WotsHash = 0,
    WotsPk = 1,
    Tree = 2,
    ForsTree = 3,
    ForsRoots = 4,
    WotsPrf = 5,
    ForsPrf = 6,
}

/// Which word holds a field. Chains and trees give the last two their own meanings.
pub(super) const KEY_PAIR: usize = 5;
pub(super) const CHAIN: usize = 6;
pub(super) const STEP: usize = 7;
pub(super) const HEIGHT: usize = 6;
pub(super) const INDEX: usize = 7;

impl Address {
    /// An address in the tree of `at`. Every kind but [`Kind::Tree`] also names its key pair.
    pub(super) fn new(at: Position, kind: Kind) -> Self {
        let key_pair = if matches!(kind, Kind::Tree) { 0 } else { at.leaf };
        Self([at.layer, 0, (at.tree >> 32) as u32, at.tree as u32, kind as u32, key_pair, 0, 0])
    }

    pub(super) fn with(mut self, field: usize, value: u32) -> Self {
        self.0[field] = value;
        self
    }
}
