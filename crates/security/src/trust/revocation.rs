//! Holding a chain against revocation lists.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::panic::RefUnwindSafe;

use ndnseal_packet::Name;

use crate::keys::key_name_of;
use crate::{Certificate, Error, MAX_CHAIN_LEN, RevocationList, StatementError, Timestamp, Trust};

/// Bounds what the thief of an issuer's key can make a consumer hold. An honest key needs only one.
const MAX_LISTS_OF_ONE_KEY: usize = 64;

/// Is told of the lists that verifications lack.
#[derive(Clone)]
pub(super) struct Watcher(Arc<dyn Fn(&Certificate) + Send + Sync + RefUnwindSafe>);

impl Trust {
    /// This trust with `list`. Revocations only accumulate: a list is dropped only for a later one
    /// of the same key that revokes all that it does.
    ///
    /// A list needs no trust of its own, since it counts only below the key that signed it.
    /// [`RevocationList`] has an example.
    #[must_use]
    pub fn with_list(&self, list: RevocationList) -> Self {
        if self.lists.iter().any(|held| held.supersedes(&list)) {
            return self.clone();
        }
        let (mut own, others): (Vec<_>, Vec<_>) = (self.lists.iter())
            .filter(|held| !list.supersedes(held))
            .chain([&list])
            .partition(|held| is_same_key(held.issuer(), list.issuer()));
        if own.len() > MAX_LISTS_OF_ONE_KEY {
            // The oldest were signed before any theft of the key, and the newest shows freshness.
            own.sort_by_key(|held| held.name().version());
            own.remove(MAX_LISTS_OF_ONE_KEY - 1);
        }
        Self { lists: others.into_iter().chain(own).cloned().collect(), ..self.clone() }
    }

    /// This trust with all of `lists`.
    #[must_use]
    pub fn with_all_lists<'a>(&self, lists: impl IntoIterator<Item = &'a RevocationList>) -> Self {
        lists.into_iter().fold(self.clone(), |trust, list| trust.with_list(list.clone()))
    }

    /// The revocation lists in force. One key has several if its later ones omit a revocation.
    pub fn lists(&self) -> &[RevocationList] {
        &self.lists
    }

    /// The newest list of the key in `issuer`.
    pub fn list_of(&self, issuer: &Certificate) -> Option<&RevocationList> {
        let own = self.lists.iter().filter(|list| is_same_key(list.issuer(), issuer));
        own.max_by_key(|list| list.name().version())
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
    ///
    /// Where the chain ends at an anchor that was itself issued, this includes that anchor's
    /// issuers, as far as they are known.
    pub fn issuers_of<'a>(&'a self, chain: &'a [Certificate]) -> Vec<&'a Certificate> {
        self.extended(chain).into_iter().skip(1).rev().collect()
    }

    /// The name of the key that issued the top of `chain`, if its certificate is not at hand.
    pub fn unknown_issuer_of(&self, chain: &[Certificate]) -> Option<Name> {
        issuer_name(self.extended(chain).last()?)
    }

    /// `chain`, followed by the known issuers of its last certificate.
    fn extended<'a>(&'a self, chain: &'a [Certificate]) -> Vec<&'a Certificate> {
        let mut chain: Vec<_> = chain.iter().collect();
        while chain.len() < 2 * MAX_CHAIN_LEN
            && let Some(&top) = chain.last()
            && let Some(name) = issuer_name(top)
        {
            let in_lists = self.lists.iter().flat_map(|list| list.chain());
            let mut known = self.anchors.iter().chain(&*self.issuers).chain(in_lists);
            let Some(issuer) = known.find(|it| *it.key_name() == name && has_issued(it, top))
            else {
                break;
            };
            chain.push(issuer);
        }
        chain
    }

    /// Whether the key in `issuer` stands above an anchor, so that its list can revoke that anchor.
    pub(super) fn is_above_anchor(&self, issuer: &Certificate) -> bool {
        self.issuers.iter().any(|known| is_same_key(known, issuer))
            || self.anchors.iter().any(|it| !it.is_self_signed() && has_issued(issuer, it))
    }

    /// Whether what `issuer` certifies is refused without a current list.
    ///
    /// Any certificate of its key that is at hand may declare that, so an older one undoes nothing.
    pub fn requires_list_of(&self, issuer: &Certificate) -> bool {
        let known = self.anchors.iter().chain(self.lists.iter().map(RevocationList::issuer));
        let mut own = known.chain([issuer]).filter(|it| is_same_key(it, issuer));
        own.any(Certificate::publishes_revocations)
    }

    /// Whether `chain` is refused without a current list of `issuer`, one of its
    /// [issuers](Self::issuers_of). A key above the anchors cannot demand that: the user has
    /// vouched for the anchor, and may use sources that carry nothing of that key.
    pub fn requires_list_for(&self, chain: &[Certificate], issuer: &Certificate) -> bool {
        let mut trusted = chain.iter().chain(&*self.anchors);
        trusted.any(|it| is_same_key(it, issuer)) && self.requires_list_of(issuer)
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
            if !self.requires_list_for(chain, issuer) {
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

    /// Refuses `chain` if it is [revoked](Self::revokes), and names the key and the list.
    pub fn check_not_revoked(&self, chain: &[Certificate]) -> Result<(), StatementError> {
        if self.lists.iter().all(|list| list.keys().len() == 0) {
            return Ok(());
        }
        let chain = self.extended(chain);
        let unknown_issuer = chain.last().and_then(|top| issuer_name(top));
        for list in self.lists.iter() {
            // Where the chain breaks off, nothing can prove who is above it, so names must do.
            let above_break =
                unknown_issuer.as_ref().filter(|key| may_be_above(list.issuer(), key));
            let listed = (0..chain.len()).find(|&position| {
                list.contains(chain[position].public_key())
                    && (above_break.is_some()
                        || chain[position..].iter().any(|it| has_issued(list.issuer(), it)))
            });
            let key = match listed {
                Some(position) => Some(chain[position].key_name()),
                None => above_break.filter(|&name| list.keys().any(|key| key.name == name)),
            };
            if let Some(key) = key {
                let list = list.name().as_name().clone();
                return Err(StatementError::Revoked { key: key.clone(), list });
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

fn has_issued(issuer: &Certificate, subject: &Certificate) -> bool {
    issuer.public_key().verify_packet(subject.packet()).is_ok()
}

/// The name of the key that issued `certificate`, unless that is its own.
fn issuer_name(certificate: &Certificate) -> Option<Name> {
    certificate.issuer().filter(|_| !certificate.is_self_signed()).and_then(key_name_of)
}

/// Whether the naming rules let the key in `issuer` stand above the key called `key_name`.
fn may_be_above(issuer: &Certificate, key_name: &Name) -> bool {
    let is_shorter = issuer.key_name().len() < key_name.len();
    key_name.starts_with(issuer.identity())
        && (is_shorter || issuer.is_self_signed() && issuer.key_name() != key_name)
}
