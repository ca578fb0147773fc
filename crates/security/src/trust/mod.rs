//! From anchors, along a chain of certificates, to a manifest or packet that can be believed.

mod certificate;
mod data;
mod manifest;
mod releases;
mod revocation;
mod statement;

use alloc::sync::Arc;
use alloc::vec::Vec;

pub use data::VerifiedData;
pub(crate) use manifest::SignedManifest;
pub use manifest::VerifiedManifest;
use ndnseal_packet::{Data, Name};

use self::revocation::Watcher;
use crate::keys::key_name_of;
use crate::{Certificate, Error, Manifest, Releases, RevocationList, Timestamp};

/// The most certificates from a publisher to its anchor, both included.
pub const MAX_CHAIN_LEN: usize = 8;

/// The anchors: certificates that are believed as they stand. Cloning it is cheap.
///
/// A key may sign names under its identity, and may certify strictly longer identities. An anchor
/// may also certify other keys of its own identity. Every chain is also held against the
/// [revocation lists](Self::with_list) that it has been given.
///
/// ```
/// use ndnseal_security::Trust;
#[doc = example_manifest!()]
///
/// let trust = Trust::new([signer.certificate().clone()]);
/// let verified = trust.verify(&manifest, signer.chain(), &[], now)?;
/// assert_eq!(verified.chain()[0].identity().to_string(), "/lab");
/// assert!(!trust.covers(&"/elsewhere".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Trust {
    anchors: Arc<[Certificate]>,
    /// Issuers of the anchors. They vouch for nothing, but their revocation lists count.
    issuers: Arc<[Certificate]>,
    /// The newest list of each key, and older ones that revoke a key which it omits.
    lists: Arc<[RevocationList]>,
    /// The statements whose withdrawals and tags count.
    releases: Arc<[Releases]>,
    /// Whether a declared list may be missing or expired.
    defers_lists: bool,
    watcher: Option<Watcher>,
}

impl Trust {
    /// Trusts `anchors`, each for the names under its identity.
    pub fn new(anchors: impl IntoIterator<Item = Certificate>) -> Self {
        Self {
            anchors: anchors.into_iter().collect(),
            issuers: Arc::new([]),
            lists: Arc::new([]),
            releases: Arc::new([]),
            defers_lists: false,
            watcher: None,
        }
    }

    /// Trusts the certificates that `file` is about.
    ///
    /// The issuers that the file carries do not become anchors. They only show whose revocation
    /// lists can revoke the anchors.
    pub fn read(file: &[u8]) -> Result<Self, Error> {
        let anchors = Certificate::read_all(file)?;
        let mut issuers = Vec::new();
        for anchor in &anchors {
            issuers.extend(Certificate::read_chain_of(file, anchor.public_key())?.split_off(1));
        }
        Ok(Self { issuers: issuers.into(), ..Self::new(anchors) })
    }

    /// This trust, with the anchors of `other` too.
    #[must_use]
    pub fn with_anchors_of(&self, other: &Self) -> Self {
        let anchors = [&*self.anchors, &*other.anchors].concat().into();
        let issuers = [&*self.issuers, &*other.issuers].concat().into();
        Self { anchors, issuers, ..self.clone() }
    }

    /// The anchors.
    pub fn anchors(&self) -> &[Certificate] {
        &self.anchors
    }

    /// Whether `name` is under the identity of an anchor.
    pub fn covers(&self, name: &Name) -> bool {
        self.anchors.iter().any(|anchor| name.starts_with(anchor.identity()))
    }

    /// Whether a publication called `prefix` could verify: it is [covered](Self::covers), or it is
    /// the revocation list of a key that may have issued an anchor.
    pub fn may_verify(&self, prefix: &Name) -> bool {
        let is_below_list = |anchor: &Certificate| {
            !anchor.is_self_signed()
                && anchor.identity().starts_with(&prefix.prefix(prefix.len() - 2))
        };
        self.covers(prefix)
            || RevocationList::is_name(prefix) && self.anchors.iter().any(is_below_list)
    }

    /// The certificates from the signer of `link` to an anchor, each link checked, and no key revoked.
    fn chain_of(
        &self,
        link: Link<'_>,
        certificates: &[Certificate],
        at: Timestamp,
    ) -> Result<Vec<Certificate>, Error> {
        let chain = self.path(link, certificates, Some(at))?;
        self.check_revocations(&chain, at)?;
        Ok(chain)
    }

    /// The certificates from the signer of `link` to an anchor. With no time, dates are not judged.
    ///
    /// Identities get shorter at each step short of the anchor, so a chain cannot loop.
    fn path<'a>(
        &'a self,
        mut link: Link<'a>,
        certificates: &'a [Certificate],
        at: Option<Timestamp>,
    ) -> Result<Vec<Certificate>, Error> {
        if !self.covers(link.name) {
            return Err(Error::NoAnchor(link.name.clone()));
        }
        let mut path = Vec::new();
        while path.len() < MAX_CHAIN_LEN {
            let key_name = key_name_of(link.locator)
                .ok_or_else(|| Error::UntrustedKey(link.locator.clone()))?;
            let is_named = |certificate: &&Certificate| *certificate.key_name() == key_name;
            if let Some(anchor) = link.signer_among(self.anchors.iter().filter(is_named), at)? {
                path.push(anchor.clone());
                return Ok(path);
            }

            let identity = key_name.prefix(key_name.len() - 2);
            if !link.name.starts_with(&identity) || link.certifies && *link.name == identity {
                return Err(Error::OutsideNamespace(identity, link.packet.name().clone()));
            }
            if !self.covers(&identity) {
                return Err(Error::UntrustedKey(key_name));
            }
            let named = certificates.iter().filter(is_named);
            if named.clone().next().is_none() {
                return Err(Error::MissingCertificate(link.locator.clone()));
            }
            let issued = named.filter(|certificate| !certificate.is_self_signed());
            let Some(signer) = link.signer_among(issued, at)? else {
                return Err(Error::UntrustedKey(key_name));
            };
            path.push(signer.clone());
            link = Link {
                packet: signer.packet(),
                locator: signer.issuer().expect("what is not self-signed names its issuer"),
                name: signer.identity(),
                certifies: true,
            };
        }
        Err(Error::ChainTooLong)
    }
}

/// A signed packet, and the name that its signer needs authority over.
struct Link<'a> {
    packet: &'a Data,
    locator: &'a Name,
    name: &'a Name,
    certifies: bool,
}

impl<'a> Link<'a> {
    fn of(manifest: &'a Manifest) -> Self {
        Self {
            packet: manifest.packet(),
            locator: manifest.key_locator(),
            name: manifest.name().prefix(),
            certifies: false,
        }
    }

    /// The first of `candidates` that passes, since a renewed certificate may stand beside its
    /// expired predecessor. If there are some and none passes, the last one's error.
    fn signer_among<'c>(
        &self,
        candidates: impl Iterator<Item = &'c Certificate>,
        at: Option<Timestamp>,
    ) -> Result<Option<&'c Certificate>, Error> {
        let mut outcome = Ok(None);
        for candidate in candidates {
            match self.check(candidate, at) {
                Ok(()) => return Ok(Some(candidate)),
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    fn check(&self, signer: &Certificate, at: Option<Timestamp>) -> Result<(), Error> {
        if !self.name.starts_with(signer.identity()) {
            return Err(Error::OutsideNamespace(
                signer.identity().clone(),
                self.packet.name().clone(),
            ));
        }
        signer.public_key().verify_packet(self.packet)?;
        at.map_or(Ok(()), |at| signer.check_validity(at))
    }
}
