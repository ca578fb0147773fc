//! The `object_store` client of one bucket, and what its errors mean.

use std::sync::{Arc, Mutex};

use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;

use super::aws;
use super::connector::{Connector, ErrorResponse, no_retries};
use super::error::BucketError;
use super::url::{BucketUrl, Provider};
use crate::http::{WebClient, WebError, causes, locked, root_cause};
use crate::location::RemoteOptions;
use crate::store::StoreError;

pub(super) struct Backend {
    pub(super) url: BucketUrl,
    pub(super) client: Arc<WebClient>,
    objects: Mutex<Arc<dyn ObjectStore>>,
    /// Makes the client again if the bucket turns out to be in another region.
    s3: Option<AmazonS3Builder>,
}

impl Backend {
    pub(super) fn new(url: BucketUrl, options: &RemoteOptions) -> Result<Self, StoreError> {
        let (client, s3) = match url.provider {
            Provider::S3 => aws::configure(&url, options).map(|(client, s3)| (client, Some(s3)))?,
            _ => (Arc::new(WebClient::new(url.to_string(), options)?), None),
        };
        let connector = Connector(client.clone());
        let objects = match &s3 {
            Some(builder) => builder.clone().build().map(shared),
            None if url.provider == Provider::Google => GoogleCloudStorageBuilder::from_env()
                .with_bucket_name(&url.bucket)
                .with_http_connector(connector)
                .with_retry(no_retries())
                .build()
                .map(shared),
            None => MicrosoftAzureBuilder::from_env()
                .with_container_name(&url.bucket)
                .with_http_connector(connector)
                .with_retry(no_retries())
                .build()
                .map(shared),
        };
        let objects = objects.map_err(|error| BucketError::Settings {
            url: url.to_string(),
            problem: root_cause(&error),
        })?;
        Ok(Self { url, client, objects: Mutex::new(objects), s3 })
    }

    pub(super) fn describe(&self, key: &str) -> String {
        if key.is_empty() { self.url.to_string() } else { format!("{}/{key}", self.url) }
    }

    /// Runs `request`. As the AWS tools do, it runs it again in the region that S3 redirects to.
    pub(super) async fn call<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        request: impl Fn(Arc<dyn ObjectStore>) -> F,
    ) -> object_store::Result<T> {
        let objects = locked(&self.objects).clone();
        let error = match request(objects).await {
            Ok(found) => return Ok(found),
            Err(error) => error,
        };
        let redirect =
            ErrorResponse::within(&error).filter(|it| matches!(it.status, 301 | 307 | 400));
        let region = redirect.and_then(|it| it.region.as_deref()).filter(|it| aws::is_region(it));
        let Some((builder, region)) = self.s3.clone().zip(region) else { return Err(error) };
        let objects = shared(builder.with_region(region).build()?);
        *locked(&self.objects) = objects.clone();
        request(objects).await
    }

    /// Why a request about `key` failed.
    pub(super) fn explain(&self, key: &str, error: &object_store::Error) -> StoreError {
        if let Some(error) = causes(error).find_map(|it| it.downcast_ref::<BucketError>()) {
            return error.clone().into();
        }
        if let Some(error) = causes(error).find_map(|it| it.downcast_ref::<WebError>()) {
            return error.clone().into();
        }
        let url = self.describe(key);
        let Some(ErrorResponse { status, code, .. }) = ErrorResponse::within(error) else {
            return BucketError::Unexpected { url, cause: root_cause(error) }.into();
        };
        match (*status, code.as_deref()) {
            (_, Some("NoSuchBucket" | "ContainerNotFound")) => {
                BucketError::NoBucket { url: self.client.url().into() }.into()
            }
            (404, _) => StoreError::Missing(url),
            // S3 answers 409 to one of two conditional writes that overlap, and R2 answers 304.
            (304 | 409 | 412, _) => StoreError::Conflict(url),
            (status, _) => BucketError::Refused { url, status, code: code.clone() }.into(),
        }
    }
}

fn shared(objects: impl ObjectStore) -> Arc<dyn ObjectStore> {
    Arc::new(objects)
}
