//! `cert request`.

mod files;
mod pin;

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use files::Files;
use ndnseal_enrolment::{Challenge, Credential, Request, Suite};
use ndnseal_net::FaceUri;
use ndnseal_packet::Name;
use ndnseal_security::{Algorithm, Certificate, PrivateKey};
use ndnseal_transfer::KeyFiles;
use pin::PinSource;
use serde_json::json;

use super::inspect::describe_certificate;
use crate::failure::{Failure, Result};
use crate::keys::{self, Passphrase};
use crate::output::{self, Output};
use crate::{runtime, values};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The name under which the key is to sign, such as /example/alice
    identity: Name,
    /// The authority's certificate
    #[arg(long, value_name = "CA.cert")]
    ca: PathBuf,
    /// Write STEM.key and STEM.cert; an existing STEM.key is certified or renewed, and never overwritten
    #[arg(long, short, value_name = "STEM")]
    out: PathBuf,
    /// The algorithm of a new key, as for `key new` [default: the authority's]
    #[arg(long)]
    alg: Option<Algorithm>,
    /// A forwarder, or the authority itself: unix:///path, tcp://host:port or udp://host:port [default: the local forwarder]
    #[arg(long, value_name = "URI")]
    connect: Option<FaceUri>,
    /// How to prove that the identity is yours [default: possession if you give --proof or STEM.cert is a valid certificate from this authority, or else pin]
    #[arg(long, value_parser = challenge())]
    challenge: Option<Challenge>,
    /// Show possession of this key, which the authority has certified for the same identity
    #[arg(long, value_name = "OLD.key", conflicts_with = "pin_file")]
    proof: Option<PathBuf>,
    /// Read the passphrase of that key from this file
    #[arg(long, value_name = "FILE", requires = "proof")]
    proof_passphrase_file: Option<PathBuf>,
    /// Wait for this file to hold the PIN [default: a line of standard input]
    #[arg(long, value_name = "FILE")]
    pin_file: Option<PathBuf>,
    /// Use this suite or fail [default: post-quantum if the authority has it]
    #[arg(long, value_parser = suite())]
    suite: Option<Suite>,
    /// How long the certificate is to be valid [default: as long as the authority allows; a renewal gets no longer than the old certificate had]
    #[arg(long, value_name = "DURATION", value_parser = validity)]
    valid_for: Option<Duration>,
    /// Give up after this long without an answer
    #[arg(long, value_name = "SECONDS", value_parser = values::duration, default_value = "15")]
    timeout: Duration,
    /// Protect a new key with a passphrase; --passphrase-file implies it
    #[arg(long)]
    encrypt: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(super) fn suite() -> impl TypedValueParser<Value = Suite> {
    one_of(Suite::ALL, Suite::name)
}

pub(super) fn challenge() -> impl TypedValueParser<Value = Challenge> {
    one_of(Challenge::ALL, Challenge::name)
}

fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let find = move |text: String| all.iter().copied().find(|&choice| name(choice) == text);
    PossibleValuesParser::new(all.iter().copied().map(name))
        .map(move |text| find(text).expect("it is one of the possible values"))
}

/// A duration that a certificate, which counts in seconds, can outlast its own request by.
pub(super) fn validity(text: &str) -> std::result::Result<Duration, String> {
    let duration = values::duration(text)?;
    if duration < Duration::from_secs(5) {
        return Err("a certificate lasts at least 5 seconds".into());
    }
    Ok(duration)
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    let authority = keys::chain(&args.ca)?;
    let files = Files::open(&args, output)?;
    let credential = credential(&args, &files, &authority[0], output)?;
    let challenge = if credential.is_some() { Challenge::Possession } else { Challenge::Pin };
    let pins = PinSource::new(args.pin_file.clone(), args.identity.clone());

    let (suite, chain) = runtime::block_on(async {
        let mut face =
            ndnseal_net::Face::connect_soon(&runtime::forwarder(args.connect.clone())?).await?;
        let profile = ndnseal_enrolment::fetch_profile(&mut face, &authority, args.timeout).await?;
        let suite = profile.choose(args.suite)?;
        let key = match &files.key {
            Some(key) => key.clone(),
            None => PrivateKey::generate(args.alg.unwrap_or(authority[0].inherited_algorithm()))?,
        };
        let pending = files.prepare(&key)?;

        let mut request = Request::new(args.identity.clone(), key);
        request.previous = files.certificate.clone();
        request.valid_for = args.valid_for;
        request.suite = args.suite;
        request.credential = credential;
        let ask = async |prompt| pins.ask(&prompt).await;
        let chain =
            ndnseal_enrolment::request(&mut face, &profile, request, args.timeout, ask).await?;
        pending.commit(&chain)?;
        Ok((suite, chain))
    })?;

    let key_path = output::path(&files.key_path);
    let cert_path = output::path(&files.cert_path);
    let written = match files.key {
        Some(_) => cert_path.clone(),
        None => format!("{key_path} (keep it secret) and {cert_path}"),
    };
    let more = json!({
        "key": key_path,
        "certificate": cert_path,
        "suite": suite.name(),
        "challenge": challenge.name(),
    });
    output.summary(
        &output::joined(describe_certificate(&chain[0]), &more),
        format_args!(
            "wrote {written}: {} key of {}, valid until {} (by {challenge}, {suite} suite)",
            chain[0].public_key().algorithm(),
            args.identity,
            chain[0].not_after()
        ),
    )
}

/// What passes the possession challenge, unless a PIN is to be used.
fn credential(
    args: &Args,
    files: &Files,
    authority: &Certificate,
    output: &Output,
) -> Result<Option<Credential>> {
    if let Some(path) = &args.proof {
        if args.challenge == Some(Challenge::Pin) {
            return Err(Failure::usage("--proof is for possession; leave out --challenge pin"));
        }
        let passphrase = Passphrase { passphrase_file: args.proof_passphrase_file.clone() };
        let key = keys::private_key(path, &passphrase, output)?;
        let certificate = keys::chain(&KeyFiles::at(path).certificate)?.remove(0);
        return Ok(Some(Credential::new(key, certificate)?));
    }
    let is_renewable = |held: &Certificate| {
        held.check_validity(keys::now()).is_ok()
            && authority.public_key().verify_packet(held.packet()).is_ok()
    };
    match (args.challenge, files.key.clone().zip(files.certificate.clone())) {
        (Some(Challenge::Possession), None) => Err(Failure::usage(format_args!(
            "there is no {:?} and key to show possession of; give --proof, or use a PIN",
            files.cert_path
        ))),
        (Some(Challenge::Possession), Some((key, held))) => Ok(Some(Credential::new(key, held)?)),
        (None, Some((key, held))) if is_renewable(&held) => Ok(Some(Credential::new(key, held)?)),
        _ => Ok(None),
    }
}

impl From<ndnseal_enrolment::Error> for Failure {
    fn from(error: ndnseal_enrolment::Error) -> Self {
        match error {
            ndnseal_enrolment::Error::Net(error) => error.into(),
            error => Self::new(error.fault(), error),
        }
    }
}
