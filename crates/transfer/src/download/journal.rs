//! The resume file: the proof or signature of each segment that has been written.
//!
//! With those, what is on disk can be verified again. So nothing in it is believed, and no write
//! to it needs to be ordered or flushed.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use ndnseal_security::{Manifest, VerifiedSegment};

use super::sink::Sink;
use crate::Error;
use crate::error::Context;
use crate::seal::SignatureTable;
use crate::storage::{FileContent, Source, len};

const MAGIC: &[u8; 8] = b"NDNSEALR";
const FORMAT_VERSION: u32 = 1;
const HEADER_LEN: usize = 8 + 4 + 32;

#[derive(Debug)]
pub(super) struct Journal {
    file: FileContent,
    table: SignatureTable,
    header: Vec<u8>,
    slots: Vec<u8>,
}

impl Journal {
    /// The journal in `file` for fetching `manifest`, decrypted or not.
    pub(super) fn new(file: File, path: &Path, manifest: &Manifest, decrypted: bool) -> Self {
        let segmentation = manifest.segmentation();
        let mut subject = blake3::Hasher::new();
        subject
            .update(manifest.root())
            .update(&segmentation.length().to_be_bytes())
            .update(&(segmentation.segment_size() as u64).to_be_bytes());
        subject
            .update(&(manifest.max_signature_len() as u64).to_be_bytes())
            .update(&[decrypted.into()])
            .update(manifest.name().as_name().value());
        let header =
            [&MAGIC[..], &FORMAT_VERSION.to_be_bytes(), subject.finalize().as_bytes()].concat();
        Self {
            file: FileContent::own(file, path),
            table: SignatureTable::new(manifest, HEADER_LEN as u64),
            header,
            slots: Vec::new(),
        }
    }

    /// Whether the file was left by a download of the same thing.
    pub(super) fn is_ours(&self) -> Result<bool, Error> {
        let mut header = [0; HEADER_LEN];
        Ok(self.file.read_at(0, &mut header)? && header[..] == self.header)
    }

    pub(super) fn is_blank(&self) -> bool {
        self.file.len().is_ok_and(|len| len <= HEADER_LEN as u64)
    }

    pub(super) fn start_afresh(&self) -> Result<(), Error> {
        self.file.file().set_len(0).doing("write", self.file.path())?;
        self.file.write_at(0, &self.header)
    }

    /// Notes consecutive `segments`.
    pub(super) fn record(&mut self, segments: &[VerifiedSegment]) -> Result<(), Error> {
        self.slots.clear();
        segments.iter().for_each(|segment| {
            self.table.put(segment.packet().signature_value(), &mut self.slots)
        });
        let first = segments[0].index();
        self.file.write_at(self.table.bytes_of(first..first).start, &self.slots)
    }

    /// The slots of `segments`, or `None` if the file ends before them.
    pub(super) fn slots(&mut self, segments: Range<u64>) -> Result<Option<&[u8]>, Error> {
        let bytes = self.table.bytes_of(segments);
        self.slots.resize(len(&bytes), 0);
        let reaches =
            self.file.read_at(bytes.start, &mut self.slots)? || bytes.start < self.file.len()?;
        Ok(reaches.then_some(&self.slots))
    }

    pub(super) fn table(&self) -> SignatureTable {
        self.table
    }
}
