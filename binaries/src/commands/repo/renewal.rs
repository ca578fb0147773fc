//! `repo resign`, and `repo add` of a certificate: keeping stored versions valid as keys change.

use std::path::{Path, PathBuf};

use ndnseal_packet::Name;
use ndnseal_security::Certificate;
use ndnseal_transfer::{Allowances, Repository, ResignOptions, ResignedVersions, Seal};
use serde_json::{Value, json};

use super::Place;
use crate::commands::sign;
use crate::failure::{Failure, Result};
use crate::keys::{self, Passphrase, SigningKey};
use crate::output::{self, Output};

/// Far above a chain of the largest certificates.
const MAX_CERTIFICATE_FILE_LEN: u64 = 1 << 20;

#[derive(Debug, clap::Args)]
#[command(mut_arg("key", |key| key.help("The new key")))]
pub(crate) struct ResignArgs {
    /// All versions of the names that start with this, or NAME/v=NUMBER for one
    name: Name,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    key: SigningKey,
    /// Only the versions that this certificate's key has signed [default: all]
    #[arg(long, value_name = "STEM.cert")]
    from: Option<PathBuf>,
    /// The certificate under which the old signatures verify; repeatable [default: the new key's own chain]
    #[arg(long, value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
    /// Sign even if the new key is not under --trust; consumers then need the new anchor
    #[arg(long, requires = "trust")]
    allow_new_anchor: bool,
    /// Also sign the versions of a revoked key, although a thief may have made them
    #[arg(long)]
    allow_revoked: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(super) fn resign(args: &ResignArgs, output: &Output) -> Result {
    let mut allowances = Allowances::default();
    allowances.new_anchor = args.allow_new_anchor;
    let repository = args.place.open()?.allowing(allowances);
    let signer = args.key.load(&args.passphrase, output)?;
    let mut options = ResignOptions::default();
    options.trust = sign::trust(&args.trust, &[])?;
    options.from = keys::certificates(args.from.as_slice())?.into_iter().next();
    options.allow_revoked = args.allow_revoked;

    let ResignedVersions { manifests, refused, .. } =
        repository.resign(&args.name, &signer, &options)?;
    for manifest in &manifests {
        output.say(format_args!("signed {}", output::outline(manifest)))?;
    }
    let names: Value = manifests.iter().map(|it| it.name().to_string()).collect();
    let reasons = refused.iter();
    let reasons =
        reasons.map(|(name, it)| json!({"name": name.to_string(), "error": it.to_string()}));
    let details = json!({"resigned": names, "refused": reasons.collect::<Value>()});
    let count = output::count(refused.len() as u64, "version");
    let mut refused = refused.into_iter();
    let Some((_, first)) = refused.next() else {
        let count = output::count(manifests.len() as u64, "version");
        return output.summary(&details, format_args!("{count} signed again"));
    };
    refused.for_each(|(name, cause)| output.warn(format_args!("left {name}: {cause}")));
    let mut failure = Failure::from(first);
    failure.message = format!("left {count} unchanged, the first because {}", failure.message);
    failure.details = details;
    Err(failure)
}

/// The chain at `path`, if that is a certificate's file and not content with a seal.
pub(super) fn renewal_at(path: &Path) -> Option<Vec<Certificate>> {
    let is_small =
        path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_CERTIFICATE_FILE_LEN);
    if !is_small || Seal::path_for(path).ok()?.exists() {
        return None;
    }
    Certificate::read_chain(&std::fs::read(path).ok()?).ok()
}

pub(super) fn renew(repository: &Repository, chain: &[Certificate], output: &Output) -> Result {
    let is_new = repository.renew(chain)?;
    let (name, end) = (chain[0].name(), chain[0].not_after());
    let verb = if is_new { "added" } else { "already had" };
    output.summary(
        &json!({"certificate": name.to_string(), "not_after": end.to_string(), "added": is_new}),
        format_args!("{verb} the certificate {name}, valid until {end}"),
    )
}
