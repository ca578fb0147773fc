//! The command line, shared by the three programs. This library is not an API: see `ndnseal-transfer`.

#![forbid(unsafe_code)]

mod commands;
mod config_file;
mod failure;
mod input;
mod keys;
mod logger;
mod monitoring;
mod output;
mod passphrase;
mod runtime;
mod unix;
mod values;

use std::any::TypeId;
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use ndnseal_transfer::{Name, parse_name};

use crate::commands::Command;
use crate::output::Output;

/// Publish large files over Named Data Networking under one signature, and fetch them verified.
#[derive(Debug, Parser)]
#[command(name = "ndnseal", after_help = AFTER_HELP)]
struct Cli {
    /// Print the result, or the error, as one JSON object
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// Show no progress bar and no summary
    #[arg(long, short, global = true, help_heading = "Output")]
    quiet: bool,
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "A key, certificate or passphrase file may be a pipe, or - for standard input.\n\nExit status: 0 done; 1 a local failure; 2 usage; 3 verification or trust failed; 4 the network did not deliver.";

/// Runs the program, or only the command `only`.
#[doc(hidden)]
pub fn main(only: Option<&str>) -> ExitCode {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    // Alone, `--version` asks for the program's; `put` also has an option of that name.
    let asks_version = matches!(&arguments[..], [_, flag] if flag == "--version" || flag == "-V");
    if let Some(command) = only.filter(|_| !asks_version) {
        arguments.splice(..arguments.len().min(1), ["ndnseal".into(), command.into()]);
    }
    if let Err(failure) = config_file::expand(command, &mut arguments) {
        Output::new(arguments.iter().any(|argument| argument == "--json"), false).failure(&failure);
        return failure.status().into();
    }
    let arguments = match command().try_get_matches_from(&arguments) {
        Ok(matches) => matches,
        Err(error) => return refuse(&error, &arguments),
    };
    let cli = Cli::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit());
    let mut output = Output::new(cli.json, cli.quiet);
    unix::raise_descriptor_limit();
    // The forwarder keeps a log of its own, with times and levels.
    if !matches!(cli.command, Command::Forward(_)) {
        logger::print_warnings();
    }
    input::reserve_stdin_for_content(&arguments);
    match cli.command.run(&mut output) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            output.failure(&failure);
            failure.status().into()
        }
    }
}

/// Prints `error`, which may quote `arguments`, without the credentials and the query of any URL.
fn refuse(error: &clap::Error, arguments: &[OsString]) -> ExitCode {
    let quoted = error.render().to_string();
    let mut message = quoted.clone();
    for argument in arguments {
        let argument = argument.to_string_lossy();
        let Some((_, rest)) = argument.split_once("://") else { continue };
        if rest.contains(['@', '?']) {
            message =
                message.replace(rest, "…").replace(format!("{rest:?}").trim_matches('"'), "…");
        }
    }
    if message == quoted {
        error.exit();
    }
    let _ = std::io::stderr().write_all(message.as_bytes());
    failure::Failure::usage(message).status().into()
}

/// Makes every argument that is a name read `ndn://` URLs as Python does.
fn with_name_parser(command: clap::Command) -> clap::Command {
    let with_parser = |argument: clap::Arg| {
        let is_name = argument.get_value_parser().type_id() == TypeId::of::<Name>();
        if is_name { argument.value_parser(parse_name) } else { argument }
    };
    command.mut_args(with_parser).mut_subcommands(with_name_parser)
}

fn command() -> clap::Command {
    with_name_parser(Cli::command()).version(format!(
        "{} (post-quantum back end: {})",
        env!("CARGO_PKG_VERSION"),
        ndnseal_pq::backend()
    ))
}
