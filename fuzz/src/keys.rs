//! Certificates, key files of ours and of other programs, times, and the public keys and signatures of every algorithm.

use std::sync::LazyLock;

use base64ct::{Base64, Encoding};
use ndnseal_packet::{Bytes, Data, tlv};
use ndnseal_security::{
    Algorithm, Certificate, ImportedKey, PrivateKey, PublicKey, RequestOrigin, Scheme, Timestamp,
};

use crate::fixture::{ANCHOR, PUBLISHER, VALID_FOR, key, name, now, trust};
use crate::script::Script;

const MESSAGE: &[u8] = b"message";

/// A key of each algorithm, and its signature if it signs. SLH-DSA's 128s shares its code with
/// 128f, and takes seconds to sign when instrumented.
static KEYS: LazyLock<Vec<(PrivateKey, Option<Vec<u8>>)>> = LazyLock::new(|| {
    let quick = Algorithm::ALL.iter().filter(|&&algorithm| algorithm != Algorithm::SlhDsaB128s);
    let keys = quick.map(|&algorithm| key(algorithm, 7));
    keys.map(|key| (key.clone(), key.sign(MESSAGE).ok())).collect()
});

macro_rules! foreign {
    ($name:literal) => {
        &include_bytes!(concat!("../../crates/security/tests/foreign/", $name))[..]
    };
}

static SAFE_BAG: LazyLock<Vec<u8>> = LazyLock::new(|| unarmored(foreign!("ndnsec.safebag")));
static NDND_KEYS: LazyLock<[Vec<u8>; 2]> =
    LazyLock::new(|| [foreign!("ndnd-ed25519.key"), foreign!("ndnd-p256.key")].map(unarmored));

/// Each is signed by the next: by RSA, P-384 and P-521.
static FOREIGN_CHAIN: LazyLock<[Certificate; 4]> = LazyLock::new(|| {
    [foreign!("p256.cert"), foreign!("rsa.cert"), foreign!("p384.cert"), foreign!("p521.cert")]
        .map(|file| Certificate::read_all(file).unwrap().remove(0))
});

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    match script.below(11) {
        0 => file(script.rest()),
        1 => certificate(script.rest()),
        2 => file(pem("PRIVATE KEY", script.rest()).as_bytes()),
        3 => encrypted_key(script),
        4 => words(&String::from_utf8_lossy(script.rest())),
        5 => public_key(script),
        6 | 7 => signature(script),
        8 => safe_bag(script),
        9 => ndnd_key(script),
        _ => verify_only(script),
    }
}

fn file(bytes: &[u8]) {
    if let Ok(chain) = Certificate::read_chain(bytes) {
        let written = Certificate::write_chain(&chain);
        assert_eq!(Certificate::read_chain(written.as_bytes()).unwrap(), chain);
        assert_eq!(Certificate::read_all(written.as_bytes()).unwrap(), chain[..1]);
    }
    if let Ok(key) = PrivateKey::from_pem(bytes, None) {
        let written = key.to_pem(None).unwrap();
        let again = PrivateKey::from_pem(written.as_bytes(), None).unwrap();
        assert_eq!(again.public_key(), key.public_key());
    }
    if let Ok(imported) = ImportedKey::read(bytes, None) {
        check_imported(&imported);
    }
}

fn check_imported(imported: &ImportedKey) {
    if let Some(own) = imported.chain().first() {
        assert_eq!(own.public_key(), imported.key().public_key());
        assert_eq!(imported.identity().as_ref(), Some(own.identity()));
        let exported = Certificate::read_all(own.to_base64().as_bytes()).unwrap();
        assert_eq!(exported, imported.chain()[..1]);
    }
}

/// Only the certificate is altered, since an altered key may ask for seconds of work.
fn safe_bag(mut script: Script) {
    let own = &FOREIGN_CHAIN[0];
    let wire = own.packet().wire();
    let encrypted_key = &tlv::only(&SAFE_BAG, 128).unwrap()[wire.len()..];
    let mut bag = Vec::new();
    tlv::put(&mut bag, 128, &[&script.alter(wire), encrypted_key].concat());
    match ImportedKey::read(&bag, Some(b"sesame")) {
        Ok(imported) => {
            assert_eq!(imported.key().public_key(), own.public_key());
            check_imported(&imported);
        }
        Err(_) => assert_ne!(bag, *SAFE_BAG),
    }
}

