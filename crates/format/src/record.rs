//! The record of what downloads have written at a path. `docs/format.md` gives the layout.
//!
//! A record can only make an update refuse a version, skip fetching a listing that it then
//! verifies, or replace or remove a file that has exactly a recorded hash. Its fingerprints can do
//! more, so they count only in the user's own state folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Data, types::DATA};
use ndnseal_security::{Certificate, Hash, Manifest};

use crate::Error;
use crate::frame::{Magic, append_checksum};
use crate::listing::{EntryKind, Listing, bytes_of, to_path};
use crate::seal::Head;

const LISTING_SEGMENTS: u32 = 129;
const PROOF: u32 = 131;
const CHOSEN: u32 = 133;
const PLACE: u32 = 135;
const EARLIER_MANIFEST: u32 = 137;
const EARLIER_FOLDER: u32 = 139;
const EARLIER_FILE: u32 = 141;
const EARLIER_LINK: u32 = 143;
const PAGE: u32 = 145;
const FINGERPRINTS: u32 = 147;

/// A hash of a file's inode, size and times, keyed with the hash of the content that it then had.
pub type Fingerprint = Hash;

/// The version that a path was last brought to, and what else may be there that we wrote.
#[derive(Clone, Debug)]
pub struct Record {
    /// The manifest of that version.
    pub manifest: Manifest,
    /// The certificates from the key that signed it to its anchor.
    pub chain: Vec<Certificate>,
    /// The manifest's pages, which only a very large publication has.
    pub pages: Vec<Data>,
    /// Its listing, if it is a directory.
    pub listing_segments: ListingSegments,
    /// The entries of a folder. A decrypted file has its hash here, under the empty path.
    pub written: Written,
    /// The version of a file that an update is about to replace.
    pub earlier_manifest: Option<Manifest>,
    /// The identity and the absolute path of the file or folder that this describes.
    pub place: Option<(Hash, PathBuf)>,
    /// Those of the large files, as downloads left them.
    pub fingerprints: BTreeSet<Fingerprint>,
}

/// The last segments of a directory, which hold its listing, in little more memory than that takes.
#[derive(Clone, Debug, Default)]
pub struct ListingSegments {
    /// The segments end to end, decrypted.
    pub plaintext: Bytes,
    /// The proof or signature of each.
    pub proofs: Vec<Vec<u8>>,
}

/// What downloads wrote to a folder, or were about to.
#[derive(Clone, Debug, Default)]
pub struct Written {
    /// The listing of the last version, and for each entry whether it was written.
    last: Option<(Listing, Vec<bool>)>,
    /// What is left of other versions, after an update of a part or one that was interrupted.
    earlier: BTreeMap<PathBuf, Vec<EntryKind>>,
}

impl Written {
    /// The entries of `listing` at the positions for which `is_written` holds.
    pub fn new(listing: &Listing, is_written: impl FnMut(usize) -> bool) -> Self {
        let flags = (0..listing.len()).map(is_written).collect();
        Self { last: Some((listing.clone(), flags)), earlier: BTreeMap::new() }
    }

    /// Adds that `kind` was written at `path`.
    pub fn add(&mut self, path: PathBuf, kind: EntryKind) {
        if let Some((listing, flags)) = &mut self.last
            && let Some(position) = listing.position(&path)
            && listing.entry(position).kind == kind
        {
            flags[position] = true;
        } else if !self.at(&path).contains(&kind) {
            self.earlier.entry(path).or_default().push(kind);
        }
    }

    /// All that may have been written at `path`.
    pub fn at(&self, path: &Path) -> Vec<EntryKind> {
        let last = self.last.as_ref().and_then(|(listing, flags)| {
            listing.position(path).filter(|&at| flags[at]).map(|at| listing.entry(at).kind)
        });
        self.earlier.get(path).into_iter().flatten().cloned().chain(last).collect()
    }

    /// Each path, with each thing that may have been written there.
    pub fn iter(&self) -> impl Iterator<Item = (PathBuf, EntryKind)> {
        let last = self.last.iter().flat_map(|(listing, flags)| listing.iter().zip(flags));
        let last = last.filter(|(_, is_written)| **is_written).map(|(it, _)| (it.path, it.kind));
        let earlier = self.earlier.iter();
        last.chain(
            earlier.flat_map(|(path, kinds)| kinds.iter().map(|it| (path.clone(), it.clone()))),
        )
    }
}

