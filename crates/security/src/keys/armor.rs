//! PEM and bare base64, read as they come out of editors, mail and other systems.

use alloc::string::String;
use alloc::vec::Vec;

use base64ct::{Base64, Encoding};
use ndnseal_packet::tlv;
use zeroize::Zeroizing;

use crate::Error;

const DAMAGED: Error =
    Error::BadFile("its base64 text is damaged or cut short; copy the file again");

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

    /// The contents of the PEM blocks labelled `label`.
    pub(super) fn blocks(&self, label: &str) -> Result<Vec<Zeroizing<Vec<u8>>>, Error> {
        let (begin, end) =
            (["-----BEGIN ", label, "-----"].concat(), ["-----END ", label, "-----"].concat());
        let block = |rest: &str| {
            let (body, _) = rest.split_once(&end).ok_or(DAMAGED)?;
            // ndnd puts `Name: value` headers inside the block.
            let lines = body.split(['\r', '\n']).filter(|line| !line.contains(':'));
            decode(&join(lines.flat_map(str::split_ascii_whitespace), body.len()))
        };
        self.0.split(&begin).skip(1).map(block).collect()
    }

    /// Whether a PEM label ends with `suffix`.
    pub(super) fn has_label(&self, suffix: &str) -> bool {
        self.0.contains(&[suffix, "-----"].concat())
    }

    /// Data packets in base64 with no markers, as `ndnsec` prints them.
    pub(super) fn bare_packets(&self) -> Result<Vec<Zeroizing<Vec<u8>>>, Error> {
        let mut words = self.0.split_ascii_whitespace();
        let mut packets = Vec::new();
        while let Some(len) = words.clone().next().map(packet_len) {
            let Some(digits) = len.map(|len| len.div_ceil(3) * 4) else {
                words.next();
                continue;
            };
            let mut text = String::new();
            while text.len() < digits {
                text.push_str(words.next().ok_or(DAMAGED)?);
            }
            packets.push(decode(&text)?);
        }
        Ok(packets)
    }
}

/// The length of the Data packet that `word` starts, if it starts one: a Data header, then a Name.
fn packet_len(word: &str) -> Option<usize> {
    let head = decode(word.get(..8)?).ok()?;
    matches!(head[..], [6, 253, _, _, 7, ..] | [6, 0..253, 7, ..])
        .then(|| tlv::peek_len(&head).ok()?)?
}

fn join<'a>(words: impl Iterator<Item = &'a str>, capacity: usize) -> Zeroizing<String> {
    let mut text = Zeroizing::new(String::with_capacity(capacity));
    text.extend(words);
    text
}

fn decode(text: &str) -> Result<Zeroizing<Vec<u8>>, Error> {
    Base64::decode_vec(text).map(Zeroizing::new).map_err(|_| DAMAGED)
}

/// One PEM block.
pub(super) fn encode(label: &str, bytes: &[u8]) -> Zeroizing<String> {
    let mut pem = Zeroizing::new(String::with_capacity(2 * (bytes.len() + label.len()) + 64));
    pem.extend(["-----BEGIN ", label, "-----\n"]);
    for line in bytes.chunks(48) {
        pem.extend([Zeroizing::new(Base64::encode_string(line)).as_str(), "\n"]);
    }
    pem.extend(["-----END ", label, "-----\n"]);
    pem
}
