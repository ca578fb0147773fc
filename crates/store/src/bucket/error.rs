//! Why a bucket cannot be used. Failures of the connection are a [`WebError`](crate::WebError).

use std::sync::Arc;

use ndnseal_security::Fault;

use crate::store::StoreError;

/// The cause in a [`StoreError::Remote`] from a bucket.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum BucketError {
    #[error("the bucket's URL {problem}; write it as s3://BUCKET/PREFIX")]
    Url { problem: &'static str },
    #[error("{url} cannot be opened: {problem}; correct that setting")]
    Settings { url: String, problem: String },
    #[error(
        "there are no AWS credentials: {cause}; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    )]
    NoCredentials { cause: String },
    #[error("the bucket of {url} does not exist; check its name and the endpoint, or create it")]
    NoBucket { url: String },
    #[error(
        "{url} is refused with status {status}{}; check the credentials and what they are allowed",
        .code.as_ref().map_or_else(String::new, |code| format!(" ({code})"))
    )]
    Refused { url: String, status: u16, code: Option<String> },
    #[error(
        "{url} does not honour conditional writes, so overlapping publishers would lose versions; upgrade its server, or use another"
    )]
    IgnoresConditions { url: String },
    #[error("{url} cannot be used: {cause}; check that the endpoint is an object store")]
    Unexpected { url: String, cause: String },
}

impl From<BucketError> for StoreError {
    fn from(error: BucketError) -> Self {
        use BucketError::{NoCredentials, Settings, Url};
        let fault = match error {
            Url { .. } | Settings { .. } => Fault::Usage,
            NoCredentials { .. } => Fault::Local,
            _ => Fault::Network,
        };
        Self::Remote { fault, is_transient: false, cause: Arc::new(error) }
    }
}
