#![no_main]

use ndnseal_fuzz::STATEMENT;

libfuzzer_sys::fuzz_target!(init: STATEMENT.sow(), |input: &[u8]| STATEMENT.check(input));
