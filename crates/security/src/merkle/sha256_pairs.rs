//! SHA-256 of many messages, two at a time where the CPU gains by it.

use alloc::vec::Vec;

use ndnseal_pq::tree_kernels::sha256_compress_two;
use sha2::{Digest, Sha256};

use super::Hash;

/// FIPS 180-4, section 5.3.3.
const IV: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];
const BLOCK_LEN: usize = 64;

/// Appends the hash of `prefix` and then the message, for each of `messages`.
pub(super) fn hash_all<'a>(
    prefix: u8,
    mut messages: impl Iterator<Item = &'a [u8]>,
    out: &mut Vec<Hash>,
) {
    while let Some(first) = messages.next() {
        let second = messages.next();
        match second.and_then(|second| hash_two(prefix, [first, second])) {
            Some(hashes) => out.extend(hashes),
            None => out.extend([first].into_iter().chain(second).map(|m| hash_one(prefix, m))),
        }
    }
}

pub(super) fn hash_one(prefix: u8, message: &[u8]) -> Hash {
    Sha256::new().chain_update([prefix]).chain_update(message).finalize().into()
}

/// `None` without a kernel, or unless the messages have one length and fill a block.
fn hash_two(prefix: u8, messages: [&[u8]; 2]) -> Option<[Hash; 2]> {
    let len = messages[0].len();
    if len != messages[1].len() || len < BLOCK_LEN - 1 {
        return None;
    }
    let mut states = [IV; 2];
    let heads = messages.map(|message| {
        let mut head = [prefix; BLOCK_LEN];
        head[1..].copy_from_slice(&message[..BLOCK_LEN - 1]);
        [head]
    });
    sha256_compress_two(&mut states, [&heads[0], &heads[1]])?;
    let [(first, first_rest), (second, second_rest)] =
        messages.map(|message| message[BLOCK_LEN - 1..].as_chunks());
    sha256_compress_two(&mut states, [first, second])?;

    // The padding is a one bit, zeros, and the length in bits as eight bytes.
    let blocks = (first_rest.len() + 9).div_ceil(BLOCK_LEN);
    let tails = [first_rest, second_rest].map(|rest| {
        let mut tail = [[0; BLOCK_LEN]; 2];
        tail[0][..rest.len()].copy_from_slice(rest);
        tail[0][rest.len()] = 0x80;
        tail[blocks - 1][BLOCK_LEN - 8..].copy_from_slice(&(8 * (len as u64 + 1)).to_be_bytes());
        tail
    });
    sha256_compress_two(&mut states, [&tails[0][..blocks], &tails[1][..blocks]])?;
    Some(states.map(|state| {
        let mut hash = Hash::default();
        hash.copy_from_slice(state.map(u32::to_be_bytes).as_flattened());
        hash
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_agree_with_single_hashes_at_every_padding() {
        let mut bytes = [0; 8300];
        fastrand::Rng::with_seed(3).fill(&mut bytes);
        for (len, prefix) in (0..260).chain([1024, 4096, 8000, 8192]).zip([0, 1].iter().cycle()) {
            // A pair, a pair of two lengths, and one left over.
            let messages = [(0, len), (1, len), (2, len), (3, len + 1), (4, len)]
                .map(|(start, len)| &bytes[start..][..len]);
            let mut hashes = Vec::new();
            hash_all(*prefix, messages.into_iter(), &mut hashes);
            assert_eq!(hashes, messages.map(|message| hash_one(*prefix, message)), "{len}");
        }
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn a_cpu_with_sha_instructions_hashes_in_pairs() {
        assert_eq!(hash_two(0, [&[0; 64]; 2]).is_some(), std::is_x86_feature_detected!("sha"));
    }
}
