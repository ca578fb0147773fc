//! Where a client's source is.

use std::fmt;
use std::str::FromStr;

use ndnseal_net::FaceUri;
#[cfg(feature = "web")]
use ndnseal_store::Url;

use crate::Error;

/// A forwarder or a producer, as a [`FaceUri`] names it, or a repository on a web server.
///
/// The latter is `https://HOST/PATH` or `http://HOST/PATH`, and needs the cargo feature `web`. It
/// may have `USER:PASSWORD@` and a query, which are sent with each request and never shown.
///
/// ```
/// use ndnseal_transfer::SourceUri;
///
/// assert_eq!("tcp://example.org".parse::<SourceUri>()?.to_string(), "tcp://example.org:6363");
/// # #[cfg(feature = "web")] {
/// let mirror: SourceUri = "https://ann:secret@example.org/data/".parse()?;
/// assert_eq!(mirror.to_string(), "https://example.org/data");
/// # }
/// # Ok::<(), ndnseal_transfer::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceUri(pub(super) Address);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Address {
    Face(FaceUri),
    #[cfg(feature = "web")]
    Web(Url),
}

impl From<FaceUri> for SourceUri {
    fn from(uri: FaceUri) -> Self {
        Self(Address::Face(uri))
    }
}

impl FromStr for SourceUri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        #[cfg(feature = "web")]
        if Url::is_meant(text.trim()) {
            return Ok(Self(Address::Web(Url::parse(text.trim())?)));
        }
        match text.parse::<FaceUri>() {
            Ok(uri) => Ok(uri.into()),
            // It may be a mistyped URL with credentials.
            Err(ndnseal_net::Error::Uri { problem, .. }) if text.contains(['@', '?']) => {
                let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
                Err(ndnseal_net::Error::Uri { text: format!("{scheme}://…"), problem }.into())
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl fmt::Display for SourceUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Address::Face(uri) => uri.fmt(f),
            #[cfg(feature = "web")]
            Address::Web(url) => url.fmt(f),
        }
    }
}
