//! What `get` says when it is done.

use std::path::PathBuf;
use std::time::Duration;

use ndnseal_transfer::{Limit, Traffic};
use serde_json::{Value, json};

use super::Outcome;
use crate::failure::Result;
use crate::output::{self, Output};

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
    let Outcome { manifest, saved, path } = outcome;
    let report = &saved.report;
    let network = &report.network;
    let path = output::path(path);
    let seconds = elapsed.as_secs_f64();
    let paths = |paths: &[PathBuf]| paths.iter().map(|path| output::path(path)).collect::<Value>();
    let fields = json!({
        "path": path,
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
