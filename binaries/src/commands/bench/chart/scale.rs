//! A vertical axis with round marks.

const WIDE: f64 = 100.0;

#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code, reason = "each program that compiles this uses one")]
pub(crate) enum Axis {
    /// From zero.
    Linear,
    /// Logarithmic if the values span more than a factor of [`WIDE`].
    Fitting,
}

#[derive(Debug, PartialEq)]
pub(super) struct Scale {
    /// At least two, rising. The first and the last are the axis's ends.
    pub(super) marks: Vec<f64>,
    pub(super) is_logarithmic: bool,
}

impl Scale {
    /// An axis that holds all values from `low` to `high`.
    pub(super) fn holding(axis: Axis, low: f64, high: f64) -> Self {
        if axis == Axis::Fitting && low > 0.0 && high > low * WIDE {
            let powers = low.log10().floor() as i32..=high.log10().ceil() as i32;
            return Self { marks: powers.map(|it| 10f64.powi(it)).collect(), is_logarithmic: true };
        }
        let high = if high > 0.0 { high } else { 1.0 };
        let decade = 10f64.powf(high.log10().floor());
        let step = match high / decade {
            ..=1.2 => 0.2 * decade,
            ..=3.0 => 0.5 * decade,
            ..=6.0 => decade,
            _ => 2.0 * decade,
        };
        let steps = (high / step).ceil() as u32;
        Self { marks: (0..=steps).map(|it| f64::from(it) * step).collect(), is_logarithmic: false }
    }

    /// How far up the axis `value` lies, from 0 to 1.
    pub(super) fn share(&self, value: f64) -> f64 {
        let first = self.marks[0];
        let last = self.marks[self.marks.len() - 1];
        if self.is_logarithmic { (value / first).ln() / (last / first).ln() } else { value / last }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn close_values_get_round_steps_from_zero() {
        let scale = Scale::holding(Axis::Fitting, 3.0, 94.7);
        assert_eq!(scale.marks, [0.0, 20.0, 40.0, 60.0, 80.0, 100.0]);
        assert_eq!(scale.share(25.0), 0.25);
        assert_eq!(Scale::holding(Axis::Fitting, 0.0, 0.0).share(0.0), 0.0);
    }

    #[test]
    fn distant_values_get_powers_of_ten() {
        let scale = Scale::holding(Axis::Fitting, 30.0, 7000.0);
        assert_eq!(scale.marks, [10.0, 100.0, 1000.0, 10_000.0]);
        assert!((scale.share(100.0) - 1.0 / 3.0).abs() < 1e-9);
        assert!(!Scale::holding(Axis::Linear, 30.0, 7000.0).is_logarithmic);
    }
}
