//! Starting a draft, or taking up the one that an interrupted download left.

use std::path::Path;

use ndnseal_files::access::Privacy;
use ndnseal_files::place::move_new;
use ndnseal_files::{Context, Scratch};

use super::draft::{Draft, FileDraft, Leftover};
use super::folder::FolderDraft;
use crate::Error;
use crate::download::selection::Selection;

/// Creates the draft of `selection` in `scratch`, with the files that an earlier run left there.
///
/// `output` is the folder, if any, whose groups and default ACLs new files are to get.
pub(crate) fn open_draft(
    scratch: &Scratch,
    selection: &Selection,
    privacy: Privacy,
    output: Option<&Path>,
) -> Result<(Box<dyn Draft>, Leftover), Error> {
    // Anyone may have put the old draft there, so it is never written to as it stands.
    if scratch.path().symlink_metadata().is_ok() {
        move_new(scratch.path(), scratch.spare()).or_else(|_| scratch.remove(scratch.path()))?;
    }
    let opened: (Box<dyn Draft>, _) = match selection {
        Selection::Span(span) => {
            let (draft, leftover) =
                FileDraft::create(scratch, span, privacy).doing("write", scratch.shown())?;
            (Box::new(draft), leftover)
        }
        Selection::Paths(choice) => {
            let draft = FolderDraft::create(scratch, choice, privacy, output)?;
            let leftover = draft.adopt_from(scratch.spare())?;
            (Box::new(draft), leftover)
        }
    };
    scratch.remove(scratch.spare())?;
    scratch.keep(!opened.1.bytes.is_empty());
    Ok(opened)
}
