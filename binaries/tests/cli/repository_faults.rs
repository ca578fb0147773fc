//! Repositories under SIGKILL, beside each other, and at scale. Run with `--ignored`.

use std::process::Stdio;
use std::time::{Duration, Instant};

use ndnseal_transfer::{Name, Progress, Repository};

use super::*;

/// Checks every byte and returns the number of versions, without the cost of a process.
fn count_sound(lab: &Lab, repository: &str) -> usize {
    let repository = Repository::open(&lab.path(repository)).unwrap();
    let mut count = 0;
    let note = |name: &_, outcome: Result<(), _>| {
        outcome.unwrap_or_else(|error| panic!("{name}: {error}"));
        count += 1;
    };
    repository.verify(&Name::root(), None, &Progress::default(), note).unwrap();
    count
}

/// Gives the directory `d` a new file, a file that older versions had, and a changed large one.
fn edit(lab: &Lab, folder: &str, round: usize) {
    let mut large = noise(400_000);
    large[round * 1000 % 400_000] ^= 1;
    lab.write(&format!("{folder}/large"), large);
    lab.write(&format!("{folder}/returning"), &noise(20_000)[round % 5..]);
    lab.write(&format!("{folder}/new"), format!("{folder} {round}"));
}

#[test]
#[ignore = "takes half a minute"]
fn two_hundred_kills_leave_repositories_that_verify() {
    let lab = Lab::with_key();
    let add = "ndnseal repo add d --repo r --key lab.key --name /lab/d";
    let prune = "ndnseal repo prune --keep 2 --grace 0 --repo r";
    let mirror = format!("ndnseal mirror /lab --repo m --keep 2 {FROM}");
    edit(&lab, "d", 0);
    lab.run(add);
    let _server = lab.serve("ndnseal serve r --listen @s");
    lab.run(&mirror);

    let mut random = noise(1 << 16).into_iter().cycle().map(|byte| f64::from(byte) / 256.0);
    // How long each command is expected to run. It follows the machine, so that kills land all over.
    let mut spans = [Duration::from_millis(50); 3];
    let mut kills = [0; 3];
    for round in 1.. {
        if kills.iter().sum::<u32>() >= 200 && kills.iter().all(|&count| count >= 30) {
            break;
        }
        edit(&lab, "d", round);
        // The others need something to do.
        if round % 2 == 0 {
            lab.run(add);
        }
        for (kind, line) in [add, &mirror, prune].into_iter().enumerate() {
            let mut process =
                lab.spawn(lab.command(line).stdout(Stdio::null()).stderr(Stdio::null()));
            std::thread::sleep(spans[kind].mul_f64(0.2 + random.next().unwrap()));
            process.signal(Signal::KILL);
            let is_killed = process.0.wait().unwrap().code().is_none();
            kills[kind] += u32::from(is_killed);
            spans[kind] = spans[kind].mul_f64(if is_killed { 1.04 } else { 0.85 });
            assert!(count_sound(&lab, if kind == 1 { "m" } else { "r" }) > 0);
        }
    }

    lab.run(add);
    lab.run(prune);
    lab.run(&mirror);
    lab.run("ndnseal repo prune --keep 2 --grace 0 --repo m");
    assert_eq!(lab.stored("m"), lab.stored("r"));
    for repository in ["r", "m"] {
        lab.run(&format!("ndnseal repo verify --repo {repository} --trust lab.cert"));
        // The certificate, and nothing that a kill left.
        assert_eq!(lab.walk(&format!("{repository}/objects")).len(), 1);
        assert!(lab.packs(repository).len() <= 6);
        assert_eq!(lab.walk(&format!("{repository}/versions")).len(), 2);
        assert_eq!(lab.walk(&format!("{repository}/work")).len(), 1);
    }
}

