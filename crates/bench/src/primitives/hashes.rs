//! SHA-256 against BLAKE3, by the length of the message.

use std::convert::Infallible;
use std::hint::black_box;

use ndnseal_security::Hash;
use sha2::{Digest, Sha256};

use crate::{Table, Trial, Until, noise, timed};

const SIZES: [(&str, usize); 10] = [
    ("100 B", 100),
    ("1 KiB", 1 << 10),
    ("4 KiB", 4 << 10),
    ("8 KiB", 8 << 10),
    ("32 KiB", 32 << 10),
    ("64 KiB", 64 << 10),
    ("128 KiB", 128 << 10),
    ("256 KiB", 256 << 10),
    ("1 MiB", 1 << 20),
    ("4 MiB", 4 << 20),
];
/// Each job hashes about this much, in messages of its size, so that reading the clock costs nothing.
const BYTES_PER_JOB: usize = 4 << 20;

type Function = fn(&[u8]) -> Hash;

const FUNCTIONS: [(&str, Function); 5] = [
    ("SHA-256", |message| Sha256::digest(message).into()),
    ("BLAKE3", |message| blake3::hash(message).into()),
    ("BLAKE3, rayon", |message| blake3::Hasher::new().update_rayon(message).finalize().into()),
    ("SHA-256, 64 B updates", |message| {
        let mut hasher = Sha256::new();
        message.chunks(64).for_each(|part| hasher.update(part));
        hasher.finalize().into()
    }),
    ("BLAKE3, 64 B updates", |message| {
        let mut hasher = blake3::Hasher::new();
        message.chunks(64).for_each(|part| _ = hasher.update(part));
        hasher.finalize().into()
    }),
];

/// The best speed in GB/s of the `sha2` and `blake3` crates, with a row for each length.
pub fn hash_speeds(until: Until) -> Table {
    let content = noise(BYTES_PER_JOB);
    let mut trial = Trial::<Infallible>::default();
    for (row, size) in SIZES {
        let (message, count) = (&content[..size], BYTES_PER_JOB / size);
        for (column, hash) in FUNCTIONS {
            let job = move || (0..count).for_each(|_| _ = black_box(hash(black_box(message))));
            trial.add_short(row, column, move || Ok((count * size) as f64 / timed(job) / 1e9));
        }
    }
    let Ok(table) = trial.table(until, |speeds| speeds.most);
    table
}
