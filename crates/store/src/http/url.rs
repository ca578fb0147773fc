//! The URL of a folder, whose credentials and query are sent and never shown.

use std::fmt;

use base64ct::{Base64, Encoding};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use ureq::http::Uri;
use zeroize::Zeroizing;

use super::error::WebError;
use crate::store::StoreError;

/// What a browser would escape in a URL that was typed.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// `https://HOST/PATH` or `http://HOST/PATH`. It may have `USER:PASSWORD@` and a query, which are
/// sent with each request and never shown.
#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    /// The scheme, host, port and path, with no `/` at the end.
    folder: String,
    /// Goes with every request. It may be an access token.
    query: Zeroizing<String>,
    /// The value of the Authorization header.
    authorization: Option<Zeroizing<String>>,
}

impl Url {
    /// Whether `text` has one of the two schemes.
    pub fn is_meant(text: &str) -> bool {
        let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
        scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
    }

    /// Reads a URL, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, StoreError> {
        Self::from_text(text).map_err(|problem| WebError::Url { problem }.into())
    }

    fn from_text(text: &str) -> Result<Self, &'static str> {
        let parts = text.split_once("://").filter(|_| Self::is_meant(text));
        let (scheme, rest) = parts.ok_or("has no scheme of the web")?;
        if rest.contains('#') {
            return Err("has a #, which must be written %23");
        }
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let after_address = host.rsplit(']').next().unwrap_or(host);
        if after_address.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err()) {
            return Err("has a bad port, or a / or ? in its password");
        }
        let path = utf8_percent_encode(path.trim_end_matches('/'), UNSAFE);
        let url = Self {
            folder: format!("{}://{host}{path}", scheme.to_ascii_lowercase()),
            query: utf8_percent_encode(query, UNSAFE).to_string().into(),
            authorization: (!user.is_empty()).then(|| basic_authorization(user)),
        };
        match url.locate("index", None) {
            Some(uri) if uri.host().is_some_and(|host| !host.is_empty()) => Ok(url),
            _ => Err("has no host, or a character that must be escaped"),
        }
    }

    /// Where `file` is. No cache has it under a new `nonce`.
    pub(super) fn locate(&self, file: &str, nonce: Option<u64>) -> Option<Uri> {
        let mut text = format!("{}/{file}", self.folder);
        let mut separator = '?';
        if !self.query.is_empty() {
            text.push(separator);
            text.push_str(&self.query);
            separator = '&';
        }
        if let Some(nonce) = nonce {
            text.push_str(&format!("{separator}fresh={nonce:016x}"));
        }
        Uri::try_from(text).ok()
    }

    pub(super) fn authorization(&self) -> Option<&str> {
        self.authorization.as_deref().map(String::as_str)
    }
}

/// RFC 7617.
fn basic_authorization(user: &str) -> Zeroizing<String> {
    let mut pair = Zeroizing::new(percent_decode_str(user).collect::<Vec<u8>>());
    if !user.contains(':') {
        pair.push(b':');
    }
    let encoded = Zeroizing::new(Base64::encode_string(&pair));
    ["Basic ", &encoded].concat().into()
}

/// Where a Location header leads from `from`, if that is on the web. Servers remove dot segments.
pub(super) fn resolve(from: &Uri, location: &str) -> Option<Uri> {
    let location = location.split('#').next()?;
    let location = utf8_percent_encode(location, UNSAFE).to_string();
    let scheme = from.scheme_str()?;
    let origin = format!("{scheme}://{}", from.authority()?);
    let target = if Url::is_meant(&location) {
        location
    } else if location.split(['/', '?']).next()?.contains(':') {
        return None;
    } else if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{origin}{location}")
    } else if location.starts_with('?') {
        format!("{origin}{}{location}", from.path())
    } else {
        format!("{origin}{}/{location}", from.path().rsplit_once('/')?.0)
    };
    Uri::try_from(target).ok()
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.folder)
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Url").field(&self.folder).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_and_the_query_are_sent_and_not_shown() {
        let url = Url::parse("HTTPS://ann:p%40ss@[::1]:8443/a b/é/?sig=1").unwrap();
        assert_eq!(format!("{url:?}"), r#"Url("https://[::1]:8443/a%20b/%C3%A9")"#);
        assert_eq!(url.authorization(), Some("Basic YW5uOnBAc3M="));
        let index = url.locate("index", Some(2)).unwrap();
        assert_eq!(index.query(), Some("sig=1&fresh=0000000000000002"));
        for bad in ["http://", "http:///a", "http://u:p/w@h", "http://h:99999", "http://a b/"] {
            assert!(Url::parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_redirect_may_be_relative_and_stays_on_the_web() {
        let from = Uri::from_static("https://a.test/r/index?x");
        let to = |location| resolve(&from, location).map(|uri| uri.to_string());
        assert_eq!(to("http://b.test/i#top").unwrap(), "http://b.test/i");
        assert_eq!(to("//b.test/i").unwrap(), "https://b.test/i");
        assert_eq!(to("/i?u=http://c").unwrap(), "https://a.test/i?u=http://c");
        assert_eq!(to("?y").unwrap(), "https://a.test/r/index?y");
        assert_eq!(to("new/i").unwrap(), "https://a.test/r/new/i");
        assert_eq!(to("ftp://b.test/i"), None);
    }
}
