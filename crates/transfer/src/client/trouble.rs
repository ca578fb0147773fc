//! Why a web server does not deliver. To the fetcher that is only a silence or a Nack, so the cause
//! is kept here, and takes the place of the error that those end in.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ndnseal_packet::{Name, types};
use ndnseal_security::Fault;

use crate::Error;
use crate::storage::locked;

/// A refusal that lasts is met again within this time, since Interests are repeated every second.
const REFUSAL_LASTS: Duration = Duration::from_secs(3);

/// Why a repository on a web server cannot be read. No URL here has its credentials or its query.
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
    #[error("{url} is not a repository; give the URL of the folder that holds `index`")]
    NotARepository { url: String },
    #[error(
        "{url} is of repository format {format}, later than this program reads; upgrade ndnseal"
    )]
    LaterFormat { url: String, format: u32 },
    #[error("{url} is missing; the server's copy of the repository is incomplete, so try later")]
    Missing { url: String },
    #[error("{url} is damaged or cut short; try another source")]
    Damaged { url: String },
    #[error("cannot start a thread to read {url}; raise the limit on processes")]
    NoThread { url: String },
}

fn wait(retry_after: Option<Duration>) -> String {
    retry_after.map_or_else(String::new, |wait| format!(", and asks for a wait of {wait:?}"))
}

impl WebError {
    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Url { .. } | Self::NoAuthority { .. } | Self::Proxy { .. } => Fault::Usage,
            Self::Damaged { .. } | Self::LaterFormat { .. } => Fault::Verification,
            Self::NoThread { .. } => Fault::Local,
            _ => Fault::Network,
        }
    }

    /// Whether it is worth waiting out the timeout for.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(self, Self::Silent { .. } | Self::Broken { .. } | Self::Busy { .. })
    }
}

/// The latest failures of a client's web sources, the newest last.
#[derive(Clone, Debug, Default)]
pub(crate) struct Troubles(Arc<Mutex<Vec<Trouble>>>);

#[derive(Debug)]
struct Trouble {
    subject: Name,
    at: Instant,
    cause: WebError,
}

impl Troubles {
    /// Notes that an Interest for `name` has gone unanswered because of `cause`.
    #[cfg(feature = "web")]
    pub(crate) fn note(&self, name: &Name, cause: WebError) {
        /// Above the number of names that a command opens at once.
        const CAPACITY: usize = 256;
        let subject = subject_of(name).detached();
        let mut troubles = locked(&self.0);
        troubles.retain(|it| it.subject != subject || it.cause.fault() != cause.fault());
        if troubles.len() == CAPACITY {
            troubles.remove(0);
        }
        troubles.push(Trouble { subject, at: Instant::now(), cause });
    }

    /// What lies behind `error`, if that is known, or else `error`. Damage comes first.
    pub(super) fn explain(&self, error: Error) -> Error {
        let (name, waited) = match &error {
            Error::NotServed(name) => (name, None),
            Error::Timeout(name, waited) => (name, Some(*waited)),
            _ => return error,
        };
        let subject = subject_of(name);
        let is_behind = |trouble: &&Trouble| match waited {
            Some(waited) => trouble.at.elapsed() <= waited,
            None => trouble.at.elapsed() <= REFUSAL_LASTS && !trouble.cause.may_pass(),
        };
        let troubles = locked(&self.0);
        let causes = troubles.iter().filter(|it| it.subject == subject).filter(is_behind);
        let cause = causes.max_by_key(|it| it.cause.fault() == Fault::Verification);
        cause.map_or(error, |trouble| trouble.cause.clone().into())
    }
}

/// What the names of all packets about one publication start with.
fn subject_of(name: &Name) -> Name {
    let ends_it = |typ| typ == types::KEYWORD || typ == types::VERSION;
    name.prefix(name.components().take_while(|component| !ends_it(component.typ())).count())
}
