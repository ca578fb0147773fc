//! Where a client's source is.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use ndnseal_net::FaceUri;
use ndnseal_store::Location;

use crate::Error;

/// A forwarder or a producer, as a [`FaceUri`] names it, or a repository at a [`Location`].
///
/// A location is a folder, `https://HOST/PATH`, `http://HOST/PATH` or `s3://BUCKET/PREFIX`. All but
/// the folder need the cargo feature `web`. A web server's URL may have `USER:PASSWORD@` and a
/// query, which are sent with each request and never shown.
///
/// ```
/// use ndnseal_transfer::SourceUri;
///
/// assert_eq!("tcp://example.org".parse::<SourceUri>()?.to_string(), "tcp://example.org:6363");
/// assert_eq!("/media/usb/r".parse::<SourceUri>()?.folder(), Some("/media/usb/r".as_ref()));
/// # #[cfg(feature = "web")] {
/// let mirror: SourceUri = "https://ann:secret@example.org/data/".parse()?;
/// assert_eq!(mirror.to_string(), "https://example.org/data");
/// # }
/// # Ok::<(), ndnseal_transfer::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceUri(pub(super) SourceAddress);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum SourceAddress {
    Face(FaceUri),
    Repository(Location),
}

impl SourceUri {
    /// The path as it was given, if this is a repository in a folder.
    pub fn folder(&self) -> Option<&Path> {
        match &self.0 {
            SourceAddress::Repository(Location::Folder(path)) => Some(path),
            _ => None,
        }
    }

    /// This source, with a folder's path made independent of the working directory.
    pub fn absolute(self) -> Result<Self, Error> {
        match self.0 {
            SourceAddress::Repository(location) => Ok(location.absolute()?.into()),
            face => Ok(Self(face)),
        }
    }
}

impl From<FaceUri> for SourceUri {
    fn from(uri: FaceUri) -> Self {
        Self(SourceAddress::Face(uri))
    }
}

impl From<Location> for SourceUri {
    fn from(location: Location) -> Self {
        Self(SourceAddress::Repository(location))
    }
}

impl FromStr for SourceUri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let problem = if Location::is_meant(text) {
            match Location::parse(text)? {
                Location::Folder(path) if !may_be_folder(&path) => {
                    "is no folder, and has no scheme"
                }
                location => return Ok(location.into()),
            }
        } else {
            match text.parse::<FaceUri>() {
                Err(ndnseal_net::Error::Uri { problem, .. }) => problem,
                outcome => return Ok(outcome?.into()),
            }
        };
        // It may be a mistyped URL with credentials.
        let text = match text.split_once("://") {
            _ if !text.contains(['@', '?']) => text.into(),
            Some((scheme, _)) => format!("{scheme}://…"),
            None => "…".into(),
        };
        Err(ndnseal_net::Error::Uri { text, problem }.into())
    }
}

impl fmt::Display for SourceUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            SourceAddress::Face(uri) => uri.fmt(f),
            SourceAddress::Repository(location) => location.fmt(f),
        }
    }
}

/// A disk may be mounted later. But `host:6363`, or a socket, is an address that lacks its scheme.
fn may_be_folder(path: &Path) -> bool {
    let text = path.to_string_lossy();
    let looks_like_path = text.contains('/') && !text.contains([':', '@', '?']);
    path.metadata().map_or(looks_like_path, |found| found.is_dir())
}
