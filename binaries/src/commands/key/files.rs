//! Writing STEM.key and STEM.cert.

use std::path::{Path, PathBuf};

use ndnseal_security::{Certificate, Fault, PrivateKey};
use ndnseal_transfer::AtomicFile;
use serde_json::json;

use crate::commands::inspect::describe_certificate;
use crate::failure::{Failure, Result};
use crate::input::Secret;
use crate::keys::{self, Passphrase};
use crate::output::{self, Output};

/// Where a key and its certificate are to go.
pub(super) struct KeyFiles {
    key: PathBuf,
    certificate: PathBuf,
}

impl KeyFiles {
    /// Refuses a `stem` of which either file exists.
    pub(super) fn vacant(stem: &Path) -> Result<Self> {
        let key = keys::sibling(stem, "key");
        let certificate = keys::sibling(stem, "cert");
        for path in [&key, &certificate] {
            if path.symlink_metadata().is_ok() {
                return Err(Failure::new(
                    Fault::Local,
                    format_args!(
                        "{path:?} already exists, and keys are never overwritten; choose another --out"
                    ),
                ));
            }
        }
        Ok(Self { key, certificate })
    }

    /// The passphrase for the key, if `--encrypt` or `--passphrase-file` asks for one.
    pub(super) fn choose_passphrase(
        &self,
        source: &Passphrase,
        encrypt: bool,
    ) -> Result<Option<Secret>> {
        if !encrypt && source.passphrase_file.is_none() {
            return Ok(None);
        }
        source.choose(&self.key).map(Some)
    }

    pub(super) fn write(
        &self,
        key: &PrivateKey,
        passphrase: Option<&Secret>,
        chain: &[Certificate],
    ) -> Result {
        let pem = key.to_pem(passphrase.map(|passphrase| passphrase.as_slice()))?;
        // Both are written before either is named, so that a full disk leaves neither.
        let mut key_file = AtomicFile::create(&self.key, 0o600)?;
        key_file.write(pem.as_bytes())?;
        let cert_file = certificate_file(&self.certificate, chain)?;
        key_file.keep_new()?;
        cert_file.keep_new()?;
        Ok(())
    }

    pub(super) fn report(&self, certificate: &Certificate, output: &Output) -> Result {
        let key_path = output::path(&self.key);
        let cert_path = output::path(&self.certificate);
        let paths = json!({"key": key_path, "certificate": cert_path});
        output.summary(
            &output::joined(describe_certificate(certificate), &paths),
            format_args!(
                "wrote {key_path} (keep it secret) and {cert_path}: {} key of {}, valid until {}",
                certificate.public_key().algorithm(),
                certificate.identity(),
                certificate.not_after()
            ),
        )
    }
}

pub(super) fn certificate_file(path: &Path, chain: &[Certificate]) -> Result<AtomicFile> {
    let mut file = AtomicFile::create(path, 0o666)?;
    file.write(Certificate::write_chain(chain).as_bytes())?;
    Ok(file)
}
