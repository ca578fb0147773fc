//! The client: connected at its first use in each process, and asked for names.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ndnseal_security::PublicationName;
use ndnseal_transfer::{ConsumerOptions, Error, FaceUri, Name, PrivateKey, SourceUri, Trust};
use pyo3::prelude::*;
use tokio::sync::OnceCell;

use crate::errors::{UsageError, duration, exception, parse};
use crate::keys::Key;
use crate::process::PerProcess;
use crate::publication::Publication;
use crate::runtime::{all, wait, work};
use crate::trust::{self, Certificates};

#[pyclass(frozen, module = "ndnseal._native")]
pub(crate) struct Client(Arc<Connector>);

/// What a client shares with the publications and readers that came of it.
pub(crate) struct Connector {
    uris: Vec<SourceUri>,
    trust: Trust,
    options: ConsumerOptions,
    pub(crate) recipient: Option<PrivateKey>,
    pub(crate) allow_unfinished: bool,
    connected: PerProcess<OnceCell<ndnseal_transfer::Client>>,
    is_closed: AtomicBool,
}

#[pymethods]
impl Client {
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are those of the Python class")]
    fn new(
        py: Python<'_>,
        anchors: Vec<Certificates>,
        connect: Vec<String>,
        revoked: Vec<PathBuf>,
        max_age: Option<f64>,
        decrypt: Option<&Key>,
        timeout: f64,
        tls_ca: Vec<PathBuf>,
        allow_stale: bool,
        allow_unfinished: bool,
    ) -> PyResult<Self> {
        let mut uris =
            connect.iter().map(|uri| parse(uri)).collect::<PyResult<Vec<SourceUri>>>()?;
        if uris.is_empty() {
            uris.push(FaceUri::local_forwarder().map_err(exception)?.into());
        }
        let mut options = ConsumerOptions::default();
        options.timeout = duration("timeout", timeout)?;
        options.max_age = max_age.map(|seconds| duration("max_age", seconds)).transpose()?;
        options.allow_stale = allow_stale;
        options.tls_authorities = tls_ca;
        // Opening does not tell which bytes will be read.
        options.first_segments = 0;
        Ok(Self(Arc::new(Connector {
            uris,
            trust: work(py, move |_| trust::load(&anchors, &revoked))?,
            options,
            recipient: decrypt.map(|key| key.private.clone()),
            allow_unfinished,
            connected: PerProcess::new(),
            is_closed: AtomicBool::new(false),
        })))
    }

    /// For each of `names`, its publication or an exception.
    fn open(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Vec<Py<PyAny>>> {
        let names = names.iter().map(|name| parse(name)).collect::<PyResult<Vec<Name>>>()?;
        let client = self.0.client(py)?;
        let open = |name| {
            let client = client.clone();
            async move { client.open(&name).await }
        };
        let jobs = names.into_iter().map(open).collect();
        let outcomes = wait(py, async { Ok(all(jobs).await) })?;
        let objects = outcomes.into_iter().map(|outcome| match outcome {
            Ok(manifest) => Ok(Py::new(py, Publication::new(&self.0, manifest))?.into_any()),
            Err(error) => Ok(exception(error).into_value(py).into_any()),
        });
        objects.collect()
    }

    /// The publication that a path of `steps` leads to or into, and how many of them name it.
    fn open_enclosing(
        &self,
        py: Python<'_>,
        steps: Vec<OsString>,
    ) -> PyResult<(Publication, usize)> {
        // A file may be called what no name can, and the name then ends before it.
        let component = |step: &OsString| format!("/{}/", step.to_str()?).parse::<Name>().ok();
        let components: Vec<_> = steps.iter().map_while(component).collect();
        let name: Name = components.iter().flat_map(Name::components).collect();
        let client = self.0.client(py)?;
        let manifest = wait(py, async { client.open_enclosing(&name).await.map_err(exception) })?;
        let opened = manifest.name().as_name().components();
        let depth = opened.zip(name.components()).take_while(|(ours, given)| ours == given).count();
        Ok((Publication::new(&self.0, manifest), depth))
    }

    /// The names on offer under `prefix`, each as what follows the prefix and as a whole.
    fn catalog(&self, py: Python<'_>, prefix: &str) -> PyResult<Vec<(Vec<String>, String)>> {
        let prefix: Name = parse(prefix)?;
        let client = self.0.client(py)?;
        let offered = wait(py, async {
            match client.catalog(&prefix).await {
                Err(Error::NotServed(_)) => Ok(Vec::new()),
                outcome => outcome.map_err(exception),
            }
        })?;
        let describe = |name: &PublicationName| {
            let steps = name.prefix().components().skip(prefix.len());
            (steps.map(|step| step.to_string()).collect(), name.to_string())
        };
        Ok(offered.iter().map(describe).collect())
    }

    fn close(&self, py: Python<'_>) {
        self.0.is_closed.store(true, Relaxed);
        self.0.connected.take(py);
    }
}

impl Connector {
    /// This process's client.
    pub(crate) fn client(&self, py: Python<'_>) -> PyResult<ndnseal_transfer::Client> {
        if self.is_closed.load(Relaxed) {
            return Err(UsageError::new_err("the client is closed; make another"));
        }
        let connected = self.connected.get_or_make(py, || Ok(OnceCell::new()))?;
        if let Some(client) = connected.get() {
            return Ok(client.clone());
        }
        let connect = || {
            let trust = self.trust.clone();
            ndnseal_transfer::Client::connect_any(&self.uris, trust, self.options.clone())
        };
        wait(py, async { connected.get_or_try_init(connect).await.cloned().map_err(exception) })
    }
}
