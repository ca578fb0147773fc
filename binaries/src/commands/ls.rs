//! `ls`: the listing of a published directory, or what is offered under a prefix.

use std::pin::pin;

use ndnseal_security::{Fault, PublicationName, VerifiedManifest};
use ndnseal_transfer::{Client, DownloadOptions, Entry, EntryKind, Error, Listing, Name};
use serde_json::{Value, json};

use super::catalog::{self, Rows};
use super::get::with_flags;
use super::repo::unversioned;
use super::sources::Sources;
use super::target::Target;
use crate::failure::Result;
use crate::keys::Decryption;
use crate::output::{self, Output};
use crate::runtime;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A published directory, with or without a version; or a prefix, to list the names under it; or a link
    #[arg(value_name = "NAME")]
    target: Target,
    /// List the versions of NAME
    #[arg(long, conflicts_with_all = ["names", "decrypt"])]
    versions: bool,
    /// List the names that start with NAME, even if it is published itself
    #[arg(long, conflicts_with = "decrypt")]
    names: bool,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    decryption: Decryption,
}

pub(crate) fn run(mut args: Args, output: &Output) -> Result {
    args.sources.is_selective = true;
    let mut options = DownloadOptions::default();
    options.decrypt = args.decryption.key(output)?;
    let (name, tag) = (args.target.name(), args.target.tag()?);
    if args.versions || args.names {
        unversioned(name)?;
    }
    args.sources.follow_link(&args.target)?;
    runtime::block_on(async {
        let client = args.sources.load()?.connect(name).await?;
        let found = if args.versions {
            Found::Catalog(client.versions(name).await?, Rows::Versions)
        } else if args.names || name.is_empty() {
            Found::Catalog(client.catalog(name).await?, Rows::Names)
        } else if let Some(tag) = &tag {
            Found::Publication(client.open_tag(name, tag).await?)
        } else {
            find(&client, name).await?
        };
        match found {
            Found::Catalog(offered, _) if offered.is_empty() => {
                Err(Error::NotServed(name.clone()).into())
            }
            Found::Catalog(offered, rows) => catalog::print(&client, &offered, rows, output).await,
            Found::Publication(manifest) => {
                let listing = client.listing(&manifest, options).await.map_err(with_flags)?;
                print(&manifest, &listing, output)
            }
        }
    })
}

enum Found {
    Publication(VerifiedManifest),
    Catalog(Vec<PublicationName>, Rows),
}

/// The publication `name`, or if there is none the names under it.
///
/// Both are asked for at once, since a forwarder may answer the wrong one with silence.
async fn find(client: &Client, name: &Name) -> std::result::Result<Found, Error> {
    let is_prefix = |offered: &Vec<PublicationName>| {
        offered.first().is_some_and(|first| first.prefix() != name)
    };
    let mut open = pin!(client.open(name));
    let mut names = pin!(async {
        if PublicationName::parse(name).is_some() {
            return None;
        }
        match client.catalog(name).await {
            Ok(offered) if is_prefix(&offered) => Some(Ok(Found::Catalog(offered, Rows::Names))),
            Err(error @ Error::Source(_)) => Some(Err(error)),
            _ => None,
        }
    });
    tokio::select! {
        biased;
        outcome = &mut open => match outcome {
            Ok(manifest) => Ok(Found::Publication(manifest)),
            Err(error) if may_be_prefix(&error) => names.await.unwrap_or(Err(error)),
            Err(error) => Err(error),
        },
        found = &mut names => match found {
            Some(Ok(found)) => Ok(found),
            Some(Err(cause)) => match open.await {
                Err(error) if may_be_prefix(&error) => Err(cause),
                outcome => outcome.map(Found::Publication),
            },
            None => open.await.map(Found::Publication),
        },
    }
}

/// Whether a name that fails to open with `error` may still have publications under it.
fn may_be_prefix(error: &Error) -> bool {
    use ndnseal_security::Error::{NoAnchor, UnusableName};
    error.fault() == Fault::Network
        || matches!(error, Error::Security(NoAnchor(..) | UnusableName(..)))
}

fn print(manifest: &VerifiedManifest, listing: &Listing, output: &Output) -> Result {
    if output.is_json() {
        let entries: Value = listing.iter().map(|entry| describe(&entry)).collect();
        return output.result(&output::describe(manifest, &json!({"entries": entries})), "");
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
