//! `ndnseal status`: shows a running forwarder's faces, routes and counters.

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
    let counters = counters.map(|(name, value)| [name.clone(), value.to_string()]);
    [
        table(3, ["FACE", "URI", "SCOPE", "IN: INTERESTS/DATA/NACKS", "OUT"], faces),
        table(4, ["PREFIX", "FACE", "COST", "STRATEGY"], routes),
        table(1, ["TABLE", "ENTRIES", "USED", "BOUND"], tables),
        table(1, ["COUNTER", "VALUE"], counters),
    ]
    .join("\n\n")
}

fn table<const N: usize>(
    labels: usize,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    output::table(labels, [header.map(String::from)].into_iter().chain(rows))
}
