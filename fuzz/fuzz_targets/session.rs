#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| regnal_fuzz::session(input));
