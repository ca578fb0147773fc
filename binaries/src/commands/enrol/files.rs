//! `STEM.key` and `STEM.cert`: what is there before a request, and writing what it brings.

use std::path::PathBuf;

use ndnseal_security::{Certificate, Error, Fault, FileError, PrivateKey};
use ndnseal_transfer::{AtomicFile, KeyFiles};

use super::Args;
use crate::failure::{Failure, Result};
use crate::input::{Input, Secret};
use crate::keys;
use crate::output::Output;

pub(super) struct Files {
    pub(super) key_path: PathBuf,
    pub(super) cert_path: PathBuf,
    /// The key that is there already.
    pub(super) key: Option<PrivateKey>,
    /// The certificate of that key, which is to be replaced.
    pub(super) certificate: Option<Certificate>,
    /// What is to protect a new key.
    passphrase: Option<Secret>,
}

/// Files that have no names yet. They are begun first, so that no PIN is spent on a read-only folder.
pub(super) struct Pending {
    key: Option<AtomicFile>,
    certificate: AtomicFile,
    replaces: bool,
}

impl Files {
    pub(super) fn open(args: &Args, output: &Output) -> Result<Self> {
        let paths = KeyFiles::at(&args.out);
        let mut files = Self {
            key_path: paths.key,
            cert_path: paths.certificate,
            key: None,
            certificate: None,
            passphrase: None,
        };
        if files.key_path.symlink_metadata().is_ok() {
            files.key = Some(files.existing_key(args, output)?);
        }
        if files.cert_path.symlink_metadata().is_ok() {
            files.certificate = Some(files.replaceable_certificate(args)?);
        }
        if files.key.is_none() && (args.encrypt || args.passphrase.passphrase_file.is_some()) {
            files.passphrase = Some(args.passphrase.choose(&files.key_path)?);
        }
        Ok(files)
    }

    pub(super) fn prepare(&self, key: &PrivateKey) -> Result<Pending> {
        let mut pending = Pending {
            key: None,
            certificate: AtomicFile::create(&self.cert_path, 0o666)?,
            replaces: self.certificate.is_some(),
        };
        if self.key.is_none() {
            let pem = key.to_pem(self.passphrase.as_ref().map(|passphrase| &passphrase[..]))?;
            let file = pending.key.insert(AtomicFile::create(&self.key_path, 0o600)?);
            file.write(pem.as_bytes())?;
        }
        Ok(pending)
    }

    fn existing_key(&self, args: &Args, output: &Output) -> Result<PrivateKey> {
        let key = keys::private_key(&self.key_path, &args.passphrase, output)?;
        if args.alg.is_some_and(|wanted| wanted != key.algorithm()) {
            return Err(Failure::usage(format_args!(
                "{:?} is a key of algorithm {}, and keys are never overwritten; leave out --alg, or choose another --out",
                self.key_path,
                key.algorithm()
            )));
        }
        let is_plain = || -> Result<bool> {
            let file = Input::open(&self.key_path, "the key")?.read_whole()?;
            Ok(PrivateKey::from_pem(&file, None).is_ok())
        };
        if args.encrypt && is_plain()? {
            return Err(Failure::usage(format_args!(
                "{:?} has no passphrase, and keys are never overwritten; leave out --encrypt, or choose another --out",
                self.key_path
            )));
        }
        Ok(key)
    }

    fn replaceable_certificate(&self, args: &Args) -> Result<Certificate> {
        let refuse = |problem: &str| {
            let path = &self.cert_path;
            Err(Failure::new(
                Fault::Local,
                format_args!("{path:?} {problem}; choose another --out"),
            ))
        };
        let Some(key) = self.key.as_ref().filter(|_| self.cert_path.is_file()) else {
            return refuse("exists, and is not the certificate of a key beside it");
        };
        let file = Input::open(&self.cert_path, "a certificate")?.read_whole()?;
        let mut all = Certificate::read_all(&file).map_err(keys::unusable(&self.cert_path))?;
        if all.iter().any(|held| held.public_key() != key.public_key()) {
            return refuse("holds the certificate of another key");
        }
        if let Some(other) = all.iter().find(|held| *held.identity() != args.identity) {
            return refuse(&format!(
                "certifies the key for {}, which would be lost",
                other.identity()
            ));
        }
        match PrivateKey::from_pem(&file, None) {
            Err(Error::File(FileError::CertificateForKey)) => Ok(all.remove(0)),
            _ => refuse("holds a key too, and keys are never overwritten"),
        }
    }
}

impl Pending {
    pub(super) fn commit(mut self, chain: &[Certificate]) -> Result {
        self.certificate.write(Certificate::write_chain(chain).as_bytes())?;
        if let Some(key) = self.key {
            key.keep_new()?;
        }
        if self.replaces {
            Ok(self.certificate.replace()?)
        } else {
            Ok(self.certificate.keep_new()?)
        }
    }
}
