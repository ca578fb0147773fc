//! Opening and examining files that are to be read.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::OFlags;
use rustix::io::Errno;

/// What to do when a path names a symbolic link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Links {
    /// Take what it points to.
    Follow,
    /// Take the link itself, which cannot be opened.
    Keep,
}

/// What tells one file from another, whatever its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    /// The file system that it is on.
    pub device: u64,
    inode: u64,
}

impl Identity {
    /// The identity of the file that has this `metadata`.
    pub fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

/// What an ordinary edit or replacement of a file leaves different.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    /// Which file it is.
    pub identity: Identity,
    /// Its length in bytes.
    pub len: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    /// The stamp of the file that has this `metadata`.
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            identity: Identity::of(metadata),
            len: metadata.len(),
            modified: metadata.modified().ok(),
        }
    }

    /// The stamp of what `path` leads to, if that can be found.
    pub fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }
}

/// Whether nothing has written to or replaced a file between two looks at it.
///
/// The inode's number is left out, since FUSE and exFAT give out new ones at will.
pub fn is_unchanged(before: &Metadata, now: &Metadata) -> bool {
    let facts = |it: &Metadata| (it.len(), it.modified().ok(), it.ctime(), it.ctime_nsec());
    facts(before) == facts(now)
}

/// What tells the file or folder at `path` from all others, over renames and reboots.
///
/// Inode numbers are used again, so the time of birth is part of it, or where there is none the path.
pub fn lasting_identity(path: &Path) -> Option<[u8; 32]> {
    let metadata = path.symlink_metadata().ok()?;
    let mut identity = blake3::Hasher::new();
    identity.update(&metadata.ino().to_be_bytes());
    match metadata.created().ok().and_then(|born| born.duration_since(SystemTime::UNIX_EPOCH).ok())
    {
        Some(born) => identity.update(&born.as_nanos().to_be_bytes()),
        None => identity.update(path.canonicalize().ok()?.as_os_str().as_encoded_bytes()),
    };
    Some(identity.finalize().into())
}

/// The paths within the folder `root` that `keep` accepts, and whether each is a folder. A folder
/// comes before what it holds. No link within is followed, and what cannot be read is passed over.
pub fn paths_within(root: &Path, keep: impl Fn(&Path) -> bool) -> Vec<(PathBuf, bool)> {
    let (mut paths, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in root.join(&folder).read_dir().into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if keep(&path) {
                folders.extend(is_folder.then(|| path.clone()));
                paths.push((path, is_folder));
            }
        }
    }
    paths
}

/// Whether a file's owner may run it.
pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

/// Opens a path for reading, and does not hang if it is a FIFO.
pub fn open(path: &Path, links: Links) -> io::Result<File> {
    let flags = match links {
        Links::Follow => OFlags::NONBLOCK,
        Links::Keep => OFlags::NONBLOCK | OFlags::NOFOLLOW,
    };
    OpenOptions::new().read(true).custom_flags(flags.bits() as i32).open(path)
}

/// As [`open`], and refuses all but a regular file.
pub fn open_regular(path: &Path, links: Links) -> io::Result<(File, Metadata)> {
    let file = open(path, links)?;
    let metadata = file.metadata()?;
    if metadata.is_file() {
        Ok((file, metadata))
    } else {
        Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"))
    }
}

/// Whether an error from opening or reading says that no regular file is there.
pub fn is_absence(error: &io::Error) -> bool {
    let absent =
        [Errno::NOENT, Errno::NOTDIR, Errno::ISDIR, Errno::LOOP, Errno::SPIPE, Errno::NXIO];
    Errno::from_io_error(error).is_some_and(|errno| absent.contains(&errno))
}

/// Reads until `buffer` is full or the file ends, and returns the count.
pub fn read_fully(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read_at(&mut buffer[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// Fills `buffer` if the kernel holds all of those bytes in memory, and returns whether it did.
#[cfg(target_os = "linux")]
pub fn read_cached(file: &File, offset: u64, buffer: &mut [u8]) -> bool {
    use rustix::io::{ReadWriteFlags, preadv2};

    let len = buffer.len();
    match preadv2(file, &mut [io::IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT) {
        Ok(read) => read == len,
        // tmpfs lacks the flag, and has no disk to wait for. It is told by its having seals,
        // because `statfs` may itself wait for a server.
        Err(Errno::OPNOTSUPP) if rustix::fs::fcntl_get_seals(file).is_ok() => {
            read_fully(file, offset, buffer).is_ok_and(|read| read == len)
        }
        Err(_) => false,
    }
}

/// Only Linux can tell, so every read counts as one that may wait.
#[cfg(not(target_os = "linux"))]
pub fn read_cached(_: &File, _: u64, _: &mut [u8]) -> bool {
    false
}

/// The folder that `path` is in. For a bare name that is `.`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
