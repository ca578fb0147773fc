//! Management against real NFD and ndnd, found on PATH. Linux only.
//!
//!     cargo test -p ndnseal --test interop_management -- --ignored
//!
//! As in `interop.rs`, tests that use the network run in a namespace of their own.

mod lab;
mod peers;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use lab::{Lab, NAME, Process, eventually, isolated};
use peers::{MEMORY_KEYCHAIN, Peer};

const LEN: usize = 300_000;
const NOBODY: u32 = 65_534;

/// Takes commands by `/localhop` only from ECDSA keys whose certificates lead to `hub.base64`.
const DEMANDS_CERTIFICATES: &str = r#"
  localhop_security {
    rule {
      id commands
      for interest
      checker {
        type customized
        sig-type ecdsa-sha256
        key-locator {
          type name
          regex ^<>*<KEY><>{1,3}$
        }
      }
    }
    rule {
      id certificates
      for data
      checker {
        type hierarchical
        sig-type ecdsa-sha256
      }
    }
    trust-anchor {
      type file
      file-name hub.base64
    }
  }
"#;

fn text(lab: &Lab, line: &str) -> String {
    String::from_utf8(lab.run(line)).unwrap()
}

#[track_caller]
fn shows(lab: &Lab, line: &str, parts: &[&str]) -> String {
    let output = text(lab, line);
    for part in parts {
        assert!(output.contains(part), "`{line}` does not show {part:?}:\n{output}");
    }
    output
}

#[track_caller]
fn fails_with(command: &mut Command, part: &str) {
    let output = command.output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!output.status.success() && said.contains(part), "{command:?}: {said}");
}

/// A producer on port 7000, and our forwarder at `@local` with no route to it.
fn unconnected(lab: &Lab) -> [Process; 2] {
    lab.publish(LEN);
    let listen = "--listen tcp://127.0.0.1:7000 --listen udp://127.0.0.1:7000";
    let producer = lab.serve(&format!("ndnseal put file {listen}")).0;
    [producer, lab.serve("ndnseal forward --listen @local --listen udp://127.0.0.1").0]
}

/// The anchor `hub` of `/lab`, which certifies `site` for `/lab`, which certifies `door` for the
/// publication's name. `stranger` has the same identity, and no issuer.
fn make_registration_keys(lab: &Lab) {
    let new = "ndnseal key new --alg ecdsa-p256";
    lab.run(&format!("{new} /lab --out hub"));
    lab.run(&format!("{new} /lab --out site --issuer hub.key"));
    lab.run(&format!("{new} {NAME} --out door --issuer site.key"));
    lab.run(&format!("{new} {NAME} --out stranger"));
    fs::write(lab.path("hub.base64"), lab.run("ndnseal cert export hub.cert")).unwrap();
}

