# Our own tests of the provider's libfabric API, on each release of libfabric. It uses the functions of clients.sh.

# The program's own last line names the release that it has loaded.
provider_tests() {
    client_case "libfabric $1" prints "^0 of .* on libfabric $1" \
        on_loopback env ${2:+"LD_LIBRARY_PATH=$2"} timeout 600 "$work/fabric"
}

run_provider_tests() (
    prepare_clients && install_prefix openmpi || exit
    # -fwrapv, since atomics on signed integers wrap.
    cc -std=gnu2x -D_GNU_SOURCE -fwrapv -g -Wall -Wextra -Werror -Wno-missing-field-initializers -pthread \
        tests/clients/fabric/*.c -lfabric -o "$work/fabric" || exit
    for FI_FLITWIRE_DEVICES in shm udp; do
        provider_tests "$(fi_info --version | sed -n 's/^libfabric api: //p')"
        provider_tests 2.6 "$cache/openmpi/lib"
    done
    FI_FLITWIRE_DEVICES=tcp provider_tests 2.6 "$cache/openmpi/lib"
    ((failures == 0))
)

suite_provider() {
    can_run_clients || return 0
    cargo build --release --workspace && run_provider_tests || return
    ! on_loopback printenv FI_FLITWIRE_BIND >/dev/null || skip "the rest passed, but some tests need a network namespace"
}
