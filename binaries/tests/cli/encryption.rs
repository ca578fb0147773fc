//! Encrypted publications.

use super::*;

#[test]
fn two_recipients_read_a_file_through_a_keyless_mirror_and_no_third_does() {
    let lab = Lab::with_key();
    let content = b"attack at dawn. ".repeat(5000);
    lab.write("file", &content);
    lab.refuses("ndnseal key new /lab/x --out x --alg ml-kem-768", 2, "--issuer");
    for (who, algorithm) in [("ann", "ml-kem-768"), ("ben", "ml-kem-b-768"), ("eve", "ml-kem-768")]
    {
        lab.run(&format!(
            "ndnseal key new /lab/{who} --out {who} --alg {algorithm} --issuer lab.key"
        ));
    }
    assert_eq!(
        lab.json("ndnseal sign file --name /lab/f --key lab.key --to ann.cert --to ben.cert")["recipients"],
        2
    );
    assert!(!lab.read("file.enc").windows(6).any(|window| window == b"attack"));

    let origin = lab.serve("ndnseal put file.enc --listen @origin");
    lab.run("ndnseal get /lab/f --trust lab.cert --connect @origin -o mirrored --save-seal");
    drop(origin);
    lab.run("ndnseal verify mirrored --trust lab.cert");
    let _mirror = lab.serve("ndnseal put mirrored --listen @s");
    for who in ["ann", "ben"] {
        lab.run(&format!(
            "ndnseal get /lab/f {FROM} --decrypt {who}.key --order random -o {who}.txt"
        ));
        assert!(lab.read(&format!("{who}.txt")) == content);
        assert!(
            lab.run(&format!(
                "ndnseal get /lab/f {FROM} --decrypt {who}.key --range 8170-20000 -o -"
            )) == content[8170..=20000]
        );
    }
    lab.refuses(
        &format!("ndnseal get /lab/f {FROM} -o out --decrypt eve.key"),
        3,
        "not encrypted to this key",
    );
    lab.refuses(&format!("ndnseal get /lab/f {FROM} -o out"), 3, "--decrypt");
    lab.refuses(
        &format!("ndnseal get /lab/f {FROM} -o out --decrypt ann.key --save-seal"),
        2,
        "covers the ciphertext",
    );
    lab.refuses(
        &format!("ndnseal get /lab/f {FROM} -o out --decrypt ann.key --reuse file"),
        2,
        "its own key",
    );

    lab.refuses(
        "ndnseal put file --follow --name /lab/t --key lab.key --to ann.cert --listen @t",
        2,
        "cannot be encrypted",
    );
    lab.refuses("ndnseal sign file --name /lab/f --key lab.key --to lab.cert", 2, "ml-kem-768");
}

#[test]
fn sizes_at_the_edges_of_an_encrypted_segment_round_trip() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key");
    for len in [0, 1, 8175, 8176, 8177] {
        lab.write("file", noise(len));
        let _put =
            lab.serve("ndnseal put file --name /lab/f --key lab.key --to ann.cert --listen @s");
        lab.run(&format!("ndnseal get /lab/f {FROM} --decrypt ann.key -o out --force"));
        assert!(lab.read("out") == noise(len));
    }
}
