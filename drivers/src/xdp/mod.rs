//! Frames as UDP datagrams, through AF_XDP.
