//! One table of trust situations, which every kind of consumer must decide alike.

use std::process::Stdio;
use std::time::Duration;

use ndnseal_security::{Certificate, Fault, PrivateKey, ReleaseChange, Releases, Signer, Trust};
use ndnseal_transfer::{Client, ConsumerOptions, Face, Memory, Seal};

use crate::lab::{Lab, eventually};

const NAME: &str = "/lab/data/file";

/// The anchor `lab` has issued `old` and `new`. Version N of [`NAME`] is the file `vN`.
struct Situation {
    about: &'static str,
    /// Gives the files that the source serves. `anchor.cert` is `lab.cert` unless this replaces it.
    arrange: fn(&Lab) -> &'static str,
    /// The versions on offer, each with whether it may be used when asked for by number.
    versions: &'static [(u64, bool)],
    /// What the name without a version gives.
    newest: Option<u64>,
}

const TABLE: &[Situation] = &[
    Situation {
        about: "the highest of two sound versions",
        arrange: |lab| {
            lab.sign_version("old", 1, "");
            lab.sign_version("new", 2, "");
            "v1 v2"
        },
        versions: &[(1, true), (2, true)],
        newest: Some(2),
    },
    Situation {
        about: "a stranger's key",
        arrange: |lab| {
            lab.run("ndnseal key new /lab --out stranger --alg ed25519");
            lab.sign_version("stranger", 1, "");
            "v1"
        },
        versions: &[(1, false)],
        newest: None,
    },
    Situation {
        about: "an expired version still supersedes",
        arrange: |lab| {
            lab.sign_version("old", 1, "");
            lab.sign_version("old", 2, "--expires 1");
            std::thread::sleep(Duration::from_millis(2100));
            "v1 v2"
        },
        versions: &[(1, true), (2, false)],
        newest: None,
    },
    Situation {
        about: "a revoked key's version hides no honest one",
        arrange: |lab| {
            lab.sign_version("new", 1, "");
            lab.sign_version("old", 9, "");
            lab.revoke("old.cert");
            "v1 v9 list"
        },
        versions: &[(1, true), (9, false)],
        newest: Some(1),
    },
    Situation {
        about: "an expired list",
        arrange: |lab| {
            lab.sign_version("old", 1, "");
            lab.revoke("old.cert --valid-for 1");
            std::thread::sleep(Duration::from_millis(2100));
            "v1 list"
        },
        versions: &[(1, false)],
        newest: None,
    },
    Situation {
        about: "a key that a revoked key certified",
        arrange: |lab| {
            lab.new_key_below(NAME, "minted", "old");
            lab.sign_version("minted", 1, "");
            lab.revoke("old.cert");
            "v1 list"
        },
        versions: &[(1, false)],
        newest: None,
    },
    Situation {
        about: "the list of an issuer below the anchor",
        arrange: |lab| {
            lab.new_key_below(NAME, "stolen", "old");
            lab.sign_version("stolen", 1, "");
            lab.run_elsewhere("ndnseal cert revoke stolen.cert --issuer old.key --list list");
            "v1 list"
        },
        versions: &[(1, false)],
        newest: None,
    },
    Situation {
        about: "a declared list that is withheld",
        arrange: |lab| {
            lab.declare_list();
            "v1"
        },
        versions: &[(1, false)],
        newest: None,
    },
    Situation {
        about: "a declared list that revokes another key",
        arrange: |lab| {
            lab.declare_list();
            lab.revoke("new.cert");
            "v1 list"
        },
        versions: &[(1, true)],
        newest: Some(1),
    },
    Situation {
        about: "the trusted certificate is the revoked one",
        arrange: |lab| {
            lab.sign_version("old", 1, "");
            lab.write("anchor.cert", lab.read("old.cert"));
            lab.revoke("old.cert");
            "v1 list"
        },
        versions: &[(1, false)],
        newest: None,
    },
    Situation {
        about: "the same, in a file without its issuer",
        arrange: |lab| {
            lab.sign_version("old", 1, "");
            let alone = Certificate::read_all(&lab.read("old.cert")).unwrap();
            lab.write("anchor.cert", Certificate::write_chain(&alone));
            lab.revoke("old.cert");
            "v1 list"
        },
        versions: &[(1, false)],
        newest: None,
    },
    Situation {
        about: "a list made anew, after this user revoked the key",
        arrange: |lab| {
            lab.sign_version("old", 1, "");
            lab.run("ndnseal cert revoke old.cert --issuer lab.key --list lost");
            std::thread::sleep(Duration::from_millis(1100));
            lab.revoke("");
            "v1 list"
        },
        versions: &[(1, false)],
        newest: None,
    },
    Situation {
        about: "a version below one that this user has fetched",
        arrange: |lab| {
            lab.sign_version("old", 1, "");
            lab.sign_version("old", 2, "");
            let _origin = lab.serve("ndnseal put v2 --listen @origin").0;
            lab.run(&format!("ndnseal get {NAME} --trust lab.cert --connect @origin -o -"));
            "v1"
        },
        versions: &[(1, true)],
        newest: None,
    },
    Situation {
        about: "a withdrawn version at a source that still offers it",
        arrange: |lab| {
            lab.sign_version("old", 1, "");
            lab.sign_version("old", 2, "");
            lab.sign_withdrawal("new", 2);
            "v1 v2 releases"
        },
        versions: &[(1, true), (2, false)],
        newest: Some(1),
    },
    Situation {
        about: "a withdrawn version that this user has fetched",
        arrange: |lab| {
            lab.sign_version("old", 1, "");
            lab.sign_version("old", 2, "");
            let _origin = lab.serve("ndnseal put v2 --listen @origin").0;
            lab.run(&format!("ndnseal get {NAME} --trust lab.cert --connect @origin -o -"));
            lab.sign_withdrawal("old", 2);
            "v1 releases"
        },
        versions: &[(1, true)],
        newest: Some(1),
    },
    Situation {
        about: "the only version is withdrawn",
        arrange: |lab| {
            lab.sign_version("old", 1, "");
            lab.sign_withdrawal("old", 1);
            "v1 releases"
        },
        versions: &[(1, false)],
        newest: None,
    },
    Situation {
        about: "a withdrawal by a revoked key, of a number that had no version yet",
        arrange: |lab| {
            lab.sign_withdrawal("old", 1);
            lab.revoke("old.cert");
            lab.sign_version("new", 1, "");
            "v1 releases list"
        },
        versions: &[(1, true)],
        newest: Some(1),
    },
    Situation {
        about: "a withdrawal by a revoked key, which this user had seen before",
        arrange: |lab| {
            lab.sign_version("new", 1, "");
            lab.sign_version("new", 2, "");
            lab.sign_withdrawal("old", 2);
            let _origin = lab.put_elsewhere("v1 v2 releases", "origin");
            lab.run(&format!("ndnseal get {NAME} --trust lab.cert --connect @origin -o -"));
            lab.revoke("old.cert");
            "v1 v2 releases list"
        },
        versions: &[(1, true), (2, false)],
        newest: Some(1),
    },
    Situation {
        about: "a withdrawal by a stranger",
        arrange: |lab| {
            lab.run("ndnseal key new /lab --out stranger --alg ed25519");
            lab.sign_version("new", 1, "");
            lab.sign_withdrawal("stranger", 1);
            "v1 releases"
        },
        versions: &[(1, true)],
        newest: Some(1),
    },
];

