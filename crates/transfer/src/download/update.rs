//! Bringing a path up to date: what it remembers, and whether there is anything to do.

use std::path::{Path, PathBuf};

use ndnseal_security::{Tree, VerifiedManifest};

use super::plan::Plan;
use super::record::Record;
use super::trailer::Trailer;
use crate::content::{Choice, Plaintext};
use crate::output::{Window, state_paths};
use crate::storage::{AtomicFile, leaves_of};
use crate::unix::read::{Links, open_regular};
use crate::{Client, DownloadError, Error, Progress};

/// An update that does not go back.
pub(super) struct Update {
    output: PathBuf,
    record: Option<Record>,
}

impl Update {
    /// Refuses to go back, except from a version whose key has been revoked since.
    pub(super) async fn begin(
        client: &Client,
        output: &Path,
        offered: &VerifiedManifest,
    ) -> Result<Self, Error> {
        let record = Record::find(output)?;
        if let Some(record) = &record
            && let Err(refusal) = record.check(offered)
        {
            let is_other = matches!(refusal, DownloadError::OtherPublication { .. });
            if is_other || !client.revokes(record.chain()).await {
                return Err(refusal.into());
            }
        }
        Ok(Self { output: output.into(), record })
    }

    /// The listing as it was last time, which may still be the one.
    pub(super) fn trailer(&self) -> Option<&Trailer> {
        self.record.as_ref().map(|record| &record.trailer)
    }

    /// The entries that the last update put in the folder.
    pub(super) fn earlier(&self) -> Option<Choice> {
        self.record.as_ref()?.choice()
    }

    /// Whether the output is a file that has just the signed content.
    pub(super) fn is_file_current(
        &self,
        plaintext: &Plaintext,
        progress: &Progress,
    ) -> Result<bool, Error> {
        let opened = open_regular(&self.output, Links::Follow).ok();
        let Some((file, _)) = opened.filter(|(_, found)| found.len() == plaintext.len()) else {
            return Ok(false);
        };
        let file = Window::new(file, &self.output, 0..plaintext.len());
        let manifest = plaintext.manifest();
        let segmentation = manifest.segmentation();
        let fill = |block: std::ops::Range<u64>, content: &mut [u8]| {
            let mut buffer = Vec::new();
            plaintext.read(&file, block.clone(), &mut buffer)?;
            plaintext.restore(block, &mut buffer);
            content.copy_from_slice(&buffer);
            Ok(())
        };
        let leaves = leaves_of(segmentation, progress, fill)?;
        Ok(Tree::new(segmentation.scheme().tree_hash(), leaves).root() == manifest.root())
    }

    /// The record of this update, yet to be given its name, unless the old one will do.
    pub(super) fn new_record(
        &self,
        plan: &Plan,
        choice: Option<&Choice>,
    ) -> Result<Option<AtomicFile>, Error> {
        let manifest = plan.plaintext.manifest();
        let path = match &self.record {
            Some(record) if record.is_current(manifest, choice) => return Ok(None),
            Some(record) => record.path().to_owned(),
            None => state_paths(&self.output)?.remove(0),
        };
        Record::write(&path, manifest, &plan.trailer, choice, plan.privacy()).map(Some)
    }
}
