//! The files of a repository, with their hashes put right, and the queries of its catalogue.

use std::fs;
use std::path::{Path, PathBuf};

use ndnseal_packet::{Component, Interest, Name, Packet};
use ndnseal_transfer::{Producer, Progress, Repository};
use tempfile::TempDir;

use crate::fixture::{name, now, trust};
use crate::script::Script;
use crate::seal::SEALED;

/// A repository with one version, and what its files hold when they are intact.
struct Stored {
    folder: TempDir,
    index: Vec<u8>,
    version: Vec<u8>,
}

thread_local! {
    /// A file under each scheme, and a directory.
    static STORED: Vec<Stored> = SEALED.with(|(_, all)| {
        let store = |sealed: &crate::seal::Sealed| {
            let folder = tempfile::tempdir().unwrap();
            let repository = Repository::create(folder.path()).unwrap();
            repository.add(std::slice::from_ref(&sealed.publication), &Progress::default()).unwrap();
            let only = |folder: PathBuf| fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
            let version = fs::read(only(only(folder.path().join("versions")))).unwrap();
            let stored = Stored { index: fs::read(folder.path().join("index")).unwrap(), version, folder };
            Stored { index: stored.index_for(&stored.version), ..stored }
        };
        all[..all.len() - 1].iter().map(store).collect()
    });
}

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    match script.below(3) {
        0 => query(script.rest()),
        mode => STORED.with(|all| {
            let stored = script.pick(all);
            match mode {
                1 => open(stored, script.rest().into(), &stored.version),
                _ => open(stored, stored.index_for(script.rest()), script.rest()),
            }
        }),
    }
}

/// A version that verifies is the one that was signed, and is listed under its own name.
fn open(stored: &Stored, mut index: Vec<u8>, version: &[u8]) {
    if let Some((body, checksum)) = index.split_last_chunk_mut::<32>() {
        *checksum = blake3::hash(body).into();
    }
    let root = stored.folder.path();
    fs::write(root.join("index"), &index).unwrap();
    fs::remove_dir_all(root.join("versions")).unwrap();
    write_version(root, version);
    let is_intact = index == stored.index && version == stored.version;
    let Ok(repository) = Repository::open(root) else { return assert!(!is_intact) };

    let mut sound = Vec::new();
    let outcome = repository.verify(
        &Name::root(),
        Some((&trust(), now())),
        &Progress::default(),
        |name, it| {
            sound.extend(it.ok().map(|()| name.clone()));
        },
    );
    assert!(!is_intact || outcome.is_ok() && sound.len() == 1);
    for listed in repository.versions(&Name::root()).unwrap_or_default() {
        let publication = repository.publication(listed.as_name());
        if sound.contains(&listed) {
            let manifest = publication.unwrap().seal().manifest();
            let packet = manifest.packet().wire();
            assert_eq!(*manifest.name(), listed);
            assert!(stored.version.windows(packet.len()).any(|signed| signed == packet));
        }
    }
}

/// Whatever is asked, a producer answers once, and with a packet that the Interest matches.
fn query(fields: &[u8]) {
    let asked = name("/a/32=catalog").with(Component::generic(fields));
    let interest = Interest::builder(asked).build();
    let publication = SEALED.with(|(_, all)| all[0].publication.clone());
    let mut answers = 0;
    Producer::new([publication]).unwrap().answer(&[interest.clone().into()], |frame| {
        answers += 1;
        assert!(!matches!(&frame.packet, Packet::Data(data) if !interest.matches(data)));
    });
    assert_eq!(answers, 1);
}

impl Stored {
    /// The index, leading to a file that holds `version`.
    fn index_for(&self, version: &[u8]) -> Vec<u8> {
        let old = blake3::hash(&self.version);
        let at = self.index.windows(32).position(|id| id[..24] == old.as_bytes()[..24]).unwrap();
        let mut index = self.index.clone();
        index[at..at + 32].copy_from_slice(blake3::hash(version).as_bytes());
        let (body, checksum) = index.split_last_chunk_mut::<32>().unwrap();
        *checksum = blake3::hash(body).into();
        index
    }
}

fn write_version(root: &Path, version: &[u8]) {
    let id = blake3::hash(version).to_string();
    let folder = root.join("versions").join(&id[..2]);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(id), version).unwrap();
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let heard = [0xfd, 0x01, 0x9d, 8, 0, 0, 0, 0, 0, 0, 0, 7];
    let after = [0xfd, 0x01, 0x9f, 11, 0, 0, 0, 0, 0, 0, 0, 1, 8, 1, b'e'];
    let mut seeds = vec![[&[0][..], &heard, &after].concat()];
    STORED.with(|all| {
        for (number, stored) in (0..).zip(all) {
            seeds.push([&[1, number], &stored.index[..]].concat());
            seeds.push([&[2, number], &stored.version[..]].concat());
        }
    });
    seeds
}