impl Lab {
    /// Writes the statement to the file `releases`.
    fn sign_withdrawal(&self, stem: &str, version: u64) {
        let key = PrivateKey::from_pem(&self.read(&format!("{stem}.key")), None).unwrap();
        let chain =
            Certificate::read_chain_of(&self.read(&format!("{stem}.cert")), key.public_key());
        let signer = Signer::new(key, chain.unwrap()).unwrap();
        let manifest = Seal::open(&self.path(&format!("v{version}.seal"))).map(|it| it.manifest());
        let by_number = ReleaseChange::Withdraw(version);
        let change = manifest.as_ref().map_or(by_number, ReleaseChange::WithdrawManifest);
        let now = std::time::SystemTime::now();
        let releases = Releases::sign(&signer, &NAME.parse().unwrap(), &[], Some(change), now);
        self.write("releases", releases.unwrap().to_file());
    }

    fn sign_version(&self, key: &str, version: u64, flags: &str) {
        self.write(&format!("v{version}"), version.to_string());
        self.run_elsewhere(&format!(
            "ndnseal sign v{version} --name {NAME} --key {key}.key --version {version} {flags}"
        ));
    }

    fn declare_list(&self) {
        self.sign_version("old", 1, "");
        self.run(
            "ndnseal cert issue lab.cert --issuer lab.key --out lab.cert --publishes-revocations",
        );
        self.write("anchor.cert", self.read("lab.cert"));
    }

    /// Waits until the verifying forwarder at `socket` passes a version of [`NAME`], or stops it.
    pub(crate) fn await_cache(&self, socket: &str, version: u64, should_pass: bool) {
        let stopped = || self.status(&format!("@{socket}"))["counters"]["unverifiable"].as_u64();
        eventually("the cache decides", || {
            let before = stopped();
            let passes = self.serves(socket, &format!("{NAME}/v={version}/seg=0"));
            (passes == should_pass && (passes || stopped() > before)).then_some(())
        });
    }

    /// What a command prints, or `None` if it ends with the status for a refusal.
    fn verdict(&self, line: &str) -> Option<Vec<u8>> {
        let output = self.command(line).stderr(Stdio::piped()).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(0 | 3)), "{line}: {errors}");
        output.status.success().then_some(output.stdout)
    }
}

/// Sets each situation up afresh, with its source at `@s`, and has `check` judge it.
fn in_each_situation(check: impl Fn(&Lab, &Situation) + Sync) {
    let run = |situation: &Situation| {
        let lab = Lab::with_publishers("");
        lab.write("anchor.cert", lab.read("lab.cert"));
        let served = (situation.arrange)(&lab);
        let _source = lab.put_elsewhere(served, "s");
        check(&lab, situation);
    };
    std::thread::scope(|scope| {
        for situation in TABLE {
            let thread = std::thread::Builder::new().name(situation.about.into());
            thread.spawn_scoped(scope, || run(situation)).unwrap();
        }
    });
}

