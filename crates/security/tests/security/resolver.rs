//! Fetching a manifest and its chain through a cache that may lie.

use std::convert::Infallible;

use ndnseal_packet::{Component, ContentType, Data, Interest, MAX_PACKET_LEN, Name};
use ndnseal_security::*;

use crate::fixture::*;

/// Runs a resolver against a producer of `packets`, behind a cache that answers first.
fn resolve(
    published: &Published,
    trust: Trust,
    packets: &[Data],
    cache: &[Data],
) -> Result<VerifiedManifest, Error> {
    let mut resolver = Resolver::new(published.manifest.name().clone(), trust, now(), 1);
    for _ in 0..20 {
        let interests: Vec<Interest> =
            resolver.poll_interests().into_iter().map(|interest| interest.build()).collect();
        if interests.is_empty() {
            resolver.handle_timeout();
        }
        for interest in interests {
            let find = |name: &_| {
                Ok::<_, Infallible>(
                    packets.iter().find(|packet| packet.name().starts_with(name)).cloned(),
                )
            };
            let cached = cache.iter().find(|packet| interest.matches(packet)).cloned();
            let Some(reply) = cached.or_else(|| answer(&interest, find).unwrap()) else { continue };
            assert!(reply.wire().len() <= MAX_PACKET_LEN);
            if let Some(manifest) = resolver.handle_data(&reply)? {
                return Ok(manifest);
            }
        }
    }
    Err(resolver.refusal().unwrap())
}

fn served(published: &Published, signer: &Signer) -> Vec<Data> {
    let certificates = signer.chain().iter().map(|certificate| certificate.packet().clone());
    certificates.chain(published.pages()).chain([published.manifest.packet().clone()]).collect()
}

#[test]
fn manifests_certificates_and_pages_arrive_in_pieces_and_past_forgeries() {
    let root = anchor("/org", Algorithm::SlhDsaB128f, 1);
    let lab = issued(&root, "/org/lab", Algorithm::SlhDsaB128f, 2);
    let uri = format!("/org/lab/{:x<229}/v=1", "");
    let published = Published::new(
        &uri,
        &pattern(300 * 8192),
        &lab,
        &options(Scheme::Blake3Merkle, 8192, Proof::Cap),
    );
    let packets = served(&published, &lab);
    assert_eq!(published.manifest.page_count(), 2);

    let junk = |name| Data::builder(name).content(b"junk");
    let piece = |base: &Name| base.with(Component::keyword(b"piece")).with_segment(0);
    let manifest = published.manifest.name().manifest();
    let poisons = [
        junk(name("/unrelated")),
        junk(manifest.clone()),
        junk(piece(&manifest)).final_segment(2),
        junk(piece(&manifest)).final_segment(u64::MAX),
        junk(piece(&manifest.with_version(9))).final_segment(1),
        junk(lab.certificate().name().clone()),
        junk(published.pages()[1].name().clone()),
    ];
    for poison in poisons {
        let verified = resolve(&published, trusting(&root), &packets, &[poison.digest()]).unwrap();
        assert_eq!(
            (verified.packet(), verified.chain()),
            (published.manifest.packet(), lab.chain())
        );
    }
}

#[test]
fn an_impostor_in_the_cache_is_passed_by_and_a_wrong_anchor_is_final() {
    let (alice, mallory) =
        (anchor("/a", Algorithm::Ed25519, 1), anchor("/a", Algorithm::Ed25519, 2));
    let publish =
        |signer, content| Published::new("/a/v=1", content, signer, &SignOptions::default());
    let (genuine, forged) = (publish(&alice, b"true"), publish(&mallory, b"false"));
    let packets = served(&genuine, &alice);
    for cache in [served(&forged, &mallory), vec![forged.manifest.packet().clone()]] {
        assert_eq!(
            resolve(&genuine, trusting(&alice), &packets, &cache).unwrap().root(),
            genuine.manifest.root()
        );
    }
    assert!(matches!(
        resolve(&genuine, trusting(&mallory), &packets, &[]),
        Err(Error::UntrustedKey(_))
    ));
}

/// The certificate of `subject`, signed again by `issuer` with `locator` for its KeyLocator.
fn pointing_to(locator: &Name, subject: &Signer, issuer: &Signer) -> Certificate {
    let packet = subject.certificate().packet();
    let mut info = packet.signature_info().unwrap();
    info.key_locator = Some(locator.clone());
    let unsigned = Data::builder(packet.name().clone())
        .content_type(ContentType::KEY)
        .content(packet.content());
    let packet = unsigned.sign(&info, |signed| issuer.key().sign(signed)).unwrap();
    Certificate::from_packet(&packet).unwrap()
}

#[test]
fn a_key_locator_may_name_a_key_or_any_of_its_certificates() {
    let root = anchor("/org", Algorithm::EcdsaP256, 1);
    let request = anchor("/org/lab", Algorithm::EcdsaP256, 2);
    let lab = issued(&root, "/org/lab", Algorithm::EcdsaP256, 2);
    let ann = issued(&lab, "/org/lab/ann", Algorithm::EcdsaP256, 3);
    let published = Published::new("/org/lab/ann/v=1", b"text", &ann, &SignOptions::default());

    let served = lab.certificate().name();
    let unversioned = served.prefix(served.len() - 1);
    let replaced = unversioned.with_version(1);
    let key_name = lab.certificate().key_name();
    for locator in [key_name, served, &unversioned, &replaced, request.certificate().name()] {
        let chain =
            [pointing_to(locator, &ann, &lab), pointing_to(root.certificate().name(), &lab, &root)];
        let mut packets = Vec::from(chain.each_ref().map(|it| it.packet().clone()));
        packets.push(published.manifest.packet().clone());
        for cache in [vec![], vec![request.certificate().packet().clone()]] {
            let verified = resolve(&published, trusting(&root), &packets, &cache);
            assert_eq!(verified.unwrap().chain()[..2], chain, "{locator}");
        }
    }
}
