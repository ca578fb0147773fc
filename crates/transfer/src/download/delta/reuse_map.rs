//! A guess at a publication's content, pieced together from older files and loose bytes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use ndnseal_content::reader::{ContentReader, len, overlap};
use ndnseal_format::RangeSet;

use super::files::{OldFile, OldFileLocation, OpenFile};
use crate::ContentError;

/// Where some bytes are to be had.
#[derive(Clone, Debug)]
pub(crate) enum ReuseOrigin {
    /// In the old file of this number, from this offset.
    File(usize, u64),
    Memory(Bytes),
}

impl ReuseOrigin {
    fn after(&self, count: u64) -> Self {
        match self {
            Self::File(file, offset) => Self::File(*file, offset + count),
            Self::Memory(bytes) => Self::Memory(bytes.slice(count as usize..)),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ReuseMap {
    files: Arc<[OldFile]>,
    /// Each piece's end and place, by its start. No two overlap.
    pieces: BTreeMap<u64, (u64, ReuseOrigin)>,
}

impl ReuseMap {
    pub(super) fn new(files: Arc<[OldFile]>) -> Self {
        Self { files, pieces: BTreeMap::new() }
    }

    /// Takes from `place` those of `bytes` that it lacks.
    pub(super) fn fill(&mut self, bytes: Range<u64>, place: &ReuseOrigin) {
        let present: RangeSet = self.pieces_in(bytes.clone()).map(|(piece, _)| piece).collect();
        for gap in RangeSet::from(bytes.clone()).without(&present).iter() {
            self.insert(gap.clone(), place.after(gap.start - bytes.start));
        }
    }

    /// Takes from `other` those of `bytes` that it lacks.
    pub(super) fn fill_from(&mut self, other: &Self, bytes: Range<u64>) {
        for (piece, place) in other.pieces_in(bytes) {
            self.fill(piece, &place);
        }
    }

    /// The bytes that it has a guess for.
    pub(crate) fn bytes(&self) -> RangeSet {
        self.pieces.iter().map(|(&start, &(end, _))| start..end).collect()
    }

    /// Its pieces within `bytes`, where all old files are parts of one stored content. That
    /// content stands as file 0, so files that follow each other in both make one piece.
    pub(super) fn in_stored_content(&self, bytes: &RangeSet) -> Vec<(Range<u64>, ReuseOrigin)> {
        let mut joined = Self::new(Arc::new([]));
        for (piece, place) in bytes.iter().flat_map(|run| self.pieces_in(run)) {
            let place = match place {
                ReuseOrigin::File(file, offset) => match self.files[file].place {
                    OldFileLocation::Stored(_, start) => ReuseOrigin::File(0, start + offset),
                    OldFileLocation::Path(_) => continue,
                },
                loose => loose,
            };
            joined.insert(piece, place);
        }
        joined.pieces_in(0..u64::MAX).collect()
    }

    /// For each old file, the bytes of it that are in use.
    pub(super) fn used(&self) -> Vec<RangeSet> {
        let mut used = vec![Vec::new(); self.files.len()];
        for (&start, (end, place)) in &self.pieces {
            if let &ReuseOrigin::File(file, offset) = place {
                used[file].push(offset..offset + (end - start));
            }
        }
        used.into_iter().map(RangeSet::from_iter).collect()
    }

    /// Joins the piece before, where this one continues it.
    fn insert(&mut self, bytes: Range<u64>, place: ReuseOrigin) {
        if let ReuseOrigin::File(file, offset) = place
            && let Some((start, (end, ReuseOrigin::File(same, before)))) =
                self.pieces.range_mut(..bytes.start).next_back()
            && (*end, *same, *before + (*end - start)) == (bytes.start, file, offset)
        {
            *end = bytes.end;
        } else {
            self.pieces.insert(bytes.start, (bytes.end, place));
        }
    }

    /// The pieces, cut to `bytes`.
    fn pieces_in(&self, bytes: Range<u64>) -> impl Iterator<Item = (Range<u64>, ReuseOrigin)> {
        let before = self.pieces.range(..bytes.start).next_back();
        let pieces = before.into_iter().chain(self.pieces.range(bytes.clone()));
        pieces.filter_map(move |(&start, (end, place))| {
            let within = start.max(bytes.start)..bytes.end.min(*end);
            (!within.is_empty()).then(|| (within.clone(), place.after(within.start - start)))
        })
    }
}

/// A file that has gone, or cannot be read, reads as zeros. Those fail verification, and are fetched.
impl ContentReader for ReuseMap {
    fn path(&self) -> &Path {
        Path::new("the older copy")
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, ContentError> {
        let mut opened: Option<(usize, OpenFile)> = None;
        let mut filled = 0;
        let mut count = 0;
        for (piece, place) in self.pieces_in(offset..offset + buffer.len() as u64) {
            let (_, part) = overlap(&piece, offset, buffer.len());
            buffer[filled..part.start].fill(0);
            let read = match place {
                ReuseOrigin::Memory(bytes) => {
                    buffer[part.clone()].copy_from_slice(&bytes[..len(&piece)]);
                    part.len()
                }
                ReuseOrigin::File(number, at) => {
                    if opened.as_ref().is_none_or(|(open, _)| *open != number) {
                        opened = self.files[number].open().ok().map(|file| (number, file));
                    }
                    opened
                        .as_ref()
                        .map_or(0, |(_, file)| file.read_at(at, &mut buffer[part.clone()]))
                }
            };
            filled = part.start + read;
            count += read;
        }
        buffer[filled..].fill(0);
        Ok(count == buffer.len())
    }
}
