//! `put --follow`: a live stream, and what feeds it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ndnseal_files::place::spool_folder;
use ndnseal_packet::Name;
use ndnseal_security::Signer;
use ndnseal_transfer::{ContentError, Control, LiveStream, PublishOptions, Seal};
use tempfile::TempDir;

use crate::failure::{Failure, Result};
use crate::input::is_dash;
use crate::output::Output;
use crate::values;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Live streams")]
pub(super) struct Live {
    /// Publish a growing file or a pipe as it grows; run again to continue the same stream
    #[arg(long, requires = "key", conflicts_with = "exclude")]
    pub(super) follow: bool,
    /// Sign what was appended at least this often [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, requires = "follow")]
    checkpoint_interval: Option<Duration>,
    /// Sign whenever this much was appended [default: 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size, requires = "follow")]
    checkpoint_bytes: Option<u64>,
    /// Keep standard input in this file, so that the stream can be continued [default: a temporary file]
    #[arg(long, value_name = "FILE", requires = "follow")]
    spool: Option<PathBuf>,
    /// End the stream at the file's current length; a pipe's stream ends when the pipe closes
    #[arg(long, requires = "follow")]
    end: bool,
}

pub(super) struct Feed {
    pub(super) stream: LiveStream,
    /// Where standard input is to be appended, if it is the source.
    spool: Option<(File, PathBuf)>,
    end: bool,
    /// Holds the spool, unless the user chose one.
    temporary: Option<TempDir>,
}

impl Feed {
    pub(super) fn open(
        path: &Path,
        name: &Name,
        signer: Signer,
        mut options: PublishOptions,
        live: Live,
        output: &Output,
    ) -> Result<Self> {
        options.checkpoint_interval =
            live.checkpoint_interval.unwrap_or(options.checkpoint_interval);
        options.checkpoint_bytes = live.checkpoint_bytes.unwrap_or(options.checkpoint_bytes);
        let open = |path: &Path| {
            let _bar = output.bar("checking", &options.progress);
            LiveStream::open(path, name, signer, &options).map_err(with_advice)
        };
        let (path, temporary) = match (is_dash(path), live.spool) {
            (false, None) => {
                let stream = open(path)?;
                return Ok(Self { stream, spool: None, end: live.end, temporary: None });
            }
            (false, Some(_)) => {
                let problem = "--spool is for standard input; a file is its own spool";
                return Err(Failure::usage(problem));
            }
            (true, Some(spool)) => (spool, None),
            (true, None) => {
                let folder = spool_folder();
                let temporary = TempDir::with_prefix_in("ndnseal-", &folder)
                    .map_err(|error| Failure::io("write in", &folder, error))?;
                (temporary.path().join("stream"), Some(temporary))
            }
        };
        let file = File::options().append(true).create(true).open(&path);
        let file = file.map_err(|error| Failure::io("write", &path, error))?;
        let seal = options.seal.clone().map_or_else(|| Seal::path_for(&path), Ok)?;
        if !seal.exists() && file.metadata().is_ok_and(|spool| spool.len() > 0) {
            return Err(Failure::usage(format_args!(
                "{path:?} is not empty and has no seal, so what it holds would be published too; choose another --spool, or first `put` that file with --follow"
            )));
        }
        let stream = open(&path)?;
        let latest = stream.publication()?.seal().manifest();
        if latest.checkpoint().is_some_and(|checkpoint| checkpoint.end) {
            return Err(Failure::usage(format_args!(
                "the stream in {path:?} has a signed end, so nothing can be added; choose another --spool"
            )));
        }
        Ok(Self { stream, spool: Some((file, path)), end: false, temporary })
    }

    /// Signs checkpoints for as long as it is polled, and keeps the spool after the stream's end.
    /// It returns only a failure.
    pub(super) async fn run(self) -> Result {
        let Self { stream, spool, end, temporary: _kept } = self;
        let copied = Arc::new(OnceLock::new());
        if let Some((mut file, path)) = spool {
            let copied = copied.clone();
            // A plain thread, since nothing can wake it from a read of standard input.
            std::thread::spawn(move || {
                let outcome = io::copy(&mut io::stdin().lock(), &mut file);
                copied.set(outcome.map_err(|error| Failure::io("copy the input to", &path, error)))
            });
        }
        let running = Arc::new(());
        let still_running = Arc::downgrade(&running);
        let outcome = copied.clone();
        let control = move || match outcome.get() {
            _ if still_running.strong_count() == 0 => Control::Stop,
            Some(Err(_)) => Control::Stop,
            None if !end => Control::Continue,
            _ => Control::End,
        };
        let signing = tokio::task::spawn_blocking(move || stream.run(control));
        signing.await.expect("signing does not panic")?;
        copied.get().cloned().transpose()?;
        std::future::pending().await
    }
}

/// Adds what to do about a history that is refused, which takes an option of this command.
fn with_advice(error: ContentError) -> Failure {
    let is_foreign = matches!(error, ContentError::ForeignHistory { .. });
    let mut failure = Failure::from(error);
    if is_foreign {
        failure.message +=
            "; name its anchor with --trust, or start a new stream with another --seal";
    }
    failure
}
