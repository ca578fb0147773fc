//! How `put`, `serve` and `forward` make their names known beyond this host.

use std::path::PathBuf;

use ndnseal_net::{Face, Frontend, RegistrationKey};

use crate::failure::Result;
use crate::keys::{self, Passphrase};
use crate::output::Output;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Registering with a remote forwarder")]
pub(super) struct Registration {
    /// Sign registrations at a remote forwarder (/localhop) with this key, which signs nothing else
    #[arg(long, value_name = "STEM.key")]
    register_key: Option<PathBuf>,
    /// That key's certificate, with those of its issuers [default: STEM.cert]
    #[arg(long, value_name = "FILE", requires = "register_key")]
    register_cert: Option<PathBuf>,
    /// Read that key's passphrase from the first line of this file [default: $NDNSEAL_PASSPHRASE, or a prompt]
    #[arg(long, value_name = "FILE", requires = "register_key")]
    register_passphrase_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct Expose {
    /// Have the forwarder's routing daemon announce the names to its whole network
    #[arg(long, conflicts_with = "listen")]
    expose: bool,
}

impl Registration {
    pub(super) fn load(&self, output: &Output) -> Result<Option<RegistrationKey>> {
        let Some(path) = &self.register_key else { return Ok(None) };
        let passphrase = Passphrase { passphrase_file: self.register_passphrase_file.clone() };
        let signer = keys::signer(
            path,
            ("--register-cert", self.register_cert.as_deref()),
            &passphrase,
            output,
        )?;
        Ok(Some(RegistrationKey::new(signer)?))
    }
}

/// A producer's face to its forwarder.
pub(super) async fn connect(
    frontend: &Frontend,
    key: Option<RegistrationKey>,
    expose: Expose,
) -> Result<Face> {
    let mut face = frontend.face().await?;
    if let Some(key) = key {
        face.set_registration_key(key);
    }
    if expose.expose {
        face.expose_prefixes();
    }
    Ok(face)
}
