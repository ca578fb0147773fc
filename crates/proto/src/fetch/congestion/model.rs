//! A controller that measures the path and paces to fit it, in the manner of BBR.
//!
//! It asks at the greatest rate that was delivered lately, and now and then a quarter faster to see
//! whether more is to be had. The window only bounds the queue that a wrong estimate can build.
//! Loss and marks count as congestion when the round trip shows a queue too, or when loss is heavy.
//! The window then gets a ceiling that falls and rises as TCP's does, so that the two can share.
//!
//! A path that often stalls has a lossy TCP connection in it, which does its own pacing and is fast
//! only while it has a backlog. There the window also covers the stalls, and nothing is paced.

use std::time::Duration;

use web_time::Instant;

use super::estimates::{Delay, Distance, RecentRates, Stalls};
use super::{Answer, Controller, INITIAL_WINDOW, SEGMENT};
use crate::fetch::stats::Limit;

/// The window until an answer has come. It opens to the usual initial one only if that answer is
/// prompt, since ten segments keep a slow or crowded link busy for many seconds.
const FIRST_WINDOW: usize = 4 * SEGMENT;
const PROMPT: Duration = Duration::from_millis(500);
/// How far the window grows on answers alone, while the estimates are in doubt.
const MAX_BLIND_WINDOW: usize = 128 * SEGMENT;
const MIN_WINDOW: usize = 2 * SEGMENT;
/// The window in multiples of what fills the path. Startup queues less than a round trip's worth.
const STARTUP_WINDOW_GAIN: f64 = 1.85;
const WINDOW_GAIN: f64 = 1.75;
/// Added to the window, so that a flow with a small share can still grow.
const SPARE_WINDOW: usize = 3 * SEGMENT;
/// A shorter stall, or one that holds back fewer bytes, may come from a busy host or a crowded queue.
const MIN_STALL: Duration = Duration::from_millis(15);
const MIN_STALLED: usize = 8 * SEGMENT;
/// The window covers a stall in each direction, of up to so many base round trips.
const MAX_STALL_ROUND_TRIPS: u32 = 2;
/// What a congestion event leaves of the window.
const BETA: f64 = 0.7;
/// For this long afterwards, a queue is assumed. One that was there first is part of the base.
const WARY_FOR: Duration = Duration::from_secs(4);

/// 4 ln 2, the least gain that doubles the rate each round.
const STARTUP_GAIN: f64 = 2.77;
/// Startup ends after so many rounds in which the rate grew by less than this.
const STARTUP_GROWTH: f64 = 1.25;
const STARTUP_PATIENCE: u32 = 3;
/// A probe's gain is one more than its step, which doubles for as long as probes find more.
const FIRST_PROBE_STEP: f64 = 0.25;
const MAX_PROBE_STEP: f64 = 1.0;
const DRAIN_GAIN: f64 = 0.75;
const MAX_DRAIN_ROUNDS: u32 = 3;
const CRUISE_ROUNDS: u32 = 6;

/// One segment in four seconds: a share of 17 kbit/s, and still several tries within a timeout.
const MIN_RATE: f64 = SEGMENT as f64 / 4.0;
/// The pace exceeds the rate by a segment a round trip, and by no more than one in this time.
const SLACK_INTERVAL: Duration = Duration::from_millis(100);
/// Shorter round trips count as this, which covers the pauses of a process at either end.
const MIN_RTT: Duration = Duration::from_millis(2);
/// The share of lost bytes that is congestion when there is a queue, and when there is none. With
/// seven fragments to a segment, the second is 3% of packets.
const LIGHT_LOSS: f64 = 0.02;
const HEAVY_LOSS: f64 = 0.2;
/// Loss is averaged over a round, and over no fewer bytes than this.
const LOSS_MEMORY: usize = 32 * SEGMENT;

