//! `sign`, and the signing options that it shares with `put`.

use std::path::{Path, PathBuf};

use ndnseal_packet::Name;
use ndnseal_security::{Proof, Scheme, Signer, Timestamp, Trust};
use ndnseal_transfer::{KeyFiles, Memory, Publication, PublishOptions, Seal};
use serde_json::json;

use super::statements;
use crate::failure::{Failure, Result};
use crate::keys::{self, Passphrase};
use crate::output::{self, Output};
use crate::values;

#[derive(Debug, clap::Args)]
#[command(mut_arg("key", |key| key.required(true)), mut_arg("name", |name| name.required(true)))]
pub(crate) struct Args {
    /// The file or directory
    path: PathBuf,
    /// Where to write the seal [default: PATH.seal]
    #[arg(long, value_name = "FILE")]
    seal: Option<PathBuf>,
    #[command(flatten)]
    signing: Signing,
}

/// The options that `sign` and `put` share.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Signing")]
pub(super) struct Signing {
    /// The name to publish under, which must start with the key's identity
    #[arg(long, requires = "key")]
    name: Option<Name>,
    /// The key to sign with
    #[arg(long, value_name = "STEM.key", requires = "name")]
    key: Option<PathBuf>,
    /// The key's certificate [default: STEM.cert]
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// blake3-merkle, sha256-merkle or per-segment [default: blake3-merkle]
    #[arg(long, requires = "key")]
    scheme: Option<Scheme>,
    /// Bytes of content in a segment: 1KiB, 2KiB, 4KiB or 8KiB, or under other schemes than blake3-merkle any size from 256 [default: 8KiB, or less if a packet would not fit]
    #[arg(long, value_name = "SIZE", value_parser = values::memory_size, requires = "key")]
    segment_size: Option<usize>,
    /// The version [default: milliseconds since 1970]
    #[arg(long, value_name = "NUMBER", requires = "key")]
    version: Option<u64>,
    /// A note on this version, which is signed and never encrypted; `ls --versions` shows it
    #[arg(long, short, value_name = "TEXT", requires = "key")]
    message: Option<String>,
    /// How much of the hash tree each segment carries as its proof [default: cap]
    #[arg(long, ignore_case = true, requires = "key")]
    proof: Option<ProofArg>,
    /// Have consumers refuse the publication after a time (2027-06-30T12:00Z) or a duration (30d)
    #[arg(long, value_name = "WHEN", value_parser = expiry, requires = "key")]
    expires: Option<Timestamp>,
    /// Mark segments as fresh for this long, so that caches answer programs that set MustBeFresh [default: none]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, requires = "key")]
    freshness_period: Option<std::time::Duration>,
    /// Encrypt to this recipient, and publish PATH.enc; repeatable
    #[arg(long, value_name = "FILE.cert", requires = "key")]
    to: Vec<PathBuf>,
    /// Publish in the clear although the last version was encrypted
    #[arg(long, conflicts_with = "to")]
    allow_unencrypted: bool,
    /// Also accept recipients, and a stream's earlier checkpoints, under this certificate; repeatable
    #[arg(long, value_name = "STEM.cert", requires = "key")]
    trust: Vec<PathBuf>,
    /// Refuse a signer or recipient that is on this list from `cert revoke`; repeatable
    #[arg(long, value_name = "FILE", requires = "key")]
    revoked: Vec<PathBuf>,
    /// Leave out of a directory what matches this glob, such as .git or '*.tmp'; repeatable
    #[arg(long, value_name = "GLOB", requires = "key")]
    exclude: Vec<String>,
    /// Publish matching paths even if they hold a private key, have a name like .env, or were excluded last time; repeatable
    #[arg(long, value_name = "GLOB")]
    allow_private: Vec<String>,
    /// In a directory, sign what links point to, wherever that is, in place of the links
    #[arg(long)]
    dereference: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum ProofArg {
    /// To a layer of the tree that comes with the manifest
    Cap,
    /// To the root
    Full,
}

impl From<ProofArg> for Proof {
    fn from(proof: ProofArg) -> Self {
        match proof {
            ProofArg::Cap => Self::Cap,
            ProofArg::Full => Self::Full,
        }
    }
}

impl Signing {
    /// The options that also count when nothing is signed.
    pub(super) fn allowances(&self) -> PublishOptions {
        let mut options = PublishOptions::default();
        options.allow_unencrypted = self.allow_unencrypted;
        options.allow_private = self.allow_private.clone();
        options
    }

    /// The name, key and options to sign with, if a key was given.
    pub(super) fn load(
        self,
        seal: Option<PathBuf>,
        output: &Output,
    ) -> Result<Option<(Name, Signer, PublishOptions)>> {
        let mut options = self.allowances();
        let (Some(name), Some(key)) = (self.name, &self.key) else { return Ok(None) };
        options.sign.scheme = self.scheme.unwrap_or_default();
        options.sign.segment_size = self.segment_size;
        options.sign.proof = self.proof.map(Proof::from).unwrap_or_default();
        options.sign.expires = self.expires;
        options.sign.message = self.message;
        options.sign.freshness_period = self.freshness_period;
        for chain in keys::chains(&self.to)? {
            options.encrypt_to(chain);
        }
        options.trust = trust(&self.trust, &self.revoked)?;
        options.version = self.version;
        options.seal = seal;
        options.exclude = self.exclude;
        options.dereference = self.dereference;
        options.key_file = Some(key_file(key));
        let signer = keys::signer(key, ("--cert", self.cert.as_deref()), &self.passphrase, output)?;
        Ok(Some((name, signer, options)))
    }
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    if args.path.as_os_str() == "-" {
        return Err(Failure::usage(
            "standard input leaves no file to seal; publish it with `put -`",
        ));
    }
    let (name, signer, options) =
        args.signing.load(args.seal, output)?.expect("the key is required");
    let bar = output.bar("signing", &options.progress);
    let publication = Publication::sign(&args.path, &name, &signer, &options)?;
    drop(bar);

    let manifest = publication.seal().manifest();
    let seal = output::path(&options.seal.map_or_else(|| Seal::path_for(publication.path()), Ok)?);
    let path = output::path(publication.path());
    output.summary(
        &output::describe(&manifest, &json!({"path": path, "seal": seal})),
        format_args!(
            "signed {path} as {}\nroot {}\nseal {seal}",
            output::outline(&manifest),
            hex::encode(manifest.root())
        ),
    )
}

/// The `anchors`, which may be none, with the lists in the files `revoked`.
pub(super) fn trust(anchors: &[PathBuf], revoked: &[PathBuf]) -> Result<Trust> {
    let mut trust = keys::trust(anchors)?;
    for path in revoked {
        trust = Memory::of_user().with_given(&trust, statements::read(path)?);
    }
    Ok(trust)
}

/// The key may be given by its stem.
pub(super) fn key_file(key: &Path) -> PathBuf {
    if key.is_file() { key.into() } else { KeyFiles::at(key).key }
}

pub(super) fn expiry(text: &str) -> std::result::Result<Timestamp, String> {
    text.parse().or_else(|error: ndnseal_security::Error| {
        values::duration(text)
            .map(|duration| keys::now().plus(duration))
            .map_err(|_| format!("{error}, or a duration such as 30d"))
    })
}
