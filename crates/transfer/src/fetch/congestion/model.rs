//! A controller that measures the path and paces to fit it, in the manner of BBR.
//!
//! It asks at the greatest rate that was delivered lately, and now and then a quarter faster to see
//! whether more is to be had. The window only bounds the queue that a wrong estimate can build.
//! Loss and marks count as congestion when the round trip shows a queue too, or when loss is heavy.

use std::time::{Duration, Instant};

use super::estimates::{MeanRtt, RecentRates, Times};
use super::{Answer, Controller, INITIAL_WINDOW, SEGMENT};
use crate::fetch::stats::Limit;

/// The window until an answer has come. It opens to the usual initial one only if that answer is
/// prompt, since ten segments keep a slow or crowded link busy for many seconds.
const FIRST_WINDOW: usize = 4 * SEGMENT;
const PROMPT: Duration = Duration::from_millis(500);
/// How far the window grows on answers alone, while the estimates are in doubt.
const MAX_BLIND_WINDOW: usize = 128 * SEGMENT;
/// 4 ln 2, the least gain that doubles the rate each round.
const STARTUP_GAIN: f64 = 2.77;
/// Its window doubles each round too, and queues no more than one round trip's worth.
const STARTUP_WINDOW_GAIN: f64 = 2.0;
/// Startup ends after so many rounds in which the rate grew by less than this.
const STARTUP_GROWTH: f64 = 1.25;
const STARTUP_PATIENCE: u32 = 3;
/// A probe's gain is one more than this. It doubles for as long as probes find more.
const FIRST_PROBE_STEP: f64 = 0.25;
const MAX_PROBE_STEP: f64 = 1.0;
const DRAIN_GAIN: f64 = 0.75;
const MAX_DRAIN_ROUNDS: u32 = 3;
const CRUISE_ROUNDS: u32 = 6;
/// The window, in multiples of what fills the path. Congestion takes it towards the least.
const MAX_WINDOW_GAIN: f64 = 1.75;
const MIN_WINDOW_GAIN: f64 = 1.2;
/// Added to the window, so that a flow with a small share can still grow.
const SPARE_WINDOW: usize = 3 * SEGMENT;
/// One segment in four seconds: a share of 17 kbit/s, and still several tries within a timeout.
const MIN_RATE: f64 = SEGMENT as f64 / 4.0;
/// The pace exceeds the rate by a segment a round trip, and by no more than one in this time.
const SLACK_INTERVAL: Duration = Duration::from_millis(100);
/// Shorter round trips count as this, which covers the pauses of a process at either end.
const MIN_RTT: Duration = Duration::from_millis(2);
/// Queueing under this is taken for noise, however short the path.
const QUEUEING_NOISE: Duration = Duration::from_millis(4);
/// The base round trip is measured again after this long, or this many rounds if that is longer.
const BASE_LIFETIME: Duration = Duration::from_secs(10);
const BASE_ROUNDS: u32 = 64;
/// The window cannot make round trips this many times the base. The answers come from further off.
const FURTHER: f64 = 2.5;
/// The share of lost bytes that is congestion when there is a queue, and when there is none. With
/// seven fragments to a segment, the second is 3% of packets.
const LIGHT_LOSS: f64 = 0.02;
const HEAVY_LOSS: f64 = 0.2;

#[derive(Debug)]
pub(super) struct Model {
    phase: Phase,
    round: Round,
    rates: RecentRates,
    mean: MeanRtt,
    /// The least mean round trip, and when it was seen.
    base: Option<(Duration, Instant)>,
    /// The last mean, if it was too long for the base to be right.
    suspect_mean: Option<Duration>,
    is_queueing: bool,
    /// The share of bytes lost, over about the last 32 segments or round.
    loss: f64,
    window_gain: f64,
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
    is_marked: bool,
    is_underused: bool,
}

impl Default for Model {
    fn default() -> Self {
        Self::starting_at(FIRST_WINDOW)
    }
}

impl Model {
    fn starting_at(window: usize) -> Self {
        Self {
            phase: Phase::Startup { window, best_rate: 0.0, flat_rounds: 0 },
            round: Round::default(),
            rates: RecentRates::default(),
            mean: MeanRtt::default(),
            base: None,
            suspect_mean: None,
            is_queueing: false,
            loss: 0.0,
            window_gain: MAX_WINDOW_GAIN,
            probe_step: FIRST_PROBE_STEP,
            rate_before_probe: 0.0,
        }
    }

    fn rate(&self) -> f64 {
        self.rates.greatest().max(MIN_RATE)
    }

