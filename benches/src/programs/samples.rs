//! Kinds of data that compress differently.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::lab::Lab;
use crate::{Bench, Result};

/// Names a folder that has `SmolLM2-135M-Instruct` and `distilgpt2`, each with its `model.safetensors`.
const MODELS_VARIABLE: &str = "NDNSEAL_BENCH_MODELS";
/// Names a source tree to take in place of the system's headers.
const TREE_VARIABLE: &str = "NDNSEAL_BENCH_TREE";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sample {
    Bf16,
    F32,
    Log,
    Tree,
    Noise,
}

impl Sample {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Bf16 => "SmolLM2-135M-Instruct, BF16",
            Self::F32 => "distilgpt2, F32",
            Self::Log => "A log",
            Self::Tree => "A source tree",
            Self::Noise => "Noise",
        }
    }

    /// A lab on tmpfs whose `file` is this sample, of at most about `mib` MiB.
    pub(super) fn lab(self, bench: &Bench, mib: usize) -> Result<Lab> {
        let lab = Lab::in_memory(bench)?;
        let (path, mib) = (lab.path("file"), bench.amount(mib).max(2));
        let len = (mib as u64) << 20;
        match (self, std::env::var_os(MODELS_VARIABLE).map(PathBuf::from)) {
            (Self::Bf16, Some(models)) => {
                copy_middle(&models.join("SmolLM2-135M-Instruct"), &path, len)?
            }
            (Self::F32, Some(models)) => copy_middle(&models.join("distilgpt2"), &path, len)?,
            (Self::Bf16 | Self::F32, None) if !bench.is_smoke => {
                return Err(format!("set {MODELS_VARIABLE} to the folder of the two models").into());
            }
            (Self::Log, _) => write_log(&path, len)?,
            (Self::Tree, _) => {
                let tree = std::env::var_os(TREE_VARIABLE).unwrap_or("/usr/include".into());
                copy_tree(tree.as_ref(), &path, &mut { len })?;
            }
            _ => lab.noise("file", mib)?,
        }
        Ok(lab)
    }
}

/// Copies the middle `len` bytes of a model's weights, or all if they are fewer.
fn copy_middle(model: &Path, to: &Path, len: u64) -> Result {
    let path = model.join("model.safetensors");
    let mut weights = File::open(&path).map_err(|error| format!("{path:?}: {error}"))?;
    weights.seek(SeekFrom::Start(weights.metadata()?.len().saturating_sub(len) / 2))?;
    io::copy(&mut weights.take(len), &mut File::create(to)?)?;
    Ok(())
}

/// A web server's log, in which a few clients and pages are far more common than the rest.
fn write_log(path: &Path, len: u64) -> Result {
    const PAGES: [&str; 4] =
        ["api/v2/orders", "static/images", "search/results", "account/settings"];
    const AGENTS: [&str; 3] =
        ["Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Firefox/128.0", "curl/8.5.0", "okhttp/4.12.0"];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut skewed = |bound: usize| (rng.f64().powi(4) * bound as f64) as usize;
    let (mut log, mut written, mut time) =
        (BufWriter::new(File::create(path)?), 0, 1_700_000_000_000);
    while written < len {
        time += skewed(50);
        let (client, page, item) = (skewed(5000), PAGES[skewed(4)], skewed(100_000));
        let (status, size) = ([200, 304, 404, 500][skewed(4)], 300 + item * 7919 % 40_000);
        let line = format!(
            "{time} 10.0.{}.{} \"GET /{page}/{item} HTTP/1.1\" {status} {size} {}ms \"{}\"\n",
            client / 256,
            client % 256,
            skewed(900),
            AGENTS[client % 3]
        );
        log.write_all(line.as_bytes())?;
        written += line.len() as u64;
    }
    Ok(log.flush()?)
}

/// Copies the files of `from` in the order of their paths, until `left` bytes have been copied.
fn copy_tree(from: &Path, to: &Path, left: &mut u64) -> Result {
    fs::create_dir(to)?;
    let entries = fs::read_dir(from).map_err(|error| format!("{from:?}: {error}"))?;
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (kind, target) = (entry.file_type()?, to.join(entry.file_name()));
        if *left > 0 && kind.is_dir() {
            copy_tree(&entry.path(), &target, left)?;
        } else if *left > 0 && kind.is_file() {
            *left = left.saturating_sub(fs::copy(entry.path(), target)?);
        }
    }
    Ok(())
}
