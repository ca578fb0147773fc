//! `cert export`.

use std::io::Write;
use std::path::PathBuf;

use ndnseal_transfer::AtomicFile;
use serde_json::json;

use crate::commands::inspect::describe_certificate;
use crate::failure::Result;
use crate::output::{self, Output};
use crate::{input, keys};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The certificate, or - for standard input
    #[arg(value_name = "STEM.cert")]
    certificate: PathBuf,
    /// Where to write it, or - for standard output; never overwrites
    #[arg(long, short, value_name = "FILE", default_value = "-")]
    out: PathBuf,
}

pub(super) fn run(args: Args, output: &mut Output) -> Result {
    let to_stdout = input::is_dash(&args.out);
    if to_stdout {
        output.give_stdout_to_content();
    }
    let certificate = keys::chain(&args.certificate)?.remove(0);
    let text = certificate.to_base64();
    if to_stdout {
        std::io::stdout().write_all(text.as_bytes()).map_err(output::closed)?;
    } else {
        AtomicFile::holding(&args.out, 0o666, text.as_bytes())?.keep_new()?;
    }
    let path = output::path(&args.out);
    output.summary(
        &output::joined(describe_certificate(&certificate), &json!({"certificate": path})),
        format_args!("wrote {path}: {}", certificate.name()),
    )
}