    fn base_rtt(&self) -> Duration {
        let base = self.base.map(|(base, _)| base).or(self.mean.so_far());
        base.unwrap_or_default().max(MIN_RTT)
    }

    /// `gain` times the bytes that fill the path.
    fn path_bytes(&self, gain: f64) -> usize {
        (gain * self.rate() * self.base_rtt().as_secs_f64()) as usize
    }

    fn startup_ceiling(&self) -> usize {
        let floor = if self.base_rtt() < PROMPT { INITIAL_WINDOW } else { FIRST_WINDOW };
        floor.max(self.path_bytes(STARTUP_WINDOW_GAIN) + SEGMENT)
    }

    fn end_round(&mut self, now: Instant) {
        let round =
            std::mem::replace(&mut self.round, Round { start: Some(now), ..Round::default() });
        let is_held_back = round.is_underused || matches!(self.phase, Phase::Remeasure { .. });
        if round.rate >= self.rates.greatest() || !is_held_back {
            self.rates.push(round.rate);
        }
        if let Some(times) = self.mean.take(now) {
            self.update_base(now, times, &round);
        }
        let is_congested = self.judge_congestion(&round);
        self.window_gain = if is_congested {
            MIN_WINDOW_GAIN.max(self.window_gain * 0.85)
        } else {
            MAX_WINDOW_GAIN.min(self.window_gain + 0.02)
        };
        self.phase = self.next_phase(now, &round, is_congested);
    }

    fn update_base(&mut self, now: Instant, times: Times, round: &Round) {
        let Times { mean, least } = times;
        let base = self.base_rtt();
        let previous = self.suspect_mean.take();
        self.is_queueing = false;
        if let Phase::Remeasure { .. } = self.phase {
            self.base = Some((mean, now));
            self.phase = Phase::Cruise { rounds: CRUISE_ROUNDS / 2 };
        } else if self.base.is_none_or(|(base, _)| mean < base) {
            self.base = Some((mean, now));
        } else if mean < base.mul_f64(FURTHER) + QUEUEING_NOISE {
            // Jitter and repairs delay some answers, but only a queue delays all.
            self.is_queueing = least > base + QUEUEING_NOISE.max(base / 8);
        } else if let Some(previous) = previous {
            // Twice in a row is no pause of the producer's: a cache has run out, or a route changed.
            self.base = Some((mean.min(previous), now));
            self.rates.reset(round.rate);
            if let Phase::Startup { best_rate, flat_rounds, .. } = &mut self.phase {
                *best_rate = 0.0;
                *flat_rounds = 0;
            }
        } else {
            self.suspect_mean = Some(mean);
        }
    }

    fn judge_congestion(&mut self, round: &Round) -> bool {
        let bytes = (round.delivered + round.lost) as f64;
        let weight = (bytes / (32 * SEGMENT) as f64).min(1.0);
        self.loss += weight * (round.lost as f64 / bytes - self.loss);
        // ndnd marks freely on a Unix socket, so a mark alone proves nothing.
        let threshold = if self.is_queueing { LIGHT_LOSS } else { HEAVY_LOSS };
        round.lost > 0 && self.loss > threshold || round.is_marked && self.is_queueing
    }

    fn next_phase(&mut self, now: Instant, round: &Round, is_congested: bool) -> Phase {
        match self.phase {
            Phase::Startup { .. } if round.is_underused && !is_congested => self.phase,
            Phase::Startup { window, best_rate, flat_rounds } => {
                let is_growing = round.rate >= best_rate * STARTUP_GROWTH;
                if is_growing && !is_congested {
                    Phase::Startup { window, best_rate: round.rate, flat_rounds: 0 }
                } else if is_congested || self.is_queueing || flat_rounds + 1 >= STARTUP_PATIENCE {
                    self.rate_before_probe = self.rate();
                    Phase::Drain { gain: 0.5, rounds: 0 }
                } else {
                    Phase::Startup { window, best_rate, flat_rounds: flat_rounds + 1 }
                }
            }
            Phase::Probe => Phase::Drain { gain: DRAIN_GAIN, rounds: 0 },
            Phase::Remeasure { .. } => self.phase,
            // A probe's answers come in the round after it.
            _ if self.probe_found_more() && !is_congested => {
                self.probe_step = MAX_PROBE_STEP.min(self.probe_step * 2.0);
                self.begin_probe()
            }
            Phase::Drain { gain, rounds } if rounds + 1 < MAX_DRAIN_ROUNDS => {
                Phase::Drain { gain, rounds: rounds + 1 }
            }
            Phase::Drain { .. } => Phase::Cruise { rounds: 0 },
            Phase::Cruise { .. } if self.is_base_stale(now) && !round.is_underused => {
                Phase::Remeasure { drained: None }
            }
            Phase::Cruise { rounds } if rounds + 1 >= CRUISE_ROUNDS => {
                self.probe_step = FIRST_PROBE_STEP;
                self.begin_probe()
            }
            Phase::Cruise { rounds } => Phase::Cruise { rounds: rounds + 1 },
        }
    }

