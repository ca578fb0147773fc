//! The client: its sources, its trust policy, and the tasks that fetch for it.

mod app;
mod connect;
mod handlers;
mod link;
mod object;
mod options;
mod runtime;
mod updates;
mod uri;
mod watch;

use std::fmt;
use std::sync::Arc;

use ndnseal_net::{Face, FaceUri};
use ndnseal_packet::Name;
pub(crate) use ndnseal_proto::consumer::Fetch;
use ndnseal_proto::consumer::{Consumer, NdnSource};
pub use ndnseal_proto::source::Traffic;
use ndnseal_proto::source::{Source, SourceSet};
use ndnseal_proto::trust_policy::TrustPolicy;
use ndnseal_security::{PublicationName, Trust, VerifiedManifest};

pub use self::app::{App, Registration};
pub use self::options::ConsumerOptions;
use self::runtime::{ClientFace, Tokio};
pub use self::updates::Updates;
pub use self::uri::SourceUri;
pub use self::watch::Watch;
use crate::{DownloadOptions, Error};

/// Fetches publications from forwarders and web servers. It cannot be made without trust anchors.
///
/// Clones are cheap. They share the faces, what is known of each path, and one bound on memory, and
/// can fetch any number of things at once. The work is done by a task of the tokio runtime in which
/// the client is first used. That task ends with the last clone and the last fetch.
///
/// ```
/// # use std::time::{Duration, SystemTime};
/// # use ndnseal_net::{Node, NodeConfig};
/// # use ndnseal_security::{Algorithm, PrivateKey, Signer, Trust};
/// use ndnseal_transfer::{Client, ConsumerOptions, Producer, Publication};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let name = "/example/greeting".parse()?;
/// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
/// # let signer = Signer::self_signed(key, &"/example".parse()?, SystemTime::now().into(), Duration::from_secs(60))?;
/// # let publication = Publication::sign_bytes("hello".into(), &name, &signer, &Default::default())?;
/// # let node = Node::spawn(NodeConfig::default());
/// # tokio::spawn(Producer::new([publication])?.start(node.face()).await?.run(drop));
/// let trust = Trust::new([signer.certificate().clone()]);
/// let client = Client::new([node.face()], trust, ConsumerOptions::default())?;
/// let manifest = client.open(&name).await?;
/// assert_eq!(manifest.segmentation().length(), 5);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Client(Arc<ClientState>);

struct ClientState {
    consumer: Arc<Consumer>,
    /// The faces among its sources, if there are any.
    ndn: Option<Arc<NdnSource<ClientFace>>>,
    options: ConsumerOptions,
    policy: TrustPolicy,
}

impl Client {
    /// A client whose sources are `faces`.
    pub fn new(
        faces: impl IntoIterator<Item = Face>,
        trust: Trust,
        options: ConsumerOptions,
    ) -> Result<Self, Error> {
        Self::from_sources(faces, [], trust, options)
    }

