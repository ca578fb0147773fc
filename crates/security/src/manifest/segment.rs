//! The one wire form of each segment, which both the producer and the verifier derive.

use alloc::vec::Vec;
use core::time::Duration;

use bytes::BufMut;
use ndnseal_packet::tlv::{self, element_len};
use ndnseal_packet::{Data, Name, SignatureInfo, types};

use super::fields::millis;
use crate::{Hash, PublicationName, Role, Scheme, Segmentation};

/// A non-critical SignatureInfo field. Without it, two files signed under one name could be spliced.
const FILE_ROOT: u32 = 130;

/// Whether `segment` says that a manifest covers it. If not, it is a segment of another program's
/// object, and only its own signature can vouch for it.
pub fn belongs_to_manifest(segment: &Data) -> bool {
    let locator = segment.signature_info().ok().and_then(|info| info.key_locator);
    let names_manifest = locator.is_some_and(|name| matches!(Role::of(&name), Role::Manifest(_)));
    let info = find(segment.signed_portion(), types::SIGNATURE_INFO);
    names_manifest || info.and_then(|info| find(info, FILE_ROOT)).is_some()
}

/// The value of the first of `elements` that has this type.
fn find(elements: &[u8], typ: u32) -> Option<&[u8]> {
    let mut reader = tlv::Reader::new(elements);
    let mut elements = core::iter::from_fn(|| reader.element().ok());
    elements.find(|element| element.typ == typ).map(|element| element.value)
}

/// The parts that all segments of a publication share, already encoded.
#[derive(Clone, Debug)]
pub(crate) struct SegmentFormat {
    name: Name,
    meta_info: Vec<u8>,
    signature_info: Vec<u8>,
}

impl SegmentFormat {
    /// `signer` is the SignatureInfo of the manifest.
    pub(crate) fn new(
        name: &PublicationName,
        segmentation: &Segmentation,
        signer: &SignatureInfo,
        root: &Hash,
        freshness_period: Option<Duration>,
    ) -> Self {
        let mut meta_info = Vec::new();
        tlv::put_nested(&mut meta_info, types::META_INFO, |out| {
            if let Some(period) = freshness_period {
                tlv::put_integer(out, types::FRESHNESS_PERIOD, millis(period));
            }
            let last = segmentation.segments() - 1;
            tlv::put_nested(out, types::FINAL_BLOCK_ID, |out| {
                tlv::put_integer(out, types::SEGMENT, last)
            });
        });
        let mut signature_info = Vec::new();
        tlv::put_nested(&mut signature_info, types::SIGNATURE_INFO, |out| {
            match segmentation.scheme() {
                Scheme::PerSegment => {
                    out.extend(
                        SignatureInfo::new(signer.signature_type, signer.key_locator.clone())
                            .value(),
                    );
                    tlv::put(out, FILE_ROOT, root);
                }
                merkle => {
                    out.extend(SignatureInfo::new(merkle.number(), Some(name.manifest())).value())
                }
            }
        });
        Self { name: name.as_name().clone(), meta_info, signature_info }
    }

    pub(crate) fn packet_len(&self, index: u64, content_len: usize, signature_len: usize) -> usize {
        element_len(types::DATA, self.value_len(index, content_len, signature_len))
    }

    pub(crate) fn put(&self, index: u64, content: &[u8], signature: &[u8], out: &mut impl BufMut) {
        self.put_before_content(index, content.len(), signature.len(), out);
        out.put_slice(content);
        self.put_before_signature(signature.len(), out);
        out.put_slice(signature);
    }

    /// Appends what a signature on the segment covers: all from the Name to the SignatureInfo.
    pub(crate) fn put_signed_portion(&self, index: u64, content: &[u8], out: &mut Vec<u8>) {
        self.put_name_to_content(index, content.len(), out);
        out.put_slice(content);
        out.put_slice(&self.signature_info);
    }

    /// Whether `wire`, whose Content and SignatureValue have these sizes, is right in all other bytes.
    pub(crate) fn frames(
        &self,
        wire: &[u8],
        index: u64,
        content_len: usize,
        signature_len: usize,
        scratch: &mut Vec<u8>,
    ) -> bool {
        scratch.clear();
        self.put_before_content(index, content_len, signature_len, scratch);
        let head_len = scratch.len();
        self.put_before_signature(signature_len, scratch);
        let (head, middle) = scratch.split_at(head_len);
        wire.len() == scratch.len() + content_len + signature_len
            && wire.starts_with(head)
            && wire[head_len + content_len..].starts_with(middle)
    }

    fn put_before_content(
        &self,
        index: u64,
        content_len: usize,
        signature_len: usize,
        out: &mut impl BufMut,
    ) {
        tlv::put_header(out, types::DATA, self.value_len(index, content_len, signature_len));
        self.put_name_to_content(index, content_len, out);
    }

    fn put_name_to_content(&self, index: u64, content_len: usize, out: &mut impl BufMut) {
        tlv::put_header(out, types::NAME, self.name_len(index));
        out.put_slice(self.name.value());
        tlv::put_integer(out, types::SEGMENT, index);
        out.put_slice(&self.meta_info);
        tlv::put_header(out, types::CONTENT, content_len);
    }

    fn put_before_signature(&self, signature_len: usize, out: &mut impl BufMut) {
        out.put_slice(&self.signature_info);
        tlv::put_header(out, types::SIGNATURE_VALUE, signature_len);
    }

    fn name_len(&self, index: u64) -> usize {
        self.name.value().len() + element_len(types::SEGMENT, tlv::integer_len(index))
    }

    fn value_len(&self, index: u64, content_len: usize, signature_len: usize) -> usize {
        element_len(types::NAME, self.name_len(index))
            + self.meta_info.len()
            + element_len(types::CONTENT, content_len)
            + self.signature_info.len()
            + element_len(types::SIGNATURE_VALUE, signature_len)
    }
}