    fn begin_probe(&mut self) -> Phase {
        self.rate_before_probe = self.rate();
        Phase::Probe
    }

    fn probe_found_more(&self) -> bool {
        !self.is_queueing && self.rate() > self.rate_before_probe * (1.0 + self.probe_step * 0.6)
    }

    fn is_base_stale(&self, now: Instant) -> bool {
        self.base.is_some_and(|(base, at)| now > at + BASE_LIFETIME.max(base * BASE_ROUNDS))
    }

    /// The changes of phase that do not wait for the end of a round.
    fn follow_answer(&mut self, now: Instant, answer: &Answer) {
        let is_drained = answer.in_flight <= self.path_bytes(1.0) + SEGMENT;
        let fits_window = answer.in_flight <= self.window() + SEGMENT;
        let ceiling = self.startup_ceiling();
        let is_prompt = answer.rtt.is_some_and(|rtt| rtt < PROMPT);
        match &mut self.phase {
            Phase::Startup { window: window @ FIRST_WINDOW, .. } if is_prompt => {
                *window = INITIAL_WINDOW
            }
            Phase::Startup { window, .. } if *window < ceiling || !answer.is_underused => {
                *window += answer.bytes;
            }
            Phase::Drain { .. } if is_drained => self.phase = Phase::Cruise { rounds: 0 },
            Phase::Remeasure { drained: drained @ None } if fits_window => {
                *drained = Some(now);
                self.mean = MeanRtt::default();
            }
            _ => {}
        }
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
        self.round.is_marked |= answer.is_marked;
        self.round.is_underused |= answer.is_underused;
        if let Some(rate) = answer.rate {
            self.round.rate = self.round.rate.max(rate);
            self.rates.raise(rate);
        }
        if let Some(rtt) = answer.rtt.filter(|_| self.is_timed(answer.sent)) {
            self.mean.add(now, rtt);
        }
        self.follow_answer(now, answer);
        let start = *self.round.start.get_or_insert(now);
        if answer.sent >= start && now >= start + MIN_RTT && self.round.rate > 0.0 {
            self.end_round(now);
        }
    }

    fn on_loss(&mut self, _now: Instant, _sent: Instant, bytes: usize) {
        self.round.lost += bytes;
    }

    fn on_blackout(&mut self, _now: Instant) {
        *self = Self::starting_at(2 * SEGMENT);
    }

    fn window(&self) -> usize {
        match self.phase {
            // The estimates say little until a whole window has been answered.
            Phase::Startup { window, .. } if self.base.is_none() || self.suspect_mean.is_some() => {
                window.min(MAX_BLIND_WINDOW.max(self.startup_ceiling()))
            }
            Phase::Startup { window, .. } => window.min(self.startup_ceiling()),
            Phase::Remeasure { .. } => self.path_bytes(0.5).max(2 * SEGMENT),
            Phase::Probe => {
                self.path_bytes(self.window_gain.max(1.0 + self.probe_step)) + SPARE_WINDOW
            }
            _ => self.path_bytes(self.window_gain) + SPARE_WINDOW,
        }
    }

    fn pacing_rate(&self, rtt: Duration) -> Option<f64> {
        let gain = match self.phase {
            Phase::Startup { window, .. } if self.base.is_none() => {
                let rtt = self.mean.so_far().unwrap_or(rtt);
                return (rtt > MIN_RTT).then(|| STARTUP_GAIN * window as f64 / rtt.as_secs_f64());
            }
            Phase::Startup { .. } => STARTUP_GAIN,
            Phase::Drain { gain, .. } => gain,
            Phase::Cruise { .. } | Phase::Remeasure { .. } => 1.0,
            Phase::Probe => 1.0 + self.probe_step,
        };
        // A small share grows by whole segments, which a quarter more would take long to find.
        let is_lossless = self.loss < LIGHT_LOSS && gain >= 1.0;
        let slack = SEGMENT as f64 / self.base_rtt().max(SLACK_INTERVAL).as_secs_f64();
        Some(gain * self.rate() + if is_lossless { slack } else { 0.0 })
    }

    fn limit(&self) -> Limit {
        match self.phase {
            _ if self.loss > HEAVY_LOSS => Limit::Loss,
            Phase::Startup { .. } if !self.is_queueing => Limit::RoundTrips,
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
