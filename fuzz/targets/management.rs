#![no_main]

use ndnseal_fuzz::MANAGEMENT;

libfuzzer_sys::fuzz_target!(init: MANAGEMENT.sow(), |input: &[u8]| MANAGEMENT.check(input));
