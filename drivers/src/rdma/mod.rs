//! Frames on RDMA queue pairs.
