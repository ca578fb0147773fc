//! The chunks that a mirror has staged of one version, from which an interrupted fetch goes on.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use ndnseal_files::Context;
use ndnseal_format::pack::ChunkRef;
use ndnseal_security::Hash;
use ndnseal_store::Extent;

use crate::Error;

/// A chunk's offset in the content, and its entry of the chunk map.
const RECORD_LEN: usize = 8 + ChunkRef::ENCODED_LEN;

/// The root of the content, and then records, of which the last for an offset counts.
///
/// It is never synced and gets no trust: what it leads to must give the signed root.
pub(super) struct ChunkJournal {
    file: File,
    path: PathBuf,
}

impl ChunkJournal {
    /// The chunks that the journal at `path` has from the start of the content with this root on.
    pub(super) fn read(path: &Path, root: &Hash) -> Vec<Extent> {
        let bytes = fs::read(path).unwrap_or_default();
        let decode = |record: &[u8; RECORD_LEN]| {
            let chunk = ChunkRef::decode(record.last_chunk()?).ok()?;
            Some((u64::from_be_bytes(*record.first_chunk()?), chunk))
        };
        let records = bytes.strip_prefix(root).unwrap_or_default().as_chunks().0;
        let chunks: BTreeMap<_, _> = records.iter().map_while(decode).collect();
        let from = |start: u64| chunks.get(&start).map(|chunk| Extent::of_chunk(start, chunk));
        std::iter::successors(from(0), |before| from(before.content.end)).collect()
    }

    /// An empty journal in place of any at `path`.
    pub(super) fn create(path: &Path, root: &Hash) -> Result<Self, Error> {
        let _ = fs::remove_file(path);
        let mut file = File::create_new(path).doing("write", path)?;
        file.write_all(root).doing("write", path)?;
        Ok(Self { file, path: path.into() })
    }

    pub(super) fn record(&mut self, start: u64, chunk: &ChunkRef) -> Result<(), Error> {
        let mut record = start.to_be_bytes().to_vec();
        chunk.encode(&mut record);
        Ok(self.file.write_all(&record).doing("write", &self.path)?)
    }
}
