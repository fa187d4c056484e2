# Our own tests of the provider's libfabric API, on each release of libfabric. It uses the functions of clients.sh.

# provider_tests DEVICES RELEASE [LIBRARY_FOLDER]: the program's last line names the release that it has loaded.
provider_tests() (
    FI_FLITWIRE_DEVICES=$1 program=$work/fabric work=$(mktemp -dp "$work")
    client_case "libfabric $2" prints "^0 of .* on libfabric $2" all_but_passes \
        on_loopback env ${3:+"LD_LIBRARY_PATH=$3"} timeout 600 "$program"
    ((failures == 0))
)

all_but_passes() { "$@" | grep -v '^ok: '; }

run_provider_tests() (
    prepare_clients && install_prefix openmpi || exit
    # -fwrapv, since atomics on signed integers wrap.
    cc -std=gnu2x -D_GNU_SOURCE -fwrapv -g -Wall -Wextra -Werror -Wno-missing-field-initializers -pthread \
        tests/clients/fabric/*.c -lfabric -o "$work/fabric" || exit
    local installed runs=()
    installed=$(fi_info --version | sed -n 's/^libfabric api: //p')
    # Side by side, as most of their time goes on waiting.
    for devices in shm udp; do provider_tests $devices "$installed" & runs+=($!); done
    for devices in shm udp tcp; do provider_tests $devices 2.6 "$cache/openmpi/lib" & runs+=($!); done
    for run in "${runs[@]}"; do wait "$run" || failures=$((failures + 1)); done
    ((failures == 0))
)

suite_provider() {
    can_run_clients || return 0
    cargo build --release --workspace && run_provider_tests || return
    ! on_loopback printenv FI_FLITWIRE_BIND >/dev/null || skip "the rest passed, but some tests need a network namespace"
}
