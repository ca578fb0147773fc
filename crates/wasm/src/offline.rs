//! Checking a file against its seal, with no source to ask.

use js_sys::Uint8Array;
use ndnseal_format::frame::Magic;
use ndnseal_format::seal::{FileSeal, read_magic};
use ndnseal_proto::consumer::Runtime;
use ndnseal_proto::source::Timer;
use ndnseal_proto::trust_policy::{TrustOptions, TrustPolicy};
use ndnseal_security::{RevocationList, Tree, VerifiedManifest};
use wasm_bindgen::prelude::*;

use crate::description::{self, object};
use crate::error::Failure;
use crate::host::{self, EventLoop, Host};
use crate::publication::{parse_name, read_anchors};

/// The segments that are hashed at once: 1 MiB at the default size.
const BLOCK: u64 = 128;

/// A trusted seal, and how far a file has been compared with it.
#[wasm_bindgen]
pub struct Comparison {
    manifest: VerifiedManifest,
    tree: Tree,
    next: u64,
    refused: Vec<u32>,
}

#[wasm_bindgen]
impl Comparison {
    /// Has the trust policy judge `seal`, for a file of `size` bytes.
    #[wasm_bindgen(constructor)]
    pub fn new(
        host: &Host,
        seal: &[u8],
        size: f64,
        anchors: Vec<Uint8Array>,
        lists: Vec<Uint8Array>,
        name: Option<String>,
    ) -> Result<Self, Failure> {
        let unsupported = |what| {
            Failure::new("unsupported", format!("the seal is a {what}'s; use `ndnseal verify`"))
        };
        let unusable = |cause| Failure::new("forged", format!("cannot use the seal: {cause}"));
        if read_magic(seal).map_err(unusable)? != Magic::FILE_SEAL {
            return Err(unsupported("stream"));
        }
        let seal = FileSeal::read(seal, seal.len() as u64).map_err(unusable)?;
        if seal.manifest.listing_len().is_some() {
            return Err(unsupported("folder"));
        }
        let mut trust = read_anchors(&anchors)?;
        for file in lists {
            let list = RevocationList::read(&file.to_vec())
                .and_then(|list| trust.check_list(&list).map(|()| list))
                .map_err(|it| Failure::usage(format!("cannot use the revocation list: {it}")))?;
            trust = trust.with_list(list);
        }
        let expected = name.as_deref().map(parse_name).transpose()?;
        let policy = TrustPolicy::new(trust, host::records(host), TrustOptions::default());
        let clocks = EventLoop::new(host);
        let manifest = policy.verify_offline(
            &seal.head(),
            expected.as_ref(),
            (clocks.now(), clocks.time()),
        )?;
        let (size, signed) = (size as u64, manifest.segmentation().length());
        if size != signed {
            let cause = format!("the file has {size} bytes, and {} has {signed}", manifest.name());
            return Err(Failure::new("forged", cause));
        }
        Ok(Self { manifest, tree: seal.tree, next: 0, refused: Vec::new() })
    }

    /// How many bytes [`compare`](Self::compare) takes next, or `undefined` after the last.
    pub fn wanted(&self) -> Option<u32> {
        let segmentation = self.manifest.segmentation();
        let bytes = segmentation.bytes_of(self.next..self.next + BLOCK);
        (self.next < segmentation.segments()).then_some((bytes.end - bytes.start) as u32)
    }

    /// Compares the next bytes of the file, and says what became of their segments.
    pub fn compare(&mut self, bytes: &[u8]) -> Result<JsValue, Failure> {
        if self.wanted() != Some(bytes.len() as u32) {
            return Err(Failure::usage("the file changed while it was read; try again"));
        }
        let segmentation = self.manifest.segmentation();
        let mut leaves = Vec::new();
        segmentation.leaves(self.next, bytes, &mut leaves);
        let (mut verified, mut refused) = (Vec::new(), Vec::new());
        for leaf in leaves {
            let is_signed = leaf == self.tree.layer(0)[self.next as usize];
            if is_signed { &mut verified } else { &mut refused }.push(self.next as u32);
            self.next += 1;
        }
        self.refused.extend_from_slice(&refused);
        Ok(object([
            ("segments", (segmentation.segments() as f64).into()),
            ("verified", verified.into()),
            ("refused", refused.into()),
            ("refusedCopies", (self.refused.len() as f64).into()),
        ]))
    }

    /// The version that the file is, if all of it has been compared and has matched.
    pub fn finish(&self) -> Result<JsValue, Failure> {
        assert!(self.wanted().is_none(), "the caller compares the whole file");
        let Some(&first) = self.refused.first() else {
            return Ok(description::version(&self.manifest));
        };
        let (name, segmentation) = (self.manifest.name(), self.manifest.segmentation());
        let offset = segmentation.bytes_of(first.into()..first.into()).start;
        let (count, all) = (self.refused.len(), segmentation.segments());
        let cause = format!(
            "the file differs from {name} in {count} of {all} segments, the first of them at byte {offset}"
        );
        Err(Failure::new("forged", cause))
    }
}
