//! Checking segments against a verified manifest.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use bytes::Bytes;
use ndnseal_packet::{Data, Name};

use crate::merkle::{Climb, Hash, ParentMemo};
use crate::{EncodedChunk, Error, Manifest, Run, Scheme, VerifiedManifest};

/// At most 400 kB for each level of a proof, whatever the size of the file.
const MEMO_SLOTS_PER_LEVEL: usize = 4096;

/// Checks the segments of one publication, in any order, against its manifest alone.
///
/// ```
#[doc = example_manifest!()]
/// let mut verifier = trust.verify(&manifest, &[], &[], now)?.verifier();
/// assert_eq!(verifier.verify(manifest.segment(0, b"hello", &[]))?.content(), b"hello");
/// assert!(verifier.verify(manifest.segment(0, b"jello", &[])).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Verifier {
    manifest: VerifiedManifest,
    memo: ParentMemo,
    scratch: Vec<u8>,
}

/// A segment of which every byte is what a trusted key signed.
#[derive(Clone, Debug)]
pub struct VerifiedSegment {
    index: u64,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    Packet(Data),
    Run(Arc<(Manifest, Run)>, Option<Arc<[EncodedChunk]>>),
}

impl VerifiedSegment {
    /// The segment number.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// The content.
    pub fn content(&self) -> &[u8] {
        self.parts().0
    }

    /// The content, with no copy. It keeps the whole buffer that it arrived in alive.
    pub fn shared_content(&self) -> Bytes {
        match &self.form {
            Form::Packet(packet) => packet.wire().slice_ref(packet.content()),
            Form::Run(run, _) => run.1.content.slice_ref(self.content()),
        }
    }

    /// The SignatureValue: a Merkle proof, or a signature under `per-segment`.
    pub fn proof(&self) -> &[u8] {
        self.parts().1
    }

    /// The segment's one valid packet. It is encoded now if the segment came in a [`Run`].
    pub fn to_packet(&self) -> Data {
        match &self.form {
            Form::Packet(packet) => packet.clone(),
            Form::Run(run, _) => run.0.segment(self.index, self.content(), self.proof()),
        }
    }

    /// The chunks that the segment's run was decoded from, if its source told them. A mirror stores
    /// these, and need not compress the content again.
    pub fn chunks(&self) -> &[EncodedChunk] {
        match &self.form {
            Form::Run(_, Some(chunks)) => chunks,
            _ => &[],
        }
    }

    /// Notes the [`chunks`](Self::chunks) of a segment that came in a run. The caller must have
    /// decoded each, and verified all that it holds.
    #[must_use]
    pub fn with_chunks(mut self, chunks: Arc<[EncodedChunk]>) -> Self {
        if let Form::Run(_, known) = &mut self.form {
            *known = Some(chunks);
        }
        self
    }

    fn parts(&self) -> (&[u8], &[u8]) {
        match &self.form {
            Form::Packet(packet) => (packet.content(), packet.signature_value()),
            Form::Run(run, _) => {
                let (manifest, run) = &**run;
                run.segment(manifest.segmentation(), self.index).expect("it was verified")
            }
        }
    }
}

/// A segment whose number and sizes are right, and whose content is yet to be checked.
struct Candidate<'a> {
    index: u64,
    content: &'a [u8],
    proof: &'a [u8],
    /// What a signature would cover, if the segment came in a packet.
    signed_portion: Option<&'a [u8]>,
}

impl Verifier {
    pub(crate) fn new(manifest: VerifiedManifest) -> Self {
        Self { manifest, memo: ParentMemo::new(MEMO_SLOTS_PER_LEVEL), scratch: Vec::new() }
    }

    /// Remembers no nodes: each proof is hashed in full, and memory stays fixed.
    #[must_use]
    pub fn without_memo(self) -> Self {
        Self { memo: ParentMemo::new(0), ..self }
    }

    /// The manifest.
    pub fn manifest(&self) -> &VerifiedManifest {
        &self.manifest
    }

    /// Accepts `packet` only if it is, bit for bit, a segment of the publication.
    pub fn verify(&mut self, packet: Data) -> Result<VerifiedSegment, Error> {
        let Some(candidate) = self.framed(&packet) else { return Err(forged(packet.name())) };
        let index = candidate.index;
        let passed = if self.manifest.segmentation().scheme() == Scheme::PerSegment {
            is_signed(&self.manifest, &candidate, &mut self.scratch)
        } else {
            let leaf = self.manifest.segmentation().leaf(index, candidate.content);
            self.which_reach_the_cap(&[&candidate], &[leaf]) == [true]
        };
        verdict_on(packet, passed.then_some(index))
    }

