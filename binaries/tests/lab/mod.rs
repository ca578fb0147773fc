//! Real processes in a temporary folder, for the network, interoperability and limits tests.

#![allow(dead_code, unreachable_pub, reason = "each test file uses a part")]

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use ndnseal_packet::{Frame, Interest, Packet, tlv};
use serde_json::Value;
use tempfile::TempDir;

/// The name that `Lab::publish` signs under.
pub const NAME: &str = "/lab/file";

/// Only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Commands are written as one line, in which `@name` stands for the URI of a socket in the folder.
pub struct Lab {
    folder: TempDir,
    /// Words that go before every command.
    pub wrapper: Vec<String>,
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Process {
    pub fn succeeds(&mut self) -> bool {
        eventually("a process ends", || self.0.try_wait().unwrap()).success()
    }
}

impl Lab {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), wrapper: Vec::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Whatever looks for the local forwarder finds the socket `@local`.
    pub fn command(&self, line: &str) -> Command {
        let sockets = format!("unix://{}/", self.folder.path().display());
        let words = line.split_whitespace().map(|word| match word {
            "ndnseal" => env!("CARGO_BIN_EXE_ndnseal").into(),
            word => word.replace('@', &sockets),
        });
        let mut words = self.wrapper.iter().cloned().chain(words);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.folder).stdin(Stdio::null());
        command.env("HOME", self.folder.path()).env("NDN_CLIENT_TRANSPORT", sockets + "local");
        command.env("NDNSEAL_SYSTEM_CONFIG", self.path("etc"));
        for variable in ["XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"] {
            command.env_remove(variable);
        }
        command.env_remove("NDNSEAL_CREDENTIALS").env_remove("NDNSEAL_CREDENTIALS_FILE");
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        for variable in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
            command.env_remove(variable).env_remove(variable.to_uppercase());
        }
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        Process(command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")))
    }

    /// Runs a command that must succeed, and gives its output.
    pub fn run(&self, line: &str) -> Vec<u8> {
        self.run_command(&mut self.command(line))
    }

    pub fn run_command(&self, command: &mut Command) -> Vec<u8> {
        let (output, errors) = (self.path("stdout"), self.path("stderr"));
        command.stdout(File::create(&output).unwrap()).stderr(File::create(&errors).unwrap());
        println!("{command:?}");
        let succeeded = self.spawn(command).succeeds();
        assert!(succeeded, "{command:?}: {}", fs::read_to_string(errors).unwrap());
        fs::read(output).unwrap()
    }

    /// Starts `ndnseal put` or `ndnseal forward`, and waits for its `ready` line.
    pub fn serve(&self, line: &str) -> (Process, String) {
        let mut process = self.spawn(self.command(line).arg("--quiet").stdout(Stdio::piped()));
        let mut ready = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut ready).unwrap();
        assert!(ready.starts_with("ready"), "{line} printed {ready:?}");
        (process, ready)
    }

    /// Writes `file`, signs it with the new key `lab.key`, and gives its bytes.
    pub fn publish(&self, len: usize) -> Vec<u8> {
        let mut content = vec![0; len];
        blake3::Hasher::new().finalize_xof().fill(&mut content);
        fs::write(self.path("file"), &content).unwrap();
        self.run("ndnseal key new /lab --out lab");
        self.run(&format!("ndnseal sign file --name {NAME} --key lab.key --version 1"));
        content
    }

    /// Fetches the publication through `uri`, compares it with `file`, and gives the report.
    pub fn fetch(&self, uri: &str) -> Value {
        let get =
            format!("ndnseal get {NAME} --trust lab.cert --connect {uri} -o copy --force --json");
        let report = serde_json::from_slice(&self.run(&get)).unwrap();
        assert!(fs::read(self.path("copy")).unwrap() == fs::read(self.path("file")).unwrap());
        report
    }

    /// The answer to one Interest, sent to a socket in the folder.
    pub fn ask(&self, socket: &str, interest: &Interest) -> Packet {
        self.ask_within(socket, interest, PATIENCE).unwrap()
    }

    /// Whether `name` is answered with Data, and not with a Nack. It asks again after a silence, as
    /// consumers do, since a server drops the Interests that wait for a version when it closes that.
    pub fn serves(&self, socket: &str, name: &str) -> bool {
        let answer = eventually("an Interest is answered", || {
            let interest = Interest::builder(name.parse().unwrap()).nonce(fastrand::u32(..));
            self.ask_within(socket, &interest.build(), Duration::from_secs(5)).ok()
        });
        matches!(answer, Packet::Data(_))
    }

    fn ask_within(&self, socket: &str, interest: &Interest, time: Duration) -> io::Result<Packet> {
        let mut stream = UnixStream::connect(self.path(socket)).unwrap();
        stream.set_read_timeout(Some(time)).unwrap();
        stream.write_all(interest.wire()).unwrap();
        Ok(read_frame(&mut stream)?.packet)
    }

    pub fn status(&self, uri: &str) -> Value {
        serde_json::from_slice(&self.run(&format!("ndnseal status --connect {uri} --json")))
            .unwrap()
    }
}

/// A lab inside a new network namespace, and the process that keeps the namespace alive.
pub fn isolated() -> (Lab, Process) {
    let mut lab = Lab::new();
    let mut unshare = lab.command("unshare --map-root-user --net sh -c");
    let mut holder = lab
        .spawn(unshare.arg("ip link set lo up && echo && exec sleep 900").stdout(Stdio::piped()));
    let is_up = BufReader::new(holder.0.stdout.as_mut().unwrap()).lines().next().is_some();
    assert!(is_up, "no network namespace could be made");
    let enter = format!("nsenter --target {} --user --net --preserve-credentials", holder.0.id());
    lab.wrapper = enter.split(' ').map(Into::into).collect();
    (lab, holder)
}

pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// The `host:port` of the first URI of this scheme in a `ready` line.
pub fn address<'a>(ready: &'a str, scheme: &str) -> &'a str {
    let uri = ready.split([' ', ',', '\n']).find(|word| word.starts_with(scheme)).unwrap();
    uri.split_once("://").unwrap().1
}

pub fn read_frame(stream: &mut impl Read) -> io::Result<Frame> {
    let mut wire = Vec::new();
    while tlv::peek_len(&wire).unwrap() != Some(wire.len()) {
        let start = wire.len();
        wire.resize(tlv::peek_len(&wire).unwrap().unwrap_or(start + 1), 0);
        stream.read_exact(&mut wire[start..])?;
    }
    Ok(Frame::decode(wire.into()).unwrap().unwrap())
}

/// At least `len` bytes of a log, which compress to about a seventh.
pub fn log_lines(len: usize) -> Vec<u8> {
    let id = |number: u64| number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    let line = |number| format!("level=info msg=\"request served\" id={:08x}\n", id(number));
    (0..len.div_ceil(44) as u64).map(line).collect::<String>().into()
}
