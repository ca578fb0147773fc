//! `get`: its arguments, and which of the client's calls they come to.

mod destination;
mod summary;

use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ndnseal_transfer::{
    Client, ConflictKind, DownloadError, DownloadOptions, Error, FollowOptions, Join, Name, Order,
    Saved, VerifiedManifest,
};

use serde_json::{Value, json};

use self::destination::{Destination, NewFolders};
use super::sources::Sources;
use crate::failure::{Failure, Result};
use crate::keys::{self, Passphrase};
use crate::output::{self, Output};
use crate::runtime::{self, Stop};
use crate::values;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The publication, with or without a version
    name: Name,
    /// Where to write, or - for standard output [default: the name's last component; - with --follow]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Write inside this folder, under the name's last component, whatever kind the publication is
    #[arg(long, value_name = "FOLDER", conflicts_with = "output")]
    into: Option<PathBuf>,
    /// Replace an existing file, or an existing directory whole; with --add or --update, only the files in conflict
    #[arg(long, short)]
    force: bool,
    /// Add a directory's paths to an existing folder, and keep all that it has
    #[arg(long)]
    add: bool,
    /// Create the output or bring it up to date; it stops at files that you edited, and leaves your own alone
    #[arg(long)]
    update: bool,
    #[command(flatten)]
    sources: Sources,
    /// Accept only the version that a statement from `repo attest` names, signed at most this long ago
    #[arg(long, value_name = "DURATION", value_parser = values::duration, conflicts_with = "follow")]
    max_age: Option<Duration>,
    /// Fetch only these bytes, counted from 0 with both ends included; START- runs to the end
    #[arg(long, value_name = "START-END", value_parser = values::range)]
    range: Option<Range<u64>>,
    /// Of a directory, fetch only this file or folder, or what matches this glob; repeatable
    #[arg(long, value_name = "PATH|GLOB")]
    only: Vec<PathBuf>,
    /// The order in which to ask for segments
    #[arg(long, ignore_case = true, default_value = "sequential")]
    order: OrderArg,
    /// Also write PATH.seal, so that `put PATH` serves a mirror
    #[arg(long)]
    save_seal: bool,
    /// Reuse data from this file or folder, and download only the rest; repeatable
    #[arg(long, value_name = "OLD")]
    reuse: Vec<PathBuf>,
    /// Decrypt with this recipient's key
    #[arg(long, value_name = "STEM.key")]
    decrypt: Option<PathBuf>,
    #[command(flatten)]
    passphrase: Passphrase,
    /// Take what there is so far of a live stream whose end has not been signed
    #[arg(long, conflicts_with_all = ["require_end", "follow"])]
    allow_unfinished: bool,
    /// Refuse a live stream whose end has not been signed, which is the default
    #[arg(long, hide = true)]
    require_end: bool,
    /// Leave out a directory's symbolic links if the file system has none
    #[arg(long)]
    allow_missing_links: bool,
    /// Follow a live stream until its signed end; run again to continue a file
    #[arg(long, conflicts_with_all = ["range", "only", "order", "save_seal", "reuse", "decrypt", "add", "update"])]
    follow: bool,
    /// Join the stream at its start, at the latest checkpoint, or after a checkpoint given by number [default: start]
    #[arg(long, value_name = "start|latest|NUMBER", value_parser = join, requires = "follow")]
    from: Option<Join>,
    /// Give up after this long without a new checkpoint. --timeout cannot: an idle producer signs
    /// nothing, so it looks just like a replay of its last checkpoint [default: never]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, requires = "follow")]
    max_idle: Option<Duration>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum OrderArg {
    Sequential,
    Reverse,
    Random,
}

/// What was fetched, and where it went.
struct Outcome {
    manifest: VerifiedManifest,
    saved: Saved,
    path: PathBuf,
}

pub(crate) fn run(mut args: Args, output: &mut Output) -> Result {
    let has_older_copy = args.update || args.add || !args.reuse.is_empty();
    let skips_start = args.range.as_ref().is_some_and(|range| range.start > 0);
    args.sources.max_age = args.max_age;
    args.sources.is_selective = has_older_copy || skips_start || !args.only.is_empty();
    let destination = match (&args.output, &args.into) {
        (Some(path), _) => Destination::At(path.clone()),
        (None, Some(folder)) => Destination::Inside(folder.clone()),
        (None, None) if args.follow => Destination::At("-".into()),
        (None, None) => Destination::Inside(PathBuf::new()),
    };
    if destination.is_stdout() {
        output.give_stdout_to_content();
    }
    let download_options = args.download_options(output)?;
    let follow_options = args.follow.then(|| args.follow_options());
    let interruption = if destination.is_stdout() || args.from == Some(Join::Latest) {
        "interrupted"
    } else {
        "interrupted; run the same command to continue"
    };

    let started = Instant::now();
    let fetch = async {
        let client = args.sources.connect(output).await?;
        let outcome = match follow_options {
            Some(options) => follow(&client, &args.name, &destination, options).await?,
            None => download(&client, &args.name, &destination, download_options, output).await?,
        };
        Ok((outcome, client.traffic()))
    };
    let (outcome, traffic) = runtime::block_on(async {
        let mut stop = Stop::catch()?;
        tokio::select! {
            outcome = fetch => outcome,
            () = stop.requested() => Err(Failure::interrupted(interruption)),
        }
    })?;
    summary::print(&outcome, traffic, started.elapsed(), output)
}