    /// As [`verify`](Self::verify) on each packet, but across SIMD lanes and, where it pays, threads.
    pub fn verify_all(&mut self, packets: Vec<Data>) -> Vec<Result<VerifiedSegment, Error>> {
        let candidates: Vec<_> = packets.iter().map(|packet| self.framed(packet)).collect();
        let passed = self.which_pass(&candidates);
        packets.into_iter().zip(passed).map(|(packet, index)| verdict_on(packet, index)).collect()
    }

    /// As [`verify_all`](Self::verify_all) for stored segments, which need no packets: it gives one
    /// verdict for each proof of `run`, in order, and copies no content.
    ///
    /// ```
    /// use ndnseal_security::Run;
    #[doc = example_manifest!()]
    ///
    /// let mut verifier = trust.verify(&manifest, &[], &[], now)?.verifier();
    /// let run = Run { first: 0, content: "hello".into(), proofs: [b""].into_iter().collect() };
    /// assert_eq!(verifier.verify_run(run).remove(0)?.content(), b"hello");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn verify_run(&mut self, run: Run) -> Vec<Result<VerifiedSegment, Error>> {
        let shared = Arc::new((Manifest::clone(&self.manifest), run));
        let (manifest, run) = &*shared;
        let candidate = |index| {
            let (content, proof) = run.segment(manifest.segmentation(), index)?;
            let is_sized = proof.len() == self.proof_size(index, proof);
            is_sized.then_some(Candidate { index, content, proof, signed_portion: None })
        };
        let candidates: Vec<_> = run.segments().map(candidate).collect();
        let verdict = |(index, passed): (u64, Option<u64>)| match passed {
            Some(index) => Ok(VerifiedSegment { index, form: Form::Run(shared.clone(), None) }),
            None => Err(Error::Forged(manifest.name().segment(index))),
        };
        run.segments().zip(self.which_pass(&candidates)).map(verdict).collect()
    }

    /// Accepts `content` only if all of it is `segments`, whose one `proof` is as
    /// [`range_proof`](Manifest::range_proof) makes it. The `per-segment` scheme has no such proofs.
    pub fn verify_range(
        &mut self,
        segments: Range<u64>,
        content: Bytes,
        proof: &[u8],
    ) -> Result<Vec<VerifiedSegment>, Error> {
        let manifest = Manifest::clone(&self.manifest);
        let refusal = || Error::Forged(manifest.name().segment(segments.start));
        if manifest.segmentation().scheme() == Scheme::PerSegment {
            return Err(refusal());
        }
        let (run, leaves) =
            manifest.expand(segments.clone(), content, proof).ok_or_else(refusal)?;
        // Each segment is then checked like any other, so nothing rests on the expansion.
        let candidate = |index| {
            let (content, proof) = run.segment(manifest.segmentation(), index)?;
            Some(Candidate { index, content, proof, signed_portion: None })
        };
        let candidates: Vec<_> =
            segments.clone().map(candidate).collect::<Option<_>>().ok_or_else(refusal)?;
        if self.which_reach_the_cap(&Vec::from_iter(&candidates), &leaves).contains(&false) {
            return Err(refusal());
        }
        let form = Form::Run(Arc::new((manifest, run)), None);
        Ok(segments.map(|index| VerifiedSegment { index, form: form.clone() }).collect())
    }

    /// For each of `candidates`, its segment number if it is genuine.
    fn which_pass(&mut self, candidates: &[Option<Candidate<'_>>]) -> Vec<Option<u64>> {
        let present: Vec<_> = candidates.iter().flatten().collect();
        let passed = match self.manifest.segmentation().scheme() {
            Scheme::PerSegment => self.which_are_signed(&present),
            _ => self.which_are_proven(&present),
        };
        let mut passed = passed.into_iter();
        let index = |candidate: &Option<Candidate<'_>>| {
            let index = candidate.as_ref()?.index;
            passed.next()?.then_some(index)
        };
        candidates.iter().map(index).collect()
    }

    fn which_are_signed(&self, candidates: &[&Candidate<'_>]) -> Vec<bool> {
        in_groups(candidates, SIGNATURES_PER_TASK, |group| {
            let mut scratch = Vec::new();
            group.iter().map(|it| is_signed(&self.manifest, it, &mut scratch)).collect()
        })
    }

    fn which_are_proven(&mut self, candidates: &[&Candidate<'_>]) -> Vec<bool> {
        let segmentation = *self.manifest.segmentation();
        let leaves = in_groups(candidates, BYTES_PER_TASK / segmentation.segment_size(), |group| {
            let segments = group.iter().map(|it| (it.index, it.content)).collect();
            let mut leaves = Vec::with_capacity(group.len());
            segmentation.scattered_leaves(segments, &mut leaves);
            leaves
        });
        self.which_reach_the_cap(candidates, &leaves)
    }

    /// `packet`'s segment, if all but its Content and SignatureValue is right, and their sizes too.
    fn framed<'a>(&mut self, packet: &'a Data) -> Option<Candidate<'a>> {
        let segmentation = self.manifest.segmentation();
        let index = self
            .manifest
            .name()
            .segment_index(packet.name())
            .filter(|&index| index < segmentation.segments())?;
        let proof = packet.signature_value();
        let framed = self.manifest.format().frames(
            packet.wire(),
            index,
            segmentation.segment_len(index),
            self.proof_size(index, proof),
            &mut self.scratch,
        );
        let signed_portion = Some(packet.signed_portion());
        framed.then_some(Candidate { index, content: packet.content(), proof, signed_portion })
    }

    /// The size that `proof` must have for segment `index`. A signature's size is its key's to judge.
    fn proof_size(&self, index: u64, proof: &[u8]) -> usize {
        match self.manifest.segmentation().scheme() {
            Scheme::PerSegment => proof.len(),
            _ => self.manifest.proof_len(index) * size_of::<Hash>(),
        }
    }

    /// Whether the proof of each candidate leads from its leaf to the cap.
    fn which_reach_the_cap(&mut self, candidates: &[&Candidate<'_>], leaves: &[Hash]) -> Vec<bool> {
        let mut climbs = Vec::with_capacity(candidates.len());
        for (&&Candidate { index, proof, .. }, &node) in candidates.iter().zip(leaves) {
            let (_, top) = self.manifest.cap_above(index);
            climbs.push(Climb { index, top, node, proof: proof.as_chunks().0 });
        }
        let segmentation = self.manifest.segmentation();
        self.memo.climb(segmentation.scheme().tree_hash(), segmentation.segments(), &mut climbs);
        let cap_of = |climb: &Climb| self.manifest.cap()[self.manifest.cap_above(climb.index).0];
        climbs.iter().map(|climb| climb.node == cap_of(climb)).collect()
    }
}

