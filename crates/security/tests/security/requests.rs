//! What an issuer checks before it certifies the key in a certificate.

use ndnseal_packet::{ContentType, Data, Name, SignatureInfo};
use ndnseal_security::Algorithm::Ed25519;
use ndnseal_security::*;

use crate::fixture::*;

/// A certificate named `name` for the key in `template`, signed by `key` and naming `locator`.
fn crafted(template: &Signer, name: Name, locator: Option<&Name>, key: &PrivateKey) -> Certificate {
    let template = template.certificate().packet();
    let mut info = template.signature_info().unwrap();
    info.key_locator = locator.cloned();
    let unsigned = Data::builder(name).content_type(ContentType::KEY).content(template.content());
    Certificate::from_packet(&unsigned.sign(&info, |signed| key.sign(signed)).unwrap()).unwrap()
}

#[test]
fn no_flipped_bit_of_a_self_signed_request_is_certified() {
    let issuer = anchor("/", Ed25519, 1);
    for identity in ["/", "/a"] {
        let requester = anchor(identity, Ed25519, 2);
        let request = requester.certificate();
        assert_eq!(
            issuer.check_request(request, &[], Some(&name(identity))),
            Ok(RequestOrigin::OwnKey)
        );
        for packet in bit_flips(request.packet()) {
            let Ok(altered) = Certificate::from_packet(&packet) else { continue };
            assert!(issuer.reissue(&altered, now(), YEAR).is_err(), "{altered:?}");
        }
    }
}

#[test]
fn a_request_must_be_signed_by_the_key_that_it_names() {
    let root = anchor("/a", Ed25519, 1);
    let issuer = issued(&root, "/a/b", Ed25519, 2);
    let other = anchor("/a", Ed25519, 3);
    let victim = anchor("/a/b/c", Ed25519, 4);
    let named = [&victim, &issuer, &root, &other].map(|it| Some(it.certificate().key_name()));
    for locator in named.into_iter().chain([None]) {
        let name = victim.certificate().key_name().with_version(1).with_version(1);
        let request = crafted(&victim, name.clone(), locator, &key(Ed25519, 9));
        assert_eq!(
            issuer.check_request(&request, other.chain(), Some(request.identity())),
            Err(Error::ForgedRequest { name })
        );
    }

    let template = victim.certificate().packet();
    let mut info = SignatureInfo::new(SignatureInfo::DIGEST_SHA256, None);
    info.validity = template.signature_info().unwrap().validity;
    let unsigned = Data::builder(template.name().clone()).content_type(ContentType::KEY);
    let digest =
        |signed: &[u8]| Ok::<_, ()>(<sha2::Sha256 as sha2::Digest>::digest(signed).to_vec());
    let packet = unsigned.content(template.content()).sign(&info, digest).unwrap();
    let refusal = issuer.reissue(&Certificate::from_packet(&packet).unwrap(), now(), YEAR);
    assert!(matches!(refusal, Err(Error::ForgedRequest { .. })));
}

#[test]
fn a_certificate_from_another_issuer_needs_a_stated_identity() {
    let old = anchor("/a", Ed25519, 1);
    let new = anchor("/a", Ed25519, 2);
    let subject = issued(&old, "/a/b", Ed25519, 3);
    let request = subject.certificate();
    assert_eq!(old.check_request(request, &[], None), Ok(RequestOrigin::ThisChain));
    for carried in [old.chain(), &[]] {
        let outcome = new.check_request(request, carried, None);
        assert!(matches!(outcome, Err(Error::UncheckedRequest { .. })));
    }
    let stated = new.check_request(request, old.chain(), Some(&name("/a/b")));
    assert_eq!(stated, Ok(RequestOrigin::OtherIssuer));
    assert_eq!(new.check_request(request, &[], Some(&name("/a/b"))), Ok(RequestOrigin::Unknown));
    assert_eq!(
        old.check_request(request, &[], Some(&name("/a/c"))),
        Err(Error::UnexpectedIdentity { found: name("/a/b"), expected: name("/a/c") })
    );
    assert!(new.reissue(request, now(), YEAR).is_ok());
}

#[test]
fn no_other_key_is_certified_under_the_issuers_own_key_name() {
    let issuer = anchor("/a", Ed25519, 1);
    let usurper = anchor("/a", Ed25519, 2);
    let own = issuer.certificate();
    let request = crafted(&usurper, own.name().clone(), Some(own.key_name()), usurper.key());
    assert_eq!(
        issuer.reissue(&request, now(), YEAR),
        Err(Error::KeyNameTaken { key_name: own.key_name().clone() })
    );
}
