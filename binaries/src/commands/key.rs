//! `key new` and `cert issue`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{
    Algorithm, Certificate, Error, Fault, FileError, PrivateKey, RequestOrigin, Signer,
};
use ndnseal_transfer::AtomicFile;
use serde_json::json;
use zeroize::Zeroizing;

use super::inspect::describe_certificate;
use crate::failure::{Failure, Result};
use crate::input::{self, Input};
use crate::keys::{self, Passphrase};
use crate::output::{self, Output};
use crate::values;

const YEAR: Duration = Duration::from_secs(365 * 86400);
/// An anchor is costly to replace, since every consumer holds it. An issued certificate is not.
const ANCHOR_VALIDITY: Duration = YEAR.saturating_mul(10);
const ISSUED_VALIDITY: Duration = YEAR;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum KeyCommand {
    /// Make a key and its certificate, STEM.key and STEM.cert; never overwrites
    New(NewArgs),
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum CertCommand {
    /// Certify the key in a certificate, or renew that certificate
    Issue(IssueArgs),
}

#[derive(Debug, clap::Args)]
pub(crate) struct NewArgs {
    /// The name under which the key may sign, such as /example/alice
    identity: Name,
    /// The path of both files, without .key or .cert
    #[arg(long, short, value_name = "STEM")]
    out: PathBuf,
    /// ed25519, ecdsa-p256, ml-dsa-b-44|65|87, ml-dsa-44|65|87 or slh-dsa-b-128s|128f; for a recipient, ml-kem-768 or the experimental ml-kem-b-768
    #[arg(long, default_value_t)]
    alg: Algorithm,
    /// Make the key from this seed, to restore it or for tests
    #[arg(long, value_name = "HEX")]
    seed: Option<String>,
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
    /// Protect the key with a passphrase; --passphrase-file implies it
    #[arg(long)]
    encrypt: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

#[derive(Debug, clap::Args)]
pub(crate) struct IssueArgs {
    /// Any certificate of the key to certify, even an expired one; its signature is checked
    #[arg(value_name = "SUBJECT.cert")]
    subject: PathBuf,
    /// The key that signs; the subject's own key renews an anchor
    #[arg(long, value_name = "STEM.key")]
    issuer: PathBuf,
    /// The issuer's certificate [default: STEM.cert beside its key, or the one in its key file]
    #[arg(long, value_name = "FILE")]
    issuer_cert: Option<PathBuf>,
    /// Refuse a request for any other identity than this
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

pub(crate) fn new(mut args: NewArgs, output: &Output) -> Result {
    let key_path = keys::sibling(&args.out, "key");
    let cert_path = keys::sibling(&args.out, "cert");
    for path in [&key_path, &cert_path] {
        if path.symlink_metadata().is_ok() {
            return Err(Failure::new(
                Fault::Local,
                format_args!(
                    "{path:?} already exists, and keys are never overwritten; choose another --out"
                ),
            ));
        }
    }
    let key = match args.seed.take() {
        Some(seed) => restore(args.alg, &Zeroizing::new(seed))?,
        None => PrivateKey::generate(args.alg)?,
    };
    let chain = first_chain(&key, &args, output)?;
    let pem = if args.encrypt || args.passphrase.passphrase_file.is_some() {
        key.to_pem(Some(&args.passphrase.choose(&key_path)?))?
    } else {
        key.to_pem(None)?
    };

    // Both are written before either is named, so that a full disk leaves neither.
    let mut key_file = AtomicFile::create(&key_path, 0o600)?;
    key_file.write(pem.as_bytes())?;
    let cert_file = certificate_file(&cert_path, &chain)?;
    key_file.keep_new()?;
    cert_file.keep_new()?;

    if args.alg == Algorithm::MlKemB768 {
        output.warn(
            "ml-kem-b-768 is experimental and has had no analysis; ml-kem-768 is the standard",
        );
    }
    let key_path = output::path(&key_path);
    let cert_path = output::path(&cert_path);
    let paths = json!({"key": key_path, "certificate": cert_path});
    output.summary(
        &output::joined(describe_certificate(&chain[0]), &paths),
        format_args!(
            "wrote {key_path} (keep it secret) and {cert_path}: {} key of {}, valid until {}",
            args.alg,
            args.identity,
            chain[0].not_after()
        ),
    )
}

fn restore(algorithm: Algorithm, seed: &str) -> Result<PrivateKey> {
    let seed = hex::decode(seed.trim().trim_start_matches("0x")).map_err(|_| {
        Failure::usage("the seed is not hexadecimal; give two digits for each byte")
    })?;
    Ok(PrivateKey::from_seed(algorithm, &Zeroizing::new(seed))?)
}

/// The certificate of a new key, and its issuers.
fn first_chain(key: &PrivateKey, args: &NewArgs, output: &Output) -> Result<Vec<Certificate>> {
    if let Some(path) = &args.issuer {
        let passphrase = Passphrase { passphrase_file: args.issuer_passphrase_file.clone() };
        let issuer = keys::issuer(path, args.issuer_cert.as_deref(), &passphrase, output)?;
        let valid_for = args.valid_for.unwrap_or(ISSUED_VALIDITY);
        let chain = issuer.certify(&args.identity, key.public_key(), keys::now(), valid_for)?;
        return declared(chain, &issuer, valid_for, args);
    }
    if args.alg.signature_type().is_none() {
        return Err(Failure::usage(format_args!(
            "a key of algorithm {} cannot sign its own certificate; give --issuer",
            args.alg
        )));
    }
    let valid_for = args.valid_for.unwrap_or(ANCHOR_VALIDITY);
    let signer = Signer::self_signed(key.clone(), &args.identity, keys::now(), valid_for)?;
    declared(signer.chain().into(), &signer, valid_for, args)
}

/// `chain`, with the declaration that `args` ask for.
fn declared(
    chain: Vec<Certificate>,
    issuer: &Signer,
    valid_for: Duration,
    args: &NewArgs,
) -> Result<Vec<Certificate>> {
    if !args.publishes_revocations {
        return Ok(chain);
    }
    Ok(issuer.reissue_declaring_revocations(&chain[0], keys::now(), valid_for)?)
}

pub(crate) fn issue(args: IssueArgs, output: &mut Output) -> Result {
    let to_stdout = input::is_dash(&args.out);
    if to_stdout {
        output.give_stdout_to_content();
    }
    let mut carried = keys::chain(&args.subject)?;
    let subject = carried.remove(0);
    let issuer = keys::issuer(&args.issuer, args.issuer_cert.as_deref(), &args.passphrase, output)?;
    let origin = issuer.check_request(&subject, &carried, args.identity.as_ref())?;

    let renews_anchor = subject.key_name() == issuer.certificate().key_name();
    let usual = if renews_anchor { ANCHOR_VALIDITY } else { ISSUED_VALIDITY };
    let valid_for = args.valid_for.unwrap_or(usual);
    let chain = if args.publishes_revocations {
        issuer.reissue_declaring_revocations(&subject, keys::now(), valid_for)?
    } else {
        issuer.reissue(&subject, keys::now(), valid_for)?
    };
    if to_stdout {
        let text = Certificate::write_chain(&chain);
        std::io::stdout().write_all(text.as_bytes()).map_err(output::closed)?;
    } else if args.out.exists() {
        check_replaceable(&args.out, &subject)?;
        certificate_file(&args.out, &chain)?.replace()?;
    } else {
        certificate_file(&args.out, &chain)?.keep_new()?;
    }

    if args.identity.is_none() && origin != RequestOrigin::ThisChain && !renews_anchor {
        warn_of_surprises(&subject, origin, &issuer, output);
    }
    if args.publishes_revocations
        && !subject.publishes_revocations()
        && origin == RequestOrigin::ThisChain
    {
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

/// Says what an issuer who stated no identity may not have meant to certify.
fn warn_of_surprises(
    subject: &Certificate,
    origin: RequestOrigin,
    issuer: &Signer,
    output: &Output,
) {
    let identity = subject.identity();
    if identity == issuer.certificate().identity() {
        output.warn(format_args!(
            "the request is for {identity}, the issuer's own identity, so its key can now sign all that the issuer's can; confirm that with --identity, or delete the certificate"
        ));
    }
    if origin == RequestOrigin::OtherIssuer {
        output.warn(format_args!(
            "the request was signed by another issuer and not by its own key, so nothing shows that the key belongs to {identity}; confirm that with --identity, or delete the certificate"
        ));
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

fn certificate_file(path: &Path, chain: &[Certificate]) -> Result<AtomicFile> {
    let mut file = AtomicFile::create(path, 0o666)?;
    file.write(Certificate::write_chain(chain).as_bytes())?;
    Ok(file)
}
