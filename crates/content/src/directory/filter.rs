//! Which paths of a directory are left out, refused or let through when it is signed.

use std::path::Path;
use std::sync::LazyLock;

use globset::GlobSet;
use ndnseal_format::listing::MAX_EXCLUDES;

use super::scan::compile;
use crate::{ContentError, Objection, Objections};

/// Well-known holders of secrets. `docs/security.md` lists them too.
const KNOWN_SECRETS: &[&str] = &[
    // Version control keeps deleted files, and often a token in a remote's URL.
    ".git .hg .svn .bzr .jj",
    ".env .env.* .envrc *.tfstate *.tfstate.backup .*_history",
    ".ssh .gnupg .ndn .password-store *.p12 *.pfx *.jks *.kdbx *.safebag",
    ".aws .azure .kube .docker .s3cfg .boto .vault-token **/.config/gcloud **/.config/gh",
    ".netrc .git-credentials .npmrc .pypirc .pgpass .htpasswd",
    "**/.cargo/credentials **/.cargo/credentials.toml **/huggingface/token",
];
/// By custom these hold the names of settings, and no values.
const TEMPLATES: &[&str] = &[".env.example", ".env.sample", ".env.template"];

/// The patterns that one signing of a directory goes by.
pub(crate) struct Filter {
    patterns: Vec<String>,
    excluded: GlobSet,
    allowed: GlobSet,
    /// The previous version's exclusions, each with whether it is to be signed again.
    previous_patterns: Vec<(String, bool)>,
    previous: GlobSet,
}

impl Filter {
    /// Reads the user's `exclude` and `allow` patterns for `root`. `previous` are signed exclusions.
    pub(crate) fn new(
        root: &Path,
        exclude: &[String],
        allow: &[String],
        previous: &[String],
    ) -> Result<Self, ContentError> {
        compile(exclude)?;
        let mut patterns = Vec::new();
        for pattern in exclude {
            let found = readings(root, pattern);
            // A folder that the previous version excluded from may be absent today.
            if found.is_empty() && !previous.contains(pattern) {
                let (pattern, root) = (pattern.clone(), root.into());
                return Err(ContentError::ExclusionCannotMatch { pattern, root });
            }
            patterns.extend(found);
        }
        let allow: Vec<_> = allow.iter().flat_map(|pattern| readings(root, pattern)).collect();
        Ok(Self {
            excluded: compile(&patterns)?,
            allowed: compile(&allow)?,
            previous_patterns: previous
                .iter()
                .map(|it| (it.clone(), !patterns.contains(it)))
                .collect(),
            previous: compile(previous)?,
            patterns,
        })
    }

    pub(crate) fn excludes(&self, path: &Path) -> bool {
        self.excluded.is_match(path)
    }

    /// Whether the user allowed `path`, or a folder above it, to be published though it is private.
    pub(crate) fn allows(&self, path: &Path) -> bool {
        path.ancestors().any(|it| it != Path::new("") && self.allowed.is_match(it))
    }

    /// Judges a path that is not excluded by its name. If it passes, any previous exclusion that
    /// matches it is dropped.
    pub(crate) fn judge(&mut self, path: &Path) -> Option<Objection> {
        let objection = if self.previous.is_match(path) {
            Objection::ExcludedBefore
        } else if is_known_secret(path) {
            Objection::KnownSecret
        } else {
            return None;
        };
        if !self.allows(path) {
            return Some(objection);
        }
        for position in self.previous.matches(path) {
            self.previous_patterns[position].1 = false;
        }
        None
    }

    /// Judges the link at `path` under `root`, which is to be followed, by the name of its target.
    pub(super) fn judge_target(&self, root: &Path, path: &Path) -> Option<Objection> {
        let (root, target) = (root.canonicalize().ok()?, root.join(path).canonicalize().ok()?);
        let is_secret = secret_holders(&target).any(|holder| !root.starts_with(holder));
        (is_secret && !self.allows(path)).then_some(Objection::KnownSecret)
    }

    /// The exclusions to sign, once every path has been [judged](Self::judge). They include the
    /// previous ones that match nothing today, so that the next version is still held to those.
    pub(super) fn signed_exclusions(&self) -> Vec<String> {
        let kept = self.previous_patterns.iter().filter(|(_, is_kept)| *is_kept).map(|(it, _)| it);
        let room = MAX_EXCLUDES.saturating_sub(self.patterns.len());
        self.patterns.iter().chain(kept.take(room)).cloned().collect()
    }
}

