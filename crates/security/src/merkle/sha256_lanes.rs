//! SHA-256 of many messages, sixteen or two at a time where the CPU gains by it.

use alloc::vec::Vec;
use core::array;

use ndnseal_simd::sha256::{IV, Kernel};
use sha2::{Digest, Sha256};

use super::Hash;

const BLOCK_LEN: usize = 64;

/// With fewer messages than this, sixteen lanes take longer than pairs.
const WORTH_SIXTEEN: usize = 7;

/// Appends the hash of `prefix` and then the message, for each of `items`.
pub(super) fn hash_all<T>(
    prefix: u8,
    items: &[T],
    message: impl Fn(&T) -> &[u8],
    out: &mut Vec<Hash>,
) {
    let same_length = items.chunk_by(|a, b| message(a).len() == message(b).len());
    for group in same_length.flat_map(|run| run.chunks(16)) {
        if group.len() >= WORTH_SIXTEEN
            && let Some(kernel) = Kernel::sixteen()
        {
            // Spare lanes repeat the last message.
            let lanes = array::from_fn(|lane| message(&group[lane.min(group.len() - 1)]));
            if let Some(hashes) = hash_lanes(prefix, lanes, kernel) {
                out.extend(&hashes[..group.len()]);
                continue;
            }
        }
        for pair in group.chunks(2) {
            if let [a, b] = pair
                && let Some(kernel) = Kernel::two()
                && let Some(hashes) = hash_lanes(prefix, [a, b].map(&message), kernel)
            {
                out.extend(hashes);
            } else {
                out.extend(pair.iter().map(|item| hash_one(prefix, message(item))));
            }
        }
    }
}

pub(super) fn hash_one(prefix: u8, message: &[u8]) -> Hash {
    Sha256::new().chain_update([prefix]).chain_update(message).finalize().into()
}

/// Hashes messages of one length. `None` unless they fill a block.
// Out of line, so that a verifier of single segments needs no stack for the lanes.
#[inline(never)]
fn hash_lanes<const N: usize>(
    prefix: u8,
    messages: [&[u8]; N],
    kernel: Kernel<N>,
) -> Option<[Hash; N]> {
    let len = messages[0].len();
    let rest_len = len.checked_sub(BLOCK_LEN - 1)? % BLOCK_LEN;
    let mut states = [IV; N];
    let heads = messages.map(|message| {
        let mut head = [prefix; BLOCK_LEN];
        head[1..].copy_from_slice(&message[..BLOCK_LEN - 1]);
        [head]
    });
    kernel.compress(&mut states, heads.each_ref().map(|head| &head[..]));
    kernel.compress(&mut states, messages.map(|message| message[BLOCK_LEN - 1..].as_chunks().0));

    // The padding is a one bit, zeros, and the length in bits as eight bytes.
    let blocks = (rest_len + 9).div_ceil(BLOCK_LEN);
    let tails = messages.map(|message| {
        let mut tail = [[0; BLOCK_LEN]; 2];
        tail[0][..rest_len].copy_from_slice(&message[len - rest_len..]);
        tail[0][rest_len] = 0x80;
        tail[blocks - 1][BLOCK_LEN - 8..].copy_from_slice(&(8 * (len as u64 + 1)).to_be_bytes());
        tail
    });
    kernel.compress(&mut states, tails.each_ref().map(|tail| &tail[..blocks]));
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
    fn lanes_agree_with_single_hashes_at_every_padding_and_count() {
        let mut bytes = [0; 8300];
        fastrand::Rng::with_seed(3).fill(&mut bytes);
        for (len, prefix) in (0..260).chain([1024, 4096, 8000, 8192]).zip([0, 1].iter().cycle()) {
            // Full lanes and any number more, then one of another length, and then a pair.
            let lengths = (0..16 + len % 17).map(|_| len).chain([len + 1, len, len]);
            let messages: Vec<_> = lengths.enumerate().map(|(at, n)| &bytes[at..][..n]).collect();
            let mut hashes = Vec::new();
            hash_all(*prefix, &messages, |message| message, &mut hashes);
            assert!(messages.iter().map(|message| hash_one(*prefix, message)).eq(hashes), "{len}");
        }
    }
}
