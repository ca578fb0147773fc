//! Stores of bytes, and ndnseal's repositories over any of them.

#![forbid(unsafe_code)]
