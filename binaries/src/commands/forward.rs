//! `ndnseal forward`: runs a forwarder until it is told to stop.

use std::path::PathBuf;

use ndnseal_net::strategy::built_in;
use ndnseal_net::{FaceUri, Node, NodeConfig, RegistrationKey};
use ndnseal_packet::Name;
use serde_json::json;
use tracing_subscriber::filter::LevelFilter;

use super::refresh::Lists;
use super::registration::Registration;
use crate::failure::Failure;
use crate::monitoring::{self, capture, metrics};
use crate::output::Output;
use crate::runtime::{self, Stop};
use crate::values;

#[derive(Debug, clap::Args)]
#[command(
    group(clap::ArgGroup::new("anchors").args(["trust", "register_trust"]).multiple(true)),
    mut_arg("register_key", |key| key.requires("register"))
)]
pub(crate) struct Args {
    /// Read more options from this TOML file, whose keys are their names
    #[arg(long, value_name = "FILE.toml")]
    config: Option<PathBuf>,
    /// Accept faces here: unix:///path, or tcp://, udp://, ws:// or wss:// with host:port; repeatable
    #[arg(long, required = true, value_name = "URI")]
    listen: Vec<FaceUri>,
    #[command(flatten)]
    tls: super::listening::ListenerTls,
    /// Send Interests under PREFIX to the forwarder at URI, lowest cost first; equal costs share the load; repeatable
    #[arg(long, value_name = "PREFIX=URI[,cost=N]", value_parser = route)]
    route: Vec<Route>,
    /// best-route or multicast, for names under PREFIX; repeatable [default: best-route]
    #[arg(long, value_name = "[PREFIX=]STRATEGY", value_parser = strategy)]
    strategy: Vec<(Name, String)>,
    /// Route an Interest by its own name if its ForwardingHint names this region; repeatable
    #[arg(long, value_name = "NAME", value_parser = prefix)]
    region: Vec<Name>,
    /// Verify segments under this certificate's identity before caching or passing them; repeatable
    #[arg(long, value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
    /// Accept registrations by /localhop from keys certified under this certificate, each for its own identity; repeatable
    #[arg(long, value_name = "STEM.cert")]
    register_trust: Vec<PathBuf>,
    /// Also accept registrations from other NDN software, although an eavesdropper can replay them
    #[arg(long, requires = "register_trust")]
    allow_replayable_registrations: bool,
    /// Let this user number change faces, routes and strategies, as the forwarder's own user and root may; `local` for every local face; repeatable
    #[arg(long, value_name = "UID|local", value_parser = operator)]
    operator: Vec<Operator>,
    #[command(flatten)]
    lists: Lists,
    /// Memory for cached Data; 0 for none [default: 64MiB]
    #[arg(long, value_name = "BYTES", value_parser = values::memory_size, help_heading = "Limits")]
    cache_size: Option<usize>,
    /// Memory for pending Interests [default: 32MiB]
    #[arg(long, value_name = "BYTES", value_parser = table_size, help_heading = "Limits")]
    pit_size: Option<usize>,
    /// Memory for all send queues together [default: 64MiB]
    #[arg(long, value_name = "BYTES", value_parser = table_size, help_heading = "Limits")]
    queue_size: Option<usize>,
    /// Connections and UDP peers at once [default: 4096]
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Limits")]
    max_faces: Option<u32>,
    /// The largest UDP payload to send, from 256 to 8800 [default: what each path carries]
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u16).range(256..=8800), help_heading = "Limits")]
    mtu: Option<u16>,
    #[command(flatten)]
    capture: capture::Args,
    #[command(flatten)]
    metrics: metrics::Args,
    /// What to log on stderr: off, error, warn, info, debug, or trace for every packet [default: info; warn with --quiet]
    #[arg(long, value_name = "LEVEL", help_heading = "Output")]
    log_level: Option<LevelFilter>,
    #[command(flatten)]
    registration: Registration,
    /// Have the forwarder at URI send Interests under PREFIX here; repeatable
    #[arg(long, value_name = "PREFIX=URI", value_parser = prefix_and_uri, requires = "register_key")]
    register: Vec<(Name, FaceUri)>,
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    User(u32),
    AllLocal,
}

#[derive(Clone, Debug, PartialEq)]
struct Route {
    prefix: Name,
    uri: FaceUri,
    cost: u64,
}

