//! A key under a passphrase: PKCS#8's EncryptedPrivateKeyInfo, with PBES2.

use alloc::string::String;
use alloc::vec::Vec;

use der::{Decode, Encode, Tag};
use pkcs5::{EncryptionScheme, pbes2, scrypt};
use zeroize::Zeroizing;

use super::{asn1, foreign, random};
use crate::{Error, FileError};

// OWASP's 16 MiB setting, since OpenSSL opens no file that needs over 32 MiB.
const SCRYPT_LOG_N: u8 = 14;
const SCRYPT_R: u32 = 8;
const SCRYPT_P: u32 = 5;

// Limits on what a file may ask for: 1 GiB of memory, and some seconds of work.
const MAX_SCRYPT_WORK: u128 = 1 << 23;
const MAX_PBKDF2_ITERATIONS: u32 = 20_000_000;

pub(super) fn encrypt(der: &[u8], passphrase: &[u8]) -> Result<Vec<u8>, Error> {
    let cost = scrypt::Params::new(SCRYPT_LOG_N, SCRYPT_R, SCRYPT_P).expect("the cost is valid");
    let salt = random::<16>()?;
    let parameters = pbes2::Parameters::generate_scrypt_aes256cbc(cost, &*salt, *random()?);
    let scheme = EncryptionScheme::from(parameters.expect("the salt is within PBES2's limit"));
    let ciphertext = scheme.encrypt(passphrase, der).expect("PBES2 takes any passphrase");
    let scheme = scheme.to_der().expect("the parameters are short");
    Ok(asn1::encode(Tag::Sequence, &[&scheme, &asn1::encode(Tag::OctetString, &[&ciphertext])]))
}

/// A protection that cannot be opened is refused before a passphrase is asked for.
pub(super) fn decrypt(der: &[u8], passphrase: Option<&[u8]>) -> Result<Zeroizing<Vec<u8>>, Error> {
    let [identifier, ciphertext] =
        asn1::sequence(der, [Tag::Sequence, Tag::OctetString]).ok_or(FileError::DamagedKey)?;
    let parameters = parameters(identifier)?;
    check_cost(&parameters.kdf)?;
    let passphrase = passphrase.ok_or(Error::PassphraseNeeded)?;
    let plain = match parameters.decrypt(passphrase, ciphertext) {
        Ok(plain) => Zeroizing::new(plain),
        Err(pkcs5::Error::DecryptFailed) => return Err(Error::WrongPassphrase),
        Err(_) => return Err(FileError::DamagedKey.into()),
    };
    // CBC has no tag: one wrong passphrase in 256 shows only here.
    asn1::contents(&plain, Tag::Sequence).ok_or(Error::WrongPassphrase)?;
    Ok(plain)
}

fn parameters(identifier: &[u8]) -> Result<pbes2::Parameters, FileError> {
    let scheme = EncryptionScheme::from_der(&asn1::encode(Tag::Sequence, &[identifier]));
    let Ok(EncryptionScheme::Pbes2(parameters)) = scheme else {
        return Err(FileError::UnsupportedProtection { protection: unsupported_part(identifier) });
    };
    if parameters.kdf.pbkdf2().is_some_and(|kdf| kdf.prf == pbes2::Pbkdf2Prf::HmacWithSha1) {
        return Err(FileError::UnsupportedProtection { protection: "PBKDF2-SHA1".into() });
    }
    Ok(parameters)
}

/// The name of the part of an encryption scheme that kept it from being decoded.
fn unsupported_part(identifier: &[u8]) -> String {
    let pbes2_parts = asn1::elements(identifier, [Tag::ObjectIdentifier, Tag::Sequence])
        .filter(|[oid, _]| *oid == pbes2::PBES2_OID.as_bytes())
        .and_then(|[_, parts]| asn1::elements(parts, [Tag::Sequence; 2]));
    let Some([_kdf, cipher]) = pbes2_parts else {
        return foreign::name_of(identifier);
    };
    match pbes2::EncryptionScheme::from_der(&asn1::encode(Tag::Sequence, &[cipher])) {
        Ok(_) => "another key derivation than scrypt or PBKDF2 on SHA-224 to SHA-512".into(),
        Err(_) => foreign::name_of(cipher),
    }
}

fn check_cost(kdf: &pbes2::Kdf) -> Result<(), FileError> {
    if let Some(scrypt) = kdf.scrypt() {
        let work = u128::from(scrypt.cost_parameter)
            * u128::from(scrypt.block_size)
            * u128::from(scrypt.parallelization);
        return match work {
            _ if scrypt.cost_parameter < 2 => Err(FileError::DamagedKey),
            0 => Err(FileError::DamagedKey),
            1..=MAX_SCRYPT_WORK => Ok(()),
            _ => Err(FileError::CostlyProtection),
        };
    }
    match kdf.pbkdf2() {
        Some(pbkdf2) if pbkdf2.iteration_count <= MAX_PBKDF2_ITERATIONS => Ok(()),
        _ => Err(FileError::CostlyProtection),
    }
}
