//! The hidden lines that documentation examples start from.

/// `signer`, an anchor of `/lab` for a `DAY` from `now`, and a `trust` in it.
macro_rules! example_signer {
    () => {
        r#" # const DAY: std::time::Duration = std::time::Duration::from_secs(86_400);
 # let now = ndnseal_security::Timestamp::from(std::time::SystemTime::now());
 # let key = ndnseal_security::PrivateKey::generate(ndnseal_security::Algorithm::Ed25519)?;
 # let signer = ndnseal_security::Signer::self_signed(key, &"/lab".parse()?, now, DAY)?;
 # let trust = ndnseal_security::Trust::new([signer.certificate().clone()]);"#
    };
}

/// As `example_signer`, and the `manifest` of `/lab/note/v=1`, whose one segment holds `hello`.
macro_rules! example_manifest {
    () => {
        concat!(
            example_signer!(),
            r#"
 # let name = ndnseal_security::PublicationName::new("/lab/note".parse()?, 1)?;
 # let plan = ndnseal_security::Plan::new(name, 5, &signer, &Default::default(), now)?;
 # let mut leaves = Vec::new();
 # plan.segmentation().leaves(0, b"hello", &mut leaves);
 # let manifest = plan.sign(&ndnseal_security::Tree::new(ndnseal_security::TreeHash::Blake3, leaves))?;"#
        )
    };
}
