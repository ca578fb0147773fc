//! Where a repository is, as a user writes that, and the store that reaches it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::disk::DiskStore;
use crate::store::{Store, StoreError};
#[cfg(feature = "http")]
use crate::{BucketStore, BucketUrl, HttpStore, Url};

const WEB_SCHEMES: [&str; 2] = ["http", "https"];
const BUCKET_SCHEMES: [&str; 3] = ["s3", "gs", "az"];

/// A folder, a web server or a bucket. The last two need the cargo feature `http`.
///
/// ```
/// use ndnseal_store::Location;
///
/// assert_eq!(Location::parse("data/r")?, Location::Folder("data/r".into()));
/// assert!(Location::parse("ftp://example.org/r").is_err());
/// # Ok::<(), ndnseal_store::StoreError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// Any path that is not written as a URL.
    Folder(PathBuf),
    /// It can only be read.
    #[cfg(feature = "http")]
    Web(Url),
    /// A prefix in a bucket.
    #[cfg(feature = "http")]
    Bucket(BucketUrl),
}

/// How a web server or a bucket is reached.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RemoteOptions {
    /// PEM files of the authorities that may certify a server's TLS, beside the system's.
    pub tls_authorities: Vec<PathBuf>,
    /// A request fails when nothing of it has moved for this long: 20 s by default.
    pub silence: Duration,
    /// A failure that may pass is retried until nothing has worked for this long: 60 s by default.
    pub retry_for: Duration,
    /// Sends a web server's password or token over plain HTTP, also to another machine.
    pub allow_http_credentials: bool,
}

impl Location {
    /// Reads a path or a URL. What looks like a mistyped URL is refused, and not taken for a folder.
    pub fn parse(location: impl AsRef<Path>) -> Result<Self, StoreError> {
        let location = location.as_ref();
        let text = location.to_string_lossy();
        let Some((scheme, rest)) = scheme_of(&text) else {
            return Ok(Self::Folder(location.into()));
        };
        match &*scheme {
            #[cfg(feature = "http")]
            known if rest.starts_with("//") && WEB_SCHEMES.contains(&known) => {
                Url::parse(text.trim()).map(Self::Web)
            }
            #[cfg(feature = "http")]
            known if rest.starts_with("//") && BUCKET_SCHEMES.contains(&known) => {
                BucketUrl::parse(text.trim()).map(Self::Bucket)
            }
            _ if rest.starts_with("//") => Err(StoreError::Scheme(scheme)),
            _ => Err(StoreError::Slashes(scheme)),
        }
    }

    /// Whether `text` is for [`parse`](Self::parse), and not a URL of some other kind.
    pub fn is_meant(text: &str) -> bool {
        scheme_of(text).is_none_or(|(scheme, _)| is_known(&scheme))
    }

    /// This location, with a folder's path made independent of the working directory.
    pub fn absolute(self) -> Result<Self, StoreError> {
        match self {
            Self::Folder(path) => {
                std::path::absolute(&path).map(Self::Folder).map_err(StoreError::io("find", &path))
            }
            #[cfg(feature = "http")]
            remote => Ok(remote),
        }
    }

    /// The store. Nothing of it is read yet.
    #[cfg_attr(not(feature = "http"), expect(unused_variables))]
    pub fn open(&self, options: &RemoteOptions) -> Result<Arc<dyn Store>, StoreError> {
        Ok(match self {
            Self::Folder(path) => Arc::new(DiskStore::new(path)),
            #[cfg(feature = "http")]
            Self::Web(url) => Arc::new(HttpStore::new(url.clone(), options)?),
            #[cfg(feature = "http")]
            Self::Bucket(url) => Arc::new(BucketStore::new(url.clone(), options)?),
        })
    }
}

/// It shows no credentials.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            #[cfg(feature = "http")]
            Self::Web(url) => url.fmt(f),
            #[cfg(feature = "http")]
            Self::Bucket(url) => url.fmt(f),
        }
    }
}

impl Default for RemoteOptions {
    fn default() -> Self {
        Self {
            tls_authorities: Vec::new(),
            silence: Duration::from_secs(20),
            retry_for: Duration::from_secs(60),
            allow_http_credentials: false,
        }
    }
}

/// The scheme in lower case and what follows its colon, if `text` is meant as a URL.
///
/// One of our schemes counts even without `//`, which libraries for paths turn into `/`.
fn scheme_of(text: &str) -> Option<(String, &str)> {
    let (scheme, rest) = text.trim().split_once(':')?;
    let scheme = scheme.to_ascii_lowercase();
    (is_known(&scheme) || rest.starts_with("//") && !scheme.contains('/')).then_some((scheme, rest))
}

fn is_known(scheme: &str) -> bool {
    WEB_SCHEMES.contains(&scheme) || BUCKET_SCHEMES.contains(&scheme)
}

#[cfg(all(test, feature = "http"))]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_never_taken_for_a_folder() {
        for folder in ["r", "./s3:/b", "/a/b://c", "backup:2025", "s3"] {
            assert_eq!(Location::parse(folder).unwrap(), Location::Folder(folder.into()));
        }
        for (text, shown) in [("S3://b/a b/%41/", "s3://b/a b/%41"), ("gs://b/", "gs://b")] {
            assert_eq!(Location::parse(text).unwrap().to_string(), shown);
        }
        let unknown = ["ftp://ann:hunter2@h/r", "s3:/b/p", "s3:b", "https:/h/r"];
        let malformed = ["s3://", "s3:///p", "s3://b/a//c", "s3://b/../c", "s3://k:hunter2@b/p"];
        for bad in unknown.into_iter().chain(malformed) {
            assert!(!Location::parse(bad).unwrap_err().to_string().contains("hunter"), "{bad}");
        }
    }
}
