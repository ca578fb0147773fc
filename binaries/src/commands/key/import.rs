//! `key import`.

use std::path::PathBuf;
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Certificate, ImportedKey};

use super::certification::Certification;
use super::files::KeyFiles;
use crate::failure::{Failure, Result};
use crate::input;
use crate::keys::{self, Passphrase};
use crate::output::Output;

/// The certificate that only carries a key's name to its issuer is not kept.
const REQUEST_VALIDITY: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A SafeBag of `ndnsec export`, a key of `ndnd sec keygen`, or PKCS#8 from OpenSSL; - for standard input
    file: PathBuf,
    /// Write STEM.key and STEM.cert
    #[arg(long, short, value_name = "STEM")]
    out: PathBuf,
    /// The name under which the key may sign; needed if it has none [default: the one it has]
    #[arg(long, value_name = "IDENTITY")]
    identity: Option<Name>,
    /// The key's certificate, to keep, and then its issuers' in order; repeatable [default: the one in FILE, or beside it]
    #[arg(long, value_name = "FILE")]
    cert: Vec<PathBuf>,
    #[command(flatten)]
    certification: Certification,
    /// Add a passphrase to a key that has none; --passphrase-file implies this. A protected key keeps its passphrase
    #[arg(long)]
    encrypt: bool,
    /// Write the key without a passphrase, even if it has one
    #[arg(long, conflicts_with = "encrypt")]
    no_encrypt: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(super) fn run(args: Args, output: &Output) -> Result {
    let files = KeyFiles::vacant(&args.out)?;
    let (imported, old_passphrase) =
        keys::imported(&args.file, &args.cert, &args.passphrase, output)?;
    let chain = chain(&imported, &args, output)?;
    let passphrase = match old_passphrase {
        _ if args.no_encrypt => None,
        Some(passphrase) => Some(passphrase),
        None => files.choose_passphrase(&args.passphrase, args.encrypt)?,
    };
    files.write(imported.key(), passphrase.as_ref(), &chain)?;

    if let Some(former) = imported.identity().filter(|former| former != chain[0].identity()) {
        output.warn(format_args!(
            "the key was named under {former}, and certificates for that name do not apply to its new one; leave out --identity to keep them"
        ));
    }
    if let Err(error) = chain[0].check_validity(keys::now()) {
        output.warn(error);
    }
    files.report(&chain[0], output)
}

/// The key's certificate and its issuers. It keeps as much as the options allow: its certificate,
/// or else its name.
fn chain(imported: &ImportedKey, args: &Args, output: &Output) -> Result<Vec<Certificate>> {
    let mut issuance = args.certification.load(output)?;
    let former = imported.identity();
    let Some(identity) = args.identity.as_ref().or(former.as_ref()) else {
        return Err(Failure::usage(format_args!(
            "the key in {} has no NDN name; give it one with --identity, or give its certificate with --cert",
            input::label(&args.file)
        )));
    };
    if former.as_ref() != Some(identity) {
        return Ok(issuance.certify(imported.key(), identity)?);
    }
    if imported.chain().is_empty() {
        let own = imported.self_signed(identity, keys::now(), REQUEST_VALIDITY)?;
        issuance.issuer.get_or_insert_with(|| own.clone());
        return Ok(issuance.reissue(own.chain(), Some(identity))?);
    }
    if issuance.issuer.is_some() {
        return Ok(issuance.reissue(imported.chain(), Some(identity))?);
    }
    if issuance.valid_for.is_some() || issuance.publishes_revocations {
        return Err(Failure::usage(
            "the key keeps its certificate, which --valid-for and --publishes-revocations cannot change; leave them out, or give --issuer",
        ));
    }
    Ok(imported.chain().into())
}
