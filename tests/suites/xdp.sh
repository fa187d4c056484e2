can_run_xdp() {
    ((EUID == 0)) || { skip "needs root"; return 1; }
    need ip iproute2 && need unshare util-linux || { skip "needs ip and unshare"; return 1; }
    unshare --net --mount true || { skip "cannot make a network namespace"; return 1; }
    grep -q '^XDP ' /proc/net/protocols || { skip "needs a kernel with CONFIG_XDP_SOCKETS"; return 1; }
}

# The conformance suite, the device's own tests and `flitwire perf`, each between namespaces of its own.
suite_xdp() {
    can_run_xdp || return 0
    # Most of a test's time goes in waiting for the kernel to set up and tear down. This builds the command too.
    ignored_tests 'binary(=xdp) | test(/(^|::)xdp(_to_udp|_from_udp)?$/)' --test-threads $((2 * $(nproc))) || return
    unshare --net --mount bash -euc "$(declare -f xdp_perf); xdp_perf" "${CARGO_TARGET_DIR:-target}/debug/flitwire"
}

# Runs in namespaces that end with it, with the command as $0.
xdp_perf() {
    mount -t tmpfs names /run
    ip netns add far
    ip link add wire up type veth peer name wire netns far
    ip address add 10.77.0.1/24 dev wire
    ip -netns far address add 10.77.0.2/24 dev wire
    ip -netns far link set wire up
    export FLITWIRE_SECRET=secret
    for far_device in xdp udp; do
        for test in latency deep rate inject-rate bandwidth touched read write fetch-add; do
            case $test in bandwidth | touched) size=64k ;; *) size=8 ;; esac
            ip netns exec far timeout 60 "$0" perf $test --device $far_device --listen 10.77.0.2:7000 &
            timeout 60 "$0" perf $test --device xdp --connect 10.77.0.2:7000 --size $size --duration 20ms --json |
                grep '"device":"xdp"' || { kill $! && exit 1; }
            wait $!
        done
    done
}
