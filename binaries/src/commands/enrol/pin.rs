//! Getting a PIN from a person or a script. It does not exist until the request is open.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytes;
use ndnseal_enrolment::{Pin, PinPrompt};
use ndnseal_packet::Name;
use ndnseal_security::Fault;
use tokio::sync::oneshot;
use zeroize::Zeroizing;

use crate::failure::{Failure, Result};
use crate::input;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The most that is read in search of a line that is not blank.
const MAX_READ: u64 = 1024;

pub(super) struct PinSource {
    /// `None` for standard input.
    file: Option<PathBuf>,
    identity: Name,
}

impl PinSource {
    pub(super) fn new(file: Option<PathBuf>, identity: Name) -> Self {
        Self { file: file.filter(|file| !input::is_dash(file)), identity }
    }

    pub(super) async fn ask(&self, prompt: &PinPrompt) -> Result<Pin> {
        let PinPrompt { request, tries, .. } = prompt;
        let question = match (&self.file, prompt.was_wrong) {
            (Some(file), true) => {
                return Err(Failure::new(
                    Fault::Verification,
                    format_args!(
                        "the PIN in {file:?} is not that of request {request}; delete the file, and start again"
                    ),
                ));
            }
            (None, true) => format!("that PIN is wrong; enter it again (tries left: {tries})"),
            (file, false) => format!(
                "ask the authority's operator for the PIN of request {request} for {}, and {}",
                self.identity,
                file.as_ref().map_or("enter it".into(), |file| format!("write it to {file:?}"))
            ),
        };
        let _ = writeln!(io::stderr(), "{question}");

        // A thread that the runtime does not wait for, since a read cannot be cancelled.
        let (sender, receiver) = oneshot::channel();
        let file = self.file.clone();
        let was_wrong = prompt.was_wrong;
        std::thread::spawn(move || {
            sender.send(file.map_or_else(|| from_stdin(was_wrong), |file| await_file(&file)))
        });
        match tokio::time::timeout(prompt.time, receiver).await {
            Ok(pin) => pin.expect("reading does not panic"),
            Err(_) => Err(Failure::new(
                Fault::Network,
                format_args!("no PIN came before request {request} ran out of time; start again"),
            )),
        }
    }
}

fn from_stdin(was_wrong: bool) -> Result<Pin> {
    match first_pin(io::stdin().lock()) {
        Ok(Some(pin)) => Ok(pin),
        Ok(None) if was_wrong => Err(Failure::new(
            Fault::Verification,
            "the PIN was wrong, and standard input has no other; start again",
        )),
        Ok(None) => Err(Failure::usage(
            "standard input ended before it gave a PIN; run this in a terminal, or give --pin-file",
        )),
        Err(error) => Err(Failure::io("read", Path::new("standard input"), error)),
    }
}

fn await_file(path: &Path) -> Result<Pin> {
    loop {
        let decoded = File::open(path).map(|file| BufReader::new(DecodeReaderBytes::new(file)));
        match decoded.and_then(first_pin) {
            Ok(Some(pin)) => return Ok(pin),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(Failure::io("read", path, error));
            }
            _ => std::thread::sleep(POLL_INTERVAL),
        }
    }
}

/// The first line that is not blank.
fn first_pin(reader: impl BufRead) -> io::Result<Option<Pin>> {
    for line in reader.take(MAX_READ).lines() {
        let pin = Pin::new(&Zeroizing::new(line?));
        if !pin.reveal().is_empty() {
            return Ok(Some(pin));
        }
    }
    Ok(None)
}
