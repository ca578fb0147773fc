//! Finding private keys in what is about to be published.
//!
//! A key is known by its content, so a link or copy is found like the file itself, and so is a key
//! in an archive or a log. This guards against accidents: a compressed key is not found.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use base64ct::{Base64, Encoding};
use memchr::memmem::Finder;
use ndnseal_security::{ImportedKey, PublicKey};
use zeroize::Zeroizing;

use super::PublishError;
use crate::Error;
use crate::directory::{Block, DirectoryContent, LOOKAHEAD};
use crate::storage::{FileContent, Source, len};

/// How much of a single file is searched: more than any key with its certificates takes.
const HEAD_LEN: u64 = 256 << 10;
/// More than the largest key, ML-DSA-87 expanded, takes in base64 and UTF-16.
pub(super) const MAX_KEY_LEN: u64 = 16 << 10;
/// Fewer base64 digits are no key, but perhaps a program or a manual that speaks of one.
const MIN_KEY_DIGITS: usize = 40;
/// The files that are named in warnings; the rest are counted.
const MAX_WARNINGS: usize = 5;

const BEGIN: &str = "-----BEGIN ";
const DASHES: &str = "-----";

/// Refuses the signing key, and finds others.
pub(super) struct KeyGuard<'a> {
    signer: &'a PublicKey,
    /// The signing key's file. A key under a passphrase can be known only by comparing it.
    key_file: Option<&'a Path>,
}

/// A private key as it was found: its PEM label and its base64 digits.
#[derive(PartialEq)]
struct Armored {
    label: String,
    digits: Zeroizing<String>,
}

impl<'a> KeyGuard<'a> {
    pub(super) fn new(signer: &'a PublicKey, key_file: Option<&'a Path>) -> Self {
        Self { signer, key_file }
    }

    /// Checks the start of a single file of `len` bytes. Returns whether it warned of another key.
    pub(super) fn check_file(&self, source: &dyn Source, len: u64) -> Result<bool, Error> {
        let has_key = self.check(source, 0..len.min(HEAD_LEN), source.path())?;
        if has_key {
            warn_of_keys(&[source.path().into()]);
        }
        Ok(has_key)
    }

    /// Checks `bytes` of `source`, which messages call `path`. Returns whether they hold another key.
    pub(super) fn check(
        &self,
        source: &dyn Source,
        bytes: Range<u64>,
        path: &Path,
    ) -> Result<bool, Error> {
        let mut has_key = false;
        for start in key_starts(source, bytes.clone())? {
            has_key |= self.check_at(source, start..bytes.end, path)?;
        }
        Ok(has_key)
    }

    /// Checks a block of a directory, and returns the files in it that hold another key.
    pub(super) fn check_block(
        &self,
        content: &DirectoryContent,
        block: &Block,
    ) -> Result<Vec<PathBuf>, Error> {
        let offset = block.bytes.start;
        let mut starts: Vec<u64> = pem_starts(block.buffer, &block.bytes).collect();
        for (_, entry) in content.files_in(block.bytes.clone()) {
            let Some(at) = entry.bytes.start.checked_sub(offset) else { continue };
            if may_be_bare_key(&block.buffer[at as usize..], entry.size()) {
                starts.push(entry.bytes.start);
            }
        }
        let mut others = Vec::new();
        for start in starts {
            let Some((_, entry)) = content.files_in(start..start + 1).next() else { continue };
            let path = content.path_of(&entry);
            if self.check_at(content, start..entry.bytes.end, &path)? {
                others.push(path);
            }
        }
        Ok(others)
    }

    /// Checks only those files of a directory that are named as keys are, which takes no full pass.
    pub(super) fn check_named(&self, content: &DirectoryContent) -> Result<(), Error> {
        let mut others = Vec::new();
        for entry in content.listing().iter() {
            if entry.path.extension().is_some_and(|it| it == "key" || it == "pem") {
                let path = content.path_of(&entry);
                let head = entry.bytes.start..entry.bytes.start + entry.size().min(HEAD_LEN);
                if self.check(content, head, &path)? {
                    others.push(path);
                }
            }
        }
        warn_of_keys(&others);
        Ok(())
    }

