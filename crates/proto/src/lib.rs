//! ndnseal's fetching and trust decisions, with no I/O and no clock.

#![forbid(unsafe_code)]
