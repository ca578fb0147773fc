//! Verifying an image. Nothing here is particular to C.

use alloc::vec::Vec;

use ndnseal_packet::tlv::Reader;
use ndnseal_packet::{Bytes, ContentType, Data, MAX_PACKET_LEN, Name};
use ndnseal_security::{
    Certificate, MAX_CHAIN_LEN, Manifest, RevocationList, Segmentation, Timestamp, Trust, Verifier,
};

use crate::Status;

/// An image whose manifest is verified.
pub(crate) struct Image(Verifier);

/// What the device knows beforehand.
pub(crate) struct Policy<'a> {
    pub(crate) anchor: &'a [u8],
    pub(crate) name: &'a [u8],
    pub(crate) min_version: u64,
    pub(crate) now: u64,
}

impl Image {
    pub(crate) fn open<'a>(
        policy: &Policy,
        lists: impl Iterator<Item = &'a [u8]>,
        head: &[u8],
    ) -> Result<Self, Status> {
        let name = str::from_utf8(policy.name).ok().and_then(|uri| uri.parse::<Name>().ok());
        let name = name.ok_or(Status::BadPolicy)?;
        let mut trust =
            Trust::new(Certificate::read_all(policy.anchor).or(Err(Status::BadPolicy))?);
        for file in lists {
            let list = RevocationList::read(file).or(Err(Status::Refused))?;
            trust.check_list(&list).or(Err(Status::Refused))?;
            trust = trust.with_list(list);
        }
        let (manifest, chain, pages) = split(head).ok_or(Status::Refused)?;
        let verified = trust.verify(&manifest, &chain, &pages, Timestamp::from_unix(policy.now));
        let verified = verified.or(Err(Status::Refused))?;

        // The same key may have signed other products' images, and older ones.
        let is_ours = *verified.name().prefix() == name
            && verified.name().version() >= policy.min_version
            && verified.listing_len().is_none()
            && verified.recipients().is_none()
            && verified.checkpoint().is_none();
        if is_ours { Ok(Self(verified.verifier().without_memo())) } else { Err(Status::WrongImage) }
    }

    pub(crate) fn version(&self) -> u64 {
        self.0.manifest().name().version()
    }

    pub(crate) fn segmentation(&self) -> Segmentation {
        *self.0.manifest().segmentation()
    }

    /// The index and the content of `packet`, if it is a segment of this image.
    pub(crate) fn verify<'a>(&mut self, packet: &'a [u8]) -> Option<(u64, &'a [u8])> {
        if packet.len() > MAX_PACKET_LEN {
            return None;
        }
        let segment = self.0.verify(decode(packet)?).ok()?;
        let verified = segment.to_packet();
        let wire = verified.wire();
        let start = segment.content().as_ptr().addr() - wire.as_ptr().addr();
        Some((segment.index(), &packet[start..][..segment.content().len()]))
    }
}

/// The manifest, certificates and cap pages in `head`.
fn split(head: &[u8]) -> Option<(Manifest, Vec<Certificate>, Vec<Data>)> {
    let mut reader = Reader::new(head);
    let manifest = Manifest::from_packet(&decode(reader.element().ok()?.wire)?).ok()?;
    let (mut chain, mut pages) = (Vec::new(), Vec::new());
    while !reader.is_empty() {
        let packet = decode(reader.element().ok()?.wire)?;
        if packet.content_type() == ContentType::KEY && chain.len() < MAX_CHAIN_LEN {
            chain.push(Certificate::from_packet(&packet).ok()?);
        } else if (pages.len() as u64) < manifest.page_count() {
            pages.push(packet);
        } else {
            return None;
        }
    }
    Some((manifest, chain, pages))
}

fn decode(wire: &[u8]) -> Option<Data> {
    Data::decode(Bytes::copy_from_slice(wire)).ok()
}
