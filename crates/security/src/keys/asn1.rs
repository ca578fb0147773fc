//! DER with the algorithm identifier left opaque, since `spki` and `pkcs8` refuse UUID arcs.

use alloc::vec::Vec;

use der::asn1::AnyRef;
use der::{Decode, Encode, Reader, SliceReader, Tag, Tagged};
use zeroize::Zeroizing;

/// The OID element that starts the identifier of every elliptic-curve key (RFC 5480).
pub(super) const EC_PUBLIC_KEY: &[u8] = b"\x06\x07\x2a\x86\x48\xce\x3d\x02\x01";

/// The element whose contents are `parts`, joined.
pub(super) fn encode(tag: Tag, parts: &[&[u8]]) -> Vec<u8> {
    let contents = Zeroizing::new(parts.concat());
    AnyRef::new(tag, &contents)
        .and_then(|element| element.to_der())
        .expect("keys are far below DER's size limit")
}

/// The contents of the first elements of the SEQUENCE `der`, which must have these tags.
pub(super) fn sequence<const N: usize>(der: &[u8], tags: [Tag; N]) -> Option<[&[u8]; N]> {
    elements(contents(der, Tag::Sequence)?, tags)
}

/// As [`sequence`], for elements that nothing encloses.
pub(super) fn elements<const N: usize>(der: &[u8], tags: [Tag; N]) -> Option<[&[u8]; N]> {
    let mut reader = SliceReader::new(der).ok()?;
    let mut found = [&[][..]; N];
    for (slot, tag) in found.iter_mut().zip(tags) {
        *slot = contents(reader.tlv_bytes().ok()?, tag)?;
    }
    Some(found)
}

/// The contents of `der`, which must be one element with this tag.
pub(super) fn contents(der: &[u8], tag: Tag) -> Option<&[u8]> {
    AnyRef::from_der(der).ok().filter(|element| element.tag() == tag).map(AnyRef::value)
}
