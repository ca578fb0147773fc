//! The measuring behind `ndnseal bench` and the project's performance report.
//!
//! Contenders run [`in_turns`], so that noise falls on all alike. A [`Trial`] does that for the
//! cells of a [`Table`], which prints as Markdown or CSV, and a [`Chart`] draws figures as SVG.
//! [`schemes`] measures publishing and fetching through forwarders within one process.
//!
//! ```
//! use ndnseal_bench::{Trial, Until, timed};
//!
//! let mut trial = Trial::<std::convert::Infallible>::default();
//! for len in [100, 10_000] {
//!     trial.add(&format!("{len} bytes"), "s", move |_| Ok(timed(|| vec![1u8; len])));
//! }
//! let Ok(table) = trial.table(Until::Rounds(5), |times| times.median);
//! assert!(table.number("100 bytes", "s").is_some());
//! println!("{table}");
//! ```

#![forbid(unsafe_code)]

mod chart;
pub mod machine;
pub mod primitives;
mod samples;
pub mod schemes;
mod table;
mod timing;

pub use chart::{Chart, Point, Series};
pub use samples::{Samples, Summary};
pub use table::{Row, Table, figure};
pub use timing::{Clock, Trial, Until, in_turns, repeat, timed, wall_clock};

/// The same `len` random bytes at every call.
pub fn noise(len: usize) -> ndnseal_packet::Bytes {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes.into()
}
