//! Packets and names against bytes worked out from the NDN packet format.

use std::time::Duration;

use ndnseal_packet::{
    Bytes, Component, Data, DecodeError, Frame, Interest, LpPacket, NackReason, Name, Packet, types,
};

fn name(uri: &str) -> Name {
    uri.parse().unwrap()
}

fn bytes(text: &str) -> Bytes {
    hex::decode(text.replace(' ', "")).unwrap().into()
}

#[test]
fn names_read_as_people_type_them() {
    for (typed, canonical) in [
        ("ndn:/a/b/", "/a/b"),
        ("NDN://host/a//b", "/a/b"),
        (" a/b\r\n", "/a/b"),
        ("/my file/%e2%82%AC", "/my%20file/%E2%82%AC"),
        ("/€", "/%E2%82%AC"),
        ("/year=2026/8=x/32=metadata", "/year%3D2026/x/32=metadata"),
        ("/54=%01/50=%00%01/seq=65536", "/v=1/50=%00%01/seq=65536"),
        ("/.../..../%2E", "/.../..../...."),
        ("/\u{1b}[2J", "/%1B%5B2J"),
        ("", "/"),
    ] {
        assert_eq!(name(typed).to_string(), canonical);
        assert_eq!(name(canonical), name(typed));
    }
}

#[test]
fn a_bad_name_is_refused_with_its_component() {
    for bad in
        ["100%", "%zz", "..", "v=one", "seg=-1", "0=x", "65536=x", "1=short", "sha256digest=00"]
    {
        let error = format!("/a/{bad}/b").parse::<Name>().unwrap_err().to_string();
        assert!(error.contains(bad), "{error}");
    }
}

#[test]
fn any_name_survives_its_uri_form() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut name = Name::root();
        for _ in 0..rng.usize(..5) {
            let value: Vec<u8> =
                (0..rng.usize(..5)).map(|_| *rng.choice(b"..=%/ v1\0\xff").unwrap()).collect();
            name = name.with(
                Component::new(rng.choice([8, 8, 32, 50, 54, 300]).unwrap(), &value).unwrap(),
            );
        }
        assert_eq!(name.to_string().parse(), Ok(name));
    }
}

#[test]
fn names_sort_in_canonical_order() {
    let names =
        ["/", "/a", "/a/z", "/b", "/aa", "/32=a", "/seg=255", "/seg=256", "/300=a"].map(name);
    assert!(names.is_sorted());
    assert!(!name("/ab").starts_with(&name("/a")));
    assert_eq!(name("/a/b/c").prefix(2), name("/a/b"));
}

#[test]
fn an_interest_has_the_specified_bytes() {
    let interest = Interest::builder(name("/a"))
        .can_be_prefix()
        .must_be_fresh()
        .nonce(0x01020304)
        .lifetime(Duration::from_secs(1))
        .hop_limit(9)
        .build();
    assert_eq!(interest.wire(), &bytes("0516 0703080161 2100 1200 0a0401020304 0c0203e8 220109"));
    assert_eq!((interest.nonce(), interest.hop_limit()), (Some(0x01020304), Some(9)));
}

#[test]
fn rewriting_an_interest_keeps_unknown_elements() {
    let interest = Interest::decode(bytes("050b 0703080161 c80107 220109")).unwrap();
    let rewritten = interest.with_nonce(5).with_hop_limit(8);
    assert_eq!(rewritten.wire(), &bytes("0511 0703080161 c80107 0a0400000005 220108"));
}

#[test]
fn data_has_the_specified_bytes() {
    let data = Data::builder(name("/a"))
        .freshness(Duration::from_millis(5))
        .final_segment(2)
        .content(b"hi")
        .digest();
    assert_eq!(
        data.signed_portion(),
        bytes("0703080161 1408 190105 1a03320102 15026869 16031b0100")
    );
    assert_eq!((data.content(), data.final_segment()), (&b"hi"[..], Some(2)));
    assert!(data.is_wholly_signed());
    assert!(
        !Data::decode(bytes("060e 0703080161 16031b0100 1700 c800")).unwrap().is_wholly_signed()
    );
    for cut in 0..data.wire().len() {
        assert!(Data::decode(data.wire().slice(..cut)).is_err());
    }
}

#[test]
fn interests_match_by_name_prefix_or_digest() {
    let data = Data::builder(name("/a/b")).digest();
    let with_digest =
        |digest: &[u8]| data.name().with(Component::new(types::IMPLICIT_DIGEST, digest).unwrap());
    assert!(Interest::builder(name("/a/b")).build().matches(&data));
    assert!(Interest::builder(name("/a")).can_be_prefix().build().matches(&data));
    assert!(Interest::builder(with_digest(&data.implicit_digest())).build().matches(&data));
    assert!(!Interest::builder(name("/a")).build().matches(&data));
    assert!(!Interest::builder(with_digest(&[0; 32])).build().matches(&data));
}

