# Runs every example. Those that do real work check their own results, and run on each socket device too.

run_example() {
    timeout 60 "${CARGO_TARGET_DIR:-target}/debug/examples/$1" "${@:2}" && return
    echo "the example $1 failed${FLITWIRE_REMOTE:+ on $FLITWIRE_REMOTE}" >&2
    return 1
}

example_between_processes() {
    local place=127.0.0.1:17114 answers
    timeout 60 "${CARGO_TARGET_DIR:-target}/debug/examples/poll_thread" serve $place secret &
    answers=$(run_example poll_thread ask $place secret 'set colour deep red' 'get colour' 'get size')
    kill $! && wait $!
    [[ $answers == $'stored\ndeep red\nmissing' ]] || { echo "the server answered: $answers" >&2 && return 1; }
}

suite_examples() {
    # The whole workspace and the tests' profile, so that it shares the unit suite's build.
    cargo build --workspace --examples --profile test || return
    local status=0 name device
    for name in */examples/*.rs; do run_example "$(basename "$name" .rs)" || status=1; done
    for device in udp tcp; do
        for name in poll_thread tokio kv_cache; do
            FLITWIRE_LOCAL=off FLITWIRE_REMOTE=$device run_example $name || status=1
        done
    done
    example_between_processes && return $status
}
