//! Finding private keys in what is about to be published.
//!
//! A key is known by its content, so a link or copy is found like the file itself, and so is a key
//! in an archive or a log. This guards against accidents: a compressed key is not found.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use base64ct::{Base64, Encoding};
use memchr::memmem::Finder;
use ndnseal_security::{Certificate, ImportedKey, Signer};
use ndnseal_simd::{Backend, dispatch, vectorized};
use zeroize::{Zeroize, Zeroizing};

use super::PublishOptions;
use crate::directory::{Block, DirectoryContent, allows_named};
use crate::reader::{ContentReader, FileContent, len, overlap};
use crate::{ContentError, Objection, Objections};

/// Searched at once. It is more than any key with its certificates takes.
const WINDOW_LEN: u64 = 256 << 10;
/// More than the largest key, ML-DSA-87 expanded, takes in base64 and UTF-16.
pub(super) const MAX_KEY_LEN: u64 = 16 << 10;
/// More than the longest PEM header takes in UTF-16.
const MAX_HEADER_LEN: usize = 128;
/// The bytes at the start of a file that tell whether it may be a key without PEM's markers.
const BARE_START_LEN: usize = 16;
/// The most text between two lines of a key, such as quotes, a log's prefix, or PEM's own headers.
const MAX_GAP: usize = 400;
/// Fewer base64 digits in a row are no key, but perhaps a program or a manual that speaks of one.
const MIN_KEY_DIGITS: usize = 40;

const BEGIN: &str = "-----BEGIN ";
const DASHES: &str = "-----";

/// Finds private keys, and tells those of the signer's chain from others.
#[derive(Clone, Copy)]
pub(super) struct KeySearch<'a> {
    pub(super) chain: &'a [Certificate],
    /// The signing key's file. A key under a passphrase can be known only by comparing it.
    pub(super) key_file: Option<&'a Path>,
}

/// How much is searched of content that has been signed before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// The start of a single file, and in a directory of the files that are named as keys are.
    Sample,
    All,
}

/// A single file that fails when a private key is read from it. So hashing it also searches it.
pub(super) struct KeyScanningReader<'a> {
    search: KeySearch<'a>,
    content: &'a dyn ContentReader,
    len: u64,
    /// What messages call it.
    path: &'a Path,
    allows_other_keys: bool,
}

/// A private key as it was found: its PEM label and its base64 digits.
struct Armored {
    label: String,
    /// Those of its long lines.
    digits: Zeroizing<String>,
    /// The text after them, in which any run of digits may be the key's short last line.
    rest: Zeroizing<String>,
}

impl<'a> KeySearch<'a> {
    pub(super) fn new(signer: &'a Signer, options: &'a PublishOptions) -> Self {
        Self { chain: signer.chain(), key_file: options.key_file.as_deref() }
    }

    /// The files in a block of a directory that hold keys, by their paths within it.
    pub(super) fn in_block(
        &self,
        content: &DirectoryContent,
        block: &Block,
    ) -> Result<Vec<(Objection, PathBuf)>, ContentError> {
        let mut found = Vec::new();
        for (_, entry) in content.files_in(block.bytes.clone()) {
            let (_, part) = overlap(&entry.bytes, block.bytes.start, len(&block.bytes));
            let offset = block.bytes.start + part.start as u64;
            let objection = self.find(content, &entry.bytes, offset, &block.buffer[part])?;
            found.extend(objection.map(|objection| (objection, entry.path)));
        }
        Ok(found)
    }

    /// Refuses the chain's keys in a single file of `len` bytes that has been signed before.
    pub(super) fn check_file(
        self,
        content: &dyn ContentReader,
        len: u64,
        depth: Depth,
    ) -> Result<(), ContentError> {
        let found = self.has_own_key(content, 0..len, depth)?;
        Ok(Objections::check(found.then(|| (Objection::SigningKey, content.path().into())))?)
    }

    /// The same for a directory.
    pub(super) fn check_directory(
        self,
        content: &DirectoryContent,
        depth: Depth,
    ) -> Result<(), ContentError> {
        let mut found = Vec::new();
        for entry in content.listing().iter() {
            let is_likely = entry.path.extension().is_some_and(|it| it == "key" || it == "pem");
            if (is_likely || depth == Depth::All)
                && self.has_own_key(content, entry.bytes.clone(), depth)?
            {
                found.push((Objection::SigningKey, content.path_of(&entry)));
            }
        }
        Ok(Objections::check(found)?)
    }

