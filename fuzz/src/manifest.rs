//! Manifests and checkpoints that a trusted publisher has signed, whatever they hold.

use std::sync::LazyLock;

use ndnseal_packet::{ContentType, Data};
use ndnseal_security::{
    Algorithm, ContentKey, GrowingTree, Manifest, Plan, PrivateKey, Proof, PublicationName, Scheme,
    SignOptions, StreamSigner, Tree, VerifiedManifest,
};

use crate::fixture::{ANCHOR, VALID_FOR, key, name, now, options, pattern, tamper, trust};
use crate::script::{Script, chunk};

static RECIPIENT: LazyLock<PrivateKey> = LazyLock::new(|| key(Algorithm::MlKemB768, 5));

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    match script.below(4) {
        0 => history(script),
        form => fields(form, script),
    }
}

/// Any Content at all, signed as a file's manifest, a first checkpoint or a second one.
fn fields(form: usize, mut script: Script) {
    let file = publication();
    let name = if form == 1 { file } else { file.at_checkpoint(form as u64 - 2) };
    let builder = Data::builder(name.manifest()).content_type(ContentType::MANIFEST);
    let builder = builder.content(script.chunk());
    // Signing is slow, so only what decodes is signed.
    let info = ANCHOR.certificate().packet().signature_info().unwrap();
    let unsigned = builder.clone().sign(&info, |_| Ok::<_, ()>(Vec::new())).unwrap();
    if Manifest::from_packet(&unsigned).is_err() {
        return;
    }
    let packet = ANCHOR.sign_packet(builder).unwrap();
    let Ok(manifest) = Manifest::from_packet(&packet) else { return };
    assert_eq!(*manifest.name(), name);
    if let Some(altered) = tamper(&mut script, &packet).filter(|altered| *altered != packet) {
        let altered = Manifest::from_packet(&altered);
        assert!(altered.and_then(|it| trust().verify(&it, &[], &[], now())).is_err());
    }

    let segmentation = manifest.segmentation();
    let last = segmentation.segments() - 1;
    assert_eq!(segmentation.bytes_of(0..last + 1), 0..segmentation.length());
    assert!(manifest.listing_len().is_none_or(|len| len <= manifest.plaintext_len()));
    assert!(manifest.plaintext_len() <= segmentation.length());
    let Ok(verified) = trust().verify(&manifest, &[], &[], now()) else {
        return assert!(manifest.page_count() > 0 || manifest.expires().is_some());
    };
    if let Ok(key) = ContentKey::unwrap(&verified, &RECIPIENT) {
        // The only wrapped keys that open are those of the seeds, which are all marked.
        assert!(key.is_bound());
    }
    for index in [0, last / 2, last] {
        let bytes = segmentation.bytes_of(index..index + 1);
        let content = vec![0xee; (bytes.end - bytes.start) as usize];
        let proof = vec![0xee; 32 * manifest.proof_len(index)];
        assert!(segmentation.scheme() == Scheme::PerSegment || proof.len() <= 32 * 32);
        let accepted = verified.verifier().verify(manifest.segment(index, &content, &proof));
        assert!(accepted.is_err() || content.is_empty());
    }
}

/// A checkpoint extends another exactly when it keeps every byte.
fn history(mut script: Script) {
    let scheme = *script.pick(&[Scheme::Blake3Merkle, Scheme::Sha256Merkle]);
    let (old, ended) = (pattern(script.number() % 20_000), script.below(8) == 7);
    let new = pattern(old.len() + script.number() % 12_000);
    let new = script.alter(&new);
    let (first, _) = checkpoint(scheme, None, &old, ended);
    let (second, tree) = checkpoint(scheme, Some(&first), &new, false);

    let index = first.segmentation().segments().min(second.segmentation().segments()) - 1;
    let (bytes, mut proof) = (second.segmentation().bytes_of(index..index + 1), Vec::new());
    second.put_stream_proof(&tree, index, &mut proof);
    let overlap = second.segment(index, &new[bytes.start as usize..bytes.end as usize], &proof);
    let overlap = second.verifier().verify(overlap).unwrap();
    assert_eq!(second.check_extends(&first, &overlap).is_ok(), new.starts_with(&old) && !ended);
}

fn publication() -> PublicationName {
    PublicationName::new(name("/a/file"), 1).unwrap()
}

pub(crate) fn checkpoint(
    scheme: Scheme,
    previous: Option<&Manifest>,
    content: &[u8],
    end: bool,
) -> (VerifiedManifest, GrowingTree) {
    let options = options(scheme, 1024, Proof::Cap);
    let signer = StreamSigner::new(publication(), ANCHOR.clone(), &options, now()).unwrap();
    let (length, mut leaves) = (content.len() as u64, Vec::new());
    signer.segmentation(length).unwrap().leaves(0, content, &mut leaves);
    let (last_leaf, mut tree) = (leaves.pop().unwrap(), GrowingTree::new(scheme.tree_hash()));
    leaves.into_iter().for_each(|leaf| tree.push(leaf));
    let manifest = signer.sign(previous, length, &tree, last_leaf, end).unwrap();
    (trust().verify(&manifest, &[], &[], now()).unwrap(), tree)
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let seed = |form, manifest: &Manifest| {
        [vec![form], chunk(manifest.packet().content()), vec![0, 1, 4, 0, 1, 1, 0, 1, 1]].concat()
    };
    let file = |length, listing: bool, options: &SignOptions| {
        let mut plan = Plan::new(publication(), length, &ANCHOR, options, now()).unwrap();
        if listing {
            plan = plan.with_listing(9).unwrap();
        }
        let leaves = vec![[1; 32]; plan.segmentation().segments() as usize];
        seed(1, &plan.sign(&Tree::new(options.scheme.tree_hash(), leaves)).unwrap())
    };
    let mut seeds = vec![vec![0, 0, 12, 0, 0, 9, 0], vec![0, 1, 4, 0, 0, 0, 1, 1, 0, 0, 9, 1]];
    for &scheme in Scheme::ALL {
        seeds.push(file(5000, false, &options(scheme, 1024, Proof::Cap)));
        seeds.push(file(300_000, true, &options(scheme, 1024, Proof::Full)));
    }
    let mut encrypted = options(Scheme::Blake3Merkle, 1024, Proof::Full);
    encrypted.recipients =
        ANCHOR.certify(&name("/a/r"), RECIPIENT.public_key(), now(), VALID_FOR).unwrap();
    encrypted.recipients.truncate(1);
    encrypted.expires = Some(now());
    seeds.push(file(5000, false, &encrypted));

    // The most segments there may be, under a cap of one node and under one page.
    let largest = |height, cap_type| {
        let head = [129, 1, 1, 131, 1, 201, 133, 8, 0, 0, 4, 0, 0, 0, 0, 0, 135, 2, 4, 0, 137, 32];
        let content = [&head[..], &[1; 32], &[139, 1, height, cap_type, 32], &[1; 32]].concat();
        [vec![1], chunk(&content)].concat()
    };
    let (first, _) = checkpoint(Scheme::Blake3Merkle, None, b"", false);
    let (second, _) = checkpoint(Scheme::Blake3Merkle, Some(&first), &pattern(7000), true);
    seeds.extend([largest(32, 141), largest(24, 143), seed(2, &first), seed(3, &second)]);
    seeds
}
