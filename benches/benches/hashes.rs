//! SHA-256 against BLAKE3, and our trees beside those of `bao` and `bao-tree`.
//!
//!     cargo bench -p ndnseal-benches --features merkle --bench hashes
//!
//! The argument `-- tables` matches no Criterion benchmark, and so gives the tables alone.

mod harness;
mod record;

use std::hint::black_box;
use std::time::{Duration, SystemTime};

use bao_tree::BlockSize;
use bao_tree::io::outboard::PostOrderMemOutboard;
use harness::{Table, timed};
use ndnseal_security::{
    Algorithm, Hash, Plan, PrivateKey, PublicationName, Scheme, Segmentation, SignOptions, Signer,
    Tree,
};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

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
const TREE_LEN: usize = 64 << 20;
/// What `sign` reads and hashes at once.
const BLOCK_LEN: usize = 256 << 10;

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

fn main() {
    let mut content = vec![0; TREE_LEN];
    fastrand::Rng::with_seed(1).fill(&mut content);
    messages(&content);
    trees(&content);
}

fn messages(content: &[u8]) {
    let mut table = Table::new("hashes");
    for (row, size) in SIZES {
        let (message, count) = (&content[..size], BYTES_PER_JOB / size);
        for (column, hash) in FUNCTIONS {
            let job = move || (0..count).for_each(|_| _ = black_box(hash(black_box(message))));
            table.add(row, column, move || timed(job));
        }
    }
    table.run(Duration::from_secs(5), |row, seconds| {
        let (_, size) = SIZES.iter().find(|(name, _)| *name == row).unwrap();
        (BYTES_PER_JOB / size * size) as f64 / seconds / 1e9
    });
}

fn trees(content: &[u8]) {
    let b3sum: Hash = blake3::hash(content).into();
    let checked = |root: &dyn Fn() -> Hash| timed(|| assert_eq!(root(), b3sum));
    let [one, all] = ["One thread, GB/s", "All threads, GB/s"];
    let mut table = Table::new("trees");
    for (scheme, kib) in
        [(Scheme::Blake3Merkle, 8), (Scheme::Blake3Merkle, 1), (Scheme::Sha256Merkle, 8)]
    {
        let (row, cut) = (format!("{scheme}, {kib} KiB segments"), segmentation(scheme, kib << 10));
        let leaves = move |(block, content): (usize, &[u8])| {
            let mut leaves = Vec::new();
            cut.leaves((block * BLOCK_LEN / cut.segment_size()) as u64, content, &mut leaves);
            leaves
        };
        let root = move |leaves: Vec<Vec<Hash>>| {
            let tree = Tree::new(scheme.tree_hash(), leaves.concat());
            assert!(scheme == Scheme::Sha256Merkle || *tree.root() == b3sum);
            tree
        };
        table.add(&row, one, move || {
            timed(|| root(content.chunks(BLOCK_LEN).enumerate().map(leaves).collect()))
        });
        table.add(&row, all, move || {
            timed(|| root(content.par_chunks(BLOCK_LEN).enumerate().map(leaves).collect()))
        });
    }
    table.add("bao-tree, 8 KiB groups", one, || {
        let groups = BlockSize::from_chunk_log(3);
        checked(&|| PostOrderMemOutboard::create(content, groups).root.into())
    });
    table.add("bao, 1 KiB chunks", one, || checked(&|| bao::encode::outboard(content).1.into()));
    table.add("BLAKE3 keeping no tree", one, || checked(&|| FUNCTIONS[1].1(content)));
    table.add("BLAKE3 keeping no tree", all, || checked(&|| FUNCTIONS[2].1(content)));
    table.run(Duration::from_secs(5), |_, seconds| TREE_LEN as f64 / seconds / 1e9);
}

fn segmentation(scheme: Scheme, segment_size: usize) -> Segmentation {
    let (now, identity) = (SystemTime::now().into(), "/bench".parse().unwrap());
    let key = PrivateKey::generate(Algorithm::Ed25519).unwrap();
    let signer = Signer::self_signed(key, &identity, now, Duration::from_secs(60)).unwrap();
    let mut options = SignOptions::default();
    (options.scheme, options.segment_size) = (scheme, Some(segment_size));
    let name = PublicationName::new("/bench/file".parse().unwrap(), 1).unwrap();
    *Plan::new(name, TREE_LEN as u64, &signer, &options, now).unwrap().segmentation()
}