    /// Refuses the signing key at the start of `bytes`, and returns whether another is there.
    fn check_at(&self, source: &dyn Source, bytes: Range<u64>, path: &Path) -> Result<bool, Error> {
        let found = read_key(source, bytes)?;
        let armored = Armored::parse(&found);
        let opened = match &armored {
            Some(armored) => armored.open(),
            None => ImportedKey::read(&found, None).ok(),
        };
        let is_signing_key = match (opened, armored) {
            (Some(opened), _) => opened.key().public_key() == self.signer,
            (None, Some(armored)) => self.stored_key() == Some(armored),
            (None, None) => return Ok(false),
        };
        if is_signing_key {
            return Err(PublishError::SigningKey { path: path.into() }.into());
        }
        Ok(true)
    }

    /// The key in the key file, unless that was a pipe or is gone.
    fn stored_key(&self) -> Option<Armored> {
        let file = FileContent::open(self.key_file?).ok()?;
        let len = file.len().ok()?.min(HEAD_LEN);
        let start = *key_starts(&file, 0..len).ok()?.first()?;
        Armored::parse(&read_key(&file, start..len).ok()?)
    }
}

/// Warns that `files` hold private keys. A file may be given several times in a row.
pub(super) fn warn_of_keys(files: &[PathBuf]) {
    let mut files = Vec::from_iter(files);
    files.dedup();
    for file in files.iter().take(MAX_WARNINGS) {
        tracing::warn!("{file:?} holds a private key, which is being published with it");
    }
    if files.len() > MAX_WARNINGS {
        tracing::warn!("{} more files hold private keys", files.len() - MAX_WARNINGS);
    }
}

impl Armored {
    /// The key that `bytes` start with, in PEM or DER. Its end marker may be yet to come.
    fn parse(bytes: &[u8]) -> Option<Self> {
        if der_len(bytes).is_some() {
            let digits = Zeroizing::new(Base64::encode_string(bytes));
            return Some(Self { label: "PRIVATE KEY".into(), digits });
        }
        let text = ascii(bytes);
        let (label, rest) = split_label(&text)?;
        let body = rest.split(DASHES).next().unwrap_or_default();
        // In JSON and in source code, a line ends in a backslash and an n.
        let lines = body.split(['\r', '\n']).flat_map(|line| line.split("\\n"));
        let is_digit = |digit: &char| digit.is_ascii_alphanumeric() || "+/=".contains(*digit);
        let mut digits = Zeroizing::new(String::with_capacity(body.len()));
        // A line with a colon is a header.
        let words = lines.filter(|line| !line.contains(':')).map(str::trim);
        digits.extend(words.flat_map(str::chars).take_while(is_digit));
        (digits.len() >= MIN_KEY_DIGITS).then(|| Self { label: label.into(), digits })
    }

    /// `None` for a key that has a passphrase, or is of a kind that we do not sign with.
    fn open(&self) -> Option<ImportedKey> {
        let label = self.label.as_str();
        let parts = [BEGIN, label, DASHES, "\n", &self.digits, "\n-----END ", label, DASHES, "\n"];
        ImportedKey::read(Zeroizing::new(parts.concat()).as_bytes(), None).ok()
    }
}

/// As much of `bytes` as a key can take.
fn read_key(source: &dyn Source, bytes: Range<u64>) -> Result<Zeroizing<Vec<u8>>, Error> {
    let mut buffer = Zeroizing::new(vec![0; len(&bytes).min(MAX_KEY_LEN as usize)]);
    source.read_at(bytes.start, &mut buffer)?;
    Ok(buffer)
}

