//! Segments, proofs and cap pages: one wire form passes, whatever the verifier has seen.

use std::sync::LazyLock;

use ndnseal_packet::Data;
use ndnseal_security::{Proof, Scheme, VerifiedManifest};

use crate::fixture::{PUBLISHER, Published, now, options, pattern, tamper, trust};
use crate::script::{Script, random_scripts};

/// Its long name leaves so little room for proofs that the cap goes into pages.
pub(crate) static PAGED: LazyLock<Published> = LazyLock::new(|| {
    let (uri, content) = (format!("/a/b/{:x<235}/v=1", ""), pattern(260 * 8192));
    let options = options(Scheme::Blake3Merkle, 8192, Proof::Cap);
    let published = Published::new(&uri, &content, &PUBLISHER, &options);
    assert_eq!(published.pages.len(), 2);
    published
});

/// But for the last, all have one name, so that a segment of one can be offered for another.
static PUBLICATIONS: LazyLock<Vec<(Vec<Data>, VerifiedManifest)>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for &scheme in Scheme::ALL {
        for (len, proof) in [(0, Proof::Cap), (1024, Proof::Cap), (5000, Proof::Cap)]
            .into_iter()
            .chain([5000, 8192, 21_000].map(|len| (len, Proof::Full)))
        {
            let options = options(scheme, 1024, proof);
            let published = Published::new("/a/b/v=1", &pattern(len), &PUBLISHER, &options);
            all.push((published.segments.clone(), published.verified()));
        }
    }
    all.push((PAGED.segments[250..].into(), PAGED.verified()));
    all
});

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    if script.below(32) == 3 {
        return pages(script);
    }
    let (genuine, manifest) = script.pick(&PUBLICATIONS);
    let mut packets = Vec::new();
    while !script.is_empty() && packets.len() < 24 {
        let packet = script.pick(genuine);
        packets.extend(match script.below(4) {
            0 => Some(packet.clone()),
            1 => {
                let (others, _) = script.pick(&PUBLICATIONS);
                let other = script.pick(others);
                let index = manifest.name().segment_index(packet.name()).unwrap();
                let [content, proof] = [(); 2].map(|()| *script.pick(&[packet, other]));
                Some(manifest.segment(index, content.content(), proof.signature_value()))
            }
            _ => tamper(&mut script, packet),
        });
    }
    let (mut warm, mut cold) = (manifest.verifier(), manifest.verifier().without_memo());
    for (packet, in_batch) in packets.iter().zip(manifest.verifier().verify_all(packets.clone())) {
        let is_genuine = genuine.contains(packet) || PAGED.segments[..250].contains(packet);
        for verdict in [in_batch, warm.verify(packet.clone()), cold.verify(packet.clone())] {
            assert_eq!(verdict.is_ok(), is_genuine, "{}", packet.name());
        }
    }
}

fn pages(mut script: Script) {
    let mut pages = PAGED.pages.clone();
    let index = script.below(pages.len());
    let Some(altered) = tamper(&mut script, &pages[index]) else { return };
    // Anyone can put a page's digest right.
    let digested = Data::builder(altered.name().clone()).content(altered.content()).digest();
    pages[index] = if script.flag() { altered } else { digested };
    let verdict = trust().verify(&PAGED.manifest, PUBLISHER.chain(), &pages, now());
    assert_eq!(verdict.is_ok(), pages == PAGED.pages);
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    random_scripts(64, 48)
}
