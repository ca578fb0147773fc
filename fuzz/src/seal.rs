//! Seals of files, directories and streams, and directory listings.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use ndnseal_packet::{Bytes, Frame, Interest, Packet};
use ndnseal_security::{Proof, Scheme, VerifiedManifest};
use ndnseal_transfer::{
    Control, EntryKind, Listing, LiveStream, Producer, Publication, PublishOptions, Seal,
};
use tempfile::TempDir;

use crate::fixture::{ANCHOR, name, options, pattern, trust, verifying};
use crate::script::Script;

const CHECKSUM_LEN: usize = 32;

/// Content on disk, with its seal.
pub(crate) struct Sealed {
    pub(crate) path: PathBuf,
    pub(crate) publication: Publication,
    seal: Vec<u8>,
}

thread_local! {
    /// A file under each scheme, a directory, and a stream of three checkpoints.
    pub(crate) static SEALED: (TempDir, Vec<Sealed>) = {
        let folder = tempfile::tempdir().unwrap();
        let sealed = sign_all(folder.path());
        (folder, sealed)
    };
}

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    match script.below(3) {
        0 => listing(script.rest()),
        mode => SEALED.with(|(_, all)| {
            let (sealed, mut bytes) = (script.pick(all), script.rest().to_vec());
            if mode == 1 {
                repair_checksums(&mut bytes);
            }
            seal(all, sealed, bytes);
        }),
    }
}

/// Follows each link as a file system would, and never leaves the folder.
fn listing(wire: &[u8]) {
    let Ok(listing) = Listing::decode(Bytes::copy_from_slice(wire)) else { return };
    let kind = |path: &Path| {
        let mut named = listing.entries().iter().filter(|entry| entry.path == path);
        named.next().inspect(|_| assert!(named.next().is_none())).map(|entry| &entry.kind)
    };
    let mut end = 0;
    for entry in listing.entries() {
        assert_eq!(std::mem::replace(&mut end, entry.bytes.end), entry.bytes.start);
        assert!(!entry.path.as_os_str().as_bytes().contains(&0));
        let parent = entry.path.parent().unwrap();
        assert!(parent == Path::new("") || kind(parent) == Some(&EntryKind::Folder));

        let (mut at, mut steps) = (PathBuf::new(), Vec::from_iter(entry.path.components().rev()));
        // Linux gives up after 40 links.
        let mut links = 0..40;
        while let Some(step) = steps.pop() {
            match step {
                Component::Normal(name) => at.push(name),
                Component::CurDir => continue,
                Component::ParentDir if at.pop() => continue,
                _ => panic!("{:?} leads out of the folder", entry.path),
            }
            if let Some(EntryKind::Link(target)) = kind(&at) {
                at.pop();
                steps.extend(target.components().rev());
                if links.next().is_none() {
                    break;
                }
            }
        }
    }
}

/// A seal that passes covers this very content, and then serves only genuine segments.
fn seal(all: &[Sealed], sealed: &Sealed, bytes: Vec<u8>) {
    let is_intact = bytes == sealed.seal;
    if bytes.starts_with(b"NDNSEALS") {
        continue_stream(all, &bytes);
    }
    let Ok(seal) = Seal::from_bytes(bytes.into()) else { return assert!(!is_intact) };
    let verdict = seal.verify(&sealed.path, &trust(), &verifying());
    assert!(verdict.is_ok() || !is_intact);
    if let Ok(manifest) = &verdict {
        let same_content = all.iter().filter(|other| other.path == sealed.path);
        let mut signed = same_content.map(|other| other.publication.seal().manifest());
        assert!(signed.any(|signed| signed.packet() == manifest.packet()));
    }
    if let Ok(publication) = Publication::open(&sealed.path, seal) {
        serve(publication, verdict.ok());
    }
}

/// A signer continues only from a checkpoint that it signed itself.
fn continue_stream(all: &[Sealed], bytes: &[u8]) {
    let Ok(found) = Seal::from_bytes(Bytes::copy_from_slice(bytes)) else { return };
    let log = all.last().unwrap();
    let path = log.path.with_extension("found");
    fs::write(&path, bytes).unwrap();
    let mut publish = PublishOptions::default();
    publish.seal = Some(path);
    let opened = LiveStream::open(&log.path, &name("/a/file"), ANCHOR.clone(), &publish);
    assert!(opened.is_ok() || bytes != log.seal);
    if opened.is_ok() {
        let latest = found.manifest();
        let packet = latest.packet().wire();
        assert!(log.seal.windows(packet.len()).any(|signed| signed == packet));
    }
}

