use ndnseal_packet::Name;
use ndnseal_transfer::{Entry, EntryKind};
use serde_json::{Value, json};

use super::sources::Sources;
use crate::failure::Result;
use crate::output::{self, Output};
use crate::runtime;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The published directory, with or without a version
    name: Name,
    #[command(flatten)]
    sources: Sources,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    let (manifest, listing) = runtime::block_on(async {
        let mut consumer = args.sources.connect(output).await?;
        let manifest = consumer.open(&args.name).await?;
        let listing = consumer.listing(&manifest).await?;
        Ok((manifest, listing))
    })?;
    if output.is_json() {
        let entries: Value = listing.entries().iter().map(describe).collect();
        return output.result(&output::describe(&manifest, &json!({"entries": entries})), "");
    }
    listing.entries().chunks(1024).try_for_each(|entries| {
        output.result(&Value::Null, entries.iter().map(line).collect::<Vec<_>>().join("\n"))
    })
}

fn describe(entry: &Entry) -> Value {
    let file = |hash, executable| {
        let (size, blake3) = (entry.size(), hex::encode(hash));
        json!({"kind": "file", "size": size, "executable": executable, "blake3": blake3})
    };
    let details = match &entry.kind {
        EntryKind::File(hash) => file(hash, false),
        EntryKind::Executable(hash) => file(hash, true),
        EntryKind::Link(target) => json!({"kind": "link", "target": output::path(target)}),
        _ => json!({"kind": "folder"}),
    };
    output::joined(json!({"path": output::path(&entry.path)}), &details)
}

fn line(entry: &Entry) -> String {
    let (path, size) = (output::path(&entry.path), entry.size());
    match &entry.kind {
        EntryKind::File(_) => format!("- {size:>13} {path}"),
        EntryKind::Executable(_) => format!("x {size:>13} {path}"),
        EntryKind::Link(target) => format!("l {:>13} {path} -> {}", "", output::path(target)),
        _ => format!("d {:>13} {path}/", ""),
    }
}
