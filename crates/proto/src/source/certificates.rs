//! Fetching one certificate over NDN, where its own name may have no route.

use futures_util::future::{select_ok, try_join_all};
use ndnseal_packet::{Data, Name};
use ndnseal_security::{Certificate, Lookup};

use crate::Error;
use crate::catalog::Ask;
use crate::fetch::Fanout;

/// The first certificate to come for `locator`, which is in the chain of what is served at
/// `served`. It is not verified.
///
/// It is asked for by its name, under a retry name as our producers expect, and with `served` as a
/// ForwardingHint as ndnd's do. A new `nonce` gets the retry name past caches.
pub async fn fetch_certificate(
    faces: &impl Ask,
    locator: &Name,
    served: &Name,
    nonce: u64,
) -> Result<Certificate, Error> {
    let ways = [
        (Lookup::direct(locator.clone()), None),
        (Lookup::direct(locator.clone()), Some(served)),
        (Lookup::retry(served, locator.clone(), nonce), None),
    ];
    let fetch = |(lookup, hint)| {
        Box::pin(async move { Ok(Certificate::from_packet(&look_up(faces, lookup, hint).await?)?) })
    };
    select_ok(ways.map(fetch)).await.map(|(certificate, _)| certificate)
}

/// Fetches one packet, which may come in pieces.
async fn look_up(faces: &impl Ask, mut lookup: Lookup, hint: Option<&Name>) -> Result<Data, Error> {
    loop {
        let mut requests = Vec::new();
        for mut interest in lookup.interests().into_iter().map(|interest| interest.build()) {
            if let Some(hint) = hint {
                interest = interest.with_forwarding_hint(std::slice::from_ref(hint));
            }
            requests.push(faces.express(interest, Fanout::First, faces.timeout()));
        }
        for answers in try_join_all(requests).await? {
            if let Some(packet) = lookup.handle(&answers[0])? {
                return Ok(packet);
            }
        }
    }
}
