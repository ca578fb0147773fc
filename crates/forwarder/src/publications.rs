//! The manifests that a verifying cache knows, and what they say about a packet.

use std::convert::Infallible;

use foldhash::HashMap;
use ndnseal_packet::{Data, Interest, Name};
use ndnseal_security::{
    Certificate, PublicationName, Role, Timestamp, Trust, VerifiedManifest, Verifier,
    belongs_to_manifest,
};

use crate::key::{Keys, NameHasher};

/// Bytes of manifests and verifiers: about 500 small publications, or 15 of 1 GiB.
const CAPACITY: usize = 64 << 20;

/// A certificate with its key expanded; ML-DSA-87's matrix is the largest, at 56 KiB.
const CERTIFICATE_COST: usize = 96 << 10;

/// Certificates kept for the objects of other programs: eight chains of the greatest length.
const MAX_CERTIFICATES: usize = 64;

/// A verifier remembers up to 4,096 parents of about 100 bytes on each level of a proof.
const MEMO_SLOTS: u64 = 4096;
const MEMO_SLOT_COST: u64 = 100;

/// What a packet under a trusted name is. A packet that claims a weaker signature than its name
/// calls for gains nothing by that.
#[derive(Debug)]
pub(crate) enum Verdict {
    /// The packet matches what a trusted key signed.
    Genuine,
    /// The packet does not match what a trusted key signed.
    Forged,
    /// That depends on a manifest or on certificates that have to be fetched.
    Unknown(PublicationName),
    /// No manifest speaks for such a name: discovery, a retry, a certificate, another application.
    Unverifiable,
}

/// Verified manifests by the hash of their publication's name, least recently used out first.
#[derive(Debug, Default)]
pub(crate) struct Publications {
    known: HashMap<u64, Publication>,
    uses: u64,
    /// The chains of segments that were each signed by themselves, newest first.
    certificates: Vec<Certificate>,
}

#[derive(Debug)]
struct Publication {
    verifier: Verifier,
    valid_until: Timestamp,
    cost: usize,
    last_use: u64,
}

impl Publications {
    pub(crate) fn insert(&mut self, manifest: &VerifiedManifest, hasher: &NameHasher) {
        let segments = manifest.segmentation().segments();
        let memo = (1..=manifest.proof_len(0)).map(|level| {
            segments.div_ceil(1 << level).next_power_of_two().min(MEMO_SLOTS) * MEMO_SLOT_COST
        });
        let cost = memo.sum::<u64>() as usize
            + size_of_val(manifest.cap())
            + 2 * manifest.packet().wire().len()
            + manifest.chain().len() * CERTIFICATE_COST;
        while self.known.values().map(|known| known.cost).sum::<usize>() + cost > CAPACITY
            && let Some((&oldest, _)) = self.known.iter().min_by_key(|(_, known)| known.last_use)
        {
            self.known.remove(&oldest);
        }
        let verifier = manifest.verifier();
        let valid_until = manifest.valid_until();
        let publication = Publication { verifier, valid_until, cost, last_use: self.uses };
        self.known.insert(hasher.hash(manifest.name().as_name()), publication);
    }

    pub(crate) fn insert_chain(&mut self, chain: &[Certificate]) {
        self.certificates.retain(|known| !chain.contains(known));
        self.certificates.splice(..0, chain.iter().cloned());
        self.certificates.truncate(MAX_CERTIFICATES);
    }

    #[inline]
    pub(crate) fn judge(
        &mut self,
        data: &Data,
        keys: Keys,
        hasher: &NameHasher,
        trust: &Trust,
        at: Timestamp,
    ) -> Verdict {
        if let Some(verifier) = self.get(keys.prefix(keys.depth().saturating_sub(1)).hash, at)
            && verifier.manifest().name().segment_index(data.name()).is_some()
        {
            return verifier.verify(data.clone()).map_or(Verdict::Forged, |_| Verdict::Genuine);
        }
        let (name, page) = match Role::of(data.name()) {
            Role::Segment(name, _) => {
                let is_signed = !belongs_to_manifest(data)
                    && trust.verify_data(data.clone(), &self.certificates, at).is_ok();
                return if is_signed { Verdict::Genuine } else { Verdict::Unknown(name) };
            }
            Role::Manifest(name) => (name, None),
            Role::Page(name, index) => (name, Some(index)),
            _ => return Verdict::Unverifiable,
        };
        let known = self.get(hasher.hash(name.as_name()), at).map(|verifier| verifier.manifest());
        let is_genuine = known.is_some_and(|manifest| {
            let whole = match page {
                None => Some(manifest.packet().clone()),
                Some(index) => index.try_into().ok().and_then(|index| manifest.pages().nth(index)),
            };
            served_as(data.name(), whole).as_ref() == Some(data)
        });
        // A manifest that differs may have been signed again, so it gets a look-up of its own.
        if is_genuine { Verdict::Genuine } else { Verdict::Unknown(name) }
    }

    #[inline]
    pub(crate) fn get(&mut self, hash: u64, at: Timestamp) -> Option<&mut Verifier> {
        let publication = self.known.get_mut(&hash).filter(|known| at <= known.valid_until)?;
        self.uses += 1;
        publication.last_use = self.uses;
        Some(&mut publication.verifier)
    }
}

/// What an honest producer of `whole` serves under `name`: the packet itself, or a piece of it.
fn served_as(name: &Name, whole: Option<Data>) -> Option<Data> {
    let find = |name: &Name| Ok::<_, Infallible>(whole.filter(|whole| whole.name() == name));
    let Ok(answer) = ndnseal_security::answer(&Interest::builder(name.clone()).build(), find);
    answer
}

/// Whether an Interest of this name asks for something that a manifest speaks for.
pub(crate) fn is_guarded(name: &Name) -> bool {
    matches!(Role::of(name), Role::Segment(..) | Role::Manifest(_) | Role::Page(..))
        || PublicationName::parse(name).is_some()
}
