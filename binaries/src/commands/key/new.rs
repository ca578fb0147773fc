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
    /// The path of both files, without .key or .cert
    #[arg(long, short, value_name = "STEM")]
    out: PathBuf,
    /// ed25519, ecdsa-p256, ml-dsa-b-44|65|87, ml-dsa-44|65|87, slh-dsa-b-128s|128f or the hybrid ml-dsa-44|65-ed25519; for a recipient, ml-kem-768, the hybrid x-wing or the experimental ml-kem-b-768
    #[arg(long, default_value_t)]
    alg: Algorithm,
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
    let key = match args.seed.take() {
        Some(seed) => restore(args.alg, &Zeroizing::new(seed))?,
        None => PrivateKey::generate(args.alg)?,
    };
    let chain = args.certification.first_chain(&key, &args.identity, output)?;
    let passphrase = files.choose_passphrase(&args.passphrase, args.encrypt)?;
    files.write(&key, passphrase.as_ref(), &chain)?;

    if args.alg == Algorithm::MlKemB768 {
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
