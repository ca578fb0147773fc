//! The part of a download that is one file.

use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::sync::Arc;

use super::workspace::Workspace;
use super::{Leftover, Part, Policy, Window};
use crate::Error;
use crate::error::Context;
use crate::storage::{Source, move_new};
use crate::unix::access::{is_as_made, is_ours_alone};
use crate::unix::write::{allocated, create_file, open_to_update};

pub(super) struct PartFile(Arc<Window>);

impl PartFile {
    /// The file that is to hold `bytes` of the plaintext.
    pub(super) fn open(
        workspace: &Workspace,
        bytes: Range<u64>,
        policy: Policy,
    ) -> Result<(Self, Leftover), Error> {
        let shown = workspace.shown();
        let mode = policy.privacy.file_mode();
        let file = match workspace.part().symlink_metadata() {
            Ok(_) => adopt(workspace, mode)?,
            Err(_) => create_file(workspace.part(), mode).doing("write", shown)?,
        };
        let metadata = file.metadata().doing("read", shown)?;
        let len = metadata.len().min(bytes.end - bytes.start);
        let window = Window::new(file, shown, bytes);
        window.set_len(len)?;
        let leftover =
            Leftover { bytes: window.bytes_present()?, allocated: allocated(&metadata).min(len) };
        Ok((Self(Arc::new(window)), leftover))
    }
}

impl Part for PartFile {
    fn write(&mut self, offset: u64, slices: &[IoSlice<'_>]) -> Result<(), Error> {
        self.0.write_slices_at(offset, slices)
    }

    fn source(&self) -> Arc<dyn Source> {
        self.0.clone()
    }

    fn finish(&self) -> Result<(), Error> {
        self.0.finish()
    }
}

/// The part that was found, if it is just what we would create, and else a new one in its place.
///
/// Anyone may have put it there, linked to another file or with an owner or mode of their choice.
fn adopt(workspace: &Workspace, mode: u32) -> Result<File, Error> {
    let (part, shown) = (workspace.part(), workspace.shown());
    let mut fresh = create_file(workspace.trial(), mode).doing("write", shown)?;
    let made = fresh.metadata().doing("write", shown)?;
    if let Ok(mut file) = open_to_update(part)
        && let Ok(found) = file.metadata()
        && is_ours_alone(&found, &made)
    {
        if is_as_made(&found, &made) {
            workspace.remove(workspace.trial())?;
            return Ok(file);
        }
        // A change of mode would not shut out whoever has it open.
        io::copy(&mut file, &mut fresh).doing("write", shown)?;
    }
    workspace.remove(part)?;
    move_new(workspace.trial(), part).doing("write", shown)?;
    open_to_update(part).doing("write", shown)
}
