//! The line chart of goodput against loss.

use super::{GREY, MARGIN, PITCH, document, text};
use crate::loss::{BBR, CUBIC, LOSSES, TCP, UDP};
use crate::results::{Results, figure};

const TITLE: &str = "Goodput over 100 Mbit/s with a round trip of 50 ms";
/// The corner of the plot where both axes are zero.
const LEFT: usize = 70;
const BOTTOM: usize = 340;
/// From one loss to the next, and from 0 to 100 Mbit/s.
const STEP: usize = 150;
const HEIGHT: usize = 260;
const RIGHT: usize = LEFT + STEP * (LOSSES.len() - 1);

/// Each row with its colour and its dashes, so that colour is not the only difference.
const LINES: [(&str, &str, &str); 4] = [
    (UDP, "#0969da", "none"),
    (TCP, "#0969da", "8 4"),
    (BBR, "#57606a", "none"),
    (CUBIC, "#57606a", "2 4"),
];

/// The SVG, if there are figures.
pub(super) fn draw(results: &Results) -> Option<String> {
    let machine = results.note("loss")?;
    let mut body = text(MARGIN, 56, GREY, "Mbit/s in the first 12 s; higher is faster");
    body += &axes();
    let mut legend = BOTTOM - HEIGHT;
    for (row, colour, dashes) in LINES {
        let values: Option<Vec<_>> =
            LOSSES.iter().map(|loss| results.get("loss", row, loss)).collect();
        let Some(values) = values else { continue };
        let stroke = format!(
            r#"fill="none" stroke="{colour}" stroke-width="2.5" stroke-dasharray="{dashes}""#
        );
        let mut points = Vec::new();
        for (column, &value) in values.iter().enumerate() {
            let x = LEFT + STEP * column;
            let y = height_of(value);
            points.push(format!("{x},{y}"));
            body += &format!("<circle cx=\"{x}\" cy=\"{y}\" r=\"3.5\" fill=\"{colour}\"/>\n");
        }
        body += &format!("<polyline points=\"{}\" {stroke}/>\n", points.join(" "));

        body += &format!("<path d=\"M{} {legend}h32\" {stroke}/>\n", RIGHT + 30);
        body += &text(RIGHT + 70, legend + 5, "", row);
        let figures: Vec<_> = values.into_iter().map(figure).collect();
        body += &text(
            RIGHT + 70,
            legend + 22,
            &format!(r#"{GREY} font-size="12""#),
            &figures.join(", "),
        );
        legend += 2 * PITCH;
    }
    Some(document(TITLE, &body, BOTTOM + 3 * PITCH, machine))
}

fn axes() -> String {
    let mut svg = String::new();
    for mbit in (0..=100).step_by(20) {
        let y = height_of(f64::from(mbit));
        svg += &format!("<path d=\"M{LEFT} {y}H{RIGHT}\" stroke=\"#d0d7de\"/>\n");
        svg += &text(LEFT - 12, y + 5, r#" text-anchor="end""#, &mbit.to_string());
    }
    let centred = r#" text-anchor="middle""#;
    for (column, loss) in LOSSES.iter().enumerate() {
        svg += &text(LEFT + STEP * column, BOTTOM + 22, centred, loss);
    }
    let label = "IP packets lost each way";
    svg + &text((LEFT + RIGHT) / 2, BOTTOM + 46, &format!("{GREY}{centred}"), label)
}

fn height_of(mbit: f64) -> usize {
    BOTTOM.saturating_sub((mbit / 100.0 * HEIGHT as f64).round() as usize)
}
