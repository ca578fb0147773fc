//! What surrounds a stored file: a magic number and a format number, and in most a final checksum.

use ndnseal_security::Hash;

use crate::Error;

/// The size of a magic number and a format number together.
pub const PREAMBLE_LEN: usize = 12;

/// The eight bytes that say what kind of file follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Magic(pub [u8; 8]);

impl Magic {
    /// The seal of a file or directory.
    pub const FILE_SEAL: Self = Self(*b"NDNSEALF");
    /// The seal of a live stream.
    pub const STREAM_SEAL: Self = Self(*b"NDNSEALS");
    /// The journal from which a download resumes.
    pub const RESUME: Self = Self(*b"NDNSEALR");
    /// The record of what a download put in place, which an update starts from.
    pub const UPDATE: Self = Self(*b"NDNSEALU");
    /// A repository's file for one version.
    pub const VERSION: Self = Self(*b"NDNSEALV");
    /// A repository's pack of chunks.
    pub const PACK: Self = Self(*b"NDNSEALP");
    /// A repository's index file.
    pub const INDEX: Self = Self(*b"NDNSEALI");

    /// The format number that this release writes. It reads all earlier ones.
    pub fn format(self) -> u32 {
        if matches!(self, Self::INDEX | Self::VERSION | Self::UPDATE) { 2 } else { 1 }
    }

    /// The format number of `bytes`, which [`strip`](Self::strip) has accepted.
    pub fn format_of(bytes: &[u8]) -> u32 {
        bytes.get(8..PREAMBLE_LEN).and_then(|it| it.try_into().ok()).map_or(0, u32::from_be_bytes)
    }

    /// The magic number followed by the format number: the start of a new file.
    pub fn preamble(self) -> Vec<u8> {
        [&self.0[..], &self.format().to_be_bytes()].concat()
    }

    /// True if `bytes` start with the magic number, whatever their format number.
    pub fn starts(self, bytes: &[u8]) -> bool {
        bytes.starts_with(&self.0)
    }

    /// What follows the preamble in `bytes`.
    pub fn strip(self, bytes: &[u8]) -> Result<&[u8], Error> {
        let (preamble, rest) = bytes.split_first_chunk::<PREAMBLE_LEN>().ok_or(Error::Truncated)?;
        let [magic @ .., a, b, c, d] = *preamble;
        match u32::from_be_bytes([a, b, c, d]) {
            _ if magic != self.0 => Err(Error::WrongMagic),
            0 => Err(Error::Damaged),
            known if known <= self.format() => Ok(rest),
            later => Err(Error::LaterFormat(later)),
        }
    }

    /// What is between the preamble and the checksum in `bytes`, which are a whole file.
    pub fn strip_checked(self, bytes: &[u8]) -> Result<&[u8], Error> {
        self.strip(bytes)?;
        self.strip(strip_checksum(bytes)?)
    }
}

/// Appends the BLAKE3 hash of `bytes` to them.
pub fn append_checksum(bytes: &mut Vec<u8>) {
    let checksum = blake3::hash(bytes);
    bytes.extend_from_slice(checksum.as_bytes());
}

/// Checks and removes what [`append_checksum`] added.
pub fn strip_checksum(bytes: &[u8]) -> Result<&[u8], Error> {
    let (body, checksum): (_, &Hash) = bytes.split_last_chunk().ok_or(Error::Truncated)?;
    if blake3::hash(body) == *checksum { Ok(body) } else { Err(Error::Damaged) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fault_of_a_frame_has_its_own_error() {
        let mut file = Magic::INDEX.preamble();
        file.push(7);
        append_checksum(&mut file);
        assert_eq!(Magic::INDEX.strip_checked(&file).unwrap(), [7]);
        assert!(matches!(Magic::VERSION.strip_checked(&file), Err(Error::WrongMagic)));
        assert!(matches!(Magic::INDEX.strip_checked(&file[..11]), Err(Error::Truncated)));
        file[12] ^= 1;
        assert!(matches!(Magic::INDEX.strip_checked(&file), Err(Error::Damaged)));
        file[11] = 9;
        assert!(matches!(Magic::INDEX.strip_checked(&file), Err(Error::LaterFormat(9))));
    }
}
