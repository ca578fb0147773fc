//! A listing's bytes, and the rules that make one safe to extract.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ndnseal_packet::tlv::{self, Reader};

use super::names::Dialect;
use super::{Entry, EntryKind};
use crate::unix::path_from_bytes;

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

/// Encodes `entries`, each with its size.
pub(super) fn encode(entries: &[(PathBuf, EntryKind, u64)], excludes: &[String]) -> Vec<u8> {
    let mut wire = Vec::new();
    for pattern in excludes {
        tlv::put(&mut wire, EXCLUDE, pattern.as_bytes());
    }
    for (path, kind, size) in entries {
        let path = bytes_of(path);
        let file = |hash: &[u8]| [&size.to_be_bytes(), hash, path].concat();
        match kind {
            EntryKind::Folder => tlv::put(&mut wire, FOLDER, path),
            EntryKind::File(hash) => tlv::put(&mut wire, FILE, &file(hash)),
            EntryKind::Executable(hash) => tlv::put(&mut wire, EXECUTABLE, &file(hash)),
            EntryKind::Link(target) => {
                tlv::put(&mut wire, LINK, &[path, &[0], bytes_of(target)].concat());
            }
        }
    }
    wire
}

/// The entries and the exclusions, or what is wrong with them.
pub(super) fn decode(wire: &[u8]) -> Result<(Vec<Entry>, Vec<String>), String> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut excludes = Vec::new();
    let mut folders = HashSet::from([Path::new("")]);
    let mut reader = Reader::new(wire);
    while !reader.is_empty() {
        let element = reader.element().map_err(|error| error.to_string())?;
        match element.typ {
            FOLDER | FILE | EXECUTABLE | LINK => {
                let (path, kind, size) =
                    decode_entry(element.typ, element.value).ok_or("an entry is cut short")?;
                check_entry(path, &kind)
                    .and_then(|()| check_place(path, entries.last(), &folders))
                    .map_err(|problem| format!("{path:?} {problem}"))?;
                let start = entries.last().map_or(0, |previous| previous.bytes.end);
                let end = start.checked_add(size).ok_or("its sizes overflow")?;
                if kind == EntryKind::Folder {
                    folders.insert(path);
                }
                entries.push(Entry { path: path.into(), kind, bytes: start..end });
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
    Ok((entries, excludes))
}

fn decode_entry(typ: u32, value: &[u8]) -> Option<(&Path, EntryKind, u64)> {
    match typ {
        FOLDER => Some((path_from_bytes(value), EntryKind::Folder, 0)),
        LINK => {
            let nul = value.iter().position(|&byte| byte == 0)?;
            let target = path_from_bytes(&value[nul + 1..]);
            Some((path_from_bytes(&value[..nul]), EntryKind::Link(target.into()), 0))
        }
        _ => {
            let (size, rest) = value.split_first_chunk()?;
            let (&hash, path) = rest.split_first_chunk()?;
            let kind =
                if typ == FILE { EntryKind::File(hash) } else { EntryKind::Executable(hash) };
            Some((path_from_bytes(path), kind, u64::from_be_bytes(*size)))
        }
    }
}

fn check_entry(path: &Path, kind: &EntryKind) -> Result<(), &'static str> {
    if !names_of(path).all(|name| Dialect::HERE.is_plain(name)) {
        return Err("is not a plain relative path");
    }
    let depth = names_of(path).count();
    let has_long_name = names_of(path).any(|name| name.len() > MAX_NAME_LEN);
    if bytes_of(path).len() > MAX_PATH_LEN || depth > MAX_DEPTH || has_long_name {
        return Err("is over 3,072 bytes or 256 levels, or has a name over 255 bytes");
    }
    match kind {
        EntryKind::Link(target) if !stays_inside(target, depth) => {
            Err("is a link that may lead out of the directory")
        }
        _ => Ok(()),
    }
}

fn check_place(
    path: &Path,
    previous: Option<&Entry>,
    folders: &HashSet<&Path>,
) -> Result<(), &'static str> {
    if previous.is_some_and(|previous| *previous.path >= *path) {
        return Err("is listed twice or out of order");
    }
    if !path.parent().is_some_and(|parent| folders.contains(parent)) {
        return Err("is not inside a listed folder");
    }
    Ok(())
}

/// With `..` only at its start, the target of a link at `depth` cannot climb out by way of another link.
fn stays_inside(target: &Path, depth: usize) -> bool {
    let bytes = bytes_of(target);
    let steps = names_of(target).filter(|name| !matches!(*name, b"" | b"."));
    let ups = steps.clone().take_while(|name| *name == b"..").count();
    (1..=MAX_PATH_LEN).contains(&bytes.len())
        && !bytes.starts_with(b"/")
        && ups < depth
        && steps.skip(ups).all(|name| Dialect::HERE.is_plain(name))
}

fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

fn names_of(path: &Path) -> impl Iterator<Item = &[u8]> + Clone {
    bytes_of(path).split(|&byte| byte == b'/')
}
