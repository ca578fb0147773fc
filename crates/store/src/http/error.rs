//! Why a web server does not deliver.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ndnseal_security::Fault;

use crate::store::StoreError;

/// The cause in a [`StoreError::Remote`] from a web server. No URL here has its credentials or its query.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum WebError {
    #[error("the URL {problem}; write it as https://HOST/PATH")]
    Url { problem: &'static str },
    #[error("{path:?} holds no certificate in PEM; give the TLS authority's own")]
    NoAuthority { path: PathBuf },
    #[error("{variable} names no HTTP or HTTPS proxy; set it to http://HOST:PORT, or unset it")]
    Proxy { variable: &'static str },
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

impl From<WebError> for StoreError {
    fn from(error: WebError) -> Self {
        use WebError::{Broken, Busy, NoAuthority, Proxy, Silent, Url};
        let is_usage = matches!(error, Url { .. } | NoAuthority { .. } | Proxy { .. });
        Self::Remote {
            fault: if is_usage { Fault::Usage } else { Fault::Network },
            is_transient: matches!(error, Silent { .. } | Broken { .. } | Busy { .. }),
            cause: Arc::new(error),
        }
    }
}
