//! Connecting to several sources, of which any one is enough.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use ndnseal_net::{Face, TlsFiles};
use ndnseal_proto::fetch::Trace;
use ndnseal_proto::source::Source;
use ndnseal_security::Trust;
use ndnseal_store::RepositorySource;
use tokio::time::{Instant, timeout_at};

use super::uri::SourceAddress;
use super::{Client, ConsumerOptions, SourceUri};
use crate::Error;

impl Client {
    /// A client of the sources at `uris`, as soon as one of the forwarders among them is connected.
    ///
    /// The others delay nothing. They are tried again for as long as the client lives, and are used
    /// once they answer. It is an error if all have failed after a second, and no source is a
    /// repository. Those are not contacted until they are needed, so it is an open that reports them.
    ///
    /// ```no_run
    /// # async fn read(trust: ndnseal_transfer::Trust) -> Result<(), Box<dyn std::error::Error>> {
    /// use ndnseal_transfer::{Client, SourceUri};
    ///
    /// let uris: [SourceUri; 2] = ["tcp://example.org".parse()?, "https://example.org/r".parse()?];
    /// let client = Client::connect_any(&uris, trust, Default::default()).await?;
    /// println!("{}", client.open(&"/example/data".parse()?).await?.name());
    /// # Ok(()) }
    /// ```
    pub async fn connect_any(
        uris: &[impl Clone + Into<SourceUri>],
        trust: Trust,
        mut options: ConsumerOptions,
    ) -> Result<Self, Error> {
        let (mut faces, others) = sources_at(uris, &mut options)?;
        let has_store = !others.is_empty();
        let any_is_up =
            |faces: &[Face]| faces.is_empty() || faces.iter().any(|it| it.is_connected());
        let all_failed = |faces: &[Face]| faces.iter().all(|face| face.connect_error().is_some());
        let is_ready = |faces: &[Face]| any_is_up(faces) || has_store && all_failed(faces);
        let _ =
            timeout_at(Instant::now() + Face::STARTUP_GRACE, run_until(&mut faces, is_ready)).await;
        run_until(&mut faces, |faces| has_store || any_is_up(faces) || all_failed(faces)).await;

        let mut errors: Vec<_> = faces.iter().filter_map(|face| face.connect_error()).collect();
        let fatal = errors.pop_if(|_| !has_store && !any_is_up(&faces));
        for error in errors {
            tracing::warn!("{error}");
        }
        match fatal {
            Some(error) => Err(error.into()),
            None => Self::from_sources(faces, others, trust, options),
        }
    }

    /// As [`connect_any`](Self::connect_any), at once, for sources that may all be down for now.
    pub fn connect_later(
        uris: &[impl Clone + Into<SourceUri>],
        trust: Trust,
        mut options: ConsumerOptions,
    ) -> Result<Self, Error> {
        let (faces, others) = sources_at(uris, &mut options)?;
        Self::from_sources(faces, others, trust, options)
    }
}

type OtherSources = Vec<Arc<dyn Source>>;

/// The faces to `uris`, which have yet to connect, and the other sources among them. The trace
/// in `options` is made to number the sources as `uris` does.
fn sources_at(
    uris: &[impl Clone + Into<SourceUri>],
    options: &mut ConsumerOptions,
) -> Result<(Vec<Face>, OtherSources), Error> {
    let mut faces = Vec::new();
    let mut others = OtherSources::new();
    let mut positions = Vec::new();
    for (position, uri) in uris.iter().enumerate() {
        match uri.clone().into().0 {
            SourceAddress::Face(uri) => {
                positions.insert(faces.len(), position);
                let mut tls = TlsFiles::default();
                tls.authorities.clone_from(&options.tls_authorities);
                faces.push(Face::connect_later(&uri.with_tls(&tls)));
            }
            SourceAddress::Repository(location) => {
                let store = location.open(&options.for_stores())?;
                positions.push(position);
                others.push(Arc::new(RepositorySource::new(store)));
            }
        }
    }
    options.trace = options.trace.take().map(|trace| {
        Trace::new(move |&sample| {
            let mut renumbered = sample;
            renumbered.source = positions[sample.source];
            trace.record(&renumbered);
        })
    });
    Ok((faces, others))
}

/// Lets the faces connect until `is_done`. They have asked for nothing, so what comes is dropped.
async fn run_until(faces: &mut [Face], is_done: impl Fn(&[Face]) -> bool) {
    poll_fn(|cx| {
        for face in &mut *faces {
            while !face.is_connected() && face.poll_event(cx, &mut Vec::new()).is_ready() {}
        }
        if is_done(faces) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
