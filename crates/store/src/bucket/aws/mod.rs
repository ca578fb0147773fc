//! S3's region, endpoint and credentials, from where the AWS tools take them.

mod credentials;
mod process;
mod settings;

use std::sync::Arc;

use object_store::aws::AmazonS3Builder;

use self::settings::AwsSettings;
use super::connector::{Connector, no_retries};
use super::url::BucketUrl;
use crate::http::{Url, WebClient};
use crate::location::RemoteOptions;
use crate::store::StoreError;

/// The client for the bucket `url`, and a builder that uses it.
pub(super) fn configure(
    url: &BucketUrl,
    options: &RemoteOptions,
) -> Result<(Arc<WebClient>, AmazonS3Builder), StoreError> {
    let settings = AwsSettings::load(url.to_string())?;
    let mut options = options.clone();
    options.tls_authorities.extend(settings.get("AWS_CA_BUNDLE", "ca_bundle").map(Into::into));
    let endpoint = settings.endpoint("s3")?;
    let label = match &endpoint {
        Some(endpoint) => format!("{url} at {endpoint}"),
        None => url.to_string(),
    };
    let client = Arc::new(WebClient::new(label, &options)?);
    let builder = AmazonS3Builder::new()
        .with_bucket_name(&url.bucket)
        .with_region(settings.region()?)
        .with_credentials(credentials::provider(&settings, &options)?)
        .with_http_connector(Connector(client.clone()))
        .with_retry(no_retries())
        .with_disable_bulk_delete(true);
    let is_host_name = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    let builder = match endpoint.as_ref().map(Url::to_string) {
        Some(endpoint) => builder.with_endpoint(endpoint),
        None => builder.with_virtual_hosted_style_request(url.bucket.chars().all(is_host_name)),
    };
    Ok((client, builder))
}

/// Whether `text` is fit to be a part of a host's name.
pub(super) fn is_region(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))
}
