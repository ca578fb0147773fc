//! The figures, as `results.tsv` keeps them.
//!
//! A line is a table, a row and any number of `column=value`, separated by tabs. A line that starts
//! with `#` is a section and the machine that it was measured on. Figures are not rounded, so that
//! rounding decides no target.

use std::collections::BTreeMap;
use std::fmt;

use ndnseal_bench::{Row, Table};

use crate::Result;

#[derive(Debug, Default)]
pub(crate) struct Results {
    /// For each section, what it was measured on.
    pub(crate) notes: BTreeMap<String, String>,
    pub(crate) tables: BTreeMap<String, Table>,
}

impl Results {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut results = Self::default();
        for line in text.lines() {
            let malformed = || format!("this is not a line of results: {line:?}");
            match line.split('\t').collect::<Vec<_>>()[..] {
                ["#", section, note] => drop(results.notes.insert(section.into(), note.into())),
                [table, row, ref cells @ ..] => {
                    for cell in cells {
                        let (column, value) = cell.rsplit_once('=').ok_or_else(malformed)?;
                        let value: f64 = value.parse().map_err(|_| malformed())?;
                        results.table(table).set(row, column, value);
                    }
                }
                _ => return Err(malformed().into()),
            }
        }
        Ok(results)
    }

    /// The table of this name, to fill in.
    pub(crate) fn table(&mut self, name: &str) -> &mut Table {
        self.tables.entry(name.into()).or_default()
    }

    pub(crate) fn rows(&self, table: &str) -> &[Row] {
        self.tables.get(table).map_or(&[], |table| &table.rows)
    }

    /// As [`Table::number`].
    pub(crate) fn number(&self, table: &str, row: &str, column: &str) -> Option<f64> {
        self.tables.get(table)?.number(row, column)
    }

    /// Every table under its name.
    pub(crate) fn markdown(&self) -> String {
        self.tables.iter().map(|(name, table)| format!("## {name}\n\n{table}\n\n")).collect()
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (section, note) in &self.notes {
            writeln!(f, "#\t{section}\t{note}")?;
        }
        for (name, table) in &self.tables {
            for row in &table.rows {
                let cell = |column: &String| Some(format!("\t{column}={}", row.number(column)?));
                writeln!(
                    f,
                    "{name}\t{}{}",
                    row.name,
                    String::from_iter(row.cells.keys().filter_map(cell))
                )?;
            }
        }
        Ok(())
    }
}
