//! Creating, writing and renaming files, and asking what a file system allows.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, IoSlice, Seek, SeekFrom};
use std::os::fd::AsRawFd;
pub use std::os::unix::fs::symlink;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD, OFlags};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// Creates a file that must not exist, with the permission bits `mode` less the umask.
pub fn create_file(path: &Path, mode: u32) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).mode(mode).open(path)
}

/// As [`create_file`], for a folder.
pub fn create_folder(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().mode(mode).create(path)
}

/// Opens for reading and writing. It neither follows a link nor waits on a FIFO.
pub fn open_to_update(path: &Path) -> io::Result<File> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK;
    File::options().read(true).write(true).custom_flags(flags.bits() as i32).open(path)
}

/// Writes `slices` end to end.
pub fn write_slices_at(file: &File, offset: u64, slices: &[IoSlice<'_>]) -> io::Result<()> {
    let mut slices = slices.to_vec();
    let mut rest = &mut slices[..];
    let mut offset = offset;
    IoSlice::advance_slices(&mut rest, 0);
    while !rest.is_empty() {
        let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(file, rest, offset))?;
        if written == 0 {
            return Err(ErrorKind::WriteZero.into());
        }
        IoSlice::advance_slices(&mut rest, written);
        offset += written as u64;
    }
    Ok(())
}

/// Why we may not write to the file, or in the folder, at `path`.
pub fn check_writable(path: &Path) -> io::Result<()> {
    let search = if path.is_dir() { Access::EXEC_OK } else { Access::empty() };
    Ok(rustix::fs::accessat(CWD, path, Access::WRITE_OK | search, AtFlags::EACCESS)?)
}

/// Whether `error`, from [`check_writable`], comes from permission bits and not from the mount or an attribute.
pub fn is_for_permissions(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::ACCESS)
}

/// Whether another file system, or a bind mount, starts at `path`, which is in `folder`.
pub fn is_mount_point(path: &Path, folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{StatxAttributes, StatxFlags, statx};
        if let Ok(status) = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
            && status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
        {
            return true;
        }
    }
    // A file on an overlay has a device of its own without being mounted.
    match (path.symlink_metadata(), folder.metadata()) {
        (Ok(inner), Ok(outer)) => inner.is_dir() && inner.dev() != outer.dev(),
        _ => false,
    }
}

/// The bytes that we may still write on the file system of `path`, if it says.
pub fn free_space(path: &Path) -> Option<u64> {
    let space = rustix::fs::statvfs(path).ok().filter(|space| space.f_blocks > 0)?;
    Some(space.f_bavail.saturating_mul(space.f_frsize))
}

/// The bytes of disk that a file takes, which for one with holes is less than its length.
pub fn allocated(metadata: &fs::Metadata) -> u64 {
    metadata.blocks().saturating_mul(512).min(metadata.len())
}

/// Whether any write to `file` changes its times, even through a new mapping. On tmpfs, for one, it
/// need not. So this holds only for ext4, XFS, Btrfs and F2FS.
#[cfg(target_os = "linux")]
pub fn dates_every_write(file: &File) -> bool {
    let magic = rustix::fs::fstatfs(file).map(|found| found.f_type as u32);
    matches!(magic, Ok(0xef53 | 0x5846_5342 | 0x9123_683e | 0xf2f5_2010))
}

/// Outside Linux, no file system is known to change a file's times at every write.
#[cfg(not(target_os = "linux"))]
pub fn dates_every_write(_: &File) -> bool {
    false
}

/// The longest name that `folder` takes.
pub fn longest_name(folder: &Path) -> usize {
    const USUAL: u64 = 255;
    let stated = rustix::fs::statvfs(folder).map_or(USUAL, |space| space.f_namemax);
    if stated == 0 { USUAL as usize } else { stated.min(USUAL) as usize }
}

/// Whether a file beside `file` may have `len` bytes: FAT stops at 4 GiB, and `ulimit -f` anywhere.
pub fn allows_len(mut file: &File, len: u64) -> bool {
    let within_limit = getrlimit(Resource::Fsize).current.is_none_or(|limit| len <= limit);
    let beyond = |error: io::Error| error.kind() == ErrorKind::InvalidInput;
    within_limit && !file.seek(SeekFrom::Start(len)).is_err_and(beyond)
}

/// A file in `folder` that has no name and can be given one, if the system has such files.
#[cfg(target_os = "linux")]
pub fn create_nameless(folder: &Path, mode: u32) -> Option<File> {
    let mut options = File::options();
    options.read(true).write(true).mode(mode).custom_flags(OFlags::TMPFILE.bits() as i32);
    let file = options.open(folder).ok()?;
    descriptor_path(&file).exists().then_some(file)
}

/// Only Linux has such files.
#[cfg(not(target_os = "linux"))]
pub fn create_nameless(_: &Path, _: u32) -> Option<File> {
    None
}

/// Gives a name to a file from [`create_nameless`].
pub fn link_nameless(file: &File, path: &Path) -> io::Result<()> {
    Ok(rustix::fs::linkat(CWD, descriptor_path(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// A rename that plain `rename` cannot do.
pub enum Rename {
    /// Fails if the new name is taken.
    Exclusive,
    /// Swaps the two.
    Exchange,
}

/// Not every file system can. NFS, for one, fails as [unsupported](crate::sync::is_unsupported).
#[cfg(any(target_os = "linux", target_vendor = "apple"))]
pub fn rename_with(kind: Rename, from: &Path, to: &Path) -> io::Result<()> {
    use rustix::fs::{RenameFlags, renameat_with};
    let flags = match kind {
        Rename::Exclusive => RenameFlags::NOREPLACE,
        Rename::Exchange => RenameFlags::EXCHANGE,
    };
    Ok(renameat_with(CWD, from, CWD, to, flags)?)
}

/// This system has no such rename.
#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
pub fn rename_with(_: Rename, _: &Path, _: &Path) -> io::Result<()> {
    Err(Errno::NOSYS.into())
}
