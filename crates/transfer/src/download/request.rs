//! From what a user asks for to one verified version, and perhaps one file in it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use ndnseal_packet::{Name, types};
use ndnseal_security::{Fault, Hash, PublicationName, Tag, VerifiedManifest};

use super::DownloadError;
use crate::{Client, Error};

/// A name that has had no answer for this long may be a path into a directory. Not every
/// forwarder says that it has no route.
const ANSWER_WAIT: Duration = Duration::from_millis(500);
/// The versions, from the highest, among which a root is looked for.
const MAX_SEARCHED: usize = 1000;

/// A publication as a user names it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// Its name, with or without a version. It may go on with the path of a file in a directory.
    pub name: Name,
    /// The tag that names its version.
    pub tag: Option<Tag>,
    /// The root that it must have. If nothing else chooses a version, this does.
    pub root: Option<Hash>,
}

/// What a [`Request`] stands for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Resolved {
    /// The version.
    pub manifest: VerifiedManifest,
    /// What the name has after the directory's, for [`DownloadOptions::file`](super::DownloadOptions::file).
    pub file: Option<PathBuf>,
}

impl From<Name> for Request {
    fn from(name: Name) -> Self {
        Self { name, tag: None, root: None }
    }
}

impl Client {
    /// Opens the version that `request` means, as [`open`](Self::open) does for a plain name.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let mut request = Request::from("/a/site/docs/index".parse::<Name>()?);
    /// let found = client.resolve(&request).await?;
    /// assert_eq!((found.manifest.name().prefix(), found.file), (&site, Some("docs/index".into())));
    ///
    /// request.root = Some([0; 32]);
    /// assert_eq!(client.resolve(&request).await.unwrap_err().fault(), Fault::Verification);
    /// # Ok(()) }
    /// ```
    pub async fn resolve(&self, request: &Request) -> Result<Resolved, Error> {
        let mut is_no_path = false;
        let inside = async {
            tokio::time::sleep(ANSWER_WAIT).await;
            let found = self.resolve_inside(request).await;
            is_no_path = found.is_none();
            found
        };
        let opened = tokio::select! {
            biased;
            opened = self.open_requested(request) => opened,
            Some(found) = inside => return found,
        };
        match opened {
            Err(error) if may_be_path(&error) && !is_no_path => {
                self.resolve_inside(request).await.unwrap_or(Err(error))
            }
            opened => opened.map(|manifest| Resolved { manifest, file: None }),
        }
    }

    /// The longest prefix of `name` that a source says it has, with the version that follows it, if any.
    pub async fn enclosing(&self, name: &Name) -> Result<Name, Error> {
        Ok(self.policy().enclosing(self, name).await?)
    }

    /// `request` as a path into a directory, or `None` if no directory is on offer above its name.
    async fn resolve_inside(&self, request: &Request) -> Option<Result<Resolved, Error>> {
        if PublicationName::parse(&request.name).is_some() {
            return None;
        }
        let name = self.enclosing(&request.name).await.ok()?;
        let file = Some(path_after(&request.name, name.len())?);
        match self.open_requested(&Request { name, ..request.clone() }).await {
            Ok(manifest) if manifest.listing_len().is_none() => None,
            opened => Some(opened.map(|manifest| Resolved { manifest, file })),
        }
    }

    /// As [`resolve`](Self::resolve), for a name that is a publication's and no path into one.
    pub async fn open_requested(&self, request: &Request) -> Result<VerifiedManifest, Error> {
        let name = &request.name;
        let manifest = match (&request.tag, &request.root) {
            (Some(tag), _) => self.open_tag(name, tag).await?,
            (None, Some(root)) if PublicationName::parse(name).is_none() => {
                self.open_root(name, root).await?
            }
            _ => self.open(name).await?,
        };
        let Some(root) = request.root.filter(|root| root != manifest.root()) else {
            return Ok(manifest);
        };
        let (name, found) = (manifest.name().as_name().clone(), hex(manifest.root()));
        Err(DownloadError::OtherRoot { name, found, wanted: hex(&root) }.into())
    }

    /// Opens the highest acceptable version of `name` that has `root`.
    async fn open_root(&self, name: &Name, root: &Hash) -> Result<VerifiedManifest, Error> {
        let mut refusal = match self.inspect(name).await {
            Ok(newest) if newest.root() == root => return self.open(newest.name().as_name()).await,
            Err(error) if may_be_path(&error) || matches!(error, Error::Timeout(..)) => {
                return Err(error);
            }
            newest => newest.err(),
        };
        for version in self.versions(name).await?.iter().rev().take(MAX_SEARCHED) {
            let opened = match self.inspect(version.as_name()).await {
                Ok(manifest) if manifest.root() != root => continue,
                Ok(_) => self.open(version.as_name()).await,
                Err(Error::NotServed(_)) => continue,
                Err(error) => Err(error),
            };
            match opened {
                Err(error) if error.fault() == Fault::Verification => refusal = Some(error),
                outcome => return outcome,
            }
        }
        // A version that was refused may be the one, and its refusal says more.
        let absent = || DownloadError::NoSuchRoot { name: name.clone(), wanted: hex(root) }.into();
        Err(refusal.unwrap_or_else(absent))
    }
}

/// Whether a name that fails to open with `error` may lead into a directory.
fn may_be_path(error: &Error) -> bool {
    error.is_not_found()
        || matches!(error, Error::Security(ndnseal_security::Error::UnusableName(..)))
}

/// The path that the components of `name` spell after the first `depth`, if there are any.
pub(crate) fn path_after(name: &Name, depth: usize) -> Option<PathBuf> {
    let steps = name.components().skip(depth).map(|step| match step.typ() {
        types::GENERIC => OsStr::from_bytes(step.value()).to_owned(),
        // A folder may be called `v=3`.
        _ => step.to_string().into(),
    });
    (name.len() > depth).then(|| steps.collect())
}

fn hex(hash: &Hash) -> String {
    blake3::Hash::from(*hash).to_string()
}
