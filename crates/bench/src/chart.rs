//! Bar and line charts, as SVG.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// More lines than this cannot be told apart: each colour comes with filled and with hollow points.
const MAX_LINES: usize = 2 * COLOURS.len();
/// From Okabe and Ito's palette, which the colour-blind can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    BLACK,
];
const BAR: RGBColor = RGBColor(84, 174, 255);
const GREY: RGBColor = RGBColor(175, 184, 193);
/// The height of a bar or a line of text, in pixels.
const PITCH: u32 = 24;
/// The width of the bars or lines, without their labels.
const PLOT_WIDTH: u32 = 480;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), Box<dyn std::error::Error>>;

/// The text around a chart.
#[derive(Clone, Debug)]
pub struct Chart {
    /// The first line.
    pub title: String,
    /// The second line.
    pub subtitle: String,
    /// Small lines at the foot.
    pub notes: Vec<String>,
}

/// One line, or one panel of bars on a common scale.
#[derive(Clone, Debug)]
pub struct Series {
    /// The line's legend, or the panel's heading.
    pub label: String,
    /// A line's may be in any order.
    pub points: Vec<Point>,
    /// Writes a value with its unit.
    pub format: fn(f64) -> String,
}

/// One bar, or one point of a line.
#[derive(Clone, Debug, Default)]
pub struct Point {
    /// The bar's name, or the point's mark on the horizontal axis.
    pub label: String,
    /// Where a point lies on the horizontal axis.
    pub position: f64,
    /// Not negative.
    pub value: f64,
    /// The ends of its whisker.
    pub spread: Option<[f64; 2]>,
    /// Draws a bar in grey, as a baseline.
    pub is_muted: bool,
}

impl Point {
    fn ends(&self) -> [f64; 2] {
        self.spread.unwrap_or([self.value; 2])
    }
}

impl Chart {
    /// Draws `panels` of horizontal bars, each from zero.
    pub fn bars(&self, panels: &[Series]) -> String {
        let left = width_of(panels.iter().flat_map(|it| &it.points).map(|bar| &bar.label)) + 26;
        let height = |panel: &Series| (panel.points.len() as u32 + 1) * PITCH + 6;
        self.draw((left + PLOT_WIDTH, panels.iter().map(height).sum()), |mut rest| {
            for panel in panels {
                let area;
                (area, rest) = rest.split_vertically(height(panel));
                area.draw_text(&panel.label, &font(17).style(FontStyle::Bold).into(), (16, 10))?;
                draw_bars(&area.margin(PITCH + 6, 0, left, 100), panel)?;
            }
            Ok(())
        })
    }

    /// Draws `lines` over an axis that shows `across`, unless there are too many to tell apart.
    pub fn lines(&self, across: &str, lines: &[Series]) -> Option<String> {
        let legend = width_of(lines.iter().map(|line| &line.label)) + 70;
        let draw = |area: Area| {
            draw_lines(area.margin(16, 0, 0, 0).split_horizontally(110 + PLOT_WIDTH), across, lines)
        };
        (lines.len() <= MAX_LINES).then(|| self.draw((110 + PLOT_WIDTH + legend, 360), draw))
    }

    fn draw(&self, (width, height): (u32, u32), body: impl FnOnce(Area) -> Drawn) -> String {
        const TOP: u32 = 60;
        let width = width.max(32 + width_of(self.notes.iter().chain([&self.subtitle])));
        let foot = 16 * (self.notes.len() as u32 + 2);
        let mut svg = String::new();
        let draw = |root: Area| -> Drawn {
            // A white ground keeps the chart readable on a dark page.
            root.fill(&WHITE)?;
            root.draw_text(&self.title, &font(21).style(FontStyle::Bold).into(), (16, 16))?;
            root.draw_text(&self.subtitle, &font(17).into(), (16, 40))?;
            for (note, y) in self.notes.iter().zip((TOP + height + 16..).step_by(16)) {
                root.draw_text(note, &font(14).into(), (16, y as i32))?;
            }
            body(root.margin(TOP, foot, 0, 0))
        };
        draw(SVGBackend::with_string(&mut svg, (width, TOP + height + foot)).into_drawing_area())
            .expect("drawing to a string cannot fail");
        svg
    }
}

