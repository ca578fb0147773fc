//! One line for each packet. Names are in URI form, so no packet can break a line.

use std::fmt::{self, Display, Formatter};

use ndnseal_net::{Direction, FaceId};
use ndnseal_packet::{Data, Frame, Interest, NackReason, Packet};

pub(super) struct Line<'a> {
    pub(super) face: FaceId,
    pub(super) direction: Direction,
    pub(super) frame: &'a Frame,
}

impl Display for Line<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let direction = match self.direction {
            Direction::In => "in",
            Direction::Out => "out",
        };
        write!(f, "{direction} face={} ", self.face)?;
        match &self.frame.packet {
            Packet::Interest(interest) => write_interest(f, interest)?,
            Packet::Data(data) => write_data(f, data)?,
            Packet::Nack(interest, reason) => write_nack(f, interest, *reason)?,
        }
        if self.frame.congestion_mark {
            f.write_str(" congestion_mark")?;
        }
        if self.frame.no_cache {
            f.write_str(" no_cache")?;
        }
        Ok(())
    }
}

fn write_interest(f: &mut Formatter<'_>, interest: &Interest) -> fmt::Result {
    write!(f, "interest {}", interest.name())?;
    write_nonce(f, interest)?;
    write!(f, " lifetime={}ms", interest.lifetime().as_millis())?;
    if interest.can_be_prefix() {
        f.write_str(" can_be_prefix")?;
    }
    if interest.must_be_fresh() {
        f.write_str(" must_be_fresh")?;
    }
    if let Some(hops) = interest.hop_limit() {
        write!(f, " hop_limit={hops}")?;
    }
    for hint in interest.forwarding_hint() {
        write!(f, " hint={hint}")?;
    }
    Ok(())
}

fn write_data(f: &mut Formatter<'_>, data: &Data) -> fmt::Result {
    let freshness = data.freshness().as_millis();
    write!(f, "data {} bytes={} freshness={freshness}ms", data.name(), data.wire().len())
}

fn write_nack(f: &mut Formatter<'_>, interest: &Interest, reason: NackReason) -> fmt::Result {
    write!(f, "nack {}", interest.name())?;
    write_nonce(f, interest)?;
    match reason {
        NackReason::CONGESTION => f.write_str(" reason=Congestion"),
        NackReason::DUPLICATE => f.write_str(" reason=Duplicate"),
        NackReason::NO_ROUTE => f.write_str(" reason=NoRoute"),
        NackReason(number) => write!(f, " reason={number}"),
    }
}

fn write_nonce(f: &mut Formatter<'_>, interest: &Interest) -> fmt::Result {
    match interest.nonce() {
        Some(nonce) => write!(f, " nonce={nonce:08x}"),
        None => Ok(()),
    }
}
