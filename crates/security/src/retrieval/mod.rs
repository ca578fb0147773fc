//! Which Interests fetch a manifest and its chain, and how a producer answers them.

mod lookup;
mod resolver;

pub use lookup::{Lookup, MAX_PIECED_LEN, answer};
pub use resolver::Resolver;