#[test]
#[ignore = "needs nfdc"]
fn nfdc_manages_our_forwarder() {
    let (lab, _namespace) = isolated();
    let _running = unconnected(&lab);
    let tcp = "tcp4://127.0.0.1:7000";
    let udp = "udp4://127.0.0.1:7000";
    shows(&lab, "nfdc status", &["version=ndnseal-", "nFibEntries=0"]);

    shows(&lab, &format!("nfdc face create {tcp}"), &["face-created", "persistency=persistent"]);
    shows(&lab, &format!("nfdc face create {tcp}"), &["face-exists"]);
    shows(&lab, &format!("nfdc face create {tcp} permanent"), &["face-updated", "=permanent"]);
    shows(&lab, &format!("nfdc face create {udp} reliability on mtu 1400"), &["mtu=1400"]);
    fails_with(&mut lab.command("nfdc face create tcp4://127.0.0.1:7001"), "504");
    shows(&lab, "nfdc face list", &[tcp, udp, "remote=fd://", "non-local permanent"]);
    assert_eq!(shows(&lab, "nfdc face list scheme udp4", &["lp-reliability"]).lines().count(), 1);

    shows(&lab, &format!("nfdc route add /lab {tcp} cost 7"), &["route-add-accepted"]);
    shows(&lab, &format!("nfdc route add {NAME} {udp} origin nlsr expires 900000"), &["=nlsr"]);
    shows(&lab, "nfdc route list", &["origin=static cost=7 flags=child-inherit", "expires=8"]);
    let fib = text(&lab, "nfdc fib list");
    let inherits = |line: &str| line.contains(NAME) && line.contains("(cost=7)");
    assert!(fib.lines().any(inherits), "{fib}");
    lab.fetch("@local");
    lab.fetch("@local");
    assert!(!shows(&lab, "nfdc cs info", &["admit=on"]).contains("nHits=0"));
    shows(&lab, "nfdc cs erase /lab count 3", &["count=3"]);

    lab.run("nfdc strategy set /lab /localhost/nfd/strategy/multicast");
    shows(&lab, "nfdc strategy list", &["prefix=/ strategy=", "strategy/multicast"]);
    fails_with(&mut lab.command("nfdc strategy set /lab /localhost/nfd/strategy/asf"), "Unknown");
    lab.run("nfdc strategy unset /lab");
    shows(&lab, "nfdc status report", &["udp4://127.0.0.1:6363", "FIB:", "RIB:", "Strategy"]);
    shows(&lab, "nfdc status report xml", &["</nfdStatus>"]);

    shows(&lab, &format!("nfdc route remove /lab {tcp}"), &["route-removed"]);
    shows(&lab, &format!("nfdc face destroy {udp}"), &["face-destroyed"]);
    fails_with(&mut lab.command("nfdc route list"), "Route not found");
    shows(&lab, &format!("nfdc route add /lab {udp}"), &["face-created", "route-add-accepted"]);
}

#[test]
#[ignore = "needs ndnd"]
fn ndnd_manages_our_forwarder() {
    let (lab, _namespace) = isolated();
    let _running = unconnected(&lab);
    let tcp = "tcp4://127.0.0.1:7000";
    let udp = "udp://127.0.0.1:7000";
    shows(&lab, "ndnd fw status", &["ndnseal-"]);
    shows(&lab, &format!("ndnd fw face-create remote={tcp}"), &["Status=200"]);
    shows(&lab, &format!("ndnd fw route-add prefix=/lab face={tcp} cost=7"), &["409", "Cost=7"]);
    shows(&lab, &format!("ndnd fw route-add prefix=/other face={udp}"), &["udp4://127.0.0.1:7000"]);
    shows(&lab, "ndnd fw face-list", &[tcp]);
    shows(&lab, "ndnd fw route-list", &["/lab", "/other"]);
    shows(&lab, "ndnd fw fib-list", &["/lab", "cost=7"]);
    lab.fetch("@local");
    shows(&lab, "ndnd fw cs-info", &["nEntries"]);

    lab.run("ndnd fw strategy-set prefix=/lab strategy=/localhost/nfd/strategy/multicast");
    shows(&lab, "ndnd fw strategy-list", &["multicast"]);
    lab.run("ndnd fw strategy-unset prefix=/lab");
    fails_with(&mut lab.command("ndnd fw face-create remote=ws://127.0.0.1:7000"), "Status=406");

    lab.run(&format!("ndnd fw route-remove prefix=/other face={udp}"));
    lab.run(&format!("ndnd fw face-destroy face={tcp}"));
    assert_eq!(lab.status("@local")["routes"], serde_json::json!([]));
}

