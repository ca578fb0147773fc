//! The AWS variables, and the chosen profile of `~/.aws/config` and `~/.aws/credentials`.

use std::path::PathBuf;

use configparser::ini::Ini;
use object_store::aws::AwsCredential;

use super::is_region;
use crate::bucket::BucketError;
use crate::http::{Url, read_settings, variable};
use crate::store::StoreError;

pub(super) struct AwsSettings {
    /// The bucket, for messages.
    url: String,
    profile: String,
    /// The profile's heading in the config file.
    section: String,
    config: Ini,
    credentials: Ini,
}

impl AwsSettings {
    pub(super) fn load(url: String) -> Result<Self, StoreError> {
        let named = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let profile = named.clone().unwrap_or_else(|| "default".into());
        let config = read_ini(&url, "AWS_CONFIG_FILE", "~/.aws/config")?;
        let credentials = read_ini(&url, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")?;
        let section = heading(&config, "profile", &profile).unwrap_or_else(|| "default".into());
        let is_known = section != "default" || credentials.get_map_ref().contains_key(&profile);
        // The default profile lends nothing to another.
        let section =
            if section == "default" && profile != "default" { String::new() } else { section };
        let settings = Self { url, profile, section, config, credentials };
        match named {
            Some(name) if !is_known && name != "default" => {
                Err(settings.refusal(format!("the AWS profile {name:?} does not exist")))
            }
            _ => Ok(settings),
        }
    }

    /// The variable `name`, or else the profile's `key`.
    pub(super) fn get(&self, name: &str, key: &str) -> Option<String> {
        variable(name).or_else(|| self.in_profile(key))
    }

    pub(super) fn is_on(&self, name: &str, key: &str) -> bool {
        self.get(name, key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub(super) fn in_profile(&self, key: &str) -> Option<String> {
        self.in_credentials_file(key).or_else(|| self.in_config_file(key))
    }

    pub(super) fn in_credentials_file(&self, key: &str) -> Option<String> {
        self.credentials.get(&self.profile, key).filter(|value| !value.is_empty())
    }

    pub(super) fn in_config_file(&self, key: &str) -> Option<String> {
        self.config.get(&self.section, key).filter(|value| !value.is_empty())
    }

    pub(super) fn region(&self) -> Result<String, StoreError> {
        match variable("AWS_REGION").or_else(|| self.get("AWS_DEFAULT_REGION", "region")) {
            Some(region) if is_region(&region) => Ok(region),
            Some(region) => Err(self.refusal(format!("{region:?} is no AWS region"))),
            None => Ok("us-east-1".into()),
        }
    }

    /// The endpoint of `service`, such as `s3`, if it is not AWS's own.
    pub(super) fn endpoint(&self, service: &str) -> Result<Option<Url>, StoreError> {
        if self.is_on("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls") {
            return Ok(None);
        }
        let in_services = || {
            let section = heading(&self.config, "services", &self.in_profile("services")?)?;
            let nested = self.config.get(&section, service)?;
            let mut pairs = nested.lines().filter_map(|line| line.split_once('='));
            pairs.find(|(key, _)| key.trim() == "endpoint_url").map(|(_, url)| url.trim().into())
        };
        let endpoint = variable(&format!("AWS_ENDPOINT_URL_{}", service.to_ascii_uppercase()))
            .or_else(|| variable("AWS_ENDPOINT_URL"))
            .or_else(in_services)
            .or_else(|| self.in_profile("endpoint_url"));
        let problem = "the AWS endpoint is not of the form https://HOST:PORT";
        endpoint.map(|text| Url::parse(&text).map_err(|_| self.refusal(problem.into()))).transpose()
    }

    pub(super) fn refusal(&self, problem: String) -> StoreError {
        BucketError::Settings { url: self.url.clone(), problem }.into()
    }
}

/// The heading `[KIND NAME]` as `ini` has it.
fn heading(ini: &Ini, kind: &str, name: &str) -> Option<String> {
    let is_it = |heading: &&String| {
        let rest = heading.strip_prefix(kind).filter(|rest| rest.starts_with(char::is_whitespace));
        rest.is_some_and(|rest| rest.trim().trim_matches(['"', '\'']) == name)
    };
    ini.get_map_ref().keys().find(is_it).cloned()
}

/// The file that the variable `name` gives, or else `usual`. One that does not exist is empty.
fn read_ini(url: &str, name: &str, usual: &str) -> Result<Ini, StoreError> {
    let given = variable(name).unwrap_or_else(|| usual.into());
    let in_home = given.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let path = in_home.unwrap_or_else(|| PathBuf::from(given));
    let mut ini = Ini::new_cs();
    ini.set_multiline(true);
    ini.set_inline_comment_symbols(Some(&[]));
    if path.exists() {
        let text = read_settings(&path).map_err(StoreError::io("read", &path))?;
        ini.read(text.to_string()).map_err(|problem| BucketError::Settings {
            url: url.into(),
            problem: format!("in {path:?}, {problem}"),
        })?;
    }
    Ok(ini)
}

/// `credential` without the white space that a pasted value may have, if it fits in a header.
pub(super) fn checked(credential: AwsCredential) -> Result<AwsCredential, &'static str> {
    let clean = |text: String| {
        let is_plain = text.trim().bytes().all(|byte| byte.is_ascii_graphic());
        is_plain.then(|| text.trim().to_owned()).ok_or("an AWS key or token has a stray character")
    };
    Ok(AwsCredential {
        key_id: clean(credential.key_id)?,
        secret_key: credential.secret_key.trim().to_owned(),
        token: credential.token.map(clean).transpose()?,
    })
}

pub(super) fn no_credentials(cause: String) -> object_store::Error {
    object_store::Error::Generic {
        store: "S3",
        source: BucketError::NoCredentials { cause }.into(),
    }
}
