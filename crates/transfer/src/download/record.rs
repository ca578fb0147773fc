//! What an updated path remembers of its last update. `docs/format.md` gives the layout.
//!
//! It can only make an update refuse a version, skip fetching a listing that it then verifies, or
//! remove a file that has exactly the hash on record.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ndnseal_packet::Data;
use ndnseal_packet::tlv::{self, Reader};
use ndnseal_security::{Certificate, Manifest, VerifiedManifest};

use super::DownloadError;
use super::trailer::Trailer;
use crate::content::Choice;
use crate::error::Context;
use crate::output::state_paths;
use crate::storage::AtomicFile;
use crate::unix::access::Privacy;
use crate::unix::read::{Links, open_regular};
use crate::{Error, Listing};

const PREAMBLE: &[u8; 12] = b"NDNSEALU\0\0\0\x01";
const MAGIC_LEN: usize = 8;
/// Room for the longest listing with a signature for each of its segments.
const MAX_LEN: u64 = 1 << 30;

const DATA: u32 = ndnseal_packet::types::DATA;
const TRAILER: u32 = 129;
const SIGNATURE_VALUE: u32 = 131;
const CHOSEN: u32 = 133;

/// The version that a path was last brought up to.
#[derive(Debug)]
pub(super) struct Record {
    path: PathBuf,
    manifest: Manifest,
    chain: Vec<Certificate>,
    pub(super) trailer: Trailer,
    /// A byte for each entry of the listing: 1 if it was fetched.
    chosen: Bytes,
}

impl Record {
    /// The record for `output`, unless it has none.
    pub(super) fn find(output: &Path) -> Result<Option<Self>, Error> {
        let paths = state_paths(output)?;
        let Some(path) = paths.into_iter().find(|path| path.exists()) else { return Ok(None) };
        let (file, metadata) = open_regular(&path, Links::Keep).doing("read", &path)?;
        if metadata.len() > MAX_LEN {
            return Err(ErrorKind::FileTooLarge).doing("read", &path);
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.take(MAX_LEN).read_to_end(&mut bytes).doing("read", &path)?;
        if bytes.starts_with(&PREAMBLE[..MAGIC_LEN]) && !bytes.starts_with(PREAMBLE) {
            return Err(DownloadError::LaterRecord { path }.into());
        }
        let record = Self::decode(&path, &bytes.into());
        Ok(Some(record.ok_or(DownloadError::DamagedRecord { path })?))
    }

    /// Refuses `offered` unless it is this version or a later one of the same name.
    pub(super) fn check(&self, offered: &Manifest) -> Result<(), DownloadError> {
        let (had, new) = (self.manifest.name(), offered.name());
        let path = self.path.clone();
        let (had_name, offered_name) = (had.as_name().clone(), new.as_name().clone());
        if had.prefix() != new.prefix() {
            return Err(DownloadError::OtherPublication { path, had: had_name });
        }
        if (new.version(), new.checkpoint()) < (had.version(), had.checkpoint()) {
            return Err(DownloadError::WouldGoBack { path, had: had_name, offered: offered_name });
        }
        if new == had && offered.root() != self.manifest.root() {
            return Err(DownloadError::SignedTwice { path, name: had_name });
        }
        Ok(())
    }

    /// The certificates from the key that signed this version to its anchor.
    pub(super) fn chain(&self) -> &[Certificate] {
        &self.chain
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The entries that the last update put in the folder.
    pub(super) fn choice(&self) -> Option<Choice> {
        let len = usize::try_from(self.manifest.listing_len()?).ok()?;
        let trailer = &self.trailer.plaintext;
        let listing = Listing::decode(trailer.slice(trailer.len().checked_sub(len)?..)).ok()?;
        Choice::from_flags(listing, self.chosen.iter().map(|&flag| flag == 1).collect())
    }

    /// Whether it says just what [`write`](Self::write) would.
    pub(super) fn is_current(&self, manifest: &Manifest, choice: Option<&Choice>) -> bool {
        self.manifest.packet().wire() == manifest.packet().wire() && self.chosen == flags(choice)
    }

    pub(super) fn write(
        path: &Path,
        manifest: &VerifiedManifest,
        trailer: &Trailer,
        choice: Option<&Choice>,
        privacy: Privacy,
    ) -> Result<AtomicFile, Error> {
        let mut head = PREAMBLE.to_vec();
        head.extend_from_slice(manifest.packet().wire());
        for certificate in manifest.chain() {
            head.extend_from_slice(certificate.packet().wire());
        }
        for value in &trailer.signature_values {
            tlv::put(&mut head, SIGNATURE_VALUE, value);
        }
        tlv::put(&mut head, CHOSEN, &flags(choice));
        tlv::put_header(&mut head, TRAILER, trailer.plaintext.len());
        let checksum = blake3::Hasher::new().update(&head).update(&trailer.plaintext).finalize();

        let mut file = AtomicFile::create(path, privacy.file_mode())?;
        for part in [&head[..], &trailer.plaintext, checksum.as_bytes()] {
            file.write(part)?;
        }
        Ok(file)
    }

    fn decode(path: &Path, bytes: &Bytes) -> Option<Self> {
        let (body, checksum) = bytes.split_last_chunk::<{ blake3::OUT_LEN }>()?;
        if blake3::hash(body) != *checksum {
            return None;
        }
        let mut reader = Reader::new(body.strip_prefix(PREAMBLE)?);
        let packet = |wire| Data::decode(Bytes::copy_from_slice(wire)).ok();
        let mut record = Self {
            path: path.into(),
            manifest: Manifest::from_packet(&packet(reader.expect(DATA).ok()?.wire)?).ok()?,
            chain: Vec::new(),
            trailer: Trailer::default(),
            chosen: Bytes::new(),
        };
        while !reader.is_empty() {
            let element = reader.element().ok()?;
            match element.typ {
                DATA => record.chain.push(Certificate::from_packet(&packet(element.wire)?).ok()?),
                SIGNATURE_VALUE => record.trailer.signature_values.push(element.value.into()),
                CHOSEN => record.chosen = bytes.slice_ref(element.value),
                TRAILER => record.trailer.plaintext = bytes.slice_ref(element.value),
                _ => return None,
            }
        }
        Some(record)
    }
}

fn flags(choice: Option<&Choice>) -> Vec<u8> {
    let Some(choice) = choice else { return Vec::new() };
    (0..choice.listing().len()).map(|position| choice.contains(position).into()).collect()
}
