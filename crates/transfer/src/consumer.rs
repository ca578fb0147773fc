//! The first interface to fetching, as a wrapper of [`Client`].

#![allow(deprecated)]

use std::io::Write;
use std::path::Path;

use ndnseal_net::{Face, FaceUri};
use ndnseal_packet::Name;
use ndnseal_security::{Fault, PrivateKey, Trust, VerifiedManifest, VerifiedSegment};

use crate::content::Plaintext;
use crate::{
    Client, ConsumerOptions, DownloadError, DownloadOptions, Error, FetchStats, Join, Listing,
    Reader, Report,
};

/// A [`Client`] that does one thing at a time.
#[derive(Debug)]
#[deprecated(note = "use `Client`, which can be cloned and shared")]
pub struct Consumer {
    client: Client,
}

impl Consumer {
    /// As [`Client::new`].
    pub fn new(
        faces: impl IntoIterator<Item = Face>,
        trust: Trust,
        options: ConsumerOptions,
    ) -> Result<Self, Error> {
        Ok(Self { client: Client::new(faces, trust, options).map_err(as_released)? })
    }

    /// As [`Client::connect`].
    pub async fn connect(uri: &FaceUri, trust: Trust) -> Result<Self, Error> {
        Ok(Self { client: Client::connect(uri, trust).await? })
    }

    /// As [`Client::open`].
    pub async fn open(&mut self, name: &Name) -> Result<VerifiedManifest, Error> {
        self.client.open(name).await
    }

    /// As [`Client::fetch`].
    pub async fn fetch(
        &mut self,
        manifest: &VerifiedManifest,
        segments: Vec<u64>,
        take: impl FnMut(VerifiedSegment),
    ) -> Result<FetchStats, Error> {
        self.client.fetch(manifest, segments, take).await
    }

    /// As [`Client::download`].
    pub async fn download(
        &mut self,
        manifest: &VerifiedManifest,
        path: &Path,
        options: &DownloadOptions,
    ) -> Result<Report, Error> {
        let saved = self.client.download(manifest, path, options).await;
        Ok(saved.map_err(as_released)?.report)
    }

    /// As [`Client::write_to`].
    pub async fn write_to(
        &mut self,
        manifest: &VerifiedManifest,
        writer: impl Write + Send + 'static,
        options: &DownloadOptions,
    ) -> Result<Report, Error> {
        self.client.write_to(manifest, writer, options).await.map_err(as_released)
    }

    /// As [`Client::listing`].
    pub async fn listing(&mut self, manifest: &VerifiedManifest) -> Result<Listing, Error> {
        self.client.listing(manifest, ..).await.map_err(as_released)
    }

    /// As [`Client::follow_to_writer`].
    pub async fn follow(
        &mut self,
        name: &Name,
        join: Join,
        writer: impl Write + Send + 'static,
    ) -> Result<(VerifiedManifest, Report), Error> {
        self.client.follow_to_writer(name, writer, join).await.map_err(as_released)
    }

    /// As [`Client::reader`], for all of `manifest`. An encrypted one needs a `recipient`'s key.
    pub fn into_reader(
        self,
        manifest: &VerifiedManifest,
        recipient: Option<&PrivateKey>,
    ) -> Result<Reader, Error> {
        let plaintext = Plaintext::open(manifest, recipient)?;
        let bytes = plaintext.file_bytes();
        Ok(Reader::new(&self.client, plaintext, bytes))
    }
}

impl From<Consumer> for Client {
    fn from(consumer: Consumer) -> Self {
        consumer.client
    }
}

/// Programs that use a `Consumer` match on the variants that it has always given.
fn as_released(error: Error) -> Error {
    match error {
        Error::Security(_) | Error::Net(_) => error,
        Error::Download(false_hash @ DownloadError::FalseHash { .. }) => {
            Error::BadListing(false_hash.to_string())
        }
        _ if error.fault() == Fault::Usage => Error::Usage(error.to_string()),
        _ => error,
    }
}
