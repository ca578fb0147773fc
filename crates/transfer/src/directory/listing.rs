use std::collections::HashSet;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use ndnseal_packet::tlv::{self, Reader};
use ndnseal_security::{Hash, Manifest};

use crate::Error;

/// About three million entries. A listing is held in memory.
const MAX_LISTING_LEN: u64 = 256 << 20;
/// Linux's PATH_MAX and NAME_MAX, with room for the output folder's own path.
const MAX_PATH_LEN: usize = 3072;
const MAX_NAME_LEN: usize = 255;
const MAX_DEPTH: usize = 256;
const MAX_EXCLUDES: usize = 256;

const FOLDER: u32 = 161;
const FILE: u32 = 163;
const EXECUTABLE: u32 = 165;
const LINK: u32 = 167;
const EXCLUDE: u32 = 169;

/// What a published directory holds. Every path in it is relative, distinct, and inside the directory.
#[derive(Clone, Debug)]
pub struct Listing {
    entries: Vec<Entry>,
    excludes: Vec<String>,
    wire: Bytes,
}

/// One path of a [`Listing`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The path within the directory. It comes from the network: escape it before printing it.
    pub path: PathBuf,
    /// What is there.
    pub kind: EntryKind,
    /// Where its bytes are in the publication's content; empty for all but files.
    pub bytes: Range<u64>,
}

/// What an [`Entry`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryKind {
    /// A folder.
    Folder,
    /// A file with this BLAKE3 hash.
    File(Hash),
    /// An executable file with this BLAKE3 hash.
    Executable(Hash),
    /// A symbolic link with this target, which cannot lead out of the directory.
    Link(PathBuf),
}

impl Entry {
    /// The size of a file in bytes.
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

impl Listing {
    /// Reads a listing, and refuses any that could write outside its folder or to one path twice.
    pub fn decode(wire: Bytes) -> Result<Self, Error> {
        let refuse = |problem: &str| Error::BadListing(problem.into());
        let (mut entries, mut excludes) = (Vec::<Entry>::new(), Vec::new());
        let mut folders = HashSet::from([Path::new("")]);
        let mut reader = Reader::new(&wire);
        while !reader.is_empty() {
            let element = reader.element().map_err(|error| refuse(&error.to_string()))?;
            let (path, kind, size) = match element.typ {
                FOLDER | FILE | EXECUTABLE | LINK => decode_entry(element.typ, element.value)
                    .ok_or_else(|| refuse("an entry is cut short"))?,
                EXCLUDE => {
                    let pattern = str::from_utf8(element.value).ok().filter(|pattern| {
                        pattern.len() <= MAX_PATH_LEN && excludes.len() < MAX_EXCLUDES
                    });
                    excludes.push(
                        pattern
                            .ok_or_else(|| {
                                refuse("it has over 256 exclusions, or one that is not short text")
                            })?
                            .into(),
                    );
                    continue;
                }
                typ if typ > 31 && typ % 2 == 0 => continue,
                _ => return Err(refuse("it has a kind of entry that this release does not know")),
            };
            let previous = entries.last();
            let problem = if let Some(problem) = unfit(path, &kind) {
                problem
            } else if previous.is_some_and(|previous| *previous.path >= *path) {
                "is listed twice or out of order"
            } else if !path.parent().is_some_and(|parent| folders.contains(parent)) {
                "is not inside a listed folder"
            } else {
                let start = previous.map_or(0, |previous| previous.bytes.end);
                let end = start.checked_add(size).ok_or_else(|| refuse("its sizes overflow"))?;
                folders.extend((kind == EntryKind::Folder).then_some(path));
                entries.push(Entry { path: path.into(), kind, bytes: start..end });
                continue;
            };
            return Err(refuse(&format!("{path:?} {problem}")));
        }
        Ok(Self { entries, excludes, wire })
    }

    /// The entries, each folder before what it holds.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Encodes `entries`, each with its size, and checks the result as a consumer would.
    pub(crate) fn encode(
        entries: &[(PathBuf, EntryKind, u64)],
        excludes: &[String],
    ) -> Result<Self, Error> {
        let mut wire = Vec::new();
        excludes.iter().for_each(|pattern| tlv::put(&mut wire, EXCLUDE, pattern.as_bytes()));
        for (path, kind, size) in entries {
            let (path, size) = (path.as_os_str().as_bytes(), size.to_be_bytes());
            match kind {
                EntryKind::Folder => tlv::put(&mut wire, FOLDER, path),
                EntryKind::File(hash) => {
                    tlv::put(&mut wire, FILE, &[&size[..], hash, path].concat())
                }
                EntryKind::Executable(hash) => {
                    tlv::put(&mut wire, EXECUTABLE, &[&size[..], hash, path].concat())
                }
                EntryKind::Link(target) => {
                    tlv::put(&mut wire, LINK, &[path, &[0], target.as_os_str().as_bytes()].concat())
                }
            }
        }
        check_len(wire.len() as u64).and_then(|()| Self::decode(wire.into())).map_err(|error| {
            match error {
                Error::BadListing(problem) => Error::Usage(format!(
                    "the directory cannot be published: {problem}; move or exclude it"
                )),
                other => other,
            }
        })
    }

