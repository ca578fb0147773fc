//! Sizes, durations and ranges, as people write them.

use std::ops::Range;
use std::time::Duration;

use parse_size::{Config, UnitSystem};

/// `8192`, `8K`, `8KiB` or `1.5 GiB`. As in coreutils, `KB` alone counts in thousands.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    bytes(&text.trim().replace('_', ""))
        .ok_or_else(|| "write a number of bytes, such as 8192, 8K or 1.5GiB".into())
}

/// The library reads the unit only: it would round a fraction of a byte up, and so move a range.
fn bytes(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    // The library would take these for an exponent, or for a binary unit with no prefix.
    if unit.starts_with(['e', 'E', 'i', 'I']) {
        return None;
    }
    let system = if unit.ends_with(['b', 'B']) { UnitSystem::Decimal } else { UnitSystem::Binary };
    let factor = Config::new().with_unit_system(system).parse_size(format!("1{unit}")).ok()?;

    let number = number.trim_end();
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if factor == 1 && !fraction.is_empty() {
        return None;
    }
    let digits: u64 = [whole, fraction].concat().parse().ok()?;
    let scale = 10u128.checked_pow(fraction.len() as u32)?;
    (u128::from(digits) * u128::from(factor) / scale).try_into().ok()
}

/// A [`size`] that is to be held in memory.
pub(crate) fn memory_size(text: &str) -> Result<usize, String> {
    usize::try_from(size(text)?).map_err(|_| "that is more than this machine can address".into())
}

/// Seconds, or a number with a unit from `ms` to `y`.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let seconds =
        text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds
        .or_else(|| humantime::parse_duration(text.trim()).ok())
        .filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| "write a time above zero: seconds, or a number with a unit, such as 500ms, 12h, 90d or 1y".into())
}

/// `START-END` with both ends included, as in HTTP, or `START-`.
pub(crate) fn range(text: &str) -> Result<Range<u64>, String> {
    let ends = text
        .trim()
        .trim_start_matches("bytes=")
        .split_once('-')
        .filter(|(start, _)| !start.is_empty());
    let (start, end) = ends.ok_or("write START-END, or START- for all that follows")?;
    let start = size(start)?;
    let last = if end.trim().is_empty() { u64::MAX } else { size(end)? };
    if start <= last {
        Ok(start..last.saturating_add(1))
    } else {
        Err("it ends before it starts".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_people_write_them() {
        for text in ["8192", "8K", "8k", "8KiB", "8 kib", "8Ki", " 8_192 B", "0.0078125M"] {
            assert_eq!(size(text), Ok(8192), "{text}");
        }
        assert_eq!((size("8KB"), size("1.5GiB")), (Ok(8000), Ok(3 << 29)));
        for text in [
            "", "K", "-1", "1.5", "8,192", "8X", "8eK", "8i", "8Kx", "1e3", "99999P", "1.2.3K",
            "8é",
        ] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn every_unit_has_its_factor_and_a_fraction_of_a_byte_is_dropped() {
        for (power, prefix) in (1..).zip(["k", "M", "g", "T", "p"]) {
            for (suffix, base) in [("", 1024u64), ("i", 1024), ("IB", 1024), ("b", 1000)] {
                for (number, tenths) in
                    [("3", 30), ("3.", 30), (".5", 5), ("1.2 ", 12), ("4.1\t", 41)]
                {
                    let text = format!("{number}{prefix}{suffix}");
                    assert_eq!(size(&text), Ok(base.pow(power) * tenths / 10), "{text}");
                }
            }
        }
    }

    #[test]
    fn durations_and_ranges_read_as_documented() {
        assert_eq!(
            (duration("0.5"), duration("90d")),
            (Ok(Duration::from_millis(500)), Ok(Duration::from_secs(90 * 86400)))
        );
        assert!(["0", "-1", "NaN", "inf", "soon"].iter().all(|text| duration(text).is_err()));
        assert_eq!(
            (range("0-0"), range("1K-"), range("bytes=5-9")),
            (Ok(0..1), Ok(1024..u64::MAX), Ok(5..10))
        );
        assert!(["5", "-5", "9-5", "a-b"].iter().all(|text| range(text).is_err()));
    }
}
