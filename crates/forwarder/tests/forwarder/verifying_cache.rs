//! A verifying cache between a consumer, a cheap upstream and a dear one.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use ndnseal_format::run;
use ndnseal_forwarder::{Counters, FaceId};
use ndnseal_packet::{Component, Data, Interest, InterestBuilder, NackReason, Name, Packet};
use ndnseal_security::{
    Algorithm, Manifest, Plan, PrivateKey, PublicationName, Scheme, SignOptions, Signer, Timestamp,
    Tree, Trust,
};

use crate::common::{Bench, Sent, ask, name};

const NOW: u64 = 1_800_000_000;
const DAY: Duration = Duration::from_secs(86_400);

fn key(algorithm: Algorithm, seed: u8) -> PrivateKey {
    PrivateKey::from_seed(algorithm, &vec![seed; algorithm.seed_len()]).unwrap()
}

fn anchor(algorithm: Algorithm, seed: u8) -> Signer {
    Signer::self_signed(key(algorithm, seed), &name("/p"), Timestamp::from_unix(NOW), DAY).unwrap()
}

/// Four segments of `/p/a/v=1`, then the manifest, then the certificates.
fn publish(signer: &Signer, scheme: Scheme, fill: u8) -> Vec<Data> {
    let mut options = SignOptions::default();
    (options.scheme, options.segment_size) = (scheme, Some(1024));
    let publication = PublicationName::parse(&name("/p/a/v=1")).unwrap();
    let plan = Plan::new(publication, 4096, signer, &options, Timestamp::from_unix(NOW)).unwrap();
    let (content, mut leaves) = ([fill; 1024], Vec::new());
    plan.segmentation().leaves(0, &content.repeat(4), &mut leaves);
    let tree = Tree::new(scheme.tree_hash(), leaves);
    let manifest = plan.sign(&tree).unwrap();
    let segments = (0..4).map(|index| {
        let mut value = Vec::new();
        match scheme {
            Scheme::PerSegment => value = manifest.sign_segment(signer, index, &content).unwrap(),
            _ => manifest.put_proof(&tree, index, &mut value),
        }
        manifest.segment(index, &content, &value)
    });
    let certificates = signer.chain().iter().map(|certificate| certificate.packet().clone());
    segments.chain([manifest.packet().clone()]).chain(certificates).collect()
}

fn serve(packets: &[Data], interest: &Interest) -> Option<Data> {
    let find = |name: &Name| packets.iter().find(|packet| packet.name().starts_with(name)).cloned();
    ndnseal_security::answer(interest, |name| Ok::<_, Infallible>(find(name))).unwrap()
}

fn flipped(packet: &Data, at: usize) -> Option<Data> {
    let mut wire = packet.wire().to_vec();
    wire[at] ^= 1;
    Data::decode(wire.into()).ok().filter(|data| data.name() == packet.name())
}

struct Network {
    bench: Bench,
    faces: [FaceId; 4],
    /// What the cheap and the dear upstream serve.
    upstreams: [Vec<Data>; 2],
    nonce: u32,
}

impl Network {
    fn new(anchor: &Signer, cheap: &[Data], dear: &[Data]) -> Self {
        let (mut bench, faces) =
            Bench::new(|config| config.trust = Trust::new([anchor.certificate().clone()]));
        bench.forwarder.set_time(SystemTime::UNIX_EPOCH + Duration::from_secs(NOW));
        Self { bench, faces, upstreams: [cheap.to_vec(), dear.to_vec()], nonce: 0 }
    }

    /// Lets the upstreams answer until all is quiet, and gives what reached the consumer.
    fn settle(&mut self, sent: Sent) -> Option<Packet> {
        let (mut sent, mut received) = (VecDeque::from(sent), None);
        while let Some((face, frame)) = sent.pop_front() {
            match (self.faces[2..].iter().position(|&up| up == face), frame.packet) {
                (Some(upstream), Packet::Interest(interest)) => {
                    if let Some(data) = serve(&self.upstreams[upstream], &interest) {
                        sent.extend(self.bench.send(face, data));
                    }
                }
                (_, packet) => assert!(received.replace(packet).is_none()),
            }
        }
        received
    }

    fn express(&mut self, interest: InterestBuilder) -> Option<Packet> {
        self.nonce += 1;
        let sent = self.bench.send(self.faces[0], interest.nonce(self.nonce).build());
        self.settle(sent)
    }

