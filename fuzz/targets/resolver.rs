#![no_main]

use ndnseal_fuzz::RESOLVER;

libfuzzer_sys::fuzz_target!(init: RESOLVER.sow(), |input: &[u8]| RESOLVER.check(input));
