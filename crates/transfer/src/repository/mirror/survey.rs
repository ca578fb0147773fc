//! Finding the names that need work. After a notice, only those that it names are looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ndnseal_content::reader::locked;
use ndnseal_format::index::{Item, Kind};
use ndnseal_packet::Name;
use ndnseal_security::{Attestation, Fault, PublicationName, Releases, RevocationList, Statement};
use ndnseal_store::{Judge, View};
use rayon::prelude::*;

use super::Mirror;
use super::statements::{Statements, is_whole};
use crate::{Client, Error, blocking};

/// After so many notices the sources are listed again, since nothing else bounds their memory.
const MAX_NOTICES: usize = 100_000;

/// What the next survey is to look at.
#[derive(Default)]
pub(super) struct SurveyScope {
    /// All that the sources offer now.
    pub(super) is_listing: bool,
    /// The files and the keys of all that is stored.
    pub(super) is_review: bool,
    /// Versions that notices have told of.
    pub(super) added: Vec<PublicationName>,
    pub(super) names: BTreeSet<Name>,
}

/// What the sources offer of one name.
#[derive(Clone, Default)]
pub(super) struct Offer {
    pub(super) versions: BTreeSet<u64>,
    /// The versions of its release statement. A survey leaves out those that are stored.
    pub(super) releases: BTreeSet<u64>,
    /// Those that a freshness statement names. They are fetched whatever is to be kept.
    pub(super) current: BTreeSet<u64>,
    /// Stored versions whose key has been revoked or has expired. They may have been signed again.
    pub(super) lapsed: BTreeSet<u64>,
}

/// What a survey has found.
#[derive(Default)]
pub(super) struct PendingWork {
    pub(super) offers: Vec<(Name, Offer)>,
    /// The newest freshness statements, if they were looked for.
    pub(super) attestations: Vec<Attestation>,
    pub(super) is_review: bool,
}

/// What is known of the sources.
#[derive(Default)]
pub(super) struct Surveyor {
    offers: BTreeMap<Name, Offer>,
    /// The lists and freshness statements on offer, by name and then from the lowest.
    statements: Vec<PublicationName>,
    attestations: Vec<Attestation>,
    /// The names of the lists that the client had at the last review.
    lists: Vec<PublicationName>,
    /// The notices since the sources were listed, if they have been.
    notices: Option<usize>,
    is_review_due: bool,
}

impl SurveyScope {
    pub(super) fn is_empty(&self) -> bool {
        !self.is_listing && !self.is_review && self.added.is_empty() && self.names.is_empty()
    }
}

impl Surveyor {
    pub(super) async fn survey(
        &mut self,
        mirror: &Arc<Mirror>,
        wanted: SurveyScope,
    ) -> Result<PendingWork, Error> {
        let SurveyScope { is_listing, is_review, mut added, mut names } = wanted;
        self.is_review_due |= is_review;
        let notices = self.notices.map(|count| count + added.len());
        let is_listing =
            is_listing || notices.is_none_or(|count| count > MAX_NOTICES) && !added.is_empty();
        if is_listing {
            added.extend(listing(mirror).await?);
            (self.offers, self.statements, self.notices) = (BTreeMap::new(), Vec::new(), Some(0));
        } else if notices.is_none() {
            return Ok(PendingWork::default());
        } else {
            self.notices = notices;
        }
        mirror.is_silent.store(false, Relaxed);
        let known = self.statements.len();
        names.extend(added.into_iter().filter_map(|name| self.note(mirror, name)));

        let mut survey = PendingWork::default();
        let is_all = is_listing || self.is_review_due || self.statements.len() > known;
        if is_all {
            self.statements
                .sort_by(|a, b| (a.prefix(), a.version()).cmp(&(b.prefix(), b.version())));
            self.statements.dedup();
            let statements = Statements::new(mirror, &self.statements);
            statements.update_lists().await?;
            self.attestations = statements.fetch_attestations().await?;
            let lists = mirror.client.trust().lists().iter().map(|it| it.name().clone()).collect();
            self.is_review_due |= std::mem::replace(&mut self.lists, lists) != self.lists;
            survey.attestations = self.attestations.clone();
            survey.is_review = self.is_review_due;
        }

        let offer =
            |name: Name| (name.clone(), self.offers.get(&name).cloned().unwrap_or_default());
        let mut offers =
            if is_all { self.offers.clone() } else { names.into_iter().map(offer).collect() };
        for attestation in self.attestations.iter().filter(|it| crate::now() <= it.expires()) {
            for (name, offer) in &mut offers {
                offer.current.extend(attestation.version_of(name).map(|it| it.name.version()));
            }
        }
        let (mirror, is_review) = (mirror.clone(), survey.is_review);
        survey.offers = blocking(move || {
            let stored = &mirror.repository.stored;
            stored.read(|view| mirror.unsettled(view, offers.clone(), is_all, is_review))
        })
        .await?;
        self.is_review_due &= !is_review;
        Ok(survey)
    }

