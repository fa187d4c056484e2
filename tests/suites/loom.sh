# The rings and the wake-ups under the model checker. The flag would spoil the usual build, so it has its own folder.
suite_loom() {
    RUSTFLAGS="--cfg loom" CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-target}/loom CARGO_PROFILE_TEST_OPT_LEVEL=0 \
        nextest -p flitwire-core -p flitwire-drivers -p flitwire --lib -E 'test(::models::)'
}
