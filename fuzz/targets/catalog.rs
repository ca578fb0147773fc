#![no_main]

use ndnseal_fuzz::CATALOG;

libfuzzer_sys::fuzz_target!(init: CATALOG.sow(), |input: &[u8]| CATALOG.check(input));