impl Record {
    /// What a consumer verifies before it uses the recorded version.
    pub fn head(&self) -> Head {
        Head {
            manifest: self.manifest.clone(),
            chain: self.chain.clone(),
            pages: self.pages.clone(),
        }
    }

    /// The whole file.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Magic::UPDATE.preamble();
        out.extend_from_slice(self.manifest.packet().wire());
        for certificate in &self.chain {
            out.extend_from_slice(certificate.packet().wire());
        }
        for page in &self.pages {
            tlv::put(&mut out, PAGE, page.wire());
        }
        for proof in &self.listing_segments.proofs {
            tlv::put(&mut out, PROOF, proof);
        }
        let flags = self.written.last.iter().flat_map(|(_, flags)| flags);
        let flags: Vec<u8> = flags.map(|&flag| flag.into()).collect();
        tlv::put(&mut out, CHOSEN, &flags);
        tlv::put(&mut out, LISTING_SEGMENTS, &self.listing_segments.plaintext);
        if let Some((identity, path)) = &self.place {
            tlv::put(&mut out, PLACE, &[identity, bytes_of(path)].concat());
        }
        if !self.fingerprints.is_empty() {
            let fingerprints = self.fingerprints.iter().flatten().copied();
            tlv::put(&mut out, FINGERPRINTS, &Vec::from_iter(fingerprints));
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

    /// Reads a whole file. Format 1 has none of the elements from `PLACE` on.
    pub fn decode(bytes: &Bytes) -> Result<Self, Error> {
        Self::decode_elements(bytes, Magic::UPDATE.strip_checked(bytes)?).ok_or(Error::Damaged)
    }

    fn decode_elements(bytes: &Bytes, elements: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(elements);
        let packet = |wire| Data::decode(Bytes::copy_from_slice(wire)).ok();
        let manifest = |wire| Manifest::from_packet(&packet(wire)?).ok();
        let mut record = Self {
            manifest: manifest(reader.expect(DATA).ok()?.wire)?,
            chain: Vec::new(),
            pages: Vec::new(),
            listing_segments: ListingSegments::default(),
            written: Written::default(),
            earlier_manifest: None,
            place: None,
            fingerprints: BTreeSet::new(),
        };
        let (mut flags, mut earlier) = (&[][..], BTreeMap::<_, Vec<_>>::new());
        while !reader.is_empty() {
            let element = reader.element().ok()?;
            let value = element.value;
            match element.typ {
                DATA => record.chain.push(Certificate::from_packet(&packet(element.wire)?).ok()?),
                PAGE => record.pages.push(packet(value)?),
                PROOF => record.listing_segments.proofs.push(value.into()),
                CHOSEN => flags = value,
                LISTING_SEGMENTS => record.listing_segments.plaintext = bytes.slice_ref(value),
                PLACE => {
                    let (identity, path) = value.split_first_chunk()?;
                    record.place = Some((*identity, to_path(path)));
                }
                FINGERPRINTS => record.fingerprints.extend(value.as_chunks().0),
                EARLIER_MANIFEST => record.earlier_manifest = Some(manifest(value)?),
                typ => {
                    let (path, rest) = value.split_at(value.iter().position(|&byte| byte == 0)?);
                    let kind = match typ {
                        EARLIER_FOLDER => EntryKind::Folder,
                        EARLIER_FILE => EntryKind::File(rest[1..].try_into().ok()?),
                        EARLIER_LINK => EntryKind::Link(to_path(&rest[1..])),
                        _ => return None,
                    };
                    earlier.entry(to_path(path)).or_default().push(kind);
                }
            }
        }
        if let Some(listing) = record.listing() {
            record.written = Written::new(&listing, |position| flags.get(position) == Some(&1));
        }
        record.written.earlier = earlier;
        Some(record)
    }

    fn listing(&self) -> Option<Listing> {
        let len = usize::try_from(self.manifest.listing_len()?).ok()?;
        let held = &self.listing_segments.plaintext;
        Listing::decode(held.slice(held.len().checked_sub(len)?..)).ok()
    }
}
