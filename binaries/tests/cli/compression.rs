//! What compresses crosses the wire compressed, from `put` and from `serve`.

use super::lab::log_lines;
use super::{FROM, Lab, noise};

const LEN: usize = 1500 << 10;
const SIGN: &str = "--name /lab/data --key lab.key";

/// BF16 weights: a sign and random mantissa, under an exponent that halves in likelihood at each step.
fn weights() -> Vec<u8> {
    let weight = |random: &[u8]| {
        let exponent = 124 - random[0].trailing_zeros() as u16;
        (u16::from(random[1] & 0x80) << 8 | exponent << 7 | u16::from(random[1] & 0x7f))
            .to_le_bytes()
    };
    noise(LEN).chunks(2).flat_map(weight).collect()
}

/// The bytes that a fetch of `data` receives, as a share of [`LEN`].
fn share_received(lab: &Lab, options: &str) -> f64 {
    // At this rate a run is worth waiting for, however busy the machine is.
    let get = format!("ndnseal get /lab/data {FROM} -o copy --force --limit-rate 1M {options}");
    let received = lab.json(&get)["bytes_received"].as_f64().unwrap();
    lab.run("diff -r data copy");
    lab.run("rm -r copy");
    received / LEN as f64
}

fn from_put_and_serve(lab: &Lab, most: f64) {
    lab.run(&format!("ndnseal sign data {SIGN}"));
    lab.run("ndnseal repo add data --repo r");
    for server in ["put data", "serve r"] {
        let _server = lab.serve(&format!("ndnseal {server} --listen @s"));
        let share = share_received(lab, "");
        assert!(share < most, "{server}: {share}");
    }
}

#[test]
fn a_log_is_sent_compressed() {
    let lab = Lab::with_key();
    lab.write("data", log_lines(LEN));
    from_put_and_serve(&lab, 0.2);
}

#[test]
fn weights_are_sent_in_planes() {
    let lab = Lab::with_key();
    lab.write("data", weights());
    from_put_and_serve(&lab, 0.71);
}

#[test]
fn small_files_are_compressed_together() {
    let lab = Lab::with_key();
    for (number, content) in log_lines(LEN).chunks(3000).enumerate() {
        lab.write(&format!("data/{number}.log"), content);
    }
    from_put_and_serve(&lab, 0.23);
}

#[test]
fn another_order_takes_plain_segments() {
    let lab = Lab::with_key();
    lab.write("data", &log_lines(LEN)[..LEN / 4]);
    let _put = lab.serve(&format!("ndnseal put data {SIGN} --listen @s"));
    assert!(share_received(&lab, "--order reverse") > 0.25);
}
