//! Has `object_store` send its requests through our client, which does the waiting and repeating.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use object_store::{ClientOptions, RetryConfig};

use crate::http::{WebClient, WebRequest, causes, headers, printable};

/// An error's code comes early in its body.
const MAX_ERROR_LEN: usize = 4096;

#[derive(Clone)]
pub(super) struct Connector(pub(super) Arc<WebClient>);

/// An answer that is no success. It reaches us as a cause of `object_store`'s error.
#[derive(Debug, thiserror::Error)]
#[error("status {status} {}", code.as_deref().unwrap_or_default())]
pub(super) struct ErrorResponse {
    pub(super) status: u16,
    /// The store's name for the error, such as `NoSuchBucket`.
    pub(super) code: Option<String>,
    /// Where S3 says that the bucket is.
    pub(super) region: Option<String>,
}

impl ErrorResponse {
    pub(super) fn within(error: &object_store::Error) -> Option<&Self> {
        causes(error).find_map(|cause| cause.downcast_ref())
    }
}

/// The setting that leaves all retries to the client.
pub(super) fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

impl Connector {
    async fn refusal(&self, answer: reqwest::Response) -> ErrorResponse {
        let status = answer.status().as_u16();
        let region = headers::text(answer.headers(), "x-amz-bucket-region").map(Into::into);
        let mut chunks = pin!(self.0.chunks(answer));
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_LEN
            && let Ok(Some(chunk)) = chunks.try_next().await
        {
            body.extend_from_slice(&chunk);
        }
        let body = String::from_utf8_lossy(&body);
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
        ErrorResponse { status, code: code.map(|(code, _)| printable(code)), region }
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Connector {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let request = WebRequest {
            method: head.method,
            url: head.uri.to_string().parse().map_err(wrap)?,
            headers: head.headers,
            body: body.collect().await?.to_bytes(),
        };
        let answer = self.0.send(&request).await.map_err(wrap)?;
        if !answer.status().is_success() {
            return Err(wrap(self.refusal(answer).await));
        }
        let (status, headers) = (answer.status(), answer.headers().clone());
        let frames = self.0.chunks(answer).map_ok(Frame::data).map_err(wrap);
        let mut response = HttpResponse::new(HttpResponseBody::new(StreamBody::new(frames)));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connector").field(&self.0.url()).finish()
    }
}

fn wrap(error: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}
