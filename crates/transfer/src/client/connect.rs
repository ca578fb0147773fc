//! Connecting to several sources, of which any one is enough.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use ndnseal_net::Face;
use ndnseal_security::Trust;
use tokio::time::{Instant, timeout_at};

use super::uri::Place;
use super::{Channel, Client, ConsumerOptions, SourceUri, Troubles};
use crate::Error;

/// Enough for a server that was started a moment ago, and still prompt when nothing is there.
const STARTUP_GRACE: Duration = Duration::from_secs(1);

impl Client {
    /// A client of the sources at `uris`, as soon as one of the forwarders among them is connected.
    ///
    /// The others delay nothing. They are tried again for as long as the client lives, and are used
    /// once they answer. It is an error if all have failed after a second, and no source is a web
    /// server. Those are not contacted until they are needed, so it is an open that reports them.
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
        options: ConsumerOptions,
    ) -> Result<Self, Error> {
        let troubles = Troubles::default();
        let mut channels = channels_to(uris, &options, &troubles)?;
        let has_web = channels.iter().any(|channel| channel.is_bulk());
        let mut faces: Vec<_> = channels.iter_mut().filter(|it| !it.is_bulk()).collect();
        let any_is_up =
            |faces: &Faces| faces.is_empty() || faces.iter().any(|it| it.is_connected());
        let all_failed = |faces: &Faces| faces.iter().all(|face| face.connect_error().is_some());
        let is_ready = |faces: &Faces| any_is_up(faces) || has_web && all_failed(faces);
        let _ = timeout_at(Instant::now() + STARTUP_GRACE, run_until(&mut faces, is_ready)).await;
        run_until(&mut faces, |faces| has_web || any_is_up(faces) || all_failed(faces)).await;

        let mut errors: Vec<_> = faces.iter().filter_map(|face| face.connect_error()).collect();
        let fatal = errors.pop_if(|_| !has_web && !any_is_up(&faces));
        for error in errors {
            tracing::warn!("{error}");
        }
        match fatal {
            Some(error) => Err(error.into()),
            None => Self::over(channels, troubles, trust, options),
        }
    }

    /// As [`connect_any`](Self::connect_any), at once, for sources that may all be down for now.
    pub fn connect_later(
        uris: &[impl Clone + Into<SourceUri>],
        trust: Trust,
        options: ConsumerOptions,
    ) -> Result<Self, Error> {
        let troubles = Troubles::default();
        Self::over(channels_to(uris, &options, &troubles)?, troubles, trust, options)
    }
}

#[cfg_attr(not(feature = "web"), expect(unused_variables))]
fn channels_to(
    uris: &[impl Clone + Into<SourceUri>],
    options: &ConsumerOptions,
    troubles: &Troubles,
) -> Result<Vec<Box<dyn Channel>>, Error> {
    let mut channels: Vec<Box<dyn Channel>> = Vec::new();
    for uri in uris {
        let SourceUri(place) = uri.clone().into();
        channels.push(match place {
            Place::Face(uri) => Box::new(Face::connect_later(&uri)),
            #[cfg(feature = "web")]
            Place::Web(url) => {
                let site = crate::web::Site::new(url, &options.tls_authorities, options.timeout)?;
                let is_alone = uris.len() == 1;
                Box::new(crate::repository::WebChannel::new(site, troubles.clone(), is_alone))
            }
        });
    }
    Ok(channels)
}

type Faces<'a> = [&'a mut Box<dyn Channel>];

/// Lets the faces connect until `is_done`. They have asked for nothing, so what comes is dropped.
async fn run_until(faces: &mut Faces<'_>, is_done: impl Fn(&Faces) -> bool) {
    poll_fn(|cx| {
        for face in &mut *faces {
            while !face.is_connected() && face.poll_event(cx, &mut Vec::new()).is_ready() {}
        }
        if is_done(faces) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