    /// The segments of `manifest` that hold its listing, or `None` if it is not a directory's.
    pub(crate) fn segments(manifest: &Manifest) -> Result<Option<Range<u64>>, Error> {
        let Some(len) = manifest.listing_len() else { return Ok(None) };
        check_len(len)?;
        let segmentation = manifest.segmentation();
        Ok(Some(segmentation.segments_of(segmentation.length() - len..segmentation.length())))
    }

    /// Reads the listing that ends `trailer`, the content of those [`segments`](Self::segments).
    pub(crate) fn from_trailer(manifest: &Manifest, trailer: &Bytes) -> Result<Self, Error> {
        let len = manifest.listing_len().unwrap_or(0);
        let listing = Self::decode(trailer.slice(trailer.len() - len as usize..))?;
        if listing.files_len() != manifest.segmentation().length() - len {
            return Err(Error::BadListing("its sizes do not add up to the signed length".into()));
        }
        Ok(listing)
    }

    pub(crate) fn wire(&self) -> &Bytes {
        &self.wire
    }

    pub(crate) fn excludes(&self) -> &[String] {
        &self.excludes
    }

    /// The size of all files together, which is where the listing starts in the content.
    pub(crate) fn files_len(&self) -> u64 {
        self.entries.last().map_or(0, |entry| entry.bytes.end)
    }

    pub(crate) fn position(&self, path: &Path) -> Option<usize> {
        self.entries.binary_search_by(|entry| entry.path.as_path().cmp(path)).ok()
    }
}

fn check_len(len: u64) -> Result<(), Error> {
    if len <= MAX_LISTING_LEN {
        Ok(())
    } else {
        Err(Error::BadListing("its listing is larger than 256 MiB".into()))
    }
}

fn decode_entry(typ: u32, value: &[u8]) -> Option<(&Path, EntryKind, u64)> {
    let path = |bytes| Path::new(OsStr::from_bytes(bytes));
    Some(match typ {
        FOLDER => (path(value), EntryKind::Folder, 0),
        LINK => {
            let nul = value.iter().position(|&byte| byte == 0)?;
            (path(&value[..nul]), EntryKind::Link(path(&value[nul + 1..]).into()), 0)
        }
        _ => {
            let (size, rest) = value.split_first_chunk()?;
            let (&hash, rest) = rest.split_first_chunk()?;
            (
                path(rest),
                if typ == FILE { EntryKind::File(hash) } else { EntryKind::Executable(hash) },
                u64::from_be_bytes(*size),
            )
        }
    })
}

/// Why an entry may not be listed, if it may not.
fn unfit(path: &Path, kind: &EntryKind) -> Option<&'static str> {
    let bytes = path.as_os_str().as_bytes();
    let names = || bytes.split(|&byte| byte == b'/');
    if bytes.contains(&0) || names().any(|name| matches!(name, b"" | b"." | b"..")) {
        return Some("is not a plain relative path");
    }
    let depth = names().count();
    if bytes.len() > MAX_PATH_LEN
        || depth > MAX_DEPTH
        || names().any(|name| name.len() > MAX_NAME_LEN)
    {
        return Some("is over 3,072 bytes or 256 levels, or has a name over 255 bytes");
    }
    let EntryKind::Link(target) = kind else { return None };
    // With `..` only at its start, a target cannot climb out by way of another link.
    let steps = target.components().filter(|step| *step != Component::CurDir);
    let ups = steps.clone().take_while(|step| *step == Component::ParentDir).count();
    let inside = ups < depth && steps.skip(ups).all(|step| matches!(step, Component::Normal(_)));
    let target = target.as_os_str().as_bytes();
    (!inside || target.contains(&0) || !(1..=MAX_PATH_LEN).contains(&target.len()))
        .then_some("is a link that may lead out of the directory")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(entries: &[(&str, EntryKind)]) -> Result<Listing, Error> {
        Listing::encode(
            &entries.iter().map(|(path, kind)| (path.into(), kind.clone(), 1)).collect::<Vec<_>>(),
            &[],
        )
    }

    #[test]
    fn no_listing_reaches_outside_its_folder_or_names_a_path_twice() {
        let (file, folder) = (|| EntryKind::File([0; 32]), || EntryKind::Folder);
        let link = |target: &str| EntryKind::Link(target.into());
        assert_eq!(
            listing(&[("a", folder()), ("a/b", link("../a.c")), ("a.c", file())])
                .unwrap()
                .files_len(),
            1
        );
        for path in ["/etc/x", "../x", "..", ".", "", "a/", "./a", "a\0b", "a/b", &"x".repeat(256)]
        {
            assert!(listing(&[(path, file())]).is_err(), "{path}");
        }
        for hostile in [
            [("a", folder()), ("a/../../x", file())],
            [("a", folder()), ("a//x", file())],
            [("a", file()), ("a", file())],
            [("a", folder()), ("a", link("b"))],
            [("b", file()), ("a", file())],
            [("a", file()), ("a/b", file())],
            [("a", link(".")), ("a/b", file())],
            [("a", folder()), ("a/b", link("../.."))],
            [("a", link(".")), ("b", link("a/.."))],
            [("a", folder()), ("b", link("/etc"))],
            [("a", folder()), ("b", link(""))],
        ] {
            assert!(listing(&hostile).is_err(), "{hostile:?}");
        }
    }
}
