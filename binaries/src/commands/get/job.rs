//! One fetch, as the flags describe it.

use std::path::PathBuf;

use ndnseal_transfer::{
    Cache, Client, DownloadOptions, Error, FollowOptions, Request, Resolved, Saved,
    VerifiedManifest,
};

use super::destination::{self, Destination, NewFolders};
use super::with_flags;
use crate::failure::Result;
use crate::output::Output;

/// What to fetch and where to. It can be run any number of times.
pub(super) struct Job {
    pub(super) request: Request,
    /// `None` only with a cache, whose own path is then the result.
    pub(super) destination: Option<Destination>,
    pub(super) cache: Option<Cache>,
    pub(super) options: DownloadOptions,
}

/// What was fetched, and where it went.
pub(super) struct Outcome {
    pub(super) manifest: VerifiedManifest,
    pub(super) saved: Saved,
    /// The output, the link, or else the snapshot.
    pub(super) path: PathBuf,
    /// The path in the cache.
    pub(super) snapshot: Option<PathBuf>,
}

impl Job {
    /// Whether it will probably need no source.
    pub(super) fn is_cached(&self) -> bool {
        self.cache.as_ref().is_some_and(|cache| cache.has_pinned(&self.request))
    }

    pub(super) async fn resolve(&self, client: &Client) -> std::result::Result<Resolved, Error> {
        match &self.cache {
            Some(cache) => cache.resolve(client, &self.request).await,
            None => client.resolve(&self.request).await,
        }
    }

    pub(super) async fn fetch(
        &self,
        client: &Client,
        resolved: Resolved,
        output: &Output,
    ) -> Result<Outcome> {
        let Resolved { manifest, file, .. } = resolved;
        let name = if file.is_some() { &self.request.name } else { manifest.name().prefix() };
        let mut options = self.options.clone();
        options.file = file;
        // A link takes the place of its path, as a folder does, and never goes inside it.
        let takes_path = self.cache.is_some() || options.makes_folder(&manifest);
        let path = self.destination.as_ref().map(|it| it.path(name, takes_path)).transpose()?;
        let place = self.destination.as_ref().zip(path.as_deref());
        let _folders =
            place.map(|(destination, path)| NewFolders::create(destination, path)).transpose()?;
        let _bar = output.bar("fetching", &options.progress);

        if let Some(cache) = &self.cache {
            let cached = cache.fetch(client, &manifest, path.as_deref(), options).await;
            let cached = cached.map_err(with_flags)?;
            let path = path.unwrap_or_else(|| cached.path.clone());
            return Ok(Outcome {
                manifest,
                saved: cached.saved,
                path,
                snapshot: Some(cached.path),
            });
        }
        let path = path.unwrap_or_default();
        let saved = match destination::pipe(&path)? {
            Some(pipe) => client.write_to(&manifest, pipe, options).await.map(Saved::from),
            None => client.download(&manifest, &path, options).await,
        };
        Ok(Outcome { manifest, saved: saved.map_err(with_flags)?, path, snapshot: None })
    }

    /// Follows the live stream to its signed end.
    pub(super) async fn follow(&self, client: &Client, options: FollowOptions) -> Result<Outcome> {
        let name = &self.request.name;
        let versioned = ndnseal_security::PublicationName::parse(name);
        let prefix = versioned.as_ref().map_or(name, |versioned| versioned.prefix());
        let destination =
            self.destination.as_ref().expect("a stream is not followed into the cache");
        let path = destination.path(prefix, false)?;
        let _folders = NewFolders::create(destination, &path)?;
        let followed = match destination::pipe(&path)? {
            Some(pipe) => client.follow_to_writer(name, pipe, options).await,
            None => client.follow_to_file(name, &path, options).await,
        };
        let (manifest, report) = followed.map_err(with_flags)?;
        Ok(Outcome { manifest, saved: report.into(), path, snapshot: None })
    }
}