    fn has_own_key(
        &self,
        source: &dyn ContentReader,
        file: Range<u64>,
        depth: Depth,
    ) -> Result<bool, ContentError> {
        let windows = if depth == Depth::All { usize::MAX } else { 1 };
        let mut buffer = Zeroizing::new(vec![0; len(&file).min(WINDOW_LEN as usize)]);
        for start in file.clone().step_by(WINDOW_LEN as usize).take(windows) {
            let window = &mut buffer[..WINDOW_LEN.min(file.end - start) as usize];
            source.read_at(start, window)?;
            if self.find(source, &file, start, window)? == Some(Objection::SigningKey) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The gravest key that starts in `buffer`. That was read from `offset` of `source`, and lies
    /// within the bytes of one `file`.
    fn find(
        &self,
        source: &dyn ContentReader,
        file: &Range<u64>,
        offset: u64,
        buffer: &[u8],
    ) -> Result<Option<Objection>, ContentError> {
        let mut gravest = None;
        for start in key_starts(file, offset, buffer) {
            match self.identify(&read(source, start..file.end, MAX_KEY_LEN)?) {
                Some(Objection::SigningKey) => return Ok(Some(Objection::SigningKey)),
                other => gravest = gravest.or(other),
            }
        }
        Ok(gravest)
    }

    /// The kind of key that `bytes` start with, if any.
    fn identify(&self, bytes: &[u8]) -> Option<Objection> {
        let armored = Armored::parse(bytes);
        let opened = match &armored {
            Some(armored) => armored.open(),
            None => ImportedKey::read(bytes, None).ok(),
        };
        let is_own = match opened {
            Some(it) => self.chain.iter().any(|own| own.public_key() == it.key().public_key()),
            None => {
                let digits = armored?.digits;
                self.stored_key().is_some_and(|stored| stored.digits == digits)
            }
        };
        Some(if is_own { Objection::SigningKey } else { Objection::PrivateKey })
    }

    /// The key in the key file, unless that was a pipe or is gone.
    fn stored_key(&self) -> Option<Armored> {
        let file = FileContent::open(self.key_file?).ok()?;
        let bytes = read(&file, 0..file.size().ok()?, WINDOW_LEN).ok()?;
        let start = *key_starts(&(0..bytes.len() as u64), 0, &bytes).first()?;
        Armored::parse(&bytes[start as usize..])
    }
}

impl<'a> KeyScanningReader<'a> {
    /// The first `len` bytes of `content`, which messages and `allow_private` call `path`.
    pub(super) fn new(
        signer: &'a Signer,
        options: &'a PublishOptions,
        content: &'a dyn ContentReader,
        len: u64,
        path: &'a Path,
    ) -> Result<Self, ContentError> {
        let allows_other_keys = allows_named(path, &options.allow_private)?;
        Ok(Self { search: KeySearch::new(signer, options), content, len, path, allows_other_keys })
    }

    /// Searches those of `bytes` that the file has.
    pub(super) fn check(&self, bytes: Range<u64>) -> Result<(), ContentError> {
        let end = bytes.end.min(self.len);
        let mut buffer = Vec::new();
        for start in (bytes.start..end).step_by(WINDOW_LEN as usize) {
            buffer.resize(WINDOW_LEN.min(end - start) as usize, 0);
            self.read_at(start, &mut buffer)?;
        }
        Ok(())
    }
}

impl ContentReader for KeyScanningReader<'_> {
    fn path(&self) -> &Path {
        self.content.path()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, ContentError> {
        let is_complete = self.content.read_at(offset, buffer)?;
        let found = self.search.find(self.content, &(0..self.len), offset, buffer)?;
        let refused = found.filter(|it| *it == Objection::SigningKey || !self.allows_other_keys);
        if refused.is_some() {
            buffer.zeroize();
        }
        Objections::check(refused.map(|objection| (objection, self.path.into())))?;
        Ok(is_complete)
    }

    fn has_grown(&self) -> bool {
        self.content.has_grown()
    }

    fn check_unchanged(&self) -> Result<(), ContentError> {
        self.content.check_unchanged()
    }
}

impl Armored {
    /// The key that `bytes` start with, in PEM or DER. Its end marker may be yet to come.
    fn parse(bytes: &[u8]) -> Option<Self> {
        if der_len(bytes).is_some() {
            let digits = Zeroizing::new(Base64::encode_string(bytes));
            return Some(Self { label: "PRIVATE KEY".into(), digits, rest: Zeroizing::default() });
        }
        let text = ascii(bytes);
        let (label, rest) = split_label(&text)?;
        let body = rest.split(DASHES).next().unwrap_or_default();
        // Whatever surrounds each line, such as a notebook's quotes or a log's times, is skipped.
        let body = unescaped(body);
        let mut digits = Zeroizing::new(String::with_capacity(body.len()));
        let mut end = 0;
        // ndnd's header holds a name, which can look like base64.
        let lines = body.lines().filter(|line| !line.contains("Name: "));
        for run in lines.flat_map(digit_runs).filter(|run| run.len() >= MIN_KEY_DIGITS) {
            let start = run.as_ptr().addr() - body.as_ptr().addr();
            if start - end > MAX_GAP {
                break;
            }
            digits.push_str(run);
            end = start + run.len();
        }
        let rest = Zeroizing::new(body[end..body.len().min(end + MAX_GAP)].to_owned());
        (!digits.is_empty()).then(|| Self { label: label.into(), digits, rest })
    }

    /// `None` for a key that has a passphrase, or is of a kind that we do not sign with.
    fn open(&self) -> Option<ImportedKey> {
        let label = self.label.as_str();
        digit_runs(&self.rest).filter(|run| !run.is_empty()).chain([""]).find_map(|last| {
            let pem = [
                BEGIN,
                label,
                DASHES,
                "\n",
                &self.digits,
                last,
                "\n-----END ",
                label,
                DASHES,
                "\n",
            ];
            ImportedKey::read(Zeroizing::new(pem.concat()).as_bytes(), None).ok()
        })
    }
}

fn digit_runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_ascii_alphanumeric() && !"+/=".contains(it))
}

