//! The buffers that a UDP socket receives into.

use std::io::IoSliceMut;
use std::{array, mem};

use bytes::{Bytes, BytesMut};

/// The most that the kernel joins into one receive, and how many of those one call takes.
const RECEIVE_LEN: usize = 64 << 10;
pub(super) const RECEIVES: usize = 16;

/// A shorter receive is copied, so that a few bytes do not hold a whole buffer.
const MIN_LENT_LEN: usize = RECEIVE_LEN / 4;

/// 8 MiB: what a consumer reads ahead of its output.
const MAX_LENT: usize = 128;

/// Receive buffers, reused once the datagrams that were cut from them are gone.
///
/// A datagram keeps its whole buffer alive, so only [`MAX_LENT`] are ever lent out. Past that,
/// datagrams are copied.
#[derive(Debug, Default)]
pub(crate) struct Inbox {
    slots: Vec<BytesMut>,
    lent: Vec<Bytes>,
}

impl Inbox {
    /// The buffers for one call.
    pub(super) fn slots(&mut self) -> [IoSliceMut<'_>; RECEIVES] {
        self.slots.resize_with(RECEIVES, || BytesMut::zeroed(RECEIVE_LEN));
        let mut slots = self.slots.iter_mut();
        array::from_fn(|_| IoSliceMut::new(slots.next().expect("sized above")))
    }

    /// Hands `deliver` the datagrams of `stride` bytes in the first `len` bytes of a slot.
    pub(super) fn take(
        &mut self,
        slot: usize,
        len: usize,
        stride: usize,
        mut deliver: impl FnMut(Bytes),
    ) {
        let spare = if len < MIN_LENT_LEN { None } else { self.spare() };
        let Some(spare) = spare else {
            for datagram in self.slots[slot][..len].chunks(stride) {
                deliver(Bytes::copy_from_slice(datagram));
            }
            return;
        };
        let filled = mem::replace(&mut self.slots[slot], spare).freeze();
        for datagram in filled[..len].chunks(stride) {
            deliver(filled.slice_ref(datagram));
        }
        self.lent.push(filled);
    }

    /// Newest first, as the likeliest to be in a cache still.
    fn spare(&mut self) -> Option<BytesMut> {
        match self.lent.iter().rposition(Bytes::is_unique) {
            Some(free) => Some(self.lent.remove(free).into()),
            None => (self.lent.len() < MAX_LENT).then(|| BytesMut::zeroed(RECEIVE_LEN)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The datagrams of one receive of `len` bytes, and whether they were left where they came.
    fn receive(inbox: &mut Inbox, fill: u8, len: usize) -> (Vec<Bytes>, bool) {
        let [mut slot, ..] = inbox.slots();
        assert_eq!(slot.len(), RECEIVE_LEN);
        slot[..len].fill(fill);
        let address = slot.as_ptr();
        let mut datagrams = Vec::new();
        inbox.take(0, len, 8000, |datagram| datagrams.push(datagram));
        let is_lent = datagrams[0].as_ptr() == address;
        (datagrams, is_lent)
    }

    #[test]
    fn kept_datagrams_stay_intact_and_pin_a_bounded_number_of_buffers() {
        let mut inbox = Inbox::default();
        assert!(!receive(&mut inbox, 0, MIN_LENT_LEN - 1).1);
        let mut kept = Vec::new();
        for number in 0..2 * MAX_LENT {
            let (datagrams, is_lent) = receive(&mut inbox, number as u8, 20_000);
            assert_eq!(is_lent, number < MAX_LENT);
            kept.push(datagrams);
        }
        for (number, datagrams) in kept.into_iter().enumerate() {
            assert_eq!(datagrams, [8000, 8000, 4000].map(|len| vec![number as u8; len]));
        }
        for _ in 0..2 * MAX_LENT {
            assert!(receive(&mut inbox, 0, 20_000).1);
        }
    }
}
