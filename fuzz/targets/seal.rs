#![no_main]

use ndnseal_fuzz::SEAL;

libfuzzer_sys::fuzz_target!(init: SEAL.sow(), |input: &[u8]| SEAL.check(input));