#[derive(Debug)]
pub(super) struct Model {
    phase: Phase,
    round: Round,
    rates: RecentRates,
    delay: Delay,
    stalls: Stalls,
    /// The share of bytes that is being lost.
    loss: f64,
    /// The bound on the window since the last congestion event.
    ceiling: Option<usize>,
    /// Interests sent before this belong to a congestion event that has been answered.
    recovery_start: Option<Instant>,
    wary_until: Option<Instant>,
    /// When the path last changed, and the bytes that have been delivered since.
    new_path: Option<(Instant, usize)>,
    probe_step: f64,
    rate_before_probe: f64,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    /// Doubles each round until the rate stops following.
    Startup {
        window: usize,
        best_rate: f64,
        flat_rounds: u32,
    },
    /// Takes back the queue that startup or a probe has made.
    Drain {
        gain: f64,
        rounds: u32,
    },
    Cruise {
        rounds: u32,
    },
    Probe,
    /// Halves the window, and times the Interests that are sent once that has taken effect.
    Remeasure {
        drained: Option<Instant>,
    },
}

/// From an Interest to its answer.
#[derive(Debug, Default)]
struct Round {
    start: Option<Instant>,
    rate: f64,
    delivered: usize,
    lost: usize,
    most_in_flight: usize,
    is_marked: bool,
    /// Whether a loss or a mark befell an Interest sent since the last congestion event.
    has_new_loss: bool,
    has_new_mark: bool,
    is_underused: bool,
}

impl Round {
    fn mean_rate(&self, now: Instant) -> f64 {
        let elapsed = self.start.map_or(MIN_RTT, |start| now - start);
        self.delivered as f64 / elapsed.as_secs_f64()
    }
}

impl Default for Model {
    fn default() -> Self {
        Self {
            phase: Phase::Startup { window: FIRST_WINDOW, best_rate: 0.0, flat_rounds: 0 },
            round: Round::default(),
            rates: RecentRates::default(),
            delay: Delay::default(),
            stalls: Stalls::default(),
            loss: 0.0,
            ceiling: None,
            recovery_start: None,
            wary_until: None,
            new_path: None,
            probe_step: FIRST_PROBE_STEP,
            rate_before_probe: 0.0,
        }
    }
}

impl Model {
    fn rate(&self) -> f64 {
        self.rates.greatest().max(MIN_RATE)
    }

    fn base_rtt(&self) -> Duration {
        self.delay.base().unwrap_or_default().max(MIN_RTT)
    }

    /// `gain` times the bytes that fill the path.
    fn path_bytes(&self, gain: f64) -> usize {
        (gain * self.rate() * self.base_rtt().as_secs_f64()) as usize
    }

    /// What the window needs beyond that to ride out stalls, or 0 on a path that has none.
    fn stall_bytes(&self) -> usize {
        let (stall, base) = (self.stalls.usual(), self.base_rtt());
        let held = (self.rate() * stall.min(base * MAX_STALL_ROUND_TRIPS).as_secs_f64()) as usize;
        let is_stalling = base.min(stall) >= MIN_STALL && stall > base / 2 && held >= MIN_STALLED;
        if is_stalling { 2 * held } else { 0 }
    }

    fn startup_bound(&self) -> usize {
        let floor = if self.delay.is_in_doubt() {
            MAX_BLIND_WINDOW
        } else if self.base_rtt() < PROMPT && !self.delay.is_queueing() {
            INITIAL_WINDOW
        } else {
            FIRST_WINDOW
        };
        floor.max(self.path_bytes(STARTUP_WINDOW_GAIN) + 2 * SEGMENT + self.stall_bytes())
    }

    fn is_starting(&self) -> bool {
        matches!(self.phase, Phase::Startup { .. })
    }

    fn is_new(&self, sent: Instant) -> bool {
        self.recovery_start.is_none_or(|start| sent >= start)
    }

    fn end_round(&mut self, now: Instant) {
        let round = std::mem::take(&mut self.round);
        self.round.start = Some(now);
        self.stalls.end_round();
        let is_remeasuring = matches!(self.phase, Phase::Remeasure { .. });
        if round.rate >= self.rates.greatest() || !(round.is_underused || is_remeasuring) {
            self.rates.push(round.rate);
        }
        if !is_remeasuring && self.delay.update(now, round.is_marked) == Distance::Further {
            self.rates.keep_latest(2);
            if let Phase::Startup { window, .. } = self.phase {
                self.phase = Phase::Startup { window, best_rate: 0.0, flat_rounds: 0 };
            }
        }
        let bytes = round.delivered + round.lost;
        self.loss += (round.lost as f64 - self.loss * bytes as f64) / bytes.max(LOSS_MEMORY) as f64;
        let is_congested = self.is_congested(&round);
        self.move_ceiling(now, &round, is_congested);
        self.phase = self.next_phase(now, &round, is_congested);
    }

