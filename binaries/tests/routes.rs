//! Real processes on hosts of their own: paths that die, add up, change and are routed.

#[path = "lab/hosts.rs"]
mod hosts;
mod lab;

use std::process::Stdio;
use std::{fs, io, thread};

use hosts::{Diamond, Fault, Hosts, address, read_through};
use lab::{Lab, NAME, Process, eventually};
use serde_json::Value;

const LEN: usize = 4 << 20;

/// Runs `get`, calls `interrupt` after a quarter of the file, and checks that all of it comes.
fn fetch_through(lab: &Lab, get: &str, interrupt: impl FnOnce() -> io::Result<()>) {
    let mut get = lab.command(&format!("{get} {NAME} --trust lab.cert"));
    let mut consumer = lab.spawn(get.stdout(Stdio::piped()));
    let (copy, _) = read_through(consumer.0.stdout.take().unwrap(), LEN / 4, interrupt).unwrap();
    assert!(consumer.succeeds() && copy == fs::read(lab.path("file")).unwrap());
}

/// The bytes that the forwarder at `socket` has had from the host at `address`.
fn received(lab: &Lab, socket: &str, address: &str) -> usize {
    let status = lab.status(socket);
    let faces = status["faces"].as_array().unwrap().iter();
    let faces = faces.filter(|face| face["uri"].as_str().unwrap().contains(address));
    faces.map(|face| face["received"]["bytes"].as_u64().unwrap() as usize).sum()
}

fn start(diamond: &Diamond, second_cost: u64) -> (Lab, [Process; 4]) {
    let lab = Lab::new();
    lab.publish(LEN);
    let servers = diamond.servers(second_cost).map(|line| lab.serve(&line).0);
    (lab, servers)
}

#[test]
#[ignore = "needs network namespaces and tc"]
fn a_fetch_moves_to_the_spare_route_whatever_becomes_of_the_first() {
    let survive = |scheme, fault| {
        let diamond = Diamond::new(scheme, [10, 40]).unwrap();
        let (lab, servers) = start(&diamond, 10);
        fetch_through(&lab, &diamond.get(), || diamond.inflict(fault, servers[1].0.id()));
        let spare = received(&lab, "@edge", &address(3, 1));
        assert!(spare > LEN / 8, "{scheme}, {fault:?}: {spare} bytes");
    };
    for scheme in ["udp", "tcp"] {
        thread::scope(|scope| {
            for fault in [Fault::FirstHopCut, Fault::SecondHopCut, Fault::Frozen, Fault::Killed] {
                scope.spawn(move || survive(scheme, fault));
            }
        });
    }
}

#[test]
#[ignore = "needs network namespaces and tc"]
fn routes_of_equal_cost_both_carry_a_fetch_and_little_of_it_twice() {
    for (scheme, mbit, least) in [("udp", [10, 10], [4, 4]), ("tcp", [4, 16], [16, 2])] {
        let diamond = Diamond::new(scheme, mbit).unwrap();
        let (lab, _servers) = start(&diamond, 0);
        fetch_through(&lab, &diamond.get(), || Ok(()));
        let carried = [2, 3].map(|middle| received(&lab, "@edge", &address(middle, 1)));
        assert!(
            carried[0] > LEN / least[0] && carried[1] > LEN / least[1],
            "{scheme}: {carried:?}"
        );
        assert!(carried[0] + carried[1] < LEN * 5 / 4, "{scheme}: {carried:?}");
    }
}

/// A consumer on host 0, and a producer on host 1 that listens on `scheme`.
fn pair(scheme: &str) -> (Hosts, Lab, Process) {
    let hosts = Hosts::new(2).unwrap();
    hosts.link(0, 1).unwrap();
    hosts.limit(1, 0, 20).unwrap();
    let lab = Lab::new();
    lab.publish(LEN);
    let put = format!("{} ndnseal put file --listen {scheme}://0.0.0.0", hosts.on(1));
    let (producer, _) = lab.serve(&put);
    (hosts, lab, producer)
}

