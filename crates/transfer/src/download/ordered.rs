use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use ndnseal_security::VerifiedSegment;

use super::{Plaintext, Report};
use crate::client::Fetch;
use crate::error::Context;
use crate::storage::overlap;
use crate::{Error, Progress};

/// Written at once when that much is ready.
const WRITE_BYTES: usize = 256 << 10;

/// Writes `bytes` in order as `segments`, which are already wanted, arrive. `vet` sees each first.
///
/// A segment is released only once it is written, so those that wait here stay within the window.
pub(super) fn write(
    handle: &mut Fetch,
    plaintext: &Plaintext,
    bytes: Range<u64>,
    segments: Range<u64>,
    writer: &mut impl Write,
    progress: &Progress,
    mut vet: impl FnMut(&VerifiedSegment) -> Result<(), Error>,
) -> Result<Report, Error> {
    progress.start(bytes.end - bytes.start);
    let (mut waiting, mut buffer, mut next) = (BTreeMap::new(), Vec::new(), segments.start);
    while next < segments.end {
        while !waiting.contains_key(&next) {
            waiting.extend(
                handle.blocking_batch()?.into_iter().map(|segment| (segment.index(), segment)),
            );
        }
        let first = next;
        buffer.clear();
        while buffer.len() < WRITE_BYTES
            && let Some(segment) = waiting.remove(&next)
        {
            vet(&segment)?;
            plaintext.append(&segment, &mut buffer)?;
            next += 1;
        }
        let (_, part) = overlap(&bytes, plaintext.bytes_of(first..next).start, buffer.len());
        progress.advance(part.len());
        writer
            .write_all(&buffer[part])
            .and_then(|()| writer.flush())
            .doing("write to", Path::new("the output"))?;
        handle.release((next - first) as usize);
    }
    Ok(Report { bytes: bytes.end - bytes.start, ..Report::default() })
}
