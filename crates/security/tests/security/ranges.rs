//! One proof for consecutive segments.

use ndnseal_security::*;

use crate::fixture::*;
use crate::streams::checkpoint;

/// Every range of `genuine` verifies with its one proof, and with nothing else.
fn check_all_ranges(manifest: &VerifiedManifest, genuine: &[VerifiedSegment]) {
    let mut verifier = manifest.verifier();
    for (first, last) in genuine.iter().flat_map(|a| genuine.iter().map(move |b| (a, b))) {
        let range = first.index()..last.index() + 1;
        let Some(proof) = manifest.range_proof(range.clone(), first.proof(), last.proof()) else {
            assert!(range.is_empty());
            continue;
        };
        let expected = &genuine[range.start as usize..range.end as usize];
        let content = expected.iter().map(VerifiedSegment::content).collect::<Vec<_>>().concat();
        let mut verify = |content: &[u8], proof: &[u8]| {
            verifier.verify_range(range.clone(), content.to_vec().into(), proof)
        };
        let packets = |segments: &[VerifiedSegment]| -> Vec<_> {
            segments.iter().map(|segment| segment.to_packet().wire().clone()).collect()
        };
        assert_eq!(packets(&verify(&content, &proof).unwrap()), packets(expected));

        let flipped = |bytes: &[u8], at: usize| {
            let mut bytes = bytes.to_vec();
            bytes[at] ^= 1;
            bytes
        };
        assert!(verify(&flipped(&content, content.len() / 2), &proof).is_err());
        assert!(verify(&content[1..], &proof).is_err());
        assert!(verify(&content, &[&proof[..], &[0; 32]].concat()).is_err());
        for at in (0..proof.len()).step_by(32) {
            assert!(verify(&content, &flipped(&proof, at)).is_err());
        }
    }
    let past_the_end = genuine.len() as u64..genuine.len() as u64 + 1;
    assert!(verifier.verify_range(past_the_end, Default::default(), &[]).is_err());
}

#[test]
fn any_range_of_a_file_or_a_checkpoint_needs_one_proof() {
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    for scheme in [Scheme::Blake3Merkle, Scheme::Sha256Merkle] {
        for segments in [1, 2, 3, 8, 11, 14] {
            let content = pattern(segments * 1024 - 5);
            for proof in [Proof::Full, Proof::Cap] {
                let file =
                    Published::new("/a/f/v=1", &content, &signer, &options(scheme, 1024, proof));
                let verdicts = file.verified().verifier().verify_all(file.segments());
                let genuine: Vec<_> = verdicts.into_iter().map(Result::unwrap).collect();
                check_all_ranges(&file.verified(), &genuine);
            }
            let (manifest, genuine) = checkpoint(scheme, None, &content, false);
            check_all_ranges(&manifest, &genuine);
        }
    }
}
