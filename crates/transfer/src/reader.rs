//! A publication as a seekable file.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io::{self, ErrorKind, SeekFrom};
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use ndnseal_security::{Fault, VerifiedSegment};
use tokio::io::{AsyncRead, AsyncSeek, ReadBuf};

use crate::client::Fetch;
use crate::download::plaintext::Plaintext;
use crate::{Client, DownloadOptions, Error, FetchStats, Subject};

/// Sequential reads that fetch only what they need. A format's reader often takes a length, a header
/// and a body in a row before it jumps, and a buffer splits the body in two.
const EXACT_READS: u64 = 4;

/// A file, or a range of one, as [`AsyncRead`] and [`AsyncSeek`] over verified bytes.
///
/// It fetches what a read needs, and further ahead once several reads have been sequential. Errors
/// come as [`io::Error`]s that wrap an [`Error`].
#[derive(Debug)]
pub struct Reader {
    fetch: Fetch,
    plaintext: Plaintext,
    /// What it reads of the plaintext.
    bytes: Range<u64>,
    /// Counted from the first of `bytes`.
    position: u64,
    /// The segments asked for and not yet opened, and those of them that have come.
    ahead: Range<u64>,
    arrived: BTreeMap<u64, VerifiedSegment>,
    /// Half of the window, which leaves the rest for other fetches.
    max_ahead: u64,
    /// Segments opened since the last jump.
    streak: u64,
    /// Reads that have needed a segment since then, and where in the plaintext the last of them ends.
    reads: u64,
    read_end: u64,
    /// The segment opened last, and where it is in the plaintext.
    current: Bytes,
    current_bytes: Range<u64>,
}

impl Client {
    /// A [`Reader`] of a file, a range of it, or one file of a directory.
    ///
    /// A directory of which no file is chosen reads as its files end to end, at the offsets that its
    /// [`Listing`](crate::Listing) gives.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// use tokio::io::{AsyncReadExt, AsyncSeekExt};
    ///
    /// let mut reader = client.reader(&site, "docs/index").await?;
    /// reader.seek(std::io::SeekFrom::End(-4)).await?;
    /// let mut rest = String::new();
    /// reader.read_to_string(&mut rest).await?;
    /// assert_eq!(rest, "come");
    /// # Ok(()) }
    /// ```
    pub async fn reader<'a>(
        &self,
        subject: impl Into<Subject<'a>>,
        options: impl Into<DownloadOptions>,
    ) -> Result<Reader, Error> {
        let options = options.into();
        let snapshot = self.open_to_read(subject.into(), &options).await?;
        let bytes = if !options.is_selective() {
            snapshot.plaintext.file_bytes()
        } else {
            snapshot.span(&options)?.bytes
        };
        Ok(Reader::new(self, snapshot.plaintext, bytes))
    }
}

impl Reader {
    pub(crate) fn new(client: &Client, plaintext: Plaintext, bytes: Range<u64>) -> Self {
        Self {
            fetch: client.segments(plaintext.manifest()),
            plaintext,
            bytes,
            position: 0,
            ahead: 0..0,
            arrived: BTreeMap::new(),
            max_ahead: client.options().window.div_ceil(2).max(1) as u64,
            streak: 0,
            reads: 0,
            read_end: 0,
            current: Bytes::new(),
            current_bytes: 0..0,
        }
    }

    /// The number of bytes that it reads.
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// What the reads have cost so far.
    pub fn stats(&self) -> FetchStats {
        self.fetch.stats()
    }

    /// The next of the `wanted` bytes that the caller is about to read, without a copy: at most a
    /// segment, and nothing only at the end. Cancel-safe.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// let mut reader = client.reader(&notes, ..).await?;
    /// assert_eq!(reader.chunk(5).await?, "hello");
    /// assert_eq!(reader.chunk(100).await?, ", world");
    /// # Ok(()) }
    /// ```
    pub async fn chunk(&mut self, wanted: u64) -> Result<Bytes, Error> {
        let part = poll_fn(|cx| self.poll_advance(cx, wanted)).await?;
        Ok(self.current.slice(part))
    }

    /// Moves past the first of `wanted` bytes, and gives their place in the current segment.
    fn poll_advance(
        &mut self,
        cx: &mut Context<'_>,
        wanted: u64,
    ) -> Poll<Result<Range<usize>, Error>> {
        let start = self.bytes.start.saturating_add(self.position);
        let end = self.bytes.end.min(start.saturating_add(wanted));
        if start >= end {
            return Poll::Ready(Ok(0..0));
        }
        if !self.current_bytes.contains(&start) {
            let needed = self.plaintext.segments_of(start..end);
            self.request(needed.clone(), end);
            ready!(self.poll_open(cx, needed.start))?;
        }
        let count = end.min(self.current_bytes.end) - start;
        let within = (start - self.current_bytes.start) as usize;
        self.position += count;
        Poll::Ready(Ok(within..within + count as usize))
    }

    /// Asks for `needed`, which a read up to `read_end` needs, and for what should follow it.
    fn request(&mut self, needed: Range<u64>, read_end: u64) {
        if !(self.ahead.start..=self.ahead.end).contains(&needed.start) {
            self.fetch.cancel();
            self.ahead = needed.start..needed.start;
            self.streak = 0;
            self.reads = 0;
            self.arrived.clear();
        }
        if read_end != self.read_end {
            self.read_end = read_end;
            self.reads += 1;
        }
        self.ahead.start = needed.start;
        self.arrived = self.arrived.split_off(&needed.start);
        let last = self.plaintext.segments_of(self.bytes.clone()).end;
        let limit = last.min(needed.start + self.max_ahead);
        let guess = self.streak.saturating_mul(self.reads.saturating_sub(EXACT_READS));
        let end = needed.end.saturating_add(guess).min(limit);
        // Topped up in large steps, so that requests and answers travel in batches.
        if end > self.ahead.end && (self.ahead.end - needed.start) * 4 <= (end - needed.start) * 3 {
            self.fetch.want(self.ahead.end..end);
            self.ahead.end = end;
        }
    }

    /// Makes segment `index` the current one.
    fn poll_open(&mut self, cx: &mut Context<'_>, index: u64) -> Poll<Result<(), Error>> {
        while !self.arrived.contains_key(&index) {
            let batch = ready!(self.fetch.poll_batch(cx))?;
            self.fetch.release(batch.len());
            let wanted = batch.into_iter().filter(|segment| self.ahead.contains(&segment.index()));
            self.arrived.extend(wanted.map(|segment| (segment.index(), segment)));
        }
        self.current = self.plaintext.open_segment(&self.arrived[&index])?;
        self.current_bytes = self.plaintext.bytes_of(index..index + 1);
        self.ahead.start = index + 1;
        self.streak = self.max_ahead.min(self.streak + 1);
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let wanted = buffer.remaining() as u64;
        let part = ready!(self.poll_advance(cx, wanted)).map_err(into_io_error)?;
        buffer.put_slice(&self.current[part]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncSeek for Reader {
    fn start_seek(mut self: Pin<&mut Self>, to: SeekFrom) -> io::Result<()> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or_else(|| {
            io::Error::new(ErrorKind::InvalidInput, "cannot seek before the first byte")
        })?;
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<u64>> {
        Poll::Ready(Ok(self.position))
    }
}

fn into_io_error(error: Error) -> io::Error {
    let kind = match error.fault() {
        Fault::Network => ErrorKind::TimedOut,
        _ => ErrorKind::InvalidData,
    };
    io::Error::new(kind, error)
}
