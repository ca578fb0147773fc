//! Prometheus's text format, version 0.0.4.

/// A label's value is cut to this many characters, which keeps the page small.
pub(super) const MAX_LABEL_LEN: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Counter,
    Gauge,
}

pub(super) struct Page {
    text: String,
    /// The full name of the metric that samples are being added to.
    metric: String,
}

impl Page {
    pub(super) fn new() -> Self {
        let mut page = Self { text: String::new(), metric: String::new() };
        page.begin(Kind::Gauge, "build_info", "The version of the program.");
        page.sample(&[("version", env!("CARGO_PKG_VERSION"))], 1);
        page
    }

    /// Starts a metric. Its name gets the program's prefix, and a counter's suffix.
    pub(super) fn begin(&mut self, kind: Kind, name: &str, help: &str) {
        let (kind, suffix) = match kind {
            Kind::Counter => ("counter", "_total"),
            Kind::Gauge => ("gauge", ""),
        };
        let metric = format!("ndnseal_{name}{suffix}");
        self.text += &format!("# HELP {metric} {help}\n# TYPE {metric} {kind}\n");
        self.metric = metric;
    }

    pub(super) fn sample(&mut self, labels: &[(&str, &str)], value: u64) {
        self.text += &self.metric;
        if !labels.is_empty() {
            let pairs = labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escape(text)));
            self.text += &format!("{{{}}}", pairs.collect::<Vec<_>>().join(","));
        }
        self.text += &format!(" {value}\n");
    }

    /// A metric of one sample.
    pub(super) fn single(&mut self, kind: Kind, name: &str, help: &str, value: u64) {
        self.begin(kind, name, help);
        self.sample(&[], value);
    }

    pub(super) fn into_text(self) -> String {
        self.text
    }
}

/// The format has no escape for most control characters, and a page may be read in a terminal.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars().take(MAX_LABEL_LEN) {
        match character {
            '"' | '\\' => escaped.extend(['\\', character]),
            _ if character.is_control() => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_end_its_quotes_or_its_line() {
        assert_eq!(escape("a\"} 1\nb\\\x1b"), "a\\\"} 1\u{fffd}b\\\\\u{fffd}");
        assert_eq!(escape(&"\\".repeat(999)).len(), 2 * MAX_LABEL_LEN);
    }
}
