//! The trust policy as a [`Client`] applies it.

mod verify;
mod watcher;

use ndnseal_packet::Name;
use ndnseal_security::{
    Attestation, Certificate, Manifest, PublicationName, ReleaseState, Releases, RevocationList,
    Statement, Tag, Trust, VerifiedManifest,
};

pub use self::verify::verify_fetched;
pub use self::watcher::ListWatcher;
use crate::{Client, Error, Report};

impl Client {
    /// Fetches and verifies the manifest of `name`: that version if it ends in one, else the newest.
    ///
    /// Every source is asked for revocation lists and withdrawals. Without a version, the name must be answered by
    /// its producer and not only by a cache, and not with a lower version than this user has seen.
    /// Only [`max_age`](crate::ConsumerOptions::max_age) can show that no source hides a higher one.
    pub async fn open(&self, name: &Name) -> Result<VerifiedManifest, Error> {
        Ok(self.policy().open(self, name, None).await?)
    }

    /// Opens the version of `name` that `tag` names. It may be lower than one that was seen before,
    /// but never on the word of an older statement than was.
    pub async fn open_tag(&self, name: &Name, tag: &Tag) -> Result<VerifiedManifest, Error> {
        Ok(self.policy().open_tag(self, name, tag).await?)
    }

    /// The tags and withdrawals of `name`: those that are remembered, and those that a source has.
    pub async fn releases(&self, name: &Name) -> Result<ReleaseState, Error> {
        Ok(self.policy().releases(self, name).await?)
    }

    /// Whether the statements seen so far withdraw the version of `manifest`. Unlike
    /// [`releases`](Self::releases), this heeds those of revoked keys, and asks no source.
    pub fn is_withdrawn(&self, manifest: &Manifest) -> Result<bool, Error> {
        Ok(self.policy().is_withdrawn(manifest)?)
    }

    /// Fetches, verifies and remembers a release statement that a [catalogue](Self::catalog) names.
    pub async fn fetch_releases(&self, statement: &PublicationName) -> Result<Releases, Error> {
        Ok(self.policy().fetch_releases(self, statement).await?)
    }

    /// Opens the longest prefix of `name` that is on offer, at the version that follows it, if any.
    ///
    /// What is on offer is a hint, so a source can hide a longer prefix behind a shorter one. The
    /// signer of the shorter one is trusted for all of `name` too.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let manifest = client.open_enclosing(&"/a/site/docs/index".parse()?).await?;
    /// assert_eq!(manifest.name().prefix(), &site);
    /// let absent = client.open_enclosing(&"/a/other/index".parse()?).await;
    /// assert!(matches!(absent, Err(Error::NotServed(_))));
    /// # Ok(()) }
    /// ```
    pub async fn open_enclosing(&self, name: &Name) -> Result<VerifiedManifest, Error> {
        self.open(&self.policy().enclosing(self, name).await?).await
    }

    /// What [`open`](Self::open) would give or refuse. The version is not remembered as seen.
    pub async fn peek(&self, name: &Name) -> Result<VerifiedManifest, Error> {
        Ok(self.policy().peek(self, name).await?)
    }

    /// As [`open`](Self::open), but the version is not remembered as seen. This is for programs
    /// that list or copy versions, and do not use them. A version that `name` ends in may be withdrawn.
    pub async fn inspect(&self, name: &Name) -> Result<VerifiedManifest, Error> {
        Ok(self.policy().inspect(self, name, None).await?)
    }

    /// As [`inspect`](Self::inspect), choosing among `offered`: the versions of `name` in a
    /// [catalogue](Self::catalog), from the lowest.
    pub async fn inspect_newest(
        &self,
        name: &Name,
        offered: &[PublicationName],
    ) -> Result<VerifiedManifest, Error> {
        Ok(self.policy().inspect(self, name, Some(offered)).await?)
    }

    /// The anchors, with the revocation lists that the client was given or has found since.
    pub fn trust(&self) -> Trust {
        self.policy().trust()
    }

    /// Holds all that is opened from now on against `list`, and remembers it.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let now = std::time::SystemTime::now().into();
    /// let list = ndnseal_security::RevocationList::sign(&signer, None, &[], now, day)?;
    /// let name = list.name().prefix().clone();
    /// client.add_list(list);
    ///
    /// assert!(client.refresh_list(&name).await.is_err(), "nobody serves it");
    /// assert_eq!(client.trust().lists().len(), 1);
    /// # Ok(()) }
    /// ```
    pub fn add_list(&self, list: RevocationList) {
        self.policy().add_list(list);
    }

    /// Takes in the remembered lists, and then the sources' list called `name`: that version if it
    /// ends in one, else the newest. Opening does this for the lists that count for a chain.
    pub async fn refresh_list(&self, name: &Name) -> Result<(), Error> {
        Ok(self.policy().refresh_list(self, name).await?)
    }

    /// Whether a copy of `had`, signed under `chain`, may be replaced with `offered`, which is no higher.
    pub(crate) async fn allows_going_back(
        &self,
        had: &Manifest,
        chain: &[Certificate],
        offered: &VerifiedManifest,
    ) -> Result<bool, Error> {
        Ok(self.policy().allows_going_back(self, had, chain, offered).await?)
    }

    /// The freshness statement called `name` that is on offer, if it counts and is later than `held`.
    pub(crate) async fn attestation_after(
        &self,
        name: &Name,
        held: Option<u64>,
    ) -> Result<Option<Attestation>, Error> {
        Ok(self.policy().attestation_after(self, name, held).await?)
    }

    /// What it cost to get `statement`: nothing, if it came from a file or from the memory.
    pub(crate) fn take_report(&self, statement: &Statement) -> Report {
        let cost = self.as_ref().take_statement_cost(statement.name().prefix());
        let bytes = statement.content().len() as u64;
        Report { bytes, network: cost.unwrap_or_default(), ..Report::default() }
    }
}
