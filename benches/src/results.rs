//! The figures, as `results.tsv` keeps them.
//!
//! A line is a table, a row and any number of `column=value`, separated by tabs. A line that starts
//! with `#` is a section and the machine that it was measured on. Figures are not rounded, so that
//! rounding decides no target.

use std::collections::BTreeMap;
use std::fmt;

use crate::Result;

#[derive(Debug, Default)]
pub(crate) struct Results {
    notes: BTreeMap<String, String>,
    tables: BTreeMap<String, Vec<Row>>,
}

#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) cells: Vec<(String, f64)>,
}

impl Results {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut results = Self::default();
        for line in text.lines() {
            let malformed = || format!("this is not a line of results: {line:?}");
            match line.split('\t').collect::<Vec<_>>()[..] {
                ["#", section, note] => results.set_note(section, note),
                [table, row, ref cells @ ..] => {
                    for cell in cells {
                        let (column, value) = cell.rsplit_once('=').ok_or_else(malformed)?;
                        results.set(table, row, column, value.parse().map_err(|_| malformed())?);
                    }
                }
                _ => return Err(malformed().into()),
            }
        }
        Ok(results)
    }

    pub(crate) fn set(&mut self, table: &str, row: &str, column: &str, value: f64) {
        let rows = self.tables.entry(table.into()).or_default();
        let at = rows.iter().position(|known| known.name == row).unwrap_or_else(|| {
            rows.push(Row { name: row.into(), cells: Vec::new() });
            rows.len() - 1
        });
        rows[at].cells.push((column.into(), value));
    }

    pub(crate) fn set_note(&mut self, section: &str, note: &str) {
        self.notes.insert(section.into(), note.into());
    }

    /// Takes each table of `fresh` whole, so that no ratio mixes two runs.
    pub(crate) fn update(&mut self, fresh: Self) {
        self.notes.extend(fresh.notes);
        self.tables.extend(fresh.tables);
    }

    pub(crate) fn note(&self, section: &str) -> Option<&str> {
        self.notes.get(section).map(String::as_str)
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = (&str, &[Row])> {
        self.tables.iter().map(|(name, rows)| (name.as_str(), rows.as_slice()))
    }

    pub(crate) fn rows(&self, table: &str) -> &[Row] {
        self.tables.get(table).map_or(&[], Vec::as_slice)
    }

    /// The figure in the first row whose name starts with `row`.
    pub(crate) fn get(&self, table: &str, row: &str, column: &str) -> Option<f64> {
        self.rows(table).iter().find(|known| known.name.starts_with(row))?.get(column)
    }
}

impl Row {
    pub(crate) fn get(&self, column: &str) -> Option<f64> {
        self.cells.iter().find(|(name, _)| name == column).map(|&(_, value)| value)
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.notes.iter().try_for_each(|(section, note)| writeln!(f, "#\t{section}\t{note}"))?;
        for (table, rows) in &self.tables {
            for row in rows {
                write!(f, "{table}\t{}", row.name)?;
                row.cells.iter().try_for_each(|(column, value)| write!(f, "\t{column}={value}"))?;
                writeln!(f)?;
            }
        }
        Ok(())
    }
}

/// Three significant digits, or all the digits before the point.
pub(crate) fn figure(value: f64) -> String {
    if value.abs() < 999.5 {
        let decimals = if value == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
        return format!("{value:.*}", decimals as usize);
    }
    let mut digits = format!("{value:.0}");
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_and_group_thousands() {
        let shown = [0.0, 0.012345, 1.5, 123.4, 1234.5678, 123456.0, 1234567.0].map(figure);
        assert_eq!(shown, ["0", "0.0123", "1.50", "123", "1,235", "123,456", "1,234,567"]);
    }

    #[test]
    fn a_new_run_replaces_its_tables_whole_and_keeps_the_others() {
        let mut results = Results::parse("a\tours\ts=1\na\trival\ts=2\nb\tours\ts=3\n").unwrap();
        results.update(Results::parse("#\ta\tCPU\na\tours\ts=4\n").unwrap());
        assert_eq!(results.to_string(), "#\ta\tCPU\na\tours\ts=4\nb\tours\ts=3\n");
    }
}
