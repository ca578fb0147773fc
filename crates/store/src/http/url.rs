//! The URL of a folder, whose credentials and query are sent and never shown.

use std::fmt;
use std::net::IpAddr;

use percent_encoding::percent_decode_str;
use zeroize::Zeroizing;

use super::credentials::WebCredentials;
use super::error::WebError;
use crate::store::StoreError;

/// `https://HOST/PATH` or `http://HOST/PATH`. It may have `USER:PASSWORD@` and a query, which are
/// sent with each request and never shown.
#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    /// The scheme, host, port and path.
    folder: reqwest::Url,
    pub(super) credentials: WebCredentials,
}

impl Url {
    /// Reads a URL, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, StoreError> {
        let refusal = |problem: &str| WebError::Url { problem: problem.into() }.into();
        let mut folder = match reqwest::Url::parse(text) {
            Ok(url) if !matches!(url.scheme(), "http" | "https") => {
                return Err(refusal("it has no scheme of the web"));
            }
            Ok(url) if url.fragment().is_some() => return Err(refusal("a # must be written %23")),
            Ok(url) => url,
            Err(_) if text.contains('@') => {
                return Err(refusal("it has a bad port or host, or a /, ? or # in its password"));
            }
            Err(error) => return Err(refusal(&error.to_string())),
        };
        let mut credentials = WebCredentials::default();
        if !folder.username().is_empty() || folder.password().is_some() {
            let pair = [folder.username(), ":", folder.password().unwrap_or_default()];
            let pair =
                Zeroizing::new(pair.into_iter().flat_map(percent_decode_str).collect::<Vec<_>>());
            credentials = WebCredentials::basic(&pair);
        }
        credentials.query = folder.query().unwrap_or_default().to_owned().into();
        // These fail only for a URL with no host.
        let _ = (folder.set_username(""), folder.set_password(None));
        folder.set_query(None);
        Ok(Self { folder, credentials })
    }

    /// Where `file` is. No cache has it under a new `nonce`.
    pub(super) fn locate(&self, file: &str, nonce: Option<u64>) -> reqwest::Url {
        let mut url = self.folder.clone();
        url.set_path(&format!("{}/{file}", self.folder.path().trim_end_matches('/')));
        url.set_query(Some(self.credentials.query.as_str()).filter(|query| !query.is_empty()));
        if let Some(nonce) = nonce {
            url.query_pairs_mut().append_pair("fresh", &format!("{nonce:016x}"));
        }
        url
    }

    /// Whether this is the folder `other`, or one inside it.
    pub(super) fn is_within(&self, other: &Self) -> bool {
        format!("{self}/").starts_with(&format!("{other}/"))
    }

    pub(super) fn is_secure(&self) -> bool {
        self.folder.scheme() == "https"
    }

    pub(super) fn is_loopback(&self) -> bool {
        let host = self.folder.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.folder.as_str().trim_end_matches('/'))
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Url").field(&self.to_string()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_and_the_query_are_sent_and_not_shown() {
        let url = Url::parse("HTTPS://ann:p%40ss@[::1]:8443/a b/é/?sig=1").unwrap();
        assert_eq!(format!("{url:?}"), r#"Url("https://[::1]:8443/a%20b/%C3%A9")"#);
        assert_eq!(url.credentials.header().unwrap(), "Basic YW5uOnBAc3M=");
        let index = url.locate("index", Some(2));
        assert_eq!(index.path(), "/a%20b/%C3%A9/index");
        assert_eq!(index.query(), Some("sig=1&fresh=0000000000000002"));
        for bad in ["http://", "http://u:p/w@h", "http://h:99999", "http://a b/", "http://h/#a"] {
            assert!(Url::parse(bad).is_err(), "{bad}");
        }
    }
}
