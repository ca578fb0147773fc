//! Answering from a library all that needs no content and no tree. This blocks.

use std::ops::ControlFlow;

use ndnseal_packet::{Data, Interest, Name};
use ndnseal_security::{Certificate, Hash, PublicationName, Role};

use crate::catalog::{Page, Query};
use crate::publish::producer::catalog::{best_certificate, discovery_answer};
use crate::seal::Head;
use crate::{Error, Publication, hint};

/// More publications than memory holds, which may come and go. Every call may block.
pub(crate) trait Library: Send + Sync {
    /// The head of the version that `name` ends in, or else of the highest version of `name`.
    fn head(&self, name: &Name) -> Result<Option<Head>, Error>;

    fn open(&self, name: &PublicationName) -> Result<Option<Publication>, Error>;

    /// The certificates whose names start with `name`, if that is a key's or longer.
    fn certificates(&self, name: &Name) -> Result<Vec<Certificate>, Error>;

    /// Hands `take` the versions in order, from `start`, until it says to stop.
    fn versions(
        &self,
        start: (&Name, u64),
        take: &mut (dyn FnMut(&Name, u64) -> ControlFlow<()> + Send),
    ) -> Result<(), Error>;

    /// The names of the keys of all certificates.
    fn keys(&self) -> Result<Vec<Name>, Error>;

    /// A value that differs whenever what the library holds does.
    fn state(&self) -> Result<Hash, Error>;

    /// What to tell people when the version `name` fails with `error` as it is served.
    fn explain(&self, name: &PublicationName, error: Error) -> Error;
}

pub(super) type Outcome = Result<Option<Data>, Unanswered>;

/// Why a lookup gives no packet.
pub(crate) enum Unanswered {
    /// The Interest needs the content of this version, which must be open for that.
    NeedsContent(PublicationName),
    Failed(Error),
}

impl From<Error> for Unanswered {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The answer to `interest` of the producer with the number `producer`, if it has one.
pub(crate) fn answer(library: &dyn Library, producer: u64, interest: &Interest) -> Outcome {
    ndnseal_security::answer(interest, |name| match Query::parse(name) {
        Some(query) if query.is_for(producer) => {
            let start = query.after.as_ref().map_or((&query.prefix, 0), |it| (&it.0, it.1));
            let mut page = Page::new(producer);
            library.versions(start, &mut |name, version| page.offer(&query, name, version))?;
            Ok(Some(page.packet(&query, name)))
        }
        Some(_) => Ok(None),
        None => find(library, name),
    })
}

/// As a producer's catalog finds a packet.
fn find(library: &dyn Library, name: &Name) -> Outcome {
    if let Some((name, _)) = hint::Request::parse(name) {
        return Err(Unanswered::NeedsContent(name));
    }
    match Role::of(name) {
        Role::Segment(name, _) => Err(Unanswered::NeedsContent(name)),
        Role::Manifest(name) => {
            Ok(library.head(name.as_name())?.map(|head| head.manifest.packet().clone()))
        }
        Role::Page(name, index) => {
            let pages = library.head(name.as_name())?.map(|head| head.pages).unwrap_or_default();
            Ok(usize::try_from(index).ok().and_then(|index| pages.get(index).cloned()))
        }
        Role::Discovery(asked) => {
            let head = library.head(&asked)?;
            Ok(head.map(|head| discovery_answer(&asked, &head.manifest, &head.chain)))
        }
        _ => match library.head(name)? {
            Some(head) => Err(Unanswered::NeedsContent(head.manifest.name().clone())),
            None => Ok(best_certificate(name, &library.certificates(name)?)),
        },
    }
}
