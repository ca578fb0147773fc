//! The resume file: the proof or signature of each segment that has been written.
//!
//! With those, what is on disk can be verified again. So nothing in it is believed, and no write
//! to it needs to be ordered or flushed.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use ndnseal_packet::Data;
use ndnseal_security::VerifiedSegment;

use crate::Error;
use crate::content::Plaintext;
use crate::output::Window;
use crate::seal::SignatureTable;
use crate::storage::{Source, len};

const MAGIC: &[u8; 8] = b"NDNSEALR";
const FORMAT_VERSION: u32 = 1;
const HEADER_LEN: usize = 8 + 4 + 32;

#[derive(Debug)]
pub(super) struct Journal {
    file: Window,
    plaintext: Plaintext,
    table: SignatureTable,
    slots: Vec<u8>,
}

impl Journal {
    /// The journal in `file`, for fetching `plaintext` to `output`.
    pub(super) fn new(file: File, output: &Path, plaintext: &Plaintext) -> Self {
        Self {
            file: Window::new(file, output, 0..u64::MAX),
            plaintext: plaintext.clone(),
            table: SignatureTable::new(plaintext.manifest(), HEADER_LEN as u64),
            slots: Vec::new(),
        }
    }

    /// Whether the file claims to be from a download of the same thing.
    pub(super) fn is_for_this_version(&self) -> Result<bool, Error> {
        let mut header = [0; HEADER_LEN];
        Ok(self.file.read_at(0, &mut header)? && header[..] == self.header())
    }

    pub(super) fn start_afresh(&self) -> Result<(), Error> {
        self.file.set_len(0)?;
        self.file.write_at(0, &self.header())
    }

    /// Notes consecutive `segments`.
    pub(super) fn record(&mut self, segments: &[VerifiedSegment]) -> Result<(), Error> {
        self.slots.clear();
        for segment in segments {
            self.table.put(segment.proof(), &mut self.slots);
        }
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

    /// The packets that `part` and the slots make for `block`, or `None` if the file ends before it.
    pub(super) fn packets(
        &mut self,
        block: Range<u64>,
        part: &dyn Source,
        buffer: &mut Vec<u8>,
    ) -> Result<Option<Vec<Data>>, Error> {
        if self.slots(block.clone())?.is_none() {
            return Ok(None);
        }
        self.plaintext.read(part, block.clone(), buffer)?;
        self.plaintext.restore(block.clone(), buffer);
        let manifest = self.plaintext.manifest();
        let contents = buffer.chunks(manifest.segmentation().segment_size());
        let recorded = block.zip(contents).zip(self.table.values(&self.slots));
        let packets = recorded
            .filter_map(|((index, content), value)| Some(manifest.segment(index, content, value?)));
        Ok(Some(packets.collect()))
    }

    fn header(&self) -> Vec<u8> {
        let manifest = self.plaintext.manifest();
        let segmentation = manifest.segmentation();
        let mut subject = blake3::Hasher::new();
        subject.update(manifest.root());
        subject.update(&segmentation.length().to_be_bytes());
        subject.update(&(segmentation.segment_size() as u64).to_be_bytes());
        subject.update(&(manifest.max_signature_len() as u64).to_be_bytes());
        subject.update(&[self.plaintext.is_decrypted().into()]);
        subject.update(manifest.name().as_name().value());
        [&MAGIC[..], &FORMAT_VERSION.to_be_bytes(), subject.finalize().as_bytes()].concat()
    }
}
