#![no_main]

use ndnseal_fuzz::RUNS;

libfuzzer_sys::fuzz_target!(init: RUNS.sow(), |input: &[u8]| RUNS.check(input));