/// The key has signed its own name.
fn ndnd_key(mut script: Script) {
    let genuine = script.pick(&*NDND_KEYS);
    let altered = script.alter(genuine);
    match ImportedKey::read(pem("NDN KEY", &altered).as_bytes(), None) {
        Ok(imported) => {
            let expected = ImportedKey::read(genuine, None).unwrap();
            assert_eq!(imported.identity(), expected.identity());
            assert_eq!(imported.key().public_key(), expected.key().public_key());
        }
        Err(_) => assert_ne!(altered, *genuine),
    }
}

fn verify_only(mut script: Script) {
    let link = script.below(3);
    let packet = FOREIGN_CHAIN[link].packet();
    let key = FOREIGN_CHAIN[link + 1].public_key();
    let signature = packet.signature_value();
    if script.flag() {
        let altered = script.alter(signature);
        assert_eq!(key.verify(packet.signed_portion(), &altered), altered == signature);
        return;
    }
    let bytes = script.alter(key.as_bytes());
    let Ok(altered) = PublicKey::from_bytes(key.algorithm(), &bytes) else { return };
    let verifies = altered.verify(packet.signed_portion(), signature);
    // A point has a compressed form too.
    if key.algorithm() == Algorithm::Rsa || bytes.len() == key.as_bytes().len() {
        assert_eq!(verifies, altered == *key);
    }
}

/// The anchor has signed only the certificates that the fixture made.
fn certificate(wire: &[u8]) {
    file(wire);
    let Ok(packet) = Data::decode(Bytes::copy_from_slice(wire)) else { return };
    let Ok(certificate) = Certificate::from_packet(&packet) else { return };
    assert!(certificate.key_name().starts_with(certificate.identity()));
    let is_signed = ANCHOR.key().public_key().verify_packet(&packet).is_ok();
    assert_eq!(is_signed, PUBLISHER.chain().contains(&certificate));
    let is_renewal = ANCHOR.check_request(&certificate, &[], None) == Ok(RequestOrigin::ThisChain);
    assert!(is_signed || !is_renewal);
    assert!(is_signed || trust().verify_data(packet, &[], now()).is_err());
}

/// The costs come from single bytes, since a real file may ask for seconds of work.
fn encrypted_key(mut script: Script) {
    const PBES2: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0d";
    const PBKDF2: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0c";
    const SCRYPT: &[u8] = b"\x06\x09\x2b\x06\x01\x04\x01\xda\x47\x04\x0b";
    const HMAC_SHA256: &[u8] = b"\x30\x0c\x06\x08\x2a\x86\x48\x86\xf7\x0d\x02\x09\x05\x00";
    const AES_256_CBC: &[u8] = b"\x06\x09\x60\x86\x48\x01\x65\x03\x04\x01\x2a";
    let der = |tag, parts: &[&[u8]]| {
        let contents = parts.concat();
        [&[tag, contents.len() as u8][..], &contents].concat()
    };
    let (is_scrypt, has_key_len) = (script.flag(), script.flag());
    let [cost, block, lanes, key_len] = [65, 4, 4, 128].map(|end| [2, 1, script.below(end) as u8]);
    let key_len = if has_key_len { &key_len[..] } else { &[] };
    let kdf = if is_scrypt {
        der(48, &[SCRYPT, &der(48, &[b"\x04\x01s", &cost, &block, &lanes, key_len])])
    } else {
        der(48, &[PBKDF2, &der(48, &[b"\x04\x01s", &cost, key_len, HMAC_SHA256])])
    };
    let cipher = der(48, &[AES_256_CBC, &der(4, &[&[0; 16]])]);
    let scheme = der(48, &[PBES2, &der(48, &[&kdf, &cipher])]);
    let ciphertext = script.rest();
    let file = der(48, &[&scheme, &der(4, &[&ciphertext[..ciphertext.len().min(32)]])]);
    let file = pem("ENCRYPTED PRIVATE KEY", &file);
    assert!(PrivateKey::from_pem(file.as_bytes(), Some(b"passphrase")).is_err());
}

