//! `repo`: adding to a repository, listing it, pruning it and checking it.

mod release;
mod renewal;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Fault, PublicationName, Releases, RevocationList, Timestamp};
use ndnseal_transfer::{
    Added, Allowances, Error, Progress, ReleaseState, Removed, Repository, RepositoryError,
};
use serde_json::{Value, json};

use super::sign::Signing;
use super::statements::Revoked;
use super::versions::Table;
use super::{attest, put};
use crate::failure::{Failure, Result};
use crate::output::{self, Output};
use crate::{keys, values};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum RepoCommand {
    /// Store a file or directory as a new version; with a key, sign it first. Also takes a renewed certificate
    Add(Box<AddArgs>),
    /// List the stored versions
    List(Scope),
    /// Point a tag, such as stable, at a version
    Tag(release::TagArgs),
    /// Remove a tag
    Untag(release::UntagArgs),
    /// Make mirrors and consumers refuse a version; this cannot be undone
    Withdraw(release::WithdrawArgs),
    /// Remove one version, or all versions of a name, from this repository alone
    Remove(RemoveArgs),
    /// Remove old versions of each name, and delete the files that no version needs
    Prune(PruneArgs),
    /// Check every stored byte, and with --trust every signature
    Verify(VerifyArgs),
    /// Sign a list of the current versions, for `get --max-age`
    Attest(attest::Args),
    /// Sign stored versions with a new key, without reading their content
    Resign(renewal::ResignArgs),
    /// Rebuild a lost or damaged index from the stored versions
    Reindex(Place),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Place {
    /// The repository: a folder, or s3://bucket/prefix
    #[arg(long, value_name = "DIR")]
    pub(super) repo: PathBuf,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Grace {
    /// Keep pruned files this long, so that fetches under way finish; 0 frees them now [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = grace_period)]
    grace: Option<Duration>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Scope {
    /// Only the names that start with this
    #[arg(default_value = "/")]
    prefix: Name,
    #[command(flatten)]
    place: Place,
}

#[derive(Debug, clap::Args)]
pub(crate) struct AddArgs {
    /// Files or directories. Several, with a key, are named NAME/FILENAME
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    place: Place,
    /// The seal of a PATH that is signed already [default: PATH.seal]
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    seal: Option<PathBuf>,
    /// Store a version below the highest of its name, which consumers get only by its number
    #[arg(long)]
    allow_older: bool,
    /// Make a new version although the newest has the same content
    #[arg(long, requires = "key")]
    allow_identical: bool,
    /// Store a version that has expired, or whose certificate has
    #[arg(long)]
    allow_expired: bool,
    /// Store the version even if its anchor differs from the last one's; consumers then need the new anchor
    #[arg(long)]
    allow_new_anchor: bool,
    #[command(flatten)]
    signing: Signing,
}

#[derive(Debug, clap::Args)]
pub(crate) struct RemoveArgs {
    /// NAME/v=NUMBER for one version, or NAME for all of them
    name: Name,
    #[command(flatten)]
    place: Place,
}

#[derive(Debug, clap::Args)]
pub(crate) struct PruneArgs {
    #[command(flatten)]
    scope: Scope,
    /// How many intact, valid versions of each name to keep; tagged ones are kept too
    #[arg(long, value_name = "N", value_parser = versions_to_keep)]
    keep: NonZeroUsize,
    #[command(flatten)]
    grace: Grace,
    /// Count only versions that were signed under this certificate; repeatable [default: keep N for each anchor]
    #[arg(long, value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("revoked", |arg| arg.requires("trust")))]
pub(crate) struct VerifyArgs {
    #[command(flatten)]
    scope: Scope,
    /// A certificate to trust for the names under its identity; repeatable
    #[arg(long, value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
    #[command(flatten)]
    revoked: Revoked,
    /// Check the dates of certificates against this time [default: now]
    #[arg(long, value_name = "TIME", requires = "trust")]
    at: Option<Timestamp>,
}

impl RepoCommand {
    pub(crate) fn run(self, output: &Output) -> Result {
        match self {
            Self::Add(args) => add(*args, output),
            Self::List(scope) => list(&scope, output),
            Self::Tag(args) => release::tag(&args, output),
            Self::Untag(args) => release::untag(&args, output),
            Self::Withdraw(args) => release::withdraw(&args, output),
            Self::Remove(args) => print_removed(&args.place.open()?.remove(&args.name)?, output),
            Self::Prune(args) => prune(&args, output),
            Self::Verify(args) => verify(&args, output),
            Self::Attest(args) => attest::run(args, output),
            Self::Resign(args) => renewal::resign(&args, output),
            Self::Reindex(place) => reindex(&place, output),
        }
    }
}

impl Place {
    pub(super) fn open(&self) -> Result<Repository> {
        Ok(Repository::open(&self.repo)?)
    }
}

impl Grace {
    pub(super) fn apply(&self, repository: Repository) -> Repository {
        match self.grace {
            Some(grace) => repository.with_grace(grace),
            None => repository,
        }
    }
}

impl Scope {
    fn checked_prefix(&self) -> Result<&Name> {
        unversioned(&self.prefix)
    }
}

fn add(args: AddArgs, output: &Output) -> Result {
    for path in &args.paths {
        if path.as_os_str() == "-" {
            return Err(Failure::usage("standard input cannot be added; save it to a file first"));
        }
        path.metadata().map_err(|error| Failure::io("read", path, error))?;
    }
    let mut allowances = Allowances::default();
    allowances.older = args.allow_older;
    allowances.identical = args.allow_identical;
    allowances.expired = args.allow_expired;
    allowances.new_anchor = args.allow_new_anchor;
    let create = || Repository::create(&args.place.repo).map(|it| it.allowing(allowances));
    let keyless = args.signing.allowances();
    let added = match args.signing.load(None, output)? {
        Some((name, signer, options)) => {
            let names = put::names_for(&args.paths, &name)?;
            let sources: Vec<_> = args.paths.into_iter().zip(names).collect();
            let _bar = output.bar("adding", &options.progress);
            create()?.sign(&sources, &signer, &options)?
        }
        None => {
            if args.seal.is_some() && args.paths.len() > 1 {
                return Err(Failure::usage("--seal is for one path; give only one"));
            }
            let (mut publications, mut renewals) = (Vec::new(), Vec::new());
            for path in &args.paths {
                match renewal::renewal_at(path).filter(|_| args.seal.is_none()) {
                    Some(chain) => renewals.push(chain),
                    None => publications.push(put::open(path, args.seal.as_deref(), output)?),
                }
            }
            for chain in &renewals {
                renewal::renew(&args.place.open()?, chain, output)?;
            }
            let repository = create()?;
            let has_list = publications
                .iter()
                .any(|it| RevocationList::is_name(it.seal().manifest().name().prefix()));
            // Damage elsewhere in the repository must not keep a revocation out.
            let revoked = has_list.then(|| repository.revoked_releases().unwrap_or_default());
            let bar = output.bar("adding", &keyless.progress);
            let added = repository.add_with(&publications, &keyless)?;
            drop(bar);
            if let Some(before) = revoked
                && let Err(failure) = release::warn_of_revoked(&repository, &before, output)
            {
                output.warn(format_args!("check the tags yourself: {}", failure.message));
            }
            added
        }
    };
    added.iter().try_for_each(|added| print_added(added, output))
}

fn print_added(added: &Added, output: &Output) -> Result {
    let more = json!({"added": added.is_new, "bytes_stored": added.bytes_stored});
    let (outline, size) = (output::outline(&added.manifest), output::size(added.bytes_stored));
    let text = match (added.is_new, added.bytes_stored) {
        (true, _) => format!("added {outline}; {size} of new content, before compression"),
        (false, 0) => format!("already had {outline}"),
        (false, _) => format!("already had {outline}, but not {size} of it, which is now stored"),
    };
    output.summary(&output::describe(&added.manifest, &more), format_args!("{text}"))
}

fn list(scope: &Scope, output: &Output) -> Result {
    let repository = scope.place.open()?;
    let mut table = Table::new(json!({}), output);
    let (mut subject, mut releases, mut has_statements) =
        (Name::root(), ReleaseState::default(), false);
    for name in repository.versions(scope.checked_prefix()?)? {
        if subject != *name.prefix() {
            subject = name.prefix().clone();
            // A damaged statement is reported in its own row.
            releases = repository.releases(&subject).unwrap_or_default();
            has_statements = !repository.versions(&Releases::name_for(&subject))?.is_empty();
        }
        match repository.manifest(name.as_name()) {
            Ok(manifest) => {
                let is_withdrawn =
                    has_statements && repository.is_withdrawn(&manifest).unwrap_or(false);
                table.add(&manifest, Some((&releases, is_withdrawn)))?;
            }
            // It was removed meanwhile.
            Err(Error::Repository(RepositoryError::NotStored { .. })) => {}
            Err(error) => table.add_unsound(&name, "unreadable", error)?,
        }
    }
    table.finish(None)
}

fn prune(args: &PruneArgs, output: &Output) -> Result {
    let repository = args.grace.apply(args.scope.place.open()?);
    let trust = if args.trust.is_empty() { None } else { Some(keys::trust(&args.trust)?) };
    let removed = repository.prune(args.scope.checked_prefix()?, args.keep, trust.as_ref())?;
    for (name, cause) in &removed.unsound {
        output.warn(format_args!("{name} does not count towards --keep: {cause}"));
    }
    print_removed(&removed, output)
}

fn print_removed(removed: &Removed, output: &Output) -> Result {
    for name in &removed.versions {
        output.say(format_args!("removed {name}"))?;
    }
    let names: Value = removed.versions.iter().map(ToString::to_string).collect();
    let (freed, waiting) = (removed.bytes_freed, removed.bytes_waiting);
    let later = match waiting {
        0 => String::new(),
        _ => format!(
            "; {} stays for its grace period, and `repo prune --grace 0` frees it now",
            output::size(waiting)
        ),
    };
    output.summary(
        &json!({"removed": names, "bytes_freed": freed, "bytes_waiting": waiting}),
        format_args!(
            "{} removed, {} freed{later}",
            output::count(removed.versions.len() as u64, "version"),
            output::size(freed)
        ),
    )
}

fn verify(args: &VerifyArgs, output: &Output) -> Result {
    let repository = args.scope.place.open()?;
    let trust = if args.trust.is_empty() { None } else { Some(args.revoked.trust(&args.trust)?) };
    let at = args.at.unwrap_or_else(keys::now);
    let progress = Progress::default();
    let bar = output.bar("verifying", &progress);
    let mut sound = 0;
    let mut failed = Vec::new();
    let note = |name: &PublicationName, outcome: std::result::Result<(), Error>| match outcome {
        Ok(()) => sound += 1,
        Err(error) => failed.push((name.clone(), error)),
    };
    let prefix = args.scope.checked_prefix()?;
    repository.verify(prefix, trust.as_ref().map(|trust| (trust, at)), &progress, note)?;
    drop(bar);

    let describe = |(name, error): &(PublicationName, Error)| json!({"name": name.to_string(), "error": error.to_string()});
    let failures: Value = failed.iter().map(describe).collect();
    let details =
        json!({"sound": sound, "failed": failures, "signatures_checked": trust.is_some()});
    if failed.is_empty() {
        let extent = match trust {
            Some(_) => "intact and trusted",
            None => "intact; signatures were not checked, as --trust would",
        };
        let count = output::count(sound, "version");
        return output.summary(&details, format_args!("ok {count} {extent}"));
    }
    if !output.is_json() {
        for (name, error) in &failed {
            output.result(&Value::Null, format_args!("failed {name}: {error}"))?;
        }
    }
    let is_damage = failed.iter().any(|(_, error)| error.fault() == Fault::Verification);
    let total = output::count(sound + failed.len() as u64, "version");
    let mut failure = Failure::new(
        if is_damage { Fault::Verification } else { Fault::Local },
        format_args!(
            "{} of {total} in {:?} failed, the first because {}",
            failed.len(),
            repository.path(),
            failed[0].1
        ),
    );
    failure.details = details;
    Err(failure)
}

fn reindex(place: &Place, output: &Output) -> Result {
    let found = Repository::reindex(&place.repo)?;
    let details = json!({"versions": found.versions.len(), "set_aside": found.set_aside});
    let mut outline = format!("indexed {}", output::count(found.versions.len() as u64, "version"));
    if found.set_aside > 0 {
        let files = output::count(found.set_aside as u64, "file");
        let record = place.repo.join("set-aside");
        outline +=
            &format!("; pruning leaves the {files} in {record:?} until you delete that list");
    }
    let Some(first) = found.damaged.first() else { return output.summary(&details, outline) };
    let count = output::count(found.damaged.len() as u64, "damaged version");
    let message = format!("left out {count}, the first in {first:?}, and {outline}");
    let mut failure = Failure::new(Fault::Verification, message);
    failure.details = details;
    Err(failure)
}

/// Refuses a prefix that ends in a version, under which no name is.
pub(super) fn unversioned(prefix: &Name) -> Result<&Name> {
    match PublicationName::parse(prefix) {
        Some(name) => Err(Failure::usage(format_args!(
            "{prefix} is one version, and a prefix is needed here; give {}",
            name.prefix()
        ))),
        None => Ok(prefix),
    }
}

fn grace_period(text: &str) -> std::result::Result<Duration, String> {
    match text {
        "0" | "0s" => Ok(Duration::ZERO),
        _ => values::duration(text),
    }
}

pub(super) fn versions_to_keep(text: &str) -> std::result::Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "give a whole number of at least 1; `repo remove` removes a name")
}
