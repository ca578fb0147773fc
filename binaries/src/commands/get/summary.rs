//! What `get` says when it is done.

use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use ndnseal_transfer::{Conflicts, Limit, Traffic};
use serde_json::{Value, json};

use super::{Outcome, with_flags};
use crate::failure::Result;
use crate::output::{self, Output, paths};

/// The summary says what limited a fetch only if the fetch took at least this long.
const SLOW: Duration = Duration::from_secs(2);
/// Paths that fit a line. `--json` has them all.
const MAX_NAMED: usize = 5;

pub(super) fn print(
    outcome: &Outcome,
    traffic: Traffic,
    elapsed: Duration,
    output: &Output,
) -> Result {
    let Outcome { manifest, saved, path, snapshot } = outcome;
    if snapshot.as_ref() == Some(path) && !output.is_json() {
        // A script opens it, so it is neither escaped nor left out.
        return output.raw_line(path.as_os_str().as_bytes());
    }
    let report = &saved.report;
    let network = &report.network;
    let path = output::path(path);
    let seconds = elapsed.as_secs_f64();
    let fields = json!({
        "path": path,
        "snapshot": snapshot.as_deref().map(output::path),
        "bytes_written": report.bytes,
        "segments_fetched": network.segments_fetched,
        "segments_rejected": network.segments_rejected,
        "segments_resumed": report.segments_resumed,
        "segments_reused": report.segments_reused,
        "retransmissions": network.retransmissions,
        "bytes_sent": network.bytes_sent,
        "bytes_received": network.bytes_received,
        "total_bytes_sent": traffic.bytes_sent,
        "total_bytes_received": traffic.bytes_received,
        "seconds": seconds,
        "limited_by": network.limit.name(),
        "bound": manifest.claims_binding(),
        "up_to_date": saved.was_current,
        "moved_aside": saved.moved_aside.as_deref().map(output::path),
        "links_omitted": paths(&saved.links_omitted),
        "added": paths(&saved.added),
        "changed": paths(&saved.changed),
        "removed": paths(&saved.removed),
        "others": paths(&saved.others),
    });

    let mut wrote = format!("wrote {} to {path} in {seconds:.2} s", output::size(report.bytes));
    if saved.was_current {
        wrote = format!("{path} is up to date");
    } else if let Some(snapshot) = snapshot {
        wrote = format!("{path} now points to {}", output::path(snapshot));
    }
    let counts = [
        (report.segments_resumed, "resumed"),
        (report.segments_reused, "reused"),
        (network.segments_rejected, "refused as forged"),
    ];
    for (number, what) in counts {
        if number > 0 {
            wrote += &format!(", {} {what}", output::count(number, "segment"));
        }
    }
    let changes = [
        (&saved.added, "file", "added"),
        (&saved.changed, "file", "changed"),
        (&saved.removed, "file", "removed"),
        (&saved.links_omitted, "link", "left out"),
    ];
    for (paths, noun, what) in changes.into_iter().filter(|(paths, ..)| !paths.is_empty()) {
        wrote += &format!(", {} {what}", output::count(paths.len() as u64, noun));
    }
    if elapsed >= SLOW && network.limit != Limit::Nothing {
        wrote += &format!(", limited by {}", network.limit);
    }
    if !saved.others.is_empty() {
        let named: Vec<_> =
            saved.others.iter().take(MAX_NAMED).map(|it| output::path(it)).collect();
        wrote += &format!("\nnot in this version, and left alone: {}", named.join(", "));
        if saved.others.len() > MAX_NAMED {
            wrote += &format!(" and {} more", saved.others.len() - MAX_NAMED);
        }
    }
    let outline = output::outline(manifest);
    let signer = manifest.chain()[0].identity();
    output.summary(
        &output::describe(manifest, &fields),
        format_args!("verified {outline}, signed by {signer}\n{wrote}"),
    )
}

/// Prints what a dry run found. It fails if conflicts would stop the real one.
pub(super) fn print_plan(outcome: &Outcome, output: &Output) -> Result {
    let Outcome { manifest, saved, path, .. } = outcome;
    let path = output::path(path);
    let fields = json!({
        "path": path,
        "dry_run": true,
        "up_to_date": saved.was_current,
        "bytes_to_fetch": saved.bytes_to_fetch,
        "added": paths(&saved.added),
        "changed": paths(&saved.changed),
        "removed": paths(&saved.removed),
        "conflicts": [],
    });
    let fields = output::describe(manifest, &fields);

    let conflicts = saved.conflicts.iter().map(|conflict| conflict.path.clone()).collect();
    let steps = [
        ("add", &saved.added),
        ("change", &saved.changed),
        ("remove", &saved.removed),
        ("conflict", &conflicts),
    ];
    let mut text = String::new();
    for (verb, paths) in steps {
        text.extend(paths.iter().map(|path| format!("{verb} {}\n", output::path(path))));
    }
    let (name, size) = (manifest.name(), output::size(saved.bytes_to_fetch));
    if saved.was_current {
        text += &format!("{path} is up to date with {name}");
    } else {
        text += &format!("would fetch at most {size} of {name} for {path}");
    }
    if conflicts.is_empty() {
        return output.result(&fields, text);
    }
    if !output.is_json() {
        output.result(&Value::Null, text)?;
    }
    let mut failure = with_flags(Conflicts(saved.conflicts.clone()).into());
    failure.details = output::joined(fields, &failure.details);
    Err(failure)
}
