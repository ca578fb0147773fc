//! `ndnseal status`: shows a running forwarder's faces, routes and counters.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use ndnseal_net::{Face, FaceUri, Status};
use serde_json::json;
use tokio::time::{MissedTickBehavior, interval};

use crate::failure::Result;
use crate::output::{self, Output};
use crate::runtime::{self, Stop};
use crate::{keys, values};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// An ndnseal forwarder on this host, by Unix socket or loopback TCP [default: the local one]
    #[arg(long, value_name = "URI")]
    connect: Option<FaceUri>,
    /// Report again this often, with rates, until interrupted [default: 1s]
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "1s", value_parser = period)]
    watch: Option<Duration>,
}

/// The report before this one, from which rates are measured.
struct Earlier {
    status: Status,
    age: Duration,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    let uri = runtime::forwarder(args.connect)?;
    runtime::block_on(async {
        let mut face = Face::connect(&uri).await?;
        let Some(period) = args.watch else {
            let status = face.status().await?;
            return output.result(&json!(status), text(&status, None));
        };
        let mut stop = Stop::catch()?;
        tokio::select! {
            outcome = watch(&mut face, period, output) => outcome,
            () = stop.requested() => Ok(()),
        }
    })
}

async fn watch(face: &mut Face, period: Duration, output: &Output) -> Result {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut last: Option<(Status, Instant)> = None;
    loop {
        ticks.tick().await;
        let status = face.status().await?;
        let taken = Instant::now();
        let earlier = last.map(|(status, then)| Earlier { status, age: taken - then });
        let time = keys::now().to_string();
        let page = format!("{time}  {face}\n\n{}", text(&status, earlier.as_ref()));
        let page =
            if io::stdout().is_terminal() { CLEAR_SCREEN.to_owned() + &page } else { page + "\n" };
        output.result(&output::joined(json!({"time": time}), &json!(status)), page)?;
        last = Some((status, taken));
    }
}

/// Each report takes the forwarder from its packets, hence the lower bound.
fn period(text: &str) -> std::result::Result<Duration, String> {
    let period = values::duration(text)?;
    let allowed = Duration::from_millis(100)..=Duration::from_secs(86_400);
    if allowed.contains(&period) { Ok(period) } else { Err("it must be from 100ms to 1d".into()) }
}

fn text(status: &Status, earlier: Option<&Earlier>) -> String {
    [faces(status, earlier), routes(status), tables(status), counters(status, earlier)].join("\n\n")
}

fn faces(status: &Status, earlier: Option<&Earlier>) -> String {
    let mut header = vec!["FACE", "URI", "SCOPE", "IN: INTERESTS/DATA/NACKS", "OUT"];
    if earlier.is_some() {
        header.extend(["IN/S", "OUT/S"]);
    }
    let rows = status.faces.iter().map(|face| {
        let [received, sent] = [face.received, face.sent].map(|traffic| {
            let size = output::size(traffic.bytes);
            format!("{}/{}/{} ({size})", traffic.interests, traffic.data, traffic.nacks)
        });
        let scope = if face.local { "local" } else { "non-local" };
        let mut row = vec![face.id.to_string(), face.uri.clone(), scope.into(), received, sent];
        if let Some(earlier) = earlier {
            let known = &earlier.status.faces;
            let found = known.binary_search_by_key(&face.id, |old| old.id);
            let old = found.map(|index| known[index].clone()).unwrap_or_default();
            for (now, then) in [(face.received, old.received), (face.sent, old.sent)] {
                row.push(output::size(earlier.rate(now.bytes, then.bytes)).to_string());
            }
        }
        row
    });
    table(3, &header, rows)
}

fn routes(status: &Status) -> String {
    let rows = status.routes.iter().map(|route| {
        let face = route.face.to_string();
        vec![route.prefix.clone(), face, route.cost.to_string(), route.strategy.clone()]
    });
    table(4, &["PREFIX", "FACE", "COST", "STRATEGY"], rows)
}

fn tables(status: &Status) -> String {
    let tables = [("cache", status.cache), ("PIT", status.pit), ("FIB", status.fib)];
    let rows = tables.map(|(name, table)| {
        let [used, bound] =
            [table.bytes, table.capacity].map(|bytes| output::size(bytes as u64).to_string());
        vec![name.into(), table.entries.to_string(), used, bound]
    });
    table(1, &["TABLE", "ENTRIES", "USED", "BOUND"], rows)
}

fn counters(status: &Status, earlier: Option<&Earlier>) -> String {
    let mut header = vec!["COUNTER", "VALUE"];
    if earlier.is_some() {
        header.push("PER SECOND");
    }
    let counters = json!(status.counters);
    let old = json!(earlier.map(|earlier| earlier.status.counters));
    let rows = counters.as_object().into_iter().flatten().map(|(name, value)| {
        let mut row = vec![name.clone(), value.to_string()];
        if let (Some(earlier), Some(now), Some(then)) =
            (earlier, value.as_u64(), old[name].as_u64())
        {
            row.push(earlier.rate(now, then).to_string());
        }
        row
    });
    table(1, &header, rows)
}

impl Earlier {
    /// A total falls only if the forwarder was restarted, and then has no rate.
    fn rate(&self, now: u64, then: u64) -> u64 {
        (now.saturating_sub(then) as f64 / self.age.as_secs_f64()).round() as u64
    }
}

fn table(labels: usize, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header: Vec<_> = header.iter().map(ToString::to_string).collect();
    output::table(labels, [header].into_iter().chain(rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_the_growth_since_the_earlier_report() {
        let report = |hits: u64, bytes: u64| {
            let face = json!({"id": 256, "received": {"bytes": bytes}});
            serde_json::from_value(json!({"faces": [face], "counters": {"cache_hits": hits}}))
                .unwrap()
        };
        let earlier = Earlier { status: report(10, 1024), age: Duration::from_secs(2) };
        let text = text(&report(24, 5 * 1024), Some(&earlier));
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(text.contains("(0 B) 2.00 KiB 0 B") && text.contains("cache_hits 24 7"), "{text}");
    }
}
