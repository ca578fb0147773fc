//! NDN v0.3 packets.
