#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| azbind_fuzz::check(text));
