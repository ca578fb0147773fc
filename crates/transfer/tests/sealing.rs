//! Signing and verifying, and seals that someone has tampered with.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use ndnseal_packet::{Interest, Name, Packet, tlv};
use ndnseal_security::{
    Algorithm, ContentKey, Plan, PrivateKey, PublicationName, Scheme, Signer, Timestamp, Tree,
    Trust,
};
use ndnseal_transfer::{
    ContentError, Control, EntryKind, Listing, LiveStream, Memory, Producer, Publication,
    PublishOptions, Seal, VerifyOptions, Version,
};

const DAY: Duration = Duration::from_secs(86_400);

fn now() -> Timestamp {
    SystemTime::now().into()
}

fn name() -> Name {
    "/a/v=1".parse().unwrap()
}

fn signer() -> Signer {
    let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
    Signer::self_signed(key, &"/a".parse().unwrap(), now(), DAY).unwrap()
}

fn trust() -> Trust {
    Trust::new([signer().certificate().clone()])
}

fn verifying() -> VerifyOptions {
    let mut options = VerifyOptions::default();
    options.memory = Memory::temporary();
    options
}

/// The content of `publication` as it is served, verified and, with a `key`, decrypted.
fn served(publication: Publication, key: Option<&PrivateKey>) -> Vec<u8> {
    let seal = publication.seal();
    let manifest = trust().verify(&seal.manifest(), &seal.chain(), &[], now()).unwrap();
    let key = key.map(|key| ContentKey::unwrap(&manifest, key).unwrap());
    let interests: Vec<_> = (0..manifest.segmentation().segments())
        .map(|index| Interest::builder(manifest.name().segment(index)).build().into())
        .collect();
    let mut content = Vec::new();
    Producer::new([publication]).unwrap().answer(&interests, |frame| {
        let Packet::Data(data) = frame.packet else { panic!("a segment is refused") };
        let segment = manifest.verifier().verify(data).unwrap();
        match &key {
            Some(key) => key.decrypt(&segment, &mut content).unwrap(),
            None => content.extend_from_slice(segment.content()),
        }
    });
    content
}

/// Fills `root` with files of sizes around the seams of pieces and blocks, and returns their bytes.
fn fill(root: &Path, random: &mut fastrand::Rng) -> Vec<u8> {
    let mut all = Vec::new();
    fs::create_dir(root).unwrap();
    for number in 0..8 {
        let seam: usize = random.choice([0, 1, 32, 64, 96, 128, 256, 288]).unwrap() << 10;
        let mut bytes = vec![0; (seam + random.usize(..3)).saturating_sub(1)];
        blake3::Hasher::new().update(&[random.u8(..)]).finalize_xof().fill(&mut bytes);
        fs::write(root.join(number.to_string()), &bytes).unwrap();
        all.extend(bytes);
    }
    all
}

fn check_layout(content: &[u8], files: &[u8]) {
    assert!(content.starts_with(files));
    let listing = Listing::decode(Bytes::copy_from_slice(&content[files.len()..])).unwrap();
    assert_eq!(listing.entries().len(), 8);
    for entry in listing.entries() {
        let bytes = &files[entry.bytes.start as usize..entry.bytes.end as usize];
        assert_eq!(entry.kind, EntryKind::File(blake3::hash(bytes).into()), "{entry:?}");
    }
}

#[test]
fn one_pass_over_a_directory_gives_each_files_hash_and_the_tree() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..12 {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("d");
        let files = fill(&root, &mut random);
        let mut options = PublishOptions::default();
        if round % 3 == 0 {
            options.sign.scheme = Scheme::Sha256Merkle;
            options.sign.segment_size = Some(5000);
        }
        let publication = Publication::sign(&root, &name(), &signer(), &options).unwrap();
        publication.seal().verify(&root, &trust(), &verifying()).unwrap();
        check_layout(&served(publication, None), &files);
    }
}

#[test]
fn any_version_is_served_under_each_scheme_unless_its_bytes_are_not_the_signed_ones() {
    /// The head of one publication, and the segments of another.
    struct Mixed(Publication, Publication);

    impl Version for Mixed {
        fn head(&self) -> ndnseal_transfer::Head {
            self.0.head()
        }

        fn read(
            &self,
            segments: std::ops::Range<u64>,
        ) -> Result<ndnseal_security::Run, ContentError> {
            self.1.read(segments)
        }
    }

    for (&scheme, len) in Scheme::ALL.iter().flat_map(|it| [0, 300_001].map(|len| (it, len))) {
        let mut options = PublishOptions::default();
        options.sign.scheme = scheme;
        let sign = |content: Vec<u8>| {
            Publication::sign_bytes(content.into(), &name(), &signer(), &options).unwrap()
        };
        let content = Vec::from_iter((0..len).map(|at| (at % 251) as u8));
        let genuine = sign(content.clone());
        let version = Mixed(genuine.clone(), genuine.clone());
        assert!(served(Publication::from_version(version).unwrap(), None) == content);
        let other = Publication::from_version(Mixed(genuine, sign(vec![0; len])));
        assert_eq!(other.is_ok(), len == 0);
    }
}

