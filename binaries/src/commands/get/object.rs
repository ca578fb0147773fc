//! `get` of another program's object, which has signed segments and no manifest.

use std::path::PathBuf;

use ndnseal_transfer::{Client, Name, Object};
use serde_json::json;

use super::destination::{self, NewFolders};
use super::job::Job;
use super::with_flags;
use crate::failure::{Failure, Result};
use crate::output::{self, Output};

/// An object that has been written.
pub(super) struct Fetched {
    object: Object,
    path: PathBuf,
    len: u64,
}

pub(super) async fn fetch(job: &Job, client: &Client, name: &Name) -> Result<Fetched> {
    let (request, options) = (&job.request, &job.options);
    let needs_manifest = [
        ("--tag", request.tag.is_some()),
        ("--root", request.root.is_some()),
        ("--cache", job.cache.is_some()),
        ("--update", options.update),
        ("--add", options.add),
        ("--dry-run", options.dry_run),
        ("--range", options.range.is_some()),
        ("--only", !options.only.is_empty()),
        ("--exclude", !options.exclude.is_empty()),
        ("--reuse", !options.reuse.is_empty()),
        ("--save-seal", options.save_seal),
        ("--decrypt", options.decrypt.is_some()),
    ];
    let flag = needs_manifest.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag));
    let (None, Some(destination)) = (flag, &job.destination) else {
        return Err(Failure::usage(format_args!(
            "{name} is another program's object, which has no manifest; fetch it without {}",
            flag.unwrap_or("--cache")
        )));
    };
    let object = client.open_object(name).await?;
    let path = destination.path(object.name().prefix(), false)?;
    let _folders = NewFolders::create(destination, &path)?;
    let written = match destination::pipe(&path)? {
        Some(pipe) => client.write_object_to(&object, pipe).await,
        None => client.download_object(&object, &path, options.replace).await,
    };
    Ok(Fetched { object, path, len: written.map_err(with_flags)? })
}

pub(super) fn print(Fetched { object, path, len }: &Fetched, output: &Output) -> Result {
    let (name, signer, path) = (object.name(), &object.chain()[0], output::path(path));
    let fields = json!({
        "name": name.to_string(),
        "version": name.version(),
        "kind": "object",
        "size": len,
        "signer": signer.key_name().to_string(),
        "path": path,
        "bytes_written": len,
    });
    let (signer, size) = (signer.identity(), output::size(*len));
    output.summary(
        &fields,
        format_args!("verified each segment of {name}, signed by {signer}\nwrote {size} to {path}"),
    )
}
