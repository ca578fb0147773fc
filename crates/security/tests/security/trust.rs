//! Chains, namespaces and validity.

use std::time::Duration;

use ndnseal_packet::{ContentType, Data};
use ndnseal_security::Algorithm::Ed25519;
use ndnseal_security::*;

use crate::fixture::*;

fn publish(uri: &str, signer: &Signer) -> Published {
    Published::new(uri, b"content", signer, &SignOptions::default())
}

/// A signer for `identity` that `issuer` certifies in defiance of the rules.
fn overreach(issuer: &Signer, identity: &str, seed: u8) -> Signer {
    let honest = anchor(identity, Ed25519, seed);
    let template = honest.certificate().packet();
    let mut info = template.signature_info().unwrap();
    info.key_locator = Some(issuer.certificate().key_name().clone());
    let unsigned = Data::builder(template.name().clone())
        .content_type(ContentType::KEY)
        .content(template.content());
    let packet = unsigned.sign(&info, |signed| issuer.key().sign(signed)).unwrap();
    let chain = [&[Certificate::from_packet(&packet).unwrap()], issuer.chain()].concat();
    Signer::new(honest.key().clone(), chain.into_iter().take(MAX_CHAIN_LEN).collect()).unwrap()
}

#[test]
fn a_chain_verifies_from_any_certificate_on_it_and_from_no_other() {
    let root = anchor("/org", Algorithm::SlhDsaB128f, 1);
    let lab = issued(&root, "/org/lab", Algorithm::EcdsaP256, 2);
    let alice = issued(&lab, "/org/lab/alice", Algorithm::MlDsaB44, 3);
    let published = publish("/org/lab/alice/f/v=1", &alice);
    for (signer, len) in [(&root, 3), (&lab, 2), (&alice, 1)] {
        assert_eq!(published.verify(&trusting(signer)).unwrap().chain().len(), len);
    }
    assert!(matches!(
        published.verify(&trusting(&anchor("/org", Ed25519, 9))),
        Err(Error::UntrustedKey(_))
    ));
    assert!(matches!(
        published.verify(&trusting(&anchor("/other", Ed25519, 9))),
        Err(Error::NoAnchor(_))
    ));
    let cut = trusting(&root).verify(&published.manifest, &alice.chain()[..1], &[], now());
    assert_eq!(cut.unwrap_err(), Error::MissingCertificate(lab.certificate().key_name().clone()));
}

#[test]
fn the_namespace_rule_holds_at_every_link() {
    let root = anchor("/org", Ed25519, 1);
    let lab = issued(&root, "/org/lab", Ed25519, 2);
    let verdict = |signer: &Signer, uri| publish(uri, signer).verify(&trusting(&root)).map(|_| ());
    for identity in ["/org/other", "/org/lab", "/org"] {
        assert!(matches!(
            lab.certify(&name(identity), key(Ed25519, 3).public_key(), now(), YEAR),
            Err(Error::OutsideNamespace(..))
        ));
        let uri = format!("{identity}/f/v=1").leak();
        assert!(
            matches!(
                verdict(&overreach(&lab, identity, 3), &*uri),
                Err(Error::OutsideNamespace(..))
            ),
            "{identity}"
        );
    }
    assert_eq!(verdict(&issued(&root, "/org", Ed25519, 4), "/org/f/v=1"), Ok(()));

    // A publication outside the key's identity: refused when signed, and again when verified.
    let outside = PublicationName::new(name("/org/labs"), 1).unwrap();
    assert!(matches!(
        Plan::new(outside, 1, &lab, &SignOptions::default(), now()),
        Err(Error::OutsideNamespace(..))
    ));
    let honest = publish("/org/labs/v=1", &root).manifest;
    let unsigned = Data::builder(honest.name().manifest())
        .content_type(ContentType::MANIFEST)
        .content(honest.packet().content());
    let stray = Manifest::from_packet(&lab.sign_packet(unsigned).unwrap()).unwrap();
    let both = Trust::new([root.certificate().clone(), lab.certificate().clone()]);
    for trust in [trusting(&root), both] {
        assert!(matches!(
            trust.verify(&stray, lab.chain(), &[], now()),
            Err(Error::OutsideNamespace(..))
        ));
    }
}

#[test]
fn a_chain_is_bounded_in_length() {
    let root = anchor("/a", Ed25519, 0);
    let deepest = (2..=MAX_CHAIN_LEN).fold(root.clone(), |issuer, depth| {
        issued(&issuer, &"/a".repeat(depth), Ed25519, depth as u8)
    });
    let uri = format!("{}/v=1", "/a".repeat(12));
    assert!(publish(&uri, &deepest).verify(&trusting(&root)).is_ok());
    let too_deep = overreach(&deepest, &"/a".repeat(11), 99);
    assert_eq!(publish(&uri, &too_deep).verify(&trusting(&root)).unwrap_err(), Error::ChainTooLong);
}

#[test]
fn time_is_a_parameter_and_renewal_revives_old_signatures() {
    let root = anchor("/org", Ed25519, 1);
    let alice = issued(&root, "/org/alice", Ed25519, 2);
    let manifest = publish("/org/alice/f/v=1", &alice).manifest;
    let later = now().plus(YEAR + Duration::from_secs(1));
    let verify = |trust: &Trust, chain: &[Certificate], at| {
        trust.verify(&manifest, chain, &[], at).map(|_| ())
    };
    assert_eq!(verify(&trusting(&root), alice.chain(), now().plus(YEAR)), Ok(()));
    assert!(matches!(verify(&trusting(&root), alice.chain(), later), Err(Error::Expired(..))));
    assert!(matches!(
        verify(&trusting(&root), alice.chain(), Timestamp::from_unix(0)),
        Err(Error::NotYetValid(..))
    ));

    let new_root =
        Signer::new(root.key().clone(), root.reissue(root.certificate(), later, YEAR).unwrap())
            .unwrap();
    let renewed = new_root.reissue(alice.certificate(), later, YEAR).unwrap();
    assert!(matches!(verify(&trusting(&root), &renewed, later), Err(Error::Expired(..))));
    assert_eq!(
        verify(
            &Trust::new([root.certificate().clone(), new_root.certificate().clone()]),
            &renewed,
            later
        ),
        Ok(())
    );
}

#[test]
fn a_manifest_may_expire_before_its_certificate() {
    let signer = anchor("/a", Ed25519, 1);
    let mut options = SignOptions::default();
    options.expires = Some(now());
    let published = Published::new("/a/v=1", b"", &signer, &options);
    assert_eq!(published.verified().valid_until(), now());
    let late =
        trusting(&signer).verify(&published.manifest, &[], &[], now().plus(Duration::from_secs(1)));
    assert_eq!(late.unwrap_err(), Error::Expired(name("/a/v=1"), now()));
}

#[test]
fn every_flipped_bit_of_a_certificate_breaks_the_chain() {
    let root = anchor("/org", Ed25519, 1);
    let alice = issued(&root, "/org/alice", Ed25519, 2);
    let manifest = publish("/org/alice/v=1", &alice).manifest;
    let forgeries: Vec<_> = bit_flips(alice.certificate().packet())
        .filter_map(|packet| Certificate::from_packet(&packet).ok())
        .collect();
    assert!(forgeries.len() > 512);
    assert!(
        forgeries
            .into_iter()
            .all(|forged| trusting(&root).verify(&manifest, &[forged], &[], now()).is_err())
    );
}
