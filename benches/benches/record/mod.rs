//! Handing figures to the report, which names a file for them in the environment.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;

/// Adds one row to a table of `docs/performance.md`, in the format of `results.tsv`.
pub(crate) fn row(table: &str, name: &str, cells: impl IntoIterator<Item = (impl Display, f64)>) {
    let Some(path) = std::env::var_os("NDNSEAL_BENCH_RESULTS") else { return };
    let cells: String = cells.into_iter().map(|(column, x)| format!("\t{column}={x}")).collect();
    let mut file = File::options().create(true).append(true).open(path).unwrap();
    writeln!(file, "{table}\t{name}{cells}").unwrap();
}
