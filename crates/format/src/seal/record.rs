//! One record in the seal of a live stream.

use std::ops::Range;

use ndnseal_security::Hash;

use super::{HASH_LEN, decode_leaves};
use crate::frame::{append_checksum, strip_checksum};
use crate::{Error, Input};

/// The sizes of the packets and of the leaves, and four bytes of the hash of those two.
const HEADER_LEN: usize = 12;
/// Above the leaves of the largest checkpoint, 1 GiB in segments of 256 bytes, with its packets.
const MAX_LEN: u64 = 129 << 20;

/// A checkpoint's packets, and the leaves that it completes.
pub(super) struct CheckpointRecord<'a> {
    pub(super) packets: &'a [u8],
    pub(super) leaves: &'a [Hash],
}

impl<'a> CheckpointRecord<'a> {
    /// Reads the record at `start` of a log of `total` bytes into `buffer`. `None` ends the log.
    ///
    /// A last record that a crash tore was never served, so it is ignored. Damage before the last
    /// record is an error, since signing on from there would fork the stream.
    pub(super) fn read<I: Input + ?Sized>(
        input: &I,
        start: u64,
        total: u64,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<Self>, I::Error> {
        let damaged = || Err(input.refuse(Error::Damaged));
        let mut found = [0; HEADER_LEN];
        if !input.fill(start, &mut found)? {
            return Ok(None);
        }
        let [packets_len, leaves_len] =
            [0, 1].map(|field| u32::from_be_bytes(found.as_chunks().0[field]));
        if found != header(packets_len, leaves_len) {
            return if is_zeros(input, start..total)? { Ok(None) } else { damaged() };
        }
        let len = HEADER_LEN as u64 + u64::from(packets_len) + u64::from(leaves_len) + HASH_LEN;
        if len > MAX_LEN {
            return damaged();
        }
        let end = start + len;
        if end > total {
            return Ok(None);
        }
        buffer.resize(len as usize, 0);
        if !input.fill(start, buffer)? {
            return Err(input.refuse(Error::Truncated));
        }
        let Ok(body) = strip_checksum(buffer) else {
            return if end == total { Ok(None) } else { damaged() };
        };
        let (packets, leaves) = body[HEADER_LEN..].split_at(packets_len as usize);
        let leaves = decode_leaves(leaves).map_err(|error| input.refuse(error))?;
        Ok(Some(Self { packets, leaves }))
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let leaves = self.leaves.as_flattened();
        let header = header(self.packets.len() as u32, leaves.len() as u32);
        let mut bytes = [&header, self.packets, leaves].concat();
        append_checksum(&mut bytes);
        bytes
    }

    /// Where the packets are in the log and where the record ends, if it starts at `start`.
    pub(super) fn extent(&self, start: u64) -> (Range<u64>, u64) {
        let first = start + HEADER_LEN as u64;
        let packets = first..first + self.packets.len() as u64;
        let end = packets.end + size_of_val(self.leaves) as u64 + HASH_LEN;
        (packets, end)
    }
}

pub(super) fn header(packets_len: u32, leaves_len: u32) -> [u8; HEADER_LEN] {
    let mut fields = [packets_len.to_be_bytes(), leaves_len.to_be_bytes(), [0; 4]];
    blake3::Hasher::new().update(fields[..2].as_flattened()).finalize_xof().fill(&mut fields[2]);
    fields.as_flattened().try_into().expect("three fields of four bytes")
}

/// After a power cut, a file can have its new length and zeros for its new bytes.
fn is_zeros<I: Input + ?Sized>(input: &I, bytes: Range<u64>) -> Result<bool, I::Error> {
    let mut buffer = [0; 4096];
    for offset in bytes.step_by(buffer.len()) {
        input.fill(offset, &mut buffer)?;
        if buffer != [0; 4096] {
            return Ok(false);
        }
    }
    Ok(true)
}
