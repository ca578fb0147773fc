//! The properties that the fuzz targets check, and their seeds. `README.md` has the table.

#![forbid(unsafe_code)]

mod catalog;
mod enrolment;
mod fetcher;
mod fixture;
mod follow;
mod forwarder;
mod keys;
mod link;
mod management;
mod manifest;
mod notice;
mod pack;
mod packet;
mod policy;
mod repository;
mod resolver;
mod resume;
mod runs;
mod script;
mod seal;
mod segments;
mod statement;

use std::fs;
use std::path::Path;

use enrolment::{authority, requester};

/// A group of properties, and the inputs from which a fuzzer starts.
pub struct Target {
    name: &'static str,
    check: fn(&[u8]),
    seeds: fn() -> Vec<Vec<u8>>,
}

impl Target {
    /// Panics if `input` breaks a property.
    pub fn check(&self, input: &[u8]) {
        (self.check)(input);
    }

    /// Writes the seeds into the folder that `cargo fuzz run` takes for the corpus.
    pub fn sow(&self) {
        let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(self.name);
        fs::create_dir_all(&corpus).expect("the corpus is writable");
        for (index, seed) in (self.seeds)().iter().enumerate() {
            fs::write(corpus.join(format!("seed-{index}")), seed).expect("the corpus is writable");
        }
    }
}

/// Declares each target, and a test that runs it on its seeds and on so many mutations of them.
macro_rules! targets {
    ($($constant:ident: $module:ident * $mutations:literal,)*) => {
        $(pub const $constant: Target =
            Target { name: stringify!($module), check: $module::check, seeds: $module::seeds };)*

        #[cfg(test)]
        mod properties_hold_for_mutated_seeds {
            $(#[test]
            fn $module() {
                super::mutate(&super::$constant, $mutations);
            })*
        }
    };
}

targets! {
    PACKET: packet * 20_000,
    LINK: link * 2000,
    KEYS: keys * 500,
    MANIFEST: manifest * 500,
    STATEMENT: statement * 500,
    SEGMENTS: segments * 300,
    RUNS: runs * 150,
    RESOLVER: resolver * 200,
    POLICY: policy * 500,
    FOLLOW: follow * 1000,
    SEAL: seal * 500,
    REPOSITORY: repository * 300,
    PACK: pack * 100,
    CATALOG: catalog * 2000,
    NOTICE: notice * 200,
    RESUME: resume * 20,
    FORWARDER: forwarder * 500,
    MANAGEMENT: management * 600,
    FETCHER: fetcher * 200,
    AUTHORITY: authority * 100,
    REQUESTER: requester * 100,
}

#[cfg(test)]
fn mutate(target: &Target, mutations: usize) {
    let (seeds, mut random) = ((target.seeds)(), fastrand::Rng::with_seed(1));
    let mutants = seeds.iter().cycle().take(mutations).map(|seed| {
        let edits: Vec<_> = (0..128).map(|_| random.u8(..)).collect();
        script::Script::new(&edits).alter(seed)
    });
    for input in seeds.iter().cloned().chain(mutants) {
        let outcome = std::panic::catch_unwind(|| target.check(&input));
        assert!(outcome.is_ok(), "the input was {input:?}");
    }
}
