//! Holding a chain against revocation lists.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::panic::RefUnwindSafe;

use crate::keys::key_name_of;
use crate::{Certificate, Error, RevocationList, StatementError, Timestamp, Trust};

/// Is told of the lists that verifications lack.
#[derive(Clone)]
pub(super) struct Watcher(Arc<dyn Fn(&Certificate) + Send + Sync + RefUnwindSafe>);

impl Trust {
    /// This trust with `list`, unless it has that version of the list or a later one.
    ///
    /// A list needs no trust of its own, since it counts only below the key that signed it.
    /// [`RevocationList`] has an example.
    #[must_use]
    pub fn with_list(&self, list: RevocationList) -> Self {
        let held = self.list_of(list.issuer());
        if held.is_some_and(|held| held.name().version() >= list.name().version()) {
            return self.clone();
        }
        let others = self.lists.iter().filter(|other| !is_same_key(other.issuer(), list.issuer()));
        Self { lists: others.cloned().chain([list.clone()]).collect(), ..self.clone() }
    }

    /// The newest revocation list that it has of each key.
    pub fn lists(&self) -> &[RevocationList] {
        &self.lists
    }

    /// The list of the key in `issuer`.
    pub fn list_of(&self, issuer: &Certificate) -> Option<&RevocationList> {
        self.lists.iter().find(|list| is_same_key(list.issuer(), issuer))
    }

    /// This trust, except that a declared list may be missing or expired.
    ///
    /// It is for learning a chain, and so which lists to fetch. What it verifies must then pass
    /// [`check_revocations`](Self::check_revocations) of the trust that has them.
    #[must_use]
    pub fn deferring_lists(&self) -> Self {
        Self { defers_lists: true, ..self.clone() }
    }

    /// This trust, which calls `tell` with each issuer in a chain of whom it has no current list,
    /// declared or not. That lets a program fetch the lists for a verifier that fetches none itself.
    #[must_use]
    pub fn on_missing_list(
        &self,
        tell: impl Fn(&Certificate) + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Self { watcher: Some(Watcher(Arc::new(tell))), ..self.clone() }
    }

    /// The certificates of the keys whose lists count for `chain`, from the highest down.
    pub fn issuers_of<'a>(&'a self, chain: &'a [Certificate]) -> Vec<&'a Certificate> {
        // An anchor may have been certified by another anchor.
        let top = chain.last().filter(|top| !top.is_self_signed());
        let above = top.and_then(Certificate::issuer).and_then(key_name_of);
        let above = self.anchors.iter().find(|anchor| Some(anchor.key_name()) == above.as_ref());
        above.into_iter().chain(chain.iter().skip(1).rev()).collect()
    }

    /// Whether what `issuer` certifies is refused without a current list.
    ///
    /// Any certificate of its key that is at hand may declare that, so an older one undoes nothing.
    pub fn requires_list_of(&self, issuer: &Certificate) -> bool {
        let known = self.anchors.iter().chain(self.lists.iter().map(RevocationList::issuer));
        let mut own = known.chain([issuer]).filter(|it| is_same_key(it, issuer));
        own.any(Certificate::publishes_revocations)
    }

    /// Refuses `chain` if a key in it is revoked, or a list that it declares is missing or has
    /// expired by time `at`. Every verification does this.
    ///
    /// `chain` is a certificate and then its issuers, such as a recipient's.
    pub fn check_revocations(&self, chain: &[Certificate], at: Timestamp) -> Result<(), Error> {
        self.check_not_revoked(chain)?;
        if self.defers_lists {
            return Ok(());
        }
        for issuer in self.issuers_of(chain) {
            let expires = self.list_of(issuer).map(|held| held.expires());
            if expires.is_some_and(|expires| at <= expires) {
                continue;
            }
            if let Some(Watcher(tell)) = &self.watcher {
                tell(issuer);
            }
            if !self.requires_list_of(issuer) {
                continue;
            }
            let list = RevocationList::name_for(issuer);
            return Err(match expires {
                None => StatementError::MissingList { list }.into(),
                Some(expired) => StatementError::ExpiredList { list, expired }.into(),
            });
        }
        Ok(())
    }

    /// Whether a key in `chain` is on the list of one above it.
    ///
    /// No time enters into it: a thief can write any date, and an expired list is still right.
    pub fn revokes(&self, chain: &[Certificate]) -> bool {
        self.check_not_revoked(chain).is_err()
    }

    pub(super) fn check_not_revoked(&self, chain: &[Certificate]) -> Result<(), StatementError> {
        for list in self.lists.iter() {
            let issuer = list.issuer().public_key();
            for (position, certificate) in chain.iter().enumerate() {
                if !list.contains(certificate.public_key()) {
                    continue;
                }
                let mut from_here = chain[position..].iter();
                if from_here.any(|it| issuer.verify_packet(it.packet()).is_ok()) {
                    let key = certificate.key_name().clone();
                    let list = list.name().as_name().clone();
                    return Err(StatementError::Revoked { key, list });
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").finish_non_exhaustive()
    }
}

fn is_same_key(a: &Certificate, b: &Certificate) -> bool {
    a.identity() == b.identity() && a.public_key() == b.public_key()
}
