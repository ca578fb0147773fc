//! Signs and verifies segments with the security crate alone: no file, no network, any order.

use std::time::{Duration, SystemTime};

use ndnseal_security::{
    Algorithm, Plan, PrivateKey, PublicationName, Signer, Tree, TreeHash, Trust,
};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (now, day) = (SystemTime::now().into(), Duration::from_secs(86400));
    let key = PrivateKey::generate(Algorithm::MlDsaB44)?;
    let signer = Signer::self_signed(key, &"/example".parse()?, now, day)?;
    let content = vec![7; 10 << 20];

    let name = PublicationName::new("/example/firmware".parse()?, 1)?;
    let plan = Plan::new(name, content.len() as u64, &signer, &Default::default(), now)?;
    let mut leaves = Vec::new();
    plan.segmentation().leaves(0, &content, &mut leaves);
    let tree = Tree::new(TreeHash::Blake3, leaves);
    let manifest = plan.sign(&tree)?;

    // Any one segment can be checked with the manifest and nothing else.
    let (index, mut proof) = (1000, Vec::new());
    let bytes = manifest.segmentation().bytes_of(index..index + 1);
    let mut segment = content[bytes.start as usize..bytes.end as usize].to_vec();
    manifest.put_proof(&tree, index, &mut proof);

    let trust = Trust::new([signer.certificate().clone()]);
    let mut verifier = trust.verify(&manifest, &[], &[], now)?.verifier();
    let verified = verifier.verify(manifest.segment(index, &segment, &proof))?;
    println!("segment {} is genuine, by a proof of {} bytes", verified.index(), proof.len());

    segment[0] ^= 1;
    let refusal = verifier.verify(manifest.segment(index, &segment, &proof)).unwrap_err();
    println!("with one bit flipped: {refusal}");
    Ok(())
}
