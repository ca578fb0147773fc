//! One version of a publication: its paths, its bytes, and copies of it.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ndnseal_transfer::{
    Client, DownloadError, DownloadOptions, Entry, EntryKind, Listing, Snapshot, VerifiedManifest,
};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tokio::io::AsyncWrite;

use crate::connector::Connector;
use crate::errors::{NotFoundError, exception};
use crate::manifest::Manifest;
use crate::runtime::{all, wait, wait_showing};
use crate::sink::Sink;

/// An entry's path, kind and size.
type Row = (OsString, &'static str, u64);

#[pyclass(frozen, module = "ndnseal._native")]
pub(crate) struct Publication {
    connector: Arc<Connector>,
    manifest: VerifiedManifest,
    /// Taken when it is first needed, so that a manifest alone takes no key and no listing.
    snapshot: OnceLock<Arc<Snapshot>>,
}

/// One file: all of a publication, or the one at `path` in a directory.
#[derive(Clone)]
pub(crate) struct File {
    pub(crate) connector: Arc<Connector>,
    pub(crate) snapshot: Arc<Snapshot>,
    path: Option<PathBuf>,
    pub(crate) size: u64,
}

/// The keyword arguments of `Publication.download`, which describes them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct DownloadArguments {
    only: Vec<PathBuf>,
    exclude: Vec<PathBuf>,
    update: bool,
    add: bool,
    force: bool,
    dry_run: bool,
    allow_missing_links: bool,
}

#[pymethods]
impl Publication {
    #[getter]
    fn manifest(&self) -> Manifest {
        Manifest((*self.manifest).clone())
    }

    fn entries(&self, py: Python<'_>) -> PyResult<Vec<Row>> {
        Ok(self.listing(py)?.iter().map(row).collect())
    }

    /// What is at `path`, or at the end of its links.
    fn entry(&self, py: Python<'_>, path: PathBuf) -> PyResult<Option<Row>> {
        Ok(self.listing(py)?.resolve(&path).map(row))
    }

    /// Whether `path` itself is a link, wherever that leads.
    fn is_link(&self, py: Python<'_>, path: PathBuf) -> PyResult<bool> {
        let listing = self.listing(py)?;
        let folder = path.parent().and_then(|parent| listing.resolve(parent));
        let entry =
            folder.zip(path.file_name()).and_then(|(it, name)| listing.find(&it.path.join(name)));
        Ok(entry.is_some_and(|entry| matches!(entry.kind, EntryKind::Link(_))))
    }

    /// What is directly in `folder`, which is an entry's own path or empty.
    fn children(&self, py: Python<'_>, folder: PathBuf) -> PyResult<Vec<Row>> {
        Ok(self.listing(py)?.children(&folder).map(row).collect())
    }

    fn read<'py>(
        &self,
        py: Python<'py>,
        path: Option<PathBuf>,
        start: Option<i64>,
        end: Option<i64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let file = self.file(py, path.as_deref())?;
        let client = self.connector.client(py)?;
        let mut sink = Sink::new(py)?;
        wait(py, file.copy_to(&client, &mut sink, file.slice(start, end)))?;
        sink.into_bytes(py)
    }

    /// Gives the paths that were added, changed and removed, those in conflict, and the bytes to fetch.
    fn download(
        &self,
        py: Python<'_>,
        to: PathBuf,
        arguments: DownloadArguments,
        show: Option<Bound<'_, PyAny>>,
    ) -> PyResult<([Vec<OsString>; 4], u64)> {
        let options = arguments.apply(self.connector.options_for(&self.manifest));
        let progress = options.progress.clone();
        let client = self.connector.client(py)?;
        let saved = wait_showing(py, &progress, show, async {
            client.download(&self.manifest, to, options).await.map_err(exception)
        })?;
        if let Some(path) = saved.moved_aside {
            tracing::warn!("the folder that was replaced is kept at {path:?}");
        }
        if let Some(first) = saved.links_omitted.first() {
            tracing::warn!(
                "the file system has no links, so they are left out, starting with {first:?}"
            );
        }
        crate::warnings::log(py)?;
        let conflicts = saved.conflicts.into_iter().map(|conflict| conflict.path).collect();
        let changes = [saved.added, saved.changed, saved.removed, conflicts];
        let changes = changes.map(|paths| paths.into_iter().map(PathBuf::into_os_string).collect());
        Ok((changes, saved.bytes_to_fetch))
    }
}

impl Publication {
    pub(crate) fn new(connector: &Arc<Connector>, manifest: VerifiedManifest) -> Self {
        Self { connector: connector.clone(), manifest, snapshot: OnceLock::new() }
    }

