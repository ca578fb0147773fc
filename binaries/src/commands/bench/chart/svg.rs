//! The elements of a chart, and the document around them.

use super::Frame;

pub(super) const MARGIN: f64 = 16.0;
/// Where the subtitle ends.
pub(super) const TOP: f64 = 58.0;
pub(super) const INK: &str = "#1f2328";
const MIN_WIDTH: f64 = 760.0;
const NOTE_PITCH: f64 = 15.0;

#[derive(Clone, Copy)]
pub(super) enum Style {
    Title,
    Plain,
    Heading,
    Grey,
    RightAligned,
    Centred,
    Note,
}

impl Style {
    fn attributes(self) -> &'static str {
        match self {
            Self::Title => r#" font-size="17" font-weight="bold""#,
            Self::Plain => "",
            Self::Heading => r#" font-weight="bold""#,
            Self::Grey => r##" fill="#57606a""##,
            Self::RightAligned => r#" text-anchor="end""#,
            Self::Centred => r#" text-anchor="middle""#,
            Self::Note => r##" font-size="11" fill="#57606a""##,
        }
    }

    /// A guess that errs on the wide side, since the reader's font is not known.
    pub(super) fn width(self, text: &str) -> f64 {
        let per_character = match self {
            Self::Title => 9.6,
            Self::Note => 5.6,
            _ => 7.2,
        };
        per_character * text.chars().count() as f64
    }
}

/// A drawing, which grows to hold its text.
#[derive(Default)]
pub(super) struct Svg {
    body: String,
    right: f64,
}

impl Svg {
    pub(super) fn text(&mut self, x: f64, y: f64, style: Style, text: &str) {
        let reach = match style {
            Style::RightAligned => 0.0,
            Style::Centred => style.width(text) / 2.0,
            _ => style.width(text),
        };
        self.right = self.right.max(x + reach);
        let attributes = style.attributes();
        let text = escape(text);
        self.body += &format!("<text x=\"{x:.0}\" y=\"{y:.0}\"{attributes}>{text}</text>\n");
    }

    /// Adds an element that holds no text.
    pub(super) fn shape(&mut self, element: &str) {
        self.body += &format!("<{element}/>\n");
    }

    /// The whole document, with the notes below `bottom`.
    pub(super) fn finish(mut self, frame: &Frame, bottom: f64) -> String {
        self.text(MARGIN, 30.0, Style::Title, &frame.title);
        self.text(MARGIN, TOP - 6.0, Style::Grey, &frame.subtitle);
        let mut y = bottom + NOTE_PITCH;
        for note in &frame.notes {
            y += NOTE_PITCH;
            self.text(MARGIN, y, Style::Note, note);
        }
        let width = (self.right + MARGIN).max(MIN_WIDTH).ceil();
        let height = (y + MARGIN).ceil();
        let title = escape(&frame.title);
        let body = self.body;
        // The white ground keeps it readable on a dark page.
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{INK}">
<title>{title}</title>
<rect width="{width}" height="{height}" rx="6" fill="#fff"/>
{body}</svg>
"##
        )
    }
}

/// XML has no way to write most control characters.
fn escape(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_become_markup() {
        assert_eq!(escape("<a>&\0"), "&lt;a&gt;&amp; ");
    }
}