impl Args {
    fn download_options(&self, output: &Output) -> Result<DownloadOptions> {
        let mut options = DownloadOptions::default();
        if let Some(key) = &self.decrypt {
            options.decrypt = Some(keys::private_key(key, &self.passphrase, output)?);
        }
        options.order = match self.order {
            OrderArg::Sequential => Order::Sequential,
            OrderArg::Reverse => Order::Reverse,
            OrderArg::Random => Order::Random,
        };
        options.range = self.range.clone();
        options.only = self.only.clone();
        options.reuse = self.reuse.clone();
        options.update = self.update;
        options.replace = self.force;
        options.add = self.add;
        options.save_seal = self.save_seal;
        options.allow_unfinished = self.allow_unfinished;
        options.allow_missing_links = self.allow_missing_links;
        Ok(options)
    }

    fn follow_options(&self) -> FollowOptions {
        let mut options = FollowOptions::from(self.from.unwrap_or_default());
        options.max_idle = self.max_idle;
        options.replace = self.force;
        options
    }
}

async fn download(
    client: &Client,
    name: &Name,
    destination: &Destination,
    options: DownloadOptions,
    output: &Output,
) -> Result<Outcome> {
    let manifest = client.open(name).await?;
    let path = destination.path(manifest.name().prefix(), options.makes_folder(&manifest))?;
    let _folders = NewFolders::create(destination, &path)?;
    let _bar = output.bar("fetching", &options.progress);
    let saved = match destination::pipe(&path)? {
        Some(pipe) => client.write_to(&manifest, pipe, options).await.map(Saved::from),
        None => client.download(&manifest, &path, options).await,
    };
    Ok(Outcome { manifest, saved: saved.map_err(with_flags)?, path })
}

async fn follow(
    client: &Client,
    name: &Name,
    destination: &Destination,
    options: FollowOptions,
) -> Result<Outcome> {
    let versioned = ndnseal_security::PublicationName::parse(name);
    let prefix = versioned.as_ref().map_or(name, |versioned| versioned.prefix());
    let path = destination.path(prefix, false)?;
    let _folders = NewFolders::create(destination, &path)?;
    let followed = match destination::pipe(&path)? {
        Some(pipe) => client.follow_to_writer(name, pipe, options).await,
        None => client.follow_to_file(name, &path, options).await,
    };
    let (manifest, report) = followed.map_err(with_flags)?;
    Ok(Outcome { manifest, saved: report.into(), path })
}

/// The library's advice, in the command line's words.
pub(super) fn with_flags(error: Error) -> Failure {
    let message = match &error {
        Error::Exists(path) if path.is_dir() => format!(
            "{path:?} already exists; choose another with -o, add to it with --add, or replace it and all that it holds with --force"
        ),
        Error::Exists(path) => {
            format!("{path:?} already exists; choose another with -o, or replace it with --force")
        }
        Error::Encrypted(name) => {
            format!("{name} is encrypted; read it with --decrypt, or mirror it with --save-seal")
        }
        Error::Download(DownloadError::NotEnded { name }) => format!(
            "{name} is not a signed end, so the stream may be unfinished or cut short; wait for its end with --follow, or take what there is with --allow-unfinished"
        ),
        Error::Download(DownloadError::NoLinks { path, link, cause }) => format!(
            "the link {link:?} cannot be made in {path:?} ({cause}); choose a file system that has symbolic links, or leave them out with --allow-missing-links"
        ),
        Error::Download(DownloadError::Conflicts(conflicts)) => {
            let paths: Value = conflicts.0.iter().map(|it| output::path(&it.path)).collect();
            let other_kind = conflicts.0.iter().any(|it| it.kind == ConflictKind::OtherKind);
            let force = if other_kind { "--update --force" } else { "--force" };
            let mut failure = Failure::new(error.fault(), conflicts.message(force, "--add"));
            failure.details = json!({ "conflicts": paths });
            return failure;
        }
        _ => return error.into(),
    };
    Failure::new(error.fault(), message)
}

fn join(text: &str) -> std::result::Result<Join, String> {
    match text.to_lowercase().as_str() {
        "start" => Ok(Join::Start),
        "latest" => Ok(Join::Latest),
        number => number
            .parse()
            .map(Join::Checkpoint)
            .map_err(|_| "write start, latest or a checkpoint's number".into()),
    }
}
