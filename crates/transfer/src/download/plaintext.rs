use std::ops::Range;

use ndnseal_security::{ContentKey, PrivateKey, VerifiedManifest, VerifiedSegment};

use crate::Error;

/// The content as its reader sees it: the segments as they are, or decrypted and without their tags.
#[derive(Clone, Debug)]
pub(crate) struct Plaintext {
    manifest: VerifiedManifest,
    key: Option<ContentKey>,
}

impl Plaintext {
    /// Ciphertext is given out as it is only to a `mirror`.
    pub(crate) fn new(
        manifest: &VerifiedManifest,
        recipient: Option<&PrivateKey>,
        mirror: bool,
    ) -> Result<Self, Error> {
        let key = recipient.map(|recipient| ContentKey::unwrap(manifest, recipient)).transpose()?;
        if key.is_none() && manifest.recipients().is_some() && !mirror {
            return Err(Error::Encrypted(manifest.name().as_name().clone()));
        }
        Ok(Self { manifest: manifest.clone(), key })
    }

    pub(crate) fn manifest(&self) -> &VerifiedManifest {
        &self.manifest
    }

    pub(super) fn is_decrypted(&self) -> bool {
        self.key.is_some()
    }

    pub(crate) fn len(&self) -> u64 {
        self.manifest.segmentation().length()
            - self.tag_len() * self.manifest.segmentation().segments()
    }

    pub(crate) fn bytes_of(&self, segments: Range<u64>) -> Range<u64> {
        let offset = |index: u64| (index * self.segment_size()).min(self.len());
        offset(segments.start)..offset(segments.end)
    }

    /// The segments that hold `bytes`. Empty content has one, which is fetched like any other.
    pub(crate) fn segments_of(&self, bytes: Range<u64>) -> Range<u64> {
        if bytes.is_empty() {
            0..u64::from(self.len() == 0)
        } else {
            bytes.start / self.segment_size()..bytes.end.div_ceil(self.segment_size())
        }
    }

    /// `range` cut to the content, as in HTTP; all of it for `None`.
    pub(crate) fn cut(&self, range: Option<Range<u64>>) -> Result<Range<u64>, Error> {
        let len = self.len();
        match range {
            None => Ok(0..len),
            Some(range) if range.start < len => Ok(range.start..range.end.clamp(range.start, len)),
            Some(range) => Err(Error::Usage(format!(
                "the range starts at byte {}, past the end of the {len} bytes of {}",
                range.start,
                self.manifest.name()
            ))),
        }
    }

    pub(crate) fn append(&self, segment: &VerifiedSegment, out: &mut Vec<u8>) -> Result<(), Error> {
        match &self.key {
            Some(key) => key.decrypt(segment, out)?,
            None => out.extend_from_slice(segment.content()),
        }
        Ok(())
    }

    /// Turns what is on disk for segment `index` back into the segment's content, to be verified.
    ///
    /// The result is only hashed, and never leaves memory.
    pub(super) fn restore(&self, index: u64, bytes: &mut Vec<u8>) {
        if let Some(key) = &self.key {
            bytes.extend([0; ContentKey::TAG_LEN]);
            key.encrypt(index, bytes);
        }
    }

    fn segment_size(&self) -> u64 {
        self.manifest.segmentation().segment_size() as u64 - self.tag_len()
    }

    fn tag_len(&self) -> u64 {
        if self.is_decrypted() { ContentKey::TAG_LEN as u64 } else { 0 }
    }
}