    /// ndnd marks freely on a Unix socket, so a mark with no delay proves nothing. Nor does one for
    /// the backlog that is kept for a path that stalls.
    fn is_congested(&self, round: &Round) -> bool {
        let threshold = if self.delay.is_queueing() { LIGHT_LOSS } else { HEAVY_LOSS };
        let is_marked = round.has_new_mark && self.delay.is_delayed() && self.stall_bytes() == 0;
        is_marked || round.has_new_loss && self.loss > threshold
    }

    fn move_ceiling(&mut self, now: Instant, round: &Round, is_congested: bool) {
        if is_congested && self.delay.is_delayed() {
            // Under this, the path would not be full even if the whole queue were another flow's.
            let floor = (round.mean_rate(now) * self.delay.least().as_secs_f64()) as usize;
            let used = round.most_in_flight.min(self.window());
            let reduced = (used as f64 * BETA) as usize;
            self.ceiling = Some(reduced.max(floor.min(used)).max(MIN_WINDOW));
            self.recovery_start = Some(now);
            if !self.is_starting() {
                self.wary_until = Some(now + WARY_FOR);
            }
        } else if let Some(ceiling) = self.ceiling {
            // Beside a queue it grows about as fast as CUBIC does, and otherwise it gets out of the way.
            let is_wary = self.delay.is_queueing()
                || !self.delay.is_measured()
                || self.wary_until > Some(now);
            let step = if is_wary { SEGMENT / 12 + ceiling / 112 } else { SEGMENT + ceiling / 4 };
            self.ceiling = Some(ceiling.saturating_add(step))
                .filter(|_| self.is_starting() || ceiling < 2 * self.window());
        }
    }

    fn next_phase(&mut self, now: Instant, round: &Round, is_congested: bool) -> Phase {
        match self.phase {
            Phase::Startup { .. } if round.is_underused && !is_congested => self.phase,
            Phase::Startup { window, best_rate, flat_rounds } => {
                let is_growing = round.rate >= best_rate * STARTUP_GROWTH;
                let is_full = self.delay.is_queueing() || flat_rounds + 1 >= STARTUP_PATIENCE;
                if is_congested || is_full && !is_growing {
                    self.rate_before_probe = self.rate();
                    // Ignore losses of Interests that were sent in startup, whose queue caused them.
                    self.recovery_start = Some(now);
                    Phase::Drain { gain: 1.0 / STARTUP_WINDOW_GAIN, rounds: 0 }
                } else if is_growing {
                    Phase::Startup { window, best_rate: round.rate, flat_rounds: 0 }
                } else {
                    Phase::Startup { window, best_rate, flat_rounds: flat_rounds + 1 }
                }
            }
            Phase::Probe => Phase::Drain { gain: DRAIN_GAIN, rounds: 0 },
            Phase::Remeasure { drained: Some(_) } if self.delay.remeasure(now) => {
                Phase::Cruise { rounds: CRUISE_ROUNDS / 2 }
            }
            Phase::Remeasure { .. } => self.phase,
            // A probe's answers come in the round after it.
            _ if self.probe_found_more() && !is_congested => {
                self.begin_probe(MAX_PROBE_STEP.min(self.probe_step * 2.0))
            }
            Phase::Drain { gain, rounds } if rounds + 1 < MAX_DRAIN_ROUNDS => {
                Phase::Drain { gain, rounds: rounds + 1 }
            }
            Phase::Drain { .. } => Phase::Cruise { rounds: 0 },
            Phase::Cruise { .. } if self.delay.is_stale(now) && !round.is_underused => {
                Phase::Remeasure { drained: None }
            }
            Phase::Cruise { rounds } if rounds + 1 >= CRUISE_ROUNDS => {
                self.begin_probe(FIRST_PROBE_STEP)
            }
            Phase::Cruise { rounds } => Phase::Cruise { rounds: rounds + 1 },
        }
    }

