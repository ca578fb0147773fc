//! Fetching what one checkpoint adds to an earlier one.

use std::ops::Range;

use ndnseal_security::{Error::Fork, Fault, VerifiedManifest};

use crate::content::Plaintext;
use crate::download::stream::SegmentStream;
use crate::download::{Order, Report};
use crate::{Client, Error};

/// Bytes under one checkpoint, which are fetched from the moment this is made.
pub(super) struct Step {
    plaintext: Plaintext,
    earlier: Option<VerifiedManifest>,
    is_vetted: bool,
    bytes: Range<u64>,
    stream: SegmentStream,
    buffer: Vec<u8>,
}

impl Step {
    /// All of `checkpoint` from byte `start` on.
    pub(super) fn first(client: &Client, checkpoint: &VerifiedManifest, start: u64) -> Self {
        let plaintext = Plaintext::as_signed(checkpoint);
        let bytes = start..plaintext.len();
        Self::new(client, None, plaintext.segments_of(bytes.clone()), bytes, plaintext)
    }

    /// What `later` adds to `earlier`, once it is shown to keep all of its bytes.
    pub(super) fn between(
        client: &Client,
        earlier: &VerifiedManifest,
        later: &VerifiedManifest,
    ) -> Result<Self, Error> {
        let (old, new) = (earlier.segmentation(), later.segmentation());
        if new.length() < old.length() || new.segments() < old.segments() {
            return Err(Fork(later.name().as_name().clone()).into());
        }
        let segments = old.segments() - 1..new.segments();
        let bytes = old.length()..new.length();
        Ok(Self::new(client, Some(earlier), segments, bytes, Plaintext::as_signed(later)))
    }

    fn new(
        client: &Client,
        earlier: Option<&VerifiedManifest>,
        segments: Range<u64>,
        bytes: Range<u64>,
        plaintext: Plaintext,
    ) -> Self {
        let mut stream = SegmentStream::new(client, &plaintext, segments.into());
        stream.start(Vec::new(), Order::Sequential, Some(SegmentStream::usual_stretch(client)));
        Self {
            plaintext,
            earlier: earlier.cloned(),
            is_vetted: false,
            bytes,
            stream,
            buffer: Vec::new(),
        }
    }

    /// The next bytes, or `None` after the last. Cancel-safe.
    pub(super) async fn next(&mut self) -> Result<Option<&[u8]>, Error> {
        let run = self.stream.next().await.map_err(|error| match &self.earlier {
            Some(earlier) if error.fault() == Fault::Network => {
                Error::Truncated(earlier.name().as_name().clone())
            }
            _ => error,
        })?;
        let Some(run) = run.map(|run| run.segments) else { return Ok(None) };
        if let Some(earlier) = self.earlier.as_ref().filter(|_| !self.is_vetted) {
            self.plaintext.manifest().check_continues(earlier, &run[0])?;
            self.is_vetted = true;
        }
        self.plaintext.extract(&run, &self.bytes, &mut self.buffer).map(Some)
    }

    pub(super) fn report(&self) -> Report {
        Report { bytes: self.bytes.end - self.bytes.start, ..self.stream.report() }
    }
}