/// `text` without the backslashes of JSON or source code, however often it was escaped.
fn unescaped(text: &str) -> Zeroizing<String> {
    let mut plain = Zeroizing::new(String::with_capacity(text.len()));
    let mut is_escaped = false;
    for it in text.chars() {
        match it {
            '\\' => {}
            'n' | 'r' | 't' if is_escaped => plain.push('\n'),
            _ => plain.push(it),
        }
        is_escaped = it == '\\';
    }
    plain
}

/// The first of `bytes`, up to `limit` of them.
fn read(
    source: &dyn ContentReader,
    bytes: Range<u64>,
    limit: u64,
) -> Result<Zeroizing<Vec<u8>>, ContentError> {
    let mut buffer = Zeroizing::new(vec![0; len(&bytes).min(limit as usize)]);
    source.read_at(bytes.start, &mut buffer)?;
    Ok(buffer)
}

/// The offsets at which a private key may start in `buffer`, which holds a part of `file` from
/// `offset` on. What the end of the buffer cuts off counts as a possible key.
fn key_starts(file: &Range<u64>, offset: u64, buffer: &[u8]) -> Vec<u64> {
    /// The second matches UTF-16 of either byte order.
    static MARKERS: LazyLock<[Finder; 2]> =
        LazyLock::new(|| [Finder::new(BEGIN), Finder::new(b"-\0-\0-\0-\0-\0B\0E\0G\0I\0N\0 ")]);
    let is_cut = offset + (buffer.len() as u64) < file.end;
    let mut starts = Vec::new();
    if offset == file.start
        && (is_cut && buffer.len() < BARE_START_LEN
            || may_be_bare_key(buffer, file.end - file.start))
    {
        starts.push(0);
    }
    let searched = if may_hold_marker(buffer) { buffer } else { &[] };
    for marker in &*MARKERS {
        let may_be_header = |&at: &usize| match buffer.get(at..at + MAX_HEADER_LEN) {
            None if is_cut => true,
            header => split_label(&ascii(header.unwrap_or(&buffer[at..]))).is_some(),
        };
        starts.extend(marker.find_iter(searched).filter(may_be_header));
        let last_bytes = buffer.len().saturating_sub(marker.needle().len() - 1)..buffer.len();
        starts
            .extend(last_bytes.filter(|&at| is_cut && marker.needle().starts_with(&buffer[at..])));
    }
    starts.into_iter().map(|at| offset + at as u64).collect()
}

/// False only if `buffer` has no PEM marker in ASCII or UTF-16. It takes one pass, at the speed of
/// the cache: wherever a marker lies, it covers one of a few words at a multiple of 4.
fn may_hold_marker(buffer: &[u8]) -> bool {
    #[inline(always)]
    fn scan(buffer: &[u8]) -> bool {
        // A minimum of differences vectorises better than comparisons do.
        let difference = |word: &[u8; 4]| {
            let from = |part: &[u8; 4]| u32::from_le_bytes(*word) ^ u32::from_le_bytes(*part);
            // The shift lets any byte follow three dashes.
            let ascii = (from(b"----") << 8).min(from(b"--BE"));
            ascii.min(from(b"-\0-\0")).min(from(b"\0-\0-"))
        };
        buffer.as_chunks().0.iter().map(difference).fold(u32::MAX, u32::min) == 0
    }
    // Without wide vectors, the search itself is quicker.
    dispatch!(Backend::best(), simd => vectorized!(simd, scan(buffer)), _ => true)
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
    let decoded =
        start.get(..BARE_START_LEN).and_then(|digits| Base64::decode(digits, &mut *buffer).ok());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_at_every_alignment_in_each_encoding() {
        let header = "-----BEGIN PRIVATE KEY-----";
        let wide = header.bytes().flat_map(|byte| [byte, 0]).collect();
        for encoded in [header.as_bytes().to_vec(), wide] {
            for at in 0..140 {
                let mut buffer = vec![b'x'; at];
                buffer.extend(&encoded);
                let file = 0..buffer.len() as u64;
                assert_eq!(key_starts(&file, 0, &buffer), [at as u64]);
                // The dashes that end the header must not be what is found.
                assert!(may_hold_marker(
                    &buffer[..at + encoded.len() / header.len() * BEGIN.len()]
                ));
            }
        }
    }
}
