//! Rewrites what lies between `<!-- KIND NAME -->` and `<!-- end -->` in `docs/performance.md`.

use crate::Result;
use crate::results::{Results, Row, figure};

const END: &str = "<!-- end -->";
const MISSING: &str = "Not measured.";

pub(crate) fn rewrite(document: &str, results: &Results) -> Result<String> {
    let (mut out, mut lines) = (String::new(), document.lines());
    while let Some(line) = lines.next() {
        out.extend([line, "\n"]);
        let Some(marker) = line.strip_prefix("<!-- ").and_then(|rest| rest.strip_suffix(" -->"))
        else {
            continue;
        };
        let block = match marker.split_once(' ') {
            Some(("table", name)) => table(results.rows(name)),
            Some(("command", section)) => results.note(section).map_or(MISSING.into(), |machine| {
                format!("`cargo run -p ndnseal-benches -- {section}` on {machine}.")
            }),
            _ => return Err(format!("the document has an unknown marker, {line}").into()),
        };
        if lines.find(|line| line.starts_with("<!--")) != Some(END) {
            return Err(format!("{line} has no {END}").into());
        }
        out.extend([&block, "\n", END, "\n"]);
    }
    Ok(out)
}

/// Every table of `results` under its name, for the terminal.
pub(crate) fn all_tables(results: &Results) -> String {
    let mut out = String::new();
    for (name, rows) in results.tables() {
        out += &format!("## {name}\n\n{}\n\n", table(rows));
    }
    out
}

fn table(rows: &[Row]) -> String {
    if rows.is_empty() {
        return MISSING.into();
    }
    let mut columns = Vec::new();
    for (column, _) in rows.iter().flat_map(|row| &row.cells) {
        if !columns.contains(&column.as_str()) {
            columns.push(column.as_str());
        }
    }
    let mut out = format!("| | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()));
    for row in rows {
        let cells = columns.iter().map(|column| row.get(column).map(figure).unwrap_or_default());
        out += &format!("\n| {} | {} |", row.name, cells.collect::<Vec<_>>().join(" | "));
    }
    out
}