    /// The file at exactly `path`, which is never taken for a glob.
    pub(crate) fn file(&self, py: Python<'_>, path: Option<&Path>) -> PyResult<File> {
        let name = self.manifest.name();
        // A read at the end fetches nothing, so the library would have no chance to refuse it.
        if self.manifest.checkpoint().is_some_and(|it| !it.end)
            && !self.connector.settings.allow_unfinished
        {
            return Err(exception(DownloadError::NotEnded { name: name.as_name().clone() }));
        }
        let not_one_file = || exception(DownloadError::NotOneFile { name: name.as_name().clone() });
        let (path, size) = match path {
            Some(path) => {
                let absent = || NotFoundError::new_err(format!("{name} has no {path:?}"));
                let entry = self.listing(py)?.resolve(path).ok_or_else(absent)?;
                entry.hash().ok_or_else(not_one_file)?;
                let size = entry.size();
                (Some(entry.path), size)
            }
            None if self.manifest.listing_len().is_some() => return Err(not_one_file()),
            None => (None, self.manifest().size()),
        };
        let snapshot = self.snapshot(py)?.clone();
        Ok(File { connector: self.connector.clone(), snapshot, path, size })
    }

    fn listing(&self, py: Python<'_>) -> PyResult<&Listing> {
        let name = self.manifest.name().as_name();
        let listing = self.snapshot(py)?.listing();
        listing.ok_or_else(|| exception(DownloadError::NotADirectory { name: name.clone() }))
    }

    pub(crate) fn snapshot(&self, py: Python<'_>) -> PyResult<&Arc<Snapshot>> {
        if let Some(snapshot) = self.snapshot.get() {
            return Ok(snapshot);
        }
        let client = self.connector.client(py)?;
        let snapshot = wait(py, async {
            client
                .snapshot(&self.manifest, self.connector.options_for(&self.manifest))
                .await
                .map_err(exception)
        })?;
        Ok(self.snapshot.get_or_init(|| snapshot.into()))
    }
}

impl DownloadArguments {
    pub(crate) fn apply(self, mut options: DownloadOptions) -> DownloadOptions {
        options.only = self.only;
        options.exclude = self.exclude;
        options.update = self.update;
        options.add = self.add;
        options.replace = self.force;
        options.dry_run = self.dry_run;
        options.allow_missing_links = self.allow_missing_links;
        options
    }
}

impl File {
    /// The options that choose it in its snapshot.
    pub(crate) fn options(&self) -> DownloadOptions {
        let mut options = self.path.as_deref().map(DownloadOptions::from).unwrap_or_default();
        options.allow_unfinished = self.connector.settings.allow_unfinished;
        options
    }

    /// The bytes `[start:end]`, as Python counts them.
    fn slice(&self, start: Option<i64>, end: Option<i64>) -> Range<u64> {
        let place = |index: i64| match u64::try_from(index) {
            Ok(offset) => offset.min(self.size),
            Err(_) => self.size.saturating_add_signed(index),
        };
        let start = start.map_or(0, place);
        start..end.map_or(self.size, place).max(start)
    }

    async fn copy_to(
        &self,
        client: &Client,
        writer: impl AsyncWrite + Unpin,
        range: Range<u64>,
    ) -> PyResult<()> {
        if range.is_empty() {
            return Ok(());
        }
        let mut options = self.options();
        options.range = Some(range);
        client.copy_to(&*self.snapshot, writer, options).await.map(drop).map_err(exception)
    }
}

/// A publication, a path in it, and the ends of a slice.
type Request<'py> = (Bound<'py, Publication>, Option<PathBuf>, Option<i64>, Option<i64>);

/// For each of `requests`, its bytes or an exception. They are fetched side by side.
#[pyfunction]
pub(crate) fn read_ranges(py: Python<'_>, requests: Vec<Request<'_>>) -> PyResult<Vec<Py<PyAny>>> {
    let mut jobs = Vec::new();
    for (publication, path, start, end) in requests {
        let file = publication.get().file(py, path.as_deref())?;
        let client = file.connector.client(py)?;
        jobs.push(async move {
            let mut bytes = Vec::new();
            file.copy_to(&client, &mut bytes, file.slice(start, end)).await.map(|()| bytes)
        });
    }
    let outcomes = wait(py, async { Ok(all(jobs).await) })?;
    let objects = outcomes.into_iter().map(|outcome| match outcome {
        Ok(bytes) => PyBytes::new(py, &bytes).into_any().unbind(),
        Err(error) => error.into_value(py).into_any(),
    });
    Ok(objects.collect())
}

fn row(entry: Entry) -> Row {
    let kind = match entry.kind {
        EntryKind::Folder => "directory",
        EntryKind::Link(_) => "link",
        _ => "file",
    };
    let size = entry.size();
    (entry.path.into_os_string(), kind, size)
}
