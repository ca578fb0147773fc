//! `key new`.

use std::path::PathBuf;

use ndnseal_packet::Name;
use ndnseal_security::{Algorithm, PrivateKey};
use zeroize::Zeroizing;

use super::certification::Certification;
use super::files::KeyFiles;
use crate::failure::{Failure, Result};
use crate::keys::Passphrase;
use crate::output::Output;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The name under which the key may sign, such as /example/alice
    identity: Name,
    /// Write STEM.key and STEM.cert
    #[arg(long, short, value_name = "STEM")]
    out: PathBuf,
    /// ed25519, ecdsa-p256, ml-dsa-b-44|65|87, ml-dsa-44|65|87, slh-dsa-b-128s|128f or the hybrid ml-dsa-44|65-ed25519; for a recipient, ml-kem-768, the hybrid x-wing or the experimental ml-kem-b-768 [default: the issuer's, or else ml-dsa-b-44]
    #[arg(long)]
    alg: Option<Algorithm>,
    /// Make the key from this seed, to restore it or for tests
    #[arg(long, value_name = "HEX")]
    seed: Option<String>,
    #[command(flatten)]
    certification: Certification,
    /// Protect the key with a passphrase; --passphrase-file implies it
    #[arg(long)]
    encrypt: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(super) fn run(mut args: Args, output: &Output) -> Result {
    let files = KeyFiles::vacant(&args.out)?;
    let issuance = args.certification.load(output)?;
    let algorithm = args.alg.unwrap_or(issuance.algorithm());
    let key = match args.seed.take().map(Zeroizing::new) {
        // The same seed gives another key under another algorithm.
        Some(_) if args.alg.is_none() && algorithm != Algorithm::default() => {
            return Err(Failure::usage(format_args!(
                "the seed could be that of a key of {algorithm}, like the issuer's, or of {}; give --alg",
                Algorithm::default()
            )));
        }
        Some(seed) => restore(algorithm, &seed)?,
        None => PrivateKey::generate(algorithm)?,
    };
    let chain = issuance.certify(&key, &args.identity)?;
    let passphrase = files.choose_passphrase(&args.passphrase, args.encrypt)?;
    files.write(&key, passphrase.as_ref(), &chain)?;

    if algorithm == Algorithm::MlKemB768 {
        output.warn(
            "ml-kem-b-768 is experimental and has had no analysis; ml-kem-768 is the standard",
        );
    }
    files.report(&chain[0], output)
}

fn restore(algorithm: Algorithm, seed: &str) -> Result<PrivateKey> {
    let seed = hex::decode(seed.trim().trim_start_matches("0x")).map_err(|_| {
        Failure::usage("the seed is not hexadecimal; give two digits for each byte")
    })?;
    Ok(PrivateKey::from_seed(algorithm, &Zeroizing::new(seed))?)
}
