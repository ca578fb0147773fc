#![no_main]

use ndnseal_fuzz::POLICY;

libfuzzer_sys::fuzz_target!(init: POLICY.sow(), |input: &[u8]| POLICY.check(input));
