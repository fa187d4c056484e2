suite_efa() { skip "there is no such device yet"; }
