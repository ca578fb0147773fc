//! TLV, names and their URIs, Interests, Data and link packets.

use std::convert::Infallible;
use std::time::Duration;

use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Bytes, Data, Frame, Interest, LpPacket, NackReason, Name, Packet};
use ndnseal_security::{Digest, PublicationName, Role};

use crate::fixture::{ANCHOR, name};

pub(crate) fn check(input: &[u8]) {
    let wire = Bytes::copy_from_slice(input);
    elements(input);
    let uri = str::from_utf8(input).ok().and_then(|uri| uri.parse().ok());
    uri.iter().chain(&Name::from_value(wire.clone()).ok()).for_each(check_name);

    let Ok(packet) = LpPacket::decode(wire) else { return };
    let mut encoded = Vec::new();
    packet.put_headers(&mut encoded);
    encoded.extend_from_slice(&packet.fragment);
    assert_eq!(LpPacket::decode(encoded.into()).as_ref(), Ok(&packet));

    let Ok(Some(frame)) = packet.into_frame() else { return };
    let mut encoded = Vec::new();
    frame.encode(&mut encoded);
    assert_eq!(Frame::decode(encoded.into()), Ok(Some(frame.clone())));
    match &frame.packet {
        Packet::Interest(interest) | Packet::Nack(interest, _) => check_interest(interest),
        Packet::Data(data) => check_data(data),
    }
}

/// An element has one encoding.
fn elements(input: &[u8]) {
    let mut reader = Reader::new(input);
    while let (rest, Ok(element)) = (reader.rest(), reader.element()) {
        let mut encoded = Vec::new();
        tlv::put(&mut encoded, element.typ, element.value);
        assert_eq!(encoded, element.wire);
        assert_eq!(tlv::peek_len(rest), Ok(Some(encoded.len())));
    }
}

fn check_name(name: &Name) {
    let uri = name.to_string();
    assert!(uri.bytes().all(|byte| byte.is_ascii_graphic()), "{uri:?}");
    assert_eq!(uri.parse().as_ref(), Ok(name));
    assert_eq!(&name.components().collect::<Name>(), name);
    if !name.is_empty() {
        let built = Interest::builder(name.clone()).build_with_parameters(b"p");
        assert_eq!(built.parameters(), Ok(Some(&b"p"[..])));
    }
    if let Some(publication) = PublicationName::parse(name) {
        assert_eq!(publication.as_name(), name);
        assert_eq!(Role::of(&publication.segment(7)), Role::Segment(publication.clone(), 7));
        assert_eq!(Role::of(&publication.manifest()), Role::Manifest(publication));
    }
    match Role::of(name) {
        Role::Segment(publication, index) => assert_eq!(&publication.segment(index), name),
        Role::Manifest(publication) => assert!(name.starts_with(&publication.manifest())),
        _ => {}
    }
}

fn check_interest(interest: &Interest) {
    check_name(interest.name());
    let fixed = |it: &Interest| (it.name().clone(), it.can_be_prefix(), it.must_be_fresh());
    let (renewed, limited) = (interest.with_nonce(7), interest.with_hop_limit(9));
    assert_eq!((renewed.nonce(), renewed.hop_limit()), (Some(7), interest.hop_limit()));
    assert_eq!((limited.nonce(), limited.hop_limit()), (interest.nonce(), Some(9)));
    let hint: Vec<_> = interest.forwarding_hint().collect();
    assert_eq!(interest.has_forwarding_hint(), !hint.is_empty());
    let stripped = interest.with_forwarding_hint(&[]);
    assert!(!stripped.has_forwarding_hint());
    let restored = stripped.with_forwarding_hint(&hint);
    for copy in [renewed, limited, restored] {
        assert!(copy.forwarding_hint().eq(hint.iter().cloned()));
        assert_eq!((fixed(&copy), copy.lifetime()), (fixed(interest), interest.lifetime()));
    }
}

fn check_data(data: &Data) {
    check_name(data.name());
    assert_eq!(&data.detached(), data);
    let Ok(info) = data.signature_info() else { return };
    let mut builder = Data::builder(data.name().clone())
        .content_type(data.content_type())
        .freshness(data.freshness())
        .content(data.content());
    if let Some(last) = data.final_segment() {
        builder = builder.final_segment(last);
    }
    let Ok(copy) = builder.sign(&info, |_| Ok::<_, Infallible>(data.signature_value().into()));
    let fields = |it: &Data| (it.content_type(), it.freshness(), it.final_segment());
    assert_eq!((copy.name(), copy.content()), (data.name(), data.content()));
    assert_eq!((fields(&copy), copy.signature_info()), (fields(data), Ok(info)));
    // No fuzzer finds a second packet with a right digest.
    assert_eq!(Digest::Sha256.check(data).is_ok(), *data == digested());
}

fn digested() -> Data {
    let builder = Data::builder(name("/a/v=1/seg=0")).final_segment(3).content(b"hello");
    builder.freshness(Duration::from_secs(1)).digest()
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let uris = [
        "ndn://host/a b/%00/..../v=1/seq=2/seg=3/off=4/t=5/65535=x",
        "/a/32=root/v=1/seg=0/32=piece/seg=1",
        "/a/32=retry/n/%08%01a/32=piece/seg=0",
        "/a/32=metadata",
        "/a/v=1/seq=2",
        &format!("/a/sha256digest={:064}", 1),
    ];
    let interest = Interest::builder(name("/a/v=1")).can_be_prefix().must_be_fresh().nonce(1);
    let interest = interest.lifetime(Duration::from_secs(1)).hop_limit(3);
    let certificate = ANCHOR.certificate().packet();
    let signed = interest
        .clone()
        .sign(b"p", &certificate.signature_info().unwrap(), |_| Ok::<_, ()>(vec![1]))
        .unwrap();
    let hinted = interest.build().with_forwarding_hint(&[name("/b"), name("/c/d")]);
    let mut uncached = Frame::from(digested());
    uncached.no_cache = true;
    let mut nack = Frame::from(Packet::Nack(hinted, NackReason::NO_ROUTE));
    (nack.pit_token, nack.congestion_mark) = (Some(vec![1, 2].into()), true);

    let mut seeds = Vec::new();
    for frame in [nack, uncached, signed.into(), digested().into(), certificate.clone().into()] {
        seeds.push(Vec::new());
        frame.encode(seeds.last_mut().unwrap());
    }
    seeds.extend(uris.iter().flat_map(|&uri| [uri.into(), name(uri).value().into()]));
    seeds
}