#[test]
fn a_directory_and_bytes_in_memory_are_encrypted_like_a_file() {
    let reader = PrivateKey::generate(Algorithm::MlKem768).unwrap();
    let identity = "/a/reader".parse().unwrap();
    let mut options = PublishOptions::default();
    options.sign.recipients = signer().certify(&identity, reader.public_key(), now(), DAY).unwrap();
    options.sign.recipients.truncate(1);

    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("d");
    let files = fill(&root, &mut fastrand::Rng::with_seed(2));
    Publication::sign(&root, &name(), &signer(), &options).unwrap();
    let seal = Seal::open(&folder.path().join("d.enc.seal")).unwrap();
    let listing_len = seal.manifest().listing_len().unwrap() as usize;
    let keyless = Publication::open(&folder.path().join("d.enc"), seal).unwrap();
    let plaintext = served(keyless, Some(&reader));
    assert_eq!(plaintext.len(), files.len() + listing_len);
    check_layout(&plaintext, &files);

    let in_memory = Publication::sign_bytes(files.clone().into(), &name(), &signer(), &options);
    assert!(served(in_memory.unwrap(), Some(&reader)) == files);
}

#[test]
fn no_directory_verifies_under_a_seal_whose_listing_and_tree_disagree() {
    let mut listing = Vec::new();
    let entry = [&4u64.to_be_bytes()[..], blake3::hash(b"good").as_bytes(), b"f"].concat();
    tlv::put(&mut listing, 163, &entry);
    let content = [&b"evil"[..], &listing].concat();

    let signer = signer();
    let name = PublicationName::parse(&name()).unwrap();
    let plan = Plan::new(name, content.len() as u64, &signer, &Default::default(), now()).unwrap();
    let mut leaves = Vec::new();
    plan.segmentation().leaves(0, &content, &mut leaves);
    let tree = Tree::new(Scheme::default().tree_hash(), leaves.clone());
    let manifest = plan.with_listing(listing.len() as u64).unwrap().sign(&tree).unwrap();
    let header = manifest.packet().wire();
    let header_len = (header.len() as u32).to_be_bytes();
    let mut seal =
        [&b"NDNSEALF\0\0\0\x01"[..], &header_len, header, leaves.as_flattened(), &content].concat();
    seal.extend(blake3::hash(&seal).as_bytes());
    let seal = Seal::from_bytes(seal.into()).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let verify = |bytes: &str| {
        fs::write(folder.path().join("f"), bytes).unwrap();
        seal.verify(folder.path(), &trust(), &verifying()).unwrap_err()
    };
    assert!(matches!(verify("good"), ContentError::ListingContradictsTree { .. }));
    assert!(matches!(verify("evil"), ContentError::Damaged(..)));
}

#[test]
fn a_stream_is_not_continued_from_a_seal_with_any_signature_forged() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("log");
    let seal_path = folder.path().join("log.seal");
    fs::write(&log, "abc").unwrap();
    let mut options = PublishOptions::default();
    options.checkpoint_bytes = 1;
    let open = || LiveStream::open(&log, &name(), signer(), &options);
    open().unwrap().run(|| Control::End).unwrap();
    let genuine = fs::read(&seal_path).unwrap();
    open().unwrap();

    let mut start = 12;
    for _ in 0..3 {
        let mut seal = genuine.clone();
        let packets_len = u32::from_be_bytes(*seal[start..].first_chunk().unwrap()) as usize;
        let (body, rest) = seal[start..].split_at_mut(12 + packets_len);
        // The checkpoint comes first, and ends in its signature.
        body[12 + tlv::peek_len(&body[12..]).unwrap().unwrap() - 1] ^= 1;
        rest[..32].copy_from_slice(blake3::hash(body).as_bytes());
        start += body.len() + 32;

        fs::write(&seal_path, seal).unwrap();
        assert_eq!(open().unwrap_err().fault(), ndnseal_security::Fault::Verification);
    }
    assert_eq!(start, genuine.len());
}

#[test]
fn cancelled_signing_leaves_no_seal() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    fs::write(&path, "content").unwrap();
    let options = PublishOptions::default();
    options.progress.cancel();
    let outcome = Publication::sign(&path, &name(), &signer(), &options);
    assert!(matches!(outcome, Err(ContentError::Cancelled(_))));
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
