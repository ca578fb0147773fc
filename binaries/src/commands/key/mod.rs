//! The commands that make, import and certify keys, with no network.

mod certification;
mod export;
mod files;
mod import;
mod issue;
mod new;

use crate::failure::Result;
use crate::output::Output;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum KeyCommand {
    /// Make a key and its certificate, STEM.key and STEM.cert; never overwrites
    New(new::Args),
    /// Convert a key from ndnsec, ndnd or OpenSSL to STEM.key and STEM.cert; never overwrites
    Import(import::Args),
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum LocalCertCommand {
    /// Certify the key in a certificate, or renew that certificate
    Issue(issue::Args),
    /// Write a certificate as ndnsec reads it: in bare base64, without its issuers
    Export(export::Args),
}

impl KeyCommand {
    pub(crate) fn run(self, output: &Output) -> Result {
        match self {
            Self::New(args) => new::run(args, output),
            Self::Import(args) => import::run(args, output),
        }
    }
}

impl LocalCertCommand {
    pub(crate) fn run(self, output: &mut Output) -> Result {
        match self {
            Self::Issue(args) => issue::run(args, output),
            Self::Export(args) => export::run(args, output),
        }
    }
}
