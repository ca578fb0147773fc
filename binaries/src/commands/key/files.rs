//! Writing STEM.key and STEM.cert.

use std::path::Path;

use ndnseal_security::{Certificate, Fault, PrivateKey};
use ndnseal_transfer::AtomicFile;
use serde_json::json;

use crate::commands::inspect::describe_certificate;
use crate::failure::{Failure, Result};
use crate::input::Secret;
use crate::keys::Passphrase;
use crate::output::{self, Output};

/// Where a key and its certificate are to go.
pub(super) struct KeyFiles(ndnseal_transfer::KeyFiles);

impl KeyFiles {
    /// Refuses a `stem` of which either file exists.
    pub(super) fn vacant(stem: &Path) -> Result<Self> {
        let files = ndnseal_transfer::KeyFiles::at(stem);
        if let Some(path) = files.taken() {
            return Err(Failure::new(
                Fault::Local,
                format_args!(
                    "{path:?} already exists, and keys are never overwritten; choose another --out"
                ),
            ));
        }
        Ok(Self(files))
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
        source.choose(&self.0.key).map(Some)
    }

    pub(super) fn write(
        &self,
        key: &PrivateKey,
        passphrase: Option<&Secret>,
        chain: &[Certificate],
    ) -> Result {
        Ok(self.0.write(key, passphrase.map(|passphrase| passphrase.as_slice()), chain)?)
    }

    pub(super) fn report(&self, certificate: &Certificate, output: &Output) -> Result {
        let key_path = output::path(&self.0.key);
        let cert_path = output::path(&self.0.certificate);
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
    Ok(AtomicFile::holding(path, 0o666, Certificate::write_chain(chain).as_bytes())?)
}
