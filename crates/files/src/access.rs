//! Owners and permissions.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use rustix::process::geteuid;

const ACCESS_LIST: &str = "system.posix_acl_access";
const DEFAULT_LIST: &str = "system.posix_acl_default";
const ALL_BITS: u32 = 0o7777;
const GROUP_BITS: u32 = 0o070;
const GROUP_AND_OTHER_BITS: u32 = 0o077;
const READ_BITS: u32 = 0o444;
const WRITE_BITS: u32 = 0o222;
const EXECUTE_BITS: u32 = 0o111;
const SET_ID_BITS: u32 = 0o6000;
const SET_GROUP_BIT: u32 = 0o2000;
const STICKY_BIT: u32 = 0o1000;

/// Who may get at what we write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privacy {
    /// Whom the umask allows, or whom the replaced file did.
    Usual,
    /// Only we.
    Private,
}

impl Privacy {
    /// What the permission bits `mode` stand for.
    pub fn of_mode(mode: u32) -> Self {
        if mode & GROUP_AND_OTHER_BITS == 0 { Self::Private } else { Self::Usual }
    }

    /// The permission bits of a plain file, before the umask.
    pub fn file_mode(self) -> u32 {
        self.restrict(0o666)
    }

    /// For a folder or an executable file.
    pub fn executable_mode(self) -> u32 {
        self.restrict(0o777)
    }

    fn restrict(self, mode: u32) -> u32 {
        match self {
            Self::Usual => mode,
            Self::Private => mode & !GROUP_AND_OTHER_BITS,
        }
    }
}

/// Where the executable bits of a replacement come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Executable {
    /// A single file has no signed bit.
    AsReplaced,
    /// A file of a directory has the bit that its listing gives.
    AsCreated,
}

/// Whether `found` is as we would have made it ourselves, `made` being one that we just did.
///
/// The two are compared because exFAT and NFS, among others, impose an owner or a mode.
pub fn is_as_made(found: &Metadata, made: &Metadata) -> bool {
    is_ours_alone(found, made) && found.mode() == made.mode()
}

/// Whether `found` is of the kind and owner of `made`, and writing to it changes no other path.
pub fn is_ours_alone(found: &Metadata, made: &Metadata) -> bool {
    found.file_type() == made.file_type() && found.uid() == made.uid() && !has_other_names(found)
}

/// Whether it is a file with further hard links.
pub fn has_other_names(metadata: &Metadata) -> bool {
    !metadata.is_dir() && metadata.nlink() > 1
}

/// The effective user of this process.
pub fn user() -> u32 {
    geteuid().as_raw()
}

/// Whether its owner is [`user`].
pub fn is_owned_by_us(metadata: &Metadata) -> bool {
    metadata.uid() == user()
}

/// Whether we own it, and nobody else has access.
pub fn is_private(metadata: &Metadata) -> bool {
    is_owned_by_us(metadata) && Privacy::of_mode(metadata.mode()) == Privacy::Private
}

/// Whether we own it, or are root.
pub fn may_change_permissions(metadata: &Metadata) -> bool {
    is_owned_by_us(metadata) || geteuid().is_root()
}

/// In a sticky folder such as `/tmp`, only an owner may rename or remove.
pub fn is_held_by_sticky_bit(entry: &Metadata, folder: &Metadata) -> bool {
    folder.mode() & STICKY_BIT != 0 && !may_change_permissions(entry) && !is_owned_by_us(folder)
}

/// Takes all access away from the group and from others.
pub fn make_private(path: &Path) -> io::Result<()> {
    let mode = path.metadata()?.mode() & ALL_BITS;
    set_mode(path, Privacy::Private.restrict(mode))
}

/// Makes the file or folder at `path` read-only.
pub fn protect(path: &Path) -> io::Result<()> {
    let mode = path.metadata()?.mode() & ALL_BITS;
    if mode & WRITE_BITS == 0 { Ok(()) } else { set_mode(path, mode & !WRITE_BITS) }
}

/// Lets us empty the folder at `path`.
pub fn unprotect(path: &Path) -> io::Result<()> {
    set_mode(path, path.metadata()?.mode() & ALL_BITS | 0o700)
}

/// Gives `new` the owner and permissions of `old`, which it is about to replace.
///
/// What the file system or our rights do not allow is left out, and never so that others gain access.
pub fn inherit(old: &Path, new: &Path, privacy: Privacy, executable: Executable) {
    let (Ok(was), Ok(is)) = (old.symlink_metadata(), new.symlink_metadata()) else { return };
    if was.file_type() != is.file_type() || is.is_symlink() {
        return;
    }
    let mut mode = privacy.restrict(was.mode() & ALL_BITS);
    if is.is_file() {
        // As when a file is written in place: new code does not get the old code's rights.
        mode &= !SET_ID_BITS;
        if executable == Executable::AsCreated && (was.mode() ^ is.mode()) & 0o100 != 0 {
            let if_executable = (mode & READ_BITS) >> 2;
            mode = mode & !EXECUTE_BITS | if is.mode() & 0o100 == 0 { 0 } else { if_executable };
        }
    }
    if privacy == Privacy::Usual {
        let lists = &[ACCESS_LIST, DEFAULT_LIST][..if was.is_dir() { 2 } else { 1 }];
        let keeps_group = was.gid() == is.gid() || lchown(new, None, Some(was.gid())).is_ok();
        if !keeps_group || copy_access_lists(old, new, lists).is_err() {
            mode &= !GROUP_BITS | (mode & 0o007) << 3;
        }
    }
    let _ = set_mode(new, mode);
    if privacy == Privacy::Usual && was.uid() != is.uid() {
        let _ = lchown(new, Some(was.uid()), None);
    }
}

/// Makes files that are created in the folder `new` get the group and ACL that they would in `old`.
pub fn inherit_defaults(old: &Path, new: &Path) {
    let (Ok(was), Ok(is)) = (old.symlink_metadata(), new.symlink_metadata()) else { return };
    if !was.is_dir() {
        return;
    }
    let set_group = was.mode() & SET_GROUP_BIT;
    if set_group != 0 {
        let _ = lchown(new, None, Some(was.gid()));
    }
    if set_group != is.mode() & SET_GROUP_BIT {
        let _ = set_mode(new, is.mode() & ALL_BITS & !SET_GROUP_BIT | set_group);
    }
    let _ = copy_access_lists(old, new, &[DEFAULT_LIST]);
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// With a POSIX ACL, the group's bits are a mask for all that it names, so the two go together.
#[cfg(target_os = "linux")]
fn copy_access_lists(old: &Path, new: &Path, names: &[&str]) -> io::Result<()> {
    use rustix::fs::{XattrFlags, lgetxattr, lremovexattr, lsetxattr};
    /// Linux's XATTR_SIZE_MAX.
    const MAX_LEN: usize = 1 << 16;
    let mut buffer = [std::mem::MaybeUninit::uninit(); MAX_LEN];
    for name in names {
        let Ok((list, _)) = lgetxattr(old, *name, &mut buffer) else {
            // The new one may have got a list from its folder.
            let _ = lremovexattr(new, *name);
            continue;
        };
        lsetxattr(new, *name, list, XattrFlags::empty())?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn copy_access_lists(_: &Path, _: &Path, _: &[&str]) -> io::Result<()> {
    Ok(())
}
