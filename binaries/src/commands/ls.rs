//! `ls`: the listing of a published directory.

use std::path::PathBuf;

use ndnseal_transfer::{DownloadOptions, Entry, EntryKind, Name};
use serde_json::{Value, json};

use super::get::with_flags;
use super::sources::Sources;
use crate::failure::Result;
use crate::keys::{self, Passphrase};
use crate::output::{self, Output};
use crate::runtime;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The published directory, with or without a version
    name: Name,
    #[command(flatten)]
    sources: Sources,
    /// Decrypt with this recipient's key
    #[arg(long, value_name = "STEM.key")]
    decrypt: Option<PathBuf>,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(crate) fn run(mut args: Args, output: &Output) -> Result {
    args.sources.is_selective = true;
    let mut options = DownloadOptions::default();
    if let Some(key) = &args.decrypt {
        options.decrypt = Some(keys::private_key(key, &args.passphrase, output)?);
    }
    let (manifest, listing) = runtime::block_on(async {
        let client = args.sources.connect(output).await?;
        let manifest = client.open(&args.name).await?;
        let listing = client.listing(&manifest, options).await.map_err(with_flags)?;
        Ok((manifest, listing))
    })?;
    if output.is_json() {
        let entries: Value = listing.iter().map(|entry| describe(&entry)).collect();
        return output.result(&output::describe(&manifest, &json!({"entries": entries})), "");
    }
    let mut entries = listing.iter();
    while entries.len() > 0 {
        let lines: Vec<_> = entries.by_ref().take(1024).map(|entry| line(&entry)).collect();
        output.result(&Value::Null, lines.join("\n"))?;
    }
    Ok(())
}

fn describe(entry: &Entry) -> Value {
    let file = |hash, executable| {
        let blake3 = hex::encode(hash);
        json!({"kind": "file", "size": entry.size(), "executable": executable, "blake3": blake3})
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
    let path = output::path(&entry.path);
    let size = entry.size();
    match &entry.kind {
        EntryKind::File(_) => format!("- {size:>13} {path}"),
        EntryKind::Executable(_) => format!("x {size:>13} {path}"),
        EntryKind::Link(target) => format!("l {:>13} {path} -> {}", "", output::path(target)),
        _ => format!("d {:>13} {path}/", ""),
    }
}
