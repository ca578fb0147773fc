//! `ls PREFIX` and `ls NAME --versions`: a catalogue, shown only as far as it verifies.

use std::collections::VecDeque;

use ndnseal_security::{Fault, PublicationName, VerifiedManifest};
use ndnseal_transfer::{Client, Error};
use serde_json::json;

use super::versions::Table;
use crate::failure::{Failure, Result};
use crate::output::Output;

/// Manifests that are fetched at once.
const CONCURRENT: usize = 16;

/// What a row shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rows {
    /// The version of a name that `get` would fetch.
    Names,
    Versions,
}

/// Verifies and prints `offered`. It fails only if nothing verifies.
pub(super) async fn print(
    client: &Client,
    offered: &[PublicationName],
    rows: Rows,
    output: &Output,
) -> Result {
    let mut groups = offered.chunk_by(|a, b| rows == Rows::Names && a.prefix() == b.prefix());
    let releases = match (rows, offered.first()) {
        (Rows::Versions, Some(first)) => Some(client.releases(first.prefix()).await?),
        _ => None,
    };
    let mut pending = VecDeque::new();
    let mut table = Table::new(json!({"verified": true}), output);
    let mut has_verified = false;
    let mut fault = None;
    loop {
        while pending.len() < CONCURRENT
            && let Some(group) = groups.next()
        {
            pending.push_back((group, tokio::spawn(inspect(client.clone(), group.into(), rows))));
        }
        let Some((group, next)) = pending.pop_front() else { break };
        match next.await.expect("opening does not panic") {
            Ok(manifest) => {
                let is_withdrawn = releases.is_some() && client.is_withdrawn(&manifest)?;
                table.add(&manifest, releases.as_ref().map(|it| (it, is_withdrawn)))?;
                has_verified = true;
            }
            Err(error) => {
                table.add_unsound(&group[group.len() - 1], "unverified", &error)?;
                fault = fault.filter(|&it| it == Fault::Verification).or(Some(error.fault()));
            }
        }
    }
    let problem = "nothing that is listed could be verified; the warnings say why";
    table.finish(fault.filter(|_| !has_verified).map(|fault| Failure::new(fault, problem)))
}

async fn inspect(
    client: Client,
    versions: Vec<PublicationName>,
    rows: Rows,
) -> std::result::Result<VerifiedManifest, Error> {
    match rows {
        Rows::Names => client.inspect_newest(versions[0].prefix(), &versions).await,
        Rows::Versions => client.inspect(versions[0].as_name()).await,
    }
}
