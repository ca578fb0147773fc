//! An origin, two mirrors in a row and a fleet of workers, through every step of a release.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::lab::{Lab, Process, eventually};

const NAME: &str = "/lab/model";
const WORKERS: usize = 20;
/// Each holds the number of its version.
const FILES: [&str; 3] = ["config", "shards/1", "shards/2"];

/// Even workers follow the tag `stable`, and odd ones the newest version.
fn follows_tag(worker: usize) -> bool {
    worker.is_multiple_of(2)
}

/// Stops the reader however the test ends.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Lab {
    fn ship(&self, version: u64) {
        FILES.iter().for_each(|file| self.write(&format!("model/{file}"), version.to_string()));
        self.at_origin(&format!("add model --name {NAME} --version {version}"));
    }

    fn at_origin(&self, words: &str) {
        self.run_elsewhere(&format!("ndnseal repo {words} --repo origin --key lab.key"));
    }

    /// Runs `line` in the background, as on a machine called `host`.
    fn watching_on(&self, host: &str, line: &str, exec: &[&str]) -> Process {
        fs::create_dir_all(self.path(host)).unwrap();
        let mut command = self.command(&format!("{line} --trust lab.cert --watch"));
        command.env("XDG_STATE_HOME", self.path(&format!("{host}/state")));
        command.env("XDG_CACHE_HOME", self.path(&format!("{host}/cache")));
        self.watcher(command.args(exec), &format!("{host}/log"))
    }

    fn mirror_of(&self, upstream: &str, repo: &str) -> Process {
        let mirror = format!("ndnseal mirror /lab --repo {repo} --connect @{upstream}.s");
        self.watching_on(&format!("{repo}.host"), &mirror, &[])
    }

    fn worker(&self, number: usize, sources: &str) -> Process {
        let tag = if follows_tag(number) { "--tag stable" } else { "" };
        let get = format!("ndnseal get {NAME} {tag} --cache -o w{number}/current {sources}");
        let exec = format!("echo $NDNSEAL_VERSION >> w{number}/switches");
        self.watching_on(&format!("w{number}"), &get, &["--exec", &exec])
    }

    /// The version that a program finds which opens the worker's link once, if that is there yet.
    fn version_at(&self, worker: usize) -> Option<u64> {
        let folder = self.path(&format!("w{worker}/current")).canonicalize().ok()?;
        let texts = FILES.map(|file| fs::read_to_string(folder.join(file)).unwrap());
        assert!(texts.iter().all(|text| *text == texts[0]), "{folder:?} is mixed: {texts:?}");
        Some(texts[0].parse().unwrap())
    }

    fn switches_of(&self, worker: usize) -> Vec<u64> {
        let text = fs::read_to_string(self.path(&format!("w{worker}/switches")));
        text.unwrap_or_default().lines().map(|line| line.parse().unwrap()).collect()
    }

    /// Waits until each worker has made exactly the switches of its kind.
    fn await_fleet(&self, of_stable: &[u64], of_newest: &[u64]) {
        for worker in 0..WORKERS {
            let expected = if follows_tag(worker) { of_stable } else { of_newest };
            eventually(&format!("worker {worker} has been at {expected:?}"), || {
                let switches = self.switches_of(worker);
                assert!(expected.starts_with(&switches), "worker {worker}: {switches:?}");
                (switches == expected).then_some(())
            });
            assert_eq!(self.version_at(worker).as_ref(), expected.last());
        }
    }
}

#[test]
fn a_release_train_reaches_every_worker_whole_and_a_stale_mirror_takes_nobody_back() {
    let lab = Lab::new();
    lab.run("ndnseal key new /lab --out lab --alg ed25519");
    lab.ship(1);
    lab.at_origin(&format!("tag {NAME}/v=1 stable"));
    let _origin = lab.serve_folder("origin");
    let mut near = (lab.mirror_of("origin", "near"), lab.serve_folder("near"));
    let _far_mirror = lab.mirror_of("near", "far");
    let far = lab.serve_folder("far");
    // The second source is not there until the end.
    let start = |number| lab.worker(number, "--connect @far.s --connect @stale.s");
    let mut workers: Vec<_> = (0..WORKERS).map(start).collect();

    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _end = SetOnDrop(&is_over);
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                (0..WORKERS).for_each(|worker| _ = lab.version_at(worker));
                std::thread::sleep(Duration::from_millis(5));
            }
        });
        lab.await_fleet(&[1], &[1]);
        lab.ship(2);
        lab.await_fleet(&[1], &[1, 2]);
        lab.at_origin(&format!("tag {NAME}/v=2 stable"));
        lab.await_fleet(&[1, 2], &[1, 2]);

        // The rollback is signed while the mirror in the middle is dead.
        drop(near);
        lab.at_origin(&format!("tag {NAME}/v=1 stable"));
        near = (lab.mirror_of("origin", "near"), lab.serve_folder("near"));
        lab.await_fleet(&[1, 2, 1], &[1, 2]);

        lab.ship(3);
        lab.at_origin(&format!("tag {NAME}/v=3 stable"));
        lab.await_fleet(&[1, 2, 1, 3], &[1, 2, 3]);
        lab.run("cp -r origin stale");
        lab.at_origin(&format!("withdraw {NAME}/v=3"));
        lab.await_fleet(&[1, 2, 1, 3, 1], &[1, 2, 3, 2]);

        // Now the only source is one for which version 3 is the newest, and stable.
        drop(far);
        let _stale = lab.serve_folder("stale");
        for worker in [0, 1] {
            workers[worker].signal(rustix::process::Signal::TERM);
            assert!(workers[worker].succeeds());
            fs::remove_file(lab.path(&format!("w{worker}/switches"))).unwrap();
            workers[worker] = start(worker);
            let first = eventually("it has chosen", || lab.switches_of(worker).first().copied());
            assert_eq!(first, if follows_tag(worker) { 1 } else { 2 });
        }
        // The others have reached that source too once they take a new version from it.
        FILES.iter().for_each(|file| lab.write(&format!("model/{file}"), "4"));
        lab.run_elsewhere(&format!(
            "ndnseal repo add model --name {NAME} --version 4 --repo stale --key lab.key"
        ));
        for worker in 2..WORKERS {
            let expected: &[u64] =
                if follows_tag(worker) { &[1, 2, 1, 3, 1] } else { &[1, 2, 3, 2, 4] };
            eventually("it is there", || (lab.switches_of(worker) == expected).then_some(()));
        }
        drop(near);
    });
}
