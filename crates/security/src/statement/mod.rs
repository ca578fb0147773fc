//! Small publications with a version and an expiry, which say something of keys or of versions.
//!
//! `docs/format.md` gives their layout.

mod attestation;
mod release_entries;
mod release_state;
mod releases;
mod revocation;

use alloc::sync::Arc;
use alloc::vec::Vec;
#[cfg(feature = "std")]
use std::time::SystemTime;

pub use attestation::{Attestation, Current};
use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Bytes, Data, DecodeError, Name, types};
pub(crate) use release_entries::Withdrawal;
pub use release_state::{ReleaseState, Tag};
#[cfg(feature = "std")]
pub use releases::ReleaseChange;
pub use releases::Releases;
pub use revocation::{RevocationList, RevokedKey};

use crate::{
    Certificate, Error, Hash, MAX_CHAIN_LEN, MAX_PIECED_LEN, Manifest, PublicationName, Scheme,
    Segmentation, StatementError, Timestamp, Tree,
};

const MAGIC: &[u8; 8] = b"NDNSEALT";
const FILE_VERSION: [u8; 4] = 1u32.to_be_bytes();
const FORMAT_VERSION: u64 = 1;

// All odd, so critical.
const VERSION: u32 = 129;
const ISSUED: u32 = 131;
const ENTRY: u32 = 133;
const DIGEST: u32 = 135;

/// What a [`RevocationList`], an [`Attestation`] and [`Releases`] all are: a publication that is held
/// whole, with its manifest and its certificates. Cloning it is cheap.
///
/// The first of its certificates has signed it. Only a [`Trust`](crate::Trust) says whose that is.
///
/// ```
/// use ndnseal_security::{RevocationList, Statement};
#[doc = example_signer!()]
///
/// let file = RevocationList::sign(&signer, None, &[], now, DAY)?.to_file();
/// let statement = Statement::read(&file)?;
/// assert_eq!(statement.expires(), now.plus(DAY));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Statement(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    manifest: Manifest,
    chain: Vec<Certificate>,
    content: Bytes,
    issued: Timestamp,
    expires: Timestamp,
    entries: Vec<(Name, Hash)>,
}

impl Statement {
    /// The most bytes of content: about 200,000 keys or names.
    pub const MAX_LEN: usize = 16 << 20;
    /// The most bytes of a file.
    pub const MAX_FILE_LEN: usize = Self::MAX_LEN + (MAX_CHAIN_LEN + 2) * MAX_PIECED_LEN;

    /// Checks that `content` is that of `manifest`, and that the first of `chain` signed that.
    pub fn new(manifest: Manifest, chain: Vec<Certificate>, content: Bytes) -> Result<Self, Error> {
        let expires = Self::check_manifest(&manifest)?;
        if chain.len() > MAX_CHAIN_LEN {
            return Err(Error::ChainTooLong);
        }
        let missing = || Error::MissingCertificate(manifest.key_locator().clone());
        chain.first().ok_or_else(missing)?.public_key().verify_packet(manifest.packet())?;
        let segmentation = manifest.segmentation();
        if content.len() as u64 != segmentation.length()
            || tree_of(segmentation, &content).root() != manifest.root()
        {
            return Err(Error::Forged(manifest.name().as_name().clone()));
        }

        let mut reader = Reader::new(&content);
        if read_integer(&mut reader, VERSION).map_err(malformed)? != FORMAT_VERSION {
            return Err(StatementError::LaterFormat.into());
        }
        let issued = Timestamp::from_unix(read_integer(&mut reader, ISSUED).map_err(malformed)?);
        let entries = read_entries(reader, &content).map_err(malformed)?;
        Ok(Self(Arc::new(Inner { manifest, chain, content, issued, expires, entries })))
    }

    /// Refuses a manifest that no statement has, before its content is read, and gives its expiry.
    pub fn check_manifest(manifest: &Manifest) -> Result<Timestamp, Error> {
        let name = manifest.name().as_name();
        if manifest.segmentation().length() > Self::MAX_LEN as u64 {
            return Err(StatementError::TooLong { name: name.clone() }.into());
        }
        let is_plain = manifest.segmentation().scheme() == Scheme::Blake3Merkle
            && manifest.checkpoint().is_none()
            && manifest.recipients().is_none()
            && manifest.listing_len().is_none();
        let expires = manifest.expires().filter(|_| is_plain);
        expires.ok_or(malformed(DecodeError::Invalid(types::CONTENT)))
    }

    /// Whether `prefix` is the name of a statement of any kind.
    pub fn is_name(prefix: &Name) -> bool {
        RevocationList::is_name(prefix) || Attestation::is_name(prefix) || Releases::is_name(prefix)
    }

