//! Where a file is built, and how it then gets its name.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::access::{self, Executable, Privacy};
use crate::read::folder_of;
use crate::sync::{is_unsupported, sync};
use crate::write::{self, Rename, check_writable, rename_with};
use crate::{Context, FileError};

/// How a finished file can get to its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstallMethod {
    /// By a rename from beside it, so that it appears whole.
    Rename,
    /// From beside it, by a copy over a file that cannot be renamed over, such as a bind mount.
    Overwrite,
    /// Likewise, from our own folder, because nothing can be created beside it.
    OverwriteFromAfar,
}

impl InstallMethod {
    /// The method for `path`, or why there is none. Errors name `shown`.
    pub fn to(path: &Path, shown: &Path, privacy: Privacy) -> Result<Self, FileError> {
        let folder = folder_of(path);
        let in_folder = check_writable(folder);
        let existing = match path.symlink_metadata() {
            Ok(existing) if existing.is_file() => existing,
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(error).doing("write", shown);
            }
            _ => return in_folder.map(|()| Self::Rename).doing("write", shown),
        };
        let is_movable = is_movable(path, &existing);
        match check_writable(path) {
            Err(error) if !is_movable || !write::is_for_permissions(&error) => {
                Err(error).doing("write", shown)
            }
            _ if is_movable => Ok(Self::Rename),
            _ if privacy == Privacy::Private && !access::may_change_permissions(&existing) => {
                Err(FileError::NotPrivate(shown.into()))
            }
            _ if in_folder.is_ok() => Ok(Self::Overwrite),
            _ => Ok(Self::OverwriteFromAfar),
        }
    }

    /// The path beside which the file for `path` is to be built.
    pub fn site(self, path: &Path) -> io::Result<PathBuf> {
        if self != Self::OverwriteFromAfar {
            return Ok(path.into());
        }
        let id = blake3::hash(path.canonicalize()?.as_os_str().as_encoded_bytes());
        Ok(own_folder()?.join(&id.to_hex()[..32]))
    }
}

/// Whether what is at `path` can be renamed, or be renamed over.
pub fn is_movable(path: &Path, existing: &fs::Metadata) -> bool {
    let folder = folder_of(path);
    let is_held = |folder: fs::Metadata| access::is_held_by_sticky_bit(existing, &folder);
    check_writable(folder).is_ok()
        && !write::is_mount_point(path, folder)
        && !folder.metadata().is_ok_and(is_held)
}

/// What `path` leads to, if it is a link to something: like `cp`, we write through it and keep it.
pub fn through_links(path: &Path) -> io::Result<PathBuf> {
    // Without its slash, `link/` is seen to be a link.
    let path: PathBuf = path.components().collect();
    let needs_resolving = path.file_name().is_none() || path.is_symlink() && path.exists();
    if needs_resolving { path.canonicalize() } else { Ok(path) }
}

/// Moves the file `from` over `to`, which keeps its permissions.
pub fn replace_file(
    from: &Path,
    to: &Path,
    privacy: Privacy,
    executable: Executable,
) -> io::Result<()> {
    // Opened first, since the permissions that it inherits may not let us.
    let mut source = File::open(from)?;
    access::inherit(to, from, privacy, executable);
    match fs::rename(from, to) {
        Err(error) if rename_is_no_way(&error) && to.is_file() => {
            if privacy == Privacy::Private {
                access::make_private(to)?;
            }
            // Not emptied first, so that the space that it has stays its own.
            copy(&mut source, File::options().write(true).open(to)?)?;
            fs::remove_file(from)
        }
        Err(error) if rename_is_no_way(&error) => move_new(from, to),
        outcome => outcome,
    }
}

/// Moves the file, link or folder `from` to `to`, unless that exists.
pub fn move_new(from: &Path, to: &Path) -> io::Result<()> {
    let renamed = match rename_with(Rename::Exclusive, from, to) {
        Err(_) if to.symlink_metadata().is_ok() => return Err(ErrorKind::AlreadyExists.into()),
        Err(error) if is_unsupported(&error) => fs::rename(from, to),
        outcome => outcome,
    };
    match renamed {
        Err(error) if rename_is_no_way(&error) => move_by_copying(from, to),
        outcome => outcome,
    }
}

