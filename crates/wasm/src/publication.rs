//! From a link, or a name with its sources and anchors, to a version that can be listed and read.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use js_sys::{Promise, Uint8Array};
use ndnseal_format::link::Link;
use ndnseal_format::listing::{Entry, Listing};
use ndnseal_packet::Name;
use ndnseal_proto::consumer::{Consumer, NdnSource, Settings};
use ndnseal_proto::source::Source;
use ndnseal_proto::trust_policy::{TrustOptions, TrustPolicy};
use ndnseal_security::{Trust, VerifiedManifest};
use ndnseal_store::RepositorySource;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::description;
use crate::error::Failure;
use crate::host::{self, EventLoop, FetchStore, Host, SocketFace};
use crate::reader::{OrderedFetch, Reader};

#[wasm_bindgen]
extern "C" {
    /// The caller's options, with the defaults filled in.
    pub type Request;

    /// A link, or else a name.
    #[wasm_bindgen(method, getter)]
    fn subject(this: &Request) -> String;

    #[wasm_bindgen(method, getter)]
    fn tag(this: &Request) -> Option<String>;

    #[wasm_bindgen(method, getter)]
    fn sources(this: &Request) -> Vec<String>;

    #[wasm_bindgen(method, getter)]
    fn trust(this: &Request) -> Vec<Uint8Array>;

    #[wasm_bindgen(method, getter)]
    fn timeout(this: &Request) -> Option<u32>;

    /// The segments that may be fetched ahead.
    #[wasm_bindgen(method, getter)]
    fn window(this: &Request) -> usize;

    #[wasm_bindgen(method, getter, js_name = maxAge)]
    fn max_age(this: &Request) -> Option<f64>;
}

/// One version that the trust policy has accepted, and its sources.
#[wasm_bindgen]
pub struct Publication {
    consumer: Consumer,
    manifest: VerifiedManifest,
    listing: Option<Listing>,
}

/// Opens what `request` asks for, unless `abandoned` is settled first.
#[wasm_bindgen]
pub async fn open(
    host: Host,
    request: Request,
    abandoned: Promise,
) -> Result<Publication, Failure> {
    let runtime = EventLoop::new(&host);
    let opening = runtime.with_warnings(Publication::open(&host, &runtime, &request));
    match select(pin!(opening), JsFuture::from(abandoned)).await {
        Either::Left((outcome, _)) => outcome,
        Either::Right(_) => Err(Failure::new("unreachable", "no source was reached")),
    }
}

#[wasm_bindgen]
impl Publication {
    /// Its name, version and signer.
    pub fn describe(&self) -> JsValue {
        description::version(&self.manifest)
    }

    /// The entry of a folder at `position`, or `undefined` past the last.
    pub fn entry(&self, position: usize) -> JsValue {
        let listing = self.listing.as_ref().filter(|listing| position < listing.len());
        listing.map(|listing| description::entry(position, &listing.entry(position))).into()
    }

    /// Starts to read the file at `path` of a folder, or else the whole file, from `start` up to
    /// `end`. A range that ends past the end is cut.
    ///
    /// Paths that are not UTF-8 can look alike, so the `position` of an entry tells them apart.
    pub fn read(
        &self,
        path: Option<String>,
        position: Option<usize>,
        start: f64,
        end: f64,
    ) -> Result<Reader, Failure> {
        let name = self.manifest.name();
        let is_file = |entry: &Entry| entry.hash().is_some();
        let file = match (&self.listing, path) {
            (None, None) => 0..self.manifest.segmentation().length(),
            (Some(listing), Some(path)) => {
                let listed = position.filter(|&it| it < listing.len()).map(|it| listing.entry(it));
                let listed = listed.filter(|it| it.path == Path::new(&path) && is_file(it));
                let file = listed.or_else(|| listing.resolve(Path::new(&path)).filter(is_file));
                let absent = || Failure::new("not-found", format!("{name} has no file {path:?}"));
                file.ok_or_else(absent)?.bytes
            }
            (None, _) => return Err(Failure::usage(format!("{name} is one file; give no path"))),
            _ => return Err(Failure::usage(format!("{name} is a folder; give a file's path"))),
        };
        let (start, size) = (start as u64, file.end - file.start);
        if start > 0 && start >= size {
            let cause = format!("the range starts at {start}, and the file has only {size} bytes");
            return Err(Failure::usage(cause));
        }
        let bytes = file.start + start..file.start + (end as u64).clamp(start, size);
        Ok(OrderedFetch::new(&self.consumer, &self.manifest, bytes).into())
    }
}

