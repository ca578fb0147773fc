#![no_main]

use ndnseal_fuzz::REQUESTER;

libfuzzer_sys::fuzz_target!(init: REQUESTER.sow(), |input: &[u8]| REQUESTER.check(input));
