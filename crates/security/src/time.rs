use alloc::format;
use core::fmt;
use core::str::FromStr;
use core::time::Duration;

use der::DateTime;

use crate::Error;

/// A second in UTC, from 1970 to 9999. Whatever depends on the time takes one as a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(u64);

/// 9999-12-31T23:59:59Z, the last second that a ValidityPeriod can express.
const LAST: u64 = 253_402_300_799;

impl Timestamp {
    /// The time `seconds` after the Unix epoch, or the end of 9999 if that is earlier.
    pub fn from_unix(seconds: u64) -> Self {
        Self(seconds.min(LAST))
    }

    /// Seconds since the Unix epoch.
    pub fn unix(self) -> u64 {
        self.0
    }

    /// The time `duration` later.
    #[must_use]
    pub fn plus(self, duration: Duration) -> Self {
        Self::from_unix(self.0.saturating_add(duration.as_secs()))
    }

    /// Reads `YYYYMMDDThhmmss`, the form in a ValidityPeriod.
    pub(crate) fn from_compact(text: &[u8]) -> Option<Self> {
        let (date, [b'T', time @ ..]) = text.split_at_checked(8)? else { return None };
        let digits = [date, time].concat();
        if digits.len() != 14 || !digits.iter().all(u8::is_ascii_digit) {
            return None;
        }
        let pair = |at: usize| (digits[at] - b'0') * 10 + (digits[at + 1] - b'0');
        let year = u16::from(pair(0)) * 100 + u16::from(pair(2));
        let time = DateTime::new(year, pair(4), pair(6), pair(8), pair(10), pair(12)).ok()?;
        Some(Self(time.unix_duration().as_secs()))
    }

    #[cfg(feature = "std")]
    pub(crate) fn to_compact(self) -> [u8; 15] {
        let text = format!("{self}").replace(['-', ':', 'Z'], "");
        text.as_bytes().try_into().expect("the year has four digits")
    }
}

#[cfg(feature = "std")]
impl From<std::time::SystemTime> for Timestamp {
    fn from(time: std::time::SystemTime) -> Self {
        Self::from_unix(
            time.duration_since(std::time::UNIX_EPOCH).map_or(0, |since| since.as_secs()),
        )
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        DateTime::from_unix_duration(Duration::from_secs(self.0)).map_err(|_| fmt::Error)?.fmt(f)
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    /// Reads RFC 3339, its compact form, a bare date, or `@` and Unix seconds. No zone means UTC.
    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text.trim()).ok_or_else(|| {
            Error::Unsupported(format!(
                "{text:?} is not a time; write 2026-12-25, 2026-12-25T09:30:00Z or @SECONDS"
            ))
        })
    }
}

fn parse(text: &str) -> Option<Timestamp> {
    if let Some(seconds) = text.strip_prefix('@') {
        return seconds.parse().ok().map(Timestamp::from_unix);
    }
    let (date, time) = text.split_once(['T', 't', ' ']).unwrap_or((text, ""));
    let (time, zone) = time.split_at(time.find(['+', '-', 'Z', 'z']).unwrap_or(time.len()));
    let (whole_seconds, fraction) = time.trim().split_once('.').unwrap_or((time.trim(), ""));
    let whole_seconds = whole_seconds.replace(':', "");
    if whole_seconds.len() % 2 == 1 || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let local = Timestamp::from_compact(
        format!("{}T{whole_seconds:0<6}", date.replace('-', "")).as_bytes(),
    )?;
    let east: i64 = match zone {
        "" | "Z" | "z" => 0,
        _ => Some(zone.replace(':', "")).filter(|zone| zone.len() == 5)?.parse().ok()?,
    };
    if east.abs() / 100 > 23 || east.abs() % 100 > 59 {
        return None;
    }
    local.0.checked_add_signed(-(east / 100 * 3600 + east % 100 * 60)).map(Timestamp::from_unix)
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
    fn a_zone_that_is_not_understood_is_refused_and_not_taken_for_utc() {
        for zone in [".25 EST", ".25 PM", "+99:00", "-05:75"] {
            assert!(format!("2024-02-29T07:00:00{zone}").parse::<Timestamp>().is_err(), "{zone}");
        }
    }
}
