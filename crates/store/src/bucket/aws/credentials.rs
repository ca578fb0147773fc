//! Choosing the source of AWS credentials, in the order of the AWS command line.
//!
//! The first source that is configured decides. If it fails, no later one is tried, since that
//! would act as somebody else.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential, AwsCredentialProvider};
use object_store::{CredentialProvider, StaticCredentialProvider};

use super::process::ProcessCredentials;
use super::settings::{AwsSettings, checked, no_credentials};
use crate::bucket::BucketError;
use crate::bucket::connector::{Connector, no_retries};
use crate::http::{WebClient, root_cause, variable};
use crate::location::RemoteOptions;
use crate::store::StoreError;

/// Prints the credentials of any profile. It needs version 2 of the AWS command line.
const EXPORT: &str = "aws configure export-credentials --format process";
/// Off EC2 nothing answers at the address of the instance metadata, so the wait for it is short.
const METADATA_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) fn provider(
    settings: &AwsSettings,
    options: &RemoteOptions,
) -> Result<AwsCredentialProvider, StoreError> {
    use AmazonS3ConfigKey as Key;
    let has = |key: &str| settings.in_profile(key).is_some();
    let by_command = |command: &str| Ok(Arc::new(ProcessCredentials::new(command)) as _);

    if let Some(keys) = keys(settings, |key| variable(&key.to_ascii_uppercase()))? {
        return Ok(keys);
    }
    if has("role_arn") && !has("web_identity_token_file") {
        return by_command(EXPORT);
    }
    if let Some(token) = settings.get("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file") {
        let no_role = || settings.refusal("a web identity token needs AWS_ROLE_ARN".into());
        let role = settings.get("AWS_ROLE_ARN", "role_arn").ok_or_else(no_role)?;
        let config = [
            (Key::WebIdentityTokenFile, Some(token)),
            (Key::RoleArn, Some(role)),
            (Key::RoleSessionName, settings.get("AWS_ROLE_SESSION_NAME", "role_session_name")),
            (Key::StsEndpoint, settings.endpoint("sts")?.map(|url| url.to_string())),
            (Key::Region, Some(settings.region()?)),
        ];
        return by_service("AWS STS", config, options);
    }
    if has("sso_session") || has("sso_start_url") {
        return by_command(EXPORT);
    }
    if let Some(keys) = keys(settings, |key| settings.in_credentials_file(key))? {
        return Ok(keys);
    }
    if has("login_session") {
        return by_command(EXPORT);
    }
    if let Some(command) = settings.in_profile("credential_process") {
        return by_command(&command);
    }
    if let Some(keys) = keys(settings, |key| settings.in_config_file(key))? {
        return Ok(keys);
    }

    let relative = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    let full = variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    let token = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    if relative.is_some() || full.is_some() && token.is_some() {
        let config = [
            (Key::ContainerCredentialsRelativeUri, relative),
            (Key::ContainerCredentialsFullUri, full),
            (Key::ContainerAuthorizationTokenFile, token),
        ];
        return by_service("the container's credentials service", config, options);
    }
    if full.is_some() {
        return by_command(EXPORT);
    }
    if settings.is_on("AWS_EC2_METADATA_DISABLED", "") {
        return Err(BucketError::NoCredentials { cause: "none are configured".into() }.into());
    }
    let endpoint =
        settings.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", "ec2_metadata_service_endpoint");
    let config = [(Key::MetadataEndpoint, endpoint.map(|it| it.trim_end_matches('/').into()))];
    let mut options = options.clone();
    (options.silence, options.retry_for) = (METADATA_TIMEOUT, METADATA_TIMEOUT);
    by_service("EC2's instance metadata", config, &options)
}

/// The access keys that `get` has, if it has any.
fn keys(
    settings: &AwsSettings,
    get: impl Fn(&str) -> Option<String>,
) -> Result<Option<AwsCredentialProvider>, StoreError> {
    let Some(key_id) = get("aws_access_key_id") else { return Ok(None) };
    let incomplete = || settings.refusal("the AWS access key has no secret key beside it".into());
    let secret_key = get("aws_secret_access_key").ok_or_else(incomplete)?;
    let credential = checked(AwsCredential { key_id, secret_key, token: get("aws_session_token") })
        .map_err(|problem| settings.refusal(problem.into()))?;
    Ok(Some(Arc::new(StaticCredentialProvider::new(credential))))
}

/// The provider that `object_store` chooses for `config`. It asks `service`, and renews in time.
fn by_service(
    service: &str,
    config: impl IntoIterator<Item = (AmazonS3ConfigKey, Option<String>)>,
    options: &RemoteOptions,
) -> Result<AwsCredentialProvider, StoreError> {
    let connector = Connector(Arc::new(WebClient::new(service.into(), options)?));
    let mut builder = AmazonS3Builder::new().with_bucket_name("unused");
    for (key, value) in config.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        builder = builder.with_config(key, value);
    }
    let built = builder.with_http_connector(connector).with_retry(no_retries()).build();
    let store = built.map_err(|error| BucketError::NoCredentials { cause: root_cause(&error) })?;
    Ok(Arc::new(ServiceCredentials { service: service.into(), inner: store.credentials().clone() }))
}

/// Keeps a failure of the service from being taken for one of the bucket.
#[derive(Debug)]
struct ServiceCredentials {
    service: String,
    inner: AwsCredentialProvider,
}

#[async_trait]
impl CredentialProvider for ServiceCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        self.inner.get_credential().await.map_err(|error| {
            let cause = root_cause(&error);
            let cause = cause.split(';').next().unwrap_or_default().trim_end();
            no_credentials(format!("{} gave none ({cause})", self.service))
        })
    }
}