fn draw_bars(area: &Area, panel: &Series) -> Drawn {
    let most = panel.points.iter().map(|bar| bar.ends()[1]).fold(f64::MIN_POSITIVE, f64::max);
    let rows = panel.points.len().max(1) as f64;
    let mut chart = ChartBuilder::on(area).build_cartesian_2d(0.0..most, rows..0.0)?;
    for (bar, y) in panel.points.iter().zip((0u32..).map(|row| f64::from(row) + 0.5)) {
        let colour = if bar.is_muted { GREY } else { BAR };
        chart.draw_series([Rectangle::new(
            [(0.0, y - 0.38), (bar.value, y + 0.38)],
            colour.filled(),
        )])?;
        let whisker =
            |[low, high]: [f64; 2]| ErrorBar::new_horizontal(y, low, bar.value, high, BLACK, 6);
        chart.draw_series(bar.spread.map(whisker))?;
        chart.draw_series([
            EmptyElement::at((0.0, y)) + text(bar.label.clone(), (-10, 0), HPos::Right),
            EmptyElement::at((bar.ends()[1], y))
                + text((panel.format)(bar.value), (6, 0), HPos::Left),
        ])?;
    }
    Ok(())
}

/// The vertical axis starts at zero, or is logarithmic if the values span over a factor of 100.
fn draw_lines((area, legend): (Area, Area), across: &str, lines: &[Series]) -> Drawn {
    let mut all: Vec<&Point> = lines.iter().flat_map(|line| &line.points).collect();
    all.sort_by(|a, b| a.position.total_cmp(&b.position));
    let (Some(first), Some(last)) = (all.first(), all.last()) else { return Ok(()) };
    let inset = (last.position - first.position).max(1e-9) / 25.0;
    let low = all.iter().map(|point| point.ends()[0]).fold(f64::INFINITY, f64::min);
    let high = all.iter().map(|point| point.ends()[1]).fold(1e-9, f64::max);
    let is_logarithmic = low > 0.0 && high > 100.0 * low;
    let height = |value: f64| if is_logarithmic { value.log10() } else { value };
    let heights =
        if is_logarithmic { height(low).floor()..height(high).ceil() } else { 0.0..1.05 * high };

    let mut chart = ChartBuilder::on(&area)
        .y_label_area_size(110)
        .x_label_area_size(50)
        .build_cartesian_2d(first.position - inset..last.position + inset, heights.clone())?;
    chart
        .configure_mesh()
        .x_labels(0)
        .y_labels(if is_logarithmic { (heights.end - heights.start) as usize + 1 } else { 7 })
        .max_light_lines(0)
        .label_style(font(17))
        .y_label_formatter(&|&y| (lines[0].format)(if is_logarithmic { 10f64.powf(y) } else { y }))
        .x_desc(across)
        .draw()?;
    // A mark that would touch the one before it is left out.
    all.dedup_by(|next, before| next.position - before.position < 3.0 * inset);
    chart.draw_series(all.iter().map(|point| {
        EmptyElement::at((point.position, heights.start))
            + text(point.label.clone(), (0, 16), HPos::Center)
    }))?;

    for (number, line) in lines.iter().enumerate() {
        let color = COLOURS[number % COLOURS.len()].into();
        let style = ShapeStyle { color, filled: number < COLOURS.len(), stroke_width: 2 };
        let mut corners: Vec<_> =
            line.points.iter().map(|it| (it.position, height(it.value))).collect();
        corners.sort_by(|a, b| a.0.total_cmp(&b.0));
        chart.draw_series([PathElement::new(corners, style)])?;
        let point = |point: &Point| {
            let [low, high] = point.ends().map(height);
            ErrorBar::new_vertical(point.position, low, height(point.value), high, style, 8)
        };
        chart.draw_series(line.points.iter().map(point))?;
        let at = (24, 10 + (PITCH as usize * number) as i32);
        legend.draw(
            &(EmptyElement::at(at)
                + Circle::new((0, 0), 4, style)
                + text(line.label.clone(), (12, 0), HPos::Left)),
        )?;
    }
    Ok(())
}

fn font(size: u32) -> FontDesc<'static> {
    ("sans-serif", size).into_font()
}

fn text(text: String, at: (i32, i32), side: HPos) -> Text<'static, (i32, i32), String> {
    Text::new(text, at, TextStyle::from(font(17)).pos(Pos::new(side, VPos::Center)))
}

/// The pixels that the longest of `texts` takes. It errs on the wide side, as the font is not known.
fn width_of<'a>(texts: impl Iterator<Item = &'a String>) -> u32 {
    texts.map(|text| text.chars().count() as u32 * 15 / 2).max().unwrap_or(0)
}
