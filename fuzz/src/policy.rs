//! The trust policy over many runs, against a source that offers what it likes each time.

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::FutureExt;
use ndnseal_packet::Name;
use ndnseal_proto::source::ResolveRequest;
use ndnseal_proto::trust_policy::{Network, Records, TrustOptions, TrustPolicy};
use ndnseal_proto::{Error, Instant};
use ndnseal_security::{
    Algorithm, Certificate, Manifest, Proof, PublicationName, RevocationList, Scheme, Signer,
    Timestamp, VerifiedManifest,
};

use crate::fixture::{
    ANCHOR, IMPOSTOR, PUBLISHER, Published, VALID_FOR, key, name, now, options, trust,
};
use crate::script::Script;

const NAME: &str = "/a/b/file";
/// The signer of each version, from 1.
const SIGNERS: [Who; 6] =
    [Who::Honest, Who::Thief, Who::Honest, Who::Honest, Who::Thief, Who::Impostor];

#[derive(Clone, Copy, PartialEq)]
enum Who {
    Honest,
    Thief,
    Impostor,
}

/// Something that the source may offer.
struct Offer {
    manifest: Manifest,
    chain: Vec<Certificate>,
    content: Vec<u8>,
}

/// The versions, then the list that revokes the thief, then a later list that does not.
static OFFERS: LazyLock<Vec<Offer>> = LazyLock::new(|| {
    let stolen = key(Algorithm::Ed25519, 9);
    let chain = ANCHOR.certify(&name("/a/b"), stolen.public_key(), now(), VALID_FOR).unwrap();
    let thief = Signer::new(stolen, chain).unwrap();
    let mut offers = Vec::new();
    for (version, who) in (1..).zip(SIGNERS) {
        let signer = match who {
            Who::Honest => &*PUBLISHER,
            Who::Thief => &thief,
            Who::Impostor => &*IMPOSTOR,
        };
        let options = options(Scheme::Blake3Merkle, 1024, Proof::Full);
        let manifest =
            Published::new(&format!("{NAME}/v={version}"), b"", signer, &options).manifest;
        offers.push(Offer { manifest, chain: signer.chain().into(), content: Vec::new() });
    }
    for (revoked, at) in [(&[thief.chain()][..], now()), (&[], now().plus(Duration::from_secs(1)))]
    {
        let list = RevocationList::sign(&ANCHOR, None, revoked, at, VALID_FOR).unwrap();
        let (manifest, content) = (list.manifest().clone(), list.content().to_vec());
        offers.push(Offer { manifest, chain: list.chain().into(), content });
    }
    offers
});

/// Each run is a new policy over the same records. Two bytes say what is on offer and asked for.
pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(&input[..input.len().min(32)]);
    let records = Records::temporary();
    let mut accepted: Vec<u64> = Vec::new();
    while !script.is_empty() {
        let source = ScriptedSource(script.byte());
        let pinned = Some(script.below(16) as u64).filter(|version| (1..=6).contains(version));
        let wanted = pinned.map_or(name(NAME), |version| name(NAME).with_version(version));
        let policy = TrustPolicy::new(trust(), records.clone(), TrustOptions::default());
        let outcome = policy.open(&source, &wanted, None).now_or_never().unwrap();
        let opened = outcome.ok().map(|manifest| manifest.name().version());

        let knows = records.lists().unwrap().iter().any(|list| list.keys().len() > 0);
        let shows = source.offers(6) && !source.offers(7);
        assert!(knows || !shows || opened.is_none(), "a list on offer was passed over");
        let signer = |version: u64| SIGNERS[version as usize - 1];
        let stands = |version: &u64| !knows || signer(*version) != Who::Thief;
        let on_offer = (1..=6).filter(|&version| source.offers(version as usize - 1));
        let mut candidates = on_offer.filter(stands).filter(|&it| pinned.unwrap_or(it) == it);
        let lowest = accepted.iter().copied().filter(stands).max().filter(|_| pinned.is_none());
        let expected = candidates.next_back();
        let expected = expected.filter(|&it| signer(it) != Who::Impostor && Some(it) >= lowest);
        assert_eq!(opened, expected);
        accepted.extend(opened);
    }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    // An honest version, a thief's, the revocation, a rollback, and the list made anew.
    vec![vec![0b100, 0, 0b1_0000, 0, 0b101_0001, 0, 0b1, 1, 0b1001_0100, 0, 0b10_0000, 0]]
}

/// Offers those of [`OFFERS`] whose bits are set, and answers at once.
struct ScriptedSource(u8);

impl ScriptedSource {
    fn offers(&self, position: usize) -> bool {
        self.0 >> position & 1 == 1
    }

    fn under(&self, prefix: &Name) -> impl Iterator<Item = &'static Offer> {
        let offered = (0..).zip(&*OFFERS).filter(|(position, _)| self.offers(*position));
        offered.map(|(_, it)| it).filter(|it| it.manifest.name().as_name().starts_with(prefix))
    }
}

impl Network for ScriptedSource {
    async fn resolve(&self, request: ResolveRequest) -> Result<VerifiedManifest, Error> {
        let offer =
            self.under(&request.name).last().ok_or(Error::NotServed(request.name.clone()))?;
        let name = offer.manifest.name();
        if name.version() < request.min_version {
            return Err(Error::Rollback(name.as_name().clone(), request.min_version));
        }
        Ok(request.trust.verify(&offer.manifest, &offer.chain, &[], request.at)?)
    }

    async fn check_offered(&self, prefix: &Name, _: Duration) -> Result<(), Error> {
        self.under(prefix).next().map(drop).ok_or(Error::NotServed(prefix.clone()))
    }

    async fn catalog(&self, prefix: &Name) -> Result<Vec<PublicationName>, Error> {
        Ok(self.under(prefix).map(|offer| offer.manifest.name().clone()).collect())
    }

    async fn versions(&self, name: &Name) -> Result<Vec<PublicationName>, Error> {
        self.catalog(name).await
    }

    async fn read(&self, manifest: &VerifiedManifest) -> Result<Vec<u8>, Error> {
        Ok(self.under(manifest.name().as_name()).next().unwrap().content.clone())
    }

    fn source_count(&self) -> usize {
        1
    }

    fn timeout(&self) -> Duration {
        Duration::ZERO
    }

    async fn sleep(&self, _: Duration) {}

    fn now(&self) -> Instant {
        Instant::now()
    }

    fn time(&self) -> Timestamp {
        now()
    }
}
