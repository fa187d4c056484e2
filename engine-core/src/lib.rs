//! Flitwire's protocol engine, without std or an allocator.
