//! `get`: its arguments, and which of the client's calls they come to.

mod destination;
mod job;
mod object;
mod summary;
mod watch;

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ndnseal_transfer::{
    Cache, ConflictKind, DownloadError, DownloadOptions, Error, FileError, FollowOptions, Join,
    Order, Request, Tag,
};
use serde_json::{Value, json};

use self::destination::Destination;
use self::job::{Job, Outcome};
use super::sources::Sources;
use super::target::Target;
use crate::failure::{Failure, Result};
use crate::keys::{self, Passphrase};
use crate::output::{self, Output};
use crate::runtime::{self, Stop};
use crate::values;

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("kept").args(["update", "cache"]).multiple(true))]
pub(crate) struct Args {
    /// The publication, with or without a version; or NAME/path, for one file of a directory; or a link
    #[arg(value_name = "NAME")]
    target: Target,
    /// Take the version that this tag names
    #[arg(long, conflicts_with = "follow")]
    tag: Option<Tag>,
    /// Take the highest version whose content has this root hash
    #[arg(long, value_name = "HEX", value_parser = root)]
    root: Option<[u8; 32]>,
    /// Where to write, or - for standard output. If PATH is a folder, a file goes inside it [default: the name's last component; - with --follow]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Write inside this folder, under the name's last component, whatever kind the publication is
    #[arg(long, value_name = "FOLDER", conflicts_with = "output")]
    into: Option<PathBuf>,
    /// Replace the whole output if it exists; with --add or --update, replace only the conflicting files
    #[arg(long, short)]
    force: bool,
    /// Add the published files to an existing folder, and remove nothing
    #[arg(long)]
    add: bool,
    /// Create or update the output, fetching only what changed; fail rather than overwrite your edits or your own files
    #[arg(long)]
    update: bool,
    /// Keep a read-only snapshot in the shared cache and print its path, or with -o make a link to it
    #[arg(long, conflicts_with_all = ["range", "save_seal", "add"])]
    cache: bool,
    /// Keep running, and fetch again whenever the newest version or the tag changes; needs --update or --cache
    #[arg(long, requires = "kept", conflicts_with_all = ["dry_run", "root", "follow"])]
    watch: bool,
    /// Run this shell command at the start and after each switch, with NDNSEAL_NAME, NDNSEAL_VERSION and NDNSEAL_PATH set
    #[arg(long, value_name = "COMMAND", requires = "watch")]
    exec: Option<OsString>,
    /// Print the paths that would change, any conflicts and the bytes to fetch, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    sources: Sources,
    /// Require a freshness statement from `repo attest`, at most this old, that names the version
    #[arg(long, value_name = "DURATION", value_parser = values::duration, conflicts_with = "follow")]
    max_age: Option<Duration>,
    /// Fetch only these bytes, counted from 0 with both ends included; START- runs to the end
    #[arg(long, value_name = "START-END", value_parser = values::range)]
    range: Option<Range<u64>>,
    /// Of a directory, fetch only this file or folder, or what matches this glob; repeatable
    #[arg(long, value_name = "PATH|GLOB")]
    only: Vec<PathBuf>,
    /// Of a directory, leave out this file or folder, or what matches this glob; repeatable
    #[arg(long, value_name = "PATH|GLOB")]
    exclude: Vec<PathBuf>,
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
    #[arg(long, conflicts_with_all = ["range", "only", "order", "save_seal", "reuse", "decrypt", "add", "update", "exclude", "root", "cache", "dry_run"])]
    follow: bool,
    /// Join the stream at its start, at the latest checkpoint, or after a checkpoint given by number [default: start]
    #[arg(long, value_name = "start|latest|NUMBER", value_parser = join, requires = "follow")]
    from: Option<Join>,
    /// Give up after this long without a new checkpoint; --timeout applies only if the producer
    /// stops answering [default: never]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, requires = "follow")]
    max_idle: Option<Duration>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum OrderArg {
    Sequential,
    Reverse,
    Random,
}

pub(crate) fn run(mut args: Args, output: &mut Output) -> Result {
    let job = args.job(output)?;
    let has_older_copy = args.update || args.add || args.cache || !args.reuse.is_empty();
    let has_start =
        args.range.as_ref().is_some_and(|range| range.start == 0) && args.only.is_empty();
    args.sources.max_age = args.max_age;
    if args.dry_run {
        args.sources.memory = args.sources.memory.unsaved();
    }
    args.sources.is_selective =
        has_older_copy || args.dry_run || job.options.is_selective() && !has_start;
    args.sources.follow_link(&args.target)?;
    let is_stdout = job.destination.as_ref().is_some_and(Destination::is_stdout);
    if is_stdout {
        output.give_stdout_to_content();
    }
    if args.watch {
        return watch::run(&job, args, output);
    }
    let follow_options = args.follow.then(|| args.follow_options());
    let interruption = if is_stdout || args.from == Some(Join::Latest) {
        "interrupted"
    } else {
        "interrupted; run the same command to continue"
    };

    let started = Instant::now();
    let fetch = async {
        let (connector, name) = (args.sources.load()?, args.target.name());
        let client = if job.is_cached() {
            connector.connect_later(name)?
        } else {
            connector.connect(name).await?
        };
        let outcome = match follow_options {
            Some(options) => job.follow(&client, options).await?,
            None => match job.resolve(&client).await {
                Err(Error::Unsigned(_)) => {
                    return object::print(&object::fetch(&job, &client, name).await?, output);
                }
                resolved => job.fetch(&client, resolved?, output).await?,
            },
        };
        if args.dry_run {
            return summary::print_plan(&outcome, output);
        }
        summary::print(&outcome, client.traffic(), started.elapsed(), output)
    };
    runtime::block_on(async {
        let mut stop = Stop::catch()?;
        tokio::select! {
            outcome = fetch => outcome,
            () = stop.requested() => Err(Failure::interrupted(interruption)),
        }
    })
}

impl Args {
    fn job(&self, output: &Output) -> Result<Job> {
        let destination = match (&self.output, &self.into) {
            (Some(path), _) => Some(Destination::At(path.clone())),
            (None, Some(folder)) => Some(Destination::Inside(folder.clone())),
            (None, None) if self.cache => None,
            (None, None) if self.follow => Some(Destination::At("-".into())),
            (None, None) => Some(Destination::Inside(PathBuf::new())),
        };
        if self.cache && destination.as_ref().is_some_and(Destination::is_stdout) {
            return Err(Failure::usage(
                "with --cache, -o names a link and cannot be a pipe; leave it out to print the path",
            ));
        }
        let mut request = Request::from(self.target.name().clone());
        request.tag = self.tag.clone().or(self.target.tag()?);
        if request.tag.is_some()
            && ndnseal_transfer::PublicationName::parse(&request.name).is_some()
        {
            return Err(Failure::usage("give a version or --tag, not both"));
        }
        request.root = self.root;
        let cache = self.cache.then(Cache::of_user).transpose()?;
        Ok(Job { request, destination, cache, options: self.download_options(output)? })
    }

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
        options.exclude = self.exclude.clone();
        options.dry_run = self.dry_run;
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

/// The library's advice, in the command line's words.
pub(super) fn with_flags(error: Error) -> Failure {
    let message = match &error {
        Error::File(FileError::Exists(path)) if path.is_dir() && !path.is_symlink() => format!(
            "{path:?} already exists; choose another with -o, add to it with --add, or replace it and all that it holds with --force"
        ),
        Error::File(FileError::Exists(path)) => {
            format!("{path:?} already exists; choose another with -o, or replace it with --force")
        }
        Error::Download(DownloadError::NotAFile { name, path }) => {
            format!("{path:?} is a folder, and not a file; fetch {name} with --only for that path")
        }
        Error::Download(DownloadError::InCache { path }) => {
            format!(
                "{path:?} is in the shared cache, which is read-only; switch a link to it with --cache, or choose another path"
            )
        }
        Error::Encrypted(name) => {
            format!(
                "{name} is encrypted; read it with --decrypt, or mirror it with `get --save-seal`"
            )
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

fn root(text: &str) -> std::result::Result<[u8; 32], String> {
    hex::FromHex::from_hex(text.trim())
        .map_err(|_| "write the 64 hexadecimal digits of a root".into())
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
