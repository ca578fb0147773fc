use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Instant;

use ndnseal_packet::Name;
use ndnseal_security::{Manifest, VerifiedManifest};
use ndnseal_transfer::{DownloadOptions, Error, Join, Order, Report};
use serde_json::json;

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
    /// Replace an existing file, or an existing directory whole
    #[arg(long, short)]
    force: bool,
    #[command(flatten)]
    sources: Sources,
    /// Fetch only these bytes, counted from 0 with both ends included; START- runs to the end
    #[arg(long, value_name = "START-END", value_parser = values::range)]
    range: Option<Range<u64>>,
    /// Of a directory, fetch only this file or folder; repeatable
    #[arg(long, value_name = "PATH")]
    only: Vec<PathBuf>,
    /// The order in which to ask for segments
    #[arg(long, ignore_case = true, default_value = "sequential")]
    order: OrderArg,
    /// Also write PATH.seal, so that `put PATH` serves a mirror
    #[arg(long)]
    save_seal: bool,
    /// Fetch only what differs from this older copy
    #[arg(long, value_name = "OLD")]
    reuse: Option<PathBuf>,
    /// Decrypt with this recipient's key
    #[arg(long, value_name = "STEM.key")]
    decrypt: Option<PathBuf>,
    #[command(flatten)]
    passphrase: Passphrase,
    /// Follow a live stream until its signed end
    #[arg(long, conflicts_with_all = ["range", "only", "order", "save_seal", "reuse", "decrypt"])]
    follow: bool,
    /// Join the stream at its start, at the latest checkpoint, or after a checkpoint given by number [default: start]
    #[arg(long, value_name = "start|latest|NUMBER", value_parser = join, requires = "follow")]
    from: Option<Join>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum OrderArg {
    Sequential,
    Reverse,
    Random,
}

pub(crate) fn run(args: Args, output: &mut Output) -> Result {
    let target = args.output.clone().or_else(|| args.follow.then(|| "-".into()));
    if target.as_deref().is_some_and(is_stdout) {
        output.give_stdout_to_content();
    }
    let mut options = DownloadOptions::default();
    options.decrypt = args
        .decrypt
        .as_ref()
        .map(|key| keys::private_key(key, &args.passphrase, output))
        .transpose()?;
    options.order = match args.order {
        OrderArg::Sequential => Order::Sequential,
        OrderArg::Reverse => Order::Reverse,
        OrderArg::Random => Order::Random,
    };
    (options.range, options.only, options.reuse) = (args.range, args.only, args.reuse);
    (options.replace, options.save_seal) = (args.force, args.save_seal);

    let resumes = !args.follow && !target.as_deref().is_some_and(is_stdout);
    let interruption =
        if resumes { "interrupted; run the same command to continue" } else { "interrupted" };
    let started = Instant::now();
    let fetch = async {
        let mut consumer = args.sources.connect(output).await?;
        if let Some(path) = target.clone().filter(|_| args.follow) {
            let writer = pipe(&path)?.map_or_else(|| Growing::claim(&path, args.force), Ok)?;
            let (manifest, report) =
                consumer.follow(&args.name, args.from.unwrap_or_default(), writer).await?;
            return Ok((manifest, report, path));
        }
        let manifest = consumer.open(&args.name).await?;
        let path = destination(target, &manifest)?;
        let _bar = output.bar("fetching", &options.progress);
        let report = match pipe(&path)? {
            Some(pipe) => consumer.write_to(&manifest, pipe, &options).await,
            None => consumer.download(&manifest, &path, &options).await,
        };
        Ok((manifest, report.map_err(with_flags)?, path))
    };
    let (manifest, report, path) = runtime::block_on(async {
        let mut stop = Stop::catch()?;
        tokio::select! {
            fetched = fetch => fetched,
            () = stop.requested() => Err(Failure::interrupted(interruption)),
        }
    })?;
    summarise(&manifest, &report, &path, started.elapsed().as_secs_f64(), output)
}

