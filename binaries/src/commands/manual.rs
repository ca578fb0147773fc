//! Shell completions and man pages, generated from the definition of the command line.

use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use crate::failure::{Failure, Result};
use crate::output::{self, Output};

#[derive(Debug, clap::Args)]
pub(crate) struct CompletionsArgs {
    /// The shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ManArgs {
    /// The folder to write them to, such as ~/.local/share/man/man1
    folder: PathBuf,
}

pub(crate) fn completions(args: CompletionsArgs) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::command(), "ndnseal", &mut script);
    std::io::stdout().write_all(&script).map_err(output::closed)
}

pub(crate) fn man(args: ManArgs, output: &Output) -> Result {
    let written = std::fs::create_dir_all(&args.folder)
        .and_then(|()| clap_mangen::generate_to(crate::command(), &args.folder));
    written.map_err(|error| Failure::io("write in", &args.folder, error))?;
    let folder = output::path(&args.folder);
    output.summary(&json!({"folder": folder}), format_args!("wrote the man pages to {folder}"))
}
