//! The client: a connector for each remote that its names lead to.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ndnseal_transfer::{
    Cache, ConsumerOptions, DifferenceKind, Error, FaceUri, Name, PublicationName, Remote, Remotes,
    Request, SourceUri,
};
use pyo3::prelude::*;

use crate::connector::{Connector, Settings};
use crate::errors::{UsageError, duration, exception, parse, parse_name};
use crate::keys::Key;
use crate::publication::{DownloadArguments, Publication};
use crate::runtime::{all, wait, wait_showing, work};
use crate::trust::{self, Certificates};

#[pyclass(frozen, module = "ndnseal._native")]
pub(crate) struct Client {
    /// What the caller gave, which overrides any remote.
    given: Remote,
    remotes: Remotes,
    settings: Arc<Settings>,
    /// By the prefix of their remote. It is locked only under the GIL, so a fork finds it free.
    connectors: Mutex<HashMap<Option<Name>, Arc<Connector>>>,
}

/// The arguments of `ndnseal.Client`, which describes them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct ClientArguments {
    trust: Vec<Certificates>,
    connect: Vec<String>,
    revoked: Vec<PathBuf>,
    max_age: Option<f64>,
    timeout: f64,
    tls_ca: Vec<PathBuf>,
    allow_stale: bool,
    allow_unfinished: bool,
    allow_http_credentials: bool,
}

/// A name, a tag and a root.
type Wanted = (String, Option<String>, Option<String>);

#[pymethods]
impl Client {
    #[new]
    fn new(py: Python<'_>, arguments: ClientArguments, decrypt: Option<&Key>) -> PyResult<Self> {
        let mut options = ConsumerOptions::default();
        options.timeout = duration("timeout", arguments.timeout)?;
        options.max_age = arguments.max_age.map(|it| duration("max_age", it)).transpose()?;
        options.allow_stale = arguments.allow_stale;
        options.allow_http_credentials = arguments.allow_http_credentials;
        // Opening does not tell which bytes will be read.
        options.first_segments = 0;
        let settings = Arc::new(Settings {
            options,
            recipient: decrypt.map(|key| key.private.clone()),
            allow_unfinished: arguments.allow_unfinished,
            is_closed: AtomicBool::new(false),
        });

        let mut given = Remote::default();
        // The caller may change the working directory before the first use.
        let source = |text: &String| parse::<SourceUri>(text)?.absolute().map_err(exception);
        given.connect = arguments.connect.iter().map(source).collect::<PyResult<_>>()?;
        given.tls_ca = arguments.tls_ca;
        work(py, move |_| {
            given.trust = trust::load(&arguments.trust, &arguments.revoked)?;
            let remotes =
                if given.is_complete() { Ok(Remotes::default()) } else { Remotes::load() };
            let remotes = remotes.map_err(exception)?;
            if remotes.is_empty() && given.trust.anchors().is_empty() {
                return Err(trust::nothing_trusted());
            }
            Ok(Self { given, remotes, settings, connectors: Mutex::default() })
        })
    }

