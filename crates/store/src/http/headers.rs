//! What the headers of an answer say about ranges, caches and rate limits.

use std::time::{Duration, SystemTime};

use http::HeaderMap;

/// A file that changed this shortly before an answer may change again and keep its ETag, which
/// many servers make of its size and its time in seconds. RFC 9110, 8.8.2.2.
const SETTLED_AFTER: Duration = Duration::from_secs(2);

pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

/// How long a cache says that it has had the answer.
pub(super) fn age(headers: &HeaderMap) -> Duration {
    Duration::from_secs(number(headers, "age").unwrap_or(0))
}

/// The first offset and the file's length in `Content-Range: bytes FIRST-LAST/LENGTH`.
pub(super) fn content_range(headers: &HeaderMap) -> Option<(u64, Option<u64>)> {
    let value = text(headers, "content-range")?;
    let (range, file_len) = value.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, file_len.parse().ok()))
}

/// The ETag, if the next change of the file will change it.
pub(super) fn settled_etag(headers: &HeaderMap) -> Option<String> {
    let is_settled = date(headers, "last-modified").is_none_or(|modified| {
        let answered = date(headers, "date").map(|it| it.duration_since(modified));
        matches!(answered, Some(Ok(since)) if since >= SETTLED_AFTER)
    });
    text(headers, "etag").filter(|_| is_settled).map(Into::into)
}

/// RFC 9110, 10.2.3. A date is judged by the server's own clock if it gives that.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    number(headers, "retry-after").map(Duration::from_secs).or_else(|| {
        let now = date(headers, "date").unwrap_or_else(SystemTime::now);
        date(headers, "retry-after")?.duration_since(now).ok()
    })
}

/// The time until the server's quota is renewed, if it leaves at most `pending` requests.
///
/// The drafts of the RateLimit header spell that `"NAME";r=0;t=9`, `remaining=0, reset=9`, or as
/// two headers.
pub(super) fn quota_reset(headers: &HeaderMap, pending: u64) -> Option<Duration> {
    let quota_in = |item: &str, separator: char, names: [&str; 2]| {
        let [remaining, reset] = names.map(|name| {
            let value = |part: &str| part.trim().strip_prefix(name)?.parse::<u64>().ok();
            item.split(separator).find_map(value)
        });
        remaining.zip(reset)
    };
    let separate = number(headers, "ratelimit-remaining").zip(number(headers, "ratelimit-reset"));
    let mut quotas = Vec::from_iter(separate);
    for value in headers.get_all("ratelimit").iter().filter_map(|it| it.to_str().ok()) {
        quotas.extend(quota_in(value, ',', ["remaining=", "reset="]));
        quotas.extend(value.split(',').filter_map(|item| quota_in(item, ';', ["r=", "t="])));
    }
    let spent = quotas.into_iter().filter(|&(remaining, _)| remaining <= pending);
    spent.map(|(_, reset)| Duration::from_secs(reset)).max()
}

fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    text(headers, name)?.parse().ok()
}

fn date(headers: &HeaderMap, name: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(text(headers, name)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(lines: &[(&str, &str)]) -> HeaderMap {
        lines.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn each_spelling_of_a_rate_limit_is_read() {
        for (lines, expected) in [
            (&[("ratelimit", r#""api";r=0;t=9"#)][..], Some(9)),
            (&[("ratelimit", r#""day";r=80;t=5000, "minute"; r=2; t=7"#)], Some(7)),
            (&[("ratelimit", "limit=10, remaining=1, reset=3")], Some(3)),
            (&[("ratelimit-remaining", "0"), ("ratelimit-reset", "4")], Some(4)),
            (&[("ratelimit", r#""api";r=3;t=9"#)], None),
            (&[("ratelimit", "r=0;t=-1")], None),
        ] {
            assert_eq!(quota_reset(&headers(lines), 2), expected.map(Duration::from_secs));
        }
    }

    #[test]
    fn the_etag_of_a_file_that_has_just_changed_is_not_used() {
        let at = |date| {
            let modified = ("last-modified", "Sun, 06 Nov 1994 08:49:37 GMT");
            settled_etag(&headers(&[("etag", "\"a\""), modified, ("date", date)]))
        };
        assert_eq!(at("Sun, 06 Nov 1994 08:49:38 GMT"), None);
        assert_eq!(at("Sun, 06 Nov 1994 08:49:39 GMT").unwrap(), "\"a\"");
    }
}
