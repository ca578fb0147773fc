//! Lists of publications: a repository's, or a catalogue's.

use std::fmt::Display;

use ndnseal_security::{Certificate, Manifest, PublicationName, ReleaseState};
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::output::{self, Output};

/// Rows that are lined up together, and printed before the next are known.
const ROWS_AT_ONCE: usize = 1024;
const HEADER: [&str; 7] = ["NAME", "KIND", "SIGNER", "SIZE", "DATE", "TAGS", "MESSAGE"];
/// The column that is aligned to the right.
const SIZE: usize = 3;

type Row = [String; HEADER.len()];

/// Prints versions in columns as they come, or under `--json` as one object at the end.
pub(super) struct Table<'a> {
    output: &'a Output,
    /// Fields that every sound row has under `--json`.
    more: Value,
    rows: Vec<Row>,
    has_header: bool,
    /// The rows under `--json`. As text they take a fraction of the memory of a `Value`.
    objects: Vec<String>,
}

impl<'a> Table<'a> {
    pub(super) fn new(more: Value, output: &'a Output) -> Self {
        Self { output, more, rows: Vec::new(), has_header: false, objects: Vec::new() }
    }

    /// Adds a version. Where they are known, `releases` are its name's tags and whether it is withdrawn.
    pub(super) fn add(
        &mut self,
        manifest: &Manifest,
        releases: Option<(&ReleaseState, bool)>,
    ) -> Result {
        let mut fields = output::describe(manifest, &self.more);
        let mut kind = fields["kind"].as_str().unwrap_or_default().to_owned();
        if manifest.recipients().is_some() {
            kind.insert_str(0, "encrypted-");
        }
        let mut labels = Vec::new();
        if let Some((releases, is_withdrawn)) = releases {
            let version = manifest.name().version();
            labels.extend(releases.tags_of(version).map(ToString::to_string));
            fields["tags"] = json!(labels);
            fields["withdrawn"] = is_withdrawn.into();
            if is_withdrawn {
                labels.push("(withdrawn)".into());
                // Scripts go by this field to learn what `get` would accept.
                fields.get_mut("verified").into_iter().for_each(|it| *it = false.into());
            }
        }
        let key = Certificate::key_name_in(manifest.key_locator());
        let signer = key.map_or(manifest.key_locator().clone(), |key| key.prefix(key.len() - 2));
        let or_dash = |text: String| if text.is_empty() { "-".into() } else { text };
        let cells = [
            manifest.name().to_string(),
            kind,
            signer.to_string(),
            manifest.segmentation().length().to_string(),
            manifest.date().map(|date| date.to_string()).unwrap_or_default(),
            labels.join(","),
            manifest.message().and_then(|it| it.lines().next()).unwrap_or_default().into(),
        ];
        self.push(&fields, cells.map(or_dash))
    }

    /// Adds a version of which nothing is known but that it is in this `state`, for this `reason`.
    pub(super) fn add_unsound(
        &mut self,
        name: &PublicationName,
        state: &str,
        reason: impl Display,
    ) -> Result {
        self.output.warn(format_args!("{name} is {state}: {reason}"));
        let fields = json!({
            "name": name.to_string(),
            "version": name.version(),
            "verified": false,
            "problem": reason.to_string(),
        });
        let mut cells = HEADER.map(|_| "-".to_owned());
        (cells[0], cells[1]) = (name.to_string(), state.into());
        self.push(&fields, cells)
    }

    /// Prints what is held back, and then returns `failure` if there is one.
    pub(super) fn finish(mut self, failure: Option<Failure>) -> Result {
        self.flush()?;
        let object = format!("{{\"publications\":[{}]}}", self.objects.join(","));
        if let Some(mut failure) = failure {
            failure.details = serde_json::from_str(&object).expect("it was written as JSON");
            return Err(failure);
        }
        if self.output.is_json() {
            // It is JSON already, and so is printed as text.
            Output::new(false, false).result(&Value::Null, object)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result {
        if self.rows.is_empty() {
            return Ok(());
        }
        if !self.has_header {
            self.rows.insert(0, HEADER.map(String::from));
            self.has_header = true;
        }
        let width = self.rows.iter().map(|row| row[SIZE].len()).max().unwrap_or(0);
        for row in &mut self.rows {
            row[SIZE] = format!("{:>width$}", row[SIZE]);
        }
        self.output.result(&Value::Null, output::table(HEADER.len(), self.rows.drain(..)))
    }

    fn push(&mut self, fields: &Value, cells: Row) -> Result {
        if self.output.is_json() {
            self.objects.push(fields.to_string());
            return Ok(());
        }
        self.rows.push(cells);
        if self.rows.len() < ROWS_AT_ONCE { Ok(()) } else { self.flush() }
    }
}
