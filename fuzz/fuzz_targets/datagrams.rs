#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    flitwire_tests::fuzzing::datagrams(input);
});
