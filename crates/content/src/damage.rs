//! How a copy differs from what was signed.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

/// The differences of one kind that a message has room for.
const SHOWN: usize = 5;

/// How a copy differs from what was signed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// A file's size and the signed size, if they differ.
    pub size: Option<(u64, u64)>,
    /// The bytes of a file that are wrong, missing or extra, rounded out to segments.
    pub ranges: Vec<Range<u64>>,
    /// Paths of a directory whose content, kind or executable bit differs.
    pub changed: Vec<PathBuf>,
    /// Those of the changed paths that differ in the executable bit alone.
    pub executable: Vec<PathBuf>,
    /// Paths that are listed and not there.
    pub missing: Vec<PathBuf>,
    /// Paths that are there and not listed.
    pub extra: Vec<PathBuf>,
}

impl Damage {
    /// What would make the copy match.
    pub(crate) fn advice(&self) -> &'static str {
        let are_files_right =
            self.size.is_none() && self.ranges.is_empty() && self.changed.is_empty();
        match (are_files_right, self.missing.is_empty(), self.extra.is_empty()) {
            (true, true, false) => "move the extra paths away",
            (true, false, true) => {
                "fetch what is missing, or give the --only or --exclude that it was fetched with"
            }
            _ => "fetch it again, or check that the seal is its own",
        }
    }

    #[doc(hidden)]
    pub fn add_range(&mut self, bytes: Range<u64>) {
        match self.ranges.last_mut() {
            Some(last) if last.end >= bytes.start => last.end = last.end.max(bytes.end),
            _ => self.ranges.push(bytes),
        }
    }
}

impl fmt::Display for Damage {
    /// One line, with the first few of each kind.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let executable: HashSet<_> = self.executable.iter().collect();
        let changed: Vec<_> = self.changed.iter().filter(|it| !executable.contains(it)).collect();
        let range = |range: &Range<u64>| format!("{}-{}", range.start, range.end.saturating_sub(1));
        let path = |path: &PathBuf| format!("{path:?}");
        let parts = [
            self.size.map(|(found, signed)| format!("it has {found} bytes, not {signed}")),
            some("damaged bytes", &self.ranges, range),
            some("changed", &changed, |it| path(it)),
            some("only the executable bit differs on", &self.executable, path),
            some("missing", &self.missing, path),
            some("extra", &self.extra, path),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}

/// `label` and the first few of `items`, if there are any.
fn some<T>(label: &str, items: &[T], show: impl Fn(&T) -> String) -> Option<String> {
    let shown = items.iter().take(SHOWN).map(show).collect::<Vec<_>>().join(", ");
    match items.len() {
        0 => None,
        1..=SHOWN => Some(format!("{label} {shown}")),
        count => Some(format!("{label} {shown} and {} more", count - SHOWN)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fetching_again_is_advised_only_where_that_helps() {
        let paths = vec![PathBuf::from("a")];
        let extra = Damage { extra: paths.clone(), ..Damage::default() };
        assert!(extra.advice().contains("move"));
        assert!(Damage { missing: paths.clone(), ..Damage::default() }.advice().contains("--only"));
        assert!(Damage { changed: paths, ..extra }.advice().contains("again"));
    }
}
