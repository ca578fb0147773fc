//! `remote`, and the commands that take their anchors and sources from it.

use std::os::unix::fs::MetadataExt;

use super::cache::Model;
use super::*;

const FILE: &str = ".config/ndnseal/remotes.toml";

#[test]
fn the_longest_prefix_applies_and_flags_override_it() {
    let model = Model::new();
    let lab = &model.lab;
    lab.refuses("ndnseal get /lab/m", 2, "remote add");
    lab.run(&format!("ndnseal remote add /lab {FROM} --system"));
    lab.run("mv lab.cert kept.cert");
    for line in [
        "get /lab/m -o copy",
        "ls /lab/m",
        "diff /lab/m/v=1 /lab/m",
        "mirror /lab --repo mirror",
        "verify copy --name /lab/m",
    ] {
        lab.run(&format!("ndnseal {line}"));
    }

    lab.run("ndnseal key new /lab --out other");
    lab.run("ndnseal remote add /lab/m --trust other.cert --connect @s");
    lab.refuses("ndnseal ls /lab/m", 3, "");
    lab.run("ndnseal ls /lab/m --trust kept.cert");
    lab.refuses("ndnseal ls /lab/m --trust kept.cert --connect @nowhere", 4, "nowhere");
    lab.run("ndnseal remote remove /lab/m");
    lab.run("ndnseal ls /lab/m");
    // The user's own comes before the machine's.
    lab.run("ndnseal remote add /lab --trust kept.cert --connect @nowhere");
    lab.refuses("ndnseal ls /lab/m", 4, "nowhere");
}

#[test]
fn editing_keeps_comments_and_other_remotes_and_shows_no_password() {
    let lab = Lab::with_key();
    lab.write(FILE, "\u{feff}# Ours.\r\n[\"/lab/a\"]\r\ntrust = \"../../lab.cert\" # By path.\r\n\r\n# The end.\r\n");
    let add = |prefix: &str| {
        let mut command = lab.command(&format!("ndnseal remote add {prefix} --trust lab.cert"));
        command.args(["--connect", "https://ann:hunter2@127.0.0.1/r"]);
        command
    };
    let adding: Vec<_> =
        ["/lab/b", "/lab/c", "/lab/d", "/lab/b"].map(|prefix| lab.spawn(&mut add(prefix))).into();
    assert!(adding.into_iter().all(|mut process| process.succeeds()));
    lab.refuses("ndnseal remote add /lab/b --trust lab.cert", 2, "has another remote");
    lab.refuses("ndnseal remote add /lab --trust lab.cert --connect hub", 2, "has no scheme");
    lab.refuses("ndnseal remote add /other --trust lab.cert", 2, "can vouch");
    assert!(lab.fails(add("/lab").arg("--system"), 2).contains("every user can read"));
    lab.run("ndnseal remote add /lab/b --trust lab.cert --force");
    lab.run("ndnseal remote remove /lab/c");
    lab.refuses("ndnseal remote remove /lab/c", 2, "has no remote");

    let listed = lab.json("ndnseal remote list");
    assert_eq!(listed["remotes"].as_array().unwrap().len(), 3);
    let text = String::from_utf8(lab.read(FILE)).unwrap();
    assert!(!listed.to_string().contains("hunter2") && text.matches("hunter2").count() == 1);
    assert!(["# Ours.", "# By path.", "# The end."].iter().all(|comment| text.contains(comment)));
    assert_eq!(lab.path(FILE).metadata().unwrap().mode() & 0o077, 0);
}

#[test]
fn a_mistake_in_the_file_is_an_error_that_names_its_line() {
    let lab = Lab::with_key();
    for (line, cause) in [
        ("conect = \"tcp://127.0.0.1\"", "\"conect\" is not a key"),
        ("connect = [3]", "takes a string"),
        ("connect = \"htps://ann:hunter2@127.0.0.1\"", ""),
        ("connect = \"https://ann:hunter2@127.0.0.1", ""),
        ("anchors = \"nonsense\"", ""),
        ("trust = \"absent.cert\"", "absent.cert"),
        ("[remote]", "is not a remote"),
        ("[\"/lab/\"]", "has a table already"),
    ] {
        lab.write(FILE, format!("[\"/lab\"]\n\n{line}\n"));
        let message = lab.fails(&mut lab.command("ndnseal get /lab/x"), 2);
        assert!(
            message.contains("remotes.toml\", line 3: ") && message.contains(cause),
            "{message}"
        );
        assert!(!message.contains("hunter2"));
    }
}

#[test]
fn a_url_means_what_it_does_in_python_or_is_refused() {
    let model = Model::new();
    let lab = &model.lab;
    assert_eq!(lab.run(&format!("ndnseal get ndn://lab/m/config {FROM} -o -")), b"version 2");
    assert_eq!(lab.json(&format!("ndnseal ls ndn://lab/m {FROM}"))["name"], "/lab/m/v=2");
    assert_eq!(
        lab.json("ndnseal sign m --name ndn://lab/x/v=1 --key lab.key")["name"],
        "/lab/x/v=1"
    );
    lab.fails(lab.command(&format!("ndnseal get {FROM}")).arg("ndn://lab/m@1"), 2);
}
