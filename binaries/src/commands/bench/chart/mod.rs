//! Bar and line charts, as SVG.
//!
//! `benches/` compiles this folder too, so it needs only the standard library.

mod bars;
mod lines;
mod scale;
mod svg;

pub(crate) use self::bars::{Bar, Bars, Panel};
pub(crate) use self::lines::{Line, Lines, Tick};
pub(crate) use self::scale::Axis;

/// The text around a chart.
pub(crate) struct Frame {
    pub(crate) title: String,
    pub(crate) subtitle: String,
    /// Small lines at the foot.
    pub(crate) notes: Vec<String>,
}

/// A figure that is not negative, and the ends of its whisker.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub(crate) value: f64,
    pub(crate) spread: Option<[f64; 2]>,
}

impl Point {
    fn low(&self) -> f64 {
        self.spread.map_or(self.value, |[low, _]| low)
    }

    fn high(&self) -> f64 {
        self.spread.map_or(self.value, |[_, high]| high)
    }
}

impl From<f64> for Point {
    fn from(value: f64) -> Self {
        Self { value, spread: None }
    }
}
