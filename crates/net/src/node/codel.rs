//! Congestion marks for a send queue.

use std::time::{Duration, Instant};

use ndnseal_packet::MAX_FRAME_LEN;

/// RFC 8289 has 5 ms for a wire. A queue in front of a process also waits for the scheduler, and
/// a window of 9 MB takes about 20 ms to cross a Unix socket, which is no congestion.
const TARGET: Duration = Duration::from_millis(20);

/// RFC 8289's interval.
const INTERVAL: Duration = Duration::from_millis(100);

/// Decides when a send queue deserves a congestion mark: by CoDel's rule, once its delay has
/// stayed above the target for an interval, and ever more often while that lasts.
#[derive(Debug, Default)]
pub(super) struct Codel {
    /// One byte at a time is timed through the queue: the bytes up to it, and when it joined.
    probe: Option<(usize, Instant)>,
    next_mark: Option<Instant>,
    marks: u32,
}

impl Codel {
    /// Hears that a write took `written` bytes and left `backlog`.
    pub(super) fn handle_write(&mut self, now: Instant, written: usize, backlog: usize) {
        if backlog == 0 {
            *self = Self::default();
            return;
        }
        let (ahead, joined) = self.probe.unwrap_or((written + backlog, now));
        let has_left = ahead <= written;
        // On a slow link one packet takes longer than the target, and that is no queue.
        let is_short = backlog <= MAX_FRAME_LEN;
        if now > joined + TARGET && !is_short {
            self.next_mark.get_or_insert(now + INTERVAL);
        } else if has_left || is_short {
            self.next_mark = None;
            self.marks = 0;
        }
        self.probe = Some(if has_left { (backlog, now) } else { (ahead - written, joined) });
    }

    /// How long the byte that is being timed has waited.
    pub(super) fn delay(&self, now: Instant) -> Duration {
        self.probe.map_or(Duration::ZERO, |(_, joined)| now - joined)
    }

    #[inline]
    pub(super) fn should_mark(&mut self, now: Instant) -> bool {
        let is_due = self.next_mark.is_some_and(|next| next <= now);
        if is_due {
            self.marks = self.marks.saturating_add(1);
            self.next_mark = Some(now + INTERVAL.div_f64(f64::from(self.marks).sqrt()));
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The marks in each of two seconds, on a queue that always holds `delay_ms` of traffic.
    fn marks(delay_ms: usize) -> [usize; 2] {
        let (mut codel, start) = (Codel::default(), Instant::now());
        [0..1000, 1000..2000].map(|second| {
            let times = second.map(|ms| start + Duration::from_millis(ms));
            let marks = times.filter(|&now| {
                codel.handle_write(now, 1000, 1000 * delay_ms);
                codel.should_mark(now)
            });
            marks.count()
        })
    }

    #[test]
    fn a_queue_that_moves_quickly_is_never_marked() {
        assert_eq!(marks(15), [0, 0]);
    }

    #[test]
    fn a_standing_queue_is_marked_ever_more_often() {
        let [first, second] = marks(40);
        assert!(0 < first && first < second, "{first} then {second}");
    }
}
