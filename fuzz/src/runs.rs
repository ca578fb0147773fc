//! Runs: their names, chunks and bodies, and a fetcher whose source spoils them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ndnseal_format::chunk;
use ndnseal_format::run::{self, Assembly, Body, Head, PieceId};
use ndnseal_packet::{Data, Frame, Interest, NackReason, Name, Packet};
use ndnseal_proto::fetch::{FetchOptions, Fetcher};
use ndnseal_security::{EncodedChunk, Proof, Scheme, VerifiedManifest};

use crate::fixture::{PUBLISHER, Published, options, pattern};
use crate::script::{Script, random_scripts};

const SEGMENTS: u64 = 300;

/// Its parts take each of the codecs.
static CONTENT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(1);
    let mut content = pattern(SEGMENTS as usize * 1024 - 9);
    random.fill(&mut content[20_000..60_000]);
    content[40_000..60_000].iter_mut().step_by(2).for_each(|exponent| *exponent %= 8);
    content
});

static FILE: LazyLock<(Published, VerifiedManifest)> = LazyLock::new(|| {
    let options = options(Scheme::Blake3Merkle, 1024, Proof::Full);
    let published = Published::new("/a/b/v=1", &CONTENT, &PUBLISHER, &options);
    let verified = published.verified();
    (published, verified)
});

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    if script.below(8) == 0 { fetch(script) } else { read(script) }
}

/// The run of `segments`, with each chunk and the proof as `alter` leaves it. It is plain if
/// it comes out no shorter otherwise.
fn body(segments: Range<u64>, mut alter: impl FnMut(&[u8]) -> Vec<u8>) -> Option<Body> {
    let (published, manifest) = &*FILE;
    let bytes = manifest.segmentation().bytes_of(segments.clone());
    let encode = |start: u64| {
        let range = start..bytes.end.min(start + 10_000);
        let mut encoded = Vec::new();
        chunk::encode(&CONTENT[range.start as usize..range.end as usize], &mut encoded);
        EncodedChunk { range, bytes: alter(&encoded).into() }
    };
    let chunks: Vec<_> = bytes.clone().step_by(10_000).map(encode).collect();
    let proof_of = |index: u64| published.segments[index as usize].signature_value();
    let (first, last) = (proof_of(segments.start), proof_of(segments.end - 1));
    let proof = alter(&manifest.range_proof(segments.clone(), first, last)?);
    let segmentation = manifest.segmentation();
    Body::new(segmentation, segments.clone(), &proof, &chunks).or_else(|| {
        let head = Head::plain(segmentation, segments.clone(), &proof)?;
        let head = head.packet(&run::prefix(manifest.name()));
        let mut plain = Assembly::new(segmentation, segments, head.content()).ok()?;
        for index in plain.missing().to_vec() {
            let bytes = plain.id(index).plain_bytes(segmentation)?;
            let content = alter(&CONTENT[bytes.start as usize..bytes.end as usize]);
            plain.insert(&plain.id(index), &content).ok()?;
        }
        plain.finish().ok()
    })
}

