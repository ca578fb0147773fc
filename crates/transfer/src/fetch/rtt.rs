use std::time::{Duration, Instant};

/// RFC 6298's timeout before there is a sample.
const INITIAL_RTO: Duration = Duration::from_secs(1);
/// Linux's floor: above a scheduler's pauses, and short enough for a loss at the tail.
const MIN_RTO: Duration = Duration::from_millis(200);
/// Backing off stops here, so that a producer that comes back is noticed soon.
const MAX_BACKED_OFF_RTO: Duration = Duration::from_secs(2);
/// NFD drops a retransmission that comes sooner than this.
const MIN_LOSS_DELAY: Duration = Duration::from_millis(10);
/// The minimum is forgotten after this long, since a fetch can move from a near cache to a far one.
const MIN_RTT_MEMORY: Duration = Duration::from_secs(4);
/// Queueing under this is taken for noise, however short the path.
const QUEUEING_NOISE: Duration = Duration::from_millis(4);

/// Round-trip estimates, after RFC 6298.
#[derive(Clone, Debug, Default)]
pub(super) struct Rtt {
    smoothed: Option<Duration>,
    variation: Duration,
    latest: Duration,
    minimum: Option<(Duration, Instant)>,
}

impl Rtt {
    pub(super) fn sample(&mut self, now: Instant, rtt: Duration) {
        (self.smoothed, self.variation) = match self.smoothed {
            None => (Some(rtt), rtt / 2),
            Some(smoothed) => {
                (Some((smoothed * 7 + rtt) / 8), (self.variation * 3 + smoothed.abs_diff(rtt)) / 4)
            }
        };
        self.latest = rtt;
        if self.minimum.is_none_or(|(minimum, at)| rtt <= minimum || now > at + MIN_RTT_MEMORY) {
            self.minimum = Some((rtt, now));
        }
    }

    pub(super) fn smoothed(&self) -> Duration {
        self.smoothed.unwrap_or(INITIAL_RTO)
    }

    pub(super) fn minimum(&self) -> Duration {
        self.minimum.map_or(Duration::ZERO, |(minimum, _)| minimum)
    }

    /// Whether the latest answer spent longer in queues than on the way, so the path is full.
    pub(super) fn is_queueing(&self) -> bool {
        self.latest > self.minimum() + self.minimum().max(QUEUEING_NOISE)
    }

    /// The timeout after `timeouts` in a row.
    pub(super) fn rto(&self, timeouts: u32) -> Duration {
        let rto = self.smoothed.map_or(INITIAL_RTO, |smoothed| {
            MIN_RTO.max(smoothed + self.variation * 4).max(smoothed * 2)
        });
        rto.max(MAX_BACKED_OFF_RTO.min(rto * (1 << timeouts.min(4))))
    }

    /// The age at which an Interest that a later one has overtaken is lost, as in RACK (RFC 8985).
    pub(super) fn loss_delay(&self) -> Duration {
        MIN_LOSS_DELAY.max(self.smoothed() + self.variation * 4).max(self.latest * 5 / 4)
    }

    /// The silence after which one more Interest is sent, to find out whether the last ones were lost.
    pub(super) fn probe_delay(&self) -> Duration {
        MIN_LOSS_DELAY.max(self.smoothed() * 2)
    }
}
