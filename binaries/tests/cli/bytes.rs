//! What a download has already, or can make itself, does not cross the wire.

use std::io::Write;
use std::os::unix::net::UnixListener;
use std::time::SystemTime;

use ndnseal_packet::{Packet, tlv};
use ndnseal_security::{Certificate, Plan, PrivateKey, PublicationName, Signer, Tree, TreeHash};

use super::*;

const PUT: &str = "ndnseal put tree --listen @s";
/// The size of a file, which is no whole number of segments.
const LEN: usize = 400_001;

fn get(rest: &str) -> String {
    format!("ndnseal get /lab/x {FROM} {rest}")
}

/// All that a command which succeeds has received, in bytes.
fn received(lab: &Lab, line: &str) -> usize {
    let bytes = lab.json(line)["total_bytes_received"].as_u64().unwrap();
    println!("{line}: {bytes} bytes");
    bytes as usize
}

/// Makes the key `ann.key`, and serves `source` encrypted to it.
fn serve_encrypted(lab: &Lab, source: &str, version: u64) -> Process {
    if !lab.path("ann.key").exists() {
        lab.run("ndnseal key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key");
    }
    let name = format!("--name /lab/x/v={version} --key lab.key");
    lab.serve(&format!("ndnseal put {source} {name} --to ann.cert --listen @s")).0
}

/// A folder of four identical files, with a small one among them.
fn duplicates() -> Lab {
    let lab = Lab::with_key();
    for path in ["a", "b/1", "b/3", "c"] {
        lab.write(&format!("tree/{path}"), noise(LEN));
    }
    lab.write("tree/b/2", "other");
    lab.run("chmod +x tree/c");
    lab
}

#[test]
fn identical_files_are_fetched_once_by_get_and_by_mirror() {
    let lab = duplicates();
    lab.add("tree", "/lab/x/v=1");
    let _server = lab.serve("ndnseal serve r --listen @s");
    assert!(received(&lab, &get("-o all --save-seal")) < LEN * 5 / 4);
    lab.run("diff -r tree all");
    lab.run("ndnseal verify all --trust lab.cert");
    assert_eq!(lab.run("find all -type f -links +1"), b"");

    // The first of the identical files is not among those chosen.
    assert!(received(&lab, &get("-o part --only b")) < LEN * 5 / 4);
    lab.run("diff -r tree/b part/b");
    assert!(lab.run(&get("--only c -o -")) == noise(LEN));

    let mirrored = lab.json(&format!("ndnseal mirror /lab --repo m {FROM}"));
    assert!(mirrored["bytes_received"].as_u64().unwrap() < LEN as u64 * 5 / 4);
    lab.run("ndnseal repo verify --repo m --trust lab.cert");
}

#[test]
fn identical_files_are_copied_from_what_an_interrupted_run_left() {
    let lab = duplicates();
    lab.run("ndnseal sign tree --name /lab/x --key lab.key");
    lab.interrupt(PUT, "tree/a", LEN * 3 / 4, &get("-o out"));
    lab.write("out.ndnseal-part/c", vec![7; LEN]);
    let _put = lab.serve(PUT);
    assert!(received(&lab, &get("-o out")) < LEN * 3 / 4);
    lab.run("diff -r tree out");
}

