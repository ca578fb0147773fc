//! Key files: PKCS#8 in PEM, plain or under a passphrase.

use alloc::string::String;
use alloc::vec::Vec;

use der::{Decode, Encode, Tag, TagNumber};
use pkcs5::{EncryptionScheme, pbes2, scrypt};
use zeroize::Zeroizing;

use super::armor::{self, Text};
use super::{asn1, random};
use crate::{Algorithm, Certificate, Error, PrivateKey};

const PLAIN: &str = "PRIVATE KEY";
const ENCRYPTED: &str = "ENCRYPTED PRIVATE KEY";
const MALFORMED: Error =
    Error::BadFile("its key is not valid PKCS#8 with a seed; restore it from a backup");

/// The `seed` choice that RFC 9881 defines for ML-DSA, used for every post-quantum key.
const SEED: Tag = Tag::ContextSpecific { constructed: false, number: TagNumber(0) };

/// log2 N, r and p: OWASP's 16 MiB setting, since OpenSSL opens no file that needs over 32 MiB.
const SCRYPT: (u8, u32, u32) = (14, 8, 5);

/// Limits on what a file may ask for: 1 GiB of memory, and some seconds of work.
const MAX_SCRYPT_WORK: u128 = 1 << 23;
const MAX_PBKDF2_ITERATIONS: u32 = 20_000_000;

impl PrivateKey {
    /// Reads a key file. An encrypted one needs its passphrase.
    pub fn from_pem(file: &[u8], passphrase: Option<&[u8]>) -> Result<Self, Error> {
        let text = Text::new(file);
        if let Some(der) = text.blocks(PLAIN)?.first() {
            return Self::from_pkcs8(der);
        }
        if let Some(der) = text.blocks(ENCRYPTED)?.first() {
            let plain = decrypt(der, passphrase.ok_or(Error::PassphraseNeeded)?)?;
            // CBC has no tag: one wrong passphrase in 256 shows only here.
            asn1::contents(&plain, Tag::Sequence).ok_or(Error::WrongPassphrase)?;
            return Self::from_pkcs8(&plain);
        }
        Err(Error::BadFile(if text.has_label(" KEY") {
            "it holds a key that is not a PKCS#8 private key; convert it with `openssl pkey`"
        } else if Certificate::read_all(file).is_ok() {
            "it holds a certificate where a private key belongs; give the .key file"
        } else {
            "it holds no private key; give a .key file"
        }))
    }

    /// The contents of a key file, encrypted with scrypt and AES-256-CBC if there is a passphrase.
    pub fn to_pem(&self, passphrase: Option<&[u8]>) -> Result<Zeroizing<String>, Error> {
        let der = self.to_pkcs8();
        Ok(match passphrase {
            None => armor::encode(PLAIN, &der),
            Some(passphrase) => armor::encode(ENCRYPTED, &encrypt(&der, passphrase)?),
        })
    }

    fn from_pkcs8(der: &[u8]) -> Result<Self, Error> {
        let [_version, identifier, key] =
            asn1::sequence(der, [Tag::Integer, Tag::Sequence, Tag::OctetString])
                .ok_or(MALFORMED)?;
        let algorithm = Algorithm::from_identifier(identifier)?;
        let seed = match algorithm {
            Algorithm::Ed25519 => asn1::contents(key, Tag::OctetString),
            Algorithm::EcdsaP256 => {
                asn1::sequence(key, [Tag::Integer, Tag::OctetString]).map(|[_, scalar]| scalar)
            }
            // OpenSSL writes the seed and the expanded key side by side.
            _ => asn1::contents(key, SEED)
                .or_else(|| asn1::sequence(key, [Tag::OctetString]).map(|[seed]| seed)),
        };
        Self::from_seed(algorithm, seed.ok_or(MALFORMED)?).map_err(|_| MALFORMED)
    }

    fn to_pkcs8(&self) -> Zeroizing<Vec<u8>> {
        let element = |tag, parts: &[&[u8]]| Zeroizing::new(asn1::encode(tag, parts));
        let octets = element(Tag::OctetString, &[self.seed()]);
        let key = match self.algorithm() {
            Algorithm::Ed25519 => octets,
            Algorithm::EcdsaP256 => {
                element(Tag::Sequence, &[&element(Tag::Integer, &[&[1]]), &octets])
            }
            _ => element(SEED, &[self.seed()]),
        };
        let identifier = element(Tag::Sequence, &[&self.algorithm().identifier()]);
        element(
            Tag::Sequence,
            &[&element(Tag::Integer, &[&[0]]), &identifier, &element(Tag::OctetString, &[&key])],
        )
    }
}

fn encrypt(der: &[u8], passphrase: &[u8]) -> Result<Vec<u8>, Error> {
    let cost =
        scrypt::Params::new(SCRYPT.0, SCRYPT.1, SCRYPT.2).expect("the cost is a valid constant");
    let parameters =
        pbes2::Parameters::generate_scrypt_aes256cbc(cost, &*random::<16>()?, *random()?);
    let scheme = EncryptionScheme::from(parameters.expect("the salt is within PBES2's limit"));
    let ciphertext = scheme.encrypt(passphrase, der).expect("PBES2 takes any passphrase");
    let scheme = scheme.to_der().expect("the parameters are short");
    Ok(asn1::encode(Tag::Sequence, &[&scheme, &asn1::encode(Tag::OctetString, &[&ciphertext])]))
}

fn decrypt(der: &[u8], passphrase: &[u8]) -> Result<Zeroizing<Vec<u8>>, Error> {
    let [scheme, ciphertext] =
        asn1::sequence(der, [Tag::Sequence, Tag::OctetString]).ok_or(MALFORMED)?;
    let scheme = EncryptionScheme::from_der(&asn1::encode(Tag::Sequence, &[scheme])).ok();
    let parameters = scheme
        .as_ref()
        .and_then(EncryptionScheme::pbes2)
        .filter(|parameters| is_affordable(&parameters.kdf));
    let unsupported = "its encryption is unknown or too costly; encrypt it again with `openssl pkcs8 -topk8 -scrypt`";
    let plain = parameters.ok_or(Error::BadFile(unsupported))?.decrypt(passphrase, ciphertext);
    plain.map(Zeroizing::new).map_err(|_| Error::WrongPassphrase)
}

fn is_affordable(kdf: &pbes2::Kdf) -> bool {
    let scrypt = kdf.scrypt().is_some_and(|cost| {
        let work = u128::from(cost.cost_parameter)
            * u128::from(cost.block_size)
            * u128::from(cost.parallelization);
        cost.cost_parameter > 1 && (1..=MAX_SCRYPT_WORK).contains(&work)
    });
    scrypt || kdf.pbkdf2().is_some_and(|cost| cost.iteration_count <= MAX_PBKDF2_ITERATIONS)
}
