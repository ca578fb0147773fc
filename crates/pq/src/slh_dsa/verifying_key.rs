use alloc::vec;
use core::{array, fmt};

use ndnseal_simd::blake3::LANES;

use super::address::{Address, CHAIN, HEIGHT, INDEX, Kind, STEP};
use super::hash::{LaneHasher, Node, Nodes, hash_one};
use super::params::{CHAIN_STEPS, MAX_CHAINS, MAX_N, ParameterSet, Position};
use crate::message::{Message, absorb};
use crate::{Backend, Error};

/// A public key.
#[derive(Clone)]
pub struct VerifyingKey {
    pub(super) backend: Backend,
    set: ParameterSet,
    /// PK.seed ‖ PK.root, then zeros.
    encoded: [u8; 2 * MAX_N],
}

impl VerifyingKey {
    /// Reads PK.seed ‖ PK.root.
    ///
    /// # Errors
    /// [`Error::KeyLength`]. Any bytes of the right length are a key.
    pub fn decode(set: ParameterSet, bytes: &[u8]) -> Result<Self, Error> {
        Self::decode_on(crate::backend(), set, bytes)
    }

    /// The encoding that [`Self::decode`] reads.
    pub fn as_bytes(&self) -> &[u8] {
        &self.encoded[..self.set.public_key_len()]
    }

    /// The key's parameter set.
    pub fn parameter_set(&self) -> ParameterSet {
        self.set
    }

    /// Checks a signature on `message` under `context` (slh_verify of FIPS 205).
    ///
    /// # Errors
    /// [`Error::ContextTooLong`], [`Error::SignatureLength`] or [`Error::InvalidSignature`].
    pub fn verify(&self, message: &[u8], context: &[u8], signature: &[u8]) -> Result<(), Error> {
        self.verify_internal(Message::external(message, context)?, signature)
    }

    pub(super) fn decode_on(
        backend: Backend,
        set: ParameterSet,
        bytes: &[u8],
    ) -> Result<Self, Error> {
        if bytes.len() != set.public_key_len() {
            return Err(Error::KeyLength { expected: set.public_key_len(), actual: bytes.len() });
        }
        let mut encoded = [0; 2 * MAX_N];
        encoded[..bytes.len()].copy_from_slice(bytes);
        Ok(Self { backend, set, encoded })
    }

    pub(super) fn seed(&self) -> &[u8] {
        &self.encoded[..self.set.params().n]
    }

    /// H_msg. A set reads only its first m bytes.
    pub(super) fn digest(&self, r: &[u8], message: Message<'_>) -> [u8; 64] {
        let (mut hasher, mut digest) = (blake3::Hasher::new(), [0; 64]);
        hasher.update(r).update(self.as_bytes());
        message.parts().iter().for_each(|part| absorb(&mut hasher, part));
        hasher.finalize_xof().fill(&mut digest);
        digest
    }

    /// slh_verify_internal (algorithm 20).
    pub(super) fn verify_internal(
        &self,
        message: Message<'_>,
        signature: &[u8],
    ) -> Result<(), Error> {
        let (p, expected) = (self.set.params(), self.set.signature_len());
        if signature.len() != expected {
            return Err(Error::SignatureLength { expected, actual: signature.len() });
        }
        let (r, rest) = signature.split_at(p.n);
        let (fors, layers) = rest.split_at(p.k * p.fors_tree_len());
        let digest = self.digest(r, message);
        let mut at = p.position(&digest);
        let f = &mut LaneHasher::new(self.backend, self.seed(), 1);
        let mut node = self.fors_key(f, at, &digest, fors);
        for layer in layers.chunks(p.xmss_len()) {
            let (wots, path) = layer.split_at(p.chains() * p.n);
            node = self.xmss_root(at, self.wots_key(f, at, &node, wots), path);
            at = at.above(&p);
        }
        if node[..p.n] == self.as_bytes()[p.n..] { Ok(()) } else { Err(Error::InvalidSignature) }
    }