    /// Whether a file that starts with `bytes` claims to be a statement.
    pub fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }

    /// Reads what [`to_file`](Self::to_file) wrote.
    pub fn read(file: &[u8]) -> Result<Self, Error> {
        let rest = file.strip_prefix(MAGIC).ok_or(StatementError::NotAStatement)?;
        if rest.first_chunk().is_some_and(|version| *version != FILE_VERSION) {
            return Err(StatementError::LaterFormat.into());
        }
        let mut reader = Reader::new(rest.strip_prefix(&FILE_VERSION).unwrap_or_default());
        let manifest = Manifest::from_packet(&read_packet(&mut reader).map_err(malformed)?)?;
        let mut chain = Vec::new();
        while chain.len() < MAX_CHAIN_LEN && reader.clone().expect(types::DATA).is_ok() {
            chain.push(Certificate::from_packet(&read_packet(&mut reader).map_err(malformed)?)?);
        }
        let content = tlv::only(reader.rest(), types::CONTENT).map_err(malformed)?;
        Self::new(manifest, chain, Bytes::copy_from_slice(content))
    }

    /// One file that holds all of it.
    pub fn to_file(&self) -> Vec<u8> {
        let mut file = [&MAGIC[..], &FILE_VERSION, self.manifest().packet().wire()].concat();
        for certificate in self.chain() {
            file.extend_from_slice(certificate.packet().wire());
        }
        tlv::put(&mut file, types::CONTENT, self.content());
        file
    }

    /// The name and the version.
    pub fn name(&self) -> &PublicationName {
        self.0.manifest.name()
    }

    /// The signed manifest.
    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// The certificate of the key that signed, then its issuers.
    pub fn chain(&self) -> &[Certificate] {
        &self.0.chain
    }

    /// The bytes that are published.
    pub fn content(&self) -> &Bytes {
        &self.0.content
    }

    /// The tree over the content, from which a server makes proofs.
    pub fn tree(&self) -> Tree {
        tree_of(self.manifest().segmentation(), self.content())
    }

    /// When its signer says that it was signed.
    pub fn issued(&self) -> Timestamp {
        self.0.issued
    }

    /// The last second at which it is current.
    pub fn expires(&self) -> Timestamp {
        self.0.expires
    }

    fn entries(&self) -> &[(Name, Hash)] {
        &self.0.entries
    }

    fn wrong_kind(&self, expected: &'static str) -> Error {
        StatementError::WrongKind { name: self.name().as_name().clone(), expected }.into()
    }

    /// The version of a new statement: the time, or else one above `previous`.
    #[cfg(feature = "std")]
    fn version_after(previous: Option<&Self>, now: SystemTime) -> Result<u64, StatementError> {
        let time = now.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |it| it.as_millis() as u64);
        let Some(previous) = previous.map(Self::name) else { return Ok(time) };
        let last = || StatementError::LastVersion { name: previous.as_name().clone() };
        Ok(time.max(previous.version().checked_add(1).ok_or_else(last)?))
    }

    /// Signs `entries` under `prefix`, as the statement after `previous`.
    #[cfg(feature = "std")]
    fn sign(
        signer: &crate::Signer,
        prefix: Name,
        previous: Option<&Self>,
        entries: &[(Name, Hash)],
        now: SystemTime,
        valid_for: core::time::Duration,
    ) -> Result<Self, Error> {
        let (version, now) = (Self::version_after(previous, now)?, Timestamp::from(now));
        let mut content = Vec::new();
        tlv::put_integer(&mut content, VERSION, FORMAT_VERSION);
        tlv::put_integer(&mut content, ISSUED, now.unix());
        for (name, digest) in entries {
            tlv::put_nested(&mut content, ENTRY, |out| {
                tlv::put(out, types::NAME, name.value());
                tlv::put(out, DIGEST, digest);
            });
        }

        // Full proofs need no cap pages, for which the file has no place.
        let options = crate::SignOptions {
            proof: crate::Proof::Full,
            expires: Some(now.plus(valid_for)),
            ..Default::default()
        };
        let name = PublicationName::new(prefix, version)?;
        let plan = crate::Plan::new(name, content.len() as u64, signer, &options, now)?;
        let tree = tree_of(plan.segmentation(), &content);
        Self::new(plan.sign(&tree)?, signer.chain().into(), content.into())
    }
}

fn tree_of(segmentation: &Segmentation, content: &[u8]) -> Tree {
    let mut leaves = Vec::new();
    segmentation.leaves(0, content, &mut leaves);
    Tree::new(segmentation.scheme().tree_hash(), leaves)
}

fn malformed(error: DecodeError) -> Error {
    Error::Malformed("list or statement", error)
}

fn read_packet(reader: &mut Reader<'_>) -> Result<Data, DecodeError> {
    Data::decode(Bytes::copy_from_slice(reader.expect(types::DATA)?.wire))
}

fn read_integer(reader: &mut Reader<'_>, typ: u32) -> Result<u64, DecodeError> {
    tlv::integer(reader.expect(typ)?.value).ok_or(DecodeError::Invalid(typ))
}

/// `reader` holds the end of `content`.
fn read_entries(mut reader: Reader<'_>, content: &Bytes) -> Result<Vec<(Name, Hash)>, DecodeError> {
    let mut entries = Vec::new();
    while !reader.is_empty() {
        let entry = Reader::new(reader.expect(ENTRY)?.value);
        let [name, digest] = entry.fields([types::NAME, DIGEST])?;
        entries.push((Name::from_value(content.slice_ref(name.required()?))?, digest.array()?));
    }
    Ok(entries)
}
