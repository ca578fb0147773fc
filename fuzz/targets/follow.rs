#![no_main]

use ndnseal_fuzz::FOLLOW;

libfuzzer_sys::fuzz_target!(init: FOLLOW.sow(), |input: &[u8]| FOLLOW.check(input));