    fn begin_probe(&mut self, step: f64) -> Phase {
        self.probe_step = step;
        self.rate_before_probe = self.rate();
        Phase::Probe
    }

    fn probe_found_more(&self) -> bool {
        let expected = self.rate_before_probe * (1.0 + self.probe_step * 0.6);
        !self.delay.is_queueing() && self.rate() > expected
    }

    /// The changes that do not wait for the end of a round.
    fn follow_answer(&mut self, now: Instant, answer: &Answer) {
        match self.phase {
            Phase::Startup { window, best_rate, flat_rounds } if window < self.startup_bound() => {
                let is_first = self.round.start.is_none() && self.recovery_start.is_none();
                let is_prompt = answer.rtt.is_some_and(|rtt| rtt < PROMPT);
                let window =
                    if is_first && is_prompt { INITIAL_WINDOW } else { window + answer.bytes };
                self.phase = Phase::Startup { window, best_rate, flat_rounds };
            }
            // On top of a queue that is standing already, a whole probe would overflow it.
            Phase::Probe
                if self.delay.is_delayed()
                    && answer.in_flight > self.path_bytes(1.0 + self.probe_step) + SPARE_WINDOW =>
            {
                self.phase = Phase::Drain { gain: DRAIN_GAIN, rounds: 0 };
            }
            Phase::Drain { .. } if answer.in_flight <= self.path_bytes(1.0) + SEGMENT => {
                self.phase = Phase::Cruise { rounds: 0 };
            }
            Phase::Remeasure { drained: None } if answer.in_flight <= self.window() + SEGMENT => {
                self.phase = Phase::Remeasure { drained: Some(now) };
                self.delay.discard_batch();
            }
            _ => {}
        }
    }

    /// Starts again, with what is in flight, on the path that the delay now describes.
    fn change_path(&mut self, now: Instant, in_flight: usize) {
        let window = in_flight.max(INITIAL_WINDOW);
        *self = Self {
            phase: Phase::Startup { window, best_rate: 0.0, flat_rounds: 0 },
            delay: std::mem::take(&mut self.delay),
            recovery_start: Some(now),
            new_path: Some((now, 0)),
            ..Self::default()
        };
    }

    /// The answer's own rate, unless that includes what the old path delivered.
    fn rate_of(&mut self, now: Instant, answer: &Answer) -> Option<f64> {
        let base = self.base_rtt();
        // So soon after a retransmission, it answers the Interest before, and would seem very fast.
        if answer.rtt.is_none() && now < answer.sent + base / 4 {
            return None;
        }
        let Some((since, bytes)) = &mut self.new_path else { return answer.rate };
        *bytes += answer.bytes;
        if answer.sent >= *since {
            return answer.rate;
        }
        Some(*bytes as f64 / now.saturating_duration_since(*since).max(base).as_secs_f64())
    }

    fn is_timed(&self, sent: Instant) -> bool {
        match self.phase {
            Phase::Remeasure { drained } => drained.is_some_and(|drained| sent >= drained),
            _ => true,
        }
    }
}

impl Controller for Model {
    fn on_answer(&mut self, now: Instant, answer: &Answer) {
        self.round.delivered += answer.bytes;
        self.round.most_in_flight = self.round.most_in_flight.max(answer.in_flight);
        self.round.is_marked |= answer.is_marked;
        self.round.has_new_mark |= answer.is_marked && self.is_new(answer.sent);
        self.round.is_underused |= answer.is_underused;
        if let Some(rtt) = answer.rtt.filter(|_| self.is_timed(answer.sent))
            && self.delay.add(now, rtt) == Distance::Further
        {
            self.change_path(now, answer.in_flight);
        }
        if let Some(rtt) = answer.rtt {
            self.stalls.add(answer.sent, rtt);
        }
        if let Some(rate) = self.rate_of(now, answer) {
            self.round.rate = self.round.rate.max(rate);
            self.rates.raise(rate);
        }
        self.follow_answer(now, answer);
        let start = *self.round.start.get_or_insert(now);
        if answer.sent >= start && now >= start + MIN_RTT && self.round.rate > 0.0 {
            self.end_round(now);
        }
    }

