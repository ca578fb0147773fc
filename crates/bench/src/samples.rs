//! The distribution of many figures, in bounded memory.

/// Past this many times, percentiles come from a uniform sample of this size.
const KEPT: usize = 16_384;

/// Figures that are not negative, such as times in seconds.
#[derive(Clone, Debug)]
pub struct Samples {
    count: u64,
    least: f64,
    most: f64,
    mean: f64,
    /// The sum of squared distances from the mean, by Welford's method.
    squares: f64,
    kept: Vec<f64>,
    rng: fastrand::Rng,
}

/// The distribution of [`Samples`]. Percentiles interpolate between ranks.
#[allow(missing_docs, reason = "the fields are the usual statistics")]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub count: u64,
    pub least: f64,
    pub p10: f64,
    pub median: f64,
    pub p90: f64,
    pub p99: f64,
    pub most: f64,
    pub mean: f64,
    /// The sample standard deviation, which one time does not have.
    pub deviation: Option<f64>,
}

impl Samples {
    pub(crate) const MAX_BYTES: usize = KEPT * size_of::<f64>();

    /// Adds one figure.
    pub fn add(&mut self, figure: f64) {
        self.count += 1;
        self.least = self.least.min(figure);
        self.most = self.most.max(figure);
        let distance = figure - self.mean;
        self.mean += distance / self.count as f64;
        self.squares += distance * (figure - self.mean);

        if self.kept.len() < KEPT {
            self.kept.push(figure);
            return;
        }
        // Reservoir sampling: each time so far is kept with the same chance.
        let place = self.rng.u64(..self.count);
        if place < KEPT as u64 {
            self.kept[place as usize] = figure;
        }
    }

    /// There must be at least one time.
    pub fn summary(&self) -> Summary {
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

impl Default for Samples {
    fn default() -> Self {
        let (kept, rng) = (Vec::new(), fastrand::Rng::with_seed(1));
        Self { count: 0, least: f64::INFINITY, most: 0.0, mean: 0.0, squares: 0.0, kept, rng }
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(figures: I) -> Self {
        let mut samples = Self::default();
        for figure in figures {
            samples.add(figure);
        }
        samples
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
        let samples = Samples::from_iter(seconds.into_iter().map(|it| it as f64));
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
