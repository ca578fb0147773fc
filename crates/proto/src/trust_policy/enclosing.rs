//! Finding the publication that a longer name leads into, as a path into a directory does.

use std::collections::BTreeSet;
use std::pin::pin;

use futures_util::StreamExt;
use futures_util::future::{Either, select};
use futures_util::stream::FuturesUnordered;
use ndnseal_packet::Name;
use ndnseal_security::PublicationName;

use super::{MIN_OFFER_WAIT, Network, OFFER_TIMEOUT, TrustPolicy};
use crate::Error;

/// The most prefixes that are asked for, from the shortest.
const MAX_PREFIXES: usize = 32;

impl TrustPolicy {
    /// The longest prefix of `name` that is on offer, with the version that follows it, if any.
    /// Nothing vouches for it.
    pub async fn enclosing(&self, network: &impl Network, name: &Name) -> Result<Name, Error> {
        let depth = self.longest_offered(network, name).await?;
        let versioned = name.prefix(depth + 1);
        Ok(PublicationName::parse(&versioned).map_or(name.prefix(depth), |_| versioned))
    }

    /// The number of components in the longest prefix that a source has. All are asked for at once.
    async fn longest_offered(&self, network: &impl Network, name: &Name) -> Result<usize, Error> {
        let trust = self.trust();
        // A name above an anchor is no mistake of trust: it leads to what is covered.
        let is_above_anchor = trust.anchors().iter().any(|it| it.identity().starts_with(name));
        if !trust.covers(name) && !is_above_anchor {
            return Err(ndnseal_security::Error::NoAnchor(name.clone()).into());
        }
        let mut offers = FuturesUnordered::new();
        let mut awaited = BTreeSet::new();
        for depth in 1..=name.len() {
            let prefix = name.prefix(depth);
            let is_usable = trust.covers(&prefix) && PublicationName::check_prefix(&prefix).is_ok();
            if is_usable && awaited.len() < MAX_PREFIXES {
                awaited.insert(depth);
                offers.push(async move {
                    (depth, network.check_offered(&prefix, network.timeout()).await)
                });
            }
        }

        let started = network.now();
        let mut longest = None;
        let mut failure = Error::NotServed(name.clone());
        while awaited.last().copied() > longest {
            let next = if longest.is_some() {
                // Not all forwarders say that they have no route.
                let wait = (network.now() - started).clamp(MIN_OFFER_WAIT, OFFER_TIMEOUT);
                match select(offers.next(), pin!(network.sleep(wait))).await {
                    Either::Left((next, _)) => next,
                    Either::Right(_) => None,
                }
            } else {
                offers.next().await
            };
            let Some((depth, outcome)) = next else { break };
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
