//! Lists of publications: a repository's, or a catalogue's.

use std::fmt::Display;

use ndnseal_security::{Manifest, PublicationName};
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::output::{self, Output};

/// Rows that are lined up together, and printed before the next are known.
const ROWS_AT_ONCE: usize = 1024;

/// Prints versions in columns as they come, or under `--json` as one object at the end.
pub(super) struct Table<'a> {
    output: &'a Output,
    /// Fields that every sound row has under `--json`.
    more: Value,
    rows: Vec<[String; 4]>,
    has_header: bool,
    /// The rows under `--json`. As text they take a fraction of the memory of a `Value`.
    objects: Vec<String>,
}

impl<'a> Table<'a> {
    pub(super) fn new(more: Value, output: &'a Output) -> Self {
        Self { output, more, rows: Vec::new(), has_header: false, objects: Vec::new() }
    }

    pub(super) fn add(&mut self, manifest: &Manifest) -> Result {
        let fields = output::describe(manifest, &self.more);
        let mut kind = fields["kind"].as_str().unwrap_or_default().to_owned();
        if manifest.recipients().is_some() {
            kind.insert_str(0, "encrypted-");
        }
        let signer = manifest.key_locator().to_string();
        let size = manifest.segmentation().length().to_string();
        self.push(&fields, [manifest.name().to_string(), kind, signer, size])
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
        self.push(&fields, [name.to_string(), state.into(), "-".into(), "-".into()])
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
            self.rows.insert(0, ["NAME", "KIND", "SIGNER", "SIZE"].map(String::from));
            self.has_header = true;
        }
        self.output.result(&Value::Null, output::table(3, self.rows.drain(..)))
    }

    fn push(&mut self, fields: &Value, cells: [String; 4]) -> Result {
        if self.output.is_json() {
            self.objects.push(fields.to_string());
            return Ok(());
        }
        self.rows.push(cells);
        if self.rows.len() < ROWS_AT_ONCE { Ok(()) } else { self.flush() }
    }
}
