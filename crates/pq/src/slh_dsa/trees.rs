//! Building the XMSS and FORS trees from SK.seed.
//!
//! Each lane builds one eighth of a tree, so below the top three levels every lane is busy and no
//! value changes lanes. The parts of a signature are copied out as they go by. Which parts those
//! are follows from the signature itself, so they may steer branches.

use ndnseal_simd::blake3::LANES;

use super::address::{Address, CHAIN, HEIGHT, INDEX, KEY_PAIR, Kind, STEP};
use super::hash::{LaneHasher, Node, Nodes, hash_one};
use super::params::{CHAIN_STEPS, MAX_N, Params, Position};
use crate::Backend;
use crate::secret::{SecretBuf, declassified};

/// The levels of a tree in which there are fewer nodes than lanes.
const TOP_LEVELS: u32 = LANES.ilog2();

pub(super) struct Trees<'a> {
    p: Params,
    pk_seed: &'a [u8],
    /// PRF, with SK.seed in place.
    prf: LaneHasher,
    f: LaneHasher,
    h: LaneHasher,
    t: LaneHasher,
    /// Where the one secret value of each lane lives, so that it is wiped.
    secret: SecretBuf<Nodes>,
}

/// A tree, and the leaf whose signature is wanted.
struct Opening<'a> {
    leaves: Leaves<'a>,
    at: Position,
    /// Counted across all trees for FORS.
    leaf: u32,
    /// Gets the WOTS+ signature or the FORS secret value.
    revealed: &'a mut [u8],
    /// Gets the authentication path.
    path: &'a mut [u8],
}

#[derive(Clone, Copy)]
enum Leaves<'a> {
    Wots { digits: &'a [u32] },
    Fors,
}

impl<'a> Trees<'a> {
    pub(super) fn new(backend: Backend, p: Params, sk_seed: &[u8], pk_seed: &'a [u8]) -> Self {
        let [mut prf, f, h, t] =
            [1, 1, 2, p.chains()].map(|nodes| LaneHasher::new(backend, pk_seed, nodes));
        let mut secret = SecretBuf::<Nodes>::zeroed(1);
        (0..LANES).for_each(|lane| secret[0].set(lane, sk_seed));
        prf.set_nodes(0, &secret[0]);
        Self { p, pk_seed, prf, f, h, t, secret }
    }

    /// fors_sign (algorithm 16). Returns the FORS public key.
    pub(super) fn fors_sign(&mut self, at: Position, digest: &[u8; 64], out: &mut [u8]) -> Node {
        let p = self.p;
        self.prf.set_address(Address::new(at, Kind::ForsPrf));
        self.f.set_address(Address::new(at, Kind::ForsTree));
        self.h.set_address(Address::new(at, Kind::ForsTree));
        let mut roots = alloc::vec::Vec::with_capacity(p.k * p.n);
        for (tree, out) in out.chunks_mut(p.fors_tree_len()).enumerate() {
            let (revealed, path) = out.split_at_mut(p.n);
            let leaf = p.fors_leaf(digest, tree);
            let opening = &mut Opening { leaves: Leaves::Fors, at, leaf, revealed, path };
            roots.extend_from_slice(&self.root(p.a, opening)[..p.n]);
        }
        hash_one(self.pk_seed, Address::new(at, Kind::ForsRoots), &[&roots])
    }

    /// xmss_sign (algorithm 10). Returns the root of the tree.
    pub(super) fn xmss_sign(&mut self, at: Position, message: &Node, out: &mut [u8]) -> Node {
        let p = self.p;
        let (revealed, path) = out.split_at_mut(p.chains() * p.n);
        let leaves = Leaves::Wots { digits: &p.digits(message)[..p.chains()] };
        self.h.set_address(Address::new(at, Kind::Tree));
        self.root(p.h_prime, &mut Opening { leaves, at, leaf: at.leaf, revealed, path })
    }

    fn root(&mut self, height: u32, opening: &mut Opening<'_>) -> Node {
        let (tree, low) = (opening.leaf >> height, height - TOP_LEVELS);
        let mut nodes = self.subtrees(low, Indices::adjacent(tree << TOP_LEVELS), opening);
        for level in low + 1..=height {
            let left = nodes.permuted(|lane| 2 * lane % LANES);
            let right = nodes.permuted(|lane| (2 * lane + 1) % LANES);
            let indices = Indices::adjacent(tree << (height - level));
            nodes = self.parents(level, indices, &left, &right);
            self.keep_sibling(level, indices, &nodes, opening);
        }
        let mut root = [0; MAX_N];
        nodes.get(0, &mut root[..self.p.n]);
        declassified(root)
    }

