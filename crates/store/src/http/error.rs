//! Why a web server does not deliver.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use ndnseal_security::Fault;

use crate::store::StoreError;

/// The cause in a [`StoreError::Remote`] from a web server. No URL here has its credentials or its query.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum WebError {
    #[error("the URL cannot be used: {problem}; write it as https://HOST/PATH")]
    Url { problem: String },
    #[error("{cause}; give the TLS authority's certificate")]
    NoAuthority { cause: String },
    #[error(
        "line {line} of {place} is not understood; write `URL bearer TOKEN`, `URL basic USER:PASSWORD` or `URL query QUERY`"
    )]
    Credentials { place: String, line: usize },
    #[error(
        "{url} would get its password or token unencrypted; use https://, or pass --allow-http-credentials"
    )]
    PlainCredentials { url: String },
    #[error("cannot set up HTTP: {cause}")]
    Setup { cause: String },
    #[error("cannot reach {url}: {cause}; check the URL and the proxy variables")]
    Unreachable { url: String, cause: String },
    #[error(
        "TLS with {url} failed: {cause}; check the URL, or name the server's private authority"
    )]
    Tls { url: String, cause: String },
    #[error("{url} sent nothing for {waited:.1?}; try later, or allow a longer timeout")]
    Silent { url: String, waited: Duration },
    #[error("{url} keeps cutting its answers short; try later, or try another source")]
    Broken { url: String },
    #[error("{url} answers with status {status}{}; try later, or allow a longer timeout", wait(*.retry_after))]
    Busy { url: String, status: u16, retry_after: Option<Duration> },
    #[error("{url} takes no more requests for {wait:?}; try later, or allow a longer timeout")]
    Quota { url: String, wait: Duration },
    #[error("{url} is refused with status {status}; check the URL and its credentials")]
    Refused { url: String, status: u16 },
    #[error("{url} is redirected {problem}; give the URL that the repository is at")]
    Redirect { url: String, problem: &'static str },
    #[error(
        "{url} cannot be read, since {part} is malformed; check the URL, or try another source"
    )]
    Malformed { url: String, part: &'static str },
    #[error("{url} comes compressed with {encoding}; have the server send it as it is")]
    Encoding { url: String, encoding: String },
    #[error(
        "{url} ignores Range or compresses, and the bytes wanted are over 256 MiB into a file; fetch all of it afresh, or try another source"
    )]
    NoRanges { url: String },
}

fn wait(retry_after: Option<Duration>) -> String {
    retry_after.map_or_else(String::new, |wait| format!(", and asks for a wait of {wait:?}"))
}

impl WebError {
    /// Why a TLS authority's file cannot be used.
    pub(crate) fn authority(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::InvalidInput => Self::NoAuthority { cause: error.to_string() },
            _ => Self::Setup { cause: error.to_string() },
        }
    }

    /// Why a request to the store `url` got no answer. reqwest's own words may quote a secret URL.
    pub(super) fn of(url: &str, error: reqwest::Error) -> Self {
        let (url, error) = (url.to_owned(), error.without_url());
        if let Some(error) = causes(&error).find_map(|it| it.downcast_ref::<rustls::Error>()) {
            return Self::Tls { url, cause: printable(error) };
        }
        let mut kinds =
            causes(&error).filter_map(|it| Some(it.downcast_ref::<io::Error>()?.kind()));
        let is_cut = kinds.any(|kind| kind == ErrorKind::ConnectionReset);
        if (error.is_connect() || error.is_builder()) && !is_cut {
            Self::Unreachable { url, cause: root_cause(&error) }
        } else {
            Self::Broken { url }
        }
    }

    pub(super) fn setup(cause: impl Error + 'static) -> Self {
        Self::Setup { cause: root_cause(&cause) }
    }

    /// Whether it may soon pass.
    pub(super) fn is_transient(&self) -> bool {
        use WebError::{Broken, Busy, Quota, Silent};
        matches!(self, Silent { .. } | Broken { .. } | Busy { .. } | Quota { .. })
    }
}

impl From<WebError> for StoreError {
    fn from(error: WebError) -> Self {
        use WebError::{Credentials, NoAuthority, PlainCredentials, Setup, Url};
        let fault = match error {
            Url { .. } | NoAuthority { .. } | Credentials { .. } | PlainCredentials { .. } => {
                Fault::Usage
            }
            Setup { .. } => Fault::Local,
            _ => Fault::Network,
        };
        Self::Remote { fault, is_transient: error.is_transient(), cause: Arc::new(error) }
    }
}

/// `error`, and all that led to it. An I/O error's `source` skips the error that it wraps.
pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    })
}

pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    printable(causes(error).last().unwrap_or(error))
}

/// A cause may quote what the server sent, such as the names in its certificate.
pub(crate) fn printable(text: impl ToString) -> String {
    let replace = |it: char| if it == ' ' || it.is_ascii_graphic() { it } else { '?' };
    text.to_string().chars().take(300).map(replace).collect()
}
