//! Keeping the revocation lists of a running forwarder current.

use std::path::PathBuf;
use std::time::Duration;

use ndnseal_net::Node;
use ndnseal_security::Trust;
use ndnseal_transfer::{ListWatcher, Memory};

use super::statements::Revoked;
use crate::failure::Result;
use crate::{keys, values};

#[derive(Debug, clap::Args)]
#[command(mut_arg("revoked", |arg| arg.requires("anchors")))]
pub(super) struct Lists {
    #[command(flatten)]
    revoked: Revoked,
    /// Look for later revocation lists on the network this often; --revoked files are read when they change
    #[arg(long, value_name = "DURATION", value_parser = values::duration, default_value = "10s")]
    refresh_lists: Duration,
}

impl Lists {
    /// Gives `node` the anchors of its cache and of its registrations, with the lists at hand. The
    /// result keeps the lists current for as long as it is awaited.
    pub(super) async fn load(
        &self,
        cache: &[PathBuf],
        registration: &[PathBuf],
        node: &Node,
    ) -> Result<impl Future<Output = Result>> {
        let cache = keys::trust(cache)?;
        let registration = keys::trust(registration)?;
        let both = cache.with_anchors_of(&registration);
        let mut watcher = None;
        if !both.anchors().is_empty() {
            let (files, memory) = (self.revoked.paths(), Memory::of_user());
            let lists = ListWatcher::new(&both, &files, memory, node.face(), self.refresh_lists)?;
            apply(watcher.insert(lists), &cache, &registration, node).await?;
        }
        Ok(async move {
            let Some(mut watcher) = watcher else { return std::future::pending().await };
            loop {
                watcher.changed().await;
                apply(&watcher, &cache, &registration, node).await?;
            }
        })
    }
}

/// This empties the cache, which the new lists have not judged.
async fn apply(watcher: &ListWatcher, cache: &Trust, registration: &Trust, node: &Node) -> Result {
    node.set_trust(watcher.apply_to(cache)).await?;
    Ok(node.set_registration_trust(watcher.apply_to(registration)).await?)
}
