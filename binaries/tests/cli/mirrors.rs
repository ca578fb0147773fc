//! `mirror`, and the catalogue as `ls` shows it.

use super::repositories::{add_every_kind, fetch_every_kind, flip, names};
use super::*;

const MIRROR: &str = "ndnseal mirror /lab --repo m --trust lab.cert --connect @s";

#[test]
fn every_kind_of_publication_is_mirrored_once() {
    let lab = Lab::with_key();
    let names = add_every_kind(&lab);
    let _origin = lab.serve("ndnseal serve r --listen @s");
    assert_eq!(lab.json(MIRROR)["added"].as_array().unwrap().len(), names.len());
    let again = lab.json(MIRROR);
    assert_eq!((&again["added"], &again["bytes_received"]), (&serde_json::json!([]), &0.into()));

    lab.run("ndnseal repo verify --repo m --trust lab.cert");
    assert_eq!(lab.walk("m/work").len(), 1);
    lab.refuses(&format!("ndnseal mirror /lab/typo --repo m {FROM}"), 4, "nobody serves /lab/typo");
    let _mirror = lab.serve("ndnseal serve m --listen @m.sock");
    fetch_every_kind(&lab, &names, "@m.sock");
}

#[test]
fn a_version_reaches_a_consumer_through_two_mirrors_that_started_before_their_sources() {
    let lab = Lab::with_key();
    let follow = |repository: &str, source: &str| {
        lab.serve(&format!(
            "ndnseal mirror /lab --repo {repository} --trust lab.cert --connect {source} --every 100ms --keep 2 --timeout 1"
        ))
    };
    let (mut far, _) = follow("far", "@near.sock");
    let _far_server = lab.serve("ndnseal serve far --listen @s");
    let _near = follow("near", "@origin.sock");
    let _near_server = lab.serve("ndnseal serve near --listen @near.sock");
    let get = format!("ndnseal get /lab/d {FROM} --only notes -o - --timeout 1");
    let mut origin = None;
    lab.write("d/weights", noise(100_000));
    for version in 1..=3 {
        lab.write("d/notes", version.to_string());
        lab.add("d", &format!("/lab/d/v={version}"));
        if version != 2 {
            drop(origin.take());
            origin = Some(lab.serve("ndnseal serve r --listen @origin.sock"));
        }
        eventually("the consumer gets the version", || {
            let notes = lab.command(&get).output().unwrap().stdout;
            (notes == version.to_string().as_bytes()).then_some(())
        });
    }
    eventually("it is pruned", || {
        (lab.stored("far") == ["/lab/d/v=2", "/lab/d/v=3"]).then_some(())
    });
    far.signal(Signal::TERM);
    assert_eq!(far.status(), Some(0));
}

#[test]
fn a_mirror_fetches_only_what_changed_and_never_goes_back() {
    let lab = Lab::with_key();
    let mut weights = noise(4_000_000);
    let mut publish = |version: usize| {
        weights[version * 100_000] ^= 1;
        lab.write("d/weights", &weights);
        lab.write("d/same", &noise(1_000_001)[1..]);
        lab.add("d", &format!("/lab/d/v={version}"));
        lab.add("d/weights", &format!("/lab/f/v={version}"));
    };
    for version in 1..=3 {
        publish(version);
    }
    let _origin = lab.serve("ndnseal serve r --listen @s");
    let mirror = |name: &str, flags: &str| {
        lab.json(&format!("ndnseal mirror /lab/{name} --repo {name}.m {FROM} {flags}"))
    };
    for name in ["d", "f"] {
        let first = mirror(name, "--keep 2");
        let added = names(first["added"].as_array().unwrap());
        assert_eq!(added, [3, 2].map(|version| format!("/lab/{name}/v={version}")));
    }
    publish(4);
    for name in ["d", "f"] {
        let update = mirror(name, "--keep 2");
        assert!(update["bytes_received"].as_u64().unwrap() < 400_000, "{update}");
        assert_eq!(update["removed"][0], format!("/lab/{name}/v=2"));
        lab.run(&format!("ndnseal repo remove /lab/{name}/v=4 --repo r"));
        assert_eq!(mirror(name, "--keep 2")["bytes_received"], 0);
        let kept = [3, 4].map(|version| format!("/lab/{name}/v={version}"));
        assert_eq!(lab.stored(&format!("{name}.m")), kept);
    }
}

#[test]
fn a_mirror_stores_nothing_unverified_and_goes_on_to_the_rest() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab --out stranger");
    lab.write("good", "good");
    lab.write("bad", noise(100_000));
    lab.add("good", "/lab/good/v=1");
    lab.add("bad", "/lab/damaged/v=1");
    lab.run(
        "ndnseal repo add bad --repo r --key stranger.key --name /lab/good/v=99 --allow-new-anchor",
    );
    flip(&lab.object("r", &noise(100_000)), 99_000);
    let _origin = lab.serve("ndnseal serve r --listen @s");

    let errors = lab.fails(&mut lab.command(&format!("{MIRROR} --keep 1 --timeout 2")), 3);
    assert!(errors.contains("2 versions could not be mirrored"), "{errors}");
    assert_eq!(lab.stored("m"), ["/lab/good/v=1"]);

    let rows = lab.listed(&format!("ndnseal ls /lab/good --versions {FROM}"));
    assert_eq!(names(&rows), ["/lab/good/v=1", "/lab/good/v=99"]);
    assert_eq!((&rows[0]["verified"], &rows[0]["size"]), (&true.into(), &4.into()));
    assert!(
        rows[1]["verified"] == false && rows[1]["size"].is_null() && rows[1]["signer"].is_null()
    );
    let rows = lab.listed(&format!("ndnseal ls /lab {FROM}"));
    assert_eq!(names(&rows), ["/lab/good/v=99", "/lab/damaged/v=1"]);
    assert_eq!([&rows[0]["verified"], &rows[1]["verified"]], [false, true]);
}

#[test]
fn ls_gathers_the_pages_of_every_producer_behind_a_forwarder() {
    let lab = Lab::with_key();
    let files: Vec<_> = (0..60).map(|number| format!("many/{number:0>200}")).collect();
    for file in &files {
        lab.write(file, file);
    }
    lab.write("d/inner", "text");
    lab.run(&format!(
        "ndnseal repo add {} --repo r --key lab.key --name /lab/many",
        files.join(" ")
    ));
    let _forwarder = lab.serve("ndnseal forward --listen @s");
    let _server = lab.serve("ndnseal serve r --connect @s");
    let _put = lab.serve("ndnseal put d --name /lab/d/v=7 --key lab.key --connect @s");
    let _log = lab.serve(
        "ndnseal put d/inner --follow --seal log.seal --name /lab/log --key lab.key --connect @s",
    );

    for prefix in ["/lab", "/"] {
        let rows = lab.listed(&format!("ndnseal ls {prefix} {FROM}"));
        assert!(rows.len() == 62 && rows.iter().all(|row| row["verified"] == true), "{rows:?}");
    }
    assert_eq!(lab.json(&format!("ndnseal ls /lab/d {FROM}"))["entries"][0]["path"], "inner");
    let mirrored = lab.json(MIRROR);
    assert_eq!(mirrored["added"].as_array().unwrap().len(), 61);
    assert!(mirrored["skipped"][0]["reason"].as_str().unwrap().contains("live stream"));
    let stream = mirrored["skipped"][0]["name"].as_str().unwrap();
    let message = lab.fails(&mut lab.command(&MIRROR.replacen("/lab", stream, 1)), 2);
    assert!(message.contains("live stream"), "{message}");
}
