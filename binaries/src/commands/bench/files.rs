//! Where `--csv` and `--svg` write. Both are checked before anything is measured.

use std::io::{self, Write};
use std::path::Path;

use ndnseal_security::Fault;
use ndnseal_transfer::AtomicFile;

use crate::failure::{Failure, Result};
use crate::output::{self, Output};

pub(super) enum OutputFile {
    Stdout,
    New(AtomicFile),
    Replacing(AtomicFile),
}

impl OutputFile {
    pub(super) fn open(path: &Path, force: bool, output: &mut Output) -> Result<Self> {
        if path == Path::new("-") {
            output.give_stdout_to_content();
            return Ok(Self::Stdout);
        }
        let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if is_folder || path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(Failure::usage(format_args!(
                "{path:?} is not a regular file; name one, or - for standard output"
            )));
        }
        if path.exists() && !force {
            return Err(Failure::new(
                Fault::Local,
                format_args!("{path:?} already exists; choose another, or replace it with --force"),
            ));
        }
        let file = AtomicFile::create(path, 0o666)?;
        Ok(if force { Self::Replacing(file) } else { Self::New(file) })
    }

    pub(super) fn write(self, text: &str) -> Result {
        match self {
            Self::Stdout => io::stdout().write_all(text.as_bytes()).map_err(output::closed),
            Self::New(mut file) => {
                file.write(text.as_bytes())?;
                Ok(file.keep_new()?)
            }
            Self::Replacing(mut file) => {
                file.write(text.as_bytes())?;
                Ok(file.replace()?)
            }
        }
    }
}

/// Whether two paths lead to one place, which need not exist yet.
pub(super) fn is_same(first: &Path, second: &Path) -> bool {
    let resolve = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        let unborn = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        path.canonicalize().ok().or_else(unborn)
    };
    first == second || resolve(first).is_some_and(|first| Some(first) == resolve(second))
}
