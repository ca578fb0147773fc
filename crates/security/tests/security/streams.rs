//! Checkpoints of live streams.

use ndnseal_security::*;

use crate::fixture::*;

/// A checkpoint over `content`, and all of its segments as a follower verifies them.
pub(crate) fn checkpoint(
    scheme: Scheme,
    previous: Option<&VerifiedManifest>,
    content: &[u8],
    end: bool,
) -> (VerifiedManifest, Vec<VerifiedSegment>) {
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    let name = PublicationName::new(name("/a/log"), 1).unwrap();
    let stream =
        StreamSigner::new(name, signer.clone(), &options(scheme, 1024, Proof::Cap), now()).unwrap();
    let mut leaves = Vec::new();
    stream.segmentation(content.len() as u64).unwrap().leaves(0, content, &mut leaves);
    let last_leaf = leaves.pop().unwrap();
    let mut tree = GrowingTree::new(scheme.tree_hash());
    leaves.into_iter().for_each(|leaf| tree.push(leaf));
    let manifest = stream
        .sign(previous.map(|previous| &**previous), content.len() as u64, &tree, last_leaf, end)
        .unwrap();
    let manifest = trusting(&signer).verify(&manifest, &[], &[], now()).unwrap();

    let mut run = Run { content: content.to_vec().into(), ..Run::default() };
    for index in 0..manifest.segmentation().segments() {
        run.proofs.push_with(|out| manifest.put_stream_proof(&tree, index, out));
    }
    let mut verifier = manifest.verifier();
    let verdicts = verifier.verify_run(run);
    let segments: Vec<_> = verdicts.into_iter().collect::<Result<_, _>>().unwrap();
    assert!(segments.iter().all(|segment| verifier.verify(segment.to_packet()).is_ok()));
    (manifest, segments)
}

fn extends(
    old: &VerifiedManifest,
    (new, segments): (VerifiedManifest, Vec<VerifiedSegment>),
) -> bool {
    let overlap = segments.get(old.segmentation().segments() as usize - 1).unwrap_or(&segments[0]);
    new.check_extends(old, overlap).is_ok()
}

#[test]
fn a_checkpoint_extends_another_exactly_when_it_keeps_every_byte() {
    let lengths = [0, 1, 1024, 1025, 2048, 3000, 4096, 4097, 7168, 11_500];
    let content = pattern(11_500);
    for scheme in [Scheme::Blake3Merkle, Scheme::Sha256Merkle] {
        for old_len in lengths {
            let (old, _) = checkpoint(scheme, None, &content[..old_len], false);
            assert!(
                scheme != Scheme::Blake3Merkle
                    || old.root() == blake3::hash(&content[..old_len]).as_bytes()
            );
            for new_len in lengths {
                let mut grown = content[..new_len].to_vec();
                assert_eq!(
                    extends(&old, checkpoint(scheme, Some(&old), &grown, false)),
                    old_len <= new_len
                );
                for at in [0, old_len / 2, old_len.wrapping_sub(1)]
                    .into_iter()
                    .filter(|&at| at < old_len.min(new_len))
                {
                    grown[at] ^= 1;
                    assert!(
                        !extends(&old, checkpoint(scheme, Some(&old), &grown, false)),
                        "{old_len} to {new_len}, at {at}"
                    );
                    grown[at] ^= 1;
                }
            }
        }
    }
}

#[test]
fn a_checkpoint_must_name_its_predecessor_and_cannot_follow_the_end() {
    let scheme = Scheme::Blake3Merkle;
    let (old, sibling, ended) = (
        checkpoint(scheme, None, b"ab", false).0,
        checkpoint(scheme, None, b"a", false).0,
        checkpoint(scheme, None, b"ab", true).0,
    );
    assert!(!extends(&old, checkpoint(scheme, Some(&sibling), b"abc", false)));
    assert!(!extends(&ended, checkpoint(scheme, Some(&ended), b"abc", false)));
}
