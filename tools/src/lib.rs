//! The flitwire command.
