//! Reading keys and certificates from where the user keeps them.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ndnseal_security::{
    Certificate, Error, Fault, FileError, ImportedKey, PrivateKey, Signer, Timestamp, Trust,
};
use ndnseal_transfer::KeyFiles;

use crate::failure::{Failure, Result};
use crate::input::{self, Input, Secret};
use crate::output::Output;
pub(crate) use crate::passphrase::Passphrase;

/// The options of a command that must sign.
#[derive(Debug, clap::Args)]
pub(crate) struct SigningKey {
    /// The key to sign with
    #[arg(long, value_name = "STEM.key")]
    pub(crate) key: PathBuf,
    /// The key's certificate [default: STEM.cert]
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,
}

impl SigningKey {
    pub(crate) fn load(&self, passphrase: &Passphrase, output: &Output) -> Result<Signer> {
        signer(&self.key, ("--cert", self.cert.as_deref()), passphrase, output)
    }
}

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

pub(crate) fn private_key(
    path: &Path,
    passphrase: &Passphrase,
    output: &Output,
) -> Result<PrivateKey> {
    Ok(KeyFile::read(path, passphrase, output)?.key)
}

/// The key at `path`, with the chain in `certificate`. By default that is `STEM.cert` beside it,
/// which is what renewal writes, or else what the key's file carries.
///
/// `option` is the flag that gives `certificate`, for messages.
pub(crate) fn signer(
    path: &Path,
    (option, certificate): (&str, Option<&Path>),
    passphrase: &Passphrase,
    output: &Output,
) -> Result<Signer> {
    KeyFile::read(path, passphrase, output)?.into_signer(certificate, option)
}

/// As [`signer`], for the key of `--issuer`.
pub(crate) fn issuer(
    path: &Path,
    certificate: Option<&Path>,
    passphrase: &Passphrase,
    output: &Output,
) -> Result<Signer> {
    signer(path, ("--issuer-cert", certificate), passphrase, output)
}

/// Another program's key at `path`, and the passphrase that opened it.
///
/// Its chain is what its file and `certificates` hold, or else what is in `STEM.cert` beside it.
pub(crate) fn imported(
    path: &Path,
    certificates: &[PathBuf],
    passphrase: &Passphrase,
    output: &Output,
) -> Result<(ImportedKey, Option<Secret>)> {
    let contents = Input::open(path, "the key")?.read_whole()?;
    let (mut key, passphrase) =
        unlock(path, passphrase, |passphrase| ImportedKey::read(&contents, passphrase))?;
    for certificate in certificates {
        read_certificates(certificate, |file| key.add_certificates(file))?;
    }
    let beside = KeyFiles::at(path).certificate;
    if key.chain().is_empty()
        && !input::is_dash(path)
        && beside.is_file()
        && let Err(failure) = read_certificates(&beside, |file| key.add_certificates(file))
    {
        output.warn(failure.message);
    }
    Ok((key, passphrase))
}

/// The certificates that `paths` are about, without the issuers that they carry.
pub(crate) fn certificates(paths: &[PathBuf]) -> Result<Vec<Certificate>> {
    let mut certificates = Vec::new();
    for path in paths {
        certificates.extend(read_certificates(path, Certificate::read_all)?);
    }
    Ok(certificates)
}

/// The first certificate at `path`, and the issuers that it carries.
pub(crate) fn chain(path: &Path) -> Result<Vec<Certificate>> {
    read_certificates(path, Certificate::read_chain)
}

/// Each certificate that `paths` are about, followed by the issuers that its file carries.
pub(crate) fn chains(paths: &[PathBuf]) -> Result<Vec<Vec<Certificate>>> {
    let mut chains = Vec::new();
    for path in paths {
        chains.extend(read_certificates(path, Certificate::read_chains)?);
    }
    Ok(chains)
}

pub(crate) fn trust(paths: &[PathBuf]) -> Result<Trust> {
    let add = |all: Trust, path| Ok(all.with_anchors_of(&read_certificates(path, Trust::read)?));
    paths.iter().map(PathBuf::as_path).try_fold(Trust::new([]), add)
}

pub(crate) fn unusable(path: &Path) -> impl Fn(Error) -> Failure {
    move |error| {
        Failure::new(error.fault(), format_args!("cannot use {}: {error}", input::label(path)))
    }
}

