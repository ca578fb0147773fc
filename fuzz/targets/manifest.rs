#![no_main]

use ndnseal_fuzz::MANIFEST;

libfuzzer_sys::fuzz_target!(init: MANIFEST.sow(), |input: &[u8]| MANIFEST.check(input));
