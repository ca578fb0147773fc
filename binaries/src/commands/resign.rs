//! `resign`: a new signature over the tree in a seal.

use std::path::PathBuf;

use ndnseal_packet::Name;
use ndnseal_security::{Proof, Timestamp};
use ndnseal_transfer::{PublishOptions, Resigned, Seal};
use serde_json::json;

use super::sign::{self, ProofArg};
use crate::failure::Result;
use crate::keys::{Passphrase, SigningKey};
use crate::output::{self, Output};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The file or directory, which has a seal
    path: PathBuf,
    #[command(flatten)]
    key: SigningKey,
    /// The name to publish under [default: the seal's]
    #[arg(long)]
    name: Option<Name>,
    /// The version [default: milliseconds since 1970]
    #[arg(long, value_name = "NUMBER")]
    version: Option<u64>,
    /// Have consumers refuse the publication after a time or a duration [default: the seal's expiry]
    #[arg(long, value_name = "WHEN", value_parser = sign::expiry)]
    expires: Option<Timestamp>,
    /// Drop the seal's expiry
    #[arg(long, conflicts_with = "expires")]
    no_expiry: bool,
    /// How much of the hash tree each segment carries as its proof [default: as in the seal]
    #[arg(long, ignore_case = true)]
    proof: Option<ProofArg>,
    /// The seal, which is replaced [default: PATH.seal]
    #[arg(long, value_name = "FILE")]
    seal: Option<PathBuf>,
    /// Require the old seal to be signed under this certificate; repeatable [default: accept any seal, but hash the content again if it is not from the key's own chain]
    #[arg(long, value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
    /// Do not sign with, or trust the seals of, the keys on this list from `cert revoke`; repeatable
    #[arg(long, value_name = "FILE")]
    revoked: Vec<PathBuf>,
    /// Compare all the content with the seal even if the seal is trusted
    #[arg(long)]
    rehash: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    let seal_path = args.seal.clone().map_or_else(|| Seal::path_for(&args.path), Ok)?;
    let old = Seal::open(&seal_path)?;
    let was = old.manifest();
    let signer = args.key.load(&args.passphrase, output)?;
    let mut options = PublishOptions::default();
    options.version = args.version;
    options.seal = Some(seal_path.clone());
    options.key_file = Some(sign::key_file(&args.key.key));
    options.sign.proof = args.proof.map_or_else(|| old.proof(), Proof::from);
    options.sign.expires = args.expires.or(was.expires()).filter(|_| !args.no_expiry);
    options.sign.freshness_period = was.freshness_period();
    options.trust = sign::trust(&args.trust, &args.revoked)?;
    options.rehash = args.rehash;

    let name = args.name.unwrap_or_else(|| was.name().prefix().clone());
    let bar = output.bar("signing", &options.progress);
    let Resigned { seal, was_trusted, is_compared, .. } =
        old.resign(&args.path, &name, &signer, &options)?;
    drop(bar);

    let manifest = seal.manifest();
    let path = output::path(&args.path);
    let signature = if was_trusted { "is trusted" } else { "is not trusted" };
    let content =
        if is_compared { "all the content matches it" } else { "the content was only sampled" };
    let more = json!({
        "path": path,
        "seal": output::path(&seal_path),
        "previous": was.name().to_string(),
        "previous_trusted": was_trusted,
        "content_compared": is_compared,
    });
    output.summary(
        &output::describe(&manifest, &more),
        format_args!(
            "signed {path} as {}\nroot {}\nseal {}\nthe seal of {} {signature}, and {content}",
            output::outline(&manifest),
            hex::encode(manifest.root()),
            output::path(&seal_path),
            was.name(),
        ),
    )
}
