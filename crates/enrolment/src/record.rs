//! The authority's record: a folder with one file, never changed, for each certificate it issued.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use ndnseal_files::sync::sync_folder;
use ndnseal_files::{Context, FileError, FileLock};
use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{DecodeError, Name};
use ndnseal_security::{Certificate, MAX_PIECED_LEN, Timestamp};
use ndnseal_transfer::{AtomicFile, KeyFiles};

use crate::lineage::{Lineage, key_of};
use crate::wire::{Message, put_name, typ};
use crate::{Challenge, Error, Suite};

const MAGIC: &[u8] = b"ndnseal issued\n";
const VERSION: u64 = 1;
const EXTENSION: &str = "issued";
/// A certificate and the name of another.
const MAX_ENTRY_LEN: u64 = 2 * MAX_PIECED_LEN as u64;

const FORMAT_VERSION: u32 = 211;
const ISSUED_AT: u32 = 213;
const CREDENTIAL: u32 = 215;
const FIELDS: [u32; 5] =
    [ISSUED_AT, typ::SUITE, typ::CHALLENGE, CREDENTIAL, typ::ISSUED_CERTIFICATE];

/// A certificate that an authority issued, and on what grounds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Issue {
    /// The certificate.
    pub certificate: Certificate,
    /// When it was issued.
    pub at: Timestamp,
    /// The suite of the request.
    pub suite: Suite,
    /// The challenge that the requester passed.
    pub challenge: Challenge,
    /// The certificate whose key the requester showed that it possessed.
    pub credential: Option<Name>,
}

/// A record that is open for adding to. One process at a time can have it so.
///
/// ```
/// use ndnseal_enrolment::Record;
///
/// let folder = tempfile::tempdir()?;
/// let record = Record::open(folder.path())?;
/// assert!(Record::open(folder.path()).is_err());
/// assert_eq!(Record::read(record.folder())?.count(), 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Record {
    folder: PathBuf,
    last: u64,
    _lock: FileLock,
}

impl Record {
    /// Where the authority whose key is at `key` keeps its record by default: `STEM.record`.
    pub fn folder_for(key: &Path) -> PathBuf {
        KeyFiles::at(key).key.with_extension("record")
    }

    /// Opens the record in `folder`, which is made if it is not there.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        fs::create_dir_all(folder).doing("create", folder)?;
        sync_folder(folder);
        let lock = FileLock::open(&folder.join("lock"), folder).map_err(|error| match error {
            FileError::Busy(path) => Error::RecordInUse { path },
            other => other.into(),
        })?;
        let last = entries(folder)?.last().map_or(0, |(serial, _)| (*serial).into());
        Ok(Self { folder: folder.into(), last, _lock: lock })
    }

    /// What the record in `folder` holds, oldest first. Its authority may be running.
    pub fn read(
        folder: &Path,
    ) -> Result<impl Iterator<Item = Result<Issue, Error>> + use<>, Error> {
        Ok(entries(folder)?.into_iter().map(|(_, path)| read_entry(path)))
    }

    /// The newest certificate of each other key that was got through a key in `revoked`, directly or
    /// not. Whoever stole the one may hold the others. A key that has since had a PIN is left out.
    pub fn successors(folder: &Path, revoked: &[&Certificate]) -> Result<Vec<Certificate>, Error> {
        let mut lineage = Lineage::default();
        let mut newest = BTreeMap::new();
        for issue in Self::read(folder)? {
            let issue = issue?;
            lineage.add(&issue);
            newest.insert(issue.certificate.key_name().clone(), issue.certificate.packet().clone());
        }
        let descendants = lineage.descendants(revoked.iter().map(|it| key_of(it)));
        let mut successors = Vec::new();
        for packet in newest.values().filter(|packet| descendants.contains_key(packet.name())) {
            let successor = Certificate::from_packet(packet)?;
            if revoked.iter().all(|it| it.public_key() != successor.public_key()) {
                successors.push(successor);
            }
        }
        Ok(successors)
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Adds `issue`, which is on the disk, whole, when this returns.
    pub fn add(&mut self, issue: &Issue) -> Result<(), Error> {
        let path = self.folder.join(format!("{:08}.{EXTENSION}", self.last + 1));
        AtomicFile::holding(&path, 0o666, &issue.to_bytes())?.keep_new()?;
        self.last += 1;
        Ok(())
    }
}

impl Issue {
    /// The contents of its file in a record.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        tlv::put_integer(&mut out, FORMAT_VERSION, VERSION);
        tlv::put_integer(&mut out, ISSUED_AT, self.at.unix());
        tlv::put(&mut out, typ::SUITE, self.suite.name().as_bytes());
        tlv::put(&mut out, typ::CHALLENGE, self.challenge.name().as_bytes());
        if let Some(credential) = &self.credential {
            put_name(&mut out, CREDENTIAL, credential);
        }
        tlv::put(&mut out, typ::ISSUED_CERTIFICATE, self.certificate.packet().wire());
        let checksum = blake3::hash(&out);
        out.extend_from_slice(checksum.as_bytes());
        out
    }

    /// Reads `file`, the contents of an entry. `path` is what errors call it.
    pub fn from_bytes(file: &[u8], path: &Path) -> Result<Self, Error> {
        let damaged = || Error::RecordDamaged { path: path.into() };
        let (body, checksum) = file.split_last_chunk::<32>().ok_or_else(damaged)?;
        let body = body.strip_prefix(MAGIC).filter(|_| blake3::hash(body) == *checksum);
        let mut reader = Reader::new(body.ok_or_else(damaged)?);
        let version = reader.expect(FORMAT_VERSION).map_err(|_| damaged())?;
        match tlv::integer(version.value).ok_or_else(damaged)? {
            VERSION => Self::decode(reader.rest()).map_err(|_| damaged()),
            version => Err(Error::RecordVersion { path: path.into(), version }),
        }
    }

    fn decode(fields: &[u8]) -> Result<Self, DecodeError> {
        let message = Message::parse(fields, &FIELDS)?;
        let suite = Suite::named(message.bytes(typ::SUITE)?);
        let challenge = Challenge::named(message.bytes(typ::CHALLENGE)?);
        let credential = message.optional(CREDENTIAL)?;
        Ok(Self {
            certificate: message.certificate(typ::ISSUED_CERTIFICATE)?,
            at: Timestamp::from_unix(message.integer(ISSUED_AT)?),
            suite: suite.ok_or(DecodeError::Invalid(typ::SUITE))?,
            challenge: challenge.ok_or(DecodeError::Invalid(typ::CHALLENGE))?,
            credential: credential.map(|_| message.name(CREDENTIAL)).transpose()?,
        })
    }
}

/// The entries by serial number. Other files, such as what a crash left unnamed, are passed over.
fn entries(folder: &Path) -> Result<Vec<(u32, PathBuf)>, Error> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder).doing("read", folder)? {
        let path = entry.doing("read", folder)?.path();
        let serial = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
        if let Some(serial) = serial.filter(|_| path.extension() == Some(EXTENSION.as_ref())) {
            entries.push((serial, path));
        }
    }
    entries.sort();
    Ok(entries)
}

fn read_entry(path: PathBuf) -> Result<Issue, Error> {
    let mut contents = Vec::new();
    let read =
        File::open(&path).and_then(|file| file.take(MAX_ENTRY_LEN).read_to_end(&mut contents));
    read.doing("read", &path)?;
    Issue::from_bytes(&contents, &path)
}
