//! A download's place on disk, from claiming it to giving it its final name.
//!
//! All that could stop the last step is looked for in the first, before any content is fetched.

mod addition;
mod file;
mod folder;
mod hash;
mod install;
mod target;
mod window;
mod workspace;

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use hash::hash_of;
pub(crate) use target::state_paths;
pub(crate) use window::Window;
pub(crate) use workspace::is_work_in_progress;

use self::addition::Addition;
use self::file::PartFile;
use self::folder::PartFolder;
use self::target::{FileTarget, FolderTarget};
use self::workspace::Workspace;
use crate::content::{Choice, Runs, Selection};
use crate::error::Context;
use crate::storage::{Source, sync_folder};
use crate::unix::access::Privacy;
use crate::unix::write::{allows_len, free_space};
use crate::{Error, Saved};

/// What may happen to what is at the output's path.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub(crate) replace: bool,
    pub(crate) add: bool,
    pub(crate) privacy: Privacy,
}

/// Content that is being fetched. Bytes that were not selected are dropped.
pub(crate) trait Part: Send {
    /// Writes `slices` end to end, from `offset` in the plaintext.
    fn write(&mut self, offset: u64, slices: &[IoSlice<'_>]) -> Result<(), Error>;

    /// Reads what is there now.
    fn source(&self) -> Arc<dyn Source>;

    /// Completes the content, checks what it can of it, and makes it durable.
    fn finish(&self) -> Result<(), Error>;
}

/// What an earlier download left in a [`Part`].
#[derive(Debug, Default)]
struct Leftover {
    /// The bytes of the plaintext that it has something for.
    bytes: Runs,
    /// The disk that they take.
    allocated: u64,
}

/// The right to write a path, and the part that will become it.
pub(crate) struct Output {
    shown: PathBuf,
    destination: Destination,
    leftover: Leftover,
    workspace: Workspace,
}

enum Destination {
    File(FileTarget, PartFile),
    Folder(FolderTarget, Box<PartFolder>),
}

impl Output {
    /// Takes from `selection` what `path` has already, or cannot hold.
    ///
    /// `earlier` is what the last update put there, which this one may replace and remove.
    pub(crate) fn claim(
        path: &Path,
        selection: &mut Selection,
        policy: Policy,
        earlier: Option<&Choice>,
    ) -> Result<Self, Error> {
        let (destination, leftover, mut workspace, longest) = match selection {
            Selection::Span(span) => {
                let len = span.bytes.end - span.bytes.start;
                let target = FileTarget::new(path, len, policy)?;
                let workspace = Workspace::claim(&target.site()?, path)?;
                let (part, leftover) = PartFile::open(&workspace, span.bytes.clone(), policy)?;
                (Destination::File(target, part), leftover, workspace, len)
            }
            Selection::Paths(choice) => {
                let target = FolderTarget::new(path, choice, policy, earlier)?;
                let workspace = Workspace::claim(&target.site(), path)?;
                let (part, leftover) = PartFolder::open(&workspace, choice, policy)?;
                let longest = choice.entries().map(|(_, entry)| entry.size()).max().unwrap_or(0);
                (Destination::Folder(target, Box::new(part)), leftover, workspace, longest)
            }
        };
        workspace.set_worth_keeping(leftover.bytes.len() > 0);
        let needed = selection.bytes().len().saturating_sub(leftover.allocated);
        check_space(workspace.part(), needed, path)?;
        if !allows_len(workspace.resume_file(), longest) {
            let cause = format!("a file of {longest} bytes is more than is allowed there");
            return Err(io::Error::new(ErrorKind::FileTooLarge, cause)).doing("write", path);
        }
        Ok(Self { shown: path.into(), destination, leftover, workspace })
    }

    /// The path as the user gave it.
    pub(crate) fn path(&self) -> &Path {
        &self.shown
    }

    pub(crate) fn resume_file(&self) -> Result<File, Error> {
        self.workspace.resume_file().try_clone().doing("write", &self.shown)
    }

    /// The bytes of the plaintext for which an earlier download left something.
    pub(crate) fn leftover(&self) -> &Runs {
        &self.leftover.bytes
    }

    pub(crate) fn part(&self) -> &dyn Part {
        match &self.destination {
            Destination::File(_, part) => part,
            Destination::Folder(_, part) => &**part,
        }
    }

    pub(crate) fn part_mut(&mut self) -> &mut dyn Part {
        match &mut self.destination {
            Destination::File(_, part) => part,
            Destination::Folder(_, part) => &mut **part,
        }
    }

    /// Whether it is a folder that has all that is to be added, and nothing to remove.
    pub(crate) fn changes_nothing(&self) -> bool {
        match &self.destination {
            Destination::File(..) => false,
            Destination::Folder(target, _) => {
                target.addition.as_ref().is_some_and(Addition::is_empty)
            }
        }
    }

    /// Says that work has been done. Until then, dropping this leaves nothing new behind.
    pub(crate) fn keep_if_interrupted(&mut self) {
        self.workspace.set_worth_keeping(true);
    }

    /// Gives up the work.
    pub(crate) fn abandon(mut self) {
        self.workspace.set_worth_keeping(false);
    }

    /// Gives the finished content its name, and calls `then` while it still has the lock.
    pub(crate) fn install(
        mut self,
        then: impl FnOnce() -> Result<(), Error>,
    ) -> Result<Saved, Error> {
        let part = self.workspace.part();
        let mut saved = Saved::default();
        match self.destination {
            Destination::File(target, file) => {
                // An object store shows a file only once it is closed.
                drop(file);
                install::file(part, &target)?;
            }
            Destination::Folder(target, folder) => {
                saved.moved_aside = install::folder(part, folder.choice(), &target)?;
                saved.links_omitted = folder.into_links_omitted();
            }
        }
        sync_folder(part);
        self.workspace.set_worth_keeping(false);
        then().map(|()| saved)
    }
}

/// Refuses at once what the disk of `place` cannot hold.
fn check_space(place: &Path, needed: u64, shown: &Path) -> Result<(), Error> {
    let Some(free) = free_space(place).filter(|&free| free < needed) else { return Ok(()) };
    let shortage = format!(
        "it needs {needed} more bytes and the disk has {free}; free some space and run again"
    );
    Err(io::Error::new(ErrorKind::StorageFull, shortage)).doing("write", shown)
}