    /// xmss_node (algorithm 9) or fors_node (algorithm 15) in each lane.
    fn subtrees(&mut self, level: u32, indices: Indices, opening: &mut Opening<'_>) -> Nodes {
        let nodes = match (level, opening.leaves) {
            (0, Leaves::Wots { digits }) => self.wots_leaves(indices, digits, opening),
            (0, Leaves::Fors) => self.fors_leaves(indices, opening),
            _ => {
                let left = self.subtrees(level - 1, indices.children(0), opening);
                let right = self.subtrees(level - 1, indices.children(1), opening);
                self.parents(level, indices, &left, &right)
            }
        };
        self.keep_sibling(level, indices, &nodes, opening);
        nodes
    }

    fn parents(&mut self, level: u32, indices: Indices, left: &Nodes, right: &Nodes) -> Nodes {
        self.h.set_field(HEIGHT, |_| level);
        self.h.set_field(INDEX, |lane| indices.of(lane));
        self.h.set_nodes(0, left);
        self.h.set_nodes(1, right);
        let mut parents = Nodes::default();
        self.h.hash(&mut parents);
        parents
    }

    fn keep_sibling(&self, level: u32, indices: Indices, nodes: &Nodes, opening: &mut Opening<'_>) {
        let (n, sibling) = (self.p.n, (opening.leaf >> level) ^ 1);
        // The root's level has no place in the path.
        let place = opening.path.get_mut(level as usize * n..(level as usize + 1) * n);
        if let (Some(lane), Some(place)) = (indices.lane_of(sibling), place) {
            nodes.get(lane, place);
        }
    }

    fn fors_leaves(&mut self, indices: Indices, opening: &mut Opening<'_>) -> Nodes {
        let secret = &mut self.secret[0];
        self.prf.set_field(INDEX, |lane| indices.of(lane));
        self.prf.hash(secret);
        if let Some(lane) = indices.lane_of(opening.leaf) {
            secret.get(lane, opening.revealed);
        }
        self.f.set_field(INDEX, |lane| indices.of(lane));
        self.f.set_nodes(0, secret);
        self.f.hash(secret);
        *secret
    }

    /// wots_pkGen (algorithm 6) in each lane, and wots_sign (algorithm 7) on the way.
    fn wots_leaves(
        &mut self,
        indices: Indices,
        digits: &[u32],
        opening: &mut Opening<'_>,
    ) -> Nodes {
        let Self { p, prf, f, t, secret, .. } = self;
        for (hasher, kind) in
            [(&mut *prf, Kind::WotsPrf), (&mut *f, Kind::WotsHash), (&mut *t, Kind::WotsPk)]
        {
            hasher.set_address(Address::new(opening.at, kind));
            hasher.set_field(KEY_PAIR, |lane| indices.of(lane));
        }
        let (value, signer) = (&mut secret[0], indices.lane_of(opening.leaf));
        for (chain, out) in opening.revealed.chunks_mut(p.n).enumerate() {
            prf.set_field(CHAIN, |_| chain as u32);
            f.set_field(CHAIN, |_| chain as u32);
            prf.hash(value);
            for step in 0..=CHAIN_STEPS {
                if let Some(lane) = signer.filter(|_| step == digits[chain]) {
                    value.get(lane, out);
                }
                if step < CHAIN_STEPS {
                    f.set_field(STEP, |_| step);
                    f.set_nodes(0, value);
                    f.hash(value);
                }
            }
            t.set_nodes(chain, value);
        }
        t.hash(value);
        *value
    }
}

/// Which node of a level each lane holds: `first`, and then one in every 2^`spacing`.
#[derive(Clone, Copy)]
struct Indices {
    first: u32,
    spacing: u32,
}

impl Indices {
    fn adjacent(first: u32) -> Self {
        Self { first, spacing: 0 }
    }

    /// The left children for `side` 0, and the right ones for 1.
    fn children(self, side: u32) -> Self {
        Self { first: 2 * self.first + side, spacing: self.spacing + 1 }
    }

    fn of(self, lane: usize) -> u32 {
        self.first + ((lane as u32) << self.spacing)
    }

    fn lane_of(self, index: u32) -> Option<usize> {
        let lane = (index.checked_sub(self.first)? >> self.spacing) as usize;
        (lane < LANES && self.of(lane) == index).then_some(lane)
    }
}