/// A private key, and the file that it came in, which may carry its certificate.
struct KeyFile {
    key: PrivateKey,
    path: PathBuf,
    contents: Secret,
    is_named_file: bool,
}

impl KeyFile {
    fn read(path: &Path, passphrase: &Passphrase, output: &Output) -> Result<Self> {
        let path = completed(path, KeyFiles::at(path).key);
        let input = Input::open(&path, "the key")?;
        let contents = input.read_whole()?;
        let (key, _) =
            unlock(&path, passphrase, |passphrase| PrivateKey::from_pem(&contents, passphrase))?;
        if input.others_can_read() {
            output.warn(format_args!(
                "others can read the private key {path:?}; restrict it with chmod 600"
            ));
        }
        Ok(Self { key, path, contents, is_named_file: input.is_named_file() })
    }

    fn into_signer(self, certificate: Option<&Path>, option: &str) -> Result<Signer> {
        let beside = KeyFiles::at(&self.path).certificate;
        let has_one_beside = !input::is_dash(&self.path) && beside.exists();
        let read = |file: &[u8]| Certificate::read_chain_of(file, self.key.public_key());

        let (source, chain) = match certificate {
            Some(given) => (given, read_certificates(given, read)?),
            None if has_one_beside => (&*beside, read_certificates(&beside, read)?),
            None => match read(&self.contents) {
                Err(Error::File(FileError::KeyForCertificate)) => {
                    return Err(self.no_certificate(&beside, option));
                }
                carried => (&*self.path, carried.map_err(unusable(&self.path))?),
            },
        };
        Signer::new(self.key, chain).map_err(unusable(source))
    }

    fn no_certificate(&self, beside: &Path, option: &str) -> Failure {
        if self.is_named_file {
            let advice = format!(
                "a key is named by its certificate; put that beside the key or in its file, give {option}, or name another program's key with `ndnseal key import`"
            );
            return Failure::io("find", beside, io::Error::new(io::ErrorKind::NotFound, advice));
        }
        Failure::new(
            Fault::Local,
            format_args!(
                "the key from {} came without the certificate that names it; send that along with it, or give {option}",
                input::label(&self.path)
            ),
        )
    }
}

/// What `open` makes of the key at `path`, and the passphrase if it needed one.
fn unlock<K>(
    path: &Path,
    passphrase: &Passphrase,
    open: impl Fn(Option<&[u8]>) -> std::result::Result<K, Error>,
) -> Result<(K, Option<Secret>)> {
    match open(None) {
        Err(Error::PassphraseNeeded) => {}
        plain => return Ok((plain.map_err(unusable(path))?, None)),
    }
    let candidates = passphrase.candidates(path)?;
    for candidate in &candidates {
        match open(Some(candidate)) {
            Err(Error::WrongPassphrase) => {}
            outcome => return Ok((outcome.map_err(unusable(path))?, Some(candidate.clone()))),
        }
    }
    let mut failure = unusable(path)(Error::WrongPassphrase);
    let given = &candidates[0];
    if given.is_empty() {
        failure.message.push_str("; the one given is empty");
    } else if given.trim_ascii().len() < given.len() {
        failure.message.push_str("; the one given has spaces around it, which count");
    }
    Err(failure)
}

fn read_certificates<T>(
    path: &Path,
    read: impl FnOnce(&[u8]) -> std::result::Result<T, Error>,
) -> Result<T> {
    let path = completed(path, KeyFiles::at(path).certificate);
    let contents = Input::open(&path, "a certificate")?.read_whole()?;
    read(&contents).map_err(unusable(&path))
}

/// Takes a bare STEM for its file, `whole`. A folder of that name is no rival, but a file or a pipe is.
fn completed(path: &Path, whole: PathBuf) -> PathBuf {
    let is_readable = input::is_dash(path) || path.metadata().is_ok_and(|found| !found.is_dir());
    if path.extension().is_none() && !is_readable && whole.exists() { whole } else { path.into() }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Decryption {
    /// Decrypt with this recipient's key
    #[arg(long, value_name = "STEM.key")]
    decrypt: Option<PathBuf>,
    #[command(flatten)]
    passphrase: Passphrase,
}

impl Decryption {
    pub(crate) fn key(&self, output: &Output) -> Result<Option<PrivateKey>> {
        self.decrypt.as_ref().map(|key| private_key(key, &self.passphrase, output)).transpose()
    }
}
