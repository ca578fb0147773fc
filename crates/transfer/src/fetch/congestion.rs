use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Decides how many Interests may be outstanding. It knows nothing of names or retransmission.
pub(super) trait CongestionControl: Debug + Send {
    /// An Interest sent at `sent` was answered, on a path that had room for more.
    fn on_ack(&mut self, now: Instant, sent: Instant, rtt: Duration);

    /// An Interest sent at `sent` was lost, refused for congestion, or answered with a mark.
    fn on_congestion(&mut self, now: Instant, sent: Instant);

    /// Nothing was answered for a whole retransmission timeout.
    fn on_timeout(&mut self, now: Instant);

    fn window(&self) -> usize;
}

/// RFC 9438's constants, for a window counted in segments.
const C: f64 = 0.4;
const BETA: f64 = 0.7;
const RENO_ALPHA: f64 = 3.0 * (1.0 - BETA) / (1.0 + BETA);
/// RFC 6928's initial window.
const INITIAL_WINDOW: f64 = 10.0;
/// Enough that one loss is still shown by the answers after it.
const MIN_WINDOW: f64 = 4.0;

/// CUBIC (RFC 9438).
#[derive(Debug)]
pub(super) struct Cubic {
    window: f64,
    slow_start_threshold: f64,
    /// The window before the last reduction, which the curve levels off at.
    plateau: f64,
    /// What Reno would have by now.
    reno_window: f64,
    /// When the curve started, and the seconds it takes to reach the plateau.
    epoch: Option<(Instant, f64)>,
    /// Interests sent before this belong to a congestion event that has been answered.
    recovery_start: Option<Instant>,
}

impl Default for Cubic {
    fn default() -> Self {
        Self {
            window: INITIAL_WINDOW,
            slow_start_threshold: f64::INFINITY,
            plateau: 0.0,
            reno_window: 0.0,
            epoch: None,
            recovery_start: None,
        }
    }
}

impl Cubic {
    fn is_recovering(&self, sent: Instant) -> bool {
        self.recovery_start.is_some_and(|start| sent < start)
    }

    fn reduce(&mut self, now: Instant) {
        // Fast convergence: a flow that is losing ground gives way sooner.
        self.plateau =
            if self.window < self.plateau { self.window * (1.0 + BETA) / 2.0 } else { self.window };
        self.window = MIN_WINDOW.max(self.window * BETA);
        self.slow_start_threshold = self.window;
        (self.epoch, self.recovery_start) = (None, Some(now));
    }
}

impl CongestionControl for Cubic {
    fn on_ack(&mut self, now: Instant, sent: Instant, rtt: Duration) {
        if self.is_recovering(sent) {
            return;
        } else if self.window < self.slow_start_threshold {
            self.window += 1.0;
            return;
        }
        let (start, k) = *self.epoch.get_or_insert_with(|| {
            self.plateau = self.plateau.max(self.window);
            self.reno_window = self.window;
            (now, ((self.plateau - self.window) / C).cbrt())
        });
        let t = (now.saturating_duration_since(start) + rtt).as_secs_f64();
        let target = (C * (t - k).powi(3) + self.plateau).clamp(self.window, self.window * 1.5);
        self.reno_window += RENO_ALPHA / self.window;
        self.window = self.reno_window.max(self.window + (target - self.window) / self.window);
    }

    fn on_congestion(&mut self, now: Instant, sent: Instant) {
        if !self.is_recovering(sent) {
            self.reduce(now);
        }
    }

    fn on_timeout(&mut self, now: Instant) {
        // A second timeout in a row says nothing new about the path's capacity.
        if self.window > MIN_WINDOW {
            self.reduce(now);
        }
        self.window = MIN_WINDOW;
    }

    fn window(&self) -> usize {
        self.window as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_event_cuts_the_window_once_and_the_curve_returns_to_its_plateau() {
        let (start, rtt) = (Instant::now(), Duration::from_millis(200));
        let mut cubic = Cubic::default();
        (0..90).for_each(|_| cubic.on_ack(start, start, rtt));
        assert_eq!(cubic.window(), 100);
        let mut now = start + rtt;
        (0..5).for_each(|_| cubic.on_congestion(now, start));
        assert_eq!(cubic.window(), 70);
        // K is the cube root of 30 / 0.4: 4.2 seconds, or 21 round trips.
        for _ in 0..21 {
            now += rtt;
            (0..cubic.window()).for_each(|_| cubic.on_ack(now, now, rtt));
        }
        assert_eq!(cubic.window(), 99);
        cubic.on_timeout(now);
        assert_eq!(cubic.window(), 4);
    }
}
