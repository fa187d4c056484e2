suite_verbs() { skip "there is no such device yet"; }
