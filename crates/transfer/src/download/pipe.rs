//! The sink for a writer or memory, which takes bytes in order.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};

use ndnseal_security::{Hash, Scheme};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::plan::{Mismatch, Sink};
use super::search::SegmentBatch;
use super::{DownloadError, Snapshot};
use crate::Error;
use crate::download::plaintext::Plaintext;
use crate::download::selection::{Selection, Span};
use ndnseal_files::Context as _;

pub(super) struct PipeSink<W> {
    writer: W,
    plaintext: Plaintext,
    selection: Selection,
    bytes: Range<u64>,
    /// A signed hash that verifying each segment does not check, and the error if it is false.
    /// Unchecked, it would let one publication mean different bytes to `get` and to `verify`.
    claim: Option<(Hash, DownloadError)>,
    hasher: blake3::Hasher,
    buffer: Vec<u8>,
}

impl<W> PipeSink<W> {
    pub(super) fn new(writer: W, snapshot: &Snapshot, span: Span) -> Self {
        let (plaintext, manifest) = (snapshot.plaintext.clone(), snapshot.manifest());
        let listed = span.whole_entry().and_then(|entry| {
            Some((*entry.hash()?, DownloadError::FalseHash { path: entry.path.clone() }))
        });
        let (bytes, selection) = (span.bytes.clone(), Selection::Span(span));
        let is_per_segment = manifest.segmentation().scheme() == Scheme::PerSegment;
        let root = (is_per_segment && selection.is_everything(&plaintext)).then(|| {
            (*manifest.root(), DownloadError::FalseRoot { name: manifest.name().as_name().clone() })
        });
        let (claim, hasher) = (listed.or(root), blake3::Hasher::new());
        Self { writer, plaintext, selection, bytes, claim, hasher, buffer: Vec::new() }
    }
}

impl<W: AsyncWrite + Unpin> Sink for PipeSink<W> {
    fn selection(&self) -> &Selection {
        &self.selection
    }

    async fn write(&mut self, SegmentBatch { segments, .. }: SegmentBatch) -> Result<(), Error> {
        let bytes = self.plaintext.extract(&segments, &self.bytes, &mut self.buffer)?;
        match &self.claim {
            // The root covers the content as it was signed, which may be ciphertext.
            Some((_, DownloadError::FalseRoot { .. })) => {
                segments.iter().for_each(|segment| _ = self.hasher.update(segment.content()));
            }
            Some(_) => _ = self.hasher.update(bytes),
            None => {}
        }
        write(&mut self.writer, bytes).await
    }

    fn check(&mut self, _: bool) -> Result<Option<Mismatch>, Error> {
        let false_claim = self.claim.take().filter(|(hash, _)| self.hasher.finalize() != *hash);
        Ok(false_claim.map(|(_, error)| Mismatch { bytes: self.bytes.clone().into(), error }))
    }
}

pub(super) async fn write(
    writer: &mut (impl AsyncWrite + Unpin),
    bytes: &[u8],
) -> Result<(), Error> {
    let output = Path::new("the output");
    writer.write_all(bytes).await.doing("write to", output)?;
    Ok(writer.flush().await.doing("write to", output)?)
}

/// A writer that blocks, for a task that has a thread to itself.
pub(super) struct Blocking<W>(pub(super) Box<W>);

impl<W: Write> AsyncWrite for Blocking<W> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(self.0.write_all(bytes).map(|()| bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.0.flush())
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
