//! Records on TCP streams.