    /// For each of `wanted`, its publication or an exception.
    fn open(&self, py: Python<'_>, wanted: Vec<Wanted>) -> PyResult<Vec<Py<PyAny>>> {
        let mut jobs = Vec::new();
        for request in wanted.into_iter().map(request) {
            let request = request?;
            let connector = self.connector(py, &request.name)?;
            let client = connector.client(py)?;
            jobs.push(async move {
                let opened = client.open_requested(&request).await;
                opened.map(|manifest| Publication::new(&connector, manifest))
            });
        }
        let outcomes = wait(py, async { Ok(all(jobs).await) })?;
        let objects = outcomes.into_iter().map(|outcome| match outcome {
            Ok(publication) => Ok(Py::new(py, publication)?.into_any()),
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
        let name = name_of(&steps);
        let connector = self.connector(py, &name)?;
        let client = connector.client(py)?;
        let manifest = wait(py, async { client.open_enclosing(&name).await.map_err(exception) })?;
        let opened = manifest.name().as_name().components();
        let depth = opened.zip(name.components()).take_while(|(ours, given)| ours == given).count();
        Ok((Publication::new(&connector, manifest), depth))
    }

    /// Whether a source says that `steps` are a publication's name, and no path into one.
    fn is_offered(&self, py: Python<'_>, steps: Vec<OsString>) -> PyResult<bool> {
        let name = name_of(&steps);
        let client = self.connector(py, &name)?.client(py)?;
        wait(py, async {
            match client.enclosing(&name).await {
                Err(Error::NotServed(_)) => Ok(false),
                outcome => Ok(outcome.map_err(exception)?.len() == steps.len()),
            }
        })
    }

    /// The names on offer under `prefix`, each as what follows the prefix and as a whole.
    fn catalog(&self, py: Python<'_>, prefix: &str) -> PyResult<Vec<(Vec<String>, String)>> {
        let prefix = parse_name(prefix)?;
        let client = self.connector(py, &prefix)?.client(py)?;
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

    /// The tags of `name` with their versions, and its withdrawn versions.
    fn releases(&self, py: Python<'_>, name: &str) -> PyResult<crate::releases::Summary> {
        let name = parse_name(name)?;
        let client = self.connector(py, &name)?.client(py)?;
        let state = wait(py, async { client.releases(&name).await.map_err(exception) })?;
        Ok(crate::releases::summary(&state))
    }

    /// The paths that were added, changed and removed from `old` to `new`.
    fn diff(&self, py: Python<'_>, old: Wanted, new: Wanted) -> PyResult<[Vec<OsString>; 3]> {
        let inspect = |wanted| {
            let request = request(wanted)?;
            let connector = self.connector(py, &request.name)?;
            let client = connector.client(py)?;
            // Looking at a version is not using it, so a plain name is not remembered as seen.
            let manifest = wait(py, async {
                match request.tag {
                    Some(_) => client.open_requested(&request).await.map_err(exception),
                    None => client.inspect(&request.name).await.map_err(exception),
                }
            })?;
            Publication::new(&connector, manifest).snapshot(py).cloned()
        };
        let differences = inspect(old)?.diff(&*inspect(new)?).map_err(exception)?;
        Ok([DifferenceKind::Added, DifferenceKind::Changed, DifferenceKind::Removed].map(|kind| {
            let found = differences.iter().filter(|it| it.kind == kind);
            found.map(|it| it.path.clone().into_os_string()).collect()
        }))
    }

    /// The path in the shared cache. `show` is told the bytes that are done, and their total.
    fn snapshot(
        &self,
        py: Python<'_>,
        wanted: Wanted,
        link: Option<PathBuf>,
        arguments: DownloadArguments,
        show: Option<Bound<'_, PyAny>>,
    ) -> PyResult<PathBuf> {
        let (request, cache) = (request(wanted)?, Cache::of_user().map_err(exception)?);
        let connector = self.connector(py, &request.name)?;
        let client = if cache.has_pinned(&request) {
            connector.unconnected_client(py)?
        } else {
            connector.client(py)?
        };
        let resolved =
            wait(py, async { cache.resolve(&client, &request).await.map_err(exception) })?;
        let mut options = arguments.apply(connector.options_for(&resolved.manifest));
        options.file = resolved.file;
        options.allow_unmatched = true;
        let progress = options.progress.clone();
        let fetch = cache.fetch(&client, &resolved.manifest, link.as_deref(), options);
        wait_showing(py, &progress, show, async { Ok(fetch.await.map_err(exception)?.path) })
    }

    fn close(&self, py: Python<'_>) {
        self.settings.is_closed.store(true, Relaxed);
        self.connectors(py).values().for_each(|connector| connector.disconnect(py));
    }
}

impl Client {
    fn connector(&self, py: Python<'_>, name: &Name) -> PyResult<Arc<Connector>> {
        let prefix = self.remotes.prefix_for(name).cloned();
        if let Some(connector) = self.connectors(py).get(&prefix) {
            return Ok(connector.clone());
        }
        let mut remote = self.remotes.complete(name, self.given.clone()).map_err(exception)?;
        remote.trust = remote.trust.with_all_lists(self.given.trust.lists());
        if remote.connect.is_empty() {
            remote.connect.push(FaceUri::local_forwarder().map_err(exception)?.into());
        }
        let connector = Arc::new(Connector::new(remote, self.settings.clone()));
        self.connectors(py).insert(prefix, connector.clone());
        Ok(connector)
    }

    fn connectors(
        &self,
        _gil: Python<'_>,
    ) -> MutexGuard<'_, HashMap<Option<Name>, Arc<Connector>>> {
        self.connectors.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A file may be called what no name can, and the name then ends before it.
fn name_of(steps: &[OsString]) -> Name {
    let component = |step: &OsString| format!("/{}/", step.to_str()?).parse::<Name>().ok();
    let components: Vec<_> = steps.iter().map_while(component).collect();
    components.iter().flat_map(Name::components).collect()
}

fn request((name, tag, root): Wanted) -> PyResult<Request> {
    let mut request = Request::from(parse_name(&name)?);
    request.tag = tag.as_deref().map(parse).transpose()?;
    let root = root.map(|root| hex::FromHex::from_hex(root.trim())).transpose();
    request.root = root.map_err(|_| UsageError::new_err("a root is 64 hexadecimal digits"))?;
    Ok(request)
}
