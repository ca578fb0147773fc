//! All that is printed. A closed pipe is an error here, where `println!` would panic.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use comfy_table::{CellAlignment, ColumnConstraint, Table, Width, presets};
use indicatif::{ProgressBar, ProgressStyle};
use ndnseal_security::Manifest;
use ndnseal_transfer::Progress;
use serde_json::{Value, json};

use crate::failure::{Failure, Result};

#[derive(Clone, Debug)]
pub(crate) struct Output {
    json: bool,
    quiet: bool,
    /// Set when stdout carries content, so that results go to stderr.
    stdout_taken: bool,
}

impl Output {
    pub(crate) fn new(json: bool, quiet: bool) -> Self {
        Self { json, quiet, stdout_taken: false }
    }

    pub(crate) fn is_json(&self) -> bool {
        self.json
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.quiet
    }

    pub(crate) fn give_stdout_to_content(&mut self) {
        self.stdout_taken = true;
    }

    /// Prints what the command was run for: `object` under `--json`, else `text`.
    pub(crate) fn result(&self, object: &Value, text: impl Display) -> Result {
        if self.json { self.line(object) } else { self.line(text) }
    }

    /// As [`result`](Self::result), for a text that `--quiet` leaves out.
    pub(crate) fn summary(&self, object: &Value, text: impl Display) -> Result {
        if self.quiet && !self.json { Ok(()) } else { self.result(object, text) }
    }

    /// Prints a line that is for people only.
    pub(crate) fn say(&self, text: impl Display) -> Result {
        if self.quiet || self.json { Ok(()) } else { self.line(text) }
    }

    pub(crate) fn warn(&self, message: impl Display) {
        let _ = writeln!(io::stderr(), "warning: {message}");
    }

    pub(crate) fn failure(&self, failure: &Failure) {
        if self.json {
            let fields = json!({"error": failure.message, "status": failure.status()});
            let _ = self.line(joined(fields, &failure.details));
        }
        let _ = writeln!(io::stderr(), "error: {}", failure.message);
    }

    /// Draws `progress` on stderr, if that is a terminal, until the bar is dropped.
    pub(crate) fn bar(&self, verb: &'static str, progress: &Progress) -> Bar {
        if self.quiet || !io::stderr().is_terminal() {
            return Bar(None);
        }
        let progress = progress.clone();
        let (stop, stopped) = mpsc::channel::<()>();
        let draw = move || {
            let style = ProgressStyle::with_template(
                "{msg} {wide_bar} {binary_bytes}/{binary_total_bytes} {binary_bytes_per_sec} {eta}",
            );
            let style = style.expect("the template is valid");
            let bar = ProgressBar::no_length().with_style(style).with_message(verb);
            while stopped.recv_timeout(Duration::from_millis(100))
                == Err(mpsc::RecvTimeoutError::Timeout)
            {
                bar.update(|state| {
                    state.set_len(progress.total().max(1));
                    state.set_pos(progress.done());
                });
            }
            bar.finish_and_clear();
        };
        Bar(Some((stop, std::thread::spawn(draw))))
    }

    fn line(&self, text: impl Display) -> Result {
        self.raw_line(text.to_string().as_bytes())
    }

    /// Prints `bytes` as they are, and a line end.
    pub(crate) fn raw_line(&self, bytes: &[u8]) -> Result {
        let line = [bytes, b"\n"].concat();
        let written = if self.stdout_taken {
            io::stderr().write_all(&line)
        } else {
            io::stdout().write_all(&line)
        };
        written.map_err(closed)
    }
}

pub(crate) fn closed(error: io::Error) -> Failure {
    Failure::new(
        ndnseal_security::Fault::Local,
        format_args!("cannot write to the output: {error}"),
    )
}

/// A progress bar on screen.
#[must_use]
pub(crate) struct Bar(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Drop for Bar {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// The JSON fields that describe a publication, followed by `more`.
pub(crate) fn describe(manifest: &Manifest, more: &Value) -> Value {
    let segmentation = manifest.segmentation();
    let kind = match (manifest.listing_len(), manifest.checkpoint()) {
        (Some(_), _) => "directory",
        (_, Some(_)) => "stream",
        _ => "file",
    };
    let fields = json!({
        "name": manifest.name().to_string(),
        "version": manifest.name().version(),
        "kind": kind,
        "size": segmentation.length(),
        "segments": segmentation.segments(),
        "segment_size": segmentation.segment_size(),
        "scheme": segmentation.scheme().to_string(),
        "algorithm": manifest.algorithm().to_string(),
        "root": hex::encode(manifest.root()),
        "signer": manifest.key_locator().to_string(),
        "date": manifest.date().map(|time| time.to_string()),
        "message": manifest.message(),
        "expires": manifest.expires().map(|time| time.to_string()),
        "recipients": manifest.recipients(),
        "checkpoint": manifest.name().checkpoint(),
        "ended": manifest.checkpoint().map(|checkpoint| checkpoint.end),
    });
    joined(fields, more)
}

/// A publication in a few words.
pub(crate) fn outline(manifest: &Manifest) -> String {
    let segmentation = manifest.segmentation();
    let ending = match manifest.checkpoint() {
        Some(checkpoint) if checkpoint.end => ", end signed",
        Some(_) => ", end not signed",
        None => "",
    };
    format!(
        "{} ({} in {}, {}, {}{ending})",
        manifest.name(),
        size(segmentation.length()),
        count(segmentation.segments(), "segment"),
        segmentation.scheme(),
        manifest.algorithm()
    )
}

/// Lines up `rows`, a header among them if there is one. The first `labels` columns are aligned
/// left, and the rest right. Cells may have come over a socket, so control characters are escaped.
pub(crate) fn table(
    labels: usize,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = impl AsRef<str>>>,
) -> String {
    /// A longer cell is wrapped, so that it does not widen every row.
    const MAX_WIDTH: u16 = 200;

    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    for row in rows {
        table.add_row(row.into_iter().map(|cell| without_controls(cell.as_ref())));
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_constraint(ColumnConstraint::UpperBoundary(Width::Fixed(MAX_WIDTH)));
        if index >= labels {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

fn without_controls(text: &str) -> String {
    text.escape_debug().to_string().replace("\\\"", "\"").replace("\\'", "'")
}

pub(crate) fn size(bytes: u64) -> impl Display {
    indicatif::BinaryBytes(bytes)
}

pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A path as text that cannot steer a terminal: controls, backslashes and stray bytes are escaped.
pub(crate) fn path(path: &Path) -> String {
    let quoted = format!("{path:?}");
    quoted[1..quoted.len() - 1].replace("\\\"", "\"").replace("\\'", "'")
}

pub(crate) fn paths(paths: &[PathBuf]) -> Value {
    paths.iter().map(|it| path(it)).collect()
}

pub(crate) fn joined(mut object: Value, more: &Value) -> Value {
    if let (Some(object), Some(more)) = (object.as_object_mut(), more.as_object()) {
        object.extend(more.clone());
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_cannot_steer_a_terminal() {
        let rows = [["A", "B"], ["\x1b[2J", "10"], ["it's", ""]];
        assert_eq!(table(1, rows), "A           B\n\\u{1b}[2J  10\nit's");
    }
}
