//! Key files, certificate files, and single-packet signatures.

use base64ct::{Base64, Encoding};
use ndnseal_packet::Data;
use ndnseal_security::*;

use crate::fixture::*;

/// The ways a text file comes back from editors, mail and Windows.
pub(crate) fn as_people_save_it(clean: &str) -> Vec<Vec<u8>> {
    let rewrap = |line: &str| match line.starts_with(['-', '/'])
        && line.contains(['-', '='])
        && line.len() != 64
    {
        true => format!("{line}\n"),
        false => line
            .as_bytes()
            .chunks(13)
            .map(|part| format!("  {} \n", str::from_utf8(part).unwrap()))
            .collect(),
    };
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', "\n\n"),
        clean.replace('\n', " "),
        format!("\u{feff}{clean}"),
        format!("Hello Bob,\nhere it is: héllo\n\n{clean}\nBest\n"),
        clean.lines().map(rewrap).collect(),
    ];
    texts.into_iter().map(String::into_bytes).chain([utf16]).collect()
}

#[test]
fn every_algorithm_survives_its_key_file_and_certificate() {
    let issuer = anchor("/", Algorithm::Ed25519, 1);
    for &algorithm in Algorithm::ALL {
        let key = PrivateKey::generate(algorithm).unwrap();
        let read = PrivateKey::from_pem(key.to_pem(None).unwrap().as_bytes(), None).unwrap();
        assert_eq!(read.public_key(), key.public_key());
        let chain = issuer.certify(&name("/a"), key.public_key(), now(), YEAR).unwrap();
        assert_eq!(
            Certificate::read_chain(Certificate::write_chain(&chain).as_bytes()).unwrap(),
            chain
        );
        assert_eq!(algorithm.to_string().to_uppercase().replace('-', "_").parse(), Ok(algorithm));
        assert_eq!(format!("{key:?}"), format!("PrivateKey({algorithm:?}, ..)"));
    }
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let signer = issued(&anchor("/a", Algorithm::Ed25519, 1), "/a/b", Algorithm::Ed25519, 2);
    let wire = signer.certificate().packet().wire();
    let bare = Base64::encode_string(wire) + "\n";
    let ndnd = format!(
        "-----BEGIN NDN CERT-----\nName: /a/b\nSigType: Ed25519\n\n{bare}-----END NDN CERT-----\n"
    );
    let files = [
        as_people_save_it(&Certificate::write_chain(signer.chain())),
        as_people_save_it(&bare),
        vec![ndnd.into(), wire.to_vec()],
    ];
    for file in files.concat() {
        // The issuer that the file carries is not trusted along with it.
        assert_eq!(
            Certificate::read_all(&file),
            Ok(vec![signer.certificate().clone()]),
            "{}",
            file.escape_ascii()
        );
    }
    for file in as_people_save_it(&signer.key().to_pem(None).unwrap()) {
        assert_eq!(
            PrivateKey::from_pem(&file, None).unwrap().public_key(),
            signer.key().public_key()
        );
    }
}

#[test]
fn a_key_file_carries_its_certificate_before_or_after_the_key() {
    let root = anchor("/a", Algorithm::Ed25519, 1);
    let signer = issued(&root, "/a/b", Algorithm::Ed25519, 2);
    let public = signer.key().public_key();
    let key = signer.key().to_pem(None).unwrap();
    let pem = Certificate::write_chain(root.chain()) + &Certificate::write_chain(signer.chain());
    let bare = Base64::encode_string(signer.certificate().packet().wire()) + "\n";
    for (certificates, chain_len) in [(&pem, 2), (&bare, 1)] {
        for file in [format!("{}{certificates}", *key), format!("{certificates}{}", *key)] {
            assert_eq!(PrivateKey::from_pem(file.as_bytes(), None).unwrap().public_key(), public);
            let chain = Certificate::read_chain_of(file.as_bytes(), public).unwrap();
            assert_eq!(chain, signer.chain()[..chain_len]);
        }
    }
}

