//! Version discovery, pieces and the resolver, on a network that loses, alters and invents.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ndnseal_packet::{
    Component, ContentType, Data, Frame, Interest, MAX_PACKET_LEN, NackReason, Packet,
    SignatureInfo,
};
use ndnseal_proto::fetch::{ResolverEvent, SourceResolver};
use ndnseal_proto::source::ResolveRequest;
use ndnseal_security::{Manifest, SignOptions};

use crate::fixture::{IMPOSTOR, PUBLISHER, Published, now, pattern, tamper, trust};
use crate::script::{Script, random_scripts};
use crate::segments::PAGED;

static SMALL: LazyLock<[Published; 2]> = LazyLock::new(|| {
    let options = SignOptions::default();
    [&PUBLISHER, &IMPOSTOR].map(|signer| Published::new("/a/b/v=1", b"text", signer, &options))
});

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    let published = *script.pick(&[&SMALL[0], &*PAGED]);
    let name = published.manifest.name();
    let requested = *script.pick(&[name.prefix(), name.as_name()]);
    let mut clock = Instant::now();
    let request = ResolveRequest {
        name: requested.clone(),
        min_version: 0,
        allow_stale: true,
        trust: trust(),
        at: now(),
        wait: None,
    };
    let timeout = Duration::from_secs(15);
    let mut resolver =
        SourceResolver::new(clock, request, &[], timeout, Duration::ZERO, 1).unwrap();
    let (mut waiting, mut interfered) = (Vec::new(), false);

    // The bound is far above what the script and the timeout allow.
    for _ in 0..10_000 {
        for event in resolver.poll_events() {
            if let ResolverEvent::Interest(interest) = event {
                waiting.push(interest);
            }
        }
        assert!(waiting.len() < 1000);
        assert!(waiting.iter().all(|interest| interest.wire().len() <= MAX_PACKET_LEN));
        let outcome = if waiting.is_empty() {
            clock = resolver.poll_timeout();
            resolver.handle_timeout(clock).map(|()| None)
        } else {
            let interest = waiting.remove(script.below(waiting.len()));
            let honest = published.answer(&interest).map(Frame::from);
            let frame = reply(&mut script, published, &interest);
            interfered |= frame != honest;
            frame.map_or(Ok(None), |frame| resolver.handle_frame(clock, &frame))
        };
        match outcome {
            Ok(None) => {}
            Ok(Some(manifest)) => {
                assert_eq!(manifest.packet(), published.manifest.packet());
                assert_eq!(manifest.chain(), PUBLISHER.chain());
                return assert!(manifest.pages().eq(published.pages.iter().cloned()));
            }
            Err(error) => return assert!(interfered, "{error}"),
        }
    }
    panic!("the resolver never ends");
}

/// What comes back for `interest`. A script that is used up is honest.
fn reply(script: &mut Script, published: &Published, interest: &Interest) -> Option<Frame> {
    let honest = published.answer(interest);
    let data = match script.below(8) {
        0 => honest,
        1 => tamper(script, &honest?),
        2 => SMALL[1].answer(interest),
        3 => None,
        4 => return Some(Packet::Nack(interest.clone(), NackReason::NO_ROUTE).into()),
        5 => {
            let name = match script.flag() {
                true => interest.name().with(Component::keyword(b"piece")),
                false => interest.name().prefix(interest.name().len() - 1),
            };
            let piece = Data::builder(name.with_segment(script.below(4) as u64));
            let content = pattern(script.number() % 7000);
            Some(piece.final_segment(script.below(16) as u64).content(&content).digest())
        }
        6 => Some(with_long_locator(&published.manifest, script.number() % 8700)),
        _ => Some(published.packets().nth(script.below(6))?.clone()),
    };
    data.filter(|data| data.wire().len() <= MAX_PACKET_LEN).map(Frame::from)
}

/// A forgery that sends the resolver after a key with a name of `len` bytes or so.
fn with_long_locator(manifest: &Manifest, len: usize) -> Data {
    let locator = PUBLISHER.certificate().identity().with(Component::generic(b"KEY"));
    let locator = locator.with(Component::generic(&pattern(len)));
    let info = SignatureInfo::new(manifest.algorithm().signature_type().unwrap(), Some(locator));
    let builder = Data::builder(manifest.name().manifest()).content_type(ContentType::MANIFEST);
    builder.content(manifest.packet().content()).sign(&info, |_| Ok::<_, ()>(Vec::new())).unwrap()
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let honest = [[0, 0], [0, 1], [1, 0], [1, 1]].map(Vec::from);
    honest.into_iter().chain(random_scripts(32, 32)).collect()
}
