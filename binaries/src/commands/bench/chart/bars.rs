//! Panels of horizontal bars, each from zero.

use super::svg::{INK, MARGIN, Style, Svg, TOP};
use super::{Frame, Point};

/// The length of a panel's longest bar or whisker.
const LONGEST: f64 = 340.0;
const PITCH: f64 = 24.0;

pub(crate) struct Bars {
    pub(crate) panels: Vec<Panel>,
}

/// Bars on one scale.
pub(crate) struct Panel {
    /// May be empty.
    pub(crate) heading: String,
    pub(crate) bars: Vec<Bar>,
    /// Writes a value with its unit.
    pub(crate) format: fn(f64) -> String,
}

pub(crate) struct Bar {
    pub(crate) label: String,
    pub(crate) point: Point,
    /// Grey, as a baseline is.
    pub(crate) is_muted: bool,
}

impl Bars {
    pub(crate) fn draw(&self, frame: &Frame) -> String {
        let labels = self.panels.iter().flat_map(|panel| &panel.bars).map(|bar| &bar.label);
        let widest = labels.map(|label| Style::Plain.width(label)).fold(0.0, f64::max);
        let left = (MARGIN + widest + 10.0).round();
        let mut svg = Svg::default();
        let mut y = TOP;
        for panel in &self.panels {
            y += 6.0;
            if !panel.heading.is_empty() {
                y += PITCH;
                svg.text(MARGIN, y, Style::Heading, &panel.heading);
            }
            for bar in &panel.bars {
                y += PITCH;
                panel.draw_bar(&mut svg, bar, left, y);
            }
        }
        svg.finish(frame, y)
    }
}

impl Panel {
    /// `y` is the baseline of the bar's text.
    fn draw_bar(&self, svg: &mut Svg, bar: &Bar, left: f64, y: f64) {
        let most = self.bars.iter().map(|bar| bar.point.high()).fold(f64::MIN_POSITIVE, f64::max);
        let length = |value: f64| value / most * LONGEST;
        let top = y - 14.0;
        let width = length(bar.point.value);
        let fill = if bar.is_muted { "#afb8c1" } else { "#54aeff" };
        svg.text(left - 10.0, y, Style::RightAligned, &bar.label);
        svg.shape(&format!(
            r#"rect x="{left}" y="{top}" width="{width:.1}" height="18" fill="{fill}""#
        ));
        if let Some(spread) = bar.point.spread {
            let [low, high] = spread.map(|value| left + length(value));
            let path = format!("M{low:.1} {}v8m0 -4H{high:.1}m0 -4v8", top + 5.0);
            svg.shape(&format!(r#"path d="{path}" fill="none" stroke="{INK}""#));
        }
        let end = left + length(bar.point.high());
        svg.text(end + 6.0, y, Style::Plain, &(self.format)(bar.point.value));
    }
}
