# Checks that the fuzz targets compile. With FUZZ_SECONDS set, it also fuzzes each for that long.
suite_fuzz() {
    cp Cargo.lock fuzz/ && cargo check --manifest-path fuzz/Cargo.toml --no-default-features || return
    [[ ${FUZZ_SECONDS:-} ]] || return 0
    cargo +nightly fuzz --version || { skip "FUZZ_SECONDS needs a nightly toolchain and cargo-fuzz"; return; }
    for target in $(cargo +nightly fuzz list); do
        cargo +nightly fuzz run --debug-assertions --release "$target" -- -max_total_time="$FUZZ_SECONDS" -timeout=20 || return
    done
}
