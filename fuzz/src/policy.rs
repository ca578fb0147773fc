//! The trust policy over many runs, against a source that offers what it likes each time.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::FutureExt;
use ndnseal_packet::Name;
use ndnseal_proto::source::ResolveRequest;
use ndnseal_proto::trust_policy::{Network, Records, TrustOptions, TrustPolicy};
use ndnseal_proto::{Error, Instant};
use ndnseal_security::{
    Algorithm, Certificate, Manifest, Proof, PublicationName, ReleaseChange, Releases,
    RevocationList, Scheme, Signer, Statement, Timestamp, VerifiedManifest,
};

use crate::fixture::{
    ANCHOR, IMPOSTOR, PUBLISHER, Published, VALID_FOR, key, name, now, options, trust,
};
use crate::script::Script;

const NAME: &str = "/a/b/file";
const TAG: &str = "stable";
/// The signer of each version, from 1.
const SIGNERS: [Who; 6] =
    [Who::Honest, Who::Thief, Who::Honest, Who::Honest, Who::Thief, Who::Impostor];

#[derive(Clone, Copy, PartialEq)]
enum Who {
    Honest,
    Thief,
    Impostor,
}

/// The release statements, from the oldest: the signer, what it withdraws, and what it tags. None
/// was signed with knowledge of another.
const RELEASES: [(Who, Option<u64>, u64); 5] = [
    (Who::Honest, None, 4),
    (Who::Honest, Some(4), 3),
    (Who::Honest, Some(3), 1),
    (Who::Thief, Some(1), 5),
    (Who::Impostor, Some(1), 6),
];
/// The position of the first of them in [`OFFERS`].
const FIRST_RELEASES: usize = 8;

/// Something that the source may offer.
struct Offer {
    manifest: Manifest,
    chain: Vec<Certificate>,
    content: Vec<u8>,
}

impl Offer {
    fn of(statement: &Statement) -> Self {
        let (manifest, content) = (statement.manifest().clone(), statement.content().to_vec());
        Self { manifest, chain: statement.chain().into(), content }
    }
}

/// The versions, the list that revokes the thief, a later list that does not, and [`RELEASES`].
static OFFERS: LazyLock<Vec<Offer>> = LazyLock::new(|| {
    let stolen = key(Algorithm::Ed25519, 9);
    let chain = ANCHOR.certify(&name("/a/b"), stolen.public_key(), now(), VALID_FOR).unwrap();
    let thief = Signer::new(stolen, chain).unwrap();
    let mut offers = Vec::new();
    let signer_of = |who| match who {
        Who::Honest => &*PUBLISHER,
        Who::Thief => &thief,
        Who::Impostor => &*IMPOSTOR,
    };
    for (version, signer) in (1..).zip(SIGNERS.map(signer_of)) {
        let options = options(Scheme::Blake3Merkle, 1024, Proof::Full);
        let manifest =
            Published::new(&format!("{NAME}/v={version}"), b"", signer, &options).manifest;
        offers.push(Offer { manifest, chain: signer.chain().into(), content: Vec::new() });
    }
    for (revoked, at) in [(&[thief.chain()][..], now()), (&[], now().plus(Duration::from_secs(1)))]
    {
        let list = RevocationList::sign(&ANCHOR, None, revoked, at, VALID_FOR).unwrap();
        offers.push(Offer::of(&list));
    }
    for (second, (who, withdrawn, tagged)) in (0..).zip(RELEASES) {
        let at = now().plus(Duration::from_secs(second));
        let sign = |previous: &[_], change: Option<ReleaseChange<'_>>| {
            Releases::sign(signer_of(who), &name(NAME), previous, change, at).unwrap()
        };
        let (tag, target) = (TAG.parse().unwrap(), offers[tagged as usize - 1].manifest.clone());
        let withdrawn = withdrawn.map(|version| offers[version as usize - 1].manifest.clone());
        let first = sign(&[], withdrawn.as_ref().map(ReleaseChange::WithdrawManifest));
        offers.push(Offer::of(&sign(&[first], Some(ReleaseChange::Tag(&tag, &target)))));
    }
    offers
});

