//! The lists that `bench` takes, and every combination of them.

use clap::builder::TypedValueParser;
use clap::{ValueEnum, value_parser};
use ndnseal_bench::schemes::{Cache, Case, Shape, Topology};
use ndnseal_security::{Algorithm, MAX_CHAIN_LEN, Proof, Scheme};

use crate::commands::sign::ProofArg;
use crate::failure::{Failure, Result};
use crate::values;

const MAX_CASES: usize = 1000;
const MAX_HOPS: i64 = 16;
const MAX_CONSUMERS: i64 = 256;

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Workload (each is a list, and every combination is measured)")]
pub(super) struct Grid {
    /// Bytes of content, at most 256MiB
    #[arg(long, value_delimiter = ',', default_value = "4MiB", value_parser = super::size)]
    size: Vec<usize>,
    /// Bytes of content in a segment
    #[arg(long, value_name = "SIZE", value_delimiter = ',', default_value = "4KiB", value_parser = values::memory_size)]
    segment_size: Vec<usize>,
    /// The share of the segments that a consumer fetches, in random order: 0.1 or 10%
    #[arg(long, value_delimiter = ',', default_value = "0.1", value_parser = fraction)]
    fraction: Vec<f64>,
    /// The schemes to compare
    #[arg(long, value_delimiter = ',', default_value = "per-segment,sha256-merkle,blake3-merkle")]
    scheme: Vec<Scheme>,
    /// The algorithms to sign with
    #[arg(long, visible_alias = "algorithm", value_delimiter = ',', default_value = "ed25519,ml-dsa-b-44", value_parser = super::signing_algorithm)]
    alg: Vec<Algorithm>,
    /// How much of the hash tree each segment carries as its proof
    #[arg(long, ignore_case = true, value_delimiter = ',', default_value = "cap", value_parser = value_parser!(ProofArg).map(Proof::from))]
    proof: Vec<Proof>,
    /// Certificates below the anchor, which consumers must fetch; with 0 the anchor signs
    #[arg(long, value_name = "NUMBER", value_delimiter = ',', default_value = "0", value_parser = value_parser!(u8).range(..MAX_CHAIN_LEN as i64))]
    certificates: Vec<u8>,
    /// Forwarders between the consumers and the producer, at most 16
    #[arg(long, value_name = "NUMBER", value_delimiter = ',', default_value = "1", value_parser = value_parser!(u8).range(1..=MAX_HOPS))]
    hops: Vec<u8>,
    /// Consumers that fetch at once, each its own share, at most 256
    #[arg(long, value_name = "NUMBER", value_delimiter = ',', default_value = "1", value_parser = value_parser!(u16).range(1..=MAX_CONSUMERS))]
    consumers: Vec<u16>,
    /// The forwarders' content stores
    #[arg(long, ignore_case = true, value_delimiter = ',', default_value = "cold", value_parser = value_parser!(CacheArg).map(Cache::from))]
    cache: Vec<Cache>,
}

impl Grid {
    /// The schemes vary fastest, so that they stand side by side.
    pub(super) fn cases(&self) -> Result<Vec<Case>> {
        let shape = Shape {
            size: self.size[0],
            segment_size: self.segment_size[0],
            fraction: self.fraction[0],
            proof: self.proof[0],
            certificates: self.certificates[0],
            algorithm: self.alg[0],
            scheme: self.scheme[0],
        };
        let mut cases = vec![Case { shape, topology: Topology::PLAIN }];
        vary(&mut cases, &self.size, |case| &mut case.shape.size)?;
        vary(&mut cases, &self.segment_size, |case| &mut case.shape.segment_size)?;
        vary(&mut cases, &self.fraction, |case| &mut case.shape.fraction)?;
        vary(&mut cases, &self.certificates, |case| &mut case.shape.certificates)?;
        vary(&mut cases, &self.hops, |case| &mut case.topology.hops)?;
        vary(&mut cases, &self.consumers, |case| &mut case.topology.consumers)?;
        vary(&mut cases, &self.cache, |case| &mut case.topology.cache)?;
        vary(&mut cases, &self.proof, |case| &mut case.shape.proof)?;
        vary(&mut cases, &self.alg, |case| &mut case.shape.algorithm)?;
        vary(&mut cases, &self.scheme, |case| &mut case.shape.scheme)?;
        Ok(cases)
    }
}

/// Replaces each of `cases` by one for each of `values`. A repeated value counts once.
fn vary<T: Copy + PartialEq>(
    cases: &mut Vec<Case>,
    values: &[T],
    field: fn(&mut Case) -> &mut T,
) -> Result {
    let mut varied = Vec::new();
    for mut case in cases.drain(..) {
        for &value in values {
            *field(&mut case) = value;
            if !varied.contains(&case) {
                varied.push(case);
            }
            if varied.len() > MAX_CASES {
                return Err(Failure::usage(format_args!(
                    "the lists make more than {MAX_CASES} combinations; shorten them, or run several times"
                )));
            }
        }
    }
    *cases = varied;
    Ok(())
}

#[derive(Clone, Copy, ValueEnum)]
enum CacheArg {
    /// Empty
    Cold,
    /// The nearest has all that the consumers want
    Warm,
    /// Empty, and each forwarder verifies what it passes
    Verifying,
    /// None
    Off,
}

impl From<CacheArg> for Cache {
    fn from(cache: CacheArg) -> Self {
        match cache {
            CacheArg::Cold => Self::Cold,
            CacheArg::Warm => Self::Warm,
            CacheArg::Verifying => Self::Verifying,
            CacheArg::Off => Self::Off,
        }
    }
}

fn fraction(text: &str) -> std::result::Result<f64, String> {
    let text = text.trim();
    let fraction = match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse().map(|percent: f64| percent / 100.0),
        None => text.parse(),
    };
    match fraction {
        Ok(fraction) if 0.0 < fraction && fraction <= 1.0 => Ok(fraction),
        _ => Err("write a share above 0 and at most 1, such as 0.1 or 10%".into()),
    }
}
