//! Keys out of the files of `ndnsec`, ndnd and OpenSSL.

use base64ct::{Base64, Encoding};
use ndnseal_security::*;

use crate::fixture::*;
use crate::foreign::{encodings, file, only_verified};
use crate::keys::as_people_save_it;

fn import(file: &[u8]) -> Result<ImportedKey, Error> {
    ImportedKey::read(file, Some(b"sesame"))
}

fn certificate(name: &str) -> Certificate {
    Certificate::read_all(&file(name)).unwrap().remove(0)
}

fn binary(name: &str) -> Vec<u8> {
    let [.., binary] = encodings(file(name));
    binary
}

#[test]
fn a_safe_bag_gives_its_key_and_certificate_however_it_was_saved() {
    let bag = file("ndnsec.safebag");
    let text = String::from_utf8(bag.clone()).unwrap();
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let resaved = [text.replace('\n', "\r\n\r\n").into(), utf16];
    for saved in encodings(bag.clone()).into_iter().chain(resaved) {
        let imported = import(&saved).unwrap();
        assert_eq!(imported.chain(), [certificate("p256.cert")]);
        assert_eq!(imported.key().public_key(), imported.chain()[0].public_key());
    }
    assert_eq!(ImportedKey::read(&bag, None).unwrap_err(), Error::PassphraseNeeded);
    assert_eq!(ImportedKey::read(&bag, Some(b"barley")).unwrap_err(), Error::WrongPassphrase);
}

#[test]
fn an_ndnd_key_keeps_its_name_in_any_encoding() {
    let theirs = certificate("ndnd-ed25519.cert");
    for saved in encodings(file("ndnd-ed25519.key")) {
        let imported = import(&saved).unwrap();
        assert_eq!(imported.identity(), Some(name("/ndn/dave")));
        let signer = imported.self_signed(&name("/ndn/dave"), now(), YEAR).unwrap();
        assert_eq!(signer.certificate().key_name(), theirs.key_name());
        assert_eq!(signer.certificate().public_key(), theirs.public_key());
        let renamed = imported.self_signed(&name("/b"), now(), YEAR).unwrap();
        assert_eq!(renamed.certificate().identity(), &name("/b"));
    }
    assert_eq!(import(&file("ndnd-p256.key")).unwrap().key().algorithm(), Algorithm::EcdsaP256);
}

#[test]
fn pkcs8_and_sec1_have_no_name_in_any_encoding() {
    for name in ["pbkdf2-sha256.pem", "des3.pem", "ed25519.der", "ml-dsa-bare-seed.pem"] {
        for saved in encodings(file(name)) {
            assert_eq!(import(&saved).unwrap().identity(), None, "{name}");
        }
    }
    let beside_x509 = [file("p256-sec1.pem"), file("x509.pem")].concat();
    assert_eq!(import(&beside_x509).unwrap().key().algorithm(), Algorithm::EcdsaP256);
    for saved in as_people_save_it(&key(Algorithm::XWing, 1).to_pem(None).unwrap()) {
        assert_eq!(import(&saved).unwrap().key().algorithm(), Algorithm::XWing);
    }
}

#[test]
fn certificates_are_taken_only_if_they_are_the_keys_or_its_issuers() {
    let together = [file("ndnd-ed25519.key"), file("ndnd-ed25519.cert")].concat();
    assert_eq!(import(&together).unwrap().chain(), [certificate("ndnd-ed25519.cert")]);

    let mut imported = import(&file("ndnsec.safebag")).unwrap();
    let refusal = Err(FileError::OtherKeysCertificate.into());
    assert_eq!(imported.add_certificates(&file("ndnd-ed25519.cert")), refusal);
    for issuer in ["rsa.cert", "p384.cert"] {
        imported.add_certificates(&file(issuer)).unwrap();
    }
    assert_eq!(imported.chain(), ["p256.cert", "rsa.cert", "p384.cert"].map(certificate));
}

#[test]
fn keys_that_are_only_verified_are_refused_by_name_without_a_passphrase() {
    for (name, algorithm) in [
        ("ndnsec-rsa.safebag", "RSA"),
        ("ndnd-rsa.key", "RSA"),
        ("rsa.pem", "RSA"),
        ("rsa-pkcs1.der", "RSA"),
        ("ndnd-p384.key", "ECDSA on P-384"),
    ] {
        for saved in encodings(file(name)) {
            let refusal = ImportedKey::read(&saved, None).unwrap_err();
            assert_eq!(refusal, only_verified(algorithm).into(), "{name}");
        }
    }
}

#[test]
fn a_damaged_export_is_refused() {
    let damaged = Error::from(FileError::DamagedExport);
    for len in [64, 301, 650] {
        assert_eq!(import(&file("ndnsec.safebag")[..len]).unwrap_err(), damaged);
    }

    let mut renamed = binary("ndnd-ed25519.key");
    let at = renamed.windows(4).position(|window| window == b"dave").unwrap();
    renamed[at] = b'c';
    assert_eq!(import(&renamed).unwrap_err(), damaged);

    let bag = binary("ndnsec.safebag");
    let encrypted_key = &bag[4 + certificate("p256.cert").packet().wire().len()..];
    let mut mixed = Vec::new();
    let fields = [certificate("ndnd-ed25519.cert").packet().wire(), encrypted_key].concat();
    ndnseal_packet::tlv::put(&mut mixed, 128, &fields);
    assert_eq!(import(Base64::encode_string(&mixed).as_bytes()).unwrap_err(), damaged);
}

#[test]
fn a_certificate_is_written_as_ndnsec_writes_it() {
    assert_eq!(certificate("p256.cert").to_base64().as_bytes(), file("p256.cert"));
}
