//! `key new` and `cert issue`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Algorithm, Certificate, Fault, PrivateKey, Signer};
use ndnseal_transfer::AtomicFile;
use serde_json::json;
use zeroize::Zeroizing;

use super::inspect::describe_certificate;
use crate::failure::{Failure, Result};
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
    /// Read the issuer's passphrase from this file
    #[arg(long, value_name = "FILE", requires = "issuer")]
    issuer_passphrase_file: Option<PathBuf>,
    /// How long the certificate is valid [default: 10 years if self-signed, else 1 year]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    valid_for: Option<Duration>,
    /// Protect the key with a passphrase; --passphrase-file implies it
    #[arg(long)]
    encrypt: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

#[derive(Debug, clap::Args)]
pub(crate) struct IssueArgs {
    /// Any certificate of the key to certify, even an expired one
    #[arg(value_name = "SUBJECT.cert")]
    subject: PathBuf,
    /// The key that signs; the subject's own key renews an anchor
    #[arg(long, value_name = "STEM.key")]
    issuer: PathBuf,
    /// Where to write the certificate, with its issuers; replaces only a certificate of the same key
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// How long the certificate is valid [default: 10 years if self-signed, else 1 year]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    valid_for: Option<Duration>,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(crate) fn new(args: NewArgs, output: &Output) -> Result {
    let [key_path, cert_path] =
        ["key", "cert"].map(|extension| keys::sibling(&args.out, extension));
    if let Some(taken) =
        [&key_path, &cert_path].into_iter().find(|path| path.symlink_metadata().is_ok())
    {
        return Err(Failure::new(
            Fault::Local,
            format_args!(
                "{taken:?} already exists, and keys are never overwritten; choose another --out"
            ),
        ));
    }
    let key = match args.seed.map(Zeroizing::new) {
        Some(text) => {
            let seed = hex::decode(text.trim().trim_start_matches("0x")).map_err(|_| {
                Failure::usage("the seed is not hexadecimal; give two digits for each byte")
            })?;
            PrivateKey::from_seed(args.alg, &Zeroizing::new(seed))?
        }
        None => PrivateKey::generate(args.alg)?,
    };
    let chain = match &args.issuer {
        Some(issuer) => {
            let issuer = keys::signer(
                issuer,
                None,
                &Passphrase { passphrase_file: args.issuer_passphrase_file },
                output,
            )?;
            issuer.certify(
                &args.identity,
                key.public_key(),
                keys::now(),
                args.valid_for.unwrap_or(ISSUED_VALIDITY),
            )?
        }
        None if args.alg.signature_type().is_none() => {
            return Err(Failure::usage(format_args!(
                "a key of algorithm {} cannot sign its own certificate; give --issuer",
                args.alg
            )));
        }
        None => Signer::self_signed(
            key.clone(),
            &args.identity,
            keys::now(),
            args.valid_for.unwrap_or(ANCHOR_VALIDITY),
        )?
        .chain()
        .into(),
    };
    let encrypt = args.encrypt || args.passphrase.passphrase_file.is_some();
    let passphrase = encrypt.then(|| args.passphrase.choose(&key_path)).transpose()?;

    // Both are written before either is named, so that a full disk leaves neither.
    let mut key_file = AtomicFile::create(&key_path, 0o600)?;
    key_file
        .write(key.to_pem(passphrase.as_ref().map(|passphrase| &passphrase[..]))?.as_bytes())?;
    let cert_file = certificate_file(&cert_path, &chain)?;
    key_file.keep_new()?;
    cert_file.keep_new()?;

    if args.alg == Algorithm::MlKemB768 {
        output.warn(
            "ml-kem-b-768 is experimental and has had no analysis; ml-kem-768 is the standard",
        );
    }
    let (key_path, cert_path, certificate) =
        (output::path(&key_path), output::path(&cert_path), &chain[0]);
    output.summary(
        &output::joined(
            describe_certificate(certificate),
            &json!({"key": key_path, "certificate": cert_path}),
        ),
        format_args!(
            "wrote {key_path} (keep it secret) and {cert_path}: {} key of {}, valid until {}",
            args.alg,
            args.identity,
            certificate.not_after()
        ),
    )
}

pub(crate) fn issue(args: IssueArgs, output: &Output) -> Result {
    let subject = keys::certificates(&[args.subject])?.remove(0);
    let issuer = keys::signer(&args.issuer, None, &args.passphrase, output)?;
    let default = if subject.key_name() == issuer.certificate().key_name() {
        ANCHOR_VALIDITY
    } else {
        ISSUED_VALIDITY
    };
    let chain = issuer.reissue(&subject, keys::now(), args.valid_for.unwrap_or(default))?;

    let file = certificate_file(&args.out, &chain)?;
    if args.out.exists() {
        let existing = keys::certificates(std::slice::from_ref(&args.out));
        if !existing.is_ok_and(|all| {
            all.iter().all(|certificate| certificate.public_key() == subject.public_key())
        }) {
            return Err(Failure::new(
                Fault::Local,
                format_args!(
                    "{:?} exists and is not a certificate of the same key; choose another --out",
                    args.out
                ),
            ));
        }
        file.replace()?;
    } else {
        file.keep_new()?;
    }
    let path = output::path(&args.out);
    output.summary(
        &output::joined(describe_certificate(&chain[0]), &json!({"certificate": path})),
        format_args!("wrote {path}: {}, valid until {}", chain[0].name(), chain[0].not_after()),
    )
}

fn certificate_file(path: &Path, chain: &[Certificate]) -> Result<AtomicFile> {
    let mut file = AtomicFile::create(path, 0o666)?;
    file.write(Certificate::write_chain(chain).as_bytes())?;
    Ok(file)
}
