//! The command line, tried from outside with real processes.

mod attacks;
mod bytes;
mod cache;
mod combinations;
mod compression;
mod damaged_releases;
mod deletion;
mod directories;
mod encryption;
mod faults;
mod files;
mod fixtures;
mod following;
mod hostile;
mod hybrids;
mod imports;
mod interface;
mod keys;
#[path = "../lab/mod.rs"]
mod lab;
mod leftovers;
mod links;
mod mirrors;
mod output_faults;
mod outputs;
mod packs;
mod previews;
mod publishing;
mod refusals;
mod release_train;
mod releases;
mod remotes;
mod repositories;
mod repository_faults;
mod repository_format;
mod resigning;
mod revocation;
mod revoked_releases;
mod scale;
mod service;
mod streams;
mod traffic;
mod trust_table;
mod updates;
mod web;

use std::fs::{self, File};
use std::process::Command;

use lab::{Lab, Process, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// What most tests give `get`: the key and socket that their `put` uses.
const FROM: &str = "--trust lab.cert --connect @s";

impl Lab {
    /// A folder with the key `lab.key` of `/lab`.
    fn with_key() -> Self {
        let lab = Self::new();
        lab.run("ndnseal key new /lab --out lab");
        lab
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_slice(&self.run(&format!("{line} --json"))).unwrap()
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Runs a command that must fail with `status` and one line that has `cause`, and leave no file behind.
    fn refuses(&self, line: &str, status: i32, cause: &str) {
        let before = self.files();
        let message = self.fails(&mut self.command(line), status);
        assert!(message.contains(cause) && message.lines().count() == 1, "{line}: {message}");
        assert_eq!(self.files(), before, "{line}");
    }

    /// Runs a command that must end with `status`, and gives its stderr.
    fn fails(&self, command: &mut Command, status: i32) -> String {
        command
            .stdout(File::create(self.path("stdout")).unwrap())
            .stderr(File::create(self.path("stderr")).unwrap());
        let found = self.spawn(command).status();
        let message = String::from_utf8(self.read("stderr")).unwrap();
        assert_eq!(found, Some(status), "{command:?}: {message}");
        message
    }

    fn files(&self) -> Vec<String> {
        let names = fs::read_dir(self.path(""))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> =
            names.filter(|name| !name.starts_with("std") && name != ".local").collect();
        names.sort();
        names
    }
}

impl Process {
    fn status(&mut self) -> Option<i32> {
        eventually("a process ends", || self.0.try_wait().unwrap()).code()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}
