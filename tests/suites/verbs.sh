# The verbs device, on the real libibverbs and the kernel's Soft-RoCE in a QEMU guest.

# Builds what the suites of RDMA devices run, and sets `artifacts` to cargo's messages about it. It asks for the whole
# workspace, as the unit suite does, so that nothing is compiled twice.
build_for_rdma() {
    artifacts=$(cargo test --workspace --no-run --message-format json-render-diagnostics \
        --test endpoint --test rdma --test perf --test rules)
}

# artifact PATTERN: the path of the file that was built with such a name.
artifact() { grep -Eo "\"/[^\"]*/$1\"" <<<"$artifacts" | tr -d '"' | tail -n 1; }

suite_verbs() {
    tests/guest/fetch >/dev/null || { skip "cannot fetch QEMU and a kernel: needs x86-64 and Debian's packages"; return; }
    build_for_rdma || return
    GUEST_TIMEOUT=1200 tests/guest/run tests/guest/verbs \
        "$(artifact 'endpoint-[0-9a-f]+')" "$(artifact 'rdma-[0-9a-f]+')" "$(artifact flitwire)"
}
