//! Rewrites what lies between `<!-- KIND NAME -->` and `<!-- end -->` in `docs/performance.md`.

use crate::Result;
use crate::results::Results;

const END: &str = "<!-- end -->";

pub(crate) fn rewrite(document: &str, results: &Results) -> Result<String> {
    let (mut out, mut lines) = (String::new(), document.lines());
    while let Some(line) = lines.next() {
        out.extend([line, "\n"]);
        let Some(marker) = line.strip_prefix("<!-- ").and_then(|rest| rest.strip_suffix(" -->"))
        else {
            continue;
        };
        let block = match marker.split_once(' ') {
            Some(("table", name)) => results.tables.get(name).map(ToString::to_string),
            Some(("command", name)) => {
                results.notes.get(name).map(|on| format!("Section `{name}`, on {on}."))
            }
            _ => return Err(format!("the document has an unknown marker, {line}").into()),
        };
        if lines.find(|line| line.starts_with("<!--")) != Some(END) {
            return Err(format!("{line} has no {END}").into());
        }
        out.extend([block.as_deref().unwrap_or("Not measured."), "\n", END, "\n"]);
    }
    Ok(out)
}
