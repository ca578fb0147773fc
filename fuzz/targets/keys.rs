#![no_main]

use ndnseal_fuzz::KEYS;

libfuzzer_sys::fuzz_target!(init: KEYS.sow(), |input: &[u8]| KEYS.check(input));
