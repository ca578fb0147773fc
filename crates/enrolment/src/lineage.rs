//! Which certificate was got with which, so that a thief cannot outrun a revocation by moving to a
//! new key.

use std::collections::{BTreeMap, BTreeSet};

use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Hash};

use crate::Issue;

/// The issued certificates, oldest first. One got by PIN starts a new line of descent.
#[derive(Default)]
pub(crate) struct Lineage(Vec<Entry>);

struct Entry {
    certificate: Name,
    key_name: Name,
    key_digest: Hash,
    credential: Option<Name>,
}

impl Lineage {
    pub(crate) fn add(&mut self, issue: &Issue) {
        let (key_name, key_digest) = key_of(&issue.certificate);
        self.0.push(Entry {
            certificate: issue.certificate.name().clone(),
            key_name: key_name.clone(),
            key_digest,
            credential: issue.credential.clone(),
        });
    }

    /// The certificates that are of a `revoked` key or descend from one, each with that key's name.
    ///
    /// A key matches by its digest or by its name. The name is all that is recorded of a credential
    /// that was issued by hand.
    pub(crate) fn descendants<'a>(
        &self,
        revoked: impl IntoIterator<Item = (&'a Name, Hash)>,
    ) -> BTreeMap<&Name, Name> {
        let (names, digests): (BTreeSet<_>, BTreeSet<_>) = revoked.into_iter().unzip();
        let mut found = BTreeMap::new();
        if names.is_empty() {
            return found;
        }
        for entry in &self.0 {
            let inherited = entry.credential.as_ref().and_then(|credential| {
                let key_name = Certificate::key_name_in(credential);
                key_name.filter(|it| names.contains(it)).or_else(|| found.get(credential).cloned())
            });
            let own = || digests.contains(&entry.key_digest).then(|| entry.key_name.clone());
            if let Some(revoked) = inherited.or_else(own) {
                found.insert(&entry.certificate, revoked);
            }
        }
        found
    }
}

/// The key in `certificate`, as a revocation list names it.
pub(crate) fn key_of(certificate: &Certificate) -> (&Name, Hash) {
    (certificate.key_name(), certificate.public_key().digest())
}
