//! Binds a node's listeners so that IPv4 and IPv6 can share a port.
//!
//! A socket on `[::]` takes both versions. It gives up IPv4 only when that is asked for
//! separately, in whichever order the two come.

use std::io::{self, ErrorKind};
use std::sync::{MutexGuard, PoisonError};

use super::Node;
use super::listener::Bound;
use crate::transport::Families;
use crate::unix::SocketFile;
use crate::{Error, FaceUri};

/// An address that a node listens on.
#[derive(Debug)]
pub(super) struct Listened {
    uri: FaceUri,
    families: Families,
    _file: Option<SocketFile>,
}

impl Node {
    /// Accepts faces at `uri`, and gives the address that was bound, with port 0 resolved.
    ///
    /// A socket file that nobody listens on is replaced; any other file is left alone. `[::]`
    /// takes IPv4 too, unless an IPv4 address has the same port.
    pub async fn listen(&self, uri: &FaceUri) -> Result<FaceUri, Error> {
        let mut families = Families::Default;
        let mut outcome = Bound::new(uri, families).await;
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse) {
            if !uri.is_ipv6() && self.release_ipv4(uri).await? {
                outcome = Bound::new(uri, families).await;
            } else if uri.insists_on_ipv6() || self.has_port_of(uri) {
                families = Families::Ipv6Only;
                outcome = Bound::new(uri, families).await;
            }
        }
        self.start(uri, families, outcome)
    }

    /// Narrows our listener on `[::]` to IPv6, if it has the port of `uri`.
    async fn release_ipv4(&self, uri: &FaceUri) -> Result<bool, Error> {
        let is_in_the_way = |it: &mut Listened| {
            it.families == Families::Default && it.uri.is_any_ipv6() && it.uri.has_port_of(uri)
        };
        let Some(both) = self.listened().extract_if(.., is_in_the_way).next() else {
            return Ok(false);
        };
        let narrowed = both.uri.clone();
        self.ask(move |driver| driver.unlisten(&narrowed)).await?;
        let outcome = Bound::new(&both.uri, Families::Ipv6Only).await;
        self.start(&both.uri, Families::Ipv6Only, outcome)?;
        Ok(true)
    }

    fn has_port_of(&self, uri: &FaceUri) -> bool {
        self.listened().iter().any(|listened| listened.uri.has_port_of(uri))
    }

    fn start(
        &self,
        asked: &FaceUri,
        families: Families,
        outcome: io::Result<Bound>,
    ) -> Result<FaceUri, Error> {
        let Bound { listener, uri, file } =
            outcome.map_err(|cause| Error::Listen { uri: asked.clone(), cause })?;
        let bound = uri.clone();
        self.send(|driver| driver.listen(listener, bound))?;
        self.listened().push(Listened { uri: uri.clone(), families, _file: file });
        Ok(uri)
    }

    fn listened(&self) -> MutexGuard<'_, Vec<Listened>> {
        self.listened.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
