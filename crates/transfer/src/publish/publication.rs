use std::path::Path;
use std::sync::Arc;

use bytes::BytesMut;
use ndnseal_packet::{Data, MAX_PACKET_LEN};
use ndnseal_security::{Hash, Manifest};

use crate::directory::DirectoryContent;
use crate::storage::{FileContent, Source, len};
use crate::{Damage, Error, Seal};

/// Segments compared with the seal when content is opened; the rest are as they are served.
const SPOT_CHECKS: u64 = 64;

/// Content with its seal: what a [`Producer`](crate::Producer) serves. It holds no key and no packets.
#[derive(Clone)]
pub struct Publication {
    seal: Seal,
    content: Arc<dyn Source>,
}

/// Buffers that encoding segments uses again and again.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    content: Vec<u8>,
    leaves: Vec<Hash>,
    signature: Vec<u8>,
    packets: BytesMut,
}

impl Publication {
    /// Opens the file or directory at `path`, which `seal` must describe.
    pub fn open(path: &Path, seal: Seal) -> Result<Self, Error> {
        let manifest = seal.manifest();
        let publication = match seal.as_file().map(|seal| seal.listing()).transpose()?.flatten() {
            Some(listing) => Self::new(seal, DirectoryContent::new(path, listing)),
            None => {
                let file = FileContent::open(path)?;
                let (found, signed) = (file.len()?, manifest.segmentation().length());
                let grows = manifest.checkpoint().is_some();
                if found < signed || found > signed && !grows {
                    Damage { size: Some((found, signed)), ..Damage::default() }
                        .into_result(path)?;
                }
                Self::new(seal, if grows { file.growing() } else { file })
            }
        };
        publication.spot_check(&manifest).map(|()| publication)
    }

    /// The seal.
    pub fn seal(&self) -> &Seal {
        &self.seal
    }

    /// Where the content is.
    pub fn path(&self) -> &Path {
        self.content.path()
    }

    pub(super) fn new(seal: Seal, content: impl Source + 'static) -> Self {
        Self { seal, content: Arc::new(content) }
    }

    pub(super) fn check_unchanged(&self) -> Result<(), Error> {
        self.content.check_unchanged()?;
        self.seal.as_file().map_or(Ok(()), |seal| seal.check_unchanged())
    }

    /// Hands `take` the packets of `segments`. None is made unless all match the seal.
    pub(super) fn encode(
        &self,
        manifest: &Manifest,
        segments: &[u64],
        scratch: &mut Scratch,
        mut take: impl FnMut(Data),
    ) -> Result<(), Error> {
        if !self.read_matching(manifest, segments, scratch)? {
            return Err(Error::Changed(self.path().into()));
        }
        let segmentation = manifest.segmentation();
        let mut rest = &scratch.content[..];
        for &index in segments {
            let content;
            (content, rest) = rest.split_at(len(&segmentation.bytes_of(index..index + 1)));
            self.seal.signature_value(manifest, index, &mut scratch.signature)?;
            if scratch.packets.capacity() < MAX_PACKET_LEN {
                // Gets the same memory back once the packets in it have been sent.
                scratch.packets.reserve(super::producer::BATCH * MAX_PACKET_LEN);
            }
            manifest.put_segment(index, content, &scratch.signature, &mut scratch.packets);
            take(Data::decode(scratch.packets.split().freeze()).expect("segments are well formed"));
        }
        Ok(())
    }

    fn read_matching(
        &self,
        manifest: &Manifest,
        segments: &[u64],
        scratch: &mut Scratch,
    ) -> Result<bool, Error> {
        let segmentation = manifest.segmentation();
        let most = segments.len() * segmentation.segment_size();
        if scratch.content.len() < most {
            scratch.content.resize(most, 0);
        }
        let (mut rest, mut complete) = (&mut scratch.content[..], true);
        let mut contents = Vec::with_capacity(segments.len());
        // Consecutive segments take one read.
        for run in segments.chunk_by(|a, b| a + 1 == *b) {
            let (bytes, buffer) = (segmentation.bytes_of(run[0]..run[0] + run.len() as u64), rest);
            let content;
            (content, rest) = buffer.split_at_mut(len(&bytes));
            complete &= self.content.read_at(bytes.start, content)?;
            // An empty file is one empty segment.
            let parts = content.chunks(segmentation.segment_size()).chain([&[][..]]);
            contents.extend(run.iter().copied().zip(parts));
        }
        scratch.leaves.clear();
        segmentation.scattered_leaves(contents, &mut scratch.leaves);
        let sealed = segments.iter().map(|&index| self.seal.leaf(manifest, index));
        Ok(complete && sealed.eq(scratch.leaves.iter().copied()))
    }

    fn spot_check(&self, manifest: &Manifest) -> Result<(), Error> {
        let (segmentation, mut scratch, mut damage) =
            (manifest.segmentation(), Scratch::default(), Damage::default());
        let last = segmentation.segments() - 1;
        for index in
            (0..last).step_by(segmentation.segments().div_ceil(SPOT_CHECKS) as usize).chain([last])
        {
            if !self.read_matching(manifest, &[index], &mut scratch)? {
                damage.add_range(segmentation.bytes_of(index..index + 1));
            }
        }
        damage.into_result(self.path())
    }
}

impl std::fmt::Debug for Publication {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Publication").field("seal", &self.seal).field("path", &self.path()).finish()
    }
}