    fn get(&mut self, name: &Name) -> Option<Data> {
        match self.express(Interest::builder(name.clone()).can_be_prefix())? {
            Packet::Data(data) => Some(data),
            _ => None,
        }
    }

    fn trust(&mut self, anchors: &[&Signer]) -> Option<Packet> {
        let trust = Trust::new(anchors.iter().map(|anchor| anchor.certificate().clone()));
        let mut sent = Sent::new();
        self.bench.forwarder.set_trust(self.bench.now, trust, &mut sent);
        self.settle(sent)
    }

    fn counters(&self) -> Counters {
        self.bench.forwarder.status().counters
    }
}

#[test]
fn forged_segments_are_fetched_again_elsewhere_and_only_genuine_ones_are_cached() {
    let signer = anchor(Algorithm::Ed25519, 1);
    for scheme in [Scheme::Blake3Merkle, Scheme::Sha256Merkle, Scheme::PerSegment] {
        let honest = publish(&signer, scheme, 1);
        let mut forged = honest.clone();
        forged[..4].iter_mut().for_each(|segment| *segment = flipped(segment, 500).unwrap());
        let mut network = Network::new(&signer, &forged, &honest);
        for _from_the_cache in [false, true] {
            for packet in &honest[..5] {
                assert_eq!(network.get(packet.name()).as_ref(), Some(packet));
            }
            network.upstreams = Default::default();
        }
        assert_eq!((network.counters().forged, network.counters().verified), (1, 5));
    }
}

#[test]
fn no_altered_byte_of_a_segment_or_manifest_gets_through() {
    let signer = anchor(Algorithm::Ed25519, 1);
    let honest = publish(&signer, Scheme::Blake3Merkle, 1);
    for target in [0, 4] {
        let len = honest[target].wire().len();
        let outside_content = (0..len).filter(|&at| at < 80 || at + 200 > len);
        for altered in outside_content.filter_map(|at| flipped(&honest[target], at)) {
            let mut forged = honest.clone();
            forged[target] = altered;
            let mut network = Network::new(&signer, &forged, &forged);
            assert_eq!(network.get(honest[target].name()), None);
            network.upstreams = Default::default();
            assert_eq!(network.get(honest[target].name()), None);
        }
    }
}

#[test]
fn an_impostors_whole_publication_is_passed_by() {
    for algorithm in [Algorithm::Ed25519, Algorithm::SlhDsaB128f] {
        let signer = anchor(algorithm, 1);
        let honest = publish(&signer, Scheme::Blake3Merkle, 1);
        let forged = publish(&anchor(algorithm, 2), Scheme::Blake3Merkle, 2);
        for first in [honest[4].name(), honest[0].name()] {
            let mut network = Network::new(&signer, &forged, &honest);
            for name in [first, honest[1].name()] {
                let genuine =
                    serve(&honest, &Interest::builder(name.clone()).can_be_prefix().build());
                assert!(genuine.is_some() && network.get(name) == genuine, "{algorithm} {name}");
            }
        }
    }
}

#[test]
fn a_digest_signature_or_a_longer_name_is_no_way_around_the_check() {
    let signer = anchor(Algorithm::Ed25519, 1);
    let honest = publish(&signer, Scheme::Blake3Merkle, 1);
    let segment = honest[0].name();
    for (asked, answer) in [
        (segment.clone(), segment.clone()),
        (segment.clone(), segment.with(Component::keyword(b"metadata"))),
        (name("/p/a/v=1"), name("/p/a/v=1/x")),
    ] {
        let forged = [Data::builder(answer).digest(), honest[4].clone()];
        let mut network = Network::new(&signer, &forged, &honest);
        assert_eq!(network.get(&asked).as_ref(), Some(&honest[0]));
        assert_eq!(network.counters().forged, 1);
    }
}

