//! One record in the seal of a live stream. `docs/format.md` gives its layout.

use std::ops::Range;

use ndnseal_security::Hash;

use super::{DAMAGED, bad, decode_leaves};
use crate::Error;
use crate::storage::Source;

/// The sizes of the packets and of the leaves, and four bytes of the hash of those two.
const HEAD_LEN: usize = 12;
const CHECKSUM_LEN: usize = 32;
/// Above the leaves of the largest checkpoint, 1 GiB in segments of 256 bytes, with its packets.
const MAX_LEN: u64 = 129 << 20;

/// A checkpoint's packets, and the leaves that it completes.
pub(super) struct Record<'a> {
    pub(super) packets: &'a [u8],
    pub(super) leaves: &'a [Hash],
}

impl<'a> Record<'a> {
    /// Reads the record at `start` of a log of `total` bytes into `buffer`. `None` ends the log.
    ///
    /// A last record that a crash tore was never served, and counts as none. Damage before it is
    /// an error, since signing on from there would fork the stream.
    pub(super) fn read(
        source: &dyn Source,
        start: u64,
        total: u64,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<Self>, Error> {
        let mut found = [0; HEAD_LEN];
        if !source.read_at(start, &mut found)? {
            return Ok(None);
        }
        let [packets_len, leaves_len] =
            [0, 1].map(|field| u32::from_be_bytes(found.as_chunks().0[field]));
        if found != head(packets_len, leaves_len) {
            let is_torn = is_zeros(source, start..total)?;
            return if is_torn { Ok(None) } else { Err(bad(source, DAMAGED)) };
        }
        let len = (HEAD_LEN + CHECKSUM_LEN) as u64 + u64::from(packets_len) + u64::from(leaves_len);
        if len > MAX_LEN {
            return Err(bad(source, DAMAGED));
        }
        let end = start + len;
        if end > total {
            return Ok(None);
        }
        source.read_exactly(start..end, buffer)?;
        let (body, checksum) = buffer.split_at(buffer.len() - CHECKSUM_LEN);
        if blake3::hash(body) != *checksum {
            return if end == total { Ok(None) } else { Err(bad(source, DAMAGED)) };
        }
        let (packets, leaves) = body[HEAD_LEN..].split_at(packets_len as usize);
        Ok(Some(Self { packets, leaves: decode_leaves(source, leaves)? }))
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let leaves = self.leaves.as_flattened();
        let head = head(self.packets.len() as u32, leaves.len() as u32);
        let mut bytes = [&head, self.packets, leaves].concat();
        bytes.extend_from_slice(blake3::hash(&bytes).as_bytes());
        bytes
    }

    pub(super) fn encoded_len(&self) -> u64 {
        (HEAD_LEN + self.packets.len() + size_of_val(self.leaves) + CHECKSUM_LEN) as u64
    }

    /// Where the packets are in the log, if the record is at `start`.
    pub(super) fn packets_at(&self, start: u64) -> Range<u64> {
        let first = start + HEAD_LEN as u64;
        first..first + self.packets.len() as u64
    }
}

pub(super) fn head(packets_len: u32, leaves_len: u32) -> [u8; HEAD_LEN] {
    let mut head = [packets_len.to_be_bytes(), leaves_len.to_be_bytes(), [0; 4]];
    blake3::Hasher::new().update(head[..2].as_flattened()).finalize_xof().fill(&mut head[2]);
    head.as_flattened().try_into().expect("three fields of four bytes")
}

/// After a power cut, a file can have its new length and zeros for its new bytes.
fn is_zeros(source: &dyn Source, bytes: Range<u64>) -> Result<bool, Error> {
    let mut buffer = [0; 4096];
    for offset in bytes.step_by(buffer.len()) {
        source.read_at(offset, &mut buffer)?;
        if buffer != [0; 4096] {
            return Ok(false);
        }
    }
    Ok(true)
}
