//! `link`, and fetching by one.

use std::fs;

use crate::lab::{Lab, address};

/// A repository with two versions of a folder, signed under the anchor `lab.cert`.
fn published() -> Lab {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab/site --out ci --issuer lab.key");
    fs::create_dir(lab.path("site")).unwrap();
    for version in [1, 2] {
        fs::write(lab.path("site/index"), format!("version {version}")).unwrap();
        lab.run(&format!(
            "ndnseal repo add site --repo repo --name /lab/site --key ci.key --version {version}"
        ));
    }
    lab
}

fn link(lab: &Lab, arguments: &str) -> String {
    let line = lab.run(&format!("ndnseal link {arguments} --trust lab.cert"));
    String::from_utf8(line).unwrap().trim_end().into()
}

/// The status and the message of a command. A link may hold `@`, so it is not part of the line.
fn outcome(lab: &Lab, line: &str, link: &str) -> (Option<i32>, String) {
    let output = lab.command(line).arg(link).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_link_alone_fetches_and_lists_and_leaves_no_trust_behind() {
    let lab = published();
    lab.run("ndnseal repo tag /lab/site/v=1 stable --repo repo --key ci.key");
    let (_server, ready) =
        lab.serve("ndnseal serve repo --listen tcp://127.0.0.1:0 --listen ws://127.0.0.1:0");
    let [tcp, ws] = ["tcp", "ws"].map(|it| format!("--connect {it}://{}", address(&ready, it)));
    for (arguments, version) in [
        (format!("/lab/site {tcp}"), 2),
        (format!("/lab/site/v=1 {tcp}"), 1),
        (format!("/lab/site --tag stable {ws} --page https://example.org/get/"), 1),
    ] {
        let (link, receiver) = (link(&lab, &arguments), Lab::new());
        assert!(link.len() < 200, "{link}");
        assert_eq!(outcome(&receiver, "ndnseal get", &link).0, Some(0));
        assert_eq!(
            fs::read_to_string(receiver.path("site/index")).unwrap(),
            format!("version {version}")
        );
        assert!(outcome(&receiver, "ndnseal ls", &link).1.contains("index"));
        assert_eq!(outcome(&receiver, &format!("ndnseal get {tcp}"), "/lab/site").0, Some(2));
    }
}

#[test]
fn a_source_with_another_anchor_is_refused() {
    let (lab, impostor) = (published(), published());
    let (_server, ready) = lab.serve("ndnseal serve repo --listen tcp://127.0.0.1:0");
    let link = link(&lab, &format!("/lab/site --connect tcp://{}", address(&ready, "tcp")));
    let (status, message) = outcome(&impostor, "ndnseal get --connect ./repo -o copy", &link);
    assert!(status == Some(3) && message.contains("anchor"), "{message}");
    assert!(!impostor.path("copy").exists());
    assert_eq!(outcome(&lab, "ndnseal get --connect ./repo -o copy", &link).0, Some(0));

    let (status, message) = outcome(&lab, "ndnseal get", &link[..link.len() / 2]);
    assert!(status == Some(2) && message.contains("cut short"), "{message}");
    let (status, message) =
        outcome(&lab, "ndnseal link --trust lab.cert --connect ./repo", "/lab/site");
    assert!(status == Some(2) && message.contains("sources must be"), "{message}");
}

#[test]
fn no_link_is_made_that_its_receiver_could_not_use() {
    let lab = published();
    lab.run("ndnseal repo withdraw /lab/site/v=2 --repo repo --key ci.key");
    let (_server, ready) = lab.serve("ndnseal serve repo --listen tcp://127.0.0.1:0");
    let tcp = format!("tcp://{}", address(&ready, "tcp"));
    for (arguments, source, status, cause) in [
        ("/lab/site/v=2", &*tcp, 3, "withdrawn"),
        ("/lab/site --hint /lab", &tcp, 2, "--hint"),
        ("/lab/site --min-version 1", &tcp, 2, "--min-version"),
        ("/lab/site --page http://example.org/ --connect ws://127.0.0.1:1", &tcp, 4, "ws://"),
        ("/lab/site", "http://ann:hunter2@127.0.0.1:1/r", 2, "password or query"),
        ("/lab/site", "http://127.0.0.1:1/r?hunter2", 2, "password or query"),
        ("/lab/site --page https://example.org/", "ws://192.0.2.1:1", 2, "may only use"),
        ("/lab/site", "tcp://0.0.0.0:1", 2, "names no host"),
    ] {
        let line = format!("ndnseal link {arguments} --trust lab.cert --connect");
        let (found, message) = outcome(&lab, &line, source);
        assert!(found == Some(status) && message.contains(cause), "{arguments}: {message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}
