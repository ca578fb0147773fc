//! `diff`: the paths in which two versions differ.

use ndnseal_transfer::{
    Client, Difference, DifferenceKind, DownloadOptions, Error, Name, Snapshot,
};
use serde_json::{Value, json};

use super::get::with_flags;
use super::sources::Sources;
use crate::failure::Result;
use crate::keys::Decryption;
use crate::output::{self, Output};
use crate::runtime;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The first publication, with its version
    old: Name,
    /// The second; without a version, the newest
    new: Name,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    decryption: Decryption,
}

pub(crate) fn run(mut args: Args, output: &Output) -> Result {
    args.sources.is_selective = true;
    let mut options = DownloadOptions::default();
    options.decrypt = args.decryption.key(output)?;
    let connector = args.sources.load()?;
    let (old, new) = runtime::block_on(async {
        let first = connector.connect(&args.old).await?;
        let is_shared = connector.is_same_for(&args.old, &args.new);
        let second = if is_shared { first.clone() } else { connector.connect(&args.new).await? };
        tokio::try_join!(open(&first, &args.old, &options), open(&second, &args.new, &options))
            .map_err(with_flags)
    })?;
    let differences = old.diff(&new)?;

    if output.is_json() {
        let paths = |wanted| {
            let found = differences.iter().filter(|it| it.kind == wanted);
            found.map(|it| output::path(&it.path)).collect::<Value>()
        };
        let fields = json!({
            "old": output::describe(old.manifest(), &Value::Null),
            "new": output::describe(new.manifest(), &Value::Null),
            "added": paths(DifferenceKind::Added),
            "changed": paths(DifferenceKind::Changed),
            "removed": paths(DifferenceKind::Removed),
        });
        return output.result(&fields, "");
    }
    let line = |difference| line(difference, new.manifest().name().prefix());
    differences.chunks(1024).try_for_each(|some| {
        output.result(&Value::Null, some.iter().map(line).collect::<Vec<_>>().join("\n"))
    })
}

/// Looking at a version is not using it, so it is not remembered as seen.
async fn open(
    client: &Client,
    name: &Name,
    options: &DownloadOptions,
) -> std::result::Result<Snapshot, Error> {
    let manifest = client.inspect(name).await?;
    let is_secret = manifest.recipients().is_some();
    client
        .snapshot(&manifest, if is_secret { options.clone() } else { DownloadOptions::default() })
        .await
}

/// A publication that is one file has no path, so its `name` is shown.
fn line(Difference { path, kind, size, is_folder, .. }: &Difference, name: &Name) -> String {
    let verb = match kind {
        DifferenceKind::Added => "added",
        DifferenceKind::Changed => "changed",
        DifferenceKind::Removed => "removed",
    };
    let path = if path.as_os_str().is_empty() { name.to_string() } else { output::path(path) };
    format!("{verb:<7} {size:>13} {path}{}", if *is_folder { "/" } else { "" })
}
