//! Nothing altered verifies.

use ndnseal_packet::{ContentType, Data, DecodeError, tlv, types};
use ndnseal_security::*;

use crate::fixture::*;

#[test]
fn every_flipped_bit_of_a_segment_is_refused_cold_and_warm() {
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    for &scheme in Scheme::ALL {
        let published = Published::new(
            "/a/f/v=1",
            &pattern(7 * 1024 + 40),
            &signer,
            &options(scheme, 1024, Proof::Full),
        );
        let manifest = published.verified();
        let mut warm = manifest.verifier();
        assert!(warm.verify_all(published.segments()).iter().all(Result::is_ok));
        let genuine = published.segment(7);
        let forgeries: Vec<_> = bit_flips(&genuine).collect();
        assert!(forgeries.len() > genuine.wire().len() * 6);
        for forged in &forgeries {
            assert!(matches!(manifest.verifier().verify(forged.clone()), Err(Error::Forged(_))));
            assert!(matches!(warm.verify(forged.clone()), Err(Error::Forged(_))));
        }
        let verdicts = warm.verify_all([&forgeries[..], &[genuine]].concat());
        assert_eq!(verdicts.iter().position(Result::is_ok), Some(forgeries.len()));
    }
}

#[test]
fn every_flipped_bit_of_a_manifest_is_refused_cold_and_warm() {
    for algorithm in [Algorithm::Ed25519, Algorithm::MlDsaB44] {
        let signer = anchor("/a", algorithm, 1);
        let published = Published::new(
            "/a/f/v=1",
            &pattern(2500),
            &signer,
            &options(Scheme::Blake3Merkle, 1024, Proof::Cap),
        );
        let warm = trusting(&signer);
        published.verify(&warm).unwrap();
        let mut tried = 0;
        for forged in bit_flips(published.manifest.packet())
            .filter_map(|packet| Manifest::from_packet(&packet).ok())
        {
            assert!(trusting(&signer).verify(&forged, signer.chain(), &[], now()).is_err());
            assert!(warm.verify(&forged, signer.chain(), &[], now()).is_err());
            tried += 1;
        }
        assert!(tried > published.manifest.packet().signature_value().len() * 8);
    }
}

#[test]
fn swapped_truncated_and_spliced_segments_are_refused() {
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    let content = pattern(8 * 1024);
    let mut edited = content.clone();
    edited[8000] ^= 1;
    for &scheme in Scheme::ALL {
        let publish = |uri, content: &[u8]| {
            Published::new(uri, content, &signer, &options(scheme, 1024, Proof::Full))
        };
        let published = publish("/a/f/v=1", &content);
        let (manifest, one, two) =
            (&published.manifest, published.segment(1), published.segment(2));
        let other_version = publish("/a/f/v=2", &edited).segment(1);
        let forgeries = [
            manifest.segment(1, two.content(), two.signature_value()),
            manifest.segment(1, two.content(), one.signature_value()),
            manifest.segment(1, &one.content()[..1023], one.signature_value()),
            manifest.segment(1, one.content(), &one.signature_value()[32..]),
            manifest.segment(1, one.content(), &[one.signature_value(), &[0; 32]].concat()),
            manifest.segment(8, &[], &[]),
            manifest.segment(u64::MAX, one.content(), one.signature_value()),
            manifest.segment(1, other_version.content(), other_version.signature_value()),
            other_version,
            publish("/a/g/v=1", &content).segment(1),
            // Another file under the very same name, and one that is a prefix of this.
            publish("/a/f/v=1", &edited).segment(1),
            publish("/a/f/v=1", &content[..4096]).segment(1),
            with_unsigned_tail(&one),
        ];
        let mut verifier = published.verified().verifier();
        for (case, forged) in forgeries.into_iter().enumerate() {
            assert!(verifier.verify(forged).is_err(), "{scheme}, case {case}");
            assert!(verifier.verify(one.clone()).is_ok());
        }
    }
}

#[test]
fn a_run_passes_exactly_where_its_packets_would() {
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    for (&scheme, len) in Scheme::ALL.iter().flat_map(|it| [0, 1, 7 * 1024 + 40].map(|n| (it, n))) {
        let content = pattern(len);
        let published =
            Published::new("/a/f/v=1", &content, &signer, &options(scheme, 1024, Proof::Full));
        let packets = published.segments();
        let proofs: Vec<_> = packets.iter().map(|it| it.signature_value().to_vec()).collect();
        let mut verifier = published.verified().verifier();
        let mut passing = |first: u64, content: &[u8], proofs: &[Vec<u8>]| {
            let run =
                Run { first, content: content.to_vec().into(), proofs: proofs.iter().collect() };
            let segments = verifier.verify_run(run).into_iter().flatten();
            let check = |it: &VerifiedSegment| {
                assert_eq!(it.to_packet(), packets[it.index() as usize]);
                assert_eq!(it.shared_content(), packets[it.index() as usize].content());
            };
            segments.inspect(check).map(|it| it.index()).collect::<Vec<_>>()
        };
        assert_eq!(passing(0, &content, &proofs), Vec::from_iter(0..packets.len() as u64));
        for first in [1, 8, u64::MAX] {
            assert_eq!(passing(first, &content, &proofs), [0; 0]);
        }
        if packets.len() == 1 {
            continue;
        }
        assert_eq!(passing(5, &content[5 * 1024..], &proofs[5..]), [5, 6, 7]);
        assert_eq!(passing(0, &content[..3 * 1024 - 1], &proofs), [0, 1]);
        let mut edited = content.clone();
        edited[1500] ^= 1;
        let mut spoilt = proofs.clone();
        spoilt[2][0] ^= 1;
        spoilt[3].clear();
        spoilt[4].push(0);
        spoilt[5].extend([0; 32]);
        assert_eq!(passing(0, &edited, &spoilt), [0, 6, 7]);
    }
}

