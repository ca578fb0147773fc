#![no_main]

use ndnseal_fuzz::AUTHORITY;

libfuzzer_sys::fuzz_target!(init: AUTHORITY.sow(), |input: &[u8]| AUTHORITY.check(input));
