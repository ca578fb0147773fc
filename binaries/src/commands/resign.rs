//! `resign`: a new signature over the tree in a seal.

use std::path::{Path, PathBuf};

use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Manifest, Proof, Scheme, Signer, Timestamp, Trust};
use ndnseal_transfer::{Error, PublishOptions, Seal};
use serde_json::json;

use super::sign::{self, ProofArg};
use crate::failure::Result;
use crate::keys::{self, Passphrase};
use crate::output::{self, Output};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The file or directory, which has a seal
    path: PathBuf,
    /// The key to sign with
    #[arg(long, value_name = "STEM.key")]
    key: PathBuf,
    /// The key's certificate [default: STEM.cert]
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,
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
    /// How far proofs reach [default: as in the seal]
    #[arg(long, ignore_case = true)]
    proof: Option<ProofArg>,
    /// The seal, which is replaced [default: PATH.seal]
    #[arg(long, value_name = "FILE")]
    seal: Option<PathBuf>,
    /// Refuse a seal that was not signed under this certificate; repeatable [default: only warn, if it was not under the key's own]
    #[arg(long, value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
    /// Also read all the content, and compare it with the seal
    #[arg(long)]
    rehash: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    let seal_path = args.seal.clone().map_or_else(|| Seal::path_for(&args.path), Ok)?;
    let old = Seal::open(&seal_path)?;
    let was = old.manifest();
    let signer = keys::signer(&args.key, args.cert.as_deref(), &args.passphrase, output)?;
    let mut options = PublishOptions::default();
    options.version = args.version;
    options.seal = Some(seal_path.clone());
    options.key_file = Some(sign::key_file(&args.key));
    options.sign.proof = args.proof.map_or_else(|| proof_of(&was), Proof::from);
    options.sign.expires = args.expires.or(was.expires()).filter(|_| !args.no_expiry);

    // Expiry is a reason to sign again, so the old signature is judged as of its last valid moment.
    let ends = old.chain().into_iter().map(|it| it.not_after()).chain(was.expires());
    let at = ends.fold(keys::now(), Timestamp::min);
    let is_trusted = is_trusted(&old, &args.trust, &signer, at)?;
    // At the least, it must be signed by the key that it names.
    let itself = Trust::new(old.chain().into_iter().take(1));
    let bar = output.bar("signing", &options.progress);
    if args.rehash {
        old.verify(&args.path, &itself, at, &options.progress)?;
    } else if !is_trusted {
        old.verify_manifest(&itself, at)?;
    }
    let is_compared = args.rehash || was.segmentation().scheme() == Scheme::PerSegment;
    let is_suspect = !is_compared && is_newer(&args.path, &seal_path);
    let name = args.name.unwrap_or_else(|| was.name().prefix().clone());
    let manifest = old.resign(&args.path, &name, &signer, &options)?.manifest();
    drop(bar);

    let path = output::path(&args.path);
    if !is_trusted && !is_compared {
        output.warn(format_args!(
            "nothing vouches for {}, which signed the old seal, so its hashes were taken on trust; give its certificate with --trust, or compare them with --rehash",
            was.key_locator()
        ));
    }
    if is_suspect {
        output.warn(format_args!("{path} was written after its seal; check it with `verify`"));
    }
    let signature = if is_trusted { "is trusted" } else { "is by a key that nothing vouches for" };
    let content =
        if is_compared { "all the content matches it" } else { "the content was only sampled" };
    let more = json!({
        "path": path,
        "seal": output::path(&seal_path),
        "previous": was.name().to_string(),
        "previous_trusted": is_trusted,
        "content_compared": is_compared,
    });
    output.summary(
        &output::describe(&manifest, &more),
        format_args!(
            "signed {path} as {}\nroot {}\nseal {}\nthe seal of {} was trusted only as far as it was verified: it is whole, its signature {signature}, and {content}",
            output::outline(&manifest),
            hex::encode(manifest.root()),
            output::path(&seal_path),
            was.name(),
        ),
    )
}

/// Whether `seal` was signed under one of `anchors`, which it must be, or else under `signer`'s own.
fn is_trusted(seal: &Seal, anchors: &[PathBuf], signer: &Signer, at: Timestamp) -> Result<bool> {
    let verify = |trust: &Trust| -> std::result::Result<_, Error> {
        // Revocation is a reason to sign again too, so no list is asked for.
        let trust = &trust.deferring_lists();
        seal.verify_manifest(trust, keys::now()).or_else(|_| seal.verify_manifest(trust, at))
    };
    if !anchors.is_empty() {
        verify(&keys::trust(anchors)?)?;
        return Ok(true);
    }
    let mut own: Vec<Certificate> = signer.chain().into();
    // The certificates that these were renewed from.
    let is_ours =
        |old: &Certificate| signer.chain().iter().any(|it| it.public_key() == old.public_key());
    own.extend(seal.chain().into_iter().filter(is_ours));
    Ok(verify(&Trust::new(own)).is_ok())
}

/// A small tree has the same proofs either way, and then the default is as good.
fn proof_of(manifest: &Manifest) -> Proof {
    let height = manifest.segmentation().segments().next_power_of_two().ilog2() as usize;
    if height > 0 && manifest.proof_len(0) == height { Proof::Full } else { Proof::Cap }
}

fn is_newer(path: &Path, than: &Path) -> bool {
    let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    modified(path) > modified(than)
}