/// For a folder of an overlay's lower layer, and for object stores, which have no rename.
fn move_by_copying(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = from.symlink_metadata()?;
    if metadata.is_dir() {
        write::create_folder(to, Privacy::Private.executable_mode())?;
        for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
            move_new(&entry.path(), &to.join(entry.file_name()))?;
        }
    } else if metadata.is_symlink() {
        write::symlink(fs::read_link(from)?, to)?;
    } else if metadata.is_file() {
        let mut source = File::open(from)?;
        if let Err(error) = copy(&mut source, write::create_file(to, Privacy::Private.file_mode())?)
        {
            let _ = fs::remove_file(to);
            return Err(error);
        }
    } else {
        return Err(io::Error::other(format!("{from:?} is a socket, pipe or device")));
    }
    access::inherit(from, to, Privacy::Usual, Executable::AsReplaced);
    if metadata.is_dir() { fs::remove_dir(from) } else { fs::remove_file(from) }
}

fn copy(source: &mut File, mut target: File) -> io::Result<()> {
    let len = io::copy(source, &mut target)?;
    if target.metadata()?.len() > len {
        target.set_len(len)?;
    }
    sync(&target)
}

fn rename_is_no_way(error: &io::Error) -> bool {
    use ErrorKind::{CrossesDevices, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    is_unsupported(error)
        || matches!(
            error.kind(),
            CrossesDevices | PermissionDenied | ReadOnlyFilesystem | ResourceBusy
        )
}

/// `path` with `suffix` added to its last component, even if it is written `dir/` or `.`.
pub fn beside(path: &Path, suffix: &str) -> Result<PathBuf, FileError> {
    let path = if path.file_name().is_some() {
        path.into()
    } else {
        path.canonicalize().doing("find", path)?
    };
    let mut name = path.file_name().map(OsString::from).unwrap_or_default();
    name.push(suffix);
    Ok(path.with_file_name(name))
}

/// `path` with `suffix` added, and its name shortened if the two together would be too long.
pub fn side_file(path: &Path, suffix: &str) -> Result<PathBuf, FileError> {
    let whole = beside(path, suffix)?;
    let name = whole.file_name().unwrap_or_default();
    if name.len() <= write::longest_name(folder_of(&whole)) {
        return Ok(whole);
    }
    let start: String = name.to_string_lossy().chars().take(16).collect();
    let id = blake3::hash(name.as_encoded_bytes());
    Ok(whole.with_file_name(format!("{start}-{}{suffix}", &id.to_hex()[..16])))
}

/// Where large temporary files go. `/tmp` is often memory, which they must not fill.
pub fn spool_folder() -> PathBuf {
    let on_disk = Path::new("/var/tmp");
    if std::env::var_os("TMPDIR").is_none() && check_writable(on_disk).is_ok() {
        on_disk.into()
    } else {
        std::env::temp_dir()
    }
}

/// A folder that only this user can enter, and that the next run finds again.
pub fn own_folder() -> io::Result<PathBuf> {
    let folder = spool_folder().join(format!("ndnseal-{}", access::user()));
    let created = write::create_folder(&folder, Privacy::Private.executable_mode());
    if folder.symlink_metadata().is_ok_and(|found| found.is_dir() && access::is_private(&found)) {
        return Ok(folder);
    }
    let cause = created.err().map_or("it is not private".into(), |error| error.to_string());
    Err(io::Error::other(format!(
        "its folder is not writable, and neither is {folder:?} ({cause}); set TMPDIR to a folder to work in"
    )))
}

/// Names `shown` in the error of a move.
pub fn blame(shown: &Path, moved: io::Result<()>) -> Result<(), FileError> {
    match moved {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Err(FileError::Exists(shown.into()))
        }
        other => other.doing("write", shown),
    }
}
