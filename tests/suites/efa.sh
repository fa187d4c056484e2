# The efa device: on the machine's own if it has one, and otherwise on the double in tests/efa-double.
# With EFA=hardware, a machine that has none fails.

has_efa() { grep -qsx 0x1d0f /sys/class/infiniband/*/device/vendor; }

# efa_tests FILTER: the ignored tests that match.
efa_tests() { ignored_tests "$1" --test endpoint --test rdma --profile rdma; }

efa_whole() {
    local status=0
    efa_tests "test(/::efa$/) ${1-}" || status=1
    tests/suites/each-perf "$(artifact flitwire)" efa || status=1
    return $status
}

# Devices that have less to offer, as settings of the double.
readonly LESSER_EFAS=(
    read=0
    write=0
    rnr_retry=0,receive_depth=32
    rnr_retry=0,default_rnr_retry=0,receive_depth=32
    source_gid=0,channels=0
    send_depth=16,receive_depth=32,rdma_size=50000
)

efa_on_double() (
    folder=$(mktemp -d) && trap 'rm -r "$folder"' EXIT || exit
    # Both names lead to one file, so the loader makes them one library.
    for name in libibverbs.so.1 libefa.so.1; do ln -s "$(artifact 'libefa_double[^/]*\.so')" "$folder/$name" || exit; done
    export LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} EFA_DOUBLE_BREACHES=$folder/breaches

    status=0
    efa_whole "| test(/^on_double::/)" || status=1
    for index in "${!LESSER_EFAS[@]}"; do
        settings=${LESSER_EFAS[index]},seed=$((index + 2))
        echo "== efa, with EFA_DOUBLE=$settings"
        EFA_DOUBLE=$settings${EFA_DOUBLE:+,$EFA_DOUBLE} efa_tests 'binary(=endpoint) & test(/::efa$/)' || status=1
    done
    [[ ! -e $EFA_DOUBLE_BREACHES ]] || { sort "$EFA_DOUBLE_BREACHES" | uniq -c && status=1; }
    exit $status
)

# Sets TEST_NEW_HEADERS to rdma-core's that the bindings were made from, and TEST_OLD_HEADERS to Debian's.
fetch_rdma_headers() {
    local cache=${XDG_CACHE_HOME:-$HOME/.cache}/flitwire
    export TEST_NEW_HEADERS=$cache/rdma-core-65/include TEST_OLD_HEADERS=$cache/libibverbs-dev/usr/include
    [[ -d $TEST_NEW_HEADERS ]] ||
        { have micromamba && micromamba create -qy --no-deps -p "$cache/rdma-core-65" -c conda-forge rdma-core=65; } || return
    [[ -d $TEST_OLD_HEADERS ]] || (
        have apt-get && mkdir -p "$cache/libibverbs-dev" && cd "$cache/libibverbs-dev" || exit
        ((EUID != 0)) || apt-get update -qq
        apt-get download -qq -o APT::Sandbox::User="$(id -un)" libibverbs-dev && dpkg -x ./*.deb .
    )
}

suite_efa() {
    case ${EFA-} in
    '') ;;
    hardware) has_efa || { echo "EFA=hardware, but /sys/class/infiniband has no EFA device" >&2 && return 1; } ;;
    *) echo "EFA can only be 'hardware', not '$EFA'" >&2 && return 1 ;;
    esac
    build_for_rdma || return
    if has_efa; then
        echo "on this machine's EFA device"
        efa_whole
        return
    fi
    echo "on the double, since this machine has no EFA device"
    efa_on_double || return
    fetch_rdma_headers || { skip "the double passed, but checking the bindings needs micromamba and apt-get"; return; }
    efa_tests 'test(/^bindings::/)'
}
