//! A version's chunk map: where each chunk of its content is stored, in order.
//!
//! The map is cut into pages, and the head of the version's file says where in the content each
//! page starts. So the chunks of any range take one read. The map is not signed, and gets no trust.

use std::ops::Range;

use crate::Error;
use crate::pack::ChunkRef;

/// No map has more entries. At the mean size of a chunk they hold over 40 TiB.
pub const MAX_ENTRIES: u64 = 1 << 28;
/// A page is 6 KiB, for some 20 MiB of content, unless there would be more than [`MAX_PAGES`].
const MIN_PAGE_ENTRIES: u64 = 128;
const MAX_PAGES: u64 = 4096;
const ENTRY_LEN: u64 = ChunkRef::ENCODED_LEN as u64;

/// What the head of a version's file says of its chunk map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapPages {
    entries: u64,
    /// The offset in the content of each page's first chunk.
    starts: Vec<u64>,
}

impl MapPages {
    /// Those of the map of `chunks`.
    pub fn new(chunks: &[ChunkRef]) -> Self {
        let entries = chunks.len() as u64;
        let mut starts = Vec::new();
        let mut start = 0;
        for page in chunks.chunks(page_entries(entries) as usize) {
            starts.push(start);
            start += page.iter().map(|chunk| u64::from(chunk.len)).sum::<u64>();
        }
        Self { entries, starts }
    }

    /// The size of the map.
    pub fn map_len(&self) -> u64 {
        self.entries * ENTRY_LEN
    }

    /// The pages with a chunk of `bytes`, which lie within the content.
    pub fn under(&self, bytes: Range<u64>) -> Range<usize> {
        let first = self.starts.partition_point(|&start| start <= bytes.start).saturating_sub(1);
        let end = self.starts.partition_point(|&start| start < bytes.end);
        if bytes.is_empty() { first..first } else { first..end }
    }

    /// Where `pages` are, from the start of the map. They are cut off at its end.
    pub fn bytes_of(&self, pages: Range<usize>) -> Range<u64> {
        let page_len = page_entries(self.entries) * ENTRY_LEN;
        let offset = |page: usize| self.map_len().min(page as u64 * page_len);
        offset(pages.start)..offset(pages.end)
    }

    /// The chunks of page `number`, each with its offset in content of this `length`.
    ///
    /// They reach exactly to the next page's first chunk, or to the end of the content.
    pub fn decode_page(
        &self,
        number: usize,
        length: u64,
        page: &[u8],
    ) -> Result<Vec<(u64, ChunkRef)>, Error> {
        let mut start = *self.starts.get(number).ok_or(Error::Damaged)?;
        let mut chunks = Vec::new();
        for entry in page.as_chunks().0 {
            let chunk = ChunkRef::decode(entry)?;
            chunks.push((start, chunk));
            start = start.checked_add(chunk.len.into()).ok_or(Error::Damaged)?;
        }
        let end = self.starts.get(number + 1).copied().unwrap_or(length);
        if start == end { Ok(chunks) } else { Err(Error::Damaged) }
    }

    /// Whether the pages start at zero, ascend, and cover content of this `length`.
    pub(crate) fn cover(&self, length: u64) -> bool {
        self.starts.first().copied().unwrap_or(length) == 0
            && self.starts.iter().chain([&length]).is_sorted_by(|a, b| a < b)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        [&self.entries].into_iter().chain(&self.starts).flat_map(|it| it.to_be_bytes()).collect()
    }

    /// Also returns what follows.
    pub(crate) fn decode(bytes: &[u8]) -> Result<(Self, &[u8]), Error> {
        let (entries, rest) = bytes.split_first_chunk().ok_or(Error::Truncated)?;
        let entries = u64::from_be_bytes(*entries);
        if entries > MAX_ENTRIES {
            return Err(Error::Damaged);
        }
        let len = entries.div_ceil(page_entries(entries)) as usize * size_of::<u64>();
        let (starts, rest) = rest.split_at_checked(len).ok_or(Error::Truncated)?;
        let starts = starts.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect();
        Ok((Self { entries, starts }, rest))
    }
}

/// The map of `chunks`.
pub fn encode(chunks: &[ChunkRef]) -> Vec<u8> {
    let mut map = Vec::with_capacity(chunks.len() * ChunkRef::ENCODED_LEN);
    chunks.iter().for_each(|chunk| chunk.encode(&mut map));
    map
}

fn page_entries(entries: u64) -> u64 {
    MIN_PAGE_ENTRIES.max(entries.div_ceil(MAX_PAGES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_under_any_range_hold_its_chunks() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 1, 127, 128, 129, 700] {
            let chunk =
                |len| ChunkRef { pack: [1; 32], pack_len: 99, offset: 12, stored_len: 1, len };
            let chunks: Vec<_> = (0..count).map(|_| chunk(random.u32(1..50))).collect();
            let length = chunks.iter().map(|it| u64::from(it.len)).sum();
            let (pages, map) = (MapPages::new(&chunks), encode(&chunks));
            assert_eq!(MapPages::decode(&pages.encode()).unwrap().0, pages);
            assert!(pages.cover(length) && pages.cover(0) == (count == 0));

            let decode = |number: usize, length| {
                let bytes = pages.bytes_of(number..number + 1);
                pages.decode_page(number, length, &map[bytes.start as usize..bytes.end as usize])
            };
            let all = pages.under(0..length).flat_map(|number| decode(number, length).unwrap());
            assert!(all.map(|(_, chunk)| chunk).eq(chunks.iter().copied()));
            for at in 0..length {
                let under = pages.under(at..at + 1);
                assert_eq!(under.len(), 1);
                let page = decode(under.start, length).unwrap();
                assert!(
                    page.iter()
                        .any(|&(start, it)| (start..start + u64::from(it.len)).contains(&at))
                );
            }
            assert!(decode(pages.starts.len().saturating_sub(1), length + 1).is_err());
        }
    }
}
