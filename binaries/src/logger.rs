//! Prints the libraries' warnings as the program prints its own.

use std::fmt;

use tracing::{Event, Level};
use tracing_subscriber::Registry;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};

/// From now on, each `tracing::warn!` is a line on stderr that starts with `warning: `.
pub(crate) fn print_warnings() {
    tracing_subscriber::fmt()
        .with_max_level(Level::WARN)
        .with_writer(std::io::stderr)
        // Or a closed stderr would end the program.
        .log_internal_errors(false)
        .event_format(Warning)
        .init();
}

struct Warning;

impl FormatEvent<Registry, DefaultFields> for Warning {
    fn format_event(
        &self,
        context: &FmtContext<'_, Registry, DefaultFields>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        write!(line, "warning: ")?;
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
