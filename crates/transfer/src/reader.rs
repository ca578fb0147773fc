use std::collections::BTreeMap;
use std::io::{self, ErrorKind, SeekFrom};
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use ndnseal_security::{PrivateKey, VerifiedManifest, VerifiedSegment};
use tokio::io::{AsyncRead, AsyncSeek, ReadBuf};

use crate::client::Fetch;
use crate::download::Plaintext;
use crate::{Consumer, Error, FetchStats};

/// The most segments asked for ahead of the position: 4 MiB at the default size.
const MAX_READ_AHEAD: u64 = 512;

/// A publication as a file: [`AsyncRead`] and [`AsyncSeek`] over verified bytes.
///
/// It fetches what a read needs, and further ahead the longer the reads stay sequential. Errors
/// come as [`io::Error`]s that wrap an [`Error`].
#[derive(Debug)]
pub struct Reader {
    handle: Fetch,
    plaintext: Plaintext,
    position: u64,
    /// The segments asked for and not yet opened, and those of them that have come.
    ahead: Range<u64>,
    arrived: BTreeMap<u64, VerifiedSegment>,
    /// Segments opened since the last jump.
    streak: u64,
    /// The segment opened last, and where it is in the content.
    current: Vec<u8>,
    current_bytes: Range<u64>,
}

impl Consumer {
    /// Turns the consumer into a [`Reader`] of `manifest`, run by a task of the current runtime.
    ///
    /// An encrypted publication needs a `recipient`'s key. A directory reads as its files end to
    /// end, at the offsets that its [`Listing`](crate::Listing) gives.
    pub fn into_reader(
        self,
        manifest: &VerifiedManifest,
        recipient: Option<&PrivateKey>,
    ) -> Result<Reader, Error> {
        let plaintext = Plaintext::new(manifest, recipient, false)?;
        Ok(Reader {
            handle: self.client.segments(manifest),
            plaintext,
            position: 0,
            ahead: 0..0,
            arrived: BTreeMap::new(),
            streak: 0,
            current: Vec::new(),
            current_bytes: 0..0,
        })
    }
}

impl Reader {
    /// Stops fetching, and returns what the reads have cost.
    pub async fn close(self) -> Result<FetchStats, Error> {
        Ok(self.handle.stats())
    }

    /// Asks for `needed` and what should follow it.
    fn request(&mut self, needed: Range<u64>) {
        if !(self.ahead.start..=self.ahead.end).contains(&needed.start) {
            self.handle.cancel();
            (self.ahead, self.streak) = (needed.start..needed.start, 0);
            self.arrived.clear();
        }
        self.ahead.start = needed.start;
        self.arrived = self.arrived.split_off(&needed.start);
        let limit = (needed.start + MAX_READ_AHEAD)
            .min(self.plaintext.manifest().segmentation().segments());
        let end = needed.end.max(needed.start + self.streak * self.streak).min(limit);
        // Topped up in large steps, so that requests and answers travel in batches.
        if end > self.ahead.end && (self.ahead.end - needed.start) * 4 <= (end - needed.start) * 3 {
            self.handle.want(self.ahead.end..end);
            self.ahead.end = end;
        }
    }

    fn poll_segment(
        &mut self,
        cx: &mut Context<'_>,
        index: u64,
    ) -> Poll<io::Result<VerifiedSegment>> {
        loop {
            if let Some(segment) = self.arrived.remove(&index) {
                return Poll::Ready(Ok(segment));
            }
            let batch = ready!(self.handle.poll_batch(cx)).map_err(|error| match error {
                Error::Timeout(..) => io::Error::new(ErrorKind::TimedOut, error),
                _ => io::Error::new(ErrorKind::InvalidData, error),
            })?;
            self.handle.release(batch.len());
            let wanted = batch.into_iter().filter(|segment| self.ahead.contains(&segment.index()));
            self.arrived.extend(wanted.map(|segment| (segment.index(), segment)));
        }
    }
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = &mut *self;
        let end = this.plaintext.len().min(this.position.saturating_add(buffer.remaining() as u64));
        if this.position >= end {
            return Poll::Ready(Ok(()));
        }
        if !this.current_bytes.contains(&this.position) {
            let needed = this.plaintext.segments_of(this.position..end);
            this.request(needed.clone());
            let segment = ready!(this.poll_segment(cx, needed.start))?;
            (this.ahead.start, this.streak, this.current_bytes) =
                (needed.start + 1, MAX_READ_AHEAD.min(this.streak + 1), 0..0);
            this.current.clear();
            this.plaintext
                .append(&segment, &mut this.current)
                .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
            this.current_bytes = this.plaintext.bytes_of(needed.start..needed.start + 1);
        }
        let rest = &this.current[(this.position - this.current_bytes.start) as usize..];
        let count = rest.len().min(buffer.remaining());
        buffer.put_slice(&rest[..count]);
        this.position += count as u64;
        Poll::Ready(Ok(()))
    }
}

impl AsyncSeek for Reader {
    fn start_seek(mut self: Pin<&mut Self>, to: SeekFrom) -> io::Result<()> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.plaintext.len().checked_add_signed(offset),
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
