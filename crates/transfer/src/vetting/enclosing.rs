//! Opening a name that may go on past its publication, as a path into a directory does.

use std::collections::BTreeSet;

use ndnseal_packet::Name;
use ndnseal_security::{PublicationName, VerifiedManifest};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::{OFFER_PATIENCE, UNDECLARED_GRACE};
use crate::{Client, Error};

/// The most prefixes that are asked for, from the shortest.
const MAX_PREFIXES: usize = 32;

impl Client {
    /// Opens the longest prefix of `name` that is on offer, at the version that follows it, if any.
    ///
    /// What is on offer is a hint, so a source can hide a longer prefix behind a shorter one. The
    /// signer of the shorter one is trusted for all of `name` too.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let manifest = client.open_enclosing(&"/a/site/docs/index".parse()?).await?;
    /// assert_eq!(manifest.name().prefix(), &site);
    /// let absent = client.open_enclosing(&"/a/other/index".parse()?).await;
    /// assert!(matches!(absent, Err(Error::NotServed(_))));
    /// # Ok(()) }
    /// ```
    pub async fn open_enclosing(&self, name: &Name) -> Result<VerifiedManifest, Error> {
        let depth = self.longest_offered(name).await?;
        let versioned = name.prefix(depth + 1);
        match PublicationName::parse(&versioned) {
            Some(_) => self.open(&versioned).await,
            None => self.open(&name.prefix(depth)).await,
        }
    }

    /// The number of components in the longest prefix that a source has. All are asked for at once.
    async fn longest_offered(&self, name: &Name) -> Result<usize, Error> {
        let trust = self.trust();
        let prefixes = (1..=name.len()).map(|depth| name.prefix(depth));
        let usable =
            prefixes.filter(|it| trust.covers(it) && PublicationName::check_prefix(it).is_ok());
        let mut probes = JoinSet::new();
        let mut awaited = BTreeSet::new();
        for prefix in usable.take(MAX_PREFIXES) {
            let depth = prefix.len();
            let client = self.clone();
            let probe = async move {
                (depth, client.check_offered_within(&prefix, client.options().timeout).await)
            };
            probes.spawn(probe);
            awaited.insert(depth);
        }
        // A name above an anchor is no mistake of trust: it leads to what is covered.
        let is_above_anchor = trust.anchors().iter().any(|it| it.identity().starts_with(name));
        if !trust.covers(name) && !is_above_anchor {
            return Err(ndnseal_security::Error::NoAnchor(name.clone()).into());
        }

        let started = Instant::now();
        let mut longest = None;
        let mut failure = Error::NotServed(name.clone());
        while awaited.last().copied() > longest {
            let next = if longest.is_some() {
                // Not all forwarders say that they have no route.
                let grace = started.elapsed().clamp(UNDECLARED_GRACE, OFFER_PATIENCE);
                timeout(grace, probes.join_next()).await.unwrap_or(None)
            } else {
                probes.join_next().await
            };
            let Some(Ok((depth, outcome))) = next else { break };
            awaited.remove(&depth);
            match outcome {
                Ok(()) => longest = longest.max(Some(depth)),
                Err(Error::NotServed(_)) => {}
                Err(Error::Timeout(_, waited)) => failure = Error::Timeout(name.clone(), waited),
                Err(error) => failure = error,
            }
        }
        longest.ok_or(failure)
    }
}
