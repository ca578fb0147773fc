//! `get` under a memory cap, against a source that claims or sends too much. Linux only.

use std::io::Write;
use std::os::unix::net::UnixListener;

use ndnseal_packet::{Component, ContentType, Data, Interest, Name, Packet, tlv};
use ndnseal_security::{Certificate, PrivateKey, PublicationName, Signer};

use super::*;

/// Serves `@s` with whatever `answer` makes of each Interest.
fn source<I: Iterator<Item = Data>>(lab: &Lab, answer: impl Fn(Interest) -> I + Send + 'static) {
    let _ = fs::remove_file(lab.path("s"));
    let listener = UnixListener::bind(lab.path("s")).unwrap();
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        while let Ok(Packet::Interest(interest)) =
            lab::read_frame(&mut stream).map(|frame| frame.packet)
        {
            let _ = answer(interest).try_for_each(|data| stream.write_all(data.wire()));
        }
    });
}

fn refused(lab: &Lab, trial: &str, rest: &str, status: i32, cause: &str) {
    let mut get = lab.command(&format!(
        "prlimit --data={} ndnseal get /lab/f/v=1 {FROM} --timeout 1 {rest}",
        64 << 20
    ));
    let (mut get, mut peak) = (lab.spawn(get.stderr(File::create(lab.path("stderr")).unwrap())), 0);
    while let Some(now) = get.anonymous_memory() {
        peak = peak.max(now);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    let (found, message) = (get.status(), String::from_utf8(lab.read("stderr")).unwrap());
    assert!(found == Some(status) && message.contains(cause), "{trial}: {found:?}, {message}");
    assert_eq!(lab.files(), ["lab.cert", "lab.key", "s"]);
    println!("{trial}: {} KiB", peak >> 10);
}

/// A manifest, validly signed, that claims `length` bytes under one cap node, and has `more` fields.
fn claim(lab: &Lab, length: u64, more: &[(u32, u64)]) -> Data {
    let key = PrivateKey::from_pem(&lab.read("lab.key"), None).unwrap();
    let signer = Signer::new(key, Certificate::read_chain(&lab.read("lab.cert")).unwrap()).unwrap();
    let mut content = Vec::new();
    for (typ, value) in [(129, 1), (131, 201), (133, length), (135, 8192)] {
        tlv::put_integer(&mut content, typ, value);
    }
    tlv::put(&mut content, 137, &[7; 32]);
    tlv::put_integer(&mut content, 139, length.div_ceil(8192).ilog2().into());
    tlv::put(&mut content, 141, &[7; 32]);
    more.iter().for_each(|&(typ, value)| tlv::put_integer(&mut content, typ, value));
    let name = PublicationName::new("/lab/f".parse().unwrap(), 1).unwrap().manifest();
    signer
        .sign_packet(Data::builder(name).content_type(ContentType::MANIFEST).content(&content))
        .unwrap()
}

#[test]
#[ignore = "needs prlimit"]
fn a_manifest_that_claims_an_enormous_file_sizes_nothing() {
    let lab = Lab::with_key();
    for (trial, manifest, rest, status, cause) in [
        ("2^63 bytes", claim(&lab, 1 << 63, &[]), "-o out", 3, "malformed"),
        ("32 TiB to a file", claim(&lab, 1 << 45, &[]), "-o out", 1, "free some space"),
        (
            "32 TiB over an old copy",
            claim(&lab, 1 << 45, &[]),
            "-o out --reuse lab.cert",
            1,
            "free some space",
        ),
        ("32 TiB to a pipe", claim(&lab, 1 << 45, &[]), "-o - --order random", 4, "no answer"),
        ("a listing of 1 TiB", claim(&lab, 1 << 45, &[(153, 1 << 40)]), "-o out", 3, "256 MiB"),
    ] {
        source(&lab, move |interest| {
            interest.matches(&manifest).then(|| manifest.clone()).into_iter()
        });
        refused(&lab, trial, rest, status, cause);
    }
}

#[test]
#[ignore = "needs prlimit"]
fn endless_pieces_are_not_collected() {
    let lab = Lab::with_key();
    let piece = |base: &Name, index, last| {
        Data::builder(base.with(Component::keyword(b"piece")).with_segment(index))
            .final_segment(last)
            .content(&[0; 6144])
            .digest()
    };
    for (trial, last) in
        [("pieces that announce no end", u64::MAX), ("pieces that go on past their end", 10)]
    {
        let manifest = PublicationName::new("/lab/f".parse().unwrap(), 1).unwrap().manifest();
        source(&lab, move |interest| {
            let count = if *interest.name() == manifest { u64::MAX } else { 0 };
            (0..count).map(move |index| piece(interest.name(), index, last))
        });
        refused(&lab, trial, "-o out", 3, "malformed");
    }
}
