use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ndnseal_net::{FaceUri, Node, NodeConfig};
use ndnseal_packet::{Component, Name};
use ndnseal_security::Signer;
use ndnseal_transfer::{Control, LiveStream, Producer, Publication, PublishOptions, Seal};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::sign::Signing;
use crate::failure::{Failure, Result};
use crate::output::{self, Output};
use crate::runtime::{self, Stop};
use crate::values;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Files or directories, or - for standard input. Several, with a key, are named NAME/FILENAME
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Serve here, with a built-in forwarder: unix:///path, tcp://host:port or udp://host:port; repeatable
    #[arg(long, value_name = "URI", conflicts_with = "connect")]
    listen: Vec<FaceUri>,
    /// Serve through this forwarder [default: the local one]
    #[arg(long, value_name = "URI")]
    connect: Option<FaceUri>,
    /// The seal [default: PATH.seal]
    #[arg(long, value_name = "FILE")]
    seal: Option<PathBuf>,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    live: Live,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Live streams")]
struct Live {
    /// Publish a growing file or a pipe as it grows; run again to continue the same stream
    #[arg(long, requires = "key", conflicts_with = "exclude")]
    follow: bool,
    /// Sign what was appended at least this often [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, requires = "follow")]
    checkpoint_interval: Option<Duration>,
    /// Sign whenever this much was appended [default: 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size, requires = "follow")]
    checkpoint_bytes: Option<u64>,
    /// Keep standard input in this file, so that the stream can be continued [default: a temporary file]
    #[arg(long, value_name = "FILE", requires = "follow")]
    spool: Option<PathBuf>,
    /// Sign the file as it stands as the stream's end; a pipe's end is signed when it closes
    #[arg(long, requires = "follow")]
    end: bool,
}

/// A live stream and what drives it.
struct Feed {
    stream: LiveStream,
    /// Where standard input is to be appended, if it is the source.
    spool: Option<(File, PathBuf)>,
    end: bool,
    _temporary: Option<TempDir>,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    if args.paths.len() > 1
        && (args.seal.is_some() || args.live.follow || args.paths.iter().any(|path| is_stdin(path)))
    {
        return Err(Failure::usage("--seal, --follow and - are for one path; give only one"));
    }
    let signing = args.signing.load(args.seal.clone(), output)?;
    let (publications, feed) = match signing {
        Some((name, signer, options)) if args.live.follow => {
            let feed = Feed::open(&args.paths[0], &name, signer, options, args.live)?;
            (vec![feed.stream.publication()?], Some(feed))
        }
        Some((name, signer, options)) => {
            (sign(&args.paths, &name, &signer, &options, output)?, None)
        }
        None => (
            args.paths
                .iter()
                .map(|path| open(path, args.seal.as_deref()))
                .collect::<Result<_>>()?,
            None,
        ),
    };
    let serve = serve(publications, feed, &args.listen, args.connect, output);
    if args.listen.is_empty() {
        runtime::block_on(serve)
    } else {
        runtime::block_on_with_worker(serve)
    }
}

fn sign(
    paths: &[PathBuf],
    name: &Name,
    signer: &Signer,
    options: &PublishOptions,
    output: &Output,
) -> Result<Vec<Publication>> {
    let _bar = output.bar("signing", &options.progress);
    let sign = |path: &PathBuf| match path.file_name().filter(|_| paths.len() > 1) {
        _ if is_stdin(path) && options.seal.is_some() => Err(Failure::usage(
            "standard input leaves no file for a seal to describe; leave --seal out",
        )),
        _ if is_stdin(path) => Ok(Publication::sign_reader(
            io::stdin().lock(),
            &spool_folder(),
            name,
            signer,
            options,
        )?),
        Some(file) => Ok(Publication::sign(
            path,
            &name.with(Component::generic(file.as_bytes())),
            signer,
            options,
        )?),
        None => Ok(Publication::sign(path, name, signer, options)?),
    };
    paths.iter().map(sign).collect()
}

fn open(path: &Path, seal: Option<&Path>) -> Result<Publication> {
    if is_stdin(path) {
        return Err(Failure::usage("standard input has no seal; give --name and --key to sign it"));
    }
    let seal = seal.map_or_else(|| Seal::path_for(path), |seal| Ok(seal.into()))?;
    if path.exists() && !seal.exists() {
        return Err(Failure::io(
            "find",
            &seal,
            io::Error::other("sign first, or give --name and --key"),
        ));
    }
    path.metadata().map_err(|error| Failure::io("read", path, error))?;
    Ok(Publication::open(path, Seal::open(&seal)?)?)
}

