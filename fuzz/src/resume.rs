//! What an interrupted download leaves, altered at will, and then resumed.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_net::{Node, NodeConfig};
use ndnseal_packet::Packet;
use ndnseal_transfer::{Client, ConsumerOptions, DownloadOptions, Producer, Report, Seal};

use crate::fixture::{now, trust, verifying};
use crate::script::{Script, random_scripts};
use crate::seal::{SEALED, Sealed};

/// Kept back from the download that is to be interrupted. It holds none of a directory's listing.
const WITHHELD: u64 = 2;

/// The files that an interrupted download left, by their paths within the output's folder.
type Leftovers = Vec<(PathBuf, Vec<u8>)>;

thread_local! {
    static LEFTOVERS: Vec<Leftovers> =
        SEALED.with(|(_, all)| all[..4].iter().map(interrupt).collect());
}

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    let choice = script.below(4);
    SEALED.with(|(_, all)| LEFTOVERS.with(|left| resume(&all[choice], &left[choice], script)));
}

/// The output is the signed content and its seal is fit to serve, whatever was left.
fn resume(sealed: &Sealed, leftovers: &Leftovers, mut script: Script) {
    let folder = tempfile::tempdir().unwrap();
    let (output, bystander) = (folder.path().join("out"), folder.path().join("bystander"));
    fs::write(&bystander, "kept").unwrap();
    let mut is_intact = true;
    for (path, original) in leftovers {
        let (is_journal, path) = (path.ends_with("out.ndnseal-resume"), folder.path().join(path));
        let (bytes, fate) = (script.alter(original), script.below(32));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match fate {
            29 if !is_journal => std::os::unix::fs::symlink(&bystander, path).unwrap(),
            30 if !is_journal => fs::create_dir_all(path.join("stray")).unwrap(),
            31 => {}
            _ => fs::write(path, &bytes).unwrap(),
        }
        is_intact &= bytes == *original && fate < 29;
    }
    let report = download(sealed, &output, None).unwrap();
    assert!(!is_intact || report.segments_resumed >= 3, "{report:?}");
    assert_eq!(files(&output), files(&sealed.path));
    assert_eq!(fs::read(bystander).unwrap(), b"kept");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    let seal = Seal::open(&Seal::path_for(&output).unwrap()).unwrap();
    seal.verify(&output, &trust(), &verifying()).unwrap();
}

fn interrupt(sealed: &Sealed) -> Leftovers {
    let folder = tempfile::tempdir().unwrap();
    assert!(download(sealed, &folder.path().join("out"), Some(WITHHELD)).is_none());
    files(folder.path())
}

/// Downloads through a forwarder in this process, and stops once all but `withheld` is on disk.
fn download(sealed: &Sealed, output: &Path, withheld: Option<u64>) -> Option<Report> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async {
        let (node, signed) =
            (Node::spawn(NodeConfig::default()), sealed.publication.seal().manifest());
        let (mut face, mut frames) = (node.face(), Vec::new());
        let mut producer = Producer::new([sealed.publication.clone()]).unwrap();
        face.register(signed.name().prefix()).await.unwrap();
        let serve = async {
            loop {
                face.event(&mut frames).await;
                frames.retain(|frame| match (&frame.packet, withheld) {
                    (Packet::Interest(it), Some(index)) => {
                        *it.name() != signed.name().segment(index)
                    }
                    _ => true,
                });
                producer.answer(&std::mem::take(&mut frames), |frame| face.send(frame));
                face.flush().await;
            }
        };
        let mut options = DownloadOptions::default();
        options.save_seal = true;
        let interruption = async {
            let size = signed.segmentation().segment_size() as u64;
            while options.progress.done() == 0
                || options.progress.total() - options.progress.done() > size
            {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        let manifest = trust().verify(&signed, &[], &[], now()).unwrap();
        let mut consumer = ConsumerOptions::default();
        consumer.memory = ndnseal_transfer::Memory::temporary();
        let client = Client::new([node.face()], trust(), consumer).unwrap();
        tokio::select! {
            report = client.download(&manifest, output, &options) => Some(report.unwrap().report),
            () = interruption, if withheld.is_some() => None,
            () = serve => None,
        }
    })
}

/// The regular files at or under `root`, in order.
fn files(root: &Path) -> Leftovers {
    let (mut found, mut paths) = (Vec::new(), vec![root.to_owned()]);
    while let Some(path) = paths.pop() {
        let kind = path.symlink_metadata().unwrap();
        if kind.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if kind.is_file() {
            found.push((path.strip_prefix(root).unwrap().into(), fs::read(path).unwrap()));
        }
    }
    found.sort();
    found
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    (0..4).map(|choice| vec![choice]).chain(random_scripts(16, 48)).collect()
}
