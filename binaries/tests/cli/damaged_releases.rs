//! Damage to the newest release statement or revocation list never brings a version back.

use std::fs;

use crate::lab::Lab;

const KEY: &str = "--repo r --key lab.key";
const TRUST: &str = "--trust lab.cert";

#[derive(Clone, Copy, Debug)]
enum Damage {
    Cut,
    Lost,
    Signature,
    Pack,
}

const ALL: [Damage; 4] = [Damage::Cut, Damage::Lost, Damage::Signature, Damage::Pack];

/// In `r` and `good`, version 2 of `/lab/b` is withdrawn. In `r`, that statement has `damage`.
fn damaged(damage: Damage) -> Lab {
    let lab = Lab::with_key();
    for (name, version) in [("b", "1"), ("b", "2"), ("other", "3")] {
        lab.write("a", version);
        lab.run(&format!("ndnseal repo add a --name /lab/{name} --version {version} {KEY}"));
    }
    let withdraw = |lab: &Lab| drop(lab.run(&format!("ndnseal repo withdraw /lab/b/v=2 {KEY}")));
    with_damaged_statement(lab, damage, withdraw)
}

/// Has `add` put a statement in `r`, copies that to `good`, and then does `damage` to the statement.
fn with_damaged_statement(lab: Lab, damage: Damage, add: impl Fn(&Lab)) -> Lab {
    let area = if matches!(damage, Damage::Pack) { "packs" } else { "versions" };
    let files = || String::from_utf8(lab.run(&format!("find r/{area} -type f"))).unwrap();
    let before = files();
    add(&lab);
    lab.run("cp -r r good");
    let after = files();
    let file = after.lines().find(|it| !before.contains(it)).unwrap();
    let mut bytes = lab.read(file);
    fs::remove_file(lab.path(file)).unwrap();
    match damage {
        Damage::Lost => {}
        Damage::Cut | Damage::Pack => lab.write(file, &bytes[..20]),
        Damage::Signature => {
            // Signatures fill most of the file, and a bad one still decodes.
            let at = bytes.len() / 4;
            bytes[at] ^= 1;
            lab.write(file, bytes);
        }
    }
    lab.forget();
    lab
}

/// What a command that must fail, and write no output, says. A fetch is given little time for that.
fn failure(lab: &Lab, line: &str) -> String {
    let output = lab.command(&line.replace("--trust", "--timeout 1 --trust")).output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty(), "{line}: {output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn get(name: &str, source: &str) -> String {
    format!("ndnseal get {name} {TRUST} --connect {source} -o -")
}

#[test]
fn no_version_of_the_name_is_given_out_and_a_good_source_is_enough() {
    for damage in ALL {
        let lab = damaged(damage);
        let _server = lab.serve_folder("r");
        for source in ["./r", "@r.s"] {
            for name in ["/lab/b", "/lab/b/v=2"] {
                lab.forget();
                let said = failure(&lab, &get(name, source));
                assert!(source != "./r" || said.contains("r/"), "{damage:?}: {said}");
            }
            assert_eq!(lab.run(&get("/lab/other", source)), b"3");
            assert_eq!(lab.run(&format!("{} --connect ./good", get("/lab/b", source))), b"1");
        }
    }
}

#[test]
fn nothing_that_a_damaged_list_may_revoke_is_given_out() {
    for damage in ALL {
        let lab = Lab::with_key();
        lab.run("ndnseal key new /lab/b --out ci --issuer lab.key");
        for (name, key) in [("b", "ci"), ("other", "lab")] {
            lab.write("a", name);
            lab.run(&format!("ndnseal repo add a --name /lab/{name} --repo r --key {key}.key"));
        }
        lab.revoke("ci.cert");
        let lab = with_damaged_statement(lab, damage, |lab| lab.add_sealed("r", "list"));
        let _server = lab.serve_folder("r");
        for source in ["./r", "@r.s"] {
            lab.forget();
            failure(&lab, &get("/lab/b", source));
            // A list whose manifest verifies is fetched for every name under its anchor.
            if !matches!(damage, Damage::Pack) {
                assert_eq!(lab.run(&get("/lab/other", source)), b"other");
            }
        }
    }
}

#[test]
fn a_mirror_holds_the_name_back() {
    for damage in ALL {
        let lab = damaged(damage);
        let _server = lab.serve_folder("r");
        for (mirror, source) in [("m", "./r"), ("n", "@r.s")] {
            lab.forget();
            let line = format!("ndnseal mirror /lab --repo {mirror} {TRUST} --connect {source}");
            let said = failure(&lab, &format!("{line} -q"));
            assert!(said.contains("withdrawals of /lab/b cannot be read"), "{damage:?}: {said}");
            let list = lab.json(&format!("ndnseal repo list --repo {mirror}")).to_string();
            assert!(list.contains("/lab/other") && !list.contains("/lab/b"), "{list}");
            lab.run(&format!("{line} --connect ./good"));
            lab.forget();
            assert_eq!(lab.run(&get("/lab/b", &format!("./{mirror}"))), b"1");
        }
    }
}

#[test]
fn a_freshness_statement_omits_the_name() {
    for damage in ALL {
        let lab = damaged(damage);
        let said = lab.fails(&mut lab.command(&format!("ndnseal repo attest {KEY}")), 3);
        assert!(said.contains("/lab/b/v=2"), "{damage:?}: {said}");
        assert_eq!(lab.run(&format!("{} --max-age 1h", get("/lab/other", "./r"))), b"3");
        failure(&lab, &format!("{} --max-age 1h", get("/lab/b", "./r")));
    }
}

#[test]
fn reindexing_changes_nothing_and_both_repairs_work() {
    for damage in ALL {
        let lab = damaged(damage);
        lab.command("ndnseal repo reindex --repo r").output().unwrap();
        failure(&lab, &get("/lab/b", "./r"));

        lab.run("cp -r r mended");
        lab.run(&format!("ndnseal mirror /lab --repo mended {TRUST} --connect ./good --verify"));

        let withdraw = format!("ndnseal repo withdraw /lab/b/v=2 {KEY}");
        let said = failure(&lab, &withdraw);
        let remove = said.split('`').find(|it| it.starts_with("repo remove")).expect(&said);
        lab.run(&format!("ndnseal {remove} --repo r"));
        lab.run(&withdraw);
        for repository in ["r", "mended"] {
            lab.forget();
            lab.run(&format!("ndnseal repo verify --repo {repository}"));
            assert_eq!(lab.run(&get("/lab/b", &format!("./{repository}"))), b"1", "{damage:?}");
        }
    }
}
