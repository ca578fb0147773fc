//! A repository on a web server, as a source of a client.
//!
//! It answers Interests as a [`Server`](super::Server) would, with the same code for the index and
//! the heads, and from ranges of files for the rest. It checks no signature: to the client it is one
//! more source that is not trusted.

mod blocks;
mod channel;
mod content;
mod files;
mod runs;
mod stored;

use std::ops::Range;
use std::sync::{Arc, Mutex};

pub(crate) use channel::WebChannel;
use ndnseal_packet::{Data, Interest, Name};
use ndnseal_security::{PublicationName, Role};

use self::content::Buffers;
use self::files::Files;
use self::stored::Stored;
use super::layout::Layout;
use super::standing::is_statement;
use super::{Repository, RepositoryError};
use crate::catalog::Query;
use crate::publish::{Unanswered, look_up};
use crate::storage::locked;
use crate::web::{Caches, Site};
use crate::{Error, WebError, hint};

/// Versions that are kept open, each with its listing if it is a directory.
const MAX_OPEN: usize = 16;

/// What the threads of one source share. Its calls block.
struct Remote {
    files: Arc<Files>,
    repository: Repository,
    /// Its number among the producers of a catalogue.
    producer: u64,
    /// The most recently used last.
    open: Mutex<Vec<Arc<Stored>>>,
    buffers: Buffers,
}

impl Remote {
    fn new(site: Site) -> Self {
        let root = site.url().to_string();
        let files = Arc::new(Files::new(site));
        let layout = Layout::carried(root.as_ref(), files.clone());
        Self {
            files,
            repository: Repository {
                layout,
                lists: Default::default(),
                allowances: Default::default(),
            },
            producer: fastrand::u64(..),
            open: Mutex::default(),
            buffers: Buffers::default(),
        }
    }

    /// The answer to an Interest that is not for a segment.
    fn answer(&self, interest: &Interest) -> Result<Option<Data>, WebError> {
        let role = role_of(interest.name());
        let query = Query::parse(interest.name());
        if matches!(role, Role::Discovery(_)) || query.is_some_and(|it| it.is_for(self.producer)) {
            self.files.renew_index()?;
        }
        // Consumers often ask for lists and attestations that do not exist.
        let is_expected = match &role {
            Role::Discovery(name) => !is_statement(name),
            Role::Manifest(name) => name.checkpoint().is_none(),
            _ => false,
        };
        self.consult(is_expected, || match look_up(&self.repository, self.producer, interest) {
            Ok(answer) => Ok(answer),
            Err(Unanswered::NeedsContent(_)) => self.hint(interest.name()),
            Err(Unanswered::Failed(error)) => Err(error),
        })
    }

    /// Hands `deliver` the packets of `segments` in order, as far as the repository has them and
    /// for as long as it returns true.
    fn read(
        &self,
        name: &PublicationName,
        segments: Range<u64>,
        caches: Caches,
        deliver: impl FnMut(Vec<Data>) -> bool,
    ) -> Result<(), WebError> {
        if caches == Caches::Bypassed {
            self.forget();
        }
        let Some(stored) = self.consult(true, || self.open(name))? else { return Ok(()) };
        let outcome = content::read(self, &stored, segments, caches, deliver);
        outcome.inspect_err(|error| self.forget_if_damaged(error))
    }

    /// Only coarse checksums are stored. Fine ones would add 2% to every version.
    fn hint(&self, name: &Name) -> Result<Option<Data>, Error> {
        let parsed = hint::Request::parse(name);
        let Some((version, request)) = parsed.filter(|(_, it)| it.kind == hint::Kind::CoarseSums)
        else {
            return Ok(None);
        };
        let Some(stored) = self.open(&version)? else { return Ok(None) };
        let sums = stored.sums(&self.files, &request.blocks)?;
        Ok(sums.map(|sums| Data::builder(name.clone()).content(&sums).digest()))
    }

    fn open(&self, name: &PublicationName) -> Result<Option<Arc<Stored>>, Error> {
        let take = |open: &mut Vec<Arc<Stored>>| {
            let position = open.iter().position(|it| it.manifest.name() == name)?;
            Some(open.remove(position))
        };
        let known = locked(&self.open).iter().find(|it| it.manifest.name() == name).cloned();
        let found = match known {
            Some(known) => Some(known),
            None => self.repository.with_version(name.as_name(), Stored::new)?.map(Arc::new),
        };
        let Some(found) = found else { return Ok(None) };
        let mut open = locked(&self.open);
        // Another thread may have opened it meanwhile.
        let found = take(&mut open).unwrap_or(found);
        if open.len() == MAX_OPEN {
            open.remove(0);
        }
        open.push(found.clone());
        Ok(Some(found))
    }

    /// Runs `read`, and once more if what it has missed may be the fault of a cached old index.
    fn consult<T>(
        &self,
        is_expected: bool,
        read: impl Fn() -> Result<Option<T>, Error>,
    ) -> Result<Option<T>, WebError> {
        let read = || read().map_err(|error| self.explain(error));
        let index = self.files.index_state();
        let outcome = read();
        let is_suspect = match &outcome {
            Ok(found) => is_expected && found.is_none(),
            // An object store may hide what is missing behind a 403.
            Err(WebError::Missing { .. } | WebError::Refused { status: 403, .. }) => true,
            Err(error) => matches!(error, WebError::Damaged { .. }),
        };
        if is_suspect && self.files.doubt_index() != index {
            return read();
        }
        outcome
    }

    /// `error` in terms of the server.
    fn explain(&self, error: Error) -> WebError {
        use RepositoryError::{DamagedIndex, DamagedVersion, LaterFormat, NotARepository};
        let url = self.files.site.url().to_string();
        let error = match error {
            Error::Web(error) => error,
            Error::Repository(NotARepository { .. }) => WebError::NotARepository { url },
            Error::Repository(LaterFormat { format, .. }) => WebError::LaterFormat { url, format },
            Error::Repository(DamagedIndex { path } | DamagedVersion { path, .. }) => {
                WebError::Damaged { url: path.display().to_string() }
            }
            _ => WebError::Damaged { url },
        };
        self.forget_if_damaged(&error);
        error
    }

    fn forget_if_damaged(&self, error: &WebError) {
        if matches!(error, WebError::Damaged { .. }) {
            self.forget();
        }
    }

    /// Drops what was read and cannot be checked here, so that a file that is mended is noticed.
    fn forget(&self) {
        locked(&self.open).clear();
        self.files.blocks.clear();
    }
}

/// The role of the packet that `name` asks for, past caches or not.
fn role_of(name: &Name) -> Role {
    match Role::of(name) {
        Role::Retry(_, target) => Role::of(&target),
        role => role,
    }
}