#[test]
#[ignore = "needs network namespaces and tc"]
fn a_fetch_outlives_the_address_of_its_own_host() {
    for scheme in ["udp", "tcp"] {
        let (hosts, lab, _producer) = pair(scheme);
        let get =
            format!("{} ndnseal get -o - --connect {scheme}://{}", hosts.on(0), address(1, 0));
        fetch_through(&lab, &get, || {
            hosts.run(0, &format!("ip address delete {}/24 dev to1", address(0, 1)))?;
            hosts.run(0, "ip address add 10.0.1.9/24 dev to1")
        });
    }
}

#[test]
#[ignore = "needs network namespaces, IPv6 and tc"]
fn a_host_whose_ipv6_address_is_a_black_hole_is_reached_by_ipv4() {
    for scheme in ["udp", "tcp"] {
        let (hosts, lab, _producer) = pair(scheme);
        hosts.run(0, "ip address add 2001:db8::1/64 dev to1 nodad").unwrap();
        hosts.run(0, "ip neighbour add 2001:db8::2 lladdr 02:00:00:00:00:02 dev to1").unwrap();
        fs::write(lab.path("hosts"), format!("2001:db8::2 both\n{} both\n", address(1, 0)))
            .unwrap();
        fs::write(lab.path("with-hosts"), "mount --bind hosts /etc/hosts && exec \"$@\"").unwrap();
        let get = format!("ndnseal get -o - --connect {scheme}://both");
        fetch_through(
            &lab,
            &format!("{} unshare --mount sh with-hosts {get}", hosts.on(0)),
            || Ok(()),
        );
    }
}

#[test]
fn a_hint_reaches_content_that_has_no_route() {
    let lab = Lab::new();
    lab.publish(100_000);
    let _producer = lab.serve("ndnseal put file --listen @origin");
    let _edge = lab.serve("ndnseal forward --listen @local --route /campus=@origin");
    let unhinted = format!("ndnseal get {NAME} --trust lab.cert -o copy --timeout 0.5");
    assert_eq!(lab.command(&unhinted).output().unwrap().status.code(), Some(4));
    lab.fetch("@local --hint /nowhere --hint /campus/library");
}

#[test]
fn a_forwarder_reads_its_settings_from_a_file_and_the_command_line_wins() {
    let lab = Lab::new();
    lab.publish(1000);
    let _producer = lab.serve("ndnseal put file --listen @origin");
    fs::create_dir(lab.path("etc")).unwrap();
    fs::copy(lab.path("lab.cert"), lab.path("etc/anchor.cert")).unwrap();
    let settings = format!(
        "\u{feff}# An edge cache\r\nlisten = 'unix://{}'\r\nroute = ['/lab=unix://{},cost=7']\r\n\r\n\
         trust = ['anchor.cert']\r\ncache-size = '1MiB'\r\npit-size = 100000\r\njson = false\r\n",
        lab.path("edge").display(),
        lab.path("origin").display()
    );
    fs::write(lab.path("etc/edge.toml"), settings).unwrap();
    let _edge =
        lab.serve("ndnseal forward --config etc/edge.toml --cache-size 2MiB --listen @more");
    lab.fetch("@edge");
    let status = lab.status("@more");
    let found = ["/routes/0/cost", "/cache/capacity", "/pit/capacity"]
        .map(|it| status.pointer(it).and_then(Value::as_u64));
    assert_eq!(found, [Some(7), Some(2 << 20), Some(100_000)]);
    assert!(status["counters"]["verified"].as_u64() > Some(0));

    for (settings, complaint) in [
        ("cachesize = 1", "\"cachesize\" in \"bad.toml\": there is no such setting"),
        ("mtu = 7", "\"mtu\" in \"bad.toml\": \"7\" will not do"),
        ("mtu = [1400, 1500]", "write one string or number"),
        ("quiet = 'yes'", "write true or false"),
        ("\nlisten = udp://127.0.0.1", "line 2 of \"bad.toml\" is not TOML"),
    ] {
        fs::write(lab.path("bad.toml"), settings).unwrap();
        let output = lab.command("ndnseal forward --config bad.toml").output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(complaint), "{message}");
    }
}

