#![no_main]

use ndnseal_fuzz::PACKET;

libfuzzer_sys::fuzz_target!(init: PACKET.sow(), |input: &[u8]| PACKET.check(input));
