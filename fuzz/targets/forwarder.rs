#![no_main]

use ndnseal_fuzz::FORWARDER;

libfuzzer_sys::fuzz_target!(init: FORWARDER.sow(), |input: &[u8]| FORWARDER.check(input));