#[test]
fn what_no_manifest_speaks_for_passes_uncached_but_only_under_a_trusted_name() {
    let uris = ["/p/a/32=metadata/v=1/seg=0", "/p/KEY/k/self/v=1", "/p/ping", "/q/v=1/seg=0"];
    let packets = uris.map(|uri| Data::builder(name(uri)).digest());
    let mut network = Network::new(&anchor(Algorithm::Ed25519, 1), &packets, &[]);
    network.bench.forwarder.add_route(&name("/q"), network.faces[2], 0).unwrap();
    assert!(packets.iter().all(|packet| network.get(packet.name()).is_some()));
    network.upstreams = Default::default();
    assert_eq!(
        packets.map(|packet| network.get(packet.name()).is_some()),
        [false, false, false, true]
    );
}

#[test]
fn a_chain_is_fetched_and_its_certificates_are_cached() {
    let (root, key) = (anchor(Algorithm::Ed25519, 1), key(Algorithm::Ed25519, 2));
    let chain = root.certify(&name("/p/a"), key.public_key(), Timestamp::from_unix(NOW), DAY);
    let honest = publish(&Signer::new(key, chain.unwrap()).unwrap(), Scheme::Blake3Merkle, 1);
    let mut network = Network::new(&root, &honest, &[]);
    assert_eq!(network.get(honest[0].name()).as_ref(), Some(&honest[0]));
    network.upstreams = Default::default();
    assert_eq!(network.get(honest[5].name()).as_ref(), Some(&honest[5]));
}

#[test]
fn a_manifest_signed_again_replaces_the_known_one() {
    let signer = anchor(Algorithm::MlDsaB44, 1);
    let [old, new] = [1, 1].map(|fill| publish(&signer, Scheme::Blake3Merkle, fill));
    assert_ne!(old[4], new[4], "signing is hedged");
    let mut network = Network::new(&signer, &old, &[]);
    network.get(old[0].name()).unwrap();
    network.upstreams[0] = new.clone();
    network.bench.wait(100_000_000);
    let answer = network.express(Interest::builder(new[4].name().clone()).must_be_fresh());
    assert_eq!(answer, Some(Packet::Data(new[4].clone())));
}

#[test]
fn nothing_more_is_admitted_once_the_certificate_has_expired() {
    let signer = anchor(Algorithm::Ed25519, 1);
    let honest = publish(&signer, Scheme::Blake3Merkle, 1);
    let mut network = Network::new(&signer, &honest, &honest);
    assert!(network.get(honest[0].name()).is_some());
    network.bench.forwarder.set_time(SystemTime::UNIX_EPOCH + Duration::from_secs(NOW) + 2 * DAY);
    assert_eq!(network.get(honest[1].name()), None);
    assert!(network.counters().unverifiable > 0);
}

#[test]
fn a_lost_manifest_is_asked_for_again() {
    let signer = anchor(Algorithm::Ed25519, 1);
    let honest = publish(&signer, Scheme::Blake3Merkle, 1);
    let mut network = Network::new(&signer, &honest[..4], &honest);
    assert_eq!(network.get(honest[0].name()), None);
    let sent = network.bench.wait(500);
    assert_eq!(network.settle(sent), Some(Packet::Data(honest[0].clone())));
}

#[test]
fn lookups_and_held_packets_are_bounded_and_end() {
    let many_versions = |i| format!("/p/a/v={i}/seg=0");
    let many_segments = |i| format!("/p/a/v=1/seg={i}");
    for (uri, admitted) in
        [(&many_versions as &dyn Fn(u32) -> String, 64..65), (&many_segments, 1900..2100)]
    {
        let mut network = Network::new(&anchor(Algorithm::Ed25519, 1), &[], &[]);
        network.bench.close(network.faces[3]);
        let is_refused = |network: &mut Network, i| {
            network.upstreams[0] = vec![Data::builder(name(&uri(i))).content(&[0; 8000]).digest()];
            matches!(
                network.express(ask(&uri(i), 0)),
                Some(Packet::Nack(_, NackReason::CONGESTION))
            )
        };
        let held = (0..3000).find(|&i| is_refused(&mut network, i)).unwrap();
        assert!(admitted.contains(&held), "{held}");
        (0..8).for_each(|_| drop(network.bench.wait(500)));
        assert_eq!(network.counters().unverifiable, u64::from(held));
        assert!(!is_refused(&mut network, 3000));
        assert_eq!(network.bench.forwarder.status().cache.entries, 0);
    }
}

