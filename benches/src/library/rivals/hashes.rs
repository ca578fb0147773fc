//! SHA-256 against BLAKE3, and our trees beside those of `bao` and `bao-tree`.

use std::time::{Duration, SystemTime};

use bao_tree::BlockSize;
use bao_tree::io::outboard::PostOrderMemOutboard;
use ndnseal_bench::{Trial, noise, primitives, timed};
use ndnseal_security::{
    Algorithm, Hash, Plan, PrivateKey, PublicationName, Scheme, Segmentation, SignOptions, Signer,
    Tree,
};
use rayon::prelude::*;

use crate::{Bench, Error, Result};

/// What `sign` reads and hashes at once.
const BLOCK_LEN: usize = 256 << 10;

pub(crate) fn compare(bench: &mut Bench) -> Result {
    *bench.results.table("hashes") = primitives::hash_speeds(bench.seconds(5));
    trees(bench, &noise(bench.amount(64) << 20))
}

fn trees(bench: &mut Bench, content: &[u8]) -> Result {
    let b3sum: Hash = blake3::hash(content).into();
    let checked = |root: &dyn Fn() -> Hash| Ok(timed(|| assert_eq!(root(), b3sum)));
    let [one, all] = ["One thread, GB/s", "All threads, GB/s"];
    let mut trial = Trial::<Error>::default();
    for (scheme, kib) in
        [(Scheme::Blake3Merkle, 8), (Scheme::Blake3Merkle, 1), (Scheme::Sha256Merkle, 8)]
    {
        let (row, cut) = (
            format!("{scheme}, {kib} KiB segments"),
            segmentation(scheme, content.len(), kib << 10),
        );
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
        trial.add_short(&row, one, move || {
            Ok(timed(|| root(content.chunks(BLOCK_LEN).enumerate().map(leaves).collect())))
        });
        trial.add_short(&row, all, move || {
            Ok(timed(|| root(content.par_chunks(BLOCK_LEN).enumerate().map(leaves).collect())))
        });
    }
    trial.add_short("bao-tree, 8 KiB groups", one, || {
        let groups = BlockSize::from_chunk_log(3);
        checked(&|| PostOrderMemOutboard::create(content, groups).root.into())
    });
    trial.add_short("bao, 1 KiB chunks", one, || {
        checked(&|| bao::encode::outboard(content).1.into())
    });
    trial.add_short("BLAKE3 keeping no tree", one, || checked(&|| blake3::hash(content).into()));
    trial.add_short("BLAKE3 keeping no tree", all, || {
        checked(&|| blake3::Hasher::new().update_rayon(content).finalize().into())
    });
    *bench.results.table("trees") =
        trial.table(bench.seconds(5), |it| content.len() as f64 / it.least / 1e9)?;
    Ok(())
}

fn segmentation(scheme: Scheme, len: usize, segment_size: usize) -> Segmentation {
    let (now, identity) = (SystemTime::now().into(), "/bench".parse().unwrap());
    let key = PrivateKey::generate(Algorithm::Ed25519).unwrap();
    let signer = Signer::self_signed(key, &identity, now, Duration::from_secs(60)).unwrap();
    let mut options = SignOptions::default();
    (options.scheme, options.segment_size) = (scheme, Some(segment_size));
    let name = PublicationName::new("/bench/file".parse().unwrap(), 1).unwrap();
    *Plan::new(name, len as u64, &signer, &options, now).unwrap().segmentation()
}
