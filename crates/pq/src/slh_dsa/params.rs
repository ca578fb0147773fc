//! The parameter sets, and the ways they cut a digest into indices.

/// The largest n.
pub(super) const MAX_N: usize = 32;
/// The most chains in a WOTS+ key.
pub(super) const MAX_CHAINS: usize = 2 * MAX_N + 3;
/// The steps from the start of a chain to its end: w − 1.
pub(super) const CHAIN_STEPS: u32 = 15;

/// The sizes of FIPS 205, table 2. A small set has the shorter signature, and a fast set signs
/// in about a tenth of the hashes, or fewer.
///
/// The number is the length of a hash in bits. With BLAKE3 no set claims more than 128-bit security.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ParameterSet {
    /// SLH-DSA-B-128s.
    Small128,
    /// SLH-DSA-B-128f.
    Fast128,
    /// SLH-DSA-B-192s.
    Small192,
    /// SLH-DSA-B-192f.
    Fast192,
    /// SLH-DSA-B-256s.
    Small256,
    /// SLH-DSA-B-256f.
    Fast256,
}

impl ParameterSet {
    /// The length of a signature in bytes.
    pub const fn signature_len(self) -> usize {
        let p = self.params();
        p.n + p.k * p.fors_tree_len() + p.d * p.xmss_len()
    }

    /// The length of an encoded public key in bytes.
    pub const fn public_key_len(self) -> usize {
        2 * self.params().n
    }

    /// The length of SK.seed ‖ SK.prf ‖ PK.seed in bytes.
    pub const fn seed_len(self) -> usize {
        3 * self.params().n
    }

    pub(super) const fn params(self) -> Params {
        let (n, d, h_prime, a, k) = match self {
            Self::Small128 => (16, 7, 9, 12, 14),
            Self::Fast128 => (16, 22, 3, 6, 33),
            Self::Small192 => (24, 7, 9, 14, 17),
            Self::Fast192 => (24, 22, 3, 8, 33),
            Self::Small256 => (32, 8, 8, 14, 22),
            Self::Fast256 => (32, 17, 4, 9, 35),
        };
        Params { n, d, h_prime, a, k }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Params {
    /// The bytes in a node.
    pub(super) n: usize,
    /// The layers of the hypertree.
    pub(super) d: usize,
    /// The height of an XMSS tree.
    pub(super) h_prime: u32,
    /// The height of a FORS tree.
    pub(super) a: u32,
    /// The number of FORS trees.
    pub(super) k: usize,
}

impl Params {
    /// len of FIPS 205.
    pub(super) const fn chains(&self) -> usize {
        2 * self.n + 3
    }

    /// The bytes that one FORS tree adds to a signature.
    pub(super) const fn fors_tree_len(&self) -> usize {
        (1 + self.a as usize) * self.n
    }

    /// The bytes that one layer adds to a signature.
    pub(super) const fn xmss_len(&self) -> usize {
        (self.chains() + self.h_prime as usize) * self.n
    }

    /// The leaf that `digest` opens in FORS tree `tree`, counted across all the trees.
    pub(super) fn fors_leaf(&self, digest: &[u8; 64], tree: usize) -> u32 {
        let bit = tree * self.a as usize;
        let window = u32::from_be_bytes(*digest[bit / 8..].first_chunk().expect("ka/8 ≤ 40"));
        ((tree as u32) << self.a) | ((window << (bit % 8)) >> (32 - self.a))
    }

    /// idx_tree and idx_leaf (algorithm 19, lines 7 to 10).
    pub(super) fn position(&self, digest: &[u8; 64]) -> Position {
        let mut rest = digest[(self.k * self.a as usize).div_ceil(8)..].iter();
        let mut take = |bits: u32| {
            let bytes = rest.by_ref().take(bits.div_ceil(8) as usize);
            bytes.fold(0, |sum, &byte| (sum << 8) | u64::from(byte)) & (u64::MAX >> (64 - bits))
        };
        let tree = take((self.d as u32 - 1) * self.h_prime);
        Position { layer: 0, tree, leaf: take(self.h_prime) as u32 }
    }

    /// How far along each chain a WOTS+ signature on `node` stands (algorithm 7, lines 1 to 7).
    pub(super) fn digits(&self, node: &[u8]) -> [u32; MAX_CHAINS] {
        let mut digits = [0; MAX_CHAINS];
        let (message, rest) = digits.split_at_mut(2 * self.n);
        for (pair, byte) in message.as_chunks_mut().0.iter_mut().zip(node) {
            *pair = [byte >> 4, byte & 15].map(u32::from);
        }
        let checksum: u32 = message.iter().map(|digit| CHAIN_STEPS - digit).sum();
        rest[..3].copy_from_slice(&[checksum >> 8, (checksum >> 4) & 15, checksum & 15]);
        digits
    }
}

/// A leaf of the hypertree.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) layer: u32,
    pub(super) tree: u64,
    pub(super) leaf: u32,
}

impl Position {
    /// The leaf that signs the root of this leaf's tree.
    pub(super) fn above(self, p: &Params) -> Self {
        let leaf = self.tree as u32 & ((1 << p.h_prime) - 1);
        Self { layer: self.layer + 1, tree: self.tree >> p.h_prime, leaf }
    }
}
