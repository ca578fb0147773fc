//! Keys and publications held in memory.

use std::time::Duration;

use ndnseal_packet::{Data, Name};
use ndnseal_security::*;

pub(crate) const YEAR: Duration = Duration::from_secs(365 * 86400);

pub(crate) fn now() -> Timestamp {
    Timestamp::from_unix(1_800_000_000)
}

pub(crate) fn name(uri: &str) -> Name {
    uri.parse().unwrap()
}

pub(crate) fn key(algorithm: Algorithm, seed: u8) -> PrivateKey {
    PrivateKey::from_seed(algorithm, &vec![seed; algorithm.seed_len()]).unwrap()
}

pub(crate) fn anchor(identity: &str, algorithm: Algorithm, seed: u8) -> Signer {
    Signer::self_signed(key(algorithm, seed), &name(identity), now(), YEAR).unwrap()
}

pub(crate) fn issued(issuer: &Signer, identity: &str, algorithm: Algorithm, seed: u8) -> Signer {
    let key = key(algorithm, seed);
    let chain = issuer.certify(&name(identity), key.public_key(), now(), YEAR).unwrap();
    Signer::new(key, chain).unwrap()
}

pub(crate) fn trusting(signer: &Signer) -> Trust {
    Trust::new([signer.certificate().clone()])
}

/// A fill in which no two segments are alike.
pub(crate) fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i % 251) as u8).collect()
}

pub(crate) fn options(scheme: Scheme, segment_size: usize, proof: Proof) -> SignOptions {
    let mut options = SignOptions::default();
    (options.scheme, options.segment_size, options.proof) = (scheme, Some(segment_size), proof);
    options
}

pub(crate) struct Published {
    pub(crate) manifest: Manifest,
    pub(crate) tree: Tree,
    content: Vec<u8>,
    signer: Signer,
}

impl Published {
    pub(crate) fn new(uri: &str, content: &[u8], signer: &Signer, options: &SignOptions) -> Self {
        let name = PublicationName::parse(&name(uri)).unwrap();
        let plan = Plan::new(name, content.len() as u64, signer, options, now()).unwrap();
        let mut content = content.to_vec();
        if let Some(key) = plan.content_key() {
            let size = plan.segmentation().segment_size();
            let tagged = content
                .chunks(size - ContentKey::TAG_LEN)
                .map(|plain| [plain, &[0; ContentKey::TAG_LEN]].concat());
            content = tagged.flatten().collect();
            (0..)
                .zip(content.chunks_mut(size))
                .for_each(|(index, segment)| key.encrypt(index, segment));
        }
        let mut leaves = Vec::new();
        plan.segmentation().leaves(0, &content, &mut leaves);
        let tree = Tree::new(options.scheme.tree_hash(), leaves);
        Self { manifest: plan.sign(&tree).unwrap(), tree, content, signer: signer.clone() }
    }

    pub(crate) fn segment(&self, index: u64) -> Data {
        let bytes = self.manifest.segmentation().bytes_of(index..index + 1);
        let content = &self.content[bytes.start as usize..bytes.end as usize];
        let mut value = Vec::new();
        match self.manifest.segmentation().scheme() {
            Scheme::PerSegment => {
                value = self.manifest.sign_segment(&self.signer, index, content).unwrap()
            }
            _ => self.manifest.put_proof(&self.tree, index, &mut value),
        }
        self.manifest.segment(index, content, &value)
    }

    pub(crate) fn segments(&self) -> Vec<Data> {
        (0..self.manifest.segmentation().segments()).map(|index| self.segment(index)).collect()
    }

    pub(crate) fn pages(&self) -> Vec<Data> {
        (0..self.manifest.page_count())
            .map(|index| self.manifest.page(&self.tree, index).unwrap())
            .collect()
    }

    pub(crate) fn verify(&self, trust: &Trust) -> Result<VerifiedManifest, Error> {
        trust.verify(&self.manifest, self.signer.chain(), &self.pages(), now())
    }

    pub(crate) fn verified(&self) -> VerifiedManifest {
        self.verify(&trusting(&self.signer)).unwrap()
    }
}

/// Each packet that differs from `packet` in one bit and still decodes.
pub(crate) fn bit_flips(packet: &Data) -> impl Iterator<Item = Data> {
    (0..packet.wire().len() * 8).filter_map(|bit| {
        let mut wire = packet.wire().to_vec();
        wire[bit / 8] ^= 1 << (bit % 8);
        Data::decode(wire.into()).ok()
    })
}