fn serve(publication: Publication, verified: Option<VerifiedManifest>) {
    let manifest = publication.seal().manifest();
    let (name, mut producer) = (manifest.name(), Producer::new([publication]).unwrap());
    let first = name.at_checkpoint(0);
    let segments = (0..manifest.segmentation().segments()).map(|index| name.segment(index));
    for wanted in segments.chain([first.segment(0), first.manifest()]) {
        let verifier = verified.as_ref().filter(|_| name.segment_index(&wanted).is_some());
        producer.answer(&[Interest::builder(wanted).build().into()], |Frame { packet, .. }| {
            if let Some(manifest) = verifier {
                let Packet::Data(data) = packet else { panic!("a segment is not served") };
                manifest.verifier().verify(data).unwrap();
            }
        });
    }
}

/// Checksums are against accidents, so anyone can put them right.
fn repair_checksums(seal: &mut [u8]) {
    let close = |bytes: &mut [u8]| {
        if let Some((body, checksum)) = bytes.split_last_chunk_mut::<CHECKSUM_LEN>() {
            *checksum = blake3::hash(body).into();
        }
    };
    if !seal.starts_with(b"NDNSEALS") {
        return close(seal);
    }
    let mut rest = seal.get_mut(12..).unwrap_or_default();
    while let Some(head) = rest.first_chunk_mut::<12>() {
        let (sizes, check) = head.split_at_mut(8);
        check.copy_from_slice(&blake3::hash(sizes).as_bytes()[..4]);
        let body: usize =
            sizes.as_chunks().0.iter().map(|&it| u32::from_be_bytes(it) as usize).sum();
        let Some((record, after)) = rest.split_at_mut_checked(12 + body + CHECKSUM_LEN) else {
            return;
        };
        close(record);
        rest = after;
    }
}

fn sign_all(folder: &Path) -> Vec<Sealed> {
    let [file, directory, log] = ["file", "directory", "log"].map(|name| folder.join(name));
    fs::create_dir_all(directory.join("b")).unwrap();
    fs::write(&file, pattern(4500)).unwrap();
    fs::write(directory.join("a"), pattern(1500)).unwrap();
    fs::write(directory.join("b/c"), pattern(2700)).unwrap();
    std::os::unix::fs::symlink("../a", directory.join("b/d")).unwrap();
    fs::write(&log, pattern(5000)).unwrap();

    let mut publish = PublishOptions::default();
    publish.version = Some(1);
    publish.checkpoint_bytes = 2000;
    let (name, seal_path) = (name("/a/file"), |index: usize| folder.join(format!("{index}.seal")));
    let files = Scheme::ALL.iter().map(|&scheme| (&file, scheme));
    let all = files.chain([&directory, &log].map(|path| (path, Scheme::Blake3Merkle)));
    let sign = |(index, (path, scheme)): (usize, (&PathBuf, Scheme))| {
        publish.seal = Some(seal_path(index));
        publish.sign = options(scheme, 1024, if *path == log { Proof::Cap } else { Proof::Full });
        let publication = if *path == log {
            let stream = LiveStream::open(path, &name, ANCHOR.clone(), &publish).unwrap();
            let publication = stream.publication().unwrap();
            stream.run(|| Control::End).unwrap();
            publication
        } else {
            Publication::sign(path, &name, &ANCHOR, &publish).unwrap()
        };
        Sealed { path: path.clone(), publication, seal: fs::read(seal_path(index)).unwrap() }
    };
    all.enumerate().map(sign).collect()
}

fn sample_listing() -> Vec<u8> {
    let file = |path: &[u8]| [&7u64.to_be_bytes()[..], &[1; 32], path].concat();
    let entries = [
        (169, b"*.o".into()),
        (161, b"a".into()),
        (161, b"a/b".into()),
        (167, b"a/b/c\0../..".into()),
        (163, file(b"a/d")),
        (167, b"e\0./a/b/c/f".into()),
        (165, file(b"f")),
    ];
    entries
        .iter()
        .flat_map(|(typ, value)| [&[*typ, value.len() as u8][..], value].concat())
        .collect()
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    assert!(Listing::decode(sample_listing().into()).is_ok());
    SEALED.with(|(_, all)| {
        let seals = (0..).zip(all).map(|(index, sealed)| [&[1, index], &sealed.seal[..]].concat());
        seals.chain([[vec![0], sample_listing()].concat()]).collect()
    })
}