/// Refuses a `path` that was itself given for signing, if it is a well-known holder of secrets, is
/// inside one or leads to one, unless `allow` names it.
pub(crate) fn check_named(path: &Path, allow: &[String]) -> Result<(), ContentError> {
    let real = path.canonicalize().unwrap_or_default();
    let is_secret = is_known_secret(path) || secret_holders(&real).next().is_some();
    let is_refused = is_secret && !allows_named(path, allow)?;
    Ok(Objections::check(is_refused.then(|| (Objection::KnownSecret, path.into())))?)
}

/// Whether one of `allow` is `path` as it was given for signing, or a glob that matches its name.
pub(crate) fn allows_named(path: &Path, allow: &[String]) -> Result<bool, ContentError> {
    Ok(allow.iter().any(|pattern| Path::new(pattern) == path)
        || compile(allow)?.is_match(path.file_name().unwrap_or_default()))
}

/// The well-known holders of secrets among `path` and the folders above it.
fn secret_holders(path: &Path) -> impl Iterator<Item = &Path> {
    // git-annex keeps a dataset's own files there, and links to them.
    path.ancestors().take_while(|it| !it.ends_with(".git/annex")).filter(|it| is_known_secret(it))
}

fn is_known_secret(path: &Path) -> bool {
    static SECRETS: LazyLock<GlobSet> = LazyLock::new(|| {
        let patterns = KNOWN_SECRETS.iter().flat_map(|line| line.split(' ')).map(String::from);
        compile(&Vec::from_iter(patterns)).expect("they are valid globs")
    });
    SECRETS.is_match(path) && !TEMPLATES.iter().any(|name| path.ends_with(name))
}

/// The globs that the user may mean by `given`, without those that cannot match under `root`.
///
/// A pattern with a `/` may start at the top of `root`, or where the shell would start it. A path
/// that exists also stands for itself, whatever characters its name has.
fn readings(root: &Path, given: &str) -> Vec<String> {
    let pattern = given.trim_end_matches('/');
    let from_top = pattern.trim_start_matches("./").trim_start_matches('/');
    let mut candidates = vec![(given.to_owned(), from_top.to_owned())];
    if pattern.contains('/') {
        let completed = as_the_shell_reads(root, pattern).filter(|it| it != from_top);
        candidates.extend(completed.map(|path| (format!("/{path}"), path)));
    }
    let mut globs = Vec::new();
    for (glob, path) in candidates.into_iter().filter(|(_, path)| can_match(root, path)) {
        if is_glob(&path) && root.join(&path).symlink_metadata().is_ok() {
            globs.push(format!("/{}", escaped(&path)));
        }
        globs.push(glob);
    }
    globs
}

/// `pattern` from the top of `root`, if it leads into `root` from the working directory.
fn as_the_shell_reads(root: &Path, pattern: &str) -> Option<String> {
    let root = root.canonicalize().ok()?;
    let splits = pattern.match_indices('/').map(|(at, _)| pattern.split_at(at + 1));
    let start = Some((".", pattern)).filter(|_| !pattern.starts_with('/'));
    start.into_iter().chain(splits).find_map(|(folder, rest)| {
        let folder = Path::new(folder).canonicalize().ok().filter(|_| has_plain_names(rest))?;
        Some(folder.strip_prefix(&root).ok()?.join(rest).to_str()?.to_owned())
    })
}

/// Whether `pattern`, from the top of `root`, has only plain names and starts in a folder that exists.
fn can_match(root: &Path, pattern: &str) -> bool {
    let folders = pattern.rsplit_once('/').map_or("", |(folders, _)| folders);
    let literal = folders.split('/').take_while(|name| !is_glob(name));
    has_plain_names(pattern) && literal.fold(root.to_owned(), |path, name| path.join(name)).is_dir()
}

fn has_plain_names(pattern: &str) -> bool {
    !pattern.split('/').any(|name| matches!(name, "" | "." | ".."))
}

const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

fn is_glob(pattern: &str) -> bool {
    pattern.contains(SPECIAL)
}

fn escaped(path: &str) -> String {
    let escape = |it: char| SPECIAL.contains(&it).then_some('\\').into_iter().chain([it]);
    path.chars().flat_map(escape).collect()
}
