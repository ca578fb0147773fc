//! `repo attest`: signing which versions are current.

use std::path::PathBuf;
use std::time::Duration;

use ndnseal_security::{Fault, Trust};
use ndnseal_transfer::{Allowances, Attested};

use super::repo::Place;
use super::statements;
use crate::failure::{Failure, Result};
use crate::keys::{self, Passphrase, SigningKey};
use crate::output::{self, Output};
use crate::values;

#[derive(Debug, clap::Args)]
#[command(mut_arg("key", |key| key.help("The key of the identity to attest, or one certified for IDENTITY/32=current")))]
pub(crate) struct Args {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    key: SigningKey,
    /// How long the statement is valid; a consumer's --max-age may require a newer one
    #[arg(long, value_name = "DURATION", value_parser = values::duration, default_value = "7d")]
    valid_for: Duration,
    /// Also attest versions that were signed under this certificate; repeatable [default: only the key's own chain]
    #[arg(long, value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
    /// Also write the statement to this file, for `put` or `verify --statement`
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Store the statement even if its anchor differs from the last one's; consumers then need the new anchor
    #[arg(long)]
    allow_new_anchor: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    let mut allowances = Allowances::default();
    allowances.new_anchor = args.allow_new_anchor;
    let repository = args.place.open()?.allowing(allowances);
    let signer = args.key.load(&args.passphrase, output)?;
    let mut anchors = keys::certificates(&args.trust)?;
    anchors.extend(signer.chain().last().cloned());
    let file = args.out.as_deref().map(statements::start_file).transpose()?;

    let Attested { attestation, omitted, .. } =
        repository.attest(&signer, &Trust::new(anchors), args.valid_for)?;
    if let Some(mut file) = file {
        file.write(&attestation.to_file())?;
        file.replace()?;
    }
    let count = attestation.versions().count() as u64;
    if let Some((name, cause)) = omitted.first() {
        let left = output::count(omitted.len() as u64, "name");
        let mut failure = Failure::new(
            Fault::Verification,
            format_args!(
                "{} is stored without {left} whose highest version must be mended, removed or given --trust, the first being {name}: {cause}",
                attestation.name()
            ),
        );
        failure.details = statements::describe_attestation(&attestation);
        return Err(failure);
    }
    if count == 0 {
        output.warn(format_args!(
            "the repository has nothing to attest under {}; check the key",
            attestation.identity()
        ));
    }
    output.summary(
        &statements::describe_attestation(&attestation),
        format_args!(
            "attested {} as {}, valid until {}",
            output::count(count, "name"),
            attestation.name(),
            attestation.expires()
        ),
    )
}
