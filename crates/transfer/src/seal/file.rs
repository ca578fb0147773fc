//! The seal of a file or directory, together with the place where it is stored.

use std::io::Write;
use std::ops::Deref;
use std::path::Path;

use ndnseal_format::Input;
use ndnseal_format::seal::{FileSeal, SignatureTable};
use ndnseal_security::{Certificate, Manifest, Tree};

use super::{DAMAGED, bad};
use crate::error::Context;
use crate::storage::{ContentReader, Wait, blocks};
use crate::{Error, Listing};

/// A [`FileSeal`] that can also read its `per-segment` signatures, which stay in storage.
pub(crate) struct StoredSeal {
    seal: FileSeal,
    signatures: Option<(SignatureTable, Box<dyn ContentReader>)>,
}

/// Takes slots of the signature table, in order.
pub(crate) type SlotWriter<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Error>;

impl StoredSeal {
    /// The seal of `content`, yet to be [written](Self::write).
    pub(crate) fn new(
        manifest: Manifest,
        chain: &[Certificate],
        tree: Tree,
        content: &dyn ContentReader,
    ) -> Result<Self, Error> {
        let [before, listing] =
            FileSeal::trailer_ranges(&manifest).map_err(|error| content.refuse(error))?;
        let trailer = [content.read_shared(before)?, content.read_shared(listing)?];
        let seal = FileSeal::new(manifest, chain.into(), tree, trailer);
        Ok(Self {
            seal: seal.map_err(|_| Error::Changed(content.path().into()))?,
            signatures: None,
        })
    }

    pub(crate) fn read(source: Box<dyn ContentReader>, total: u64) -> Result<Self, Error> {
        Ok(Self { seal: FileSeal::read(&*source, total)?, signatures: None }.stored_in(source))
    }

    /// The manifest and the chain of the seal in `source`. The rest is neither read nor checked.
    pub(crate) fn read_packets(
        source: &dyn ContentReader,
    ) -> Result<(Manifest, Vec<Certificate>), Error> {
        FileSeal::read_packets(source)
    }

    /// Writes the seal to `out`, which `path` describes. Under `per-segment` it calls `signatures`.
    pub(crate) fn write(
        &self,
        mut out: impl Write,
        path: &Path,
        signatures: impl FnOnce(SignatureTable, SlotWriter) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.seal.write(|bytes| out.write_all(bytes).doing("write", path), signatures)
    }

    /// Tells the seal where it has been written.
    pub(crate) fn stored_in(self, source: Box<dyn ContentReader>) -> Self {
        Self { signatures: self.layout().signatures().map(|table| (table, source)), ..self }
    }

    /// Writes a seal that has been stored once more, to `out`, which `path` describes.
    pub(crate) fn copy_to(&self, out: impl Write, path: &Path) -> Result<(), Error> {
        self.write(out, path, |table, put| {
            let source = self.signature_source().expect("a stored seal has its signatures");
            let segmentation = self.manifest.segmentation();
            for block in blocks(segmentation, 0..segmentation.segments()) {
                put(&Wait::Allowed.read_range(source, table.bytes_of(block))?)?;
            }
            Ok(())
        })
    }

    /// The listing, if the content is a directory that can be read without a key.
    pub(crate) fn listing(&self) -> Result<Option<Listing>, Error> {
        Ok(self.seal.listing()?)
    }

    pub(super) fn put_signature_value(
        &self,
        index: u64,
        wait: Wait,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let Some((table, source)) = &self.signatures else {
            self.manifest.put_proof(&self.tree, index, out);
            return Ok(());
        };
        let slot = wait.read_range(&**source, table.bytes_of(index..index + 1))?;
        let value = table.values(&slot).next().flatten();
        out.extend_from_slice(value.ok_or_else(|| bad(&**source, DAMAGED))?);
        Ok(())
    }

    /// Where the signatures are, under `per-segment`.
    pub(super) fn signature_source(&self) -> Option<&dyn ContentReader> {
        self.signatures.as_ref().map(|(_, source)| &**source)
    }
}

impl Deref for StoredSeal {
    type Target = FileSeal;

    fn deref(&self) -> &FileSeal {
        &self.seal
    }
}
