//! A listing's bytes, and the rules that make one safe to extract.

use std::path::{Path, PathBuf};

use ndnseal_packet::tlv::{self, Reader};
use ndnseal_security::Hash;

use super::EntryKind;
use super::names::Dialect;
use crate::ListingError;

/// Linux's PATH_MAX and NAME_MAX, with room for the output folder's own path.
const MAX_PATH_LEN: usize = 3072;
const MAX_NAME_LEN: usize = 255;
const MAX_DEPTH: usize = 256;
/// The most exclusions in a listing.
pub const MAX_EXCLUDES: usize = 256;

const FOLDER: u32 = 161;
const FILE: u32 = 163;
const EXECUTABLE: u32 = 165;
const LINK: u32 = 167;
const EXCLUDE: u32 = 169;

/// Appends the exclusions, which come before the entries.
pub fn put_exclusions(wire: &mut Vec<u8>, patterns: &[String]) {
    for pattern in patterns {
        tlv::put(wire, EXCLUDE, pattern.as_bytes());
    }
}

/// Appends an entry. Paths must ascend name by name, and each folder must be listed.
pub fn put_entry(wire: &mut Vec<u8>, path: &Path, kind: &EntryKind, size: u64) {
    let path = bytes_of(path);
    let file = |hash: &[u8]| [&size.to_be_bytes(), hash, path].concat();
    match kind {
        EntryKind::Folder => tlv::put(wire, FOLDER, path),
        EntryKind::File(hash) => tlv::put(wire, FILE, &file(hash)),
        EntryKind::Executable(hash) => tlv::put(wire, EXECUTABLE, &file(hash)),
        EntryKind::Link(target) => tlv::put(wire, LINK, &[path, &[0], bytes_of(target)].concat()),
    }
}

/// Sets the hash of the entry at an offset from the [`EntryTable`] of `wire`, if it is a file.
pub(super) fn set_hash(wire: &mut [u8], offset: u32, hash: &Hash) {
    let entry = &mut wire[offset as usize..];
    let element = Reader::new(entry).element().expect("it was decoded before");
    if matches!(element.typ, FILE | EXECUTABLE) {
        let start = element.wire.len() - element.value.len() + size_of::<u64>();
        entry[start..][..hash.len()].copy_from_slice(hash);
    }
}

/// Twelve bytes for each entry, in place of a decoded copy.
#[derive(Clone, Debug, Default)]
pub(super) struct EntryTable {
    /// Where it starts in the listing.
    pub(super) offsets: Vec<u32>,
    /// Where its bytes end in the content.
    pub(super) ends: Vec<u64>,
}

/// The entry at an offset from the [`EntryTable`] of `wire`.
pub(super) fn entry_at(wire: &[u8], offset: u32) -> (&[u8], EntryKind) {
    let element = Reader::new(&wire[offset as usize..]).element().ok();
    let entry = element.and_then(|element| decode_entry(element.typ, element.value));
    let (path, kind, _) = entry.expect("it was decoded before");
    (path, kind)
}