pub(crate) fn run(mut args: Args, output: &Output) -> Result<(), Failure> {
    args.tls.apply_to(&mut args.listen);
    let mut config = NodeConfig::default();
    let key = args.registration.load(output)?;
    for operator in &args.operator {
        match *operator {
            Operator::User(user) => config.operators.users.push(user),
            Operator::AllLocal => config.operators.all_local = true,
        }
    }
    config.forwarder.cache_size = args.cache_size.unwrap_or(config.forwarder.cache_size);
    config.forwarder.pit_size = args.pit_size.unwrap_or(config.forwarder.pit_size);
    config.forwarder.regions.clone_from(&args.region);
    config.forwarder.allows_replayable_registrations = args.allow_replayable_registrations;
    config.queue_size = args.queue_size.unwrap_or(config.queue_size);
    config.max_faces = args.max_faces.map_or(config.max_faces, |faces| faces as usize);
    config.mtu = args.mtu.map(usize::from);

    let usual = if output.is_quiet() { LevelFilter::WARN } else { LevelFilter::INFO };
    tracing_subscriber::fmt()
        .with_max_level(args.log_level.unwrap_or(usual))
        .with_target(false)
        .with_writer(std::io::stderr)
        // Or a closed stderr would end the forwarder.
        .log_internal_errors(false)
        .init();

    let (recorder, _flusher) = args.capture.start()?.unzip();
    runtime::block_on(async {
        let mut stop = Stop::catch()?;
        let node = Node::spawn(config);
        monitoring::tap(&node, recorder).await?;
        let lists = args.lists.load(&args.trust, &args.register_trust, &node).await?;
        let outcome = tokio::select! {
            outcome = serve(&node, &args, key, output) => outcome,
            outcome = lists => outcome,
            () = stop.requested() => Ok(()),
        };
        node.shutdown().await;
        outcome
    })
}

async fn serve(
    node: &Node,
    args: &Args,
    key: Option<RegistrationKey>,
    output: &Output,
) -> Result<(), Failure> {
    let metrics = args.metrics.bind().await?;
    for (prefix, strategy) in &args.strategy {
        node.set_strategy(prefix, built_in(strategy).map_err(Failure::usage)?).await?;
    }
    let mut uris = Vec::new();
    for uri in &args.listen {
        uris.push(node.listen(uri).await?.to_string());
    }
    for Route { prefix, uri, cost } in &args.route {
        node.add_route(prefix, uri, *cost).await?;
    }
    if let Some(key) = &key {
        for (prefix, uri) in &args.register {
            node.announce(prefix, uri, key).await?;
        }
    }
    let ready = json!({"ready": true, "uris": uris});
    metrics.announce(output, ready, format!("ready {}", uris.join(" ")))?;
    Err(metrics.serve(Some(node), None).await)
}

fn route(text: &str) -> Result<Route, String> {
    let with_cost = text.rsplit_once(",cost=").filter(|(_, cost)| !cost.contains("://"));
    let (text, cost) = with_cost.unwrap_or((text, "0"));
    let (prefix, uri) = prefix_and_uri(text)?;
    let cost = cost.parse().map_err(|_| "the cost must be a whole number from 0")?;
    Ok(Route { prefix, uri, cost })
}

/// A prefix may hold `=` itself, as in `/a/v=1`, so the one that counts is the last before `://`.
fn prefix_and_uri(text: &str) -> Result<(Name, FaceUri), String> {
    let form = "write PREFIX=URI, such as /example=tcp://host:6363";
    if text.matches("://").count() > 1 {
        return Err("it has several URIs; give each PREFIX=URI by itself".into());
    }
    let options = text.split_once("://").and_then(|(_, address)| address.split_once([',', ';']));
    if let Some((_, option)) = options.filter(|(_, option)| option.contains('=')) {
        return Err(format!("{option:?} cannot follow the URI; only a route's ,cost=N can"));
    }
    let split =
        text.rfind("://").and_then(|scheme_end| text[..scheme_end].rfind('=')).ok_or(form)?;
    let uri = text[split + 1..].parse::<FaceUri>().map_err(|error| error.to_string());
    Ok((prefix(&text[..split])?, uri?))
}

fn operator(text: &str) -> Result<Operator, &'static str> {
    if text == "local" {
        return Ok(Operator::AllLocal);
    }
    text.parse()
        .map(Operator::User)
        .map_err(|_| "write a user's number, as `id -u` gives it, or local")
}

fn strategy(text: &str) -> Result<(Name, String), String> {
    let (name, strategy) = text.rsplit_once('=').unwrap_or(("/", text));
    Ok((prefix(name)?, built_in(strategy).map_err(|error| error.to_string())?.name().into()))
}

fn prefix(text: &str) -> Result<Name, String> {
    if text.is_empty() {
        return Err("the prefix is missing; write / for every name".into());
    }
    text.parse::<Name>().map_err(|error| error.to_string())
}

/// A table smaller than this could not take even a few full packets, and nothing would pass.
fn table_size(text: &str) -> Result<usize, String> {
    let size = values::memory_size(text)?;
    if size >= 64 << 10 { Ok(size) } else { Err("it must be at least 64KiB".into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_may_have_equals_signs_on_both_sides() {
        let (prefix, uri) = ("/a/v=1".parse().unwrap(), "unix:///x=y".parse().unwrap());
        assert_eq!(route("/a/v=1=unix:///x=y,cost=7"), Ok(Route { prefix, uri, cost: 7 }));
        assert_eq!(route("/=udp://host").map(|route| route.cost), Ok(0));
        for text in ["tcp://host", "=tcp://host", "/a=host", "/a=tcp://h,cost=-1", "/a=tcp://h,7"] {
            assert!(route(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_strategy_without_a_prefix_is_for_every_name() {
        assert_eq!(strategy("Multicast"), Ok((Name::root(), "multicast".into())));
        assert_eq!(strategy("/v=1=best-route"), Ok(("/v=1".parse().unwrap(), "best-route".into())));
        assert!(strategy("/a=random").is_err());
    }
}
