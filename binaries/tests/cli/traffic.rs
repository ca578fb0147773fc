//! What `get` says that a fetch has cost.

use super::{FROM, Lab, noise};

/// The bytes of an ML-DSA-44 signature and public key, from FIPS 204.
const SIGNATURE: u64 = 2420;
const PUBLIC_KEY: u64 = 1312;

#[test]
fn totals_also_count_the_manifest_and_the_certificates() {
    let lab = Lab::new();
    lab.run("ndnseal key new /lab --out lab --alg ml-dsa-b-44");
    lab.run("ndnseal key new /lab/ann --out ann --alg ml-dsa-b-44 --issuer lab.key");
    lab.write("note", noise(100));

    let overhead = |signer: &str| {
        let _put = lab.serve(&format!(
            "ndnseal put note --name /lab/ann/{signer} --key {signer}.key --listen @s"
        ));
        let report = lab.json(&format!("ndnseal get /lab/ann/{signer} {FROM} -o {signer}"));
        let field = |name: &str| report[name].as_u64().unwrap();
        assert!((100..400).contains(&field("bytes_received")), "{report}");
        assert!(field("total_bytes_sent") > field("bytes_sent"), "{report}");
        field("total_bytes_received") - field("bytes_received")
    };
    assert!(overhead("lab") > SIGNATURE);
    assert!(overhead("ann") > SIGNATURE + PUBLIC_KEY + SIGNATURE);
}
