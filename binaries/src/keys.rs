//! Reading keys, certificates and passphrases from where the user keeps them.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ndnseal_security::{Certificate, Error, PrivateKey, Signer, Timestamp, Trust};
use zeroize::Zeroizing;

use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::unix;

/// Room for the longest chain of the largest certificates, in base64 and UTF-16.
const MAX_FILE_LEN: u64 = 2 << 20;
const PASSPHRASE_VARIABLE: &str = "NDNSEAL_PASSPHRASE";

type Secret = Zeroizing<Vec<u8>>;

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Passphrase {
    /// Read the key's passphrase from the first line of this file [default: $NDNSEAL_PASSPHRASE, or a prompt]
    #[arg(long, value_name = "FILE")]
    pub(crate) passphrase_file: Option<PathBuf>,
}

impl Passphrase {
    /// The passphrase for a new key at `key`. A typed one is asked for twice.
    pub(crate) fn choose(&self, key: &Path) -> Result<Secret> {
        let (passphrase, typed) = self.find(key)?;
        if passphrase.is_empty() {
            return Err(Failure::usage(
                "the passphrase is empty; give one, or leave the key unencrypted",
            ));
        } else if typed && prompt("The same again: ", key)? != passphrase {
            return Err(Failure::usage("the two passphrases differ; try again"));
        }
        Ok(passphrase)
    }

    /// Also says whether it was typed.
    fn find(&self, key: &Path) -> Result<(Secret, bool)> {
        if let Some(path) = &self.passphrase_file {
            return Ok((first_line(&read_small(path)?), false));
        }
        match std::env::var_os(PASSPHRASE_VARIABLE) {
            Some(passphrase) => Ok((unix::into_bytes(passphrase).into(), false)),
            None => Ok((prompt(&format!("Passphrase for {key:?}: "), key)?, true)),
        }
    }
}

fn prompt(text: &str, key: &Path) -> Result<Secret> {
    let no_terminal = |_| {
        Failure::usage(format_args!(
            "{key:?} needs a passphrase, and there is no terminal to ask on; give --passphrase-file or set {PASSPHRASE_VARIABLE}"
        ))
    };
    Ok(rpassword::prompt_password(text).map_err(no_terminal)?.into_bytes().into())
}

/// The first line that is not blank, without a BOM or a line ending.
fn first_line(file: &[u8]) -> Secret {
    let text = match file {
        [0xff, 0xfe, rest @ ..] => {
            let units =
                char::decode_utf16(rest.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)));
            let mut text = String::with_capacity(2 * rest.len());
            text.extend(units.map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)));
            Secret::new(text.into())
        }
        _ => Secret::new(file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(file).into()),
    };
    Secret::new(
        text.split(|byte| b"\r\n".contains(byte))
            .find(|line| !line.is_empty())
            .unwrap_or_default()
            .into(),
    )
}

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// `STEM.extension`, whether or not `path` was given with `.key` or `.cert` already.
pub(crate) fn sibling(path: &Path, extension: &str) -> PathBuf {
    let has_ours = path.extension().is_some_and(|ours| ours == "key" || ours == "cert");
    let mut name = if has_ours { path.with_extension("") } else { path.into() }.into_os_string();
    name.push([".", extension].concat());
    name.into()
}

/// A whole file that may hold a secret. It may be a pipe, as in `--key <(vault read ...)`.
pub(crate) fn read_small(path: &Path) -> Result<Secret> {
    // Reserved in full, so that growing leaves no copy behind.
    let len = path.metadata().ok().filter(Metadata::is_file).map_or(u64::MAX, |file| file.len());
    let mut bytes = Secret::new(Vec::with_capacity(len.min(MAX_FILE_LEN) as usize + 1));
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes));
    match read.map_err(|error| Failure::io("read", path, error))? as u64 {
        ..=MAX_FILE_LEN => Ok(bytes),
        _ => Err(Failure::usage(format_args!(
            "{path:?} is over 2 MiB, too large for a key, certificate or packet; check the path"
        ))),
    }
}

pub(crate) fn unusable(path: &Path) -> impl Fn(Error) -> Failure {
    move |error| Failure::new(error.fault(), format_args!("cannot use {path:?}: {error}"))
}

pub(crate) fn private_key(
    path: &Path,
    passphrase: &Passphrase,
    output: &Output,
) -> Result<PrivateKey> {
    let path = &completed(path, "key");
    let file = read_small(path)?;
    let key = match PrivateKey::from_pem(&file, None) {
        Err(Error::PassphraseNeeded) => {
            PrivateKey::from_pem(&file, Some(&passphrase.find(path)?.0))
        }
        other => other,
    };
    let key = key.map_err(unusable(path))?;
    if path.metadata().is_ok_and(|metadata| metadata.is_file() && unix::others_can_read(&metadata))
    {
        output.warn(format_args!(
            "others can read the private key {path:?}; restrict it with chmod 600"
        ));
    }
    Ok(key)
}

/// The key at `path`, with the chain in `certificate`, by default `STEM.cert` beside it.
pub(crate) fn signer(
    path: &Path,
    certificate: Option<&Path>,
    passphrase: &Passphrase,
    output: &Output,
) -> Result<Signer> {
    let key = private_key(path, passphrase, output)?;
    let certificate = certificate.map_or_else(|| sibling(path, "cert"), PathBuf::from);
    if !certificate.exists() {
        let missing = io::Error::new(
            io::ErrorKind::NotFound,
            "a key is named by its certificate; put that beside the key",
        );
        return Err(Failure::io("find", &certificate, missing));
    }
    let chain =
        Certificate::read_chain(&read_small(&certificate)?).map_err(unusable(&certificate))?;
    Signer::new(key, chain).map_err(unusable(&certificate))
}

/// The certificates that `paths` are about, without the issuers that they carry.
pub(crate) fn certificates(paths: &[PathBuf]) -> Result<Vec<Certificate>> {
    let read = |path: &PathBuf| {
        let path = &completed(path, "cert");
        Certificate::read_all(&read_small(path)?).map_err(unusable(path))
    };
    Ok(paths.iter().map(read).collect::<Result<Vec<_>>>()?.concat())
}

pub(crate) fn trust(paths: &[PathBuf]) -> Result<Trust> {
    certificates(paths).map(Trust::new)
}

/// Takes a bare STEM for its file.
fn completed(path: &Path, extension: &str) -> PathBuf {
    Some(sibling(path, extension))
        .filter(|whole| path.extension().is_none() && !path.is_file() && whole.exists())
        .unwrap_or_else(|| path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passphrase_file_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> =
            "\u{feff}pass wörd\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for file in [
            "pass wörd".as_bytes(),
            "pass wörd\n\n".as_bytes(),
            "\u{feff}\r\npass wörd\r\n".as_bytes(),
            &utf16,
        ] {
            assert_eq!(**first_line(file), *"pass wörd".as_bytes());
        }
    }
}
