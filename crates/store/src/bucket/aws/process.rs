//! Credentials that a command prints, as AWS defines for `credential_process`.

use std::fmt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_lock::Mutex;
use async_trait::async_trait;
use chrono::DateTime;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use serde_json::Value;
use tokio::process::Command;
use zeroize::Zeroizing;

use super::settings::{checked, no_credentials};
use crate::http::printable;

/// Credentials are renewed this long before they expire, or halfway there if that is later.
const MARGIN: Duration = Duration::from_secs(300);

pub(super) struct ProcessCredentials {
    command: String,
    /// With the time to renew them. Locked while the command runs, so that it runs once.
    held: Mutex<Option<(Arc<AwsCredential>, Option<SystemTime>)>>,
}

impl ProcessCredentials {
    pub(super) fn new(command: &str) -> Self {
        Self { command: command.into(), held: Mutex::default() }
    }

    /// The credentials and their expiry. The message of a failure does not quote the output.
    async fn run(&self) -> Result<(AwsCredential, Option<SystemTime>), String> {
        // The arguments may be secret.
        let program = self.command.split_whitespace().next().unwrap_or_default();
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(&self.command).stdin(Stdio::null()).kill_on_drop(true);
        let output =
            command.output().await.map_err(|error| format!("no shell starts ({error})"))?;
        let printed = Zeroizing::new(output.stdout);
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let last = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
            return Err(format!("the profile's command {program:?} failed ({})", printable(last)));
        }
        parse(&printed).ok_or_else(|| format!("the profile's command {program:?} printed none"))
    }
}

#[async_trait]
impl CredentialProvider for ProcessCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut held = self.held.lock().await;
        if let Some((credential, renewal)) = &*held
            && renewal.is_none_or(|renewal| SystemTime::now() < renewal)
        {
            return Ok(credential.clone());
        }
        let (credential, expiry) = self.run().await.map_err(no_credentials)?;
        let renewal = expiry.map(|expiry| {
            let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
            expiry - MARGIN.min(left / 2)
        });
        Ok(held.insert((Arc::new(credential), renewal)).0.clone())
    }
}

impl fmt::Debug for ProcessCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessCredentials").finish_non_exhaustive()
    }
}

fn parse(printed: &[u8]) -> Option<(AwsCredential, Option<SystemTime>)> {
    let fields = serde_json::from_slice::<Value>(printed).ok().filter(|it| it["Version"] == 1)?;
    let text = |name: &str| fields[name].as_str().map(str::to_owned);
    let credential = AwsCredential {
        key_id: text("AccessKeyId")?,
        secret_key: text("SecretAccessKey")?,
        token: text("SessionToken"),
    };
    let expiry = text("Expiration").map(|it| DateTime::parse_from_rfc3339(&it)).transpose().ok()?;
    Some((checked(credential).ok()?, expiry.map(Into::into)))
}
