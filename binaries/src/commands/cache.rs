//! `cache`: listing and trimming what `get --cache` has kept.

use std::time::Duration;

use ndnseal_security::Timestamp;
use ndnseal_transfer::{Cache, CachedVersion, Name, TrimOptions};
use serde_json::{Value, json};

use crate::failure::Result;
use crate::output::{self, Output};
use crate::values;

const DEFAULT_AGE: Duration = Duration::from_secs(30 * 86_400);

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// List the cached versions, with their sizes and links
    List,
    /// Remove cached versions that no link points to
    Trim(TrimArgs),
}

#[derive(Debug, clap::Args)]
pub(crate) struct TrimArgs {
    /// Remove only versions whose name starts with this
    prefix: Option<Name>,
    /// Remove those that have not been used for this long [default: 30d, unless --max-size is given]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    older_than: Option<Duration>,
    /// Remove the least recently used until the cache takes at most this much
    #[arg(long, value_name = "BYTES", value_parser = values::size)]
    max_size: Option<u64>,
    /// Remove them however recently they were used
    #[arg(long, conflicts_with_all = ["older_than", "max_size"])]
    all: bool,
    /// Print what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

impl Command {
    pub(crate) fn run(self, output: &Output) -> Result {
        let cache = Cache::of_user()?;
        match self {
            Self::List => list(&cache, output),
            Self::Trim(args) => trim(&cache, args, output),
        }
    }
}

fn list(cache: &Cache, output: &Output) -> Result {
    let (listing, path) = (cache.list(), output::path(cache.path()));
    let snapshots: Value = listing.versions.iter().map(describe).collect();
    let fields = json!({"path": path, "snapshots": snapshots, "bytes": listing.bytes});
    let count = output::count(listing.versions.len() as u64, "snapshot");
    let mut text = format!("{count}, {} in {path}", output::size(listing.bytes));
    if !listing.versions.is_empty() {
        let header = ["NAME", "LAST USED", "LINKS", "SIZE", "NOT SHARED"].map(String::from);
        let rows = [header].into_iter().chain(listing.versions.iter().map(row));
        text = format!("{}\n{text}", output::table(3, rows));
    }
    output.result(&fields, text)
}

fn trim(cache: &Cache, args: TrimArgs, output: &Output) -> Result {
    let mut options = TrimOptions::default();
    options.prefix = args.prefix.unwrap_or_default();
    options.max_size = args.max_size;
    options.dry_run = args.dry_run;
    options.older_than = match args.older_than {
        _ if args.all => Some(Duration::ZERO),
        None if args.max_size.is_none() => Some(DEFAULT_AGE),
        given => given,
    };
    let trimmed = cache.trim(&options)?;
    let fields = json!({
        "removed": trimmed.removed.iter().map(describe).collect::<Value>(),
        "bytes_freed": trimmed.bytes_freed,
        "bytes": trimmed.bytes_left,
    });
    let (removed, freed) =
        if args.dry_run { ("would remove", "would free") } else { ("removed", "freed") };
    let lines: String =
        trimmed.removed.iter().map(|it| format!("{removed} {}\n", label(it))).collect();
    let sizes = [trimmed.bytes_freed, trimmed.bytes_left].map(output::size);
    output.summary(&fields, format_args!("{lines}{freed} {}, leaving {}", sizes[0], sizes[1]))
}

fn describe(version: &CachedVersion) -> Value {
    let fields = json!({
        "path": output::path(&version.path),
        "bytes": version.bytes,
        "own_bytes": version.own_bytes,
        "used": Timestamp::from(version.used).to_string(),
        "links": output::paths(&version.links),
    });
    version.manifest.as_ref().map_or(fields.clone(), |manifest| output::describe(manifest, &fields))
}

fn row(version: &CachedVersion) -> [String; 5] {
    let links: Vec<_> = version.links.iter().map(|link| link.to_string_lossy()).collect();
    [
        label(version),
        Timestamp::from(version.used).to_string(),
        links.join(", "),
        output::size(version.bytes).to_string(),
        output::size(version.own_bytes).to_string(),
    ]
}

fn label(version: &CachedVersion) -> String {
    version
        .manifest
        .as_ref()
        .map_or_else(|| output::path(&version.path), |it| it.name().to_string())
}
