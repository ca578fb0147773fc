#![no_main]

use ndnseal_fuzz::RESUME;

libfuzzer_sys::fuzz_target!(init: RESUME.sow(), |input: &[u8]| RESUME.check(input));
