//! Memory regions on the largest pages available.
