#![no_main]

use ndnseal_fuzz::NOTICE;

libfuzzer_sys::fuzz_target!(init: NOTICE.sow(), |input: &[u8]| NOTICE.check(input));
