//! Named rows of figures, as Markdown and as CSV.

use std::fmt;

use serde_json::{Map, Value};

/// Rows of figures. It displays as a Markdown table whose columns line up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// In the order in which they were added.
    pub rows: Vec<Row>,
}

/// One contender or case, and its figures.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    /// What people call it.
    pub name: String,
    /// A number or a word for each column, in order. This is also the row's JSON.
    pub cells: Map<String, Value>,
}

impl Row {
    /// The number in `column`, if there is one.
    pub fn number(&self, column: &str) -> Option<f64> {
        self.cells.get(column)?.as_f64()
    }
}

impl Table {
    /// Sets one cell, and adds its row if that is new.
    pub fn set(&mut self, row: &str, column: &str, value: impl Into<Value>) {
        let at = self.rows.iter().position(|known| known.name == row).unwrap_or_else(|| {
            self.rows.push(Row { name: row.into(), cells: Map::new() });
            self.rows.len() - 1
        });
        self.rows[at].cells.insert(column.into(), value.into());
    }

    /// The number in one cell. If `row` ends in `*`, the least in all rows that start with the rest.
    pub fn number(&self, row: &str, column: &str) -> Option<f64> {
        let matches =
            |name: &str| row.strip_suffix('*').map_or(name == row, |it| name.starts_with(it));
        let rows = self.rows.iter().filter(|known| matches(&known.name));
        rows.filter_map(|row| row.number(column)).reduce(f64::min)
    }

    /// The value that every row has in `column`, if they all agree.
    pub fn shared(&self, column: &str) -> Option<&Value> {
        let first = self.rows.first()?.cells.get(column);
        first.filter(|_| self.rows.iter().all(|row| row.cells.get(column) == first))
    }

    /// A header, and the cells of each row without its name, quoted as RFC 4180 says.
    pub fn csv(&self) -> String {
        let quoted = |cell: &String| match cell.contains([',', '"', '\r', '\n']) {
            true => format!("\"{}\"", cell.replace('"', "\"\"")),
            false => cell.clone(),
        };
        let line =
            |cells: Vec<String>| Vec::from_iter(cells[1..].iter().map(quoted)).join(",") + "\n";
        self.grid(Value::to_string).into_iter().map(line).collect()
    }

    /// The header and the rows as text, with the names as the first column.
    fn grid(&self, show_number: impl Fn(&Value) -> String) -> Vec<Vec<String>> {
        let mut header = vec![String::new()];
        for column in self.rows.iter().flat_map(|row| row.cells.keys()) {
            if !header.contains(column) {
                header.push(column.clone());
            }
        }
        let line = |row: &Row| {
            let cells = header[1..].iter().map(|column| match row.cells.get(column) {
                None | Some(Value::Null) => String::new(),
                Some(Value::String(text)) => text.clone(),
                Some(number) => show_number(number),
            });
            [row.name.clone()].into_iter().chain(cells).collect()
        };
        [header.clone()].into_iter().chain(self.rows.iter().map(line)).collect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut grid = self.grid(|number| match number.as_f64() {
            Some(real) if number.is_f64() => figure(real),
            _ => number.to_string(),
        });
        let width =
            |at: usize| grid.iter().map(|line| line[at].chars().count()).fold(2, usize::max);
        let widths: Vec<usize> = (0..grid[0].len()).map(width).collect();
        let rule =
            |(at, width): (usize, &usize)| "-".repeat(width - 1) + if at > 0 { ":" } else { "-" };
        grid.insert(1, widths.iter().enumerate().map(rule).collect());
        for (number, line) in grid.iter().enumerate() {
            write!(f, "{}| {:2$} |", if number > 0 { "\n" } else { "" }, line[0], widths[0])?;
            for (cell, &width) in line.iter().zip(&widths).skip(1) {
                write!(f, " {cell:>width$} |")?;
            }
        }
        Ok(())
    }
}

/// Three significant digits, or all the digits before the point.
pub fn figure(value: f64) -> String {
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
    fn markdown_rounds_and_csv_quotes() {
        let mut table = Table::default();
        table.set("a", "cpu", "A, \"B\"");
        table.set("b", "s", 0.54321);
        assert_eq!(table.csv(), "cpu,s\n\"A, \"\"B\"\"\",\n,0.54321\n");
        assert_eq!(table.to_string().lines().last(), Some("| b  |        | 0.543 |"));
    }
}