/// Each run is a new policy over the same records. Three bytes say what is on offer and asked for.
pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(&input[..input.len().min(48)]);
    let records = Records::temporary();
    let mut accepted: Vec<u64> = Vec::new();
    let mut learnt = BTreeSet::new();
    while !script.is_empty() {
        let source = ScriptedSource(u16::from_le_bytes([script.byte(), script.byte()]));
        let asked = script.below(16) as u64;
        let (pinned, is_tagged) = (Some(asked).filter(|it| (1..=6).contains(it)), asked > 12);
        let wanted = pinned.map_or(name(NAME), |version| name(NAME).with_version(version));
        let policy = TrustPolicy::new(trust(), records.clone(), TrustOptions::default());
        let outcome = match is_tagged {
            true => policy.open_tag(&source, &wanted, &TAG.parse().unwrap()).now_or_never(),
            false => policy.open(&source, &wanted, None).now_or_never(),
        };
        let opened = outcome.unwrap().ok().map(|manifest| manifest.name().version());

        let knows = records.lists().unwrap().iter().any(|list| list.keys().len() > 0);
        let shows = source.offers(6) && !source.offers(7);
        assert!(knows || !shows || opened.is_none(), "a list on offer was passed over");
        let is_revoked = |who: Who| knows && who == Who::Thief;

        // The newest statement on offer that is not revoked is read, and none is forgotten.
        let mut offered = (0..RELEASES.len()).rev().filter(|it| source.offers(FIRST_RELEASES + it));
        let read = offered.find(|&it| !is_revoked(RELEASES[it].0));
        let read = read.filter(|&it| RELEASES[it].0 != Who::Impostor);
        learnt.extend(read);
        let statements = learnt.iter().map(|&it| RELEASES[it]).filter(|it| !is_revoked(it.0));
        let is_withdrawn = |version| statements.clone().any(|it| it.1 == Some(version));

        let signer = |version: u64| SIGNERS[version as usize - 1];
        // A withdrawal names its manifest, so it outlasts the revocation of its key.
        let was_withdrawn = |version| learnt.iter().any(|&it| RELEASES[it].1 == Some(version));
        let stands = |&version: &u64| !is_revoked(signer(version)) && !was_withdrawn(version);
        // One that is read after the revocation counts in this run, and lowers no floor.
        let newest = (0..RELEASES.len()).rfind(|it| source.offers(FIRST_RELEASES + it));
        let late = newest.map(|it| RELEASES[it]).filter(|it| is_revoked(it.0)).and_then(|it| it.1);
        let on_offer = (1..=6).filter(|&version| source.offers(version as usize - 1));
        let mut candidates = on_offer.filter(stands).filter(|&it| Some(it) != late);
        let expected = if is_tagged {
            let mut moves = statements.clone().rev().map(|it| it.2).peekable();
            let latest = moves.peek().copied();
            let tagged = moves.find(|&it| Some(it) <= latest && !is_withdrawn(it));
            candidates.find(|&it| read.is_some() && Some(it) == tagged)
        } else if pinned.is_some() {
            candidates.find(|&it| Some(it) == pinned)
        } else {
            let lowest = accepted.iter().copied().filter(stands).max();
            candidates.next_back().filter(|&it| Some(it) >= lowest)
        };
        assert_eq!(opened, expected.filter(|&it| signer(it) != Who::Impostor));
        if let Some(version) = opened {
            // The records hold a signer's highest version, and the one before it.
            let own = accepted.iter().copied().filter(|&it| signer(it) == signer(version));
            let highest = own.filter(|&it| !is_withdrawn(it)).max();
            if highest < Some(version) {
                let is_kept =
                    |it| signer(it) != signer(version) || it > version || Some(it) == highest;
                accepted.retain(|&it| is_kept(it));
                accepted.push(version);
            }
        }
    }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let script = |runs: &[(u8, u8, u8)]| runs.iter().flat_map(|it| [it.0, it.1, it.2]).collect();
    vec![
        // An honest version, a thief's, the revocation, a rollback, and the list made anew.
        script(&[
            (0b100, 0, 0),
            (0b1_0000, 0, 0),
            (0b101_0001, 0, 0),
            (0b1, 0, 1),
            (0b1001_0100, 0, 0),
            (0b10_0000, 0, 0),
        ]),
        // A tag, a withdrawal, a stale source, a thief's statement, and its revocation.
        script(&[
            (0b1101, 0b1, 15),
            (0b1101, 0b10, 0),
            (0b1101, 0b1, 15),
            (0b1_1101, 0b1000, 15),
            (0b101_1101, 0b100, 15),
        ]),
    ]
}

/// Offers those of [`OFFERS`] whose bits are set, and answers at once.
struct ScriptedSource(u16);

impl ScriptedSource {
    fn offers(&self, position: usize) -> bool {
        self.0 >> position & 1 == 1
    }

    fn under(&self, prefix: &Name) -> impl Iterator<Item = &'static Offer> {
        let offered = (0..).zip(&*OFFERS).filter(|(position, _)| self.offers(*position));
        offered.map(|(_, it)| it).filter(|it| it.manifest.name().is_called(prefix))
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
