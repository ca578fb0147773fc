//! Learning of new versions by reading the index again. A remote store makes that request conditional.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use ndnseal_format::catalog::VersionKey;
use ndnseal_packet::Name;
use ndnseal_proto::source::{Changes, Notify, Timer};

use super::RepositorySource;
use crate::index::Index;
use crate::layout::INDEX;

/// The pause between two looks at a folder.
const LOCAL_PAUSE: Duration = Duration::from_millis(100);
/// The same for a web server or a bucket, where each look is a request.
const REMOTE_PAUSE: Duration = Duration::from_secs(5);

impl RepositorySource {
    pub(super) async fn poll_index(
        &self,
        prefix: &Name,
        timer: &dyn Timer,
        notify: Notify<'_>,
    ) -> Infallible {
        let is_local = self.store.inner.local_path(INDEX).is_some();
        // A source that is down at first has an empty index, so all that it later has is news.
        let mut known = self.latest_index().await.unwrap_or_default();
        notify(Changes::Unknown);
        loop {
            timer.sleep(if is_local { LOCAL_PAUSE } else { REMOTE_PAUSE }).await;
            if let Some(latest) = self.latest_index().await.filter(|latest| *latest != known) {
                let added = self.added(known, latest.clone()).await;
                Changes::among(prefix, added).into_iter().for_each(notify);
                known = latest;
            }
        }
    }

    /// Reading it also renews the copy from which names are resolved.
    async fn latest_index(&self) -> Option<Bytes> {
        Some(self.index.lock().await.get(&self.store, Duration::ZERO).await.ok()?.wire)
    }

    async fn added(&self, earlier: Bytes, latest: Bytes) -> Option<Vec<VersionKey>> {
        let decode = |wire| Index::decode(&*self.store, wire).ok();
        decode(latest)?.added_since(&decode(earlier)?).await
    }
}
