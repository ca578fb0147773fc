//! Passphrases: from a file, the environment or the terminal.

use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::failure::{Failure, Result};
use crate::input::{self, Input, Secret};

const VARIABLE: &str = "NDNSEAL_PASSPHRASE";

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Passphrase {
    /// Read the key's passphrase from the first line of this file, or of standard input for - [default: $NDNSEAL_PASSPHRASE, or a prompt]
    #[arg(long, value_name = "FILE")]
    pub(crate) passphrase_file: Option<PathBuf>,
}

/// A passphrase as it was given.
enum Given {
    File(Secret),
    Variable(Secret),
    Typed(Secret),
}

impl Passphrase {
    /// The passphrase for a new key at `key`. A typed one is asked for twice.
    pub(crate) fn choose(&self, key: &Path) -> Result<Secret> {
        let passphrase = match self.find(key)? {
            Given::File(file) => first_line(&decode(&file)),
            Given::Typed(typed)
                if !typed.is_empty() && prompt("The same again: ", key)? != typed =>
            {
                return Err(Failure::usage("the two passphrases differ; try again"));
            }
            Given::Typed(passphrase) | Given::Variable(passphrase) => passphrase,
        };
        if passphrase.is_empty() {
            return Err(Failure::usage(
                "the passphrase is empty; give one, or leave the key unencrypted",
            ));
        }
        Ok(passphrase)
    }

    /// The passphrases to try on the key at `key`: one, or rarely two.
    pub(crate) fn candidates(&self, key: &Path) -> Result<Vec<Secret>> {
        Ok(match self.find(key)? {
            Given::File(file) => readings(&file),
            Given::Typed(passphrase) | Given::Variable(passphrase) => vec![passphrase],
        })
    }

    fn find(&self, key: &Path) -> Result<Given> {
        if let Some(path) = &self.passphrase_file {
            return Input::open(path, "a passphrase")?.read_small().map(Given::File);
        }
        match std::env::var_os(VARIABLE) {
            Some(passphrase) => Ok(Given::Variable(passphrase.into_encoded_bytes().into())),
            None => {
                prompt(&format!("Passphrase for {}: ", input::label(key)), key).map(Given::Typed)
            }
        }
    }
}

fn prompt(text: &str, key: &Path) -> Result<Secret> {
    let no_terminal = |_| {
        Failure::usage(format_args!(
            "{} needs a passphrase, and there is no terminal to ask on; give --passphrase-file or set {VARIABLE}",
            input::label(key)
        ))
    };
    Ok(rpassword::prompt_password(text).map_err(no_terminal)?.into_bytes().into())
}

/// The passphrase in `file`, and then another reading of it that some stored keys were protected
/// with: big-endian UTF-16 taken as raw bytes, or little-endian UTF-16 without a stray last byte.
fn readings(file: &[u8]) -> Vec<Secret> {
    let mut readings = vec![first_line(&decode(file))];
    match file {
        [0xfe, 0xff, ..] => readings.push(first_line(file)),
        [0xff, 0xfe, ..] => readings.push(first_line(&decode(&file[..file.len() / 2 * 2]))),
        _ => {}
    }
    readings.dedup();
    readings
}

/// `file` in UTF-8 if it has a byte order mark. Other bytes stay as they are, since a passphrase
/// need not be text.
pub(crate) fn decode(file: &[u8]) -> Secret {
    // Both are sized here, so that no copy is left unwiped.
    let mut scratch = Secret::new(vec![0; 1024]);
    let mut text = Secret::new(Vec::with_capacity(2 * file.len() + 64));
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build_with_buffer(file, &mut scratch[..])
        .and_then(|mut reader| reader.read_to_end(&mut text))
        .expect("reading memory does not fail");
    text
}

/// The first line that is not empty, without its ending.
fn first_line(text: &[u8]) -> Secret {
    let mut lines = text.split(|byte| b"\r\n".contains(byte));
    Secret::new(lines.find(|line| !line.is_empty()).unwrap_or_default().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(to_bytes).collect()
    }

    #[test]
    fn a_passphrase_file_reads_the_same_however_it_was_saved() {
        for file in [
            "pass wörd".as_bytes(),
            "pass wörd\n\n".as_bytes(),
            "\u{feff}\r\npass wörd\r\n".as_bytes(),
            &utf16("\u{feff}pass wörd\r\n", u16::to_le_bytes),
            &utf16("\u{feff}pass wörd\r\n", u16::to_be_bytes),
        ] {
            assert_eq!(**readings(file)[0], *"pass wörd".as_bytes());
        }
    }

    #[test]
    fn bytes_that_are_not_text_are_a_passphrase_as_they_stand() {
        for file in [&b"w\xf6rd"[..], b"\xff", b"\xef\xbb", b"x", b" \0\x80 "] {
            assert_eq!(readings(file), [Secret::new(file.into())]);
        }
    }

    #[test]
    fn the_first_releases_reading_of_utf_16_is_tried_too() {
        assert_eq!(**readings(b"\xfe\xff\0p\0w\0\n")[1], *b"\xfe\xff\0p\0w\0");
        assert_eq!(**readings(b"\xff\xfep\0w\0\n")[1], *b"pw");
    }
}
