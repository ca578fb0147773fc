#![no_main]

use ndnseal_fuzz::LINK;

libfuzzer_sys::fuzz_target!(init: LINK.sow(), |input: &[u8]| LINK.check(input));