/// `fetch` gives the content of a name, or `None` if it is refused.
fn check_consumer(situation: &Situation, fetch: impl Fn(&str) -> Option<Vec<u8>>) {
    let content = |version: u64| version.to_string().into_bytes();
    assert_eq!(fetch(NAME), situation.newest.map(content));
    for &(version, is_usable) in situation.versions {
        assert_eq!(fetch(&format!("{NAME}/v={version}")), is_usable.then(|| content(version)));
    }
}

#[test]
fn get_and_verify_decide_by_the_table() {
    in_each_situation(|lab, situation| {
        check_consumer(situation, |name| {
            lab.verdict(&format!("ndnseal get {name} --trust anchor.cert --connect @s -o -"))
        });
        // With no network, it goes by what `get` has learnt.
        for &(version, is_usable) in situation.versions {
            let verify = format!("ndnseal verify v{version} --trust anchor.cert --name {NAME}");
            assert_eq!(lab.verdict(&format!("{verify}/v={version}")).is_some(), is_usable);
            if situation.versions.len() == 1 {
                assert_eq!(lab.verdict(&verify).is_some(), situation.newest.is_some());
            }
        }
    });
}

#[test]
fn ls_decides_by_the_table() {
    in_each_situation(|lab, situation| {
        let verified = |flag: &str| -> Vec<u64> {
            let line = format!("ndnseal ls {NAME} {flag} --trust anchor.cert --connect @s --json");
            let Some(printed) = lab.verdict(&line) else { return Vec::new() };
            let printed: serde_json::Value = serde_json::from_slice(&printed).unwrap();
            let rows = printed["publications"].as_array().unwrap().iter();
            let is_own = |name: &str| name.starts_with(&format!("{NAME}/v="));
            rows.filter(|it| it["verified"] == true && it["name"].as_str().is_some_and(is_own))
                .filter_map(|it| it["version"].as_u64())
                .collect()
        };
        assert_eq!(verified("--names"), Vec::from_iter(situation.newest));
        let usable = situation.versions.iter().filter(|(_, is_usable)| *is_usable);
        assert_eq!(verified("--versions"), usable.map(|(version, _)| *version).collect::<Vec<_>>());
    });
}

#[test]
fn the_library_decides_by_the_table() {
    in_each_situation(|lab, situation| {
        let fetch = async |name: &str| {
            let uri = format!("unix://{}", lab.path("s").display()).parse().unwrap();
            let mut options = ConsumerOptions::default();
            // Where the default would be for the lab's processes.
            options.memory = Memory::in_folder(lab.path(".local/state/ndnseal"));
            let trust = Trust::read(&lab.read("anchor.cert"))?;
            let client = Client::new([Face::connect(&uri).await?], trust, options)?;
            client.read(&name.parse::<ndnseal_packet::Name>().unwrap(), ..).await
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        check_consumer(situation, |name| {
            let outcome = runtime.block_on(fetch(name)).map(|content| content.to_vec());
            outcome.map_err(|error| assert_eq!(error.fault(), Fault::Verification, "{error}")).ok()
        });
    });
}

#[test]
fn mirror_decides_by_the_table() {
    in_each_situation(|lab, situation| {
        lab.verdict(&format!("ndnseal mirror {NAME} --repo m --trust anchor.cert --connect @s"));
        let held =
            String::from_utf8(lab.run(&format!("ndnseal repo list {NAME} --repo m"))).unwrap();
        for &(version, is_usable) in situation.versions {
            assert_eq!(held.contains(&format!("{NAME}/v={version} ")), is_usable, "{held}");
        }
    });
}

#[test]
fn the_verifying_cache_decides_by_the_table() {
    in_each_situation(|lab, situation| {
        // A cache judges each packet by its signature, and does not choose among versions.
        if lab.path("releases").exists() {
            return;
        }
        let _cache = lab.serve("ndnseal forward --listen @f --route /=@s --trust anchor.cert").0;
        // The refusals come first, since they show that the lists have arrived.
        for should_pass in [false, true] {
            for (version, _) in situation.versions.iter().filter(|it| it.1 == should_pass) {
                lab.await_cache("f", *version, should_pass);
            }
        }
    });
}

mod python {
    use super::*;

    const READ: &str = "
import sys, ndnseal
try:
    publication = ndnseal.Client('anchor.cert', sys.argv[1]).publication(sys.argv[2])
    sys.stdout.buffer.write(publication.read())
except ndnseal.TrustError:
    sys.exit(3)
";

    #[test]
    #[ignore = "needs a python3 with the ndnseal package"]
    fn python_decides_by_the_table() {
        in_each_situation(|lab, situation| {
            lab.write("read.py", READ);
            check_consumer(situation, |name| lab.verdict(&format!("python3 read.py @s {name}")));
        });
    }
}
