//! Where in an object store a repository is.

use std::fmt;

use object_store::path::Path;

use super::error::BucketError;
use crate::store::StoreError;

/// `s3://BUCKET/PREFIX`, `gs://BUCKET/PREFIX` or `az://CONTAINER/PREFIX`.
///
/// As in the AWS tools, the prefix is taken as it is written, with no percent-decoding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BucketUrl {
    pub(super) provider: Provider,
    pub(super) bucket: String,
    pub(super) prefix: Path,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Provider {
    S3,
    Google,
    Azure,
}

impl BucketUrl {
    /// Reads a URL, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, StoreError> {
        let refusal = |problem| StoreError::from(BucketError::Url { problem });
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let provider = [Provider::S3, Provider::Google, Provider::Azure]
            .into_iter()
            .find(|provider| scheme.eq_ignore_ascii_case(provider.scheme()))
            .ok_or_else(|| refusal("has no scheme of an object store"))?;
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.contains('@') || rest.contains('?') {
            return Err(refusal("has credentials or a query, which go in the environment"));
        }
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-._".contains(it);
        if !bucket.starts_with(|it: char| it.is_ascii_alphanumeric())
            || !bucket.chars().all(is_plain)
        {
            return Err(refusal("does not start with the name of a bucket"));
        }
        let prefix = Path::parse(prefix)
            .map_err(|_| refusal("has an empty part, `.`, `..` or a control character"))?;
        Ok(Self { provider, bucket: bucket.into(), prefix })
    }

    /// The object of `key`.
    pub(super) fn locate(&self, key: &str) -> Path {
        key.split('/').filter(|part| !part.is_empty()).fold(self.prefix.clone(), Path::join)
    }

    /// The key of the object `path`, if that is under the prefix.
    pub(super) fn key_of<'a>(&self, path: &'a Path) -> Option<&'a str> {
        let rest = path.as_ref().strip_prefix(self.prefix.as_ref())?;
        if self.prefix.is_root() { Some(rest) } else { rest.strip_prefix('/') }
    }
}

impl Provider {
    fn scheme(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            Self::Google => "gs",
            Self::Azure => "az",
        }
    }
}

impl fmt::Display for BucketUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.provider.scheme(), self.bucket)?;
        if self.prefix.is_root() { Ok(()) } else { write!(f, "/{}", self.prefix) }
    }
}
