# The instruction counts of the hot paths, against benches/instructions.txt.
suite_instructions() {
    need valgrind valgrind || { skip "needs valgrind"; return; }
    local devices=(shm udp)
    can_run_xdp && devices+=(xdp)
    benches/instructions --check "${devices[@]}"
    case $? in
    0) [[ -z $skip_reason ]] || skip "shm and udp passed, but xdp $skip_reason" ;;
    3) skip "the record is another compiler's: benches/instructions --record makes one for this" ;;
    *) return 1 ;;
    esac
}
