//! Times, as certificates hold them and as people write them.

use alloc::format;
use alloc::string::String;
use core::fmt;
use core::str::FromStr;
use core::time::Duration;

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;

use crate::{ArgumentError, Error};

/// A second in UTC, up to the year 9999. Whatever depends on the time takes one as a parameter.
///
/// ```
/// use std::time::Duration;
/// use ndnseal_security::Timestamp;
///
/// let time: Timestamp = "2026-12-25 10:30+01:00".parse()?;
/// assert_eq!(time.plus(Duration::from_secs(60)).to_string(), "2026-12-25T09:31:00Z");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

// The first second of the year 0 and the last of 9999: what a ValidityPeriod can express.
const FIRST: i64 = -62_167_219_200;
const LAST: i64 = 253_402_300_799;

impl Timestamp {
    /// The time `seconds` after the Unix epoch, or the end of 9999 if that is earlier.
    pub fn from_unix(seconds: u64) -> Self {
        Self(0).plus(Duration::from_secs(seconds))
    }

    /// Seconds since the Unix epoch, or 0 for a time before it.
    pub fn unix(self) -> u64 {
        self.0.try_into().unwrap_or(0)
    }

    /// The time `duration` later.
    #[must_use]
    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add_unsigned(duration.as_secs()).min(LAST))
    }

    /// Reads `YYYYMMDDThhmmss`, the form in a ValidityPeriod, and no other.
    pub(crate) fn from_compact(text: &[u8]) -> Option<Self> {
        let time = Self::from_iso_8601(text)?;
        (time.to_compact() == text).then_some(time)
    }

    /// The form that a ValidityPeriod holds, such as `20260131T120000`.
    pub fn to_compact(self) -> [u8; 15] {
        let text = format!("{self}").replace(['-', ':', 'Z'], "");
        text.as_bytes().try_into().expect("the year has four digits")
    }

    fn from_iso_8601(text: &[u8]) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        // There is no database in which to look up a zone's name.
        if pieces.time_zone_annotation().is_some() {
            return None;
        }
        let local = pieces.date().to_datetime(pieces.time()?);
        let east = pieces.to_numeric_offset().map_or(0, |offset| offset.seconds());
        let seconds = local.duration_since(EPOCH).as_secs() - i64::from(east);
        (seconds >= FIRST).then_some(Self(seconds.min(LAST)))
    }
}

#[cfg(feature = "std")]
impl From<std::time::SystemTime> for Timestamp {
    fn from(time: std::time::SystemTime) -> Self {
        Self(0).plus(time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default())
    }
}

#[cfg(feature = "std")]
impl From<Timestamp> for std::time::SystemTime {
    fn from(time: Timestamp) -> Self {
        std::time::UNIX_EPOCH + Duration::from_secs(time.unix())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}Z", EPOCH.saturating_add(SignedDuration::from_secs(self.0)))
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    /// Reads RFC 3339, its compact form, a bare date, or `@` and Unix seconds. No zone means UTC.
    fn from_str(text: &str) -> Result<Self, Error> {
        let time = match text.trim().strip_prefix('@') {
            Some(seconds) => seconds.parse().ok().map(Self::from_unix),
            None => basic_format(text.trim()).and_then(|text| Self::from_iso_8601(text.as_bytes())),
        };
        time.ok_or_else(|| ArgumentError::NotATime { text: text.into() }.into())
    }
}

/// `text` without its punctuation and its fraction of a second. People are freer with both than
/// ISO 8601 is, as in `2026-12-25 10:30:00 +0100`.
fn basic_format(text: &str) -> Option<String> {
    let (date, time) = text.split_once(['T', 't', ' ']).unwrap_or((text, ""));
    let (clock, zone) = time.split_at(time.find(['+', '-', 'Z', 'z']).unwrap_or(time.len()));
    let (clock, fraction) = clock.trim().split_once('.').unwrap_or((clock.trim(), ""));
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let clock = clock.replace(':', "");
    let clock = if clock.is_empty() { "00" } else { &clock };
    Some(format!("{}T{clock}{}", date.replace('-', ""), zone.replace(':', "")))
}

#[cfg(test)]
mod tests {
    use alloc::string::ToString;

    use super::*;

    #[test]
    fn times_read_in_the_forms_people_write() {
        for text in [
            "2024-02-29T12:30:00Z",
            "2024-02-29 12:30",
            "20240229T123000",
            "@1709209800",
            "2024-02-29T07:00:00.25-05:30",
        ] {
            assert_eq!(text.parse(), Ok(Timestamp(1_709_209_800)), "{text}");
        }
        assert_eq!("2024-03-01".parse::<Timestamp>().unwrap().to_string(), "2024-03-01T00:00:00Z");
        for text in
            ["2023-02-29", "01/02/2024", "yesterday", "2024-02-29T9:30", "", "2024-02-29T12:30+1"]
        {
            assert!(text.parse::<Timestamp>().is_err(), "{text}");
        }
        assert_eq!(&Timestamp::from_unix(u64::MAX).to_compact(), b"99991231T235959");
    }

    #[test]
    fn every_mix_of_punctuation_reads_as_the_same_time() {
        let midnight = 1_709_164_800;
        let clocks =
            [("", 0), ("12", 43_200), ("1230", 45_000), ("12:30:05", 45_005), ("12:3005", 45_005)];
        let zones = [("", 0), ("Z", 0), (" z", 0), (" +0100", 3600), ("-05:30", -19_800)];
        for date in ["2024-02-29T", "20240229t", "2024-0229 ", "2024-02-29  "] {
            for (clock, seconds) in clocks {
                for fraction in ["", ".", ".5", ".999999999999"] {
                    for (zone, east) in zones {
                        let text = format!("{date}{clock}{fraction}{zone}");
                        assert_eq!(
                            text.parse(),
                            Ok(Timestamp(midnight + seconds - east)),
                            "{text}"
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn a_validity_period_has_one_form_and_may_start_before_1970() {
        let time = Timestamp::from_compact(b"19690101T000000").unwrap();
        assert_eq!(time.to_string(), "1969-01-01T00:00:00Z");
        assert!(time < Timestamp::from_unix(0) && time.unix() == 0);
        assert_eq!(Timestamp::from_compact(b"00000101T000000"), Some(Timestamp(FIRST)));
        for text in ["20240229 123000", "20240229T123060", "20240229T1230+1", "2024-02-29T1230"] {
            assert_eq!(Timestamp::from_compact(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn a_zone_that_is_not_understood_is_refused_and_not_taken_for_utc() {
        for zone in ["[Asia/Tokyo]", ".25 EST", ".25 PM", "+99:00", "-05:75"] {
            assert!(format!("2024-02-29T07:00:00{zone}").parse::<Timestamp>().is_err(), "{zone}");
        }
    }
}
