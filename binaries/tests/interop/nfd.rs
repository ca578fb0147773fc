//! NFD, and the tools of ndn-cxx and ndn-tools.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::thread;
use std::time::Duration;

use crate::certificates::*;
use crate::forwarding::*;
use crate::lab::{Lab, NAME, eventually, isolated};
use crate::management::*;
use crate::peers::{MEMORY_KEYCHAIN, Peer};

/// After a needless retransmission, ndnget may write the whole file and then never exit.
const NDNGET: &str = "ndnget --quiet --min-rto 3000";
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

#[test]
#[ignore = "needs NFD, ndn-tools and ndnd"]
fn our_publication_crosses_it_to_our_consumer_and_to_stock_ones() {
    our_publication_crosses(Peer::Nfd, &[NDNGET, "ndnd cat"]);
    our_publication_crosses(Peer::Ndnd, &[NDNGET]);
}

#[test]
#[ignore = "needs NFD, ndn-tools and ndnd"]
fn stock_producers_and_consumers_meet_through_our_forwarder() {
    our_forwarder_joins("ndnserve --quiet", &[NDNGET, "ndnd cat"]);
    our_forwarder_joins("ndnd put", &[NDNGET]);
}

#[test]
#[ignore = "needs NFD, ndn-tools and ndnd"]
fn our_producer_registers_again_when_it_restarts() {
    our_producer_registers_again_after_a_restart_of(Peer::Nfd);
}

#[test]
#[ignore = "needs NFD, ndn-tools and ndnd"]
fn our_forwarder_fetches_from_it_over_tcp_and_udp() {
    our_forwarder_fetches_from(Peer::Nfd);
}

#[test]
#[ignore = "needs NFD, ndn-tools and ndnd"]
fn it_fetches_from_our_forwarder_over_tcp_and_udp_and_lives_with_its_nacks() {
    our_forwarder_serves_and_nacks(Peer::Nfd);
}

#[test]
#[ignore = "needs NFD and tc"]
fn it_never_acknowledges_and_so_gets_no_second_copy() {
    nothing_is_resent_to(Peer::Nfd);
}

