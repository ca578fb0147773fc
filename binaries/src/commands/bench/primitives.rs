//! `ndnseal bench primitives`: our post-quantum code on each back end of this CPU, and the hashes.

use std::path::PathBuf;

use clap::ValueEnum;
use ndnseal_bench::primitives::{
    self, KEM_OPERATIONS, MESSAGES, ML_DSA_SETS, SIGNATURE_OPERATIONS, SLH_OPERATIONS,
};
use ndnseal_bench::{Table, Until, noise, wall_clock};
use ndnseal_pq::hazmat::backends;
use ndnseal_pq::ml_kem::ParameterSet::{MlKem512, MlKem768, MlKem1024};
use ndnseal_pq::slh_dsa::ParameterSet::{Fast128, Small128};
use serde_json::{Value, json};

use super::describe_machine;
use super::files::OutputFile;
use crate::failure::Result;
use crate::output::{self, Output};

/// Calls of a short operation between two readings of the clock. In the default number of rounds,
/// they sign each of the messages once.
const BATCH: usize = 25;
/// SLH-DSA's signatures take up to a second, so it gets this share of the rounds.
const SLH_SHARE: usize = 10;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// The tables to measure [default: all]
    #[arg(value_name = "TABLE")]
    tables: Vec<Kind>,
    /// How often each operation gets its turn
    #[arg(long, value_name = "NUMBER", default_value_t = 40, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Write a line for each figure to this file, or - for standard output
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, short, requires = "csv")]
    force: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Kind {
    /// One ML-DSA core with each hash: BLAKE3 makes it ML-DSA-B, and SHAKE the standard
    Xofs,
    /// ML-KEM-B
    Kems,
    /// SLH-DSA-B
    SlhDsa,
    /// The sha2 and blake3 crates, by the length of the message
    Hashes,
}

pub(super) fn run(args: Args, output: &mut Output) -> Result {
    let csv = args.csv.map(|path| OutputFile::open(&path, args.force, output)).transpose()?;
    let kinds = if args.tables.is_empty() { Kind::value_variants() } else { &args.tables };
    let (machine, mut text) = describe_machine(1);
    let mut figures = Table::default();
    for &kind in kinds {
        let value = kind.to_possible_value().expect("none is skipped");
        let (name, about) = (value.get_name(), value.get_help().expect("each has its help"));
        let (table, unit) = kind.measure(args.rounds.into());
        text += &format!("\n\n{about} (in {unit})\n\n{table}");
        for row in &table.rows {
            for (column, value) in &row.cells {
                let cells = json!({"table": name, "row": row.name, "column": column, "value": value, "unit": unit, "cpu": machine["cpu"]});
                let line = figures.rows.len().to_string();
                for (key, cell) in cells.as_object().into_iter().flatten() {
                    figures.set(&line, key, cell.clone());
                }
            }
        }
    }
    if let Some(file) = csv {
        file.write(&figures.csv())?;
    }
    let results = Value::from_iter(figures.rows.into_iter().map(|row| row.cells));
    output.summary(&output::joined(machine, &json!({"results": results})), text)
}

impl Kind {
    /// The table, and the unit of its figures.
    fn measure(self, rounds: usize) -> (Table, &'static str) {
        let data = noise(64 * (MESSAGES + 1));
        let sets = ML_DSA_SETS.into_iter().filter(|_| matches!(self, Self::Xofs));
        let signers = Vec::from_iter(sets.map(|(number, set)| (number, primitives::ml_dsa(set))));
        let mut cells = Vec::new();
        let (rounds, batch) = match self {
            Self::Xofs => {
                for (number, schemes) in &signers {
                    for scheme in schemes {
                        let names = SIGNATURE_OPERATIONS
                            .map(|it| [format!("ML-DSA-{number}, {}", scheme.name), it.into()]);
                        cells.extend(names.into_iter().zip(scheme.jobs(&data, 32)));
                    }
                }
                (rounds, BATCH)
            }
            Self::Kems => {
                for (name, set) in [
                    ("ML-KEM-B-512", MlKem512),
                    ("ML-KEM-B-768", MlKem768),
                    ("ML-KEM-B-1024", MlKem1024),
                ] {
                    let contenders = backends().map(|backend| primitives::ml_kem_b(backend, set));
                    cells.extend(contenders.flat_map(|it| it.cells(name, KEM_OPERATIONS)));
                }
                (rounds, BATCH)
            }
            Self::SlhDsa => {
                for (name, set) in [("SLH-DSA-B-128f", Fast128), ("SLH-DSA-B-128s", Small128)] {
                    let contenders = backends().map(|backend| primitives::slh_dsa_b(backend, set));
                    cells.extend(contenders.flat_map(|it| it.cells(name, SLH_OPERATIONS)));
                }
                (rounds.div_ceil(SLH_SHARE), 1)
            }
            Self::Hashes => return (primitives::hash_speeds(Until::Rounds(rounds)), "GB/s"),
        };
        (primitives::microseconds(cells, (wall_clock, rounds, batch), |times| times.mean), "µs")
    }
}
