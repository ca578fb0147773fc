#![no_main]

use ndnseal_fuzz::PACK;

libfuzzer_sys::fuzz_target!(init: PACK.sow(), |input: &[u8]| PACK.check(input));
