//! Keys and publications in memory. Ed25519 makes them quick, and the same in every run.

use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::Duration;

use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Data, Interest, Name, types};
use ndnseal_security::{
    Algorithm, Manifest, Plan, PrivateKey, Proof, PublicationName, Scheme, SignOptions, Signer,
    Timestamp, Tree, Trust, VerifiedManifest,
};
use ndnseal_transfer::{Memory, VerifyOptions};

use crate::script::Script;

/// Long enough for the code that reads the real clock.
pub(crate) const VALID_FOR: Duration = Duration::from_secs(500 * 365 * 86400);

/// The anchor, `/a`.
pub(crate) static ANCHOR: LazyLock<Signer> = LazyLock::new(|| self_signed(1));

/// `/a/b`, certified by the anchor.
pub(crate) static PUBLISHER: LazyLock<Signer> = LazyLock::new(|| certified(&ANCHOR, 2));

/// `/a/b`, certified by another key that calls itself `/a`.
pub(crate) static IMPOSTOR: LazyLock<Signer> = LazyLock::new(|| certified(&self_signed(3), 4));

pub(crate) fn now() -> Timestamp {
    Timestamp::from_unix(1_600_000_000)
}

pub(crate) fn trust() -> Trust {
    Trust::new([ANCHOR.certificate().clone()])
}

/// Remembers nothing between inputs, and takes a stream as far as it goes.
pub(crate) fn verifying() -> VerifyOptions {
    let mut options = VerifyOptions::default();
    options.memory = Memory::temporary();
    options.allow_unfinished = true;
    options
}

pub(crate) fn name(uri: &str) -> Name {
    uri.parse().unwrap()
}

pub(crate) fn key(algorithm: Algorithm, seed: u8) -> PrivateKey {
    PrivateKey::from_seed(algorithm, &vec![seed; algorithm.seed_len()]).unwrap()
}

fn self_signed(seed: u8) -> Signer {
    Signer::self_signed(key(Algorithm::Ed25519, seed), &name("/a"), now(), VALID_FOR).unwrap()
}

fn certified(issuer: &Signer, seed: u8) -> Signer {
    let key = key(Algorithm::Ed25519, seed);
    let chain = issuer.certify(&name("/a/b"), key.public_key(), now(), VALID_FOR).unwrap();
    Signer::new(key, chain).unwrap()
}

/// A fill in which no two nearby segments are alike.
pub(crate) fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i % 251) as u8).collect()
}

pub(crate) fn options(scheme: Scheme, segment_size: usize, proof: Proof) -> SignOptions {
    let mut options = SignOptions::default();
    (options.scheme, options.segment_size, options.proof) = (scheme, Some(segment_size), proof);
    options
}

/// Every packet that the producer of one publication serves.
pub(crate) struct Published {
    pub(crate) manifest: Manifest,
    pub(crate) pages: Vec<Data>,
    pub(crate) segments: Vec<Data>,
    signer: Signer,
}

impl Published {
    pub(crate) fn new(uri: &str, content: &[u8], signer: &Signer, options: &SignOptions) -> Self {
        let name = PublicationName::parse(&name(uri)).unwrap();
        let plan = Plan::new(name, content.len() as u64, signer, options, now()).unwrap();
        let (segmentation, mut leaves) = (*plan.segmentation(), Vec::new());
        segmentation.leaves(0, content, &mut leaves);
        let tree = Tree::new(options.scheme.tree_hash(), leaves);
        let manifest = plan.sign(&tree).unwrap();
        let segment = |index| {
            let bytes = segmentation.bytes_of(index..index + 1);
            let (content, mut value) =
                (&content[bytes.start as usize..bytes.end as usize], Vec::new());
            match options.scheme {
                Scheme::PerSegment => {
                    value = manifest.sign_segment(signer, index, content).unwrap()
                }
                _ => manifest.put_proof(&tree, index, &mut value),
            }
            manifest.segment(index, content, &value)
        };
        Self {
            pages: (0..manifest.page_count()).flat_map(|page| manifest.page(&tree, page)).collect(),
            segments: (0..segmentation.segments()).map(segment).collect(),
            signer: signer.clone(),
            manifest,
        }
    }

    pub(crate) fn verified(&self) -> VerifiedManifest {
        trust().verify(&self.manifest, self.signer.chain(), &self.pages, now()).unwrap()
    }

    pub(crate) fn packets(&self) -> impl Iterator<Item = &Data> {
        let chain = self.signer.chain().iter().map(|certificate| certificate.packet());
        [self.manifest.packet()].into_iter().chain(chain).chain(&self.pages).chain(&self.segments)
    }

    /// What the producer says to `interest`.
    pub(crate) fn answer(&self, interest: &Interest) -> Option<Data> {
        let Ok(answer) = ndnseal_security::answer(interest, |name| {
            let publication = self.manifest.name();
            let packet = if *name == PublicationName::discovery(publication.prefix()) {
                let mut hint = Vec::new();
                tlv::put(&mut hint, types::NAME, publication.as_name().value());
                Some(Data::builder(name.with_version(1).with_segment(0)).content(&hint).digest())
            } else {
                self.packets().find(|packet| packet.name().starts_with(name)).cloned()
            };
            Ok::<_, Infallible>(packet)
        });
        answer
    }
}

/// `packet` with edits at any depth, and its lengths put right so that it is likely to decode.
pub(crate) fn tamper(script: &mut Script, packet: &Data) -> Option<Data> {
    Data::decode(tamper_within(script, packet.wire(), 0).into()).ok()
}

fn tamper_within(script: &mut Script, bytes: &[u8], depth: usize) -> Vec<u8> {
    let mut reader = Reader::new(bytes);
    let elements: Vec<_> = std::iter::from_fn(|| reader.element().ok()).take(16).collect();
    if elements.is_empty() || depth == 6 || depth > 0 && script.below(4) == 0 {
        return script.alter(bytes);
    }
    let (chosen, mut out) = (script.below(elements.len()), Vec::new());
    let start: usize = elements[..chosen].iter().map(|element| element.wire.len()).sum();
    let element = elements[chosen];
    out.extend_from_slice(&bytes[..start]);
    tlv::put(&mut out, element.typ, &tamper_within(script, element.value, depth + 1));
    out.extend_from_slice(&bytes[start + element.wire.len()..]);
    out
}