#[test]
fn nothing_that_was_cached_under_other_trust_is_served() {
    let old = anchor(Algorithm::Ed25519, 1);
    let new = anchor(Algorithm::Ed25519, 2);
    let by_old = publish(&old, Scheme::Blake3Merkle, 1);
    let by_new = publish(&new, Scheme::Blake3Merkle, 2);
    let segment = by_old[0].name();
    for was_verified in [true, false] {
        let mut network = Network::new(&old, &by_old, &[]);
        if !was_verified {
            network.trust(&[]);
        }
        assert_eq!(network.get(segment).as_ref(), Some(&by_old[0]));

        network.trust(&[&new]);
        network.upstreams = [by_new.clone(), by_new.clone()];
        assert_eq!(network.get(segment).as_ref(), Some(&by_new[0]));
    }
}

#[test]
fn a_packet_that_waits_for_its_manifest_is_judged_by_the_new_trust() {
    let old = anchor(Algorithm::Ed25519, 1);
    let new = anchor(Algorithm::Ed25519, 2);
    let by_new = publish(&new, Scheme::Blake3Merkle, 2);
    let mut network = Network::new(&old, &by_new[..4], &[]);
    assert_eq!(network.get(by_new[0].name()), None);

    network.upstreams = [by_new.clone(), by_new.clone()];
    network.bench.now += Duration::from_millis(10);
    assert_eq!(network.trust(&[&new]), Some(Packet::Data(by_new[0].clone())));
}

#[test]
fn another_programs_segments_pass_only_if_a_trusted_key_signed_them() {
    let root = anchor(Algorithm::Ed25519, 1);
    let member = key(Algorithm::Ed25519, 2);
    let chain = root.certify(&name("/p/a"), member.public_key(), Timestamp::from_unix(NOW), DAY);
    let member = Signer::new(member, chain.unwrap()).unwrap();
    let object = |signer: &Signer| {
        let segments = (0..2).map(|index| {
            let segment = Data::builder(name("/p/a/v=1").with_segment(index)).final_segment(1);
            signer.sign_packet(segment.content(b"foreign")).unwrap()
        });
        Vec::from_iter(segments.chain(signer.chain().iter().map(|it| it.packet().clone())))
    };
    for honest in [object(&root), object(&member)] {
        let mut network = Network::new(&root, &honest, &[]);
        for _from_the_cache in [false, true] {
            for segment in &honest[..2] {
                assert_eq!(network.get(segment.name()).as_ref(), Some(segment));
            }
            network.upstreams = Default::default();
        }

        let mut altered = honest.clone();
        altered[0] = flipped(&honest[0], 30).unwrap();
        for forged in [altered, object(&anchor(Algorithm::Ed25519, 3))] {
            assert_eq!(Network::new(&root, &forged, &forged).get(honest[0].name()), None);
        }
    }
}

#[test]
fn a_forged_run_demotes_a_route_only_if_that_sent_all_of_it() {
    let signer = anchor(Algorithm::Ed25519, 1);
    let honest = publish(&signer, Scheme::Blake3Merkle, 1);
    let manifest = Manifest::from_packet(&honest[4]).unwrap();
    let (segmentation, prefix) = (manifest.segmentation(), run::prefix(manifest.name()));
    let forged = run::Head::plain(segmentation, 2..3, &[9; 32]).unwrap().packet(&prefix);
    let id = run::Assembly::new(segmentation, 2..3, forged.content()).unwrap().id(1);
    let piece = id.packet(&prefix, &[1; 1024]);
    for is_mixed in [false, true] {
        let mut network = Network::new(&signer, &honest, &honest);
        assert!(network.get(honest[0].name()).is_some());
        let (bench, [consumer, _, cheap, dear]) = (&mut network.bench, network.faces);
        let asking =
            |data: &Data, nonce| Interest::builder(data.name().clone()).nonce(nonce).build();

        bench.send(consumer, asking(&forged, 100));
        if is_mixed {
            bench.send(cheap, Packet::Nack(asking(&forged, 100), NackReason::NO_ROUTE));
        }
        bench.send(if is_mixed { dear } else { cheap }, forged.clone());
        assert_eq!(bench.reach(consumer, asking(&piece, 101)), [cheap]);
        bench.send(cheap, piece.clone());

        let next = bench.reach(consumer, asking(&honest[1], 102));
        assert_eq!(
            (next, network.counters().forged),
            (vec![if is_mixed { cheap } else { dear }], 1)
        );
    }
}
