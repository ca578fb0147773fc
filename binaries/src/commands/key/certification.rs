//! The options that say how a new or imported key gets its certificate.

use std::path::PathBuf;
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Certificate, PrivateKey, Signer};

use super::{ANCHOR_VALIDITY, ISSUED_VALIDITY};
use crate::failure::{Failure, Result};
use crate::keys::{self, Passphrase};
use crate::output::Output;
use crate::values;

#[derive(Debug, clap::Args)]
pub(super) struct Certification {
    /// Have this key sign the certificate [default: self-signed]
    #[arg(long, value_name = "STEM.key")]
    issuer: Option<PathBuf>,
    /// The issuer's certificate [default: STEM.cert beside its key, or the one in its key file]
    #[arg(long, value_name = "FILE", requires = "issuer")]
    issuer_cert: Option<PathBuf>,
    /// Read the issuer's passphrase from this file
    #[arg(long, value_name = "FILE", requires = "issuer")]
    issuer_passphrase_file: Option<PathBuf>,
    /// How long the certificate is valid [default: 10 years if self-signed, else 1 year]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    valid_for: Option<Duration>,
    /// Declare that this key publishes a revocation list; consumers then refuse what it certifies unless they have a current one
    #[arg(long)]
    publishes_revocations: bool,
}

impl Certification {
    /// The certificate of a key that has no name yet, and its issuers.
    pub(super) fn first_chain(
        &self,
        key: &PrivateKey,
        identity: &Name,
        output: &Output,
    ) -> Result<Vec<Certificate>> {
        if let Some(issuer) = self.issuer(output)? {
            let chain = issuer.certify(identity, key.public_key(), keys::now(), self.validity())?;
            return self.declared(chain, &issuer);
        }
        if key.algorithm().signature_type().is_none() {
            return Err(Failure::usage(format_args!(
                "a key of algorithm {} cannot sign its own certificate; give --issuer",
                key.algorithm()
            )));
        }
        let signer = Signer::self_signed(key.clone(), identity, keys::now(), self.validity())?;
        self.declared(signer.chain().into(), &signer)
    }

    /// As [`first_chain`](Self::first_chain), for the key and name in `subject`.
    pub(super) fn next_chain(
        &self,
        subject: &Certificate,
        issuer: &Signer,
    ) -> Result<Vec<Certificate>> {
        self.declared(issuer.reissue(subject, keys::now(), self.validity())?, issuer)
    }

    pub(super) fn issuer(&self, output: &Output) -> Result<Option<Signer>> {
        let Some(path) = &self.issuer else { return Ok(None) };
        let passphrase = Passphrase { passphrase_file: self.issuer_passphrase_file.clone() };
        keys::issuer(path, self.issuer_cert.as_deref(), &passphrase, output).map(Some)
    }

    pub(super) fn validity(&self) -> Duration {
        let usual = if self.issuer.is_some() { ISSUED_VALIDITY } else { ANCHOR_VALIDITY };
        self.valid_for.unwrap_or(usual)
    }

    /// Whether an option asks for something that only a new certificate can have.
    pub(super) fn has_terms(&self) -> bool {
        self.valid_for.is_some() || self.publishes_revocations
    }

    /// `chain`, with the declaration that was asked for.
    fn declared(&self, chain: Vec<Certificate>, issuer: &Signer) -> Result<Vec<Certificate>> {
        if !self.publishes_revocations {
            return Ok(chain);
        }
        Ok(issuer.reissue_declaring_revocations(&chain[0], keys::now(), self.validity())?)
    }
}