/// The entries and the exclusions, or what is wrong with them. `wire` is under 4 GiB.
pub(super) fn decode(wire: &[u8]) -> Result<(EntryTable, Vec<String>), ListingError> {
    let mut index = EntryTable::default();
    let mut excludes = Vec::new();
    // The last path, and the innermost folder that it is or is in.
    let (mut previous, mut folder) = (&[][..], &[][..]);
    let mut reader = Reader::new(wire);
    while !reader.is_empty() {
        let offset = wire.len() - reader.rest().len();
        let element = reader.element().map_err(|error| ListingError(error.to_string()))?;
        match element.typ {
            FOLDER | FILE | EXECUTABLE | LINK => {
                let (path, kind, size) =
                    decode_entry(element.typ, element.value).ok_or("an entry is cut short")?;
                let parent = check(path, &kind)
                    .and_then(|()| check_place(path, previous, folder))
                    .map_err(|problem| ListingError(format!("{:?} {problem}", to_path(path))))?;
                let start = index.ends.last().unwrap_or(&0);
                index.ends.push(start.checked_add(size).ok_or("its sizes overflow")?);
                index.offsets.push(offset as u32);
                previous = path;
                folder = if kind == EntryKind::Folder { path } else { parent };
            }
            EXCLUDE => match str::from_utf8(element.value) {
                Ok(pattern) if pattern.len() <= MAX_PATH_LEN && excludes.len() < MAX_EXCLUDES => {
                    excludes.push(pattern.into());
                }
                _ => return Err("it has over 256 exclusions, or one that is not short text".into()),
            },
            typ if typ > 31 && typ % 2 == 0 => {}
            _ => return Err("it has a kind of entry that this release does not know".into()),
        }
    }
    Ok((index, excludes))
}

fn decode_entry(typ: u32, value: &[u8]) -> Option<(&[u8], EntryKind, u64)> {
    match typ {
        FOLDER => Some((value, EntryKind::Folder, 0)),
        LINK => {
            let nul = value.iter().position(|&byte| byte == 0)?;
            let target = to_path(&value[nul + 1..]);
            Some((&value[..nul], EntryKind::Link(target), 0))
        }
        _ => {
            let (size, rest) = value.split_first_chunk()?;
            let (&hash, path) = rest.split_first_chunk()?;
            let kind =
                if typ == FILE { EntryKind::File(hash) } else { EntryKind::Executable(hash) };
            Some((path, kind, u64::from_be_bytes(*size)))
        }
    }
}

/// Checks that a listing may hold this entry. The error completes a sentence that starts with its path.
pub fn check_entry(path: &Path, kind: &EntryKind) -> Result<(), &'static str> {
    check(bytes_of(path), kind)
}

fn check(path: &[u8], kind: &EntryKind) -> Result<(), &'static str> {
    if !names_of(path).all(|name| Dialect::HERE.is_plain(name)) {
        return Err("is not a plain relative path");
    }
    let depth = names_of(path).count();
    let has_long_name = names_of(path).any(|name| name.len() > MAX_NAME_LEN);
    if path.len() > MAX_PATH_LEN || depth > MAX_DEPTH || has_long_name {
        return Err("is over 3,072 bytes or 256 levels, or has a name over 255 bytes");
    }
    match kind {
        EntryKind::Link(target) if !stays_inside(bytes_of(target), depth) => {
            Err("is a link that may lead out of the directory")
        }
        _ => Ok(()),
    }
}

/// Returns the parent of `path`. As paths ascend, a listed one is `folder` or above it.
fn check_place<'a>(
    path: &'a [u8],
    previous: &[u8],
    folder: &[u8],
) -> Result<&'a [u8], &'static str> {
    if names_of(previous).ge(names_of(path)) {
        return Err("is listed twice or out of order");
    }
    let parent = &path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)];
    let is_listed =
        parent.is_empty() || matches!(folder.strip_prefix(parent), Some([] | [b'/', ..]));
    if is_listed { Ok(parent) } else { Err("is not inside a listed folder") }
}

/// With `..` only at its start, the target of a link at `depth` cannot climb out by way of another link.
fn stays_inside(target: &[u8], depth: usize) -> bool {
    let steps = names_of(target).filter(|name| !matches!(*name, b"" | b"."));
    let ups = steps.clone().take_while(|name| *name == b"..").count();
    (1..=MAX_PATH_LEN).contains(&target.len())
        && !target.starts_with(b"/")
        && ups < depth
        && steps.skip(ups).all(|name| Dialect::HERE.is_plain(name))
}

pub(super) fn names_of(path: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    path.split(|&byte| byte == b'/')
}

pub(crate) fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

#[cfg(unix)]
pub(crate) fn to_path(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(not(unix))]
pub(crate) fn to_path(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}