mod ndnd {
    use super::*;

    /// One of our forwarders at `@fHOST`, and ndnd's routing daemon on it.
    fn router(lab: &Lab, hosts: &Hosts, host: usize) -> [Process; 2] {
        let on = hosts.on(host);
        let forward =
            format!("{on} ndnseal forward --listen @f{host} --listen udp://0.0.0.0 --cache-size 0");
        let (forwarder, _) = lab.serve(&forward);
        let others = (0..3).filter(|&other| other != host);
        let neighbours: Vec<_> =
            others.map(|it| format!("{{uri: 'udp4://{}:6363'}}", address(it, host))).collect();
        let settings = format!(
            "dv: {{network: /net, router: /net/r{host}, keychain: insecure, neighbors: [{}], \
             advertise_interval: 1000, router_dead_interval: 3000}}",
            neighbours.join(", ")
        );
        fs::write(lab.path(&format!("dv{host}.yml")), settings).unwrap();
        let mut daemon = lab.command(&format!("{on} ndnd dv run dv{host}.yml"));
        daemon.env(
            "NDN_CLIENT_TRANSPORT",
            format!("unix://{}", lab.path(&format!("f{host}")).display()),
        );
        [lab.spawn(&mut daemon), forwarder]
    }

    /// The next hops that host 0 has been given for `prefix`, by their addresses.
    fn next_hops(lab: &Lab, prefix: &str) -> Vec<String> {
        let status = lab.status("@f0");
        let [routes, faces] = ["routes", "faces"].map(|list| status[list].as_array().unwrap());
        let routes = routes.iter().filter(|route| route["prefix"] == prefix);
        let faces =
            routes.filter_map(|route| faces.iter().find(|face| face["id"] == route["face"]));
        faces.map(|face| face["uri"].as_str().unwrap().into()).collect()
    }

    #[test]
    #[ignore = "needs ndnd, network namespaces and tc"]
    fn its_router_carries_an_exposed_publication_across_our_forwarders_and_around_a_dead_link() {
        let hosts = Hosts::new(3).unwrap();
        for (a, b) in [(0, 1), (1, 2), (0, 2)] {
            hosts.link(a, b).unwrap();
        }
        hosts.limit(2, 0, 10).unwrap();
        let lab = Lab::new();
        lab.publish(LEN);
        let _routers = [0, 1, 2].map(|host| router(&lab, &hosts, host));
        eventually("the routers have met", || {
            (next_hops(&lab, "/net/32=DV/32=PFS/32=svs").len() == 3).then_some(())
        });

        let _private = lab.serve(
            "ndnseal put file --name /lab/private --key lab.key --seal private.seal --connect @f2",
        );
        let producer = lab.serve("ndnseal put file --expose --connect @f2");
        let [direct, detour] = [address(2, 0), address(1, 0)];
        let is_best =
            |address: &str| next_hops(&lab, NAME).first()?.contains(address).then_some(());
        eventually("the publication has a route", || is_best(&direct));
        assert!(next_hops(&lab, "/lab/private").is_empty());

        fetch_through(&lab, "ndnseal get -o - --timeout 60 --connect @f0", || hosts.cut(0, 2));
        assert!(received(&lab, "@f0", &detour) > LEN / 8);
        eventually("the detour is the best route", || is_best(&detour));
        lab.fetch("@f0");
        let listed = lab.run("ndnseal ls /lab --trust lab.cert --connect @f0");
        assert!(String::from_utf8_lossy(&listed).contains(NAME));

        drop(producer);
        eventually("the route is withdrawn", || next_hops(&lab, NAME).is_empty().then_some(()));
    }
}