/// The bytes that NFD has sent to `uri`, link headers and resends included.
fn nfd_bytes_out(lab: &Lab, uri: &str) -> u64 {
    let face = String::from_utf8(lab.run(&format!("nfdc face list remote {uri}"))).unwrap();
    let (counters, _) = face.split_once("B}}").unwrap();
    counters.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs NFD and tc"]
fn nfd_with_reliability_on_gets_our_repairs() {
    let (lab, _namespace) = isolated();
    lab.publish(FILE_LEN);
    congest(&lab);
    let uri = "udp4://127.0.0.1:6364";
    let _ours = lab.serve(&format!("ndnseal put file --listen @ours --listen {uri}"));
    let _peer = Peer::Nfd.start(&lab);
    lab.run(&format!("nfdc face create {uri} reliability on"));
    lab.run(&format!("nfdc route add /lab {uri}"));
    lab.fetch("@local");

    let status = lab.status("@ours");
    assert!(status["counters"]["resent"].as_u64() > Some(0));
    assert_eq!(status["counters"]["malformed"], 0);
}

#[test]
#[ignore = "needs NFD, ndn-tools and ndnd"]
fn nfd_with_reliability_on_takes_our_acks_and_sends_nothing_twice() {
    const LEN: usize = 400_000;
    let (lab, _namespace) = isolated();
    lab.publish(LEN);
    let _peer = Peer::Nfd.start(&lab);
    let _producer = lab.serve("ndnseal put file");
    let _ours = lab.serve("ndnseal forward --listen @ours --route /lab=udp://127.0.0.1");
    let (id, uri) = eventually("NFD has a face for us", || {
        let faces = String::from_utf8(lab.run("nfdc face list scheme udp4")).unwrap();
        let mut values = faces.split(' ').filter_map(|field| field.split_once('='));
        Some((values.next()?.1.to_owned(), values.next()?.1.to_owned()))
    });
    lab.run(&format!("nfdc face create {uri} reliability on mtu 1400"));
    lab.fetch("@ours");

    // Without Acks, NFD would by now have sent three more copies.
    thread::sleep(Duration::from_secs(4));
    let sent = nfd_bytes_out(&lab, &uri);
    assert!((LEN as u64..2 * LEN as u64).contains(&sent), "{sent}");
    let face = String::from_utf8(lab.run(&format!("nfdc face show {id}"))).unwrap();
    assert!(face.contains("lp-reliability"), "{face}");
}

#[test]
#[ignore = "needs ndnsec"]
fn ndnsec_certifies_our_key_and_we_follow_the_chain() {
    for algorithm in ["ecdsa-p256", "ed25519"] {
        let (lab, _namespace) = isolated();
        request(&lab, algorithm);
        lab.run("ndnsec key-gen /lab");
        let anchor = lab.run("ndnsec cert-dump --identity /lab");
        follow_chain(&lab, &anchor, &mut lab.command("ndnsec cert-gen --sign-id /lab request"));
    }
}

#[test]
#[ignore = "needs ndnsec"]
fn we_certify_a_key_of_ndnsec_and_it_installs_the_certificate() {
    let (lab, _namespace) = isolated();
    lab.run("ndnseal key new /lab --alg ecdsa-p256 --out lab");
    fs::write(lab.path("request"), lab.run("ndnsec key-gen /lab/theirs")).unwrap();
    lab.run("ndnseal cert issue request --issuer lab.key --out issued.cert");
    let issued = lab.run("sed -e 1,/^-----BEGIN/d -e /^-----END/,$d issued.cert");
    fs::write(lab.path("issued"), &issued).unwrap();
    lab.run("ndnsec cert-install issued");
    assert_eq!(lab.run("ndnsec cert-dump --identity /lab/theirs"), issued);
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
#[ignore = "needs NFD, ndn-tools and ndnd"]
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
#[ignore = "needs NFD and ndnsec"]
fn nfd_propagates_a_prefix_to_our_forwarder() {
    let (lab, _namespace) = isolated();
    lab.publish(LEN);
    lab.run("ndnsec key-gen /lab");
    fs::write(lab.path("nfd.cert"), lab.run("ndnsec cert-dump --identity /lab")).unwrap();
    let uri = "udp4://127.0.0.1:7000";
    let _hub = lab
        .serve(&format!("ndnseal forward --listen @hub --listen {uri} --register-trust nfd.cert --allow-replayable-registrations"));
    let _nfd = Peer::start_nfd_with(&lab, "auto_prefix_propagate {\n base_retry_wait 1\n }");
    lab.run(&format!("nfdc route add /localhop/nfd {uri}"));
    let _producer = lab.serve("ndnseal put file");
    let route = eventually("we have a route", || lab.status("@hub")["routes"].get(0).cloned());
    assert_eq!((&route["prefix"], &route["origin"]), (&"/lab".into(), &65.into()));
    lab.fetch("@hub");
}

#[test]
#[ignore = "needs ndnsec"]
fn a_key_of_ndnsec_is_imported_and_our_certificate_for_it_installed() {
    let lab = Lab::new();
    fs::write(lab.path("pass"), "sesame").unwrap();
    fs::write(lab.path("root"), lab.run("ndnsec key-gen --type r /lab")).unwrap();
    fs::write(lab.path("request"), lab.run("ndnsec key-gen /lab/a")).unwrap();
    pipe(&lab, "request", "ndnsec cert-gen --sign-id /lab -", "issued");
    lab.run("ndnsec cert-install issued");
    lab.run("ndnsec export --identity /lab/a --password sesame --output bag");
    lab.run("ndnseal key import bag --out a --passphrase-file pass");
    sign_and_verify(&lab, "--passphrase-file pass", "root");

    lab.run("ndnseal key new /lab --alg ecdsa-p256 --out ours");
    lab.run("ndnseal cert issue request --issuer ours.key --out new.cert");
    lab.run("ndnseal cert export new.cert --out new");
    lab.run("ndnsec cert-install new");
    assert_eq!(lab.run("ndnsec cert-dump --identity /lab/a"), fs::read(lab.path("new")).unwrap());
}

#[test]
#[ignore = "needs NFD, ndn-tools and ndnd"]
fn compressed_runs_cross_it_and_its_cache_serves_them() {
    compressed_runs_cross_and_are_cached_by(Peer::Nfd, &[NDNGET]);
}
