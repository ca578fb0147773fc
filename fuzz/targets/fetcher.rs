#![no_main]

use ndnseal_fuzz::FETCHER;

libfuzzer_sys::fuzz_target!(init: FETCHER.sow(), |input: &[u8]| FETCHER.check(input));
