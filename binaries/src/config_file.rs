//! `forward --config`: a TOML file whose keys are the command's long options.
//!
//! The file is turned into arguments, so each setting has one name, one parser and one help text.

use std::any::TypeId;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command};
use toml::{Table, Value};

use crate::failure::{Failure, Result};
use crate::input::{self, Input};
use crate::passphrase;

const COMMAND: &str = "forward";

/// A value, or what is wrong with a setting.
type Checked<T> = std::result::Result<T, String>;

/// Adds the settings of the file that `arguments` name, if they name one.
///
/// An option that takes one value keeps the one on the command line. Repeatable ones add up.
pub(crate) fn expand(program: impl FnOnce() -> Command, arguments: &mut Vec<OsString>) -> Result {
    if !arguments.iter().any(|argument| argument.as_encoded_bytes().starts_with(b"--config")) {
        return Ok(());
    }
    // The file may hold options that those on the command line require.
    let mut program = program().ignore_errors(true);
    let Ok(matches) = program.try_get_matches_from_mut(&*arguments) else { return Ok(()) };
    let Some(given) = matches.subcommand_matches(COMMAND) else { return Ok(()) };
    let Some(path) = given.get_one::<PathBuf>("config") else { return Ok(()) };
    let command = program.find_subcommand(COMMAND).expect("it has just matched");

    for (key, value) in read(path)? {
        let refuse = |problem: String| {
            Failure::usage(format_args!("{key:?} in {}: {problem}", input::label(path)))
        };
        let option = command.get_arguments().find(|option| {
            option.get_long() == Some(&key.replace('_', "-"))
                && !["config", "help"].contains(&&*key)
        });
        let option = option.ok_or_else(|| {
            refuse(
                "there is no such setting; the keys are the options in `ndnseal forward --help`"
                    .into(),
            )
        })?;
        let settings = to_arguments(option, &value, path).map_err(refuse)?;
        let is_given =
            given.value_source(option.get_id().as_str()) == Some(ValueSource::CommandLine);
        if !is_given || is_repeatable(option) {
            arguments.extend(settings);
        }
    }
    Ok(())
}

fn read(path: &Path) -> Result<Table> {
    let bytes = passphrase::decode(&Input::open(path, "the settings")?.read_small()?);
    let label = input::label(path);
    let text = str::from_utf8(&bytes)
        .map_err(|_| Failure::usage(format_args!("{label} is not UTF-8 text; save it as that")))?;
    text.parse().map_err(|error: toml::de::Error| {
        let before = &bytes[..error.span().map_or(0, |span| span.start.min(bytes.len()))];
        let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
        Failure::usage(format_args!(
            "line {line} of {label} is not TOML ({}); write settings such as cache-size = \"1GiB\"",
            error.message().escape_debug()
        ))
    })
}

fn to_arguments(option: &Arg, value: &Value, file: &Path) -> Checked<Vec<OsString>> {
    let flag = format!("--{}", option.get_long().unwrap_or_default());
    if !option.get_action().takes_values() {
        let is_on = value.as_bool().ok_or("write true or false")?;
        return Ok(Vec::from_iter(is_on.then(|| flag.into())));
    }
    let values = match value {
        Value::Array(values) if is_repeatable(option) => &values[..],
        single => std::slice::from_ref(single),
    };
    let to_argument = |value| {
        let mut argument = OsString::from(format!("{flag}="));
        argument.push(to_text(option, value, file)?);
        Ok(argument)
    };
    values.iter().map(to_argument).collect()
}

/// One value as it would be typed, once the option's own parser has accepted it.
fn to_text(option: &Arg, value: &Value, file: &Path) -> Checked<OsString> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        _ => return Err("write one string or number, as on the command line".into()),
    };
    let parser = option.get_value_parser();
    let trial = Command::new("").arg(Arg::new("value").value_parser(parser.clone()));
    trial.try_get_matches_from(["", "--", &text]).map_err(|error| {
        let cause = error.source().map_or_else(|| error.kind().to_string(), ToString::to_string);
        format!("{text:?} will not do: {cause}")
    })?;
    // A daemon's working folder is seldom the one that its files are in.
    let folder =
        file.parent().filter(|_| parser.type_id() == TypeId::of::<PathBuf>() && file.is_file());
    Ok(folder.map_or_else(|| OsString::from(&text), |folder| folder.join(&text).into()))
}

fn is_repeatable(option: &Arg) -> bool {
    matches!(option.get_action(), ArgAction::Append)
}
