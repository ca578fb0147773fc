//! The options that say how a new or imported key gets its certificate.

use std::path::PathBuf;
use std::time::Duration;

use ndnseal_transfer::Issuance;

use crate::failure::Result;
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
    /// Reads the issuer's key, if there is one.
    pub(super) fn load(&self, output: &Output) -> Result<Issuance> {
        let passphrase = Passphrase { passphrase_file: self.issuer_passphrase_file.clone() };
        let read = |path| keys::issuer(path, self.issuer_cert.as_deref(), &passphrase, output);
        let mut issuance = Issuance::by(self.issuer.as_deref().map(read).transpose()?);
        issuance.valid_for = self.valid_for;
        issuance.publishes_revocations = self.publishes_revocations;
        Ok(issuance)
    }
}
