//! Standard ML-DSA as the library offers it, against the independent `ml-dsa` crate.

use ml_dsa::{Keypair, MlDsa44, MlDsa65, MlDsa87, MlDsaParams, Signature, SigningKey};
use ndnseal_security::{Algorithm, PrivateKey};

#[test]
fn both_derive_the_same_key_and_accept_each_others_signatures() {
    check::<MlDsa44>(Algorithm::MlDsa44);
    check::<MlDsa65>(Algorithm::MlDsa65);
    check::<MlDsa87>(Algorithm::MlDsa87);
}

fn check<P: MlDsaParams>(algorithm: Algorithm) {
    let ours = PrivateKey::from_seed(algorithm, &[9; 32]).unwrap();
    let theirs = SigningKey::<P>::from_seed(&[9; 32].into());
    let public = theirs.verifying_key();
    assert_eq!(ours.public_key().as_bytes(), &public.encode()[..]);

    let [first, second] = [(); 2].map(|()| ours.sign(b"message").unwrap());
    assert_ne!(first, second, "signing is hedged");
    let signature = Signature::try_from(&first[..]).unwrap();
    assert!(public.verify_with_context(b"message", b"", &signature));
    assert!(!public.verify_with_context(b"massage", b"", &signature));
    let signature = theirs.expanded_key().sign_deterministic(b"message", b"").unwrap();
    assert!(ours.public_key().verify(b"message", &signature.encode()));
}