#[test]
#[ignore = "takes ten seconds"]
fn adding_pruning_and_verifying_are_safe_beside_each_other() {
    let lab = Lab::with_key();
    let end = Instant::now() + Duration::from_secs(8);
    let run = |line: &str| {
        let output = lab.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    };
    let add = |folder: &str, round| {
        edit(&lab, folder, round);
        run(&format!("ndnseal repo add {folder} --repo r --key lab.key --name /lab/{folder}"));
    };
    let rounds = || (1..).take_while(|_| Instant::now() < end);
    std::thread::scope(|scope| {
        for folder in ["a", "b", "c"] {
            scope.spawn(move || add(folder, 0));
        }
    });
    std::thread::scope(|scope| {
        for folder in ["a", "b", "c"] {
            scope.spawn(move || rounds().for_each(|round| add(folder, round)));
        }
        for line in ["prune --keep 1", "verify --trust lab.cert", "list"] {
            scope.spawn(move || {
                rounds().for_each(|_| run(&format!("ndnseal repo {line} --repo r")))
            });
        }
    });
    run("ndnseal repo prune --keep 1 --repo r");
    assert_eq!(count_sound(&lab, "r"), 3);
}

#[test]
#[ignore = "takes ten seconds"]
fn a_killed_mirror_continues_where_it_was() {
    let lab = Lab::with_key();
    lab.write("d/large", noise(60_000_000));
    lab.add("d", "/lab/d");
    let _server = lab.serve("ndnseal serve r --listen @s");
    let mirror = format!("ndnseal mirror /lab --repo m {FROM}");
    let first = lab.spawn(&mut lab.command(&format!("{mirror} --window 4")));
    eventually("a part has arrived", || {
        let found = lab.command("find m/work -name journal -size +1k").output().unwrap();
        (!found.stdout.is_empty()).then_some(())
    });
    drop(first);
    assert_eq!(count_sound(&lab, "m"), 0);
    assert!(lab.json(&mirror)["added"][0]["segments_resumed"].as_u64().unwrap() > 0);
    assert_eq!(count_sound(&lab, "m"), 1);
}

#[test]
#[ignore = "needs strace"]
fn a_repository_needs_no_links_and_no_flock() {
    let lab = Lab::with_key();
    let calls = "flock,?link,linkat,?symlink,symlinkat";
    let strace =
        format!("strace -f -qq -o /dev/null -e trace={calls} -e inject={calls}:error=ENOSYS");
    let run = |line: &str| lab.run(&format!("{strace} {line}"));
    fs::create_dir(lab.path("r")).unwrap();
    let _server = lab.serve("ndnseal serve r --listen @s");
    for round in 0..2 {
        edit(&lab, "d", round);
        run("ndnseal repo add d --repo r --key lab.key --name /lab/d");
        run(&format!("ndnseal mirror /lab --repo m --keep 1 {FROM}"));
        let said = String::from_utf8(lab.read("stderr")).unwrap();
        assert_eq!(said.matches("has no flock").count(), 1, "{said}");
        run("ndnseal repo prune --keep 1 --repo r");
    }
    assert_eq!((count_sound(&lab, "r"), count_sound(&lab, "m")), (1, 1));
}

#[cfg(target_os = "linux")]
mod scale {
    use super::*;

    #[test]
    #[ignore = "writes 100,000 files"]
    fn a_server_of_100_000_publications_takes_little_memory_and_few_descriptors() {
        use ndnseal_transfer::{Algorithm, PrivateKey, Publication, Signer};

        let lab = Lab::new();
        let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
        let now = std::time::SystemTime::now().into();
        let signer =
            Signer::self_signed(key, &"/lab".parse().unwrap(), now, Duration::from_secs(3600));
        let signer = signer.unwrap();
        lab.write("lab.cert", signer.certificate().packet().wire());
        let repository = Repository::create(&lab.path("r")).unwrap();
        for group in 0..50 {
            let sign = |number: u32| {
                let name = format!("/lab/{group}/{number}").parse().unwrap();
                let content = number.to_string().into();
                Publication::sign_bytes(content, &name, &signer, &Default::default()).unwrap()
            };
            repository.add(&Vec::from_iter((0..2000).map(sign)), &Progress::default()).unwrap();
        }

        let (server, ready) = lab.serve("prlimit --nofile=1024 ndnseal serve r --listen @s");
        assert!(ready.contains("100000 versions"), "{ready}");
        assert_eq!(lab.run(&format!("ndnseal get /lab/31/1234 {FROM} -o -")), b"1234");
        assert_eq!(lab.listed(&format!("ndnseal ls /lab/7 {FROM}")).len(), 2000);
        let status = fs::read_to_string(format!("/proc/{}/status", server.0.id())).unwrap();
        let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        assert!(peak.parse::<u64>().unwrap() < 100 << 10, "{peak} KiB");
    }
}
