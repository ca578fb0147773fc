//! Passwords and tokens for web servers, from a variable or a file.
//!
//! Each line of those is `URL basic USER:PASSWORD`, `URL bearer TOKEN` or `URL query QUERY`. A line
//! names its folder, so that one source never gets another's secret.

use std::env;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use base64ct::{Base64, Encoding};
use http::HeaderValue;
use zeroize::Zeroizing;

use super::error::WebError;
use super::url::Url;
use crate::store::StoreError;

const LINES_VARIABLE: &str = "NDNSEAL_CREDENTIALS";
const FILE_VARIABLE: &str = "NDNSEAL_CREDENTIALS_FILE";
const MAX_SETTINGS_LEN: u64 = 4 << 20;

/// What goes with each request to one server.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct WebCredentials {
    /// The value of the Authorization header.
    authorization: Zeroizing<String>,
    pub(super) query: Zeroizing<String>,
}

impl WebCredentials {
    /// RFC 7617, for `USER:PASSWORD`.
    pub(super) fn basic(pair: &[u8]) -> Self {
        let encoded = Zeroizing::new(Base64::encode_string(pair));
        Self { authorization: ["Basic ", &encoded].concat().into(), ..Self::default() }
    }

    /// Those of the variable for `url`, or else those of the file, or else none.
    pub(super) fn configured_for(url: &Url) -> Result<Self, StoreError> {
        let lines = Zeroizing::new(variable(LINES_VARIABLE).unwrap_or_default());
        if let Some(found) = Self::find(url, &lines, LINES_VARIABLE)? {
            return Ok(found);
        }
        let named = variable(FILE_VARIABLE).map(PathBuf::from);
        let Some(path) = named.clone().or_else(usual_file) else { return Ok(Self::default()) };
        let lines = match read_settings(&path) {
            // A service may have no home that it can enter.
            Err(_) if named.is_none() && !path.exists() => return Ok(Self::default()),
            lines => lines.map_err(StoreError::io("read", &path))?,
        };
        Ok(Self::find(url, &lines, &format!("{path:?}"))?.unwrap_or_default())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.authorization.is_empty() && self.query.is_empty()
    }

    pub(super) fn header(&self) -> Option<HeaderValue> {
        let mut value = HeaderValue::from_str(&self.authorization).ok()?;
        value.set_sensitive(true);
        Some(value).filter(|value| !value.is_empty())
    }

    /// Those of the line with the longest folder that holds `url`. Messages call the text `place`.
    fn find(url: &Url, lines: &str, place: &str) -> Result<Option<Self>, WebError> {
        let mut best: Option<(Url, Self)> = None;
        for (line, text) in (1..).zip(lines.lines().map(str::trim)) {
            if text.is_empty() || text.starts_with('#') {
                continue;
            }
            let (folder, credentials) = Self::parse(text)
                .ok_or_else(|| WebError::Credentials { place: place.into(), line })?;
            if url.is_within(&folder) && best.as_ref().is_none_or(|(it, _)| folder.is_within(it)) {
                best = Some((folder, credentials));
            }
        }
        Ok(best.map(|(_, credentials)| credentials))
    }

    fn parse(line: &str) -> Option<(Url, Self)> {
        let (folder, rest) = line.split_once(char::is_whitespace)?;
        let (kind, secret) = rest.trim_start().split_once(char::is_whitespace)?;
        let secret = secret.trim_start();
        let is_token = secret.bytes().all(|byte| byte.is_ascii_graphic());
        let mut credentials = Self::default();
        match &*kind.to_ascii_lowercase() {
            "basic" if secret.contains(':') => credentials = Self::basic(secret.as_bytes()),
            "bearer" if is_token => credentials.authorization = ["Bearer ", secret].concat().into(),
            "query" if is_token => credentials.query.push_str(secret.trim_start_matches('?')),
            _ => return None,
        }
        Some((Url::parse(folder).ok()?, credentials))
    }
}

fn usual_file() -> Option<PathBuf> {
    let absolute = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = absolute("XDG_CONFIG_HOME").or_else(|| Some(absolute("HOME")?.join(".config")))?;
    Some(folder.join("ndnseal/credentials"))
}

/// An environment variable, unless it is empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The text of a file that may hold secrets, without its byte order mark.
pub(crate) fn read_settings(path: &Path) -> io::Result<Zeroizing<String>> {
    let mut text = Zeroizing::new(String::new());
    if File::open(path)?.take(MAX_SETTINGS_LEN).read_to_string(&mut text)? as u64
        == MAX_SETTINGS_LEN
    {
        return Err(ErrorKind::FileTooLarge.into());
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_folder_that_holds_a_url_gives_its_credentials() {
        let lines =
            "# tokens\r\nhttps://a.test/r/  bearer inner\r\n\r\nhttps://a.test Bearer outer\r\n";
        for (url, expected) in [
            ("https://a.test/r", Some("Bearer inner")),
            ("https://A.test:443/r/deep", Some("Bearer inner")),
            ("https://a.test/r2", Some("Bearer outer")),
            ("https://a.test.other.test/r", None),
            ("https://a.test:8443/r", None),
            ("http://a.test/r", None),
        ] {
            let found = WebCredentials::find(&Url::parse(url).unwrap(), lines, "here").unwrap();
            assert_eq!(found.as_ref().map(|it| it.authorization.as_str()), expected, "{url}");
        }
    }

    #[test]
    fn a_bad_line_is_named_and_not_quoted() {
        let url = Url::parse("https://a.test").unwrap();
        for bad in ["hunter2", "https://a.test hunter2", "a.test bearer hunter2"] {
            let error = WebCredentials::find(&url, &format!("\n{bad}"), "here").err().unwrap();
            let message = error.to_string();
            assert!(message.contains("line 2 of here") && !message.contains("hunter"), "{message}");
        }
    }
}