/// Whether the candidate's signature covers the bytes that its packet would have.
fn is_signed(manifest: &VerifiedManifest, it: &Candidate<'_>, scratch: &mut Vec<u8>) -> bool {
    let key = manifest.chain()[0].public_key();
    let signed = match it.signed_portion {
        Some(signed) => signed,
        None => {
            scratch.clear();
            manifest.format().put_signed_portion(it.index, it.content, scratch);
            scratch
        }
    };
    key.is_canonical(it.proof) && key.verify(signed, it.proof)
}

/// `index` is that of the segment which `packet` was found to be.
fn verdict_on(packet: Data, index: Option<u64>) -> Result<VerifiedSegment, Error> {
    match index {
        Some(index) => Ok(VerifiedSegment { index, form: Form::Packet(packet) }),
        None => Err(forged(packet.name())),
    }
}

fn forged(name: &Name) -> Error {
    Error::Forged(name.clone())
}

// Each is 100 µs of work or more, several times the cost of waking a thread.
const SIGNATURES_PER_TASK: usize = 4;
const BYTES_PER_TASK: usize = 512 << 10;

/// Maps groups of `size` items, on the thread pool if there are at least two full groups.
fn in_groups<T: Sync, U: Send>(
    items: &[T],
    size: usize,
    map: impl Fn(&[T]) -> Vec<U> + Sync + Send,
) -> Vec<U> {
    #[cfg(feature = "std")]
    if items.len() >= 2 * size {
        use rayon::prelude::*;
        return items.par_chunks(size).flat_map_iter(map).collect();
    }
    if items.len() <= size {
        return map(items);
    }
    items.chunks(size).flat_map(map).collect()
}
