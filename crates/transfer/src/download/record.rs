//! The record of what downloads have written at a path. `docs/format.md` gives the layout.
//!
//! A record can only make an update refuse a version, skip fetching a listing that it then
//! verifies, or replace or remove a file that has exactly a recorded hash.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ndnseal_format::frame::{Magic, PREAMBLE_LEN, append_checksum, strip_checksum};
use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Data, types::DATA};
use ndnseal_security::{Certificate, Hash, Manifest};

use super::snapshot::ListingSegments;
use super::{DownloadError, Snapshot};
use crate::content::Choice;
use crate::output::Written;
use crate::{EntryKind, Listing};

/// Format 1 has none of the elements from `PLACE` on.
const FORMAT: u32 = 2;

const LISTING_SEGMENTS: u32 = 129;
const PROOF: u32 = 131;
const CHOSEN: u32 = 133;
const PLACE: u32 = 135;
const EARLIER_MANIFEST: u32 = 137;
const EARLIER_FOLDER: u32 = 139;
const EARLIER_FILE: u32 = 141;
const EARLIER_LINK: u32 = 143;

/// The version that a path was last brought to, and what else may be there that we wrote.
#[derive(Clone, Debug)]
pub(super) struct Record {
    pub(super) manifest: Manifest,
    /// The certificates from the key that signed this version to its anchor.
    pub(super) chain: Vec<Certificate>,
    pub(super) listing_segments: ListingSegments,
    /// Of a folder, its entries. A decrypted file has its hash here, under the empty path.
    pub(super) written: Written,
    /// The version of a file that an update is about to replace.
    pub(super) earlier_manifest: Option<Manifest>,
    /// The identity and the absolute path of the file or folder that this describes.
    pub(super) place: Option<(Hash, PathBuf)>,
}

impl Record {
    /// The record of having written `snapshot`, or these entries of it.
    pub(super) fn new(snapshot: &Snapshot, choice: Option<&Choice>) -> Self {
        Self {
            manifest: (**snapshot.manifest()).clone(),
            chain: snapshot.manifest().chain().into(),
            listing_segments: snapshot.listing_segments.clone(),
            written: Written { last: choice.cloned(), ..Written::default() },
            earlier_manifest: None,
            place: None,
        }
    }

    /// Adds that `kind` was written at `path`.
    pub(super) fn add(&mut self, path: PathBuf, kind: EntryKind) {
        if let Some(last) = &mut self.written.last
            && let Some(position) = last.listing().position(&path)
            && last.listing().entry(position).kind == kind
        {
            last.insert(position);
        } else if !self.written.at(&path).contains(&kind) {
            self.written.earlier.entry(path).or_default().push(kind);
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = [&Magic::UPDATE.0[..], &FORMAT.to_be_bytes()].concat();
        out.extend_from_slice(self.manifest.packet().wire());
        for certificate in &self.chain {
            out.extend_from_slice(certificate.packet().wire());
        }
        for proof in &self.listing_segments.proofs {
            tlv::put(&mut out, PROOF, proof);
        }
        let flags =
            |last: &Choice| (0..last.listing().len()).map(|at| last.contains(at).into()).collect();
        let flags: Vec<u8> = self.written.last.as_ref().map(flags).unwrap_or_default();
        tlv::put(&mut out, CHOSEN, &flags);
        tlv::put(&mut out, LISTING_SEGMENTS, &self.listing_segments.plaintext);
        if let Some((identity, path)) = &self.place {
            tlv::put(&mut out, PLACE, &[identity, bytes_of(path)].concat());
        }
        if let Some(manifest) = &self.earlier_manifest {
            tlv::put(&mut out, EARLIER_MANIFEST, manifest.packet().wire());
        }
        for (path, kinds) in &self.written.earlier {
            for kind in kinds {
                let (typ, value) = match kind {
                    EntryKind::Link(target) => (EARLIER_LINK, bytes_of(target)),
                    EntryKind::File(hash) | EntryKind::Executable(hash) => {
                        (EARLIER_FILE, &hash[..])
                    }
                    EntryKind::Folder => (EARLIER_FOLDER, &[][..]),
                };
                tlv::put(&mut out, typ, &[bytes_of(path), &[0], value].concat());
            }
        }
        append_checksum(&mut out);
        out
    }

    /// Errors name `path`.
    pub(super) fn decode(bytes: &Bytes, path: &Path) -> Result<Self, DownloadError> {
        let format = bytes.strip_prefix(&Magic::UPDATE.0).and_then(<[u8]>::first_chunk);
        match format.map(|format| u32::from_be_bytes(*format)) {
            Some(1..=FORMAT) => Self::decode_elements(bytes),
            Some(0) | None => None,
            Some(_) => return Err(DownloadError::LaterRecord { path: path.into() }),
        }
        .ok_or_else(|| DownloadError::DamagedRecord { path: path.into() })
    }

    fn decode_elements(bytes: &Bytes) -> Option<Self> {
        let mut reader = Reader::new(strip_checksum(bytes).ok()?.get(PREAMBLE_LEN..)?);
        let packet = |wire| Data::decode(Bytes::copy_from_slice(wire)).ok();
        let manifest = |wire| Manifest::from_packet(&packet(wire)?).ok();
        let mut record = Self {
            manifest: manifest(reader.expect(DATA).ok()?.wire)?,
            chain: Vec::new(),
            listing_segments: ListingSegments::default(),
            written: Written::default(),
            earlier_manifest: None,
            place: None,
        };
        let (mut flags, mut earlier) = (&[][..], BTreeMap::<_, Vec<_>>::new());
        while !reader.is_empty() {
            let element = reader.element().ok()?;
            let value = element.value;
            match element.typ {
                DATA => record.chain.push(Certificate::from_packet(&packet(element.wire)?).ok()?),
                PROOF => record.listing_segments.proofs.push(value.into()),
                CHOSEN => flags = value,
                LISTING_SEGMENTS => record.listing_segments.plaintext = bytes.slice_ref(value),
                PLACE => {
                    let (identity, path) = value.split_first_chunk()?;
                    record.place = Some((*identity, path_of(path)));
                }
                EARLIER_MANIFEST => record.earlier_manifest = Some(manifest(value)?),
                typ => {
                    let (path, rest) = value.split_at(value.iter().position(|&byte| byte == 0)?);
                    let kind = match typ {
                        EARLIER_FOLDER => EntryKind::Folder,
                        EARLIER_FILE => EntryKind::File(rest[1..].try_into().ok()?),
                        EARLIER_LINK => EntryKind::Link(path_of(&rest[1..])),
                        _ => return None,
                    };
                    earlier.entry(path_of(path)).or_default().push(kind);
                }
            }
        }
        record.written = Written { last: record.choice(flags), earlier, is_complete: true };
        Some(record)
    }

    fn choice(&self, flags: &[u8]) -> Option<Choice> {
        let len = usize::try_from(self.manifest.listing_len()?).ok()?;
        let held = &self.listing_segments.plaintext;
        let listing = Listing::decode(held.slice(held.len().checked_sub(len)?..)).ok()?;
        let mut choice = Choice::of_positions(listing, []);
        let flags = flags.iter().take(choice.listing().len()).enumerate();
        flags.filter(|(_, flag)| **flag == 1).for_each(|(position, _)| choice.insert(position));
        Some(choice)
    }
}

fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
