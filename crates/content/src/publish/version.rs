//! A version as runs of bytes with their proofs, wherever it is kept.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ndnseal_security::{Run, Segmentation, Tree};

use super::Publication;
use crate::reader::{ContentReader, CustomContent, blocks, leaves_of};
use crate::seal::StoredSeal;
use crate::{ContentError, Head, Progress, ReadAt};

/// One signed version: its head, and its segments with their proofs. Nothing in it is verified.
///
/// [`Verifier::verify_run`](ndnseal_security::Verifier::verify_run) checks what it gives, and
/// [`Publication::from_version`] makes it fit to serve, or to add to a repository.
///
/// ```
/// # use ndnseal_content::{Publication, Version};
/// # use ndnseal_security::{Algorithm, PrivateKey, Signer, Trust};
/// # let now = std::time::SystemTime::now().into();
/// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
/// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
/// # let trust = Trust::new([signer.certificate().clone()]);
/// let name = "/lab/news".parse()?;
/// let version = Publication::sign_bytes("rain".into(), &name, &signer, &Default::default())?;
///
/// let head = version.head();
/// let mut verifier = trust.verify(&head.manifest, &head.chain, &head.pages, now)?.verifier();
/// assert_eq!(verifier.verify_run(version.read(0..1)?).remove(0)?.content(), b"rain");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Version: Send + Sync + 'static {
    /// The manifest, its certificates and its cap pages.
    fn head(&self) -> Head;

    /// Those of `segments` that the manifest has. It may block.
    fn read(&self, segments: Range<u64>) -> Result<Run, ContentError>;
}

impl Version for Publication {
    fn head(&self) -> Head {
        self.seal().head()
    }

    fn read(&self, segments: Range<u64>) -> Result<Run, ContentError> {
        self.seal().read_run(&self.seal().manifest(), self.content(), segments)
    }
}

impl Publication {
    /// Makes the seal of `version`, which takes one pass over it, and serves from it. It needs no key.
    ///
    /// A live stream is refused, since a version has none of the earlier checkpoints.
    pub fn from_version(version: impl Version) -> Result<Self, ContentError> {
        let Head { manifest, chain, .. } = version.head();
        if manifest.checkpoint().is_some() {
            let name = manifest.name().as_name().clone();
            return Err(ContentError::CheckpointAlone { name });
        }
        let segmentation = *manifest.segmentation();
        let longest = manifest.max_signature_len();
        let version = Arc::new(VersionContent { version, segmentation });
        let content = CustomContent::new(version.clone(), manifest.name());
        let read = |block, buffer: &mut [u8]| {
            content.read_all_at(segmentation.bytes_of(block).start, buffer)
        };
        let leaves = leaves_of(&segmentation, &Progress::default(), read)?;
        let tree = Tree::new(segmentation.scheme().tree_hash(), leaves);
        let seal = StoredSeal::new(manifest, &chain, tree, &content)?;

        // Only `per-segment` signatures are ever read back from the written seal.
        let mut written = Vec::new();
        seal.write(&mut written, content.path(), |table, put| {
            let mut slots = Vec::new();
            blocks(&segmentation, 0..segmentation.segments()).try_for_each(|block| {
                let run = version.version.read(block.clone())?;
                slots.clear();
                for index in block {
                    match run.segment(&segmentation, index) {
                        Some((_, signature)) if signature.len() <= longest => {
                            table.put(signature, &mut slots)
                        }
                        _ => return Err(ContentError::Changed(content.path().into())),
                    }
                }
                put(&slots)
            })
        })?;
        Ok(Self::new(seal.stored_in(Box::new(Bytes::from(written))).into(), content))
    }
}

/// The bytes of a version, by offset.
struct VersionContent<V> {
    version: V,
    segmentation: Segmentation,
}

impl<V: Version> ReadAt for VersionContent<V> {
    fn size(&self) -> u64 {
        self.segmentation.length()
    }

    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let segments = self.segmentation.segments_of(offset..offset + buffer.len() as u64);
        let skipped = offset - self.segmentation.bytes_of(segments.clone()).start;
        self.version
            .read(segments)
            .map_err(io::Error::other)?
            .content
            .read_exact_at(skipped, buffer)
    }
}