#[test]
fn a_nack_with_link_headers_has_the_specified_bytes() {
    let mut frame =
        Frame::from(Packet::Nack(Interest::builder(name("/a")).build(), NackReason::NO_ROUTE));
    frame.pit_token = Some(bytes("abcd"));
    frame.congestion_mark = true;
    let mut wire = Vec::new();
    frame.encode(&mut wire);
    assert_eq!(wire, bytes("641b 6202abcd fd032005fd03210196 fd03400101 5007 05050703080161"));
    assert_eq!(Frame::decode(wire.into()), Ok(Some(frame)));
}

#[test]
fn link_packets_follow_their_own_rule_for_unknown_headers() {
    assert_eq!(Frame::decode(bytes("6404 fd034800")), Ok(None));
    assert_eq!(Frame::decode(bytes("6404 fd034a00")), Err(DecodeError::Unexpected(842)));
    assert_eq!(
        LpPacket::decode(bytes("6406 520102 530102")),
        Err(DecodeError::Invalid(types::LP_FRAG_INDEX))
    );
}

#[test]
fn a_forwarding_hint_has_the_specified_bytes_and_comes_off_whole() {
    let plain = Interest::builder(name("/a")).must_be_fresh().nonce(5).build();
    let hint = [name("/b"), name("/c")];
    let hinted = plain.with_forwarding_hint(&hint);
    assert_eq!(
        hinted.wire(),
        &bytes("0519 0703080161 1200 1e0a 0703080162 0703080163 0a0400000005")
    );
    assert!(hinted.has_forwarding_hint() && hinted.forwarding_hint().eq(hint));
    assert_eq!(hinted.with_forwarding_hint(&[]), plain);
}

#[test]
fn forwarding_hints_are_read_and_refused_as_by_ndn_cxx() {
    let decode = |hint: &str| {
        let len = bytes(hint).len();
        Interest::decode(bytes(&format!("05{:02x} 0703080161 1e{len:02x} {hint}", len + 7)))
    };
    for lenient in ["1f08 1e0101 0703080162", "c800 0703080162"] {
        assert!(decode(lenient).unwrap().forwarding_hint().eq([name("/b")]));
    }
    assert!(!decode("").unwrap().has_forwarding_hint());
    for bad in ["07", "0703 0801", "080162", "0703 010100", "1f03 1e0101", "0703080162 2100"] {
        assert_eq!(decode(bad), Err(DecodeError::Invalid(types::FORWARDING_HINT)), "{bad}");
    }
}

#[test]
fn two_parameters_digests_are_refused_and_never_built() {
    let digest = |byte: &str| byte.repeat(32);
    let wire = bytes(&format!("0546 0744 0220{} 0220{}", digest("01"), digest("02")));
    assert_eq!(Interest::decode(wire), Err(DecodeError::Invalid(types::PARAMETERS_DIGEST)));

    let last = format!("/a/params-sha256={}", digest("02"));
    let builder = Interest::builder(name(&format!("/params-sha256={}{last}", digest("01"))));
    assert_eq!(builder.clone().build().name(), &name(&last));
    assert_eq!(builder.build_with_parameters(b"x").parameters(), Ok(Some(&b"x"[..])));
}

#[test]
fn no_cache_has_the_specified_bytes_and_other_policies_are_ignored() {
    let wire = |policy| {
        bytes(&format!("6419 fd033405fd033501{policy} 500e 060c 0703080161 16031b0100 1700"))
    };
    let frame = Frame::decode(wire("01")).unwrap().unwrap();
    let mut encoded = Vec::new();
    frame.encode(&mut encoded);
    assert!(frame.no_cache && encoded == wire("01") && frame.encoded_len() == encoded.len());
    assert!(!Frame::decode(wire("02")).unwrap().unwrap().no_cache);
}

#[test]
fn local_fields_have_the_specified_bytes() {
    let wire = bytes("6414 fd032c020101 fd03300107 5007 0505 0703080161");
    let frame = Frame::decode(wire.clone()).unwrap().unwrap();
    let faces = [frame.incoming_face, frame.next_hop_face].map(|face| face.unwrap().get());
    let mut encoded = Vec::new();
    frame.encode(&mut encoded);
    assert!(faces == [257, 7] && encoded == wire && frame.encoded_len() == encoded.len());
}

#[test]
fn a_lifetime_can_be_replaced() {
    let builder = || Interest::builder(name("/a")).nonce(7).hop_limit(3);
    for lifetime in [0, 255, 256, 70_000].map(std::time::Duration::from_millis) {
        assert_eq!(builder().build().with_lifetime(lifetime), builder().lifetime(lifetime).build());
    }
}
