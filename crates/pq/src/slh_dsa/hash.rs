//! PRF, F, H and T, which are all BLAKE3 of PK.seed ‖ ADRS ‖ some nodes, cut to n bytes.

use core::array;

use ndnseal_simd::blake3::{self as lanes, CHUNK_END, CHUNK_START, IV, PARENT, ROOT, Tweak, Word};

use super::address::Address;
use super::params::MAX_N;
use crate::Backend;
use crate::secret::SecretBuf;

/// The chunk size of the BLAKE3 specification, section 2.
const CHUNK_WORDS: usize = 256;

/// One node. Only the first n bytes count.
pub(super) type Node = [u8; MAX_N];

/// One node in each lane. Only the first n/4 words count.
#[derive(Clone, Copy, Default)]
pub(super) struct Nodes([Word; 8]);

impl Nodes {
    pub(super) fn set(&mut self, lane: usize, node: &[u8]) {
        for (word, bytes) in self.0.iter_mut().zip(node.as_chunks().0) {
            word.0[lane] = u32::from_le_bytes(*bytes);
        }
    }

    pub(super) fn get(&self, lane: usize, node: &mut [u8]) {
        for (word, bytes) in self.0.iter().zip(node.as_chunks_mut().0) {
            *bytes = word.0[lane].to_le_bytes();
        }
    }

    /// Exchanges the lanes that `chosen` picks. The choice is not secret.
    pub(super) fn swap_where(&mut self, other: &mut Self, chosen: impl Fn(usize) -> bool) {
        let masks = Word(array::from_fn(|lane| if chosen(lane) { !0 } else { 0 }));
        for (ours, theirs) in self.0.iter_mut().zip(&mut other.0) {
            for ((ours, theirs), mask) in ours.0.iter_mut().zip(&mut theirs.0).zip(masks.0) {
                let difference = (*ours ^ *theirs) & mask;
                (*ours, *theirs) = (*ours ^ difference, *theirs ^ difference);
            }
        }
    }

    /// Lane i of the result is lane `source(i)`.
    pub(super) fn permuted(&self, source: impl Fn(usize) -> usize) -> Self {
        Self(self.0.map(|word| Word(array::from_fn(|lane| word.0[source(lane)]))))
    }
}

/// The input of one hash in each lane. It persists, so a caller rewrites only what changes.
pub(super) struct LaneHasher {
    backend: Backend,
    node_words: usize,
    len: usize,
    /// `len` words, then zeros to the end of the block.
    words: SecretBuf<Word>,
}

impl LaneHasher {
    /// A hasher of `nodes` nodes at a time.
    pub(super) fn new(backend: Backend, pk_seed: &[u8], nodes: usize) -> Self {
        let node_words = pk_seed.len() / 4;
        let len = node_words + 8 + nodes * node_words;
        let mut words = SecretBuf::zeroed(len.next_multiple_of(16));
        for (word, bytes) in words.iter_mut().zip(pk_seed.as_chunks().0) {
            *word = Word::splat(u32::from_le_bytes(*bytes));
        }
        Self { backend, node_words, len, words }
    }

    pub(super) fn set_address(&mut self, address: Address) {
        for (field, value) in address.0.into_iter().enumerate() {
            self.set_field(field, |_| value);
        }
    }

    /// Sets one word of the address to `value(lane)`.
    #[inline]
    pub(super) fn set_field(&mut self, field: usize, value: impl Fn(usize) -> u32) {
        self.words[self.node_words + field] = Word(array::from_fn(|lane| value(lane).swap_bytes()));
    }

    #[inline]
    pub(super) fn set_nodes(&mut self, slot: usize, nodes: &Nodes) {
        let words = self.node_words;
        self.words[(1 + slot) * words + 8..][..words].copy_from_slice(&nodes.0[..words]);
    }

    #[inline]
    pub(super) fn hash(&self, out: &mut Nodes) {
        self.subtree(0, self.len, ROOT, &mut out.0);
    }

    /// The chaining value of `len` words from word `start` on, where a chunk begins.
    fn subtree(&self, start: usize, len: usize, root: u32, out: &mut [Word; 8]) {
        const KEY: [Word; 8] = {
            let (mut key, mut i) = ([Word::splat(0); 8], 0);
            while i < 8 {
                key[i] = Word::splat(IV[i]);
                i += 1;
            }
            key
        };
        let tweak = |words: usize, flags| Tweak {
            counter: Word::splat(if flags & PARENT == 0 {
                (start / CHUNK_WORDS) as u32
            } else {
                0
            }),
            block_len: Word::splat(4 * words as u32),
            flags: Word::splat(flags),
        };
        if len > CHUNK_WORDS {
            let left = len.next_power_of_two() / 2;
            let mut block = [Word::default(); 16];
            let halves = block.as_chunks_mut().0;
            self.subtree(start, left, 0, &mut halves[0]);
            self.subtree(start + left, len - left, 0, &mut halves[1]);
            return lanes::compress(self.backend.0, &KEY, &block, &tweak(16, PARENT | root), out);
        }
        let (blocks, last) = (self.words[start..].as_chunks().0, (len - 1) / 16);
        let (mut cv, mut flags, mut chained) = (&KEY, CHUNK_START, None);
        for block in &blocks[..last] {
            lanes::compress(self.backend.0, cv, block, &tweak(16, flags), out);
            (cv, flags) = (chained.insert(*out), 0);
        }
        let tweak = tweak(len - 16 * last, flags | CHUNK_END | root);
        lanes::compress(self.backend.0, cv, &blocks[last], &tweak, out);
    }
}

/// One hash of public nodes, for the steps that have no company.
pub(super) fn hash_one(pk_seed: &[u8], address: Address, nodes: &[&[u8]]) -> Node {
    let mut hasher = blake3::Hasher::new();
    hasher.update(pk_seed).update(address.0.map(u32::to_be_bytes).as_flattened());
    for nodes in nodes {
        hasher.update(nodes);
    }
    hasher.finalize().into()
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::slh_dsa::address::INDEX;
    use ndnseal_simd::blake3::LANES;

    #[test]
    fn every_lane_agrees_with_the_blake3_crate_across_block_and_chunk_seams() {
        let mut rng = fastrand::Rng::with_seed(205);
        for backend in crate::hazmat::backends() {
            for (n, count) in [16, 24, 32].into_iter().flat_map(|n| (1..=67).map(move |c| (n, c))) {
                let mut random = |len| (0..len).map(|_| rng.u8(..)).collect::<Vec<_>>();
                let (seed, address) = (random(n), Address([1, 2, 3, 4, 5, 6, 7, 8]));
                let inputs: [_; LANES] = array::from_fn(|_| random(count * n));
                let (mut hasher, mut nodes) =
                    (LaneHasher::new(backend, &seed, count), Nodes::default());
                hasher.set_address(address);
                hasher.set_field(INDEX, |lane| lane as u32);
                for slot in 0..count {
                    (0..LANES).for_each(|lane| nodes.set(lane, &inputs[lane][slot * n..][..n]));
                    hasher.set_nodes(slot, &nodes);
                }
                hasher.hash(&mut nodes);
                for (lane, input) in inputs.iter().enumerate() {
                    let mut node = Node::default();
                    nodes.get(lane, &mut node);
                    let expected = hash_one(&seed, address.with(INDEX, lane as u32), &[input]);
                    assert_eq!(node, expected, "{count} nodes of {n} bytes on {backend}");
                }
            }
        }
    }
}