#[test]
fn a_certificate_may_start_before_1970() {
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    let template = signer.certificate().packet();
    let mut info = template.signature_info().unwrap();
    info.validity = Some([*b"19690101T000000", *b"20300101T000000"]);
    let unsigned = Data::builder(template.name().clone()).content_type(template.content_type());
    let packet = unsigned.content(template.content()).sign(&info, |it| signer.key().sign(it));
    let certificate = Certificate::from_packet(&packet.unwrap()).unwrap();
    assert_eq!(certificate.not_before().to_string(), "1969-01-01T00:00:00Z");
    assert_eq!(certificate.check_validity(now()), Ok(()));
}

#[test]
fn the_wrong_kind_of_file_is_named() {
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    let (key, certificate) =
        (signer.key().to_pem(None).unwrap(), Certificate::write_chain(signer.chain()));
    let as_certificate =
        |file: &str| Certificate::read_all(file.as_bytes()).unwrap_err().to_string();
    assert!(as_certificate(&key).contains("a key where a certificate belongs"));
    assert!(as_certificate(&certificate[..200]).contains("cut short"));
    assert!(as_certificate("").contains("no NDN certificate"));
    let as_key = PrivateKey::from_pem(certificate.as_bytes(), None).unwrap_err().to_string();
    assert!(as_key.contains("a certificate where a private key belongs"));
}

#[test]
fn a_passphrase_protects_a_key_file() {
    let key = key(Algorithm::MlDsaB44, 1);
    let file = key.to_pem(Some(b"open sesame")).unwrap();
    let open = |passphrase| {
        PrivateKey::from_pem(file.as_bytes(), passphrase).map(|key| key.public_key().clone())
    };
    assert_eq!(open(Some(b"open sesame")).as_ref(), Ok(key.public_key()));
    assert_eq!(open(Some(b"open barley")), Err(Error::WrongPassphrase));
    assert_eq!(open(None), Err(Error::PassphraseNeeded));
}

#[test]
fn post_quantum_signatures_are_hedged() {
    for algorithm in [Algorithm::MlDsaB44, Algorithm::MlDsa44, Algorithm::SlhDsaB128f] {
        let key = key(algorithm, 1);
        assert_ne!(key.sign(b"m").unwrap(), key.sign(b"m").unwrap());
    }
}

#[test]
fn digests_and_shared_keys_refuse_every_flipped_bit() {
    let unsigned = || Data::builder(name("/a")).content(b"reading");
    for (digest, signature_type) in [(Digest::Sha256, 0), (Digest::Blake3, 6)] {
        let packet = digest.sign(unsigned());
        assert_eq!(
            (digest.check(&packet), packet.signature_info().unwrap().signature_type),
            (Ok(()), signature_type)
        );
        assert!(bit_flips(&packet).all(|forged| digest.check(&forged).is_err()));
    }
    let keys = |secret| {
        [
            SharedKey::hmac_sha256(name("/k"), secret),
            SharedKey::keyed_blake3(name("/k"), secret.try_into().unwrap()),
        ]
    };
    for (key, other) in keys(&[1; 32][..]).iter().zip(keys(&[2; 32])) {
        let packet = key.sign(unsigned());
        assert_eq!(key.verify(&packet), Ok(()));
        assert!(other.verify(&packet).is_err());
        assert!(bit_flips(&packet).all(|forged| key.verify(&forged).is_err()));
    }
}

#[test]
fn each_certificate_of_one_key_starts_its_own_chain_and_keeps_its_issuer() {
    let lab = anchor("/lab", Algorithm::Ed25519, 1);
    let chains =
        ["/lab/a", "/lab/b"].map(|it| issued(&lab, it, Algorithm::Ed25519, 1).chain().to_vec());
    assert_eq!(chains.each_ref().map(Vec::len), [2, 2]);
    let file = chains.each_ref().map(|chain| Certificate::write_chain(chain)).concat();
    assert_eq!(Certificate::read_chains(file.as_bytes()).unwrap(), chains);
}