#[test]
fn a_listing_that_calls_different_files_identical_is_refused() {
    let lab = Lab::with_key();
    let (mut content, mut listing) = (noise(100_000), Vec::new());
    let hash = blake3::hash(&content[..50_000]);
    for path in [b"a", b"b"] {
        tlv::put(
            &mut listing,
            163,
            &[&50_000u64.to_be_bytes()[..], hash.as_bytes(), path].concat(),
        );
    }
    content.extend(&listing);
    // The segments that the two files share agree with the listing, and only one within `b` does not.
    content.copy_within(..50_000, 50_000);
    content[75_000] ^= 1;

    let key = PrivateKey::from_pem(&lab.read("lab.key"), None).unwrap();
    let signer = Signer::new(key, Certificate::read_chain(&lab.read("lab.cert")).unwrap()).unwrap();
    let name = PublicationName::new("/lab/x".parse().unwrap(), 1).unwrap();
    let now = SystemTime::now().into();
    let plan = Plan::new(name, content.len() as u64, &signer, &Default::default(), now).unwrap();
    let plan = plan.with_listing(listing.len() as u64).unwrap();
    let mut leaves = Vec::new();
    plan.segmentation().leaves(0, &content, &mut leaves);
    let tree = Tree::new(TreeHash::Blake3, leaves);
    let manifest = plan.sign(&tree).unwrap();
    let mut packets = vec![manifest.packet().clone()];
    for (index, segment) in (0..).zip(content.chunks(manifest.segmentation().segment_size())) {
        let mut proof = Vec::new();
        manifest.put_proof(&tree, index, &mut proof);
        packets.push(manifest.segment(index, segment, &proof));
    }

    let listener = UnixListener::bind(lab.path("s")).unwrap();
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        while let Ok(Packet::Interest(interest)) = lab::read_frame(&mut stream).map(|it| it.packet)
        {
            if let Some(data) = packets.iter().find(|data| interest.matches(data)) {
                let _ = stream.write_all(data.wire());
            }
        }
    });
    lab.refuses(&format!("ndnseal get /lab/x/v=1 {FROM} -o out"), 3, "\"b\" do not have the hash");
}

#[test]
fn an_encrypted_directory_does_not_show_which_files_are_identical() {
    let lab = duplicates();
    let _put = serve_encrypted(&lab, "tree", 1);
    assert!(received(&lab, &get("-o out --decrypt ann.key")) > 4 * LEN);
    lab.run("diff -r tree out");
}

/// The least size of the listing of [`many_files`].
const LISTING_LEN: usize = 1000 * 280;

/// It compresses to no less than half.
fn long_path(number: usize) -> String {
    let mut bytes = [0; 118];
    blake3::Hasher::new().update(&number.to_be_bytes()).finalize_xof().fill(&mut bytes);
    format!("tree/many/{number:04}{}", hex::encode(bytes))
}

fn many_files() -> Lab {
    let lab = Lab::with_key();
    (0..1000).for_each(|number| lab.write(&long_path(number), number.to_string()));
    lab
}

#[test]
fn an_update_fetches_only_the_changed_part_of_the_listing() {
    let lab = many_files();
    lab.add("tree", "/lab/x/v=1");
    let server = lab.serve("ndnseal serve r --listen @s");
    // The first has a record in the state folder only.
    assert!(received(&lab, &get("-o all")) > LISTING_LEN / 2);
    lab.run(&get("-o part --update --only many"));
    drop(server);

    lab.write("tree/added", "new");
    lab.write(&long_path(500), "changed");
    lab.add("tree", "/lab/x/v=2");
    let _server = lab.serve("ndnseal serve r --listen @s");
    assert!(received(&lab, &get("-o all --update")) < LISTING_LEN / 4);
    lab.run("diff -r tree all");
    assert_eq!(lab.json(&get("-o all --update"))["bytes_received"], 0);

    lab.run("rm -r .local/state");
    assert!(received(&lab, &get("-o part --update --only many")) < LISTING_LEN / 4);
    lab.run("diff -r -x added tree part");
}

#[test]
fn the_old_listing_still_serves_after_an_interrupted_update() {
    let lab = many_files();
    lab.run("ndnseal sign tree --name /lab/x/v=1 --key lab.key");
    let put = lab.serve(PUT);
    lab.run(&get("-o out --update"));
    drop(put);

    lab.write("tree/added", noise(LEN));
    lab.run("ndnseal sign tree --name /lab/x/v=2 --key lab.key");
    lab.interrupt(PUT, "tree/added", LEN * 3 / 4, &get("-o out --update"));
    let _put = lab.serve(PUT);
    assert!(received(&lab, &get("-o out --update")) < LEN + LISTING_LEN / 4);
    lab.run("diff -r tree out");
}

