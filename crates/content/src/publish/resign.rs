//! Signing again what a seal describes, with the tree that the seal holds.

use std::path::Path;

use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Manifest, Plan, Proof, Scheme, Signer, Timestamp, Trust};

use super::job::SigningJob;
use super::outputs::Outputs;
use super::previous::Previous;
use super::secrets::Depth;
use super::{Publication, PublishOptions};
use crate::directory::DirectoryContent;
use crate::reader::{ContentReader, leaves_of};
use crate::{ContentError, Seal};

/// A seal that was signed again, and how far the old one was checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Resigned {
    /// The new seal.
    pub seal: Seal,
    /// Whether a trusted key that is not revoked had signed the old seal.
    pub was_trusted: bool,
    /// Whether all the content was hashed and compared with it.
    pub is_compared: bool,
}

impl Seal {
    /// Signs this seal's tree again, under another name, key or expiry, and writes the new seal.
    ///
    /// All of `path` is compared with the seal, unless the seal is trusted: signed under one of the
    /// signer's certificates or of the [options' anchors](PublishOptions::trust), by a key that is not
    /// revoked. Then only 64 segments are read. If the options have anchors, a seal that leads to
    /// none of them is refused.
    ///
    /// The scheme and the segment size stay as they are, whatever `options` say. Streams and
    /// encrypted content are refused.
    ///
    /// ```
    /// # use ndnseal_security::{Algorithm, PrivateKey, Signer};
    /// # use ndnseal_content::{Publication, Seal};
    /// # let now = std::time::SystemTime::now().into();
    /// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
    /// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("notes");
    /// # std::fs::write(&path, "as signed")?;
    /// # Publication::sign(&path, &"/lab/draft".parse()?, &signer, &Default::default())?;
    /// let old = Seal::open(&Seal::path_for(&path)?)?;
    /// let new = old.resign(&path, &"/lab/final".parse()?, &signer, &Default::default())?;
    /// assert_eq!(new.seal.manifest().root(), old.manifest().root());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn resign(
        &self,
        path: &Path,
        name: &Name,
        signer: &Signer,
        options: &PublishOptions,
    ) -> Result<Resigned, ContentError> {
        let manifest = self.manifest();
        let options = self.options_to_resign(options)?;
        let file_seal = self.as_file().expect("a stream is refused");
        let segmentation = manifest.segmentation();
        let job = SigningJob::new(name, signer, &options, &Previous::resigned(manifest.name()))?;
        let plan = job.plan_like(&manifest)?;

        let was_trusted = self.is_trusted(name, signer, &options)?
            && !options.memory.recall(&options.trust)?.revokes(&self.chain());
        let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
        let is_compared = !was_trusted
            || options.rehash
            || segmentation.scheme() == Scheme::PerSegment
            || modified(path) > modified(&options.seal_path(path)?);
        let publication = Publication::pair(path, self.clone())?;
        let content = publication.content();
        let (search, depth) =
            (job.key_search(), if is_compared { Depth::All } else { Depth::Sample });
        match self.listing()? {
            Some(it) => search.check_directory(&DirectoryContent::as_signed(path, it), depth)?,
            None => search.check_file(content, segmentation.length(), depth)?,
        }
        if is_compared {
            self.check_copy(&manifest, path, true, &options.progress)?.check_unchanged()?;
        }
        let outputs = Outputs::beside(path, None, &options)?;
        let leaves = file_seal.leaves(content, &options.progress)?.into_owned();
        let seal = job.seal(plan, leaves, content, outputs.seal)?;
        Ok(Resigned { seal, was_trusted, is_compared })
    }

    /// How far the proofs reach. A small tree has the same proofs either way.
    pub fn proof(&self) -> Proof {
        let manifest = self.manifest();
        let height = manifest.segmentation().segments().next_power_of_two().ilog2() as usize;
        if height > 0 && manifest.proof_len(0) == height { Proof::Full } else { Proof::Cap }
    }

    /// The seal that says all that this one does, signed by `signer`. `None` if this one leads to
    /// none of the signer's certificates. Whether its key is revoked is for the caller to judge.
    ///
    /// `content` is read only to sign its segments, whose signatures are kept in `spool`.
    #[doc(hidden)]
    pub fn succeed(
        &self,
        content: &dyn ContentReader,
        signer: &Signer,
        options: &PublishOptions,
        spool: &Path,
    ) -> Result<Option<Self>, ContentError> {
        let manifest = self.manifest();
        let name = manifest.name().as_name();
        let mut options = self.options_to_resign(options)?;
        if !self.is_trusted(name, signer, &options)? {
            return Ok(None);
        }
        options.sign.proof = self.proof();
        options.sign.expires = manifest.expires();
        options.sign.signed_at = manifest.signed_at();
        options.sign.message = manifest.message().map(String::from);
        options.sign.freshness_period = manifest.freshness_period();

        let segmentation = manifest.segmentation();
        let tree = self.as_file().expect("a stream is refused").tree.clone();
        let read = |block, buffer: &mut [u8]| {
            content.read_all_at(segmentation.bytes_of(block).start, buffer)
        };
        if segmentation.scheme() == Scheme::PerSegment
            && leaves_of(segmentation, &options.progress, read)? != tree.layer(0)
        {
            return Err(ContentError::Changed(content.path().into()));
        }
        let job = SigningJob::new(name, signer, &options, &Previous::default())?;
        let place = Outputs::in_spool(spool).seal;
        job.seal_tree(job.plan_like(&manifest)?, tree, content, place).map(Some)
    }

    /// `options` with this seal's scheme and segment size. Refuses a stream and encrypted content.
    fn options_to_resign(&self, options: &PublishOptions) -> Result<PublishOptions, ContentError> {
        let manifest = self.manifest();
        let name = manifest.name().as_name().clone();
        if self.as_file().is_none() {
            return Err(ContentError::ResignOfStream { name });
        }
        if manifest.recipients().is_some() || !options.sign.recipients.is_empty() {
            return Err(ContentError::ResignOfSecret { name });
        }
        let mut options = options.clone();
        options.sign.scheme = manifest.segmentation().scheme();
        options.sign.segment_size = Some(manifest.segmentation().segment_size());
        Ok(options)
    }

    /// Whether this seal's word is enough for `signer` to sign its tree under `name`, if its key is
    /// not revoked.
    fn is_trusted(
        &self,
        name: &Name,
        signer: &Signer,
        options: &PublishOptions,
    ) -> Result<bool, ContentError> {
        let (manifest, chain) = (self.manifest(), self.chain());
        // Expiry is a reason to sign again, so the old signature may be judged as of its last moment.
        let ends = chain.iter().map(|it| it.not_after()).chain(manifest.expires());
        let last_moment = ends.fold(crate::now(), Timestamp::min);
        let verify = |anchors: &[Certificate]| {
            let trust = Trust::new(anchors.iter().cloned()).deferring_lists();
            let verify = |at| self.verify_manifest(&trust, at);
            verify(crate::now()).or_else(|_| verify(last_moment))
        };
        // With the certificates that the signer's were renewed from.
        let is_own = |old: &&Certificate| {
            signer.chain().iter().any(|it| it.public_key() == old.public_key())
        };
        let own: Vec<_> =
            signer.chain().iter().chain(chain.iter().filter(is_own)).cloned().collect();
        let verified = match options.trust.anchors() {
            [] => verify(&own).ok(),
            anchors => Some(verify(anchors)?),
        };
        let Some(verified) = verified else { return Ok(false) };

        // A key that an anchor certified for a few names must not choose the bytes of other names.
        Ok(verified.chain().len() == 1 || name.starts_with(verified.chain()[0].identity()))
    }
}

impl<'a> SigningJob<'a> {
    /// The plan for the content that `manifest` describes.
    fn plan_like(&self, manifest: &Manifest) -> Result<Plan<'a>, ContentError> {
        let plan = self.plan(manifest.segmentation().length())?;
        match manifest.listing_len() {
            Some(len) => Ok(plan.with_listing(len)?),
            None => Ok(plan),
        }
    }
}
