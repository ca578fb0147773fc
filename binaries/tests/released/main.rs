//! The promises to users of the release: its command line keeps working, and its programs keep
//! exchanging with today's. `.ci/run released` runs the ignored tests, which need those programs.

mod exchange;
mod interface;
#[path = "../lab/mod.rs"]
mod lab;

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{env, fs};

use lab::Lab;
use serde_json::Value;

/// The release's `ndnseal`, with `ndnseal-get` and `ndnseal-put` beside it.
fn old_program() -> PathBuf {
    let path = env::var_os("NDNSEAL_OLD").expect("NDNSEAL_OLD must name the release's ndnseal");
    fs::canonicalize(path).unwrap()
}

fn new_program() -> PathBuf {
    let path = env::var_os("NDNSEAL_NEW").unwrap_or(env!("CARGO_BIN_EXE_ndnseal").into());
    fs::canonicalize(path).unwrap()
}

/// `len` bytes that differ from seed to seed.
fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn write(lab: &Lab, name: &str, bytes: impl AsRef<[u8]>) {
    let path = lab.path(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

fn read(lab: &Lab, name: &str) -> Vec<u8> {
    fs::read(lab.path(name)).unwrap()
}

fn json(lab: &Lab, line: &str) -> Value {
    serde_json::from_slice(&lab.run(&format!("{line} --json"))).unwrap()
}

/// Makes the folder `name`, with one of each kind of entry.
fn write_tree(lab: &Lab, name: &str) {
    write(lab, &format!("{name}/data/large"), noise(1, 300_000));
    write(lab, &format!("{name}/data/nothing"), "");
    write(lab, &format!("{name}/run"), "#!/bin/sh\n");
    lab.run(&format!("chmod +x {name}/run"));
    fs::create_dir(lab.path(&format!("{name}/empty"))).unwrap();
    symlink("data/large", lab.path(&format!("{name}/link"))).unwrap();
}
