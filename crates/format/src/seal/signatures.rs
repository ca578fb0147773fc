//! Where the `per-segment` scheme keeps its signatures.

use std::ops::Range;

use ndnseal_security::Manifest;

/// SignatureValues in slots of one size, so that a segment's is found by its index.
///
/// A slot is a 2-byte count, the value, and zeros. The count is the length plus one, so that a
/// slot never written differs from one that holds an empty proof.
#[derive(Clone, Copy, Debug)]
pub struct SignatureTable {
    start: u64,
    slot_len: usize,
}

impl SignatureTable {
    /// The table for the segments of `manifest`, at offset `start` of its file.
    pub fn new(manifest: &Manifest, start: u64) -> Self {
        Self { start, slot_len: 2 + manifest.max_signature_len() }
    }

    /// Where the slots of `segments` are in the file.
    pub fn bytes_of(&self, segments: Range<u64>) -> Range<u64> {
        let offset = |index| self.start + index * self.slot_len as u64;
        offset(segments.start)..offset(segments.end)
    }

    /// Appends the slot for `value`.
    pub fn put(&self, value: &[u8], out: &mut Vec<u8>) {
        let end = out.len() + self.slot_len;
        out.extend_from_slice(&(value.len() as u16 + 1).to_be_bytes());
        out.extend_from_slice(value);
        out.resize(end, 0);
    }

    /// The value in each of `slots`, where there is one.
    pub fn values<'a>(&self, slots: &'a [u8]) -> impl Iterator<Item = Option<&'a [u8]>> + use<'a> {
        slots.chunks(self.slot_len).map(|slot| {
            let (count, rest) = slot.split_first_chunk()?;
            rest.get(..usize::from(u16::from_be_bytes(*count)).checked_sub(1)?)
        })
    }
}