impl Publication {
    async fn open(host: &Host, runtime: &EventLoop, request: &Request) -> Result<Self, Failure> {
        let subject = request.subject();
        let link = match Link::is_meant(&subject) || request.trust().is_empty() {
            true => Some(subject.parse::<Link>().map_err(|cause| Failure::new("link", cause))?),
            false => None,
        };
        let mut sources = request.sources();
        sources.extend(link.iter().flat_map(Link::sources).cloned());
        let consumer = connect(host, runtime, &sources, request)?;

        let name =
            link.as_ref().map_or_else(|| parse_name(&subject), |it| Ok(it.name().clone()))?;
        let tag = request.tag().or_else(|| Some(link.as_ref()?.tag()?.into()));
        // Anchors that the caller gives take the place of the link's.
        let trust = match link.filter(|_| request.trust().is_empty()) {
            Some(link) => Trust::new([consumer.sources().find_anchor(&link).await?]),
            None => read_anchors(&request.trust())?,
        };
        let max_age = request.max_age().map(|it| Duration::from_millis(it as u64));
        let options = TrustOptions { max_age, ..TrustOptions::default() };
        let policy = TrustPolicy::new(trust, host::records(host), options);
        let manifest = match tag.map(|tag| tag.parse()).transpose().map_err(Failure::usage)? {
            Some(tag) => policy.open_tag(&consumer, &name, &tag).await?,
            None => policy.open(&consumer, &name, None).await?,
        };
        check_supported(&manifest)?;
        let listing = fetch_listing(&consumer, &manifest).await?;
        Ok(Self { consumer, manifest, listing })
    }
}

/// A consumer of those of `sources` that JavaScript can reach.
fn connect(
    host: &Host,
    runtime: &EventLoop,
    sources: &[String],
    request: &Request,
) -> Result<Consumer, Failure> {
    let (mut faces, mut others) = (Vec::new(), Vec::<Arc<dyn Source>>::new());
    for url in sources {
        match url.split_once("://") {
            Some(("ws" | "wss", _)) => faces.push(SocketFace::new(host, url)),
            Some(("http" | "https", _)) => {
                others.push(Arc::new(RepositorySource::new(Arc::new(FetchStore::new(host, url)))));
            }
            _ => {}
        }
    }
    if faces.is_empty() && others.is_empty() {
        let cause = "no source is an https, http, wss or ws address; use `ndnseal get`";
        return Err(Failure::new("unsupported", cause));
    }
    let mut settings = Settings::default();
    settings.fetch.window = request.window();
    if let Some(milliseconds) = request.timeout() {
        settings.fetch.timeout = Duration::from_millis(milliseconds.into());
    }
    let seed = getrandom::u64().map_err(|cause| Failure::new("unsupported", cause))?;
    let has_faces = !faces.is_empty();
    let ndn = has_faces.then(|| NdnSource::new(faces, &settings, runtime.clone(), seed).into());
    Ok(Consumer::new(ndn, others, &settings, runtime.clone()))
}

pub(crate) fn parse_name(text: &str) -> Result<Name, Failure> {
    text.parse().map_err(|cause| Failure::usage(format!("{text:?} is not a name: {cause}")))
}

/// Trusts the certificates that `files` are about.
pub(crate) fn read_anchors(files: &[Uint8Array]) -> Result<Trust, Failure> {
    files.iter().try_fold(Trust::new([]), |trust, file| {
        let unusable = |cause| Failure::usage(format!("cannot use the certificate: {cause}"));
        Ok(trust.with_anchors_of(&Trust::read(&file.to_vec()).map_err(unusable)?))
    })
}

fn check_supported(manifest: &VerifiedManifest) -> Result<(), Failure> {
    let problem = if manifest.recipients().is_some() {
        "is encrypted; fetch it with `ndnseal get --decrypt`"
    } else if manifest.checkpoint().is_some_and(|checkpoint| !checkpoint.end) {
        "is a stream that has not ended; follow it with `ndnseal get`"
    } else {
        return Ok(());
    };
    Err(Failure::new("unsupported", format!("{} {problem}", manifest.name())))
}

async fn fetch_listing(
    consumer: &Consumer,
    manifest: &VerifiedManifest,
) -> Result<Option<Listing>, Failure> {
    let Some(len) = manifest.listing_len() else { return Ok(None) };
    let name = manifest.name();
    let refuse = |cause| Failure::new("refused", format!("cannot list {name}: {cause}"));
    Listing::check_len(len).map_err(refuse)?;
    let end = manifest.segmentation().length();
    let wire = OrderedFetch::new(consumer, manifest, end - len..end).collect().await?;
    Listing::after_files(end - len, wire.into()).map(Some).map_err(refuse)
}