async fn serve(
    publications: Vec<Publication>,
    feed: Option<Feed>,
    listen: &[FaceUri],
    connect: Option<FaceUri>,
    output: &Output,
) -> Result {
    let manifests: Vec<_> =
        publications.iter().map(|publication| publication.seal().manifest()).collect();
    let mut producer = Producer::new(publications)?;
    let mut stop = Stop::catch()?;
    let node = (!listen.is_empty()).then(|| Node::spawn(NodeConfig::embedded()));
    let (mut face, mut uris) = match &node {
        Some(node) => (node.face(), Vec::new()),
        None => {
            let uri = runtime::forwarder(connect)?;
            (runtime::connect(uri.clone()).await?, vec![uri.to_string()])
        }
    };
    let outcome = async {
        producer.register(&mut face).await?;
        for (node, uri) in node.iter().flat_map(|node| listen.iter().map(move |uri| (node, uri))) {
            uris.push(node.listen(uri).await?.to_string());
        }
        let names: Vec<_> = manifests.iter().map(|manifest| manifest.name().to_string()).collect();
        let described: Value = manifests.iter().map(|manifest| output::describe(manifest, &json!({}))).collect();
        output.result(&json!({"ready": true, "uris": uris, "publications": described}), format_args!("ready {} serving {}", uris.join(" "), names.join(" ")))?;
        tokio::select! {
            error = producer.serve(&mut face, |error| output.warn(format_args!("no longer serving: {error}"))) => Err(error.into()),
            failure = Feed::run(feed) => Err(failure),
            () = stop.requested() => Ok(()),
        }
    }
    .await;
    if let Some(node) = node {
        node.shutdown().await;
    }
    outcome
}

impl Feed {
    fn open(
        path: &Path,
        name: &Name,
        signer: Signer,
        mut options: PublishOptions,
        live: Live,
    ) -> Result<Self> {
        options.checkpoint_interval =
            live.checkpoint_interval.unwrap_or(options.checkpoint_interval);
        options.checkpoint_bytes = live.checkpoint_bytes.unwrap_or(options.checkpoint_bytes);
        if !is_stdin(path) {
            if live.spool.is_some() {
                return Err(Failure::usage(
                    "--spool is for standard input; a file is its own spool",
                ));
            }
            return Ok(Self {
                stream: LiveStream::open(path, name, signer, &options)?,
                spool: None,
                end: live.end,
                _temporary: None,
            });
        }
        let folder = spool_folder();
        let temporary =
            live.spool.is_none().then(|| TempDir::with_prefix_in("ndnseal-", &folder)).transpose();
        let temporary = temporary.map_err(|error| Failure::io("write in", &folder, error))?;
        let path = live
            .spool
            .or_else(|| Some(temporary.as_ref()?.path().join("stream")))
            .expect("one of the two is set");
        let file = File::options()
            .append(true)
            .create(true)
            .open(&path)
            .map_err(|error| Failure::io("write", &path, error))?;
        let stream = LiveStream::open(&path, name, signer, &options)?;
        if stream
            .publication()?
            .seal()
            .manifest()
            .checkpoint()
            .is_some_and(|checkpoint| checkpoint.end)
        {
            return Err(Failure::usage(format_args!(
                "the stream in {path:?} has a signed end, so nothing can be added; choose another --spool"
            )));
        }
        Ok(Self { stream, spool: Some((file, path)), end: false, _temporary: temporary })
    }

    /// Signs checkpoints for as long as it is polled, and returns only a failure.
    async fn run(feed: Option<Self>) -> Failure {
        if let Some(Self { stream, spool, end, _temporary }) = feed {
            let copied = Arc::new(OnceLock::new());
            if let Some((mut file, path)) = spool {
                let copied = copied.clone();
                // A plain thread, since nothing can wake it from a read of standard input.
                std::thread::spawn(move || {
                    copied.set(
                        io::copy(&mut io::stdin().lock(), &mut file)
                            .map_err(|error| Failure::io("copy the input to", &path, error)),
                    )
                });
            }
            let running = Arc::new(());
            let (still_running, outcome) = (Arc::downgrade(&running), copied.clone());
            let control = move || match outcome.get() {
                _ if still_running.strong_count() == 0 => Control::Stop,
                Some(Err(_)) => Control::Stop,
                None if !end => Control::Continue,
                _ => Control::End,
            };
            match (
                tokio::task::spawn_blocking(move || stream.run(control))
                    .await
                    .expect("signing does not panic"),
                copied.get(),
            ) {
                (Err(error), _) => return error.into(),
                (_, Some(Err(failure))) => return failure.clone(),
                // The stream has ended, and is served on.
                _ => return std::future::pending().await,
            }
        }
        std::future::pending().await
    }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// `/tmp` is often memory, which a pipe of any length must not fill.
fn spool_folder() -> PathBuf {
    let on_disk = Path::new("/var/tmp");
    if std::env::var_os("TMPDIR").is_none() && on_disk.is_dir() {
        on_disk.into()
    } else {
        std::env::temp_dir()
    }
}
