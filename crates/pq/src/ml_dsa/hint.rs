//! The hints of a signature. They are public and few, so every back end shares this code.

use core::hint::select_unpredictable;

use super::kernels::HintBits;
use super::params::{Gamma2, MAX_K};
use super::poly::Poly;
use crate::Error;

/// HintBitPack (algorithm 20), into ω + k bytes. Takes at most ω hints.
pub(super) fn vartime_pack(hints: &[HintBits], out: &mut [u8]) {
    let (indices, ends) = out.split_at_mut(out.len() - hints.len());
    indices.fill(0);
    let mut count = 0;
    for (row, end) in hints.iter().zip(ends) {
        for (word, base) in row.as_chunks().0.iter().zip([0, 64, 128, 192]) {
            let mut word = u64::from_le_bytes(*word);
            while word != 0 {
                indices[count] = base + word.trailing_zeros() as u8;
                count += 1;
                word &= word - 1;
            }
        }
        *end = count as u8;
    }
}

/// HintBitUnpack (algorithm 21): the hinted indices of each row, from ω + k bytes.
///
/// Each set of hints has one encoding, and any other is refused, or signatures would be malleable.
pub(super) fn unpack(bytes: &[u8], omega: usize) -> Result<[&[u8]; MAX_K], Error> {
    let (indices, ends) = bytes.split_at(omega);
    let mut rows = [&[][..]; MAX_K];
    let mut start = 0;
    for (row, &end) in rows.iter_mut().zip(ends) {
        // Refuses both a counter that decreases and one beyond ω.
        *row = indices.get(start..end.into()).ok_or(Error::MalformedSignature)?;
        if !row.is_sorted_by(|a, b| a < b) {
            return Err(Error::MalformedSignature);
        }
        start = end.into();
    }
    if indices[start..].iter().any(|&unused| unused != 0) {
        return Err(Error::MalformedSignature);
    }
    Ok(rows)
}

/// UseHint (algorithm 40), on the two results of Decompose.
pub(super) fn vartime_apply(gamma2: Gamma2, indices: &[u8], low: &Poly, high: &mut Poly) {
    let steps = gamma2.steps();
    for i in indices.iter().map(|&i| usize::from(i)) {
        // Zero steps down. The direction is a coin toss, which a branch would mispredict.
        let stepped = high.0[i] + select_unpredictable(low.0[i] > 0, 1, steps - 1);
        high.0[i] = select_unpredictable(stepped >= steps, stepped - steps, stepped);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hints_have_exactly_one_encoding() {
        // ω = 4 and k = 2.
        assert_eq!(unpack(&[3, 9, 1, 0, 2, 3], 4).unwrap()[..2], [&[3, 9][..], &[1]]);
        assert_eq!(unpack(&[0, 1, 2, 255, 0, 4], 4).unwrap()[..2], [&[][..], &[0, 1, 2, 255]]);
        for (bytes, fault) in [
            ([3, 3, 1, 0, 2, 3], "repeated index"),
            ([9, 3, 1, 0, 2, 3], "falling indices"),
            ([3, 9, 1, 1, 2, 3], "padding"),
            ([3, 9, 0, 0, 2, 1], "falling counters"),
            ([1, 2, 3, 4, 2, 5], "last counter beyond omega"),
            ([1, 2, 3, 4, 255, 255], "first counter beyond omega"),
        ] {
            assert_eq!(unpack(&bytes, 4), Err(Error::MalformedSignature), "{fault}");
        }
    }

    #[test]
    fn a_hint_steps_up_only_for_positive_low_bits_and_wraps_both_ways() {
        for (gamma2, top) in [(Gamma2::Q88, 43), (Gamma2::Q32, 15)] {
            let (mut low, mut high) = (Poly::default(), Poly::default());
            low.0[..6].copy_from_slice(&[1, 0, -1, 0, 1, 1]);
            high.0[..6].copy_from_slice(&[5, 5, 5, 0, top, 5]);
            vartime_apply(gamma2, &[0, 1, 2, 3, 4], &low, &mut high);
            assert_eq!(high.0[..6], [6, 4, 4, top, 0, 5]);
        }
    }
}