/// The offsets within `bytes` of `source` at which a private key may start.
fn key_starts(source: &dyn Source, bytes: Range<u64>) -> Result<Vec<u64>, Error> {
    let mut starts = Vec::new();
    let mut buffer = Vec::new();
    for offset in bytes.clone().step_by(HEAD_LEN as usize) {
        let window = offset..bytes.end.min(offset + HEAD_LEN);
        buffer.resize(len(&(offset..bytes.end)).min(len(&window) + LOOKAHEAD), 0);
        source.read_at(offset, &mut buffer)?;
        if offset == bytes.start && may_be_bare_key(&buffer, bytes.end - bytes.start) {
            starts.push(offset);
        }
        starts.extend(pem_starts(&buffer, &window));
    }
    if !starts.is_empty() {
        drop(Zeroizing::new(buffer));
    }
    Ok(starts)
}

/// The offsets in `window` of PEM headers for private keys. `buffer` starts with its bytes.
fn pem_starts<'a>(buffer: &'a [u8], window: &'a Range<u64>) -> impl Iterator<Item = u64> + 'a {
    /// The second matches UTF-16 of either byte order.
    static MARKERS: LazyLock<[Finder; 2]> =
        LazyLock::new(|| [Finder::new(BEGIN), Finder::new(b"-\0-\0-\0-\0-\0B\0E\0G\0I\0N\0 ")]);
    let is_key = |&at: &usize| {
        at < len(window)
            && split_label(&ascii(&buffer[at..buffer.len().min(at + LOOKAHEAD)])).is_some()
    };
    let markers = MARKERS.iter().flat_map(|marker| marker.find_iter(buffer));
    markers.filter(is_key).map(|at| window.start + at as u64)
}

/// The label of the private key whose PEM header starts `text`, and what follows the header.
fn split_label(text: &str) -> Option<(&str, &str)> {
    let (label, rest) = text.strip_prefix(BEGIN)?.split_once(DASHES)?;
    // The second is ndnd's.
    (label.contains("PRIVATE KEY") || label == "NDN KEY").then_some((label, rest))
}

/// Whether a file of `size` bytes that begins with `start` may be a key without PEM's markers: DER
/// or ndnd's packet, in binary or in base64.
fn may_be_bare_key(start: &[u8], size: u64) -> bool {
    let is_packet = |bytes: &[u8]| matches!(bytes, [6, ..=252, 7, ..] | [6, 253, _, _, 7, ..]);
    let mut buffer = Zeroizing::new([0; 12]);
    let decoded = start.get(..16).and_then(|digits| Base64::decode(digits, &mut *buffer).ok());
    let is_encoded = decoded.is_some_and(|bytes| der_len(bytes).is_some() || is_packet(bytes));
    der_len(start) == Some(size) || size <= MAX_KEY_LEN && (is_packet(start) || is_encoded)
}

/// The length of the key in DER that `bytes` start with: a sequence of a version, 0 or 1, and then
/// PKCS#8's algorithm or SEC 1's scalar.
fn der_len(bytes: &[u8]) -> Option<u64> {
    let (len, rest) = match bytes {
        [0x30, len @ ..=0x7f, rest @ ..] => (2 + u64::from(*len), rest),
        [0x30, 0x81, len, rest @ ..] => (3 + u64::from(*len), rest),
        [0x30, 0x82, high, low, rest @ ..] => {
            (4 + u64::from(u16::from_be_bytes([*high, *low])), rest)
        }
        _ => return None,
    };
    matches!(rest, [0x02, 1, 0 | 1, 0x30, _, 0x06, ..] | [0x02, 1, 1, 0x04, 32 | 48 | 66, ..])
        .then_some(len)
}

/// Without NULs and other bytes outside ASCII, which turns UTF-16 into plain text.
fn ascii(bytes: &[u8]) -> Zeroizing<String> {
    let mut text = Zeroizing::new(String::with_capacity(bytes.len()));
    text.extend(bytes.iter().filter(|byte| (1..128).contains(*byte)).map(|&byte| char::from(byte)));
    text
}
