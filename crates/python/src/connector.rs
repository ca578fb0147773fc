//! The sources of one remote, connected at their first use in each process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ndnseal_transfer::{Client, ConsumerOptions, DownloadOptions, Manifest, PrivateKey, Remote};
use pyo3::prelude::*;
use tokio::sync::OnceCell;

use crate::errors::{UsageError, exception};
use crate::process::PerProcess;
use crate::runtime::wait;

/// What all connectors of one client have in common.
pub(crate) struct Settings {
    pub(crate) options: ConsumerOptions,
    pub(crate) recipient: Option<PrivateKey>,
    pub(crate) allow_unfinished: bool,
    pub(crate) is_closed: AtomicBool,
}

/// What a client shares with the publications and readers that came of it.
pub(crate) struct Connector {
    remote: Remote,
    pub(crate) settings: Arc<Settings>,
    connected: PerProcess<OnceCell<Client>>,
}

impl Connector {
    pub(crate) fn new(remote: Remote, settings: Arc<Settings>) -> Self {
        Self { remote, settings, connected: PerProcess::new() }
    }

    /// This process's client.
    pub(crate) fn client(&self, py: Python<'_>) -> PyResult<Client> {
        self.check_open()?;
        let connected = self.connected.get_or_make(py, || Ok(OnceCell::new()))?;
        if let Some(client) = connected.get() {
            return Ok(client.clone());
        }
        let Remote { connect, trust, .. } = &self.remote;
        let connect = || Client::connect_any(connect, trust.clone(), self.options());
        wait(py, async { connected.get_or_try_init(connect).await.cloned().map_err(exception) })
    }

    /// A client that connects only if it turns out to need a source.
    pub(crate) fn unconnected_client(&self, py: Python<'_>) -> PyResult<Client> {
        self.check_open()?;
        let Remote { connect, trust, .. } = &self.remote;
        wait(py, async {
            Client::connect_later(connect, trust.clone(), self.options()).map_err(exception)
        })
    }

    pub(crate) fn disconnect(&self, py: Python<'_>) {
        self.connected.take(py);
    }

    /// The options for all of `manifest`. A client that has a key reads public content too.
    pub(crate) fn options_for(&self, manifest: &Manifest) -> DownloadOptions {
        let mut options = DownloadOptions::default();
        options.allow_unfinished = self.settings.allow_unfinished;
        if manifest.recipients().is_some() {
            options.decrypt.clone_from(&self.settings.recipient);
        }
        options
    }

    fn options(&self) -> ConsumerOptions {
        let mut options = self.settings.options.clone();
        options.tls_authorities.clone_from(&self.remote.tls_ca);
        options
    }

    fn check_open(&self) -> PyResult<()> {
        if self.settings.is_closed.load(Relaxed) {
            return Err(UsageError::new_err("the client is closed; make another"));
        }
        Ok(())
    }
}
