//! Keys of OpenSSL.

use std::fs;

use crate::certificates::sign_and_verify;
use crate::lab::Lab;

#[test]
#[ignore = "needs openssl"]
fn a_key_of_openssl_is_imported_plain_or_encrypted() {
    for algorithm in ["ed25519", "EC -pkeyopt ec_paramgen_curve:P-256"] {
        for form in ["", "-outform DER", "-aes256 -pass pass:sesame", "-des3 -pass pass:sesame"] {
            let lab = Lab::new();
            fs::write(lab.path("pass"), "sesame").unwrap();
            lab.run(&format!("openssl genpkey -algorithm {algorithm} {form} -out key"));
            lab.run("ndnseal key import key --out a --identity /lab/a --passphrase-file pass");
            sign_and_verify(&lab, "--passphrase-file pass", "a.cert");
            let public =
                |key| lab.run(&format!("openssl pkey -in {key} -passin file:pass -pubout"));
            assert_eq!(public("a.key"), public("key"));
        }
    }
}
