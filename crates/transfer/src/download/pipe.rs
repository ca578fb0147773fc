//! Carrying out a plan into a writer.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::claims::Claims;
use super::in_order::{InOrder, stretch_within};
use super::older::locate;
use super::plan::Plan;
use super::supply::Supply;
use super::{DownloadOptions, Report};
use crate::content::Selection;
use crate::error::Context as _;
use crate::{Client, Error, Progress};

/// An older copy is searched this many segments at a time, and all of them may wait in memory.
const SEARCHED_AT_ONCE: u64 = 4096;

/// Writes the bytes that `options` select, in order.
pub(super) async fn run(
    client: &Client,
    plan: &Plan,
    options: &DownloadOptions,
    writer: &mut (impl AsyncWrite + Unpin),
) -> Result<Report, Error> {
    let plaintext = &plan.plaintext;
    let span = plan.bare_span(options)?;
    let segments = plaintext.segments_of(span.bytes.clone());
    let selection = Selection::Span(span.clone());
    let mut claims = Claims::about(plaintext, &selection);
    let bytes = span.bytes.end - span.bytes.start;
    let mut report = Report { bytes, network: plan.spent, ..Report::default() };

    let wanted = segments.clone().into();
    let old = plan.old_files(options, None)?;
    let (older, hints) = locate(client, plan, &selection, &wanted, old, &options.progress).await?;
    report.network += hints;

    options.progress.start(bytes);
    let mut buffer = Vec::new();
    let mut position = span.bytes.start;
    for part in parts(segments, if older.is_some() { SEARCHED_AT_ONCE } else { u64::MAX }) {
        let mut supply = Supply::new(client, plaintext, part.clone().into());
        let mut stretch = stretch_within(client.options().window);
        if let Some(older) = &older {
            supply.search(older.clone(), plaintext, &Progress::default())?;
            stretch = SEARCHED_AT_ONCE;
        }
        supply.start(plan.known(&wanted), options.order, stretch);
        let mut in_order = InOrder::new(supply, part, stretch);
        while let Some(run) = in_order.next().await? {
            let bytes = plaintext.extract(&run, &span.bytes, &mut buffer)?;
            for segment in &run {
                claims.add_content(segment.content());
            }
            claims.add_plaintext(position, bytes);
            position += bytes.len() as u64;
            write(writer, bytes).await?;
            options.progress.advance(bytes.len());
        }
        report.absorb(in_order.report());
    }
    claims.check()?;
    Ok(report)
}

/// `segments`, cut at the multiples of `size`, where subtrees end.
fn parts(segments: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    let numbers = segments.start / size..segments.end.div_ceil(size);
    numbers.map(move |number| {
        let start = number * size;
        segments.start.max(start)..segments.end.min(start.saturating_add(size))
    })
}

pub(super) async fn write(
    writer: &mut (impl AsyncWrite + Unpin),
    bytes: &[u8],
) -> Result<(), Error> {
    let output = Path::new("the output");
    writer.write_all(bytes).await.doing("write to", output)?;
    writer.flush().await.doing("write to", output)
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
