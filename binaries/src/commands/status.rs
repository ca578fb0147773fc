use ndnseal_net::{Face, FaceUri, Status};
use serde_json::json;

use crate::failure::Result;
use crate::output::{self, Output};
use crate::runtime;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// An ndnseal forwarder on this host, by Unix socket or loopback TCP [default: the local one]
    #[arg(long, value_name = "URI")]
    connect: Option<FaceUri>,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    let uri = runtime::forwarder(args.connect)?;
    let status = runtime::block_on(async { Ok(Face::connect(&uri).await?.status().await?) })?;
    output.result(&json!(status), text(&status))
}

fn text(status: &Status) -> String {
    let faces = status.faces.iter().map(|face| {
        let [received, sent] = [face.received, face.sent].map(|traffic| {
            let size = output::size(traffic.bytes);
            format!("{}/{}/{} ({size})", traffic.interests, traffic.data, traffic.nacks)
        });
        let scope = if face.local { "local" } else { "non-local" };
        [face.id.to_string(), face.uri.clone(), scope.into(), received, sent]
    });
    let routes = status.routes.iter().map(|route| {
        [
            route.prefix.clone(),
            route.face.to_string(),
            route.cost.to_string(),
            route.strategy.clone(),
        ]
    });
    let tables =
        [("cache", status.cache), ("PIT", status.pit), ("FIB", status.fib)].map(|(name, table)| {
            let [used, bound] =
                [table.bytes, table.capacity].map(|bytes| output::size(bytes as u64).to_string());
            [name.into(), table.entries.to_string(), used, bound]
        });
    let counters = json!(status.counters);
    let counters = counters.as_object().into_iter().flatten();
    [
        table(["FACE", "URI", "SCOPE", "IN: INTERESTS/DATA/NACKS", "OUT"], faces),
        table(["PREFIX", "FACE", "COST", "STRATEGY"], routes),
        table(["TABLE", "ENTRIES", "USED", "BOUND"], tables),
        table(
            ["COUNTER", "VALUE"],
            counters.map(|(name, value)| [name.clone(), value.to_string()]),
        ),
    ]
    .join("\n\n")
}

/// Aligns the columns. The cells came over a socket, so control characters are escaped.
fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    // One long name must not widen every row.
    const MAX_WIDTH: usize = 60;
    let rows = rows.into_iter().map(|row| row.map(|cell| cell.escape_debug().to_string()));
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(MAX_WIDTH)
    });
    let line = |row: &[String; N]| {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_cannot_steer_a_terminal() {
        let rows = [["\x1b[2J".into(), "1".into()]];
        assert_eq!(table(["A", "B"], rows), "A          B\n\\u{1b}[2J  1");
    }
}
