//! PEM and bare base64, read as they come out of editors, mail and other systems.
//!
//! Reading is done here because PEM libraries refuse much of that, and all of bare base64.

use alloc::string::String;
use alloc::vec::Vec;

use base64ct::{Base64, Encoding};
use ndnseal_packet::tlv;
use pem_rfc7468::LineEnding;
use zeroize::Zeroizing;

use crate::FileError;

const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";
const DASHES: &str = "-----";

/// Decoded bytes, which may be a key.
pub(super) type Block = Zeroizing<Vec<u8>>;

/// A text file, reduced to ASCII. It may hold a key, so it is wiped.
pub(super) struct Text(Zeroizing<String>);

impl Text {
    /// Dropping NULs and non-ASCII bytes removes any BOM and turns UTF-16 into ASCII.
    pub(super) fn new(file: &[u8]) -> Self {
        let mut text = Zeroizing::new(String::with_capacity(file.len()));
        text.extend(
            file.iter().filter(|byte| (1..128).contains(*byte)).map(|&byte| char::from(byte)),
        );
        Self(text)
    }

    /// The labels of the PEM blocks, in order.
    pub(super) fn labels(&self) -> impl Iterator<Item = &str> {
        self.0.split(BEGIN).skip(1).filter_map(|rest| Some(rest.split_once(DASHES)?.0))
    }

    /// The contents of the PEM blocks labelled `label`.
    pub(super) fn blocks(&self, label: &str) -> Result<Vec<Block>, FileError> {
        let begin = [BEGIN, label, DASHES].concat();
        let end = [END, label, DASHES].concat();
        let block = |rest: &str| {
            let (body, _) = rest.split_once(&end).ok_or(FileError::DamagedText)?;
            // ndnd puts `Name: value` headers inside the block.
            let lines = body.split(['\r', '\n']).filter(|line| !line.contains(':'));
            decode(&join(lines.flat_map(str::split_ascii_whitespace), body.len()))
        };
        self.0.split(&begin).skip(1).map(block).collect()
    }

    /// Whether a block has the header of OpenSSL's encryption from before PKCS#8.
    #[cfg(feature = "std")]
    pub(super) fn has_legacy_encryption(&self) -> bool {
        self.0.contains("Proc-Type: 4,ENCRYPTED")
    }

    pub(super) fn first_word(&self) -> Option<&str> {
        self.0.split_ascii_whitespace().next()
    }

    /// What the text decodes to, if all of it is base64.
    pub(super) fn bare_bytes(&self) -> Option<Block> {
        decode(&join(self.0.split_ascii_whitespace(), self.0.len())).ok()
    }

    /// Data packets in base64 with no markers, as `ndnsec` prints them.
    pub(super) fn bare_packets(&self) -> Result<Vec<Block>, FileError> {
        let mut words = self.outside_keys().flat_map(str::split_ascii_whitespace);
        let mut packets = Vec::new();
        while let Some(word) = words.next() {
            let Some(len) = packet_len(word) else { continue };
            let mut digits = String::from(word);
            while digits.len() < len.div_ceil(3) * 4 {
                digits.push_str(words.next().ok_or(FileError::DamagedText)?);
            }
            packets.push(decode(&digits)?);
        }
        Ok(packets)
    }

    /// The text without its PEM keys, in which a line might look like the start of a packet.
    fn outside_keys(&self) -> impl Iterator<Item = &str> {
        self.0.split(BEGIN).map(|part| match part.split_once(DASHES) {
            Some((label, rest)) if label.ends_with(" KEY") => {
                rest.split_once(" KEY-----").map_or(rest, |(_, after)| after)
            }
            _ => part,
        })
    }
}

/// The length of the Data packet that `word` starts, if it starts one: a Data header, then a Name.
fn packet_len(word: &str) -> Option<usize> {
    let head = decode(word.get(..8)?).ok()?;
    match head[..] {
        [6, 253, _, _, 7, ..] | [6, 0..253, 7, ..] => tlv::peek_len(&head).ok()?,
        _ => None,
    }
}

fn join<'a>(words: impl Iterator<Item = &'a str>, capacity: usize) -> Zeroizing<String> {
    let mut text = Zeroizing::new(String::with_capacity(capacity));
    text.extend(words);
    text
}

fn decode(text: &str) -> Result<Block, FileError> {
    Base64::decode_vec(text).map(Zeroizing::new).map_err(|_| FileError::DamagedText)
}

/// One PEM block.
pub(super) fn encode(label: &str, bytes: &[u8]) -> Zeroizing<String> {
    let pem = pem_rfc7468::encode_string(label, LineEnding::LF, bytes);
    Zeroizing::new(pem.expect("the labels are valid constants"))
}

/// The lines of a PEM block without its markers.
pub(super) fn encode_bare(bytes: &[u8]) -> String {
    let mut text = String::new();
    for line in bytes.chunks(pem_rfc7468::BASE64_WRAP_WIDTH / 4 * 3) {
        text.push_str(&Base64::encode_string(line));
        text.push('\n');
    }
    text
}
