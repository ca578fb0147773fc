//! Learning of new versions from a producer that holds our Interest until it has one.

use std::convert::Infallible;
use std::time::Duration;

use ndnseal_format::catalog::VersionKey;
use ndnseal_format::notice::{MAX_HOLD, Notice, Request, bears_on};
use ndnseal_packet::{Interest, Name};
use ndnseal_security::PublicationName;

use super::interface::Timer;
use crate::catalog::Ask;
use crate::fetch::Fanout;

/// How often a watcher must look for itself while a source gives no notices.
pub const RELIST_AFTER: Duration = Duration::from_secs(60);
/// What a producer gets for an answer, beside the time for which it may hold the Interest.
const TIME_TO_ANSWER: Duration = Duration::from_secs(3);
/// Between two requests. It outlasts a notice in a cache, and bounds what false ones can cost.
const MIN_PAUSE: Duration = Duration::from_millis(20);
/// The pause doubles up to this with each failure, and each notice that makes us list again.
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// With more new versions than this, listing them all costs about the same.
const MAX_ADDED: usize = 65_536;

/// What has changed under a prefix. It is a hint, and nothing in it has been verified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Changes {
    /// Anything may have changed, so list again.
    Unknown,
    /// These versions are new: some under the prefix, release statements among them, and some of
    /// the revocation lists and freshness statements above it.
    Added(Vec<PublicationName>),
}

/// Takes the changes that a [`Source`](super::Source) learns of.
pub type Notify<'a> = &'a (dyn Fn(Changes) + Sync);

impl Changes {
    /// Those of `added` that bear on `prefix`, unless that is none. With no `added`, they are unknown.
    pub fn among(prefix: &Name, added: Option<Vec<VersionKey>>) -> Option<Self> {
        let Some(added) = added else { return Some(Self::Unknown) };
        let added = added.into_iter().filter(|(name, _)| bears_on(prefix, name));
        let names: Vec<_> = added.filter_map(|it| PublicationName::new(it.0, it.1).ok()).collect();
        (!names.is_empty()).then_some(Self::Added(names))
    }

    /// These changes and `later` together.
    #[must_use]
    pub fn and(self, later: Self) -> Self {
        match (self, later) {
            (Self::Added(mut all), Self::Added(later)) if all.len() + later.len() <= MAX_ADDED => {
                all.extend(later);
                Self::Added(all)
            }
            _ => Self::Unknown,
        }
    }
}

/// [`Source::watch`](super::Source::watch) through the face of this number.
///
/// Watchers of one prefix ask under one name, so a forwarder passes on one Interest for them all.
pub async fn watch_face(
    faces: &impl Ask,
    face: usize,
    prefix: &Name,
    timer: &dyn Timer,
    notify: Notify<'_>,
) -> Infallible {
    let mut request = Request { prefix: prefix.clone(), after: None };
    let mut pause = MIN_PAUSE;
    let mut next_relist = timer.now();
    loop {
        let lifetime = TIME_TO_ANSWER + request.after.map_or(Duration::ZERO, |_| MAX_HOLD);
        let interest = Interest::builder(request.name()).must_be_fresh().lifetime(lifetime);
        let answers = faces.ask(interest, Fanout::Held(face), lifetime).await.unwrap_or_default();
        let notice = answers.first().and_then(|answer| Notice::decode(answer.content()));

        let was_subscribed = request.after.is_some();
        request.after = notice.as_ref().map(|notice| notice.cursor);
        pause = match &notice {
            Some(notice) if notice.added.is_some() || !was_subscribed => MIN_PAUSE,
            _ => MAX_PAUSE.min(2 * pause),
        };
        if notice.is_some() || timer.now() >= next_relist {
            next_relist = timer.now() + RELIST_AFTER;
            let added = notice.and_then(|notice| notice.added).filter(|_| was_subscribed);
            Changes::among(prefix, added).into_iter().for_each(notify);
        }
        timer.sleep(pause).await;
    }
}
