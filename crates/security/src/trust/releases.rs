//! Whose word a release statement is, and holding a version against withdrawals.

use alloc::vec::Vec;
use core::time::Duration;

use ndnseal_packet::Name;

use super::Link;
use crate::statement::Withdrawal;
use crate::{
    Certificate, Error, Manifest, ReleaseState, Releases, RevocationList, StatementError, Tag,
    Timestamp, Trust,
};

/// How far the clocks of a publisher, a key that withdraws and its issuer may differ.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

impl Trust {
    /// This trust, which refuses what `statements` withdraw, in place of any that it was given
    /// before. Give it only what [`counting_part`](Self::counting_part) gives.
    #[must_use]
    pub fn with_releases(&self, statements: &[Releases]) -> Self {
        Self { releases: statements.into(), ..self.clone() }
    }

    /// Refuses a statement whose key is not trusted for it, is revoked, or had expired by the time
    /// that its version gives. A key that has expired since still counts: withdrawals are for good.
    pub fn check_releases(&self, releases: &Releases) -> Result<(), Error> {
        let link = Link::of(releases.manifest());
        self.check_not_revoked(&self.path(link, releases.chain(), None)?)?;
        let end = releases.signer_valid_until();
        if releases.name().version() / 1000 > end.unix() {
            return Err(Error::Expired(releases.chain()[0].name().clone(), end));
        }
        Ok(())
    }

    /// `releases` without what it repeats from keys that are revoked or not trusted, or `None` if it
    /// does not pass [`check_releases`](Self::check_releases). With no anchors, only revocation counts.
    pub fn counting_part(&self, releases: &Releases) -> Option<Releases> {
        let counts = match self.anchors() {
            [] => !self.revokes(releases.chain()),
            _ => self.check_releases(releases).is_ok(),
        };
        let name = releases.name().prefix();
        counts.then(|| releases.only_from(|it| self.may_sign(it, name) && !self.revokes(it)))
    }

    /// Whether `statement` takes the version of `manifest` back on the word of a revoked key.
    ///
    /// Nothing shows whether that was the owner or a thief. So it still counts, but only for versions
    /// from before the revocation, and a thief cannot block later ones. A list that is renewed gets a
    /// later date, so the statement's own date is a limit too. Of a version that has no date, only
    /// the digest of its manifest can show that it came first.
    pub fn still_withdraws(&self, statement: &Releases, manifest: &Manifest) -> bool {
        let name = statement.name().prefix();
        let outlasts = |kind, chains: &[&[Certificate]]| {
            let revokes_it = |list: &&RevocationList| {
                let is_listed = |it: &Certificate| list.contains(it.public_key());
                chains.iter().any(|chain| chain.iter().any(is_listed) && self.revokes(chain))
                    && !self.revokes(list.chain())
            };
            let dates = self.lists().iter().filter(revokes_it).map(|list| list.issued());
            let Some(revoked_at) = dates.min() else { return kind == Withdrawal::Refusal };
            let limit = revoked_at.min(statement.issued().plus(CLOCK_SKEW));
            let is_named = || kind == Withdrawal::ByManifest(manifest.packet().implicit_digest());
            statement.issued() <= revoked_at.plus(CLOCK_SKEW)
                && (manifest.date().is_some_and(|date| date <= limit)
                    || manifest.signed_at().is_none() && is_named())
        };
        statement.withdrawals(manifest).any(|(kind, chains)| {
            outlasts(kind, &chains) && chains.iter().all(|chain| self.may_sign(chain, name))
        })
    }

    /// Refuses a version that is withdrawn. Every verification does this.
    pub fn check_not_withdrawn(&self, manifest: &Manifest) -> Result<(), StatementError> {
        if self.releases.iter().any(|statement| statement.withdraws(manifest)) {
            return Err(StatementError::Withdrawn { name: manifest.name().as_name().clone() });
        }
        Ok(())
    }

    /// The version of `name` that `tag` names, with its version, by this trust's release statements.
    pub fn tagged(&self, name: &Name, tag: &Tag) -> Result<Name, StatementError> {
        let state = ReleaseState::from_iter(self.releases_of(name));
        let (name, tag) = (name.clone(), tag.clone());
        match (state.version_of(&tag), state.last_set(&tag)) {
            (Some(version), _) => Ok(name.with_version(version)),
            (None, Some(version)) => {
                Err(StatementError::TagWithdrawn { name: name.with_version(version), tag })
            }
            (None, None) => Err(StatementError::NoSuchTag { name, tag }),
        }
    }

    /// Refuses `manifest` unless `tag` names it and its root, on the word of keys that are valid at
    /// time `at`. `renewals` may hold later certificates of those keys.
    pub fn check_tagged(
        &self,
        manifest: &Manifest,
        tag: &Tag,
        renewals: &[Certificate],
        at: Timestamp,
    ) -> Result<(), Error> {
        let mut refusal = None;
        let is_valid = |statement: &&Releases| {
            let certificates: Vec<_> = [statement.chain(), renewals].concat();
            let chain = self.path(Link::of(statement.manifest()), &certificates, Some(at));
            chain.map_err(|error| refusal = Some(error)).is_ok()
        };
        let name = manifest.name();
        let state = ReleaseState::from_iter(self.releases_of(name.prefix()).filter(is_valid));
        if state.target_of(tag) == Some((name.version(), *manifest.root())) {
            return Ok(());
        }
        Err(refusal.unwrap_or(StatementError::OtherRoot { name: name.as_name().clone() }.into()))
    }

    /// Whether `chain` lets its key sign under `name`, whatever the date and the lists. With no
    /// anchors, any does.
    fn may_sign(&self, chain: &[Certificate], name: &Name) -> bool {
        let signer = &chain[0];
        let is_anchor = |anchor: &Certificate| {
            anchor.key_name() == signer.key_name() && anchor.public_key() == signer.public_key()
        };
        let is_issued = |locator| {
            let (packet, name) = (signer.packet(), signer.identity());
            self.path(Link { packet, locator, name, certifies: true }, chain, None).is_ok()
        };
        self.anchors().is_empty()
            || name.starts_with(signer.identity())
                && (self.anchors().iter().any(is_anchor) || signer.issuer().is_some_and(is_issued))
    }

    fn releases_of(&self, name: &Name) -> impl Iterator<Item = &Releases> {
        self.releases.iter().filter(move |statement| statement.subject() == *name)
    }
}
