//! Waiting for new versions at all of a client's sources.

use std::sync::{Arc, Mutex, PoisonError};

use ndnseal_packet::Name;
use ndnseal_proto::source::Changes;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::runtime::Tokio;
use crate::Client;

/// The changes under one prefix, from [`Client::watch`]. Dropping it ends the watch.
#[derive(Debug)]
pub struct Watch {
    inbox: Arc<Inbox>,
    _tasks: JoinSet<()>,
}

/// All that has changed since the caller last asked.
#[derive(Debug, Default)]
struct Inbox {
    changes: Mutex<Option<Changes>>,
    has_changes: Notify,
}

impl Client {
    /// Watches all sources for new versions under `prefix`, and for statements that bear on it.
    /// It must be called in a tokio runtime.
    ///
    /// An NDN producer holds our Interest until it has news. A repository in a store is polled.
    /// Sources may come and go, and their notices are only hints: open a name to learn what it has.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let mut watch = client.watch(&site);
    /// // The first changes are unknown. Whatever is published from here on is told of.
    /// assert_eq!(watch.next().await, ndnseal_transfer::Changes::Unknown);
    /// let manifest = client.open(&site).await?;
    /// # Ok(()) }
    /// ```
    pub fn watch(&self, prefix: &Name) -> Watch {
        let inbox = Arc::new(Inbox::default());
        let mut tasks = JoinSet::new();
        for source in self.sources().sources() {
            let (source, prefix, inbox) = (source.clone(), prefix.clone(), inbox.clone());
            tasks.spawn(async move {
                match source.watch(&prefix, &Tokio, &|changes| inbox.add(changes)).await {}
            });
        }
        Watch { inbox, _tasks: tasks }
    }
}

impl Watch {
    /// Waits for changes, and gives all since the last call. Dropping the call loses none.
    pub async fn next(&mut self) -> Changes {
        loop {
            if let Some(changes) = self.inbox.take() {
                return changes;
            }
            self.inbox.has_changes.notified().await;
        }
    }
}

impl Inbox {
    fn add(&self, later: Changes) {
        let mut changes = self.changes.lock().unwrap_or_else(PoisonError::into_inner);
        *changes = Some(match changes.take() {
            Some(earlier) => earlier.and(later),
            None => later,
        });
        self.has_changes.notify_one();
    }

    fn take(&self) -> Option<Changes> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