fn summarise(
    manifest: &VerifiedManifest,
    report: &Report,
    path: &Path,
    seconds: f64,
    output: &Output,
) -> Result {
    let (network, path) = (report.network, output::path(path));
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
        "seconds": seconds,
    });
    let remarks = [
        (report.segments_resumed, "resumed"),
        (report.segments_reused, "reused"),
        (network.segments_rejected, "refused as forged"),
    ];
    let remarks: String = remarks
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, what)| format!(", {} {what}", output::count(*number, "segment")))
        .collect();
    let (outline, signer, size) =
        (output::outline(manifest), manifest.chain()[0].identity(), output::size(report.bytes));
    let wrote = format!("wrote {size} to {path} in {seconds:.2} s{remarks}");
    output.summary(
        &output::describe(manifest, &fields),
        format_args!("verified {outline}, signed by {signer}\n{wrote}"),
    )
}

/// The library's advice, in the command line's words.
fn with_flags(error: Error) -> Failure {
    match &error {
        Error::Exists(path) => {
            let what = if path.is_dir() { "it and all that it holds" } else { "it" };
            let advice = format!("choose another with -o, or replace {what} with --force");
            Failure::new(error.fault(), format_args!("{path:?} already exists; {advice}"))
        }
        Error::Encrypted(name) => Failure::new(
            error.fault(),
            format_args!(
                "{name} is encrypted; read it with --decrypt, or mirror it with --save-seal"
            ),
        ),
        _ => error.into(),
    }
}

/// The path that was given; a file goes into it if it is a folder.
fn destination(given: Option<PathBuf>, manifest: &Manifest) -> Result<PathBuf> {
    let is_folder =
        |path: &Path| path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let folder = match given {
        Some(path) if manifest.listing_len().is_some() || !is_folder(&path) => return Ok(path),
        other => other.unwrap_or_default(),
    };
    // The URI form has no slash and no control character, but could still be a hidden file or an option.
    let last = manifest.name().prefix().components().last().expect("a prefix is not empty");
    let readable = str::from_utf8(last.value()).ok().filter(|text| {
        !text.is_empty() && !text.contains('/') && output::path(Path::new(text)) == *text
    });
    let file = readable.map_or_else(|| last.to_string(), String::from);
    if file.starts_with(['.', '-']) {
        return Err(Failure::usage(format_args!(
            "{file:?} is not a safe name for the output; choose one with -o"
        )));
    }
    Ok(folder.join(file))
}

fn is_stdout(path: &Path) -> bool {
    matches!(path.to_str(), Some("-" | "/dev/stdout"))
}

/// Standard output, a device or a FIFO: what is written in order and never renamed.
fn pipe(path: &Path) -> Result<Option<Box<dyn Write + Send>>> {
    let file = if is_stdout(path) {
        // Rust's own handle would search all that passes for line ends.
        io::stdout().as_fd().try_clone_to_owned().map(File::from)
    } else if path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
        File::options().write(true).open(path)
    } else {
        return Ok(None);
    };
    Ok(Some(Box::new(file.map_err(|error| Failure::io("write", path, error))?)))
}

/// A followed stream's file, which is read while it grows. It is created by the first verified write.
struct Growing {
    path: PathBuf,
    replace: bool,
    file: Option<File>,
}

impl Growing {
    fn claim(path: &Path, replace: bool) -> Result<Box<dyn Write + Send>> {
        if !replace && path.symlink_metadata().is_ok() {
            return Err(with_flags(Error::Exists(path.into())));
        }
        Ok(Box::new(Self { path: path.into(), replace, file: None }))
    }

    fn file(&mut self) -> io::Result<&mut File> {
        let file = match self.file.take() {
            Some(file) => file,
            None if self.replace => File::create(&self.path)?,
            None => File::create_new(&self.path)?,
        };
        Ok(self.file.insert(file))
    }
}

impl Write for Growing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file().map(drop)
    }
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