    fn on_loss(&mut self, _now: Instant, sent: Instant, bytes: usize) {
        if self.is_new(sent) {
            self.round.lost += bytes;
            self.round.has_new_loss = true;
        }
    }

    fn on_blackout(&mut self, now: Instant) {
        let phase = Phase::Startup { window: MIN_WINDOW, best_rate: 0.0, flat_rounds: 0 };
        let ceiling = Some(MIN_WINDOW.max(self.window() / 2));
        let wary_until = self.ceiling.map(|_| now + WARY_FOR);
        *self = Self { phase, ceiling, recovery_start: Some(now), wary_until, ..Self::default() };
    }

    fn window(&self) -> usize {
        let spare = SPARE_WINDOW + self.stall_bytes();
        let window = match self.phase {
            Phase::Startup { window, .. } => window.min(self.startup_bound()),
            Phase::Remeasure { .. } => self.path_bytes(0.5).max(MIN_WINDOW),
            Phase::Probe => self.path_bytes(WINDOW_GAIN.max(1.0 + self.probe_step)) + spare,
            _ => self.path_bytes(WINDOW_GAIN) + spare,
        };
        self.ceiling.map_or(window, |ceiling| window.min(ceiling / SEGMENT * SEGMENT))
    }

    fn pacing_rate(&self, rtt: Duration) -> Option<f64> {
        if self.stall_bytes() > 0 {
            return None;
        }
        let gain = match self.phase {
            Phase::Startup { window, .. } if !self.delay.is_measured() => {
                let rtt = self.delay.base().unwrap_or(rtt);
                return (rtt > MIN_RTT).then(|| STARTUP_GAIN * window as f64 / rtt.as_secs_f64());
            }
            Phase::Startup { .. } => STARTUP_GAIN,
            Phase::Drain { gain, .. } => return Some(MIN_RATE.max(gain * self.rate())),
            Phase::Cruise { .. } | Phase::Remeasure { .. } => 1.0,
            Phase::Probe => 1.0 + self.probe_step,
        };
        if self.loss > HEAVY_LOSS || self.delay.is_queueing() || self.ceiling.is_some() {
            return Some(gain * self.rate());
        }
        // What is lost at random has to be asked for too. And a small share grows by whole
        // segments, which a quarter more would take long to find.
        let slack = SEGMENT as f64 / self.base_rtt().max(SLACK_INTERVAL).as_secs_f64();
        Some(gain * self.rate() / (1.0 - self.loss / 2.0) + slack.min(self.rate() / 6.0))
    }

    fn limit(&self) -> Limit {
        match self.phase {
            _ if self.loss > HEAVY_LOSS => Limit::Loss,
            Phase::Startup { .. } if !self.delay.is_queueing() => Limit::RoundTrips,
            _ => Limit::Bandwidth,
        }
    }

    fn phase(&self) -> &'static str {
        match self.phase {
            Phase::Startup { .. } => "startup",
            Phase::Drain { .. } => "drain",
            Phase::Cruise { .. } => "cruise",
            Phase::Probe => "probe",
            Phase::Remeasure { .. } => "remeasure",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_crosses_its_retransmission_says_nothing_of_the_rate() {
        let (mut model, sent) = (Model::default(), Instant::now());
        let timed = Answer {
            sent,
            bytes: SEGMENT,
            rtt: Some(PROMPT),
            rate: Some(1e5),
            is_underused: false,
            in_flight: SEGMENT,
            is_marked: false,
        };
        let now = sent + PROMPT;
        model.on_answer(now, &timed);
        model.on_answer(now + MIN_RTT, &Answer { sent: now, rtt: None, rate: Some(1e8), ..timed });
        assert_eq!(model.rate(), 1e5);
    }

    #[test]
    fn draining_a_small_share_leaves_several_tries_within_a_timeout() {
        let phase = Phase::Drain { gain: 1.0 / STARTUP_WINDOW_GAIN, rounds: 0 };
        let model = Model { phase, ..Model::default() };
        assert_eq!(model.pacing_rate(PROMPT), Some(MIN_RATE));
    }
}
