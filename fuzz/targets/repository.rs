#![no_main]

use ndnseal_fuzz::REPOSITORY;

libfuzzer_sys::fuzz_target!(init: REPOSITORY.sow(), |input: &[u8]| REPOSITORY.check(input));
