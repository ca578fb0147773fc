//! `cert issue`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Error, Fault, FileError, PrivateKey};
use ndnseal_transfer::{ContentError, Issuance};
use serde_json::json;

use super::files::certificate_file;
use crate::commands::inspect::describe_certificate;
use crate::failure::{Failure, Result};
use crate::input::{self, Input};
use crate::keys::{self, Passphrase};
use crate::output::{self, Output};
use crate::values;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Any certificate of the key to certify, even an expired one; its signature is checked
    #[arg(value_name = "SUBJECT.cert")]
    subject: PathBuf,
    /// The key that signs; the subject's own key renews an anchor
    #[arg(long, value_name = "STEM.key")]
    issuer: PathBuf,
    /// The issuer's certificate [default: STEM.cert beside its key, or the one in its key file]
    #[arg(long, value_name = "FILE")]
    issuer_cert: Option<PathBuf>,
    /// The identity that the request must have; required if that is the issuer's own, or if another issuer signed the certificate
    #[arg(long, value_name = "IDENTITY")]
    identity: Option<Name>,
    /// Where to write the certificate, with its issuers, or - for standard output; replaces only a certificate of the same key
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// How long the certificate is valid [default: 10 years if self-signed, else 1 year]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    valid_for: Option<Duration>,
    /// Declare that the subject publishes a revocation list; a renewal keeps the declaration
    #[arg(long)]
    publishes_revocations: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(super) fn run(args: Args, output: &mut Output) -> Result {
    let to_stdout = input::is_dash(&args.out);
    if to_stdout {
        output.give_stdout_to_content();
    }
    let request = keys::chain(&args.subject)?;
    let subject = &request[0];
    let issuer = keys::issuer(&args.issuer, args.issuer_cert.as_deref(), &args.passphrase, output)?;
    let is_renewal = issuer.certificate().public_key().verify_packet(subject.packet()).is_ok();
    let mut issuance = Issuance::by(Some(issuer));
    issuance.valid_for = args.valid_for;
    issuance.publishes_revocations = args.publishes_revocations;
    let chain = issuance.reissue(&request, args.identity.as_ref()).map_err(naming_the_option)?;

    if to_stdout {
        let text = Certificate::write_chain(&chain);
        std::io::stdout().write_all(text.as_bytes()).map_err(output::closed)?;
    } else if args.out.exists() {
        check_replaceable(&args.out, subject)?;
        certificate_file(&args.out, &chain)?.replace()?;
    } else {
        certificate_file(&args.out, &chain)?.keep_new()?;
    }

    if args.publishes_revocations && !subject.publishes_revocations() && is_renewal {
        output.warn(format_args!(
            "the key's earlier certificate declares no list, and a thief can show that one until {}; to bind every consumer now, certify a new key and revoke this one",
            subject.not_after()
        ));
    }
    let path = output::path(&args.out);
    output.summary(
        &output::joined(describe_certificate(&chain[0]), &json!({"certificate": path})),
        format_args!("wrote {path}: {}, valid until {}", chain[0].name(), chain[0].not_after()),
    )
}

fn naming_the_option(error: ContentError) -> Failure {
    match error {
        ContentError::Security(
            Error::UncheckedRequest { .. } | Error::RequestForOwnIdentity { .. },
        ) => Failure::new(error.fault(), format_args!("{error}, with --identity")),
        error => error.into(),
    }
}

fn check_replaceable(path: &Path, subject: &Certificate) -> Result {
    let refuse = |problem| {
        Err(Failure::new(Fault::Local, format_args!("{path:?} {problem}; choose another --out")))
    };
    // What cannot be read, or would wait to be, is no certificate.
    let read = || Input::open(path, "a certificate")?.read_small();
    let existing = if path.is_file() { read().unwrap_or_default() } else { Default::default() };
    let is_subjects = |certificate: &Certificate| certificate.public_key() == subject.public_key();
    if !Certificate::read_all(&existing).is_ok_and(|all| all.iter().all(is_subjects)) {
        return refuse("exists and is not a certificate of the same key");
    }
    match PrivateKey::from_pem(&existing, None) {
        Err(Error::File(FileError::CertificateForKey)) => Ok(()),
        _ => refuse("holds a key as well as its certificate, and keys are never overwritten"),
    }
}