#[test]
fn an_encrypted_listing_does_not_show_where_it_changed() {
    let lab = many_files();
    for version in [1, 2] {
        lab.write("tree/notes", version.to_string());
        let _put = serve_encrypted(&lab, "tree", version);
        assert!(received(&lab, &get("-o out --update --decrypt ann.key")) > LISTING_LEN);
        lab.run("diff -r tree out");
    }
}

const IMAGE_LEN: usize = 24_000_000;

/// Zeros, but for some bytes at the start and in the middle.
fn image() -> Vec<u8> {
    let mut image = vec![0; IMAGE_LEN];
    image[..20_000].copy_from_slice(&noise(20_000));
    image[IMAGE_LEN / 2..][..50_000].copy_from_slice(&noise(50_000));
    image
}

fn assert_sparse(lab: &Lab, name: &str, content: &[u8]) {
    assert!(lab.read(name) == content, "{name}");
    let on_disk = std::os::unix::fs::MetadataExt::blocks(&lab.path(name).metadata().unwrap()) * 512;
    assert!(on_disk < IMAGE_LEN as u64 / 20, "{name} takes {on_disk} bytes");
}

#[test]
fn zeros_are_not_fetched_and_stay_holes() {
    let (lab, image) = (Lab::with_key(), image());
    lab.write("tree/a", &image[..60_000]);
    lab.write("tree/image", &image);
    lab.write("tree/same", &image);
    lab.add("tree", "/lab/x/v=1");
    let _server = lab.serve("ndnseal serve r --listen @s");
    // The window bounds what is on its way when the first zeros arrive.
    assert!(received(&lab, &get("-o all --window 32")) < IMAGE_LEN / 20);
    lab.run("diff -r tree all");
    assert_sparse(&lab, "all/image", &image);
    assert_sparse(&lab, "all/same", &image);

    assert!(received(&lab, &get("-o part --only same --window 32")) < IMAGE_LEN / 20);
    assert_sparse(&lab, "part/same", &image);
    lab.run(&get("-o reused --reuse all"));
    assert_sparse(&lab, "reused/image", &image);

    let piped = get("--only image -o - --window 32 --json");
    let report: Value = serde_json::from_str(&lab.fails(&mut lab.command(&piped), 0)).unwrap();
    assert!(lab.read("stdout") == image);
    assert!(report["total_bytes_received"].as_u64().unwrap() < IMAGE_LEN as u64 / 20, "{report}");

    lab.run(&format!("ndnseal mirror /lab --repo m {FROM}"));
    lab.run("ndnseal repo verify --repo m --trust lab.cert");
}

#[test]
fn zeros_replace_what_an_interrupted_run_left_in_their_place() {
    let (lab, image) = (Lab::with_key(), image());
    lab.write("image", &image);
    lab.run("ndnseal sign image --name /lab/x --key lab.key");
    let put = "ndnseal put image --listen @s";
    lab.interrupt(put, "image", IMAGE_LEN / 2 + 40_000, &get("-o out"));
    let part = File::options().write(true).open(lab.path("out.ndnseal-part")).unwrap();
    for at in [IMAGE_LEN / 4, IMAGE_LEN * 3 / 4] {
        std::os::unix::fs::FileExt::write_all_at(&part, &noise(30_000), at as u64).unwrap();
    }
    let _put = lab.serve(put);
    assert!(received(&lab, &get("-o out --window 32")) < IMAGE_LEN / 20);
    assert_sparse(&lab, "out", &image);
}

#[test]
fn an_encrypted_file_does_not_show_where_its_zeros_are_and_still_gets_holes() {
    let (lab, image) = (Lab::with_key(), &image()[..IMAGE_LEN / 8]);
    lab.write("image", image);
    let _put = serve_encrypted(&lab, "image", 1);
    assert!(received(&lab, &get("-o out --decrypt ann.key")) > image.len());
    assert_sparse(&lab, "out", image);
}