fn words(text: &str) {
    if let Ok(time) = text.parse::<Timestamp>() {
        assert_eq!(time.to_string().parse(), Ok(time));
    }
    if let Ok(algorithm) = text.parse::<Algorithm>() {
        assert_eq!(algorithm.to_string().parse(), Ok(algorithm));
    }
    if let Ok(scheme) = text.parse::<Scheme>() {
        assert_eq!(scheme.to_string().parse(), Ok(scheme));
    }
}

fn public_key(mut script: Script) {
    let (key, signature) = script.pick(&KEYS);
    let bytes = script.alter(key.public_key().as_bytes());
    let Ok(altered) = PublicKey::from_bytes(key.algorithm(), &bytes) else { return };
    let chain = ANCHOR.certify(&name("/a/c"), &altered, now(), VALID_FOR).unwrap();
    assert_eq!(chain[0].public_key().as_bytes(), bytes);
    // A P-256 point has a compressed form too.
    if let Some(signature) = signature.as_ref().filter(|_| bytes.len() != 33) {
        assert_eq!(altered.verify(MESSAGE, signature), altered == *key.public_key());
    }
}

fn signature(mut script: Script) {
    let (key, Some(signature)) = script.pick(&KEYS) else { return };
    let altered = script.alter(signature);
    assert_eq!(key.public_key().verify(MESSAGE, &altered), altered == *signature);
}

fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", Base64::encode_string(der))
}

fn unarmored(file: &[u8]) -> Vec<u8> {
    let lines = str::from_utf8(file).unwrap().lines();
    let body: String = lines.filter(|line| !line.contains(['-', ':'])).collect();
    Base64::decode_vec(&body).unwrap()
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let wire = PUBLISHER.certificate().packet().wire();
    let mut seeds = vec![
        [&[0], Certificate::write_chain(PUBLISHER.chain()).as_bytes()].concat(),
        [b"\0a note\r\n", Base64::encode_string(wire).as_bytes()].concat(),
        [&[0], ANCHOR.key().to_pem(None).unwrap().as_bytes()].concat(),
        [&[1], &wire[..]].concat(),
        [&[3, 1, 1, 2, 1, 1, 32][..], &[0; 16]].concat(),
        [&[3, 0, 1, 2, 1, 1, 32][..], &[0; 16]].concat(),
    ];
    let texts = ["2024-02-29T07:00:00.25-05:30", "20240229 1230Z", "@1", "ML_DSA_44", "persegment"];
    for foreign in [
        foreign!("des3.pem"),
        foreign!("p384-sec1.pem"),
        foreign!("ed25519.der"),
        foreign!("x509.der"),
        foreign!("ndnsec.safebag"),
        foreign!("ndnd-ed25519.key"),
        &unarmored(foreign!("ndnd-rsa.key")),
        &SAFE_BAG,
        &NDND_KEYS[1],
    ] {
        seeds.push([&[0], foreign].concat());
    }
    for certificate in FOREIGN_CHAIN.iter() {
        seeds.push([&[1], &certificate.packet().wire()[..]].concat());
    }
    seeds.extend([vec![8], vec![8, 1, 1, 0, 1, 0], vec![9, 0], vec![9, 1, 1, 1, 0, 1, 0]]);
    for link in 0..3 {
        seeds.extend([0, 1].map(|flag| vec![10, link, flag, 1, 1, 0, 1, 0]));
    }
    seeds.extend(texts.map(|text| [&[4], text.as_bytes()].concat()));
    for (index, (key, _)) in (0..).zip(KEYS.iter()) {
        seeds.push([vec![2], unarmored(key.to_pem(None).unwrap().as_bytes())].concat());
        seeds.extend([5, 6].map(|mode| vec![mode, index, 1, 1, 0, 1, 0]));
    }
    seeds
}
