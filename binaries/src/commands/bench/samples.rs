//! The distribution of many times, in bounded memory.

use std::time::Duration;

/// Past this many times, percentiles come from a uniform sample of this size.
const KEPT: usize = 16_384;

pub(super) struct Samples {
    count: u64,
    least: f64,
    most: f64,
    mean: f64,
    /// The sum of squared distances from the mean, by Welford's method.
    squares: f64,
    kept: Vec<f64>,
    rng: fastrand::Rng,
}

/// All but the count are seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Summary {
    pub(super) count: u64,
    pub(super) least: f64,
    pub(super) p10: f64,
    pub(super) median: f64,
    pub(super) p90: f64,
    pub(super) p99: f64,
    pub(super) most: f64,
    pub(super) mean: f64,
    /// The sample standard deviation, which one time does not have.
    pub(super) deviation: Option<f64>,
}

impl Samples {
    pub(super) const MAX_BYTES: usize = KEPT * size_of::<f64>();

    pub(super) fn new() -> Self {
        Self {
            count: 0,
            least: f64::INFINITY,
            most: 0.0,
            mean: 0.0,
            squares: 0.0,
            kept: Vec::new(),
            rng: fastrand::Rng::with_seed(1),
        }
    }

    pub(super) fn add(&mut self, time: Duration) {
        let seconds = time.as_secs_f64();
        self.count += 1;
        self.least = self.least.min(seconds);
        self.most = self.most.max(seconds);
        let distance = seconds - self.mean;
        self.mean += distance / self.count as f64;
        self.squares += distance * (seconds - self.mean);

        if self.kept.len() < KEPT {
            self.kept.push(seconds);
            return;
        }
        // Reservoir sampling: each time so far is kept with the same chance.
        let place = self.rng.u64(..self.count);
        if place < KEPT as u64 {
            self.kept[place as usize] = seconds;
        }
    }

    pub(super) fn is_new_least(&self, time: Duration) -> bool {
        time.as_secs_f64() < self.least
    }

    /// There must be at least one time.
    pub(super) fn summary(&self) -> Summary {
        let mut sorted = self.kept.clone();
        sorted.sort_by(f64::total_cmp);
        Summary {
            count: self.count,
            least: self.least,
            p10: quantile(&sorted, 0.1),
            median: quantile(&sorted, 0.5),
            p90: quantile(&sorted, 0.9),
            p99: quantile(&sorted, 0.99),
            most: self.most,
            mean: self.mean,
            deviation: (self.count > 1).then(|| (self.squares / (self.count - 1) as f64).sqrt()),
        }
    }
}

/// Interpolates between the two nearest ranks, as R and NumPy do by default.
fn quantile(sorted: &[f64], share: f64) -> f64 {
    let rank = share * (sorted.len() - 1) as f64;
    let below = sorted[rank.floor() as usize];
    let above = sorted[rank.ceil() as usize];
    below + (above - below) * rank.fract()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary_of(seconds: impl IntoIterator<Item = u64>) -> Summary {
        let mut samples = Samples::new();
        for time in seconds {
            samples.add(Duration::from_secs(time));
        }
        assert!(samples.kept.len() <= KEPT);
        samples.summary()
    }

    #[test]
    fn few_times_give_exact_figures() {
        let it = summary_of([4, 1, 10, 2]);
        let found = [it.least, it.p10, it.median, it.p90, it.p99, it.most, it.mean];
        for (found, expected) in found.into_iter().zip([1.0, 1.3, 3.0, 8.2, 9.82, 10.0, 4.25]) {
            assert!((found - expected).abs() < 1e-9, "{it:?}");
        }
        assert!((it.deviation.unwrap() - 16.25f64.sqrt()).abs() < 1e-9, "{it:?}");
    }

    #[test]
    fn one_time_has_no_deviation() {
        let it = summary_of([7]);
        assert_eq!((it.count, it.p10, it.p99, it.deviation), (1, 7.0, 7.0, None));
    }

    #[test]
    fn late_times_weigh_as_much_as_early_ones() {
        let it = summary_of(0..=200_000);
        assert_eq!((it.count, it.least, it.most), (200_001, 0.0, 200_000.0));
        for (found, expected) in [(it.p10, 20e3), (it.median, 100e3), (it.p99, 198e3)] {
            assert!((found - expected).abs() < 3e3, "{it:?}");
        }
    }
}
