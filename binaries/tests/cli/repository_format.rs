//! A repository's layout: as the manual gives it, and as it was first stored.

use blake3::hazmat::{HasherExt, Mode, merge_subtrees_non_root, merge_subtrees_root};
use ndnseal_packet::{Name, tlv};

use super::*;

/// Reads a repository as a client of a web server would, and counts its requests.
struct Remote<'a> {
    lab: &'a Lab,
    requests: usize,
}

impl Remote<'_> {
    fn get(&mut self, area: &str, id: &[u8], start: usize, len: usize) -> Vec<u8> {
        self.requests += 1;
        let id = hex::encode(id);
        let path = if id.is_empty() { area.into() } else { format!("{area}/{}/{id}", &id[..2]) };
        self.lab.read(&format!("r/{path}")).into_iter().skip(start).take(len).collect()
    }

    /// The hash and the head length of the newest version of `name`.
    fn newest(&mut self, name: &Name) -> (Vec<u8>, usize) {
        let index = self.get("index", &[], 0, usize::MAX);
        assert_eq!(index[..12], *b"NDNSEALI\0\0\0\x02");
        let mut node = index[21 + 32 * usize::from(index[20])..index.len() - 32].to_vec();
        loop {
            let mut reader = tlv::Reader::new(&node[1..]);
            let items = std::iter::from_fn(|| reader.element().ok());
            let before =
                items.take_while(|item| item.typ == 1 && item.value[44..] <= *name.value());
            let item = before.last().unwrap().value;
            if node[0] == 0 {
                return (item[8..40].into(), number(&item[40..44]));
            }
            node = self.get("nodes", &item[8..40], 0, usize::MAX);
        }
    }
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

#[test]
fn a_segment_and_its_proof_take_seven_requests_by_offset() {
    let lab = Lab::new();
    lab.run("ndnseal key new /lab --alg ed25519 --out lab");
    let content = noise(1100 << 10);
    lab.write("f", &content);
    lab.write("old", "text");
    lab.add("old", "/lab/f/v=1");
    lab.add("f", "/lab/f/v=2 --segment-size 1K");
    // Enough long names for an index of two levels.
    let others: Vec<_> = (0..70).map(|number| format!("others/{number}")).collect();
    for other in &others {
        lab.write(other, "");
    }
    let others = others.join(" ");
    lab.run(&format!("ndnseal repo add {others} --repo r --key lab.key --name /lab/{:x<1000}", ""));

    let mut remote = Remote { lab: &lab, requests: 0 };
    let (id, head_len) = remote.newest(&"/lab/f".parse().unwrap());
    let head = remote.get("versions", &id, 0, head_len);
    assert_eq!(head[..12], *b"NDNSEALV\0\0\0\x02");
    // So few chunks take one page of the map.
    let (chunks, seal_start) = (number(&head[24..32]), 40 + number(&head[12..16]));
    let paths_start = seal_start + number(&head[16..24]);
    let map_start = paths_start + 5 * 3 * 32 + content.len().div_ceil(8192) * 6;

    // Segment 600 of 1,100 is in run 2 of 5, and layers 8 to 10 are below the root.
    let leaves = remote.get("versions", &id, head_len + 2 * 256 * 32, 256 * 32);
    let path = remote.get("versions", &id, paths_start + 2 * 3 * 32, 3 * 32);
    let page = remote.get("versions", &id, map_start, chunks * 48);
    let mut skipped: usize = 600 << 10;
    let is_under = |entry: &&[u8]| {
        let len = number(&entry[44..]);
        skipped.checked_sub(len).map(|rest| skipped = rest).is_none()
    };
    let entry = page.chunks(48).find(is_under).unwrap();
    assert_eq!(entry[40..44], entry[44..], "noise is stored as it is");
    let segment = remote.get("packs", &entry[..32], number(&entry[36..40]) + skipped, 1 << 10);
    assert_eq!(remote.requests, 7);

    let mut layer = leaves.as_chunks::<32>().0.to_vec();
    let leaf =
        blake3::Hasher::new().set_input_offset(600 << 10).update(&segment).finalize_non_root();
    assert_eq!(layer[600 - 512], leaf);
    let merge = |left: &_, right: &_| merge_subtrees_non_root(left, right, Mode::Hash);
    while layer.len() > 1 {
        layer = layer.chunks(2).map(|pair| merge(&pair[0], &pair[1])).collect();
    }
    let [right, left, last] = path.as_chunks::<32>().0 else { panic!("the path is cut short") };
    let top = merge(left, &merge(&layer[0], right));
    assert_eq!(merge_subtrees_root(&top, last, Mode::Hash), blake3::hash(&content));
}

#[test]
fn a_repository_of_format_1_verifies_is_served_and_takes_more() {
    let lab = Lab::with_key();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/repository-1/.");
    lab.run_command(lab.command("cp -R").args([fixture, "."]));
    let then = "--trust anchor.cert --at 2026-12-26";
    assert_eq!(lab.json(&format!("ndnseal repo verify --repo r {then}"))["sound"], 4);

    let _server = lab.serve("ndnseal serve r --listen @s");
    let get = |what: &str| lab.run(&format!("ndnseal get /old/{what} {then} --connect @s -o -"));
    assert_eq!(get("file"), [b'x'; 66_000]);
    assert_eq!(get("file/v=1"), b"first\n");
    assert_eq!(get("signed"), b"first\n");
    assert_eq!(get("dir --only inner/b"), b"second\n");
    lab.add("anchor.cert", "/lab/new");
    assert_eq!(lab.json("ndnseal repo prune --keep 1 --repo r")["removed"][0], "/old/file/v=1");
    assert_eq!(lab.json("ndnseal repo verify --repo r")["sound"], 4);
}

#[test]
fn a_repository_of_format_2_verifies_and_is_read_in_each_codec() {
    let lab = Lab::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/repository-2/.");
    lab.run_command(lab.command("cp -R").args([fixture, "."]));
    let then = "--trust anchor.cert --at 2027-01-01";
    assert_eq!(lab.json(&format!("ndnseal repo verify --repo r {then}"))["sound"], 4);

    let _server = lab.serve("ndnseal serve r --listen @s");
    for source in ["@s", "./r"] {
        let get = |what: &str| {
            lab.run(&format!("ndnseal get /old/{what} {then} --connect {source} -o -"))
        };
        assert_eq!(get("file"), [b'x'; 66_000]);
        assert_eq!(get("dir --only same"), [b'x'; 66_000]);
        assert_eq!(get("dir --only inner/b"), b"second\n");
        assert_eq!(get("numbers"), lab.read("numbers"));
        assert_eq!(get("signed"), b"first\n");
    }
}

#[test]
fn a_version_of_format_2_in_groups_verifies_and_is_read() {
    let lab = Lab::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/repository-2-groups/.");
    lab.run_command(lab.command("cp -R").args([fixture, "."]));
    let then = "--trust anchor.cert --at 2027-01-01";
    assert_eq!(lab.json(&format!("ndnseal repo verify --repo r {then}"))["sound"], 1);

    let _server = lab.serve("ndnseal serve r --listen @s");
    for source in ["@s", "./r"] {
        let get = format!("ndnseal get /old/dir {then} --connect {source} -o - --only");
        assert!(lab.run(&format!("{get} large")) == vec![b'x'; 8_390_000]);
        assert_eq!(lab.run(&format!("{get} small")), b"second\n");
    }
}
