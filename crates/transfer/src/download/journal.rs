//! The resume file: the proof or signature of each segment that has been written.
//!
//! With those, what is on disk can be verified again. So nothing in it is believed, and no write
//! to it needs to be ordered or flushed.

use std::ops::Range;

use ndnseal_content::reader::{ContentReader, len};
use ndnseal_files::{Context, Scratch};
use ndnseal_format::frame::{Magic, PREAMBLE_LEN};
use ndnseal_format::seal::SignatureTable;
use ndnseal_security::{Proofs, VerifiedSegment};

use crate::Error;
use crate::download::plaintext::Plaintext;
use crate::output::FileSlice;

const HEADER_LEN: usize = PREAMBLE_LEN + blake3::OUT_LEN;

#[derive(Debug)]
pub(super) struct ProofJournal {
    file: FileSlice,
    plaintext: Plaintext,
    table: SignatureTable,
    slots: Vec<u8>,
}

impl ProofJournal {
    /// The journal in the lock file of `scratch`, for fetching `plaintext`.
    pub(super) fn new(scratch: &Scratch, plaintext: &Plaintext) -> Result<Self, Error> {
        let file = scratch.lock_file().try_clone().doing("write", scratch.shown())?;
        Ok(Self {
            file: FileSlice::new(file, scratch.shown(), 0..u64::MAX),
            plaintext: plaintext.clone(),
            table: SignatureTable::new(plaintext.manifest(), HEADER_LEN as u64),
            slots: Vec::new(),
        })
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

    /// The proofs of `segments`, empty where there is none, or `None` if the file ends before them.
    pub(super) fn proofs(&mut self, segments: Range<u64>) -> Result<Option<Proofs>, Error> {
        let table = self.table;
        Ok(self
            .slots(segments)?
            .map(|slots| table.values(slots).map(Option::unwrap_or_default).collect()))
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
        [&Magic::RESUME.preamble()[..], subject.finalize().as_bytes()].concat()
    }
}
