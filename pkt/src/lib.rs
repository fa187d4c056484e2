//! Flitwire's wire formats.
