//! The segment sizes and caps that signing chooses and refuses.

use ndnseal_security::*;

use crate::fixture::*;

fn plan(
    prefix: &str,
    length: u64,
    algorithm: Algorithm,
    options: &SignOptions,
) -> Result<usize, Error> {
    let signer = anchor("/a", algorithm, 1);
    let plan =
        Plan::new(PublicationName::new(name(prefix), 1 << 40)?, length, &signer, options, now())?;
    Ok(plan.segmentation().segment_size())
}

#[test]
fn segments_are_8_kib_unless_the_rest_of_a_packet_needs_the_room() {
    let mut options = SignOptions::default();
    assert_eq!(plan("/a/f", 1 << 40, Algorithm::MlDsaB44, &options), Ok(8192));
    assert_eq!(plan(&format!("/a/{:x<150}", ""), 1, Algorithm::MlDsaB44, &options), Ok(4096));
    options.proof = Proof::Full;
    assert_eq!(plan("/a/f", 1 << 30, Algorithm::MlDsaB44, &options), Ok(4096));
    options.scheme = Scheme::PerSegment;
    for (algorithm, size) in
        [(Algorithm::Ed25519, 8192), (Algorithm::MlDsaB44, 4096), (Algorithm::MlDsaB87, 2048)]
    {
        assert_eq!(plan("/a/f", 1 << 30, algorithm, &options), Ok(size));
    }
}

#[test]
fn a_chosen_size_that_cannot_work_is_refused_with_one_that_can() {
    for (scheme, size, advice) in [
        (Scheme::PerSegment, 8192, "choose 4096"),
        (Scheme::Blake3Merkle, 16384, "choose 8192"),
        (Scheme::Sha256Merkle, 8740, "choose 8192"),
        (Scheme::Blake3Merkle, 8000, "4096 or 8192"),
        (Scheme::Sha256Merkle, 0, "at least 256"),
    ] {
        let error =
            plan("/a/f", 100, Algorithm::MlDsaB44, &options(scheme, size, Proof::Cap)).unwrap_err();
        assert!(error.to_string().contains(advice), "{error}");
    }
    assert!(plan("/a/f", u64::MAX, Algorithm::Ed25519, &SignOptions::default()).is_err());
}
