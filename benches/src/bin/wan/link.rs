//! One direction of a link: a drop-tail queue, a bottleneck, and a wire that delays and loses.
//!
//! It owns no socket and reads no clock. Times are counted from any start.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) bits_per_second: f64,
    /// One way.
    pub(crate) delay: Duration,
    /// The longest that a packet may wait for the bottleneck.
    pub(crate) queue: Duration,
    /// The share of packets that the wire loses, from 0 to 1.
    pub(crate) loss: f64,
    /// The share of packets that take up to `late_by` longer, and so are overtaken.
    pub(crate) late: f64,
    pub(crate) late_by: Duration,
}

pub(crate) struct Link {
    shape: Shape,
    rng: fastrand::Rng,
    /// When the bottleneck will have sent all that is queued.
    idle_at: Duration,
}

impl Link {
    pub(crate) fn new(shape: Shape, seed: u64) -> Self {
        Self { shape, rng: fastrand::Rng::with_seed(seed), idle_at: Duration::ZERO }
    }

    /// When a packet of `len` bytes that enters `now` comes out, unless it never does.
    pub(crate) fn carry(&mut self, now: Duration, len: usize) -> Option<Duration> {
        let start = self.idle_at.max(now);
        if start - now > self.shape.queue {
            return None;
        }
        self.idle_at =
            start + Duration::from_secs_f64(8.0 * len as f64 / self.shape.bits_per_second);
        // A packet that the wire loses has still taken its time at the bottleneck.
        if self.rng.f64() < self.shape.loss {
            return None;
        }
        let mut arrival = self.idle_at + self.shape.delay;
        if self.rng.f64() < self.shape.late {
            arrival += self.shape.late_by.mul_f64(self.rng.f64());
        }
        Some(arrival)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A packet of [`LEN`] bytes takes a millisecond.
    const CLEAN: Shape = Shape {
        bits_per_second: 10e6,
        delay: ms(25),
        queue: ms(3),
        loss: 0.0,
        late: 0.0,
        late_by: ms(40),
    };
    const LEN: usize = 1250;

    const fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    /// How long each of 10,000 packets takes, when they enter as fast as the bottleneck sends.
    fn transits(shape: Shape) -> Vec<Option<Duration>> {
        let mut link = Link::new(shape, 1);
        (0..10_000).map(ms).map(|now| Some(link.carry(now, LEN)? - now)).collect()
    }

    #[test]
    fn a_burst_leaves_at_the_rate_and_its_tail_is_dropped() {
        let mut link = Link::new(CLEAN, 1);
        let burst: Vec<_> = (0..5).map(|_| link.carry(ms(0), LEN)).collect();
        assert_eq!(burst, [Some(ms(26)), Some(ms(27)), Some(ms(28)), Some(ms(29)), None]);
        assert_eq!(link.carry(ms(1), LEN), Some(ms(30)));
        // Idle time earns no credit.
        assert_eq!(link.carry(ms(100), 2 * LEN), Some(ms(127)));
    }

    #[test]
    fn the_share_asked_for_is_lost() {
        let lost =
            |loss| transits(Shape { loss, ..CLEAN }).into_iter().filter(Option::is_none).count();
        assert_eq!(lost(0.0), 0);
        assert!((430..570).contains(&lost(0.05)));
        assert_eq!(lost(1.0), 10_000);
    }

    #[test]
    fn late_packets_hold_up_no_others() {
        let transits = transits(Shape { late: 0.01, ..CLEAN });
        let late: Vec<_> =
            transits.iter().map(|it| it.unwrap()).filter(|&it| it != ms(26)).collect();
        assert!((70..130).contains(&late.len()));
        assert!(late.iter().all(|transit| (ms(26)..=ms(66)).contains(transit)));
        assert!(late.iter().any(|&transit| transit > ms(60)));
    }
}
