#![no_main]

use ndnseal_fuzz::SEGMENTS;

libfuzzer_sys::fuzz_target!(init: SEGMENTS.sow(), |input: &[u8]| SEGMENTS.check(input));
