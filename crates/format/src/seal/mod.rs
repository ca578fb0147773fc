//! The seal: all that a server, a mirror or an offline verifier needs beside the content.
//!
//! A file or directory has a [`FileSeal`], and a live stream a [`StreamLog`]. A decoded seal agrees
//! with itself, but its signature has not been verified.

mod file;
mod history;
mod layout;
mod record;
mod signatures;
mod stream;

use bytes::Bytes;
use ndnseal_packet::Data;
use ndnseal_packet::tlv::Reader;
use ndnseal_security::{Certificate, Hash, MAX_CHAIN_LEN, Manifest};

pub use self::file::FileSeal;
pub use self::layout::SealLayout;
pub use self::signatures::SignatureTable;
pub use self::stream::{NewRecord, StreamLog};
use crate::frame::{Magic, PREAMBLE_LEN};
use crate::{Error, Input};

pub(crate) const HASH_LEN: u64 = size_of::<Hash>() as u64;

/// The packets that a consumer needs before any segment.
#[derive(Clone, Debug)]
pub struct Head {
    /// The manifest; for a stream, its latest checkpoint.
    pub manifest: Manifest,
    /// The certificate of the key that signed the manifest, then its issuers.
    pub chain: Vec<Certificate>,
    /// The manifest's pages, which hold an upper layer of the tree.
    pub pages: Vec<Data>,
}

/// Reads a seal's preamble, and returns [`Magic::FILE_SEAL`] or [`Magic::STREAM_SEAL`].
pub fn read_magic<I: Input + ?Sized>(input: &I) -> Result<Magic, I::Error> {
    let mut bytes = [0; PREAMBLE_LEN];
    if !input.fill(0, &mut bytes)? {
        return Err(input.refuse(Error::Truncated));
    }
    let is_stream = Magic::STREAM_SEAL.starts(&bytes);
    let magic = if is_stream { Magic::STREAM_SEAL } else { Magic::FILE_SEAL };
    magic.strip(&bytes).map(|_| magic).map_err(|error| input.refuse(error))
}

/// Refuses a leaf of zeros. No hash is zero, but a hole in a sparse file is, and such a file could
/// fill memory at no cost in disk.
fn decode_leaves(bytes: &[u8]) -> Result<&[Hash], Error> {
    match bytes.as_chunks() {
        (leaves, []) if !leaves.contains(&Hash::default()) => Ok(leaves),
        _ => Err(Error::Damaged),
    }
}

/// A manifest, followed by its chain.
fn encode_packets(manifest: &Manifest, chain: &[Certificate]) -> Vec<u8> {
    let packets = [manifest.packet()].into_iter().chain(chain.iter().map(Certificate::packet));
    packets.map(|packet| &packet.wire()[..]).collect::<Vec<_>>().concat()
}

fn decode_packets(bytes: &[u8]) -> Result<(Manifest, Vec<Certificate>), Error> {
    let packets = split_packets(bytes, 1 + MAX_CHAIN_LEN)?;
    let (manifest, chain) = packets.split_first().ok_or(Error::Damaged)?;
    let explain = |error| match error {
        ndnseal_security::Error::FormatVersion(_) => Error::Security(error),
        _ => Error::Damaged,
    };
    let chain =
        chain.iter().map(Certificate::from_packet).collect::<Result<_, _>>().map_err(explain)?;
    Ok((Manifest::from_packet(manifest).map_err(explain)?, chain))
}

/// The Data packets that lie end to end in `bytes`, of which there may be at most `most`.
pub(crate) fn split_packets(bytes: &[u8], most: usize) -> Result<Vec<Data>, Error> {
    let mut reader = Reader::new(bytes);
    let mut packets = Vec::new();
    while !reader.is_empty() && packets.len() < most {
        let packet = reader.element().and_then(|it| Data::decode(Bytes::copy_from_slice(it.wire)));
        packets.push(packet.map_err(|_| Error::Damaged)?);
    }
    if reader.is_empty() { Ok(packets) } else { Err(Error::Damaged) }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use ndnseal_security::{
        Algorithm, Plan, PrivateKey, Proof, PublicationName, SignOptions, Signer, Tree, TreeHash,
    };

    use super::*;

    /// Some bytes and then zeros without end, as in a huge sparse file.
    struct Sparse(Vec<u8>);

    impl Input for Sparse {
        type Error = Error;

        fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, Error> {
            self.0.fill(offset, buffer).map(|_| true)
        }

        fn refuse(&self, error: Error) -> Error {
            error
        }
    }

    #[test]
    fn a_sparse_seal_that_claims_a_huge_tree_is_refused_without_allocating_it() {
        let (prefix, now) = ("/a".parse().unwrap(), UNIX_EPOCH + Duration::from_secs(1 << 30));
        let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
        let signer =
            Signer::self_signed(key, &prefix, now.into(), Duration::from_secs(60)).unwrap();
        let mut options = SignOptions::default();
        options.segment_size = Some(1024);
        options.proof = Proof::Full;
        let name = PublicationName::new(prefix, 1).unwrap();
        let plan = Plan::new(name, 4 << 40, &signer, &options, now.into()).unwrap();
        let manifest = plan.sign(&Tree::new(options.scheme.tree_hash(), vec![[1; 32]])).unwrap();
        let packets = encode_packets(&manifest, &[]);

        let packets_len = (packets.len() as u32).to_be_bytes().into();
        let file = Sparse([Magic::FILE_SEAL.preamble(), packets_len, packets].concat());
        assert!(matches!(FileSeal::read(&file, 200 << 30), Err(Error::Damaged)));
        let record = record::header(u32::MAX, u32::MAX).into();
        let log = Sparse([Magic::STREAM_SEAL.preamble(), record].concat());
        assert!(matches!(StreamLog::read(&log, 200 << 30, TreeHash::Blake3), Err(Error::Damaged)));
    }
}
