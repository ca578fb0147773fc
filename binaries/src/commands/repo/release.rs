//! `repo tag`, `repo untag` and `repo withdraw`.

use std::collections::BTreeMap;

use ndnseal_security::Releases;
use ndnseal_transfer::{Allowances, Name, PublicationName, ReleaseState, Repository, Signer, Tag};
use serde_json::{Map, Value, json};

use super::Place;
use crate::failure::Result;
use crate::keys::{Passphrase, SigningKey};
use crate::output::{self, Output};

#[derive(Debug, clap::Args)]
pub(crate) struct TagArgs {
    /// The version to tag
    #[arg(value_name = "NAME/v=NUMBER", value_parser = version)]
    version: PublicationName,
    /// The tag, such as stable
    tag: Tag,
    #[command(flatten)]
    publisher: Publisher,
}

#[derive(Debug, clap::Args)]
pub(crate) struct UntagArgs {
    /// The publication, without a version
    name: Name,
    /// The tag to remove
    tag: Tag,
    #[command(flatten)]
    publisher: Publisher,
}

#[derive(Debug, clap::Args)]
pub(crate) struct WithdrawArgs {
    /// The version to take back
    #[arg(value_name = "NAME/v=NUMBER", value_parser = version)]
    version: PublicationName,
    /// Withdraw a version that the repository does not have, such as one that was removed
    #[arg(long)]
    allow_missing: bool,
    #[command(flatten)]
    publisher: Publisher,
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("key", |key| key.help("A key that may sign NAME, or one certified for NAME/32=releases")))]
struct Publisher {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    key: SigningKey,
    /// Sign even if the key's anchor differs from the newest version's; consumers then need the new anchor
    #[arg(long)]
    allow_new_anchor: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

impl Publisher {
    fn open(&self, mut allowances: Allowances, output: &Output) -> Result<(Repository, Signer)> {
        allowances.new_anchor = self.allow_new_anchor;
        let repository = self.place.open()?.allowing(allowances);
        Ok((repository, self.key.load(&self.passphrase, output)?))
    }
}

pub(super) fn tag(TagArgs { version, tag, publisher }: &TagArgs, output: &Output) -> Result {
    let (repository, signer) = publisher.open(Allowances::default(), output)?;
    let before = repository.releases(version.prefix())?.version_of(tag);
    let state = repository.tag(version, tag, &signer)?;
    let moved = before.filter(|&before| before != version.version());
    let from = moved.map(|before| format!(", in place of version {before}")).unwrap_or_default();
    output.summary(
        &describe(version.prefix(), &state, &json!({"previous": before})),
        format_args!("{tag} names {version}{from}"),
    )
}

pub(super) fn untag(UntagArgs { name, tag, publisher }: &UntagArgs, output: &Output) -> Result {
    let (repository, signer) = publisher.open(Allowances::default(), output)?;
    let state = repository.untag(super::unversioned(name)?, tag, &signer)?;
    output.summary(&describe(name, &state, &json!({})), format_args!("{name} has no tag {tag} now"))
}

pub(super) fn withdraw(args: &WithdrawArgs, output: &Output) -> Result {
    let mut allowances = Allowances::default();
    allowances.missing = args.allow_missing;
    let (repository, signer) = args.publisher.open(allowances, output)?;
    let (version, name) = (&args.version, args.version.prefix());
    let before = repository.releases(name)?;
    let state = repository.withdraw(version, &signer)?;

    let mut stored = repository.versions(name)?;
    stored.retain(|it| it.prefix() == name && !state.is_withdrawn(it.version()));
    let newest = stored.last().map(PublicationName::version);
    let mut lines = vec![format!("withdrew {version}")];
    match newest {
        Some(newest) => lines.push(format!("the newest version is {newest}")),
        None => output.warn(format_args!("no version of {name} is left for consumers; add one")),
    }
    for tag in before.tags_of(version.version()) {
        match state.version_of(tag).filter(|&it| stored.iter().any(|name| name.version() == it)) {
            Some(earlier) => lines.push(format!("{tag} returns to version {earlier}")),
            None => output.warn(format_args!(
                "{tag} has no stored version to return to, so its workers keep the withdrawn one; tag another"
            )),
        }
    }
    output.summary(&describe(name, &state, &json!({"newest": newest})), lines.join("\n"))
}

/// Tells what to set again where a new list revokes the key of a release statement. `before` holds
/// the statements that were revoked already.
pub(super) fn warn_of_revoked(
    repository: &Repository,
    before: &BTreeMap<Name, Vec<Releases>>,
    output: &Output,
) -> Result {
    for (name, revoked) in repository.revoked_releases()? {
        if before.get(&name).is_some_and(|before| before.len() == revoked.len()) {
            continue;
        }
        let (state, undone) = (repository.releases(&name)?, ReleaseState::from_iter(&revoked));
        for (tag, was) in undone.tags().filter(|&(tag, was)| state.version_of(tag) != Some(was)) {
            let now = state.version_of(tag).map_or("nothing".into(), |it| format!("version {it}"));
            output.warn(format_args!(
                "a revoked key had set the tag {tag} of {name} to version {was}, and it names {now} now; if that is wrong, set it with `repo tag`"
            ));
        }
        if let Some(version) = undone.withdrawn().filter(|&it| !state.is_withdrawn(it)).last() {
            output.warn(format_args!(
                "only a revoked key has withdrawn {name}/v={version}; if that was right, run `repo withdraw` for it with a good key, and if not, add its content as a new version"
            ));
        }
    }
    Ok(())
}

fn describe(name: &Name, state: &ReleaseState, more: &Value) -> Value {
    let tags: Map<_, _> = state.tags().map(|(tag, it)| (tag.to_string(), it.into())).collect();
    let withdrawn: Vec<_> = state.withdrawn().collect();
    output::joined(json!({"name": name.to_string(), "tags": tags, "withdrawn": withdrawn}), more)
}

fn version(text: &str) -> std::result::Result<PublicationName, String> {
    let name = text.parse::<Name>().map_err(|error| error.to_string())?;
    let version = PublicationName::parse(&name).filter(|it| it.checkpoint().is_none());
    version.ok_or_else(|| "give a name with its version, as `repo list` shows it".into())
}