/// NDN allows a non-critical element after the SignatureValue, where nothing covers it.
fn with_unsigned_tail(packet: &Data) -> Data {
    let mut wire = Vec::new();
    tlv::put(
        &mut wire,
        types::DATA,
        &[tlv::only(packet.wire(), types::DATA).unwrap(), &[200, 0]].concat(),
    );
    Data::decode(wire.into()).unwrap()
}

/// The same packet with ECDSA's other valid signature, (r, n − s).
fn with_high_s(packet: &Data) -> Data {
    let (r, s) =
        p256::ecdsa::Signature::from_der(packet.signature_value()).unwrap().split_scalars();
    let twin = p256::ecdsa::Signature::from_scalars(r, -s).unwrap().to_der();
    let mut wire = Vec::new();
    tlv::put_nested(&mut wire, types::DATA, |out| {
        out.extend(packet.signed_portion());
        tlv::put(out, types::SIGNATURE_VALUE, twin.as_bytes());
    });
    Data::decode(wire.into()).unwrap()
}

#[test]
fn a_second_form_of_a_signed_packet_is_refused() {
    let signer = anchor("/a", Algorithm::EcdsaP256, 1);
    let published =
        Published::new("/a/f/v=1", b"x", &signer, &options(Scheme::PerSegment, 1024, Proof::Cap));
    let twin = with_high_s(&published.segment(0));
    assert_eq!(signer.key().public_key().verify_packet(&twin), Ok(()));
    assert!(published.verified().verifier().verify(twin).is_err());
    for twin in
        [with_high_s(published.manifest.packet()), with_unsigned_tail(published.manifest.packet())]
    {
        let verdict =
            trusting(&signer).verify(&Manifest::from_packet(&twin).unwrap(), &[], &[], now());
        assert!(matches!(verdict, Err(Error::Forged(_))));
    }
}

#[test]
fn a_forged_cap_page_is_refused() {
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    let uri = format!("/a/{:x<235}/v=1", "");
    let published = Published::new(
        &uri,
        &pattern(258 * 8192),
        &signer,
        &options(Scheme::Blake3Merkle, 8192, Proof::Cap),
    );
    let verify = |pages: &[Data]| {
        trusting(&signer).verify(&published.manifest, &[], pages, now()).map(|_| ())
    };
    let [first, last] = published.pages().try_into().unwrap();
    assert_eq!(verify(std::slice::from_ref(&first)), Err(Error::MissingPages));
    assert!(verify(&[last.clone(), first.clone()]).is_err());
    assert!(bit_flips(&last).all(|forged| verify(&[first.clone(), forged]).is_err()));
}

#[test]
fn a_manifest_skips_unknown_fields_only_if_they_are_not_critical() {
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    let original = Published::new("/a/f/v=1", b"x", &signer, &SignOptions::default()).manifest;
    let fields = original.packet().content();
    let unsigned = |content| {
        Data::builder(original.name().manifest())
            .content_type(ContentType::MANIFEST)
            .content(content)
    };
    let read = |content| {
        Manifest::from_packet(&signer.sign_packet(unsigned(content)).unwrap()).map(|_| ())
    };
    let (skippable, critical) = ([fields, &[250, 0]].concat(), [fields, &[251, 0]].concat());
    assert_eq!(read(&skippable), Ok(()));
    assert_eq!(read(&critical), Err(Error::Malformed("manifest", DecodeError::Unexpected(251))));
    assert_eq!(read(&[129, 1, 2]), Err(Error::FormatVersion(2)));

    // A length of 2^63 bytes, honestly signed, must size nothing.
    let enormous = [&fields[..6], &[133, 8, 128, 0, 0, 0, 0, 0, 0, 0], &fields[9..]].concat();
    assert_eq!(read(&enormous), Err(Error::Malformed("manifest", DecodeError::Invalid(133))));

    let shared = SharedKey::hmac_sha256(signer.certificate().key_name().clone(), b"secret");
    for untrustworthy in [
        Digest::Sha256.sign(unsigned(fields)),
        Digest::Blake3.sign(unsigned(fields)),
        shared.sign(unsigned(fields)),
    ] {
        assert!(Manifest::from_packet(&untrustworthy).is_err());
    }
}
