suite_xdp() { skip "there is no such device yet"; }