    /// fors_pkFromSig (algorithm 17), with one tree in each lane.
    fn fors_key(
        &self,
        f: &mut LaneHasher,
        at: Position,
        digest: &[u8; 64],
        signature: &[u8],
    ) -> Node {
        let p = self.set.params();
        let mut h = LaneHasher::new(self.backend, self.seed(), 2);
        f.set_address(Address::new(at, Kind::ForsTree));
        h.set_address(Address::new(at, Kind::ForsTree));
        let mut roots = vec![0; p.k * p.n];
        for (pass, roots) in roots.chunks_mut(LANES * p.n).enumerate() {
            // Spare lanes repeat the last tree.
            let trees: [_; LANES] = array::from_fn(|lane| (pass * LANES + lane).min(p.k - 1));
            let leaves = trees.map(|tree| p.fors_leaf(digest, tree));
            let given = |slot: u32| {
                let mut nodes = Nodes::default();
                for (lane, tree) in trees.into_iter().enumerate() {
                    let start = tree * p.fors_tree_len() + slot as usize * p.n;
                    nodes.set(lane, &signature[start..][..p.n]);
                }
                nodes
            };
            let mut nodes = given(0);
            f.set_field(INDEX, |lane| leaves[lane]);
            f.set_nodes(0, &nodes);
            f.hash(&mut nodes);
            for level in 1..=p.a {
                let mut siblings = given(level);
                nodes.swap_where(&mut siblings, |lane| (leaves[lane] >> (level - 1)) & 1 == 1);
                h.set_field(HEIGHT, |_| level);
                h.set_field(INDEX, |lane| leaves[lane] >> level);
                h.set_nodes(0, &nodes);
                h.set_nodes(1, &siblings);
                h.hash(&mut nodes);
            }
            roots.chunks_mut(p.n).enumerate().for_each(|(lane, root)| nodes.get(lane, root));
        }
        hash_one(self.seed(), Address::new(at, Kind::ForsRoots), &[&roots])
    }

    /// wots_pkFromSig (algorithm 8), with one chain in each lane.
    fn wots_key(&self, f: &mut LaneHasher, at: Position, message: &Node, signature: &[u8]) -> Node {
        let p = self.set.params();
        let digits = p.digits(message);
        // Chains that have about as far to go share a pass, and each joins it at its own step.
        let mut order: [_; MAX_CHAINS] = array::from_fn(|chain| chain);
        order[..p.chains()].sort_unstable_by_key(|&chain| digits[chain]);
        let (mut ends, mut nodes) = ([0; MAX_CHAINS * MAX_N], Nodes::default());
        f.set_address(Address::new(at, Kind::WotsHash));
        for chains in order[..p.chains()].chunks(LANES) {
            f.set_field(CHAIN, |lane| chains.get(lane).map_or(0, |&chain| chain as u32));
            let mut waiting = chains.iter().enumerate().peekable();
            for step in digits[chains[0]]..=CHAIN_STEPS {
                while let Some((lane, chain)) = waiting.next_if(|&(_, &c)| digits[c] == step) {
                    nodes.set(lane, &signature[chain * p.n..][..p.n]);
                }
                if step < CHAIN_STEPS {
                    f.set_field(STEP, |_| step);
                    f.set_nodes(0, &nodes);
                    f.hash(&mut nodes);
                }
            }
            for (lane, chain) in chains.iter().enumerate() {
                nodes.get(lane, &mut ends[chain * p.n..][..p.n]);
            }
        }
        hash_one(self.seed(), Address::new(at, Kind::WotsPk), &[&ends[..signature.len()]])
    }

    /// The climb of xmss_pkFromSig (algorithm 11).
    fn xmss_root(&self, at: Position, mut node: Node, path: &[u8]) -> Node {
        let n = self.set.params().n;
        for (below, sibling) in path.chunks(n).enumerate() {
            let level = below as u32 + 1;
            let address =
                Address::new(at, Kind::Tree).with(HEIGHT, level).with(INDEX, at.leaf >> level);
            let is_left = (at.leaf >> below) & 1 == 0;
            let pair = if is_left { [&node[..n], sibling] } else { [sibling, &node[..n]] };
            node = hash_one(self.seed(), address, &pair);
        }
        node
    }
}

impl PartialEq for VerifyingKey {
    fn eq(&self, other: &Self) -> bool {
        (self.set, self.encoded) == (other.set, other.encoded)
    }
}

impl Eq for VerifyingKey {}

impl fmt::Debug for VerifyingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("VerifyingKey");
        f.field("set", &self.set).field("backend", &self.backend).finish_non_exhaustive()
    }
}
