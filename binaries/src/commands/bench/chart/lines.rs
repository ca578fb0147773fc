//! Lines over a shared horizontal axis, with a legend.

use super::scale::{Axis, Scale};
use super::svg::{MARGIN, Style, Svg, TOP};
use super::{Frame, Point};

const WIDTH: f64 = 420.0;
const HEIGHT: f64 = 280.0;
const BOTTOM: f64 = TOP + 24.0 + HEIGHT;
/// Keeps the first and the last points off the ends of the grid.
const INSET: f64 = 16.0;
const LEGEND_PITCH: f64 = 24.0;

/// From Okabe and Ito's palette, which the colour-blind can tell apart.
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000"];
/// So that colour is not the only difference. With the colours, they make 12 kinds of line.
const DASHES: [&str; 4] = ["none", "8 4", "2 3", "10 3 2 3"];

pub(crate) struct Lines {
    /// What the horizontal axis shows.
    pub(crate) across: String,
    /// They span the axis. One that would touch its neighbour is left out.
    pub(crate) ticks: Vec<Tick>,
    pub(crate) lines: Vec<Line>,
    /// The vertical one.
    pub(crate) axis: Axis,
    /// Writes a value with its unit.
    pub(crate) format: fn(f64) -> String,
}

pub(crate) struct Tick {
    pub(crate) position: f64,
    pub(crate) label: String,
}

pub(crate) struct Line {
    pub(crate) label: String,
    /// Each with its position, in any order.
    pub(crate) points: Vec<(f64, Point)>,
}

/// Where positions and values fall in the drawing.
struct Plot {
    left: f64,
    first: f64,
    last: f64,
    scale: Scale,
}

impl Lines {
    pub(crate) fn draw(&self, frame: &Frame) -> String {
        let plot = self.plot();
        let mut svg = Svg::default();
        self.draw_grid(&mut svg, &plot);
        self.draw_ticks(&mut svg, &plot);
        for (number, line) in self.lines.iter().enumerate() {
            line.draw(&mut svg, &plot, number);
        }
        svg.finish(frame, BOTTOM + 46.0)
    }

    fn plot(&self) -> Plot {
        let points = || self.lines.iter().flat_map(|line| &line.points).map(|(_, point)| point);
        let low = points().map(Point::low).fold(f64::INFINITY, f64::min);
        let high = points().map(Point::high).fold(0.0, f64::max);
        let scale = Scale::holding(self.axis, low, high);
        let widths = scale.marks.iter().map(|&mark| Style::Plain.width(&(self.format)(mark)));
        let positions = || self.ticks.iter().map(|tick| tick.position);
        Plot {
            left: (MARGIN + widths.fold(0.0, f64::max) + 10.0).round(),
            first: positions().fold(f64::INFINITY, f64::min),
            last: positions().fold(f64::NEG_INFINITY, f64::max),
            scale,
        }
    }

    fn draw_grid(&self, svg: &mut Svg, plot: &Plot) {
        for &mark in &plot.scale.marks {
            let y = plot.y(mark);
            svg.shape(&format!(r##"path d="M{} {y:.1}h{WIDTH}" stroke="#d0d7de""##, plot.left));
            svg.text(plot.left - 10.0, y + 5.0, Style::RightAligned, &(self.format)(mark));
        }
    }

    fn draw_ticks(&self, svg: &mut Svg, plot: &Plot) {
        let mut ticks: Vec<_> = self.ticks.iter().collect();
        ticks.sort_by(|a, b| a.position.total_cmp(&b.position));
        let mut taken = f64::NEG_INFINITY;
        for tick in ticks {
            let x = plot.x(tick.position);
            let half = Style::Centred.width(&tick.label) / 2.0 + 3.0;
            if x - half >= taken {
                svg.shape(&format!(r##"path d="M{x:.1} {BOTTOM}v5" stroke="#57606a""##));
                svg.text(x, BOTTOM + 22.0, Style::Centred, &tick.label);
                taken = x + half;
            }
        }
        svg.text(plot.left + WIDTH / 2.0, BOTTOM + 46.0, Style::Centred, &self.across);
    }
}

impl Line {
    /// Draws the line, and its place in the legend.
    fn draw(&self, svg: &mut Svg, plot: &Plot, number: usize) {
        let colour = COLOURS[number % COLOURS.len()];
        let dashes = DASHES[number % DASHES.len()];
        let stroke = format!(
            r#"fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}""#
        );

        let mut points = self.points.clone();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut corners = Vec::new();
        for (position, point) in points {
            let x = plot.x(position);
            let y = plot.y(point.value);
            corners.push(format!("{x:.1},{y:.1}"));
            svg.shape(&format!(r#"circle cx="{x:.1}" cy="{y:.1}" r="3" fill="{colour}""#));
            if let Some(spread) = point.spread {
                let [low, high] = spread.map(|value| plot.y(value));
                let path = format!("M{:.1} {low:.1}h8m-4 0V{high:.1}m-4 0h8", x - 4.0);
                svg.shape(&format!(r#"path d="{path}" fill="none" stroke="{colour}""#));
            }
        }
        svg.shape(&format!(r#"polyline points="{}" {stroke}"#, corners.join(" ")));

        let x = plot.left + WIDTH + 20.0;
        let y = BOTTOM - HEIGHT + LEGEND_PITCH * number as f64;
        svg.shape(&format!(r#"path d="M{x} {y}h32" {stroke}"#));
        svg.text(x + 40.0, y + 5.0, Style::Plain, &self.label);
    }
}

impl Plot {
    fn x(&self, position: f64) -> f64 {
        let span = (self.last - self.first).max(f64::MIN_POSITIVE);
        self.left + INSET + (position - self.first) / span * (WIDTH - 2.0 * INSET)
    }

    fn y(&self, value: f64) -> f64 {
        BOTTOM - self.scale.share(value) * HEIGHT
    }
}
