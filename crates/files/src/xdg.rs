//! Where the XDG Base Directory Specification puts a user's files.

use std::path::PathBuf;

/// Our folder in the one that `variable` names, or else in `default` under the home folder.
pub fn folder(variable: &str, default: &str) -> Option<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let base = absolute(variable).or_else(|| Some(absolute("HOME")?.join(default)))?;
    Some(base.join("ndnseal"))
}