    /// Notes that `version` is on offer, and returns the name whose task is to fetch it.
    fn note(&mut self, mirror: &Mirror, version: PublicationName) -> Option<Name> {
        let name = version.prefix();
        if RevocationList::is_name(name) || Attestation::is_name(name) {
            self.statements.push(version);
            return None;
        }
        let is_releases = Releases::is_name(name);
        let subject = if is_releases { name.prefix(name.len() - 1) } else { name.clone() };
        let is_wanted = match &mirror.only {
            Some(only) => *only == version || is_releases && subject == *only.prefix(),
            None => subject.starts_with(&mirror.prefix),
        };
        if !is_wanted {
            return None;
        }
        let offer = self.offers.entry(subject.clone()).or_default();
        if is_releases { &mut offer.releases } else { &mut offer.versions }
            .insert(version.version());
        Some(subject)
    }
}

impl Mirror {
    /// Those of `offers` that need a task. If they are all there are, also the stored names that do.
    fn unsettled(
        &self,
        view: &View,
        mut offers: BTreeMap<Name, Offer>,
        is_all: bool,
        is_review: bool,
    ) -> Result<Vec<(Name, Offer)>, Error> {
        let mut held: BTreeMap<Name, Vec<Item>> = BTreeMap::new();
        if is_all {
            for item in view.under(Kind::Version, &self.prefix)? {
                if !Statement::is_name(&item.key.name) {
                    offers.entry(item.key.name.clone()).or_default();
                }
                held.entry(item.key.name.clone()).or_default().push(item);
            }
        } else {
            for name in offers.keys().flat_map(|name| [name.clone(), Releases::name_for(name)]) {
                held.insert(name.clone(), view.versions_of(&name)?);
            }
        }

        let trust = self.trust();
        let judge = Judge::new(view, &trust, crate::now());
        let held = |name: &Name| held.get(name).map_or(&[][..], Vec::as_slice);
        let unsettled = offers.into_par_iter().filter_map(|(name, mut offer)| {
            for item in held(&Releases::name_for(&name)) {
                if !is_review || is_whole(view, item) {
                    offer.releases.remove(&item.key.number);
                }
            }
            if is_review {
                self.review(view, &judge, held(&name), &mut offer);
            }
            let held: BTreeSet<u64> = held(&name).iter().map(|item| item.key.number).collect();
            let is_settled = offer.releases.is_empty()
                && offer.lapsed.is_empty()
                && offer.versions.is_subset(&held)
                && (offer.versions.is_empty() || offer.versions.last() == held.last())
                && self.keep.is_none_or(|keep| held.len() <= keep.get())
                && !locked(&self.damaged).contains_key(&name);
            (!is_settled).then_some((name, offer))
        });
        Ok(unsettled.collect())
    }

    /// Notes which of the `held` versions of a name have lapsed, and which of those that consumers
    /// are likely to ask for have lost a file.
    fn review(&self, view: &View, judge: &Judge, held: &[Item], offer: &mut Offer) {
        let offered = held.iter().rev().filter(|item| offer.versions.contains(&item.key.number));
        let tags = held.first().and_then(|item| judge.releases(&item.key.name).ok());
        for (rank, item) in offered.enumerate() {
            let number = item.key.number;
            let is_likely = rank < self.keep.map_or(1, NonZeroUsize::get)
                || offer.current.contains(&number)
                || tags.as_ref().is_some_and(|it| it.tags_of(number).next().is_some());
            let version = view.version(item).ok();
            let is_whole = version.as_ref().is_some_and(|it| {
                let has_certificate = |it| view.has_certificate(it).unwrap_or(false);
                !is_likely || it.has_its_files() && it.head().chain.iter().all(has_certificate)
            });
            if !is_whole {
                self.note_damage(&item.key.name, number, self.repository.path().into());
            }
            let has_lapsed = version.is_some_and(|it| {
                it.head().chain.iter().any(|it| it.not_after() < crate::now())
                    || judge.revocation(it.head()).is_ok_and(|it| it.is_some())
            });
            offer.lapsed.extend(has_lapsed.then_some(number));
        }
    }

    /// Has the task of `name` mend that version.
    pub(super) fn note_damage(&self, name: &Name, version: u64, path: std::path::PathBuf) {
        locked(&self.damaged).entry(name.clone()).or_default().insert(version, path);
    }
}

/// All that the sources offer under the mirror's prefix.
async fn listing(mirror: &Mirror) -> Result<Vec<PublicationName>, Error> {
    let Some(only) = mirror.only.clone() else {
        return catalog(&mirror.client, &mirror.prefix).await;
    };
    let mut offered = catalog(&mirror.client, &mirror.prefix).await?;
    if !offered.contains(&only) {
        mirror.client.inspect(only.as_name()).await?;
        offered.push(only.clone());
    }
    mirror.repository.on_thread(move |it| Ok(it.stored.hold(&only)?)).await?;
    Ok(offered)
}

/// The catalogue of `prefix`. A producer that has none may still serve that very name.
async fn catalog(client: &Client, prefix: &Name) -> Result<Vec<PublicationName>, Error> {
    let error = match client.catalog(prefix).await {
        Ok(offered) if offered.is_empty() => Error::NotServed(prefix.clone()),
        Err(error) if error.fault() == Fault::Network => error,
        outcome => return outcome,
    };
    match client.inspect(prefix).await {
        Ok(manifest) => Ok(vec![PublicationName::new(prefix.clone(), manifest.name().version())?]),
        Err(_) => Err(error),
    }
}
