//! CUBIC (RFC 9438), which takes every loss and mark for congestion.

use std::time::Duration;

use web_time::Instant;

use super::{Answer, Controller, INITIAL_WINDOW, SEGMENT};
use crate::fetch::stats::Limit;

/// RFC 9438's constants, for a window counted in segments.
const C: f64 = 0.4;
const BETA: f64 = 0.7;
const RENO_ALPHA: f64 = 3.0 * (1.0 - BETA) / (1.0 + BETA);
/// The floor after a congestion event (section 4.6), and the window after a timeout (4.8).
const MIN_WINDOW: f64 = 2.0;
const LOSS_WINDOW: f64 = 1.0;
/// Queueing under this is taken for noise, however short the path.
const QUEUEING_NOISE: Duration = Duration::from_millis(4);

#[derive(Debug)]
pub(super) struct Cubic {
    window: f64,
    slow_start_threshold: f64,
    /// W_max: where the curve levels off.
    plateau: f64,
    /// cwnd_prior: the window before the last reduction.
    prior_window: f64,
    /// `None` until congestion avoidance begins.
    epoch: Option<Epoch>,
    /// Interests sent before this belong to a congestion event that has been answered.
    recovery_start: Option<Instant>,
    smoothed_rtt: Duration,
    least_rtt: Duration,
}

/// One stretch of congestion avoidance.
#[derive(Debug)]
struct Epoch {
    /// t: the time for which the window has been in use.
    elapsed: Duration,
    last_answer: Instant,
    /// K: the seconds that the curve takes to reach the plateau.
    k: f64,
    /// W_est: what Reno would have by now.
    reno_window: f64,
}

impl Default for Cubic {
    fn default() -> Self {
        Self {
            window: (INITIAL_WINDOW / SEGMENT) as f64,
            slow_start_threshold: f64::INFINITY,
            plateau: 0.0,
            prior_window: 0.0,
            epoch: None,
            recovery_start: None,
            smoothed_rtt: Duration::ZERO,
            least_rtt: Duration::MAX,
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
        self.prior_window = self.window;
        self.window = MIN_WINDOW.max(self.window * BETA);
        self.slow_start_threshold = self.window;
        self.epoch = None;
        self.recovery_start = Some(now);
    }

    fn sample(&mut self, rtt: Duration) {
        let is_first = self.smoothed_rtt.is_zero();
        self.smoothed_rtt = if is_first { rtt } else { (self.smoothed_rtt * 7 + rtt) / 8 };
        self.least_rtt = self.least_rtt.min(rtt);
    }

    /// Whether answers spend longer in queues than on the way. As with HyStart, that ends slow
    /// start, which on a path that never drops would otherwise have no end.
    fn is_queueing(&self) -> bool {
        self.smoothed_rtt.saturating_sub(self.least_rtt) > self.least_rtt.max(QUEUEING_NOISE)
    }

    fn avoid_congestion(&mut self, now: Instant, answer: &Answer) {
        let epoch = self.epoch.get_or_insert_with(|| {
            self.plateau = self.plateau.max(self.window);
            Epoch {
                elapsed: Duration::ZERO,
                last_answer: now,
                k: ((self.plateau - self.window) / C).cbrt(),
                reno_window: self.window,
            }
        });
        // Idle time, before this Interest was sent, does not move the curve (section 5.8).
        epoch.elapsed += now.saturating_duration_since(epoch.last_answer.max(answer.sent));
        epoch.last_answer = now;

        let share = answer.bytes as f64 / SEGMENT as f64 / self.window;
        let alpha = if epoch.reno_window < self.prior_window { RENO_ALPHA } else { 1.0 };
        epoch.reno_window += alpha * share;
        let curve = |t: Duration| C * (t.as_secs_f64() - epoch.k).powi(3) + self.plateau;
        if curve(epoch.elapsed) < epoch.reno_window {
            self.window = self.window.max(epoch.reno_window);
        } else {
            let target = curve(epoch.elapsed + self.smoothed_rtt);
            self.window += (target.clamp(self.window, self.window * 1.5) - self.window) * share;
        }
    }
}

impl Controller for Cubic {
    fn on_answer(&mut self, now: Instant, answer: &Answer) {
        if let Some(rtt) = answer.rtt {
            self.sample(rtt);
        }
        if self.is_recovering(answer.sent) {
            return;
        }
        if answer.is_marked {
            self.reduce(now);
        } else if answer.in_flight * 2 < self.window() {
            // A window that is not in use is not known to be safe, so it does not grow.
            if let Some(epoch) = &mut self.epoch {
                epoch.last_answer = now;
            }
        } else if self.window >= self.slow_start_threshold {
            self.avoid_congestion(now, answer);
        } else if self.is_queueing() {
            self.slow_start_threshold = self.window;
            self.prior_window = self.window;
        } else {
            self.window += answer.bytes as f64 / SEGMENT as f64;
        }
    }