    /// A client of `faces` and of `others`, any of which may be empty. One fetch uses them all.
    ///
    /// A [`RepositorySource`](ndnseal_store::RepositorySource) reads a repository in any store. This
    /// source of one's own serves one small publication from memory:
    ///
    /// ```
    /// use std::sync::Arc;
    /// use ndnseal_format::seal::Head;
    /// use ndnseal_proto::Error;
    /// use ndnseal_proto::source::{Batch, CatalogRequest, ReadRequest, ResolveRequest, Source, async_trait};
    /// use ndnseal_security::{PublicationName, Run, VerifiedManifest};
    /// use ndnseal_transfer::{Client, Publication, Trust};
    ///
    /// #[derive(Debug)]
    /// struct Embedded(Head, Run);
    ///
    /// #[async_trait]
    /// impl Source for Embedded {
    ///     async fn resolve(&self, request: &ResolveRequest) -> Result<VerifiedManifest, Error> {
    ///         let name = self.0.manifest.name();
    ///         if request.name != *name.prefix() && request.name != *name.as_name() {
    ///             return Err(Error::NotServed(request.name.clone()));
    ///         }
    ///         request.verify(&self.0)
    ///     }
    ///
    ///     async fn catalog(&self, request: &CatalogRequest) -> Result<Vec<PublicationName>, Error> {
    ///         let name = self.0.manifest.name();
    ///         Ok(Vec::from_iter(request.includes(name.prefix()).then(|| name.clone())))
    ///     }
    ///
    ///     async fn read(
    ///         &self,
    ///         _request: &ReadRequest,
    ///         deliver: &mut (dyn FnMut(Batch) + Send),
    ///     ) -> Result<(), Error> {
    ///         deliver(Batch::Unverified(self.1.clone()));
    ///         Ok(())
    ///     }
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # use ndnseal_security::{Algorithm, PrivateKey, Signer};
    /// # let name = "/example/greeting/v=1".parse()?;
    /// # let (now, minute) = (std::time::SystemTime::now().into(), std::time::Duration::from_secs(60));
    /// # let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32])?;
    /// # let signer = Signer::self_signed(key, &"/example".parse()?, now, minute)?;
    /// # let publication = Publication::sign_bytes("hello".into(), &name, &signer, &Default::default())?;
    /// let (manifest, chain) = (publication.seal().manifest(), signer.chain().to_vec());
    /// let head = Head { manifest, chain, pages: Vec::new() };
    /// let run = Run { first: 0, content: "hello".into(), proofs: [b""].into_iter().collect() };
    /// let source: Arc<dyn Source> = Arc::new(Embedded(head, run));
    ///
    /// let trust = Trust::new([signer.certificate().clone()]);
    /// let mut options = ndnseal_transfer::ConsumerOptions::default();
    /// options.memory = ndnseal_transfer::Memory::temporary();
    /// let client = Client::from_sources([], [source], trust, options)?;
    /// assert_eq!(client.read(&name, ..).await?, b"hello"[..]);
    /// # Ok(()) }
    /// ```
    pub fn from_sources(
        faces: impl IntoIterator<Item = Face>,
        others: impl IntoIterator<Item = Arc<dyn Source>>,
        trust: Trust,
        options: ConsumerOptions,
    ) -> Result<Self, Error> {
        let faces: Vec<_> = faces.into_iter().map(ClientFace::from).collect();
        let others = Vec::from_iter(others);
        if faces.is_empty() && others.is_empty() {
            return Err(Error::NoSource);
        }
        let settings = options.for_consumer();
        let seed = getrandom::u64().map_err(|_| ndnseal_security::Error::Randomness)?;
        let ndn = (!faces.is_empty()).then(|| NdnSource::new(faces, &settings, Tokio, seed).into());
        let consumer = Consumer::new(ndn.clone(), others, &settings, Tokio).into();
        let policy = TrustPolicy::new(trust, options.memory.records(), options.for_policy());
        Ok(Self(Arc::new(ClientState { consumer, ndn, options, policy })))
    }

    /// A client of the one forwarder at `uri`, with default options.
    pub async fn connect(uri: &FaceUri, trust: Trust) -> Result<Self, Error> {
        Self::new([Face::connect(uri).await?], trust, ConsumerOptions::default())
    }

    /// The versions that the sources say they have under `prefix`, by name and then from the lowest.
    ///
    /// It is an unsigned hint: a version exists only once [`open`](Self::open) has verified it, and
    /// any may have been left out.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let offered = client.catalog(&"/a".parse()?).await?;
    /// assert_eq!(offered.len(), 3);
    /// assert_eq!(client.open(offered[1].as_name()).await?.name().prefix(), &site);
    /// # Ok(()) }
    /// ```
    pub async fn catalog(&self, prefix: &Name) -> Result<Vec<PublicationName>, Error> {
        Ok(self.0.consumer.offered(prefix, false, self.options().allow_stale).await?)
    }

    /// As [`catalog`](Self::catalog), for the versions of `name` and not of the names under it.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// assert_eq!(client.versions(&notes).await?.len(), 1);
    /// # Ok(()) }
    /// ```
    pub async fn versions(&self, name: &Name) -> Result<Vec<PublicationName>, Error> {
        Ok(self.0.consumer.offered(name, true, self.options().allow_stale).await?)
    }

    /// What this client and its clones have sent and received so far.
    pub fn traffic(&self) -> Traffic {
        self.sources().traffic()
    }

    /// This client, or for a dry run one with the same sources that saves nothing of what it learns.
    pub(crate) fn for_download(&self, download: &DownloadOptions) -> Self {
        if !download.dry_run {
            return self.clone();
        }
        let ClientState { consumer, ndn, options, policy } = &*self.0;
        let options = ConsumerOptions { memory: options.memory.unsaved(), ..options.clone() };
        let policy = policy.fork(options.memory.records());
        Self(Arc::new(ClientState {
            consumer: consumer.clone(),
            ndn: ndn.clone(),
            options,
            policy,
        }))
    }

    /// All sources together. The trust policy has not judged what they give.
    pub(crate) fn sources(&self) -> &SourceSet {
        self.0.consumer.sources()
    }

    fn ndn(&self) -> Result<&Arc<NdnSource<ClientFace>>, Error> {
        self.0.ndn.as_ref().ok_or(Error::NoSource)
    }

    pub(crate) fn policy(&self) -> &TrustPolicy {
        &self.0.policy
    }

    pub(crate) fn options(&self) -> &ConsumerOptions {
        &self.0.options
    }

    /// Begins a fetch of segments of `manifest`, which wants none yet.
    pub(crate) fn segments(&self, manifest: &VerifiedManifest) -> Fetch {
        self.0.consumer.segments(manifest)
    }
}

impl AsRef<Consumer> for Client {
    fn as_ref(&self) -> &Consumer {
        &self.0.consumer
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("options", self.options()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
