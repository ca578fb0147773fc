//! Signing again what a seal describes, with the tree that the seal holds.

use std::path::Path;

use ndnseal_packet::Name;
use ndnseal_security::{Scheme, Signer};

use super::job::Job;
use super::outputs::Outputs;
use super::{Publication, PublishError, PublishOptions};
use crate::directory::DirectoryContent;
use crate::{Error, Seal};

impl Seal {
    /// Signs this seal's tree again, under another name, key or expiry, and writes the new seal.
    ///
    /// **It signs what the seal says, and reads little of `path`**: 64 segments, and the places
    /// where a keyless server looks for keys. So [verify](Self::verify_manifest) the seal first. Only
    /// under `per-segment` is all content read and compared. The scheme and the segment size stay as
    /// they are, whatever `options` say. Streams and encrypted content are refused.
    ///
    /// ```
    /// # use ndnseal_security::{Algorithm, PrivateKey, Signer, Trust};
    /// # use ndnseal_transfer::{Publication, Seal};
    /// # let now = std::time::SystemTime::now().into();
    /// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
    /// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
    /// # let trust = Trust::new([signer.certificate().clone()]);
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("notes");
    /// # std::fs::write(&path, "as signed")?;
    /// # Publication::sign(&path, &"/lab/draft".parse()?, &signer, &Default::default())?;
    /// let old = Seal::open(&Seal::path_for(&path)?)?;
    /// old.verify_manifest(&trust, now)?;
    /// let new = old.resign(&path, &"/lab/final".parse()?, &signer, &Default::default())?;
    /// assert_eq!(new.manifest().root(), old.manifest().root());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn resign(
        &self,
        path: &Path,
        name: &Name,
        signer: &Signer,
        options: &PublishOptions,
    ) -> Result<Self, Error> {
        let manifest = self.manifest();
        let old = manifest.name().as_name().clone();
        let Some(file_seal) = self.as_file() else {
            return Err(PublishError::ResignOfStream { name: old }.into());
        };
        if manifest.recipients().is_some() || !options.sign.recipients.is_empty() {
            return Err(PublishError::ResignOfSecret { name: old }.into());
        }
        let segmentation = manifest.segmentation();
        let mut options = options.clone();
        options.sign.scheme = segmentation.scheme();
        options.sign.segment_size = Some(segmentation.segment_size());
        let job = Job { name, signer, options: &options };
        let mut plan = job.plan(segmentation.length())?;
        if let Some(len) = manifest.listing_len() {
            plan = plan.with_listing(len)?;
        }

        let publication = Publication::open(path, self.clone())?;
        let content = publication.content();
        if self.chain().first().is_none_or(|own| own.public_key() != signer.key().public_key()) {
            match self.listing()? {
                Some(it) => job.guard().check_named(&DirectoryContent::as_signed(path, it))?,
                None => drop(job.guard().check_file(content, segmentation.length())?),
            }
        }
        let outputs = Outputs::beside(path, None, &options)?;
        if segmentation.scheme() == Scheme::PerSegment {
            let length = segmentation.length();
            self.compare_segments(&manifest, content, length, &options.progress)?
                .into_result(path)?;
        }
        job.seal(plan, file_seal.tree.layer(0).to_vec(), content, outputs.seal)
    }
}