    fn on_loss(&mut self, now: Instant, sent: Instant, _bytes: usize) {
        if !self.is_recovering(sent) {
            self.reduce(now);
        }
    }

    fn on_blackout(&mut self, now: Instant) {
        // A second timeout in a row says nothing new about the path's capacity.
        if self.window > LOSS_WINDOW {
            self.reduce(now);
        }
        self.window = LOSS_WINDOW;
        // The next curve starts at its own plateau, with K = 0 (section 4.8).
        self.plateau = 0.0;
    }

    fn window(&self) -> usize {
        self.window as usize * SEGMENT
    }

    fn pacing_rate(&self, _rtt: Duration) -> Option<f64> {
        None
    }

    fn limit(&self) -> Limit {
        // With a queue, the path is full whatever the losses.
        if self.smoothed_rtt.saturating_sub(self.least_rtt) > self.least_rtt / 8 {
            Limit::Bandwidth
        } else if self.recovery_start.is_some() {
            Limit::Loss
        } else {
            Limit::RoundTrips
        }
    }

    fn phase(&self) -> &'static str {
        if self.window < self.slow_start_threshold { "slow-start" } else { "avoidance" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RTT: Duration = Duration::from_millis(200);

    /// Answers a whole window, `rounds` times.
    fn run(cubic: &mut Cubic, now: &mut Instant, rounds: usize) {
        for _ in 0..rounds {
            let answer = Answer {
                sent: *now,
                bytes: SEGMENT,
                rtt: Some(RTT),
                rate: None,
                is_underused: false,
                in_flight: usize::MAX / 2,
                is_marked: false,
            };
            *now += RTT;
            for _ in 0..cubic.window() / SEGMENT {
                cubic.on_answer(*now, &answer);
            }
        }
    }

    /// A window of 160 that one event has cut to 112.
    fn reduced() -> (Cubic, Instant) {
        let mut cubic = Cubic::default();
        let mut now = Instant::now();
        run(&mut cubic, &mut now, 4);
        for _ in 0..5 {
            cubic.on_loss(now, now - RTT, SEGMENT);
        }
        assert_eq!(cubic.window(), 112 * SEGMENT);
        (cubic, now)
    }

    #[test]
    fn one_event_cuts_the_window_once_and_the_curve_returns_to_its_plateau() {
        let (mut cubic, mut now) = reduced();
        // K is the cube root of 48 / 0.4: 4.9 seconds, or 25 round trips.
        run(&mut cubic, &mut now, 25);
        assert_eq!(cubic.window(), 159 * SEGMENT);
    }

    #[test]
    fn idle_time_does_not_move_the_curve() {
        let [busy, rested] = [Duration::ZERO, Duration::from_secs(60)].map(|pause| {
            let (mut cubic, mut now) = reduced();
            run(&mut cubic, &mut now, 3);
            now += pause;
            run(&mut cubic, &mut now, 3);
            cubic.window()
        });
        assert_eq!(busy, rested);
    }

    #[test]
    fn after_a_timeout_the_curve_starts_flat() {
        let (mut cubic, mut now) = reduced();
        cubic.on_blackout(now);
        assert_eq!(cubic.window(), SEGMENT);
        run(&mut cubic, &mut now, 8);
        assert_eq!(cubic.epoch.unwrap().k, 0.0);
    }
}