#[test]
#[ignore = "needs nfdc, and root"]
fn another_user_may_look_but_changes_nothing_until_named_as_an_operator() {
    for option in ["", "--operator 65534"] {
        let lab = Lab::new();
        let _forwarder = lab.serve(&format!("ndnseal forward --listen @local {option}"));
        for path in [lab.path(""), lab.path("local")] {
            fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
        }
        let as_nobody = |line| {
            let mut command = lab.command(line);
            command.envs(MEMORY_KEYCHAIN).uid(NOBODY).gid(NOBODY);
            command
        };
        lab.run_command(&mut as_nobody("nfdc status report"));
        let set = "nfdc strategy set /lab /localhost/nfd/strategy/multicast";
        if !option.is_empty() {
            lab.run_command(&mut as_nobody(set));
            continue;
        }
        lab.publish(1000);
        let _producer = lab.serve("ndnseal put file");
        let routes = lab.status("@local")["routes"].clone();
        let remove = format!("nfdc route remove {NAME} {} origin app", routes[0]["face"]);
        let destroy = format!("nfdc face destroy {}", routes[0]["face"]);
        for line in [set, &remove, &destroy] {
            fails_with(&mut as_nobody(line), "403");
        }
        assert_eq!(lab.status("@local")["routes"], routes);
    }
}

#[test]
#[ignore = "needs NFD"]
fn put_serve_and_forward_publish_through_an_nfd_that_demands_a_certified_key() {
    for uri in ["tcp://127.0.0.1", "udp://127.0.0.1"] {
        let (lab, _namespace) = isolated();
        lab.publish(LEN);
        lab.run("ndnseal repo add file --repo repo");
        make_registration_keys(&lab);
        let _nfd = Peer::start_nfd_with(&lab, DEMANDS_CERTIFICATES);
        let is_routed = || text(&lab, "nfdc route list").contains(&format!("{NAME} "));

        let put = format!("ndnseal put file --connect {uri} --register-key");
        fails_with(&mut lab.command(&format!("{put} stranger.key")), "403");
        assert!(!is_routed());

        let forward = format!("ndnseal forward --listen @ours --register {NAME}={uri}");
        for producers in [
            vec![format!("{put} door.key")],
            vec![format!("ndnseal serve repo --connect {uri} --register-key door.key")],
            vec![
                format!("{forward} --register-key door.key"),
                "ndnseal put file --connect @ours".into(),
            ],
        ] {
            let running: Vec<_> = producers.iter().map(|line| lab.serve(line)).collect();
            eventually("NFD has the route", || is_routed().then_some(()));
            let routes = shows(&lab, "nfdc route list origin client", &["expires=5"]);
            lab.fetch("@local");

            drop(running);
            let face = routes.split(['=', ' ']).nth(3).unwrap();
            let _may_be_closed = lab.command(&format!("nfdc face destroy {face}")).output();
            eventually("the route is gone", || (!is_routed()).then_some(()));
            lab.run("nfdc cs erase /lab");
        }
    }
}

#[test]
#[ignore = "needs ndnd"]
fn put_publishes_through_an_ndnd_that_allows_localhop() {
    let (lab, _namespace) = isolated();
    lab.publish(LEN);
    make_registration_keys(&lab);
    let _ndnd = Peer::Ndnd.start(&lab);
    let _producer = lab.serve("ndnseal put file --connect udp://127.0.0.1 --register-key door.key");
    lab.fetch("@local");
}

#[test]
#[ignore = "needs NFD and ndnsec"]
fn nfd_propagates_a_prefix_to_our_forwarder() {
    let (lab, _namespace) = isolated();
    lab.publish(LEN);
    lab.run("ndnsec key-gen /lab");
    fs::write(lab.path("nfd.cert"), lab.run("ndnsec cert-dump --identity /lab")).unwrap();
    let uri = "udp4://127.0.0.1:7000";
    let _hub = lab
        .serve(&format!("ndnseal forward --listen @hub --listen {uri} --register-trust nfd.cert"));
    let _nfd = Peer::start_nfd_with(&lab, "auto_prefix_propagate {\n base_retry_wait 1\n }");
    lab.run(&format!("nfdc route add /localhop/nfd {uri}"));
    let _producer = lab.serve("ndnseal put file");
    let route = eventually("we have a route", || lab.status("@hub")["routes"].get(0).cloned());
    assert_eq!((&route["prefix"], &route["origin"]), (&"/lab".into(), &65.into()));
    lab.fetch("@hub");
}
