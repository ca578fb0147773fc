//! Delta checksums: how a consumer finds a publication's bytes in files that it already has.
//!
//! The checksums are not signed. They only suggest where to look, and whatever is found is verified
//! against the tree.

mod sum;

use std::ops::Range;

use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Component, Name, types};
use ndnseal_security::{PublicationName, Role};

pub use self::sum::{Rolling, SUM_LEN, Sum};

/// The size of a coarse block. Blocks are counted from the first byte of the content.
pub const COARSE: u64 = 8192;
/// The size of a fine block.
pub const FINE: u64 = 256;

/// In one request. With the longest prefix, a name and its answer then fit a packet.
const MAX_RUNS: usize = 32;
const SKIP: u32 = 128;
const TAKE: u32 = 130;

/// What a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The checksums of coarse blocks.
    CoarseSums,
    /// The checksums of blocks of 2^h coarse ones. A repository stores these for
    /// [groups](crate::group) of height h, and no producer is asked for them.
    WideSums(u32),
    /// The checksums of fine blocks.
    FineSums,
    /// The bytes of fine blocks.
    Bytes,
}

impl Kind {
    /// The checksums that a repository stores for groups of this `height`.
    pub fn stored(height: u32) -> Self {
        if height == 0 { Self::CoarseSums } else { Self::WideSums(height) }
    }

    /// The size of the blocks that this kind counts in.
    pub fn block_len(self) -> u64 {
        match self {
            Self::CoarseSums => COARSE,
            Self::WideSums(height) => COARSE << height,
            Self::FineSums | Self::Bytes => FINE,
        }
    }

    /// The bytes of an answer for each block.
    pub fn answer_len(self) -> usize {
        if self == Self::Bytes { FINE as usize } else { SUM_LEN }
    }

    /// Appends the answer for `bytes`, which are those of one run. A last block is padded with zeros.
    pub fn put_answer(self, bytes: &[u8], out: &mut Vec<u8>) {
        let block_len = self.block_len() as usize;
        let mut padded = Vec::new();
        for mut block in bytes.chunks(block_len) {
            if block.len() < block_len {
                padded.extend_from_slice(block);
                padded.resize(block_len, 0);
                block = &padded;
            }
            match self {
                Self::Bytes => out.extend_from_slice(block),
                _ => out.extend_from_slice(&Sum::of(block).to_bytes()),
            }
        }
    }

    /// The most blocks in one request, so that a producer reads about 2 MiB for it at most.
    fn max_blocks(self) -> u64 {
        match self {
            Self::CoarseSums | Self::WideSums(_) => 256,
            Self::FineSums => 1024,
            Self::Bytes => 24,
        }
    }

    fn keyword(self) -> Component<'static> {
        Component::keyword(match self {
            Self::CoarseSums => b"sums",
            Self::WideSums(_) => b"wide",
            Self::FineSums => b"fine",
            Self::Bytes => b"bytes",
        })
    }
}

/// A question about some blocks, whose answer fits one packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// What is asked for.
    pub kind: Kind,
    /// Ascending runs of block numbers.
    pub blocks: Vec<Range<u64>>,
}

impl Request {
    /// As few requests as will cover ascending `runs`.
    pub fn covering(kind: Kind, runs: impl Iterator<Item = Range<u64>>) -> Vec<Self> {
        let mut requests = Vec::new();
        let mut request = Self { kind, blocks: Vec::new() };
        for mut run in runs {
            while !run.is_empty() {
                let end = run.end.min(run.start + kind.max_blocks() - request.count());
                request.blocks.push(run.start..end);
                run.start = end;
                if request.count() == kind.max_blocks() || request.blocks.len() == MAX_RUNS {
                    requests.push(Self { kind, blocks: std::mem::take(&mut request.blocks) });
                }
            }
        }
        if !request.blocks.is_empty() {
            requests.push(request);
        }
        requests
    }

    /// The number of blocks.
    pub fn count(&self) -> u64 {
        self.blocks.iter().map(|run| run.end - run.start).sum()
    }

    /// The name to ask under. It is beside the manifest's, so no Interest for a segment matches it.
    pub fn name(&self, publication: &PublicationName) -> Name {
        let mut runs = Vec::new();
        let mut position = 0;
        for run in &self.blocks {
            tlv::put_integer(&mut runs, SKIP, run.start - position);
            tlv::put_integer(&mut runs, TAKE, run.end - run.start);
            position = run.end;
        }
        let manifest = publication.manifest();
        let beside_manifest = manifest.prefix(manifest.len() - 1);
        beside_manifest.with(self.kind.keyword()).with(Component::generic(&runs))
    }

    /// The request that `name` is, if it is within the limits.
    pub fn parse(name: &Name) -> Option<(PublicationName, Self)> {
        let (rest, runs) = name.split_last().filter(|(_, last)| last.typ() == types::GENERIC)?;
        let (beside_manifest, keyword) = rest.split_last()?;
        let kinds = [Kind::CoarseSums, Kind::FineSums, Kind::Bytes];
        let kind = kinds.into_iter().find(|kind| kind.keyword() == keyword)?;
        let Role::Manifest(publication) = Role::of(&beside_manifest.with_segment(0)) else {
            return None;
        };
        let mut request = Self { kind, blocks: Vec::new() };
        let mut reader = Reader::new(runs.value());
        let mut position: u64 = 0;
        while !reader.is_empty() && request.blocks.len() < MAX_RUNS {
            let start = position.checked_add(tlv::integer(reader.expect(SKIP).ok()?.value)?)?;
            position = start.checked_add(tlv::integer(reader.expect(TAKE).ok()?.value)?)?;
            request.blocks.push(start..position);
        }
        position.checked_mul(kind.block_len())?;
        let is_within_limits = reader.is_empty() && request.count() <= kind.max_blocks();
        is_within_limits.then_some((publication, request))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_cover_their_blocks_and_survive_their_names() {
        let publication = PublicationName::new("/a".parse().unwrap(), 1).unwrap().at_checkpoint(7);
        let runs = (0..100)
            .map(|run| run * 3000..run * 3001 + 1)
            .chain(std::iter::once(1 << 40..(1 << 40) + 5000));
        for kind in [Kind::CoarseSums, Kind::FineSums, Kind::Bytes] {
            let requests = Request::covering(kind, runs.clone());
            let covered = requests.iter().flat_map(|request| request.blocks.clone()).flatten();
            assert!(covered.eq(runs.clone().flatten()));
            for request in requests {
                let name = request.name(&publication);
                assert_eq!(Role::of(&name), Role::Other);
                assert_eq!(Request::parse(&name), Some((publication.clone(), request)));
            }
        }
    }

    #[test]
    fn a_request_past_the_limits_is_none() {
        let publication = PublicationName::new("/a".parse().unwrap(), 1).unwrap();
        let many_runs = (0..33).map(|run| 2 * run..2 * run + 1).collect();
        for blocks in [vec![0..200, 300..357], vec![0..1, u64::MAX - 1..u64::MAX], many_runs] {
            let name = Request { kind: Kind::CoarseSums, blocks }.name(&publication);
            assert_eq!(Request::parse(&name), None);
        }
    }
}
