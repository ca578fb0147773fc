//! A copy goes through random versions, local edits, partial updates, overlaps and kills.
//!
//! The oracle is two maps: the versions, and the files that the user wrote. No byte of the user's
//! is ever lost, and exit status 0 means exactly that version beside the user's files.

use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use fastrand::Rng;

use super::*;

const VERSIONS: usize = 8;
const STEPS: usize = 48;
/// So few that paths keep changing their kind, and keep meeting the user's.
const NAMES: [&str; 4] = ["a", "b", "c", "A"];

#[derive(Clone, Debug, PartialEq)]
enum Node {
    Folder,
    File { content: String, is_executable: bool },
    Link(PathBuf),
}

type Tree = BTreeMap<PathBuf, Node>;

struct Model {
    lab: Lab,
    rng: Rng,
    versions: Vec<Tree>,
    /// The newest version that has been asked for.
    version: usize,
    /// The folder's name, which the user may change.
    copy: String,
    /// What the user wrote, and has not removed.
    mine: Tree,
    /// Whether the user has deleted the record since the last whole update.
    has_lost_record: bool,
}

#[test]
fn no_history_loses_a_users_byte_or_succeeds_with_another_tree() {
    let seeds = std::env::var("MODEL_SEEDS").map_or(3, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut model = Model::new(seed);
        let _server = model.lab.serve("ndnseal serve repo --listen @s");
        model.lab.run(&format!("ndnseal get /lab/x/v=0 {FROM} -o copy"));
        for step in 0..STEPS {
            let newest = step * VERSIONS / STEPS;
            match model.rng.usize(..12) {
                0..=2 => model.edit(step),
                3 => model.mislay(step),
                4 | 5 => model.kill(newest),
                6 => model.overlap(newest),
                7 | 8 => model.update_part(newest),
                _ => model.update_until_done(newest),
            }
            let tree = model.tree();
            assert!(model.mine.iter().all(|(path, node)| tree.get(path) == Some(node)), "{tree:?}");
        }
        model.update_until_done(VERSIONS - 1);
    }
}

impl Model {
    fn new(seed: u64) -> Self {
        let (lab, mut rng) = (Lab::new(), Rng::with_seed(seed));
        lab.run("ndnseal key new /lab --out lab --alg ed25519");
        fs::create_dir(lab.path("tree")).unwrap();
        let mut publish = |version| {
            for _ in 0..8 {
                let content = rng.u8(..6).to_string().repeat([0, 1, 9000][rng.usize(..3)]);
                let node = match rng.usize(..8) {
                    0 => None,
                    1 => Some(Node::Folder),
                    2 => Some(Node::Link(NAMES[rng.usize(..2)].into())),
                    kind => Some(Node::File { content, is_executable: kind == 3 }),
                };
                put(&lab.path("tree"), &any_path(&mut rng), node.as_ref());
            }
            lab.run(&format!(
                "ndnseal repo add tree --repo repo --name /lab/x/v={version} --key lab.key"
            ));
            read_tree(&lab.path("tree"))
        };
        let versions = (0..VERSIONS).map(&mut publish).collect();
        let (copy, mine) = ("copy".into(), Tree::new());
        Self { lab, rng, versions, version: 0, copy, mine, has_lost_record: false }
    }

    /// The user writes or deletes something, perhaps in the place of what was published.
    fn edit(&mut self, step: usize) {
        let path = any_path(&mut self.rng);
        let file = Node::File { content: format!("mine {step}"), is_executable: false };
        self.remove(&path);
        if self.rng.usize(..4) > 0 {
            put(&self.lab.path(&self.copy), &path, Some(&file));
            self.mine.retain(|other, _| !path.starts_with(other));
            self.mine.insert(path, file);
        }
    }

    /// The user renames the folder, or deletes its records.
    fn mislay(&mut self, step: usize) {
        if self.rng.bool() {
            self.lab.run(&format!("mv {} copy-{step}", self.copy));
            self.copy = format!("copy-{step}");
            // A killed update may have written its record beside the old name alone.
            self.has_lost_record |= self.lab.files().iter().any(|it| it.ends_with("-resume"));
        } else {
            self.lab.run(&format!("rm -rf .local {}.ndnseal-state", self.copy));
            self.has_lost_record = true;
        }
    }

    /// Kills an update as soon as it is seen to write its record, or to change the folder.
    fn kill(&mut self, version: usize) {
        let suffix = ["", "", ".ndnseal-state", ".ndnseal-resume"][self.rng.usize(..4)];
        let watched = self.lab.path(&format!("{}{suffix}", self.copy));
        let stamp = || watched.metadata().ok().map(|it| (it.ino(), it.modified().unwrap()));
        let before = stamp();
        let mut update = self.start(version, "");
        while stamp() == before && update.0.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
    }

