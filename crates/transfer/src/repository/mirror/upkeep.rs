//! What a mirror does beside fetching names: statements, renewals, sweeps and looking for damage.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use ndnseal_content::reader::locked;
use ndnseal_format::index::{Key, Kind};
use ndnseal_packet::Name;
use ndnseal_security::{Attestation, Certificate, PublicationName, Releases, Statement, Trust};
use ndnseal_store::{Judge, View};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::{Mirror, Mirrored};
use crate::repository::RepositoryError;
use crate::{Error, Progress, blocking};

/// A sweep reads the file of every version, so a mirror rests this many times as long as one took.
const SWEEP_REST: u32 = 20;
/// Keys whose certificates are asked for at once.
const CONCURRENT_KEYS: usize = 64;

#[derive(Default)]
pub(super) struct Upkeep {
    next_sweep: Option<Instant>,
}

/// Stops a thread that is verifying when the mirror is dropped.
struct CancelOnDrop(Progress);

impl Upkeep {
    pub(super) async fn run(
        &mut self,
        mirror: &Arc<Mirror>,
        attestations: Vec<Attestation>,
        is_review: bool,
    ) -> Result<(), Error> {
        // On a full disk, storing fails and the sweep is what helps.
        let stored = mirror.store_statements(&attestations).await;
        let start = Instant::now();
        if self.next_sweep.is_none_or(|next| next <= start) {
            let sweep = mirror.repository.on_thread(|repository| {
                repository.clear_abandoned();
                if !repository.stored.is_sweep_due()? {
                    return Ok(None);
                }
                let mut removed = repository.stored.sweep()?;
                repository.repack_if_it_pays(&mut removed);
                Ok(Some(removed))
            });
            if let Some(removed) = sweep.await? {
                mirror.tell(Mirrored::Pruned(removed));
            }
            self.next_sweep = Some(start + SWEEP_REST * start.elapsed());
        }
        stored?;
        if is_review {
            let (prefix, trust) = (mirror.prefix.clone(), mirror.trust());
            let find = mirror.repository.on_thread(move |repository| {
                repository.stored.read(|view| withheld(view, &prefix, &trust))
            });
            find.await?.into_iter().for_each(|step| mirror.tell(step));
            mirror.store_renewals().await?;
        }
        Ok(())
    }
}

impl Mirror {
    async fn store_statements(&self, attestations: &[Attestation]) -> Result<(), Error> {
        self.store_lists().await?;
        let mut has_stored = false;
        for attestation in attestations {
            has_stored |= self.store_statement(attestation).await?;
        }
        // What only the statement before had named can now go.
        if let Some(keep) = self.keep.filter(|_| has_stored) {
            let names: Vec<_> = locked(&self.overfull).keys().cloned().collect();
            for name in names {
                let Some(spared) = locked(&self.overfull).get(&name).cloned() else { continue };
                self.prune(&name, keep, spared).await?;
            }
        }
        Ok(())
    }

    /// Stores the certificates that the sources have for stored keys, if they are new and trusted.
    async fn store_renewals(self: &Arc<Self>) -> Result<(), Error> {
        let prefix = self.prefix.clone();
        let read = self.repository.on_thread(move |repository| {
            repository.stored.read(|view| {
                let stored = view.all_certificates()?;
                Ok((issued_keys(view, &prefix, &stored)?, stored))
            })
        });
        let (keys, mut known) = read.await?;
        let stored = known.len();
        for keys in keys.chunks(CONCURRENT_KEYS).take_while(|_| !self.is_silent()) {
            let mut asking = JoinSet::new();
            for (key, name) in keys {
                for source in self.client.sources().sources() {
                    let (source, key, name) = (source.clone(), key.clone(), name.clone());
                    let timeout = self.client.options().timeout;
                    asking.spawn(async move {
                        tokio::time::timeout(timeout, source.certificates(&name, &key)).await
                    });
                }
            }
            // A source need not know a key.
            for offered in asking.join_all().await.into_iter().flatten().flatten().flatten() {
                if !known.contains(&offered) {
                    known.push(offered);
                }
            }
        }

        let (trust, now) = (self.trust(), crate::now());
        let (stored, offered) = known.split_at(stored);
        let is_renewal = |new: &&Certificate| {
            let is_older = |old: &Certificate| {
                old.public_key() == new.public_key() && old.not_after() < new.not_after()
            };
            stored.iter().any(is_older) && trust.verify_certificate(new, &known, now).is_ok()
        };
        let renewals: Vec<_> = offered.iter().filter(is_renewal).cloned().collect();
        if renewals.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = renewals.iter().map(|it| it.name().clone()).collect();
        self.repository.on_thread(move |it| Ok(it.stored.add_certificates(renewals)?)).await?;
        names.into_iter().for_each(|name| self.tell(Mirrored::Renewed(name)));
        Ok(())
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Reads all that is stored under the mirror's prefix, and returns the names that need mending.
pub(super) async fn verify(mirror: Arc<Mirror>) -> Result<Vec<Name>, Error> {
    let progress = Progress::default();
    let _guard = CancelOnDrop(progress.clone());
    blocking(move || {
        let mut names = BTreeSet::new();
        let note = |version: &PublicationName, outcome| match outcome {
            Ok(()) => {}
            Err(RepositoryError::DamagedVersion { path, .. })
                if !Statement::is_name(version.prefix()) =>
            {
                mirror.note_damage(version.prefix(), version.version(), path);
                names.insert(version.prefix().clone());
            }
            Err(error) => mirror.tell(Mirrored::Failed(version.clone(), Error::from(error))),
        };
        match mirror.repository.stored.verify(&mirror.prefix, None, &progress, note) {
            Ok(()) | Err(RepositoryError::NotStored { .. }) => Ok(Vec::from_iter(names)),
            Err(error) => Err(error.into()),
        }
    })
    .await
}

/// The keys of `certificates` that another key has certified, each with a stored name under
/// `prefix` that it may sign, since Interests for the key are routed by that.
fn issued_keys(
    view: &View,
    prefix: &Name,
    certificates: &[Certificate],
) -> Result<Vec<(Name, Name)>, Error> {
    let mut keys = BTreeMap::new();
    for certificate in certificates.iter().filter(|it| !it.is_self_signed()) {
        let identity = certificate.identity();
        let both = if identity.starts_with(prefix) { identity } else { prefix };
        view.scan(&Key::first(Kind::Version, both), &mut |item| {
            if item.key.name.starts_with(identity) && item.key.name.starts_with(prefix) {
                keys.insert(certificate.key_name().clone(), item.key.name.clone());
            }
            ControlFlow::Break(())
        })?;
    }
    Ok(Vec::from_iter(keys))
}

/// The stored versions under `prefix` whose keys are revoked.
fn withheld(view: &View, prefix: &Name, trust: &Trust) -> Result<Vec<Mirrored>, Error> {
    let is_listed = |key| trust.lists().iter().any(|list| list.contains(key));
    let keys = view.all_certificates()?;
    if !keys.iter().any(|it| is_listed(it.public_key()) || trust.revokes(std::slice::from_ref(it)))
    {
        return Ok(Vec::new());
    }
    let judge = Judge::new(view, trust, crate::now());
    let mut steps = Vec::new();
    for item in view.under(Kind::Version, prefix)? {
        // A release statement stays beside the one that has taken its place under a new key.
        if !Releases::is_name(&item.key.name)
            && let Ok(version) = view.version(&item)
            && let Ok(Some(refusal)) = judge.revocation(version.head())
        {
            steps.push(Mirrored::Withheld(version.head().manifest.name().clone(), refusal.into()));
        }
    }
    Ok(steps)
}