/// Whatever is done to a body, with its tag put right, it gives the genuine segments or none.
fn read(mut script: Script) {
    let (published, manifest) = &*FILE;
    let first = script.below(64) as u64;
    let segments = first..first + 1 + script.below(24) as u64;
    let prefix = run::prefix(manifest.name());
    let honest = body(segments.clone(), <[u8]>::to_vec).unwrap();
    let last = honest.pieces().next_back().unwrap().name(&prefix);
    if let Ok(name) = Name::from_value(script.alter(last.value()).into())
        && let Some((publication, id)) = PieceId::parse(&name)
    {
        assert_eq!(id.name(&run::prefix(&publication)), name);
        let bytes = id.plain_bytes(manifest.segmentation()).unwrap_or_default();
        assert!(bytes.end <= CONTENT.len() as u64 && bytes.end - bytes.start <= 1024);
    }

    let contents = |body: &Body| -> Vec<Vec<u8>> {
        body.pieces().map(|id| body.packet(&prefix, &id).unwrap().content().into()).collect()
    };
    let is_framing_altered = script.flag();
    let source = if is_framing_altered {
        Some(honest.clone())
    } else {
        body(segments.clone(), |bytes| script.alter(bytes))
    };
    let Some(source) = source else { return };
    let mut bytes = contents(&source)[1..].concat();
    if is_framing_altered {
        bytes = script.alter(&bytes);
    }
    let mut head = contents(&source).swap_remove(0);
    if head[..8] != [0; 8] {
        head[..8].copy_from_slice(&blake3::hash(&bytes).as_bytes()[..8]);
    }
    head[8..12].copy_from_slice(&(bytes.len() as u32).to_be_bytes());
    let head = script.alter(&head);
    let is_honest = head == contents(&honest)[0] && bytes == contents(&honest)[1..].concat();
    let verdict =
        Assembly::new(manifest.segmentation(), segments.clone(), &head).and_then(|mut it| {
            assert!(it.body_len() <= segments.clone().count() * 1024);
            for (index, piece) in (1..=u8::MAX).zip(bytes.chunks(it.piece_len())) {
                it.insert(&it.id(index), piece)?;
            }
            it.finish()?.verify(&mut manifest.verifier())
        });
    assert!(verdict.is_ok() || !is_honest);
    if let Ok(verified) = verdict {
        let genuine = &published.segments[segments.start as usize..segments.end as usize];
        assert!(verified.iter().map(|segment| segment.to_packet()).eq(genuine.iter().cloned()));
    }
}

/// Whatever is done to the pieces, a fetch gives each segment once, and ends.
fn fetch(mut script: Script) {
    let (published, manifest) = &*FILE;
    let options = FetchOptions { window: 200 + script.below(128), ..Default::default() };
    let mut fetcher = Fetcher::new(manifest, 1, &options, 1);
    let mut missing: BTreeSet<u64> = (script.below(20) as u64..SEGMENTS).collect();
    fetcher.want(missing.clone().into_iter());
    let (mut now, mut asked) = (Instant::now(), Vec::new());
    while !missing.is_empty() {
        fetcher.poll_transmit(now, |_, interest| asked.push(interest));
        if asked.is_empty() {
            now = now.max(fetcher.poll_timeout(now).expect("a timer runs"));
            fetcher.handle_timeout(now).unwrap();
            continue;
        }
        now += Duration::from_millis(1);
        let interest = asked.remove(script.below(asked.len()));
        fetcher.handle_frames(now, 0, answer(&mut script, interest)).unwrap();
        let verified = fetcher.poll_verified();
        assert!(verified.len() <= options.window);
        for segment in &verified {
            assert_eq!(segment.to_packet(), published.segments[segment.index() as usize]);
            assert!(missing.remove(&segment.index()));
        }
        fetcher.release(verified.len());
    }
}

fn answer(script: &mut Script, interest: Interest) -> Vec<Frame> {
    let (published, manifest) = &*FILE;
    let Some((_, id)) = PieceId::parse(interest.name()) else {
        return published.answer(&interest).map(Frame::from).into_iter().collect();
    };
    let prefix = run::prefix(manifest.name());
    let piece = body(id.segments.clone(), <[u8]>::to_vec).unwrap().packet(&prefix, &id);
    let piece = piece.unwrap_or_else(|| id.decline(&prefix));
    match script.below(24) {
        4 => Vec::new(),
        5 => vec![id.decline(&prefix).into()],
        6 => vec![Packet::Nack(interest, NackReason::NO_ROUTE).into()],
        7 => vec![Packet::Nack(interest, NackReason::CONGESTION).into()],
        8 => vec![piece.into(); 2],
        9 | 10 => {
            let content = script.alter(piece.content());
            vec![Data::builder(piece.name().clone()).content(&content).digest().into()]
        }
        _ => vec![piece.into()],
    }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    random_scripts(48, 120)
}
