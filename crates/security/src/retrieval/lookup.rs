//! Fetching one packet that may be too large for the wire, or may have to come past every cache.
//!
//! Either way it travels untouched, cut into digest-signed pieces named `/base/32=piece/seg=N`.

use alloc::vec::Vec;

use ndnseal_packet::{Data, DecodeError, Interest, InterestBuilder, MAX_PACKET_LEN, Name, types};

use crate::names::{self, PIECE};
use crate::{Error, Role};

/// The largest packet that may travel in pieces: all that is ever held before a signature is checked.
pub const MAX_PIECED_LEN: usize = 64 << 10;

/// Leaves 2.5 kB for a retry name, which holds the longest prefix twice.
const PIECE_LEN: usize = 6144;

/// The state of fetching one packet. It checks no signature.
#[derive(Clone, Debug)]
pub struct Lookup {
    target: Name,
    /// The name that the pieces are under, once it is known that there are pieces.
    base: Option<Name>,
    /// Empty until the first piece tells their number.
    pieces: Vec<Option<Vec<u8>>>,
}

impl Lookup {
    /// Asks anyone, caches included, for a packet whose name starts with `target`.
    pub fn direct(target: Name) -> Self {
        Self { target, base: None, pieces: Vec::new() }
    }

    /// Asks the producer of `prefix` for it, under a name that a new `nonce` keeps out of caches.
    pub fn retry(prefix: &Name, target: Name, nonce: u64) -> Self {
        Self { base: Some(names::retry(prefix, nonce, &target)), target, pieces: Vec::new() }
    }

    /// The Interests that are unanswered. The caller adds a nonce and a lifetime.
    pub fn interests(&self) -> Vec<InterestBuilder> {
        let Some(base) = &self.base else {
            return Vec::from([Interest::builder(self.target.clone()).can_be_prefix()]);
        };
        let missing = (0..self.pieces.len().max(1))
            .filter(|&index| self.pieces.get(index).is_none_or(Option::is_none));
        missing
            .map(|index| Interest::builder(base.with(PIECE).with_segment(index as u64)))
            .collect()
    }

    /// Whether a packet of this name answers one of the [`interests`](Self::interests).
    pub fn wants(&self, name: &Name) -> bool {
        let Some(base) = &self.base else { return name.starts_with(&self.target) };
        let unfilled =
            |index| self.pieces.is_empty() || matches!(self.pieces.get(index as usize), Some(None));
        name.starts_with(base)
            && names::split_piece(name)
                .is_some_and(|(whole, index)| whole == *base && unfilled(index))
    }

    /// Whether some pieces are in. The first one reveals more Interests to send; the others do not.
    pub fn has_started(&self) -> bool {
        !self.pieces.is_empty()
    }

    /// Takes in a packet that the lookup [`wants`](Self::wants), and returns the target once it is whole.
    pub fn handle(&mut self, data: &Data) -> Result<Option<Data>, Error> {
        let malformed = |error| Error::Malformed("packet sent in pieces", error);
        let Some((base, index)) = names::split_piece(data.name()) else {
            return Ok(Some(data.clone()));
        };
        if self.pieces.is_empty() {
            let last = data
                .final_segment()
                .filter(|&last| last < MAX_PIECED_LEN.div_ceil(PIECE_LEN) as u64);
            self.pieces.resize(
                last.ok_or(malformed(DecodeError::Invalid(types::FINAL_BLOCK_ID)))? as usize + 1,
                None,
            );
            self.base = Some(base.detached());
        }
        let slot = usize::try_from(index)
            .ok()
            .and_then(|index| self.pieces.get_mut(index))
            .filter(|_| data.content().len() <= PIECE_LEN);
        *slot.ok_or(malformed(DecodeError::Invalid(types::CONTENT)))? = Some(data.content().into());

        let Some(pieces) = self.pieces.iter().map(Option::as_deref).collect::<Option<Vec<_>>>()
        else {
            return Ok(None);
        };
        let packet = Data::decode(pieces.concat().into()).map_err(malformed)?;
        if packet.name().starts_with(&self.target) && packet.wire().len() <= MAX_PIECED_LEN {
            Ok(Some(packet))
        } else {
            Err(malformed(DecodeError::Invalid(types::NAME)))
        }
    }
}

/// The producer's side of a [`Lookup`]: the answer to `interest`, in whichever form it asks for.
///
/// `find` returns the packet whose name starts with the name it is given, if there is one.
pub fn answer<E>(
    interest: &Interest,
    find: impl FnOnce(&Name) -> Result<Option<Data>, E>,
) -> Result<Option<Data>, E> {
    // An implicit digest is compared at the end, when there is a packet.
    let name = match interest.name().split_last() {
        Some((name, last)) if last.typ() == types::IMPLICIT_DIGEST => name,
        _ => interest.name().clone(),
    };
    let reply = match names::split_piece(&name) {
        Some((base, index)) => {
            let target =
                if let Role::Retry(_, target) = Role::of(&base) { target } else { base.clone() };
            find(&target)?.and_then(|packet| piece(&base, &packet, index))
        }
        None => find(&name)?.and_then(|packet| match packet.wire().len() {
            ..=MAX_PACKET_LEN => Some(packet),
            _ => piece(packet.name(), &packet, 0),
        }),
    };
    Ok(reply.filter(|reply| reply.wire().len() <= MAX_PACKET_LEN && interest.matches(reply)))
}

fn piece(base: &Name, packet: &Data, index: u64) -> Option<Data> {
    let mut pieces = packet.wire().chunks(PIECE_LEN);
    let last = pieces.len() as u64 - 1;
    let content = pieces.nth(index.try_into().ok()?)?;
    Some(
        Data::builder(base.with(PIECE).with_segment(index))
            .final_segment(last)
            .content(content)
            .digest(),
    )
}
