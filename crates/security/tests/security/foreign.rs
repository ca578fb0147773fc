//! Files that other tools wrote: each is read, or refused for its true cause.

use base64ct::{Base64, Encoding};
use ndnseal_security::*;

pub(crate) fn file(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/foreign/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// A PEM or binary file as it is, in bare base64, and in binary.
pub(crate) fn encodings(file: Vec<u8>) -> [Vec<u8>; 3] {
    let binary = match str::from_utf8(&file) {
        Ok(pem) => {
            let body: String = pem.lines().filter(|line| !line.contains(['-', ':'])).collect();
            Base64::decode_vec(&body).unwrap()
        }
        Err(_) => file.clone(),
    };
    [file, Base64::encode_string(&binary).into(), binary]
}

fn as_key(file: &[u8]) -> Result<Algorithm, Error> {
    PrivateKey::from_pem(file, Some(b"sesame")).map(|key| key.algorithm())
}

fn lacking(algorithm: &str) -> FileError {
    FileError::UnsupportedAlgorithm { algorithm: algorithm.into() }
}

pub(crate) fn only_verified(algorithm: &str) -> FileError {
    FileError::VerifyOnly { algorithm: algorithm.into() }
}

fn protected_with(protection: &str) -> FileError {
    FileError::UnsupportedProtection { protection: protection.into() }
}

#[test]
fn a_key_of_one_of_our_algorithms_reads_in_pem_and_is_to_be_converted_otherwise() {
    for (name, algorithm) in [
        ("pbkdf2-sha256.pem", Algorithm::Ed25519),
        ("des3.pem", Algorithm::Ed25519),
        ("ml-dsa-bare-seed.pem", Algorithm::MlDsa44),
    ] {
        let [pem, base64, der] = encodings(file(name));
        assert_eq!(as_key(&pem), Ok(algorithm), "{name}");
        assert_eq!(as_key(&base64), Err(FileError::NotPem.into()), "{name}");
        assert_eq!(as_key(&der), Err(FileError::NotPem.into()), "{name}");
    }
    assert_eq!(as_key(&file("p256-sec1.pem")), Ok(Algorithm::EcdsaP256));
    assert_eq!(as_key(&file("ed25519.der")), Err(FileError::NotPem.into()));
}

#[test]
fn a_key_that_cannot_be_used_is_refused_for_its_cause_in_any_encoding() {
    for (name, cause) in [
        ("rsa.pem", only_verified("RSA")),
        ("rsa-pkcs1.der", only_verified("RSA")),
        ("ed448.pem", lacking("Ed448")),
        ("p384-sec1.pem", only_verified("ECDSA on P-384")),
        ("ml-dsa-expanded.pem", FileError::ExpandedKeyOnly { algorithm: Algorithm::MlDsa44 }),
        ("pbkdf2-sha1.pem", protected_with("PBKDF2-SHA1")),
        ("ndnd-ed25519.key", FileError::NdndKey),
        ("pkcs12-pbe.pem", protected_with("a PKCS#12 cipher")),
        ("x509.pem", FileError::X509),
        ("public.pem", FileError::BarePublicKey),
        ("bundle.p12", FileError::Pkcs12),
        ("rsa-1024.cert", FileError::CertificateForKey),
    ] {
        for file in encodings(file(name)) {
            assert_eq!(as_key(&file), Err(cause.clone().into()), "{name}");
        }
    }
    let legacy = protected_with("OpenSSL's legacy PEM encryption");
    assert_eq!(as_key(&file("legacy.pem")), Err(legacy.into()));
    assert_eq!(as_key(&file("openssh")), Err(FileError::SshKey.into()));
    assert_eq!(as_key(&file("openssh.pub")), Err(FileError::SshKey.into()));
}

#[test]
fn no_passphrase_is_asked_for_when_none_could_help() {
    let refusal = PrivateKey::from_pem(&file("pbkdf2-sha1.pem"), None).unwrap_err();
    assert_eq!(refusal, protected_with("PBKDF2-SHA1").into());
}

#[test]
fn what_is_no_usable_certificate_is_named_in_any_encoding() {
    for (contents, cause) in [
        (file("rsa-1024.cert"), FileError::RsaSize { bits: 1024, allowed: 2048..=8192 }),
        (file("x509.pem"), FileError::X509),
        (file("x509.der"), FileError::X509),
        (file("public.pem"), FileError::BarePublicKey),
        (file("rsa.pem"), FileError::KeyForCertificate),
        (file("ndnsec.safebag"), FileError::SafeBag),
    ] {
        for file in encodings(contents) {
            assert_eq!(Certificate::read_all(&file), Err(cause.clone().into()));
        }
    }
}
