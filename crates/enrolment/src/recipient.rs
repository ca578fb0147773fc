//! How a recipient key, which cannot sign, shows that its holder is the one who asks.
//!
//! The authority encrypts a secret to it, as a publication of one segment, and the secret goes into
//! the session's keys. So the test works for any key that publications work for.

use ndnseal_packet::tlv::Reader;
use ndnseal_packet::{Bytes, Component, Data, DecodeError, Name, types};
use ndnseal_security::{
    Certificate, ContentKey, Manifest, Plan, PrivateKey, PublicationName, SignOptions, Signer,
    Timestamp, Tree, Trust,
};
use zeroize::Zeroizing;

use crate::suite::Secret;
use crate::wire::{service, typ};
use crate::{Error, RequestId};

const TEST: Component = Component::generic(b"TEST");

/// A new secret, and the manifest and segment that only the key in `recipient` can read it from.
pub(crate) fn set_test(
    authority: &Signer,
    id: RequestId,
    recipient: &Certificate,
    now: Timestamp,
) -> Result<(Secret, Vec<u8>), ndnseal_security::Error> {
    let secret = Secret::new(crate::random()?);
    let mut options = SignOptions::default();
    options.recipients.push(recipient.clone());
    let name = PublicationName::new(test_name(authority.certificate(), id), 0)?;
    let plan = Plan::new(name, secret.len() as u64, authority, &options, now)?;

    let mut content = [&secret[..], &[0; ContentKey::TAG_LEN]].concat();
    plan.content_key().expect("there is a recipient").encrypt(0, &mut content);
    let mut leaves = Vec::new();
    plan.segmentation().leaves(0, &content, &mut leaves);
    let manifest = plan.sign(&Tree::new(options.scheme.tree_hash(), leaves))?;
    let segment = manifest.segment(0, &content, &[]);
    Ok((secret, [&manifest.packet().wire()[..], segment.wire()].concat()))
}

/// The secret in `test`. Its name is checked, so that nobody has us decrypt a real publication.
pub(crate) fn take_test(
    authority: &Certificate,
    id: RequestId,
    test: &[u8],
    key: &PrivateKey,
    now: Timestamp,
) -> Result<Secret, Error> {
    let invalid = DecodeError::Invalid(typ::RECIPIENT_TEST);
    let mut reader = Reader::new(test);
    let mut packet = || Data::decode(Bytes::copy_from_slice(reader.expect(types::DATA)?.wire));
    let manifest = Manifest::from_packet(&packet()?)?;
    if *manifest.name().prefix() != test_name(authority, id) {
        return Err(invalid.into());
    }
    let manifest = Trust::new([authority.clone()]).verify(&manifest, &[], &[], now)?;
    let segment = manifest.verifier().verify(packet()?)?;
    let mut secret = Zeroizing::new(Vec::new());
    ContentKey::unwrap(&manifest, key)?.decrypt(&segment, &mut secret)?;
    Ok(Secret::new(secret[..].try_into().map_err(|_| invalid)?))
}

fn test_name(authority: &Certificate, id: RequestId) -> Name {
    service(authority.identity(), TEST).with(Component::generic(&id.0))
}