    /// Runs two updates at once. Either may be refused, and the last to succeed decides.
    fn overlap(&mut self, newest: usize) {
        let versions = [self.version, newest];
        let mut updates = versions.map(|version| self.start(version, ""));
        let done = versions.into_iter().zip(&mut updates);
        let done = done.filter_map(|(version, update)| update.succeeds().then_some(version));
        let done: Vec<_> = done.collect();
        assert!(done.is_empty() || done.iter().any(|&version| self.holds(version, Path::new(""))));
    }

    fn update_part(&mut self, version: usize) {
        let listed: Vec<_> = self.versions[version].keys().cloned().collect();
        if let Some(part) = self.rng.choice(listed)
            && self.update(version, &format!("--only {}", part.display())).is_empty()
        {
            assert!(self.holds(version, &part), "{part:?} of {version}: {:?}", self.tree());
        }
    }

    /// Updates, and if that names conflicts, removes just those and updates again.
    fn update_until_done(&mut self, version: usize) {
        let conflicts = self.update(version, "");
        if !conflicts.is_empty() {
            conflicts.iter().for_each(|path| self.remove(path));
            assert_eq!(self.update(version, ""), [] as [PathBuf; 0]);
        }
        assert!(self.holds(version, Path::new("")), "version {version}: {:?}", self.tree());
        self.has_lost_record = false;
    }

    /// The conflicts of one update. With any, it changed nothing, and each is the user's doing.
    fn update(&mut self, version: usize, flags: &str) -> Vec<PathBuf> {
        let before = self.tree();
        let mut update = self.start(version, flags);
        let report: Value = serde_json::from_reader(update.0.stdout.take().unwrap()).unwrap();
        if update.succeeds() {
            return Vec::new();
        }
        assert_eq!(self.tree(), before);
        let named = report["conflicts"].as_array().unwrap_or_else(|| panic!("{report}"));
        let within = |path: &Value| Path::new(path.as_str().unwrap()).iter().skip(1).collect();
        let conflicts: Vec<PathBuf> = named.iter().map(within).collect();
        let is_the_users =
            |path: &PathBuf| before[path] == Node::Folder || self.mine.contains_key(path);
        assert!(self.has_lost_record || conflicts.iter().all(is_the_users), "{report}");
        conflicts
    }

    fn start(&mut self, version: usize, flags: &str) -> Process {
        self.version = version;
        let line =
            format!("ndnseal get /lab/x/v={version} {FROM} -o {} --update {flags}", self.copy);
        println!("{line}");
        let mut command = self.lab.command(&line);
        self.lab.spawn(command.arg("--json").stdout(Stdio::piped()).stderr(Stdio::null()))
    }

    /// Whether `part` of the copy has all of `version`, and otherwise only the user's files. Folders
    /// that the user made or used may stay.
    fn holds(&self, version: usize, part: &Path) -> bool {
        let (found, wanted) = (self.tree(), &self.versions[version]);
        let is_in_part = |(path, _): &(&PathBuf, &Node)| path.starts_with(part);
        let is_explained = |(path, node): (&PathBuf, &Node)| {
            wanted.contains_key(path) || self.mine.contains_key(path) || *node == Node::Folder
        };
        wanted.iter().filter(is_in_part).all(|(path, node)| found.get(path) == Some(node))
            && found.iter().filter(is_in_part).all(is_explained)
    }

    fn remove(&mut self, path: &Path) {
        put(&self.lab.path(&self.copy), path, None);
        self.mine.retain(|other, _| !other.starts_with(path));
    }

    fn tree(&self) -> Tree {
        read_tree(&self.lab.path(&self.copy))
    }
}

fn any_path(rng: &mut Rng) -> PathBuf {
    (0..[1, 2, 2, 3][rng.usize(..4)]).map(|_| NAMES[rng.usize(..NAMES.len())]).collect()
}

/// Makes `within` hold `node` or nothing, in the place of whatever is there. It follows no link.
fn put(root: &Path, within: &Path, node: Option<&Node>) {
    let mut path = root.to_owned();
    for name in within {
        if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            if node.is_none() {
                return;
            }
            let _ = fs::remove_file(&path);
            fs::create_dir(&path).unwrap();
        }
        path.push(name);
    }
    let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    match node {
        None => {}
        Some(Node::Folder) => fs::create_dir(path).unwrap(),
        Some(Node::Link(target)) => symlink(target, path).unwrap(),
        Some(Node::File { content, is_executable }) => {
            fs::write(&path, content).unwrap();
            let mode = if *is_executable { 0o755 } else { 0o644 };
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
        }
    }
}

fn read_tree(root: &Path) -> Tree {
    let (mut tree, mut folders) = (Tree::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder)).unwrap().map(Result::unwrap) {
            let (path, found) = (folder.join(entry.file_name()), entry.metadata().unwrap());
            let node = if found.is_dir() {
                folders.push(path.clone());
                Node::Folder
            } else if found.is_symlink() {
                Node::Link(fs::read_link(entry.path()).unwrap())
            } else {
                let content = fs::read_to_string(entry.path()).unwrap();
                Node::File { content, is_executable: found.mode() & 0o100 != 0 }
            };
            tree.insert(path, node);
        }
    }
    tree
}
