//! Roots against independent oracles, at the sizes where trees change shape.

use ndnseal_security::*;
use sha2::{Digest as _, Sha256};

use crate::fixture::*;

/// RFC 9162, section 2.1.1, as written.
fn merkle_tree_hash(entries: &[&[u8]]) -> [u8; 32] {
    if let [entry] = entries {
        return Sha256::digest([&[0], *entry].concat()).into();
    }
    let (left, right) = entries.split_at(entries.len().next_power_of_two() / 2);
    Sha256::digest([&[1][..], &merkle_tree_hash(left), &merkle_tree_hash(right)].concat()).into()
}

fn expected_root(scheme: Scheme, content: &[u8], size: usize) -> [u8; 32] {
    match scheme {
        Scheme::Sha256Merkle if content.is_empty() => merkle_tree_hash(&[&[]]),
        Scheme::Sha256Merkle => merkle_tree_hash(&content.chunks(size).collect::<Vec<_>>()),
        _ => blake3::hash(content).into(),
    }
}

fn round_trip(published: &Published, content: &[u8]) {
    let mut packets = published.segments();
    assert!(packets.iter().all(|packet| packet.wire().len() <= ndnseal_packet::MAX_PACKET_LEN));
    fastrand::Rng::with_seed(3).shuffle(&mut packets);
    let verdicts = published.verified().verifier().verify_all(packets);
    let mut segments: Vec<_> = verdicts.into_iter().map(Result::unwrap).collect();
    segments.sort_by_key(VerifiedSegment::index);
    assert!(segments.iter().map(VerifiedSegment::content).collect::<Vec<_>>().concat() == content);
}

#[test]
fn roots_equal_their_oracles_on_either_side_of_every_boundary() {
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    // The cap rises past 192 and 384 segments.
    let small: Vec<usize> = (0..=9).chain([16, 32, 64, 128, 192, 256, 384, 512]).collect();
    for (size, counts) in [(1024, &small[..]), (8192, &small[..11])] {
        for len in
            counts.iter().flat_map(|count| (count * size).saturating_sub(1)..=count * size + 1)
        {
            let content = pattern(len);
            for scheme in [Scheme::Blake3Merkle, Scheme::Sha256Merkle] {
                for proof in [Proof::Cap, Proof::Full] {
                    let published = Published::new(
                        "/a/f/v=1",
                        &content,
                        &signer,
                        &options(scheme, size, proof),
                    );
                    assert_eq!(
                        *published.manifest.root(),
                        expected_root(scheme, &content, size),
                        "{scheme}, {len}"
                    );
                    round_trip(&published, &content);
                }
            }
        }
    }
}

#[test]
fn a_paged_cap_leads_to_the_same_root() {
    // So long a name leaves 8 KiB segments no room for a proof, and the leaves become the cap.
    let uri = format!("/a/{:x<235}/v=1", "");
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    for (segments, pages) in [(192, 0), (193, 1), (256, 1), (257, 2), (513, 3)] {
        let content = pattern(segments * 8192 - 1);
        for scheme in [Scheme::Blake3Merkle, Scheme::Sha256Merkle] {
            let published =
                Published::new(&uri, &content, &signer, &options(scheme, 8192, Proof::Cap));
            assert_eq!(published.manifest.page_count(), pages);
            assert_eq!(*published.manifest.root(), expected_root(scheme, &content, 8192));
            assert!(published.verified().pages().eq(published.pages()));
            round_trip(&published, &content);
        }
    }
}

#[test]
fn every_scheme_works_under_every_signing_algorithm() {
    let content = pattern(20_000);
    for &algorithm in Algorithm::ALL.iter().filter(|algorithm| algorithm.signature_type().is_some())
    {
        let signer = anchor("/a", algorithm, 1);
        for &scheme in Scheme::ALL {
            let mut options = SignOptions::default();
            options.scheme = scheme;
            if scheme == Scheme::PerSegment && algorithm.to_string().starts_with("slh") {
                let plan = Plan::new(
                    PublicationName::new(name("/a/f"), 1).unwrap(),
                    1,
                    &signer,
                    &options,
                    now(),
                );
                assert!(matches!(plan, Err(Error::WrongUse(..))));
            } else {
                round_trip(&Published::new("/a/f/v=1", &content, &signer, &options), &content);
            }
        }
    }
}
