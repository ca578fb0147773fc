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
/// Versions of a name that are tried, from the highest, for one that verifies.
const MAX_TRIES: usize = 8;

/// What a row shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rows {
    /// The highest version of a name that verifies.
    Names,
    Versions,
}

/// What came of the candidates for one row.
struct Tried {
    failed: Vec<(PublicationName, Error)>,
    verified: Option<VerifiedManifest>,
}

/// Verifies and prints `offered`. It fails only if nothing verifies.
pub(super) async fn print(
    client: &Client,
    offered: &[PublicationName],
    rows: Rows,
    output: &Output,
) -> Result {
    let mut groups = offered.chunk_by(|a, b| rows == Rows::Names && a.prefix() == b.prefix());
    let mut pending = VecDeque::new();
    let mut table = Table::new(json!({"verified": true}), output);
    let mut has_verified = false;
    let mut fault = None;
    loop {
        while pending.len() < CONCURRENT
            && let Some(group) = groups.next()
        {
            let candidates = group.iter().rev().take(MAX_TRIES).cloned().collect();
            pending.push_back(tokio::spawn(first_verified(client.clone(), candidates)));
        }
        let Some(next) = pending.pop_front() else { break };
        let Tried { failed, verified } = next.await.expect("opening does not panic");
        if let Some(manifest) = verified {
            for (name, error) in failed {
                output.warn(format_args!("{name} is offered too, and is unverified: {error}"));
            }
            table.add(&manifest)?;
            has_verified = true;
        } else if let Some((name, error)) = failed.first() {
            table.add_unsound(name, "unverified", error)?;
            fault = fault.filter(|&it| it == Fault::Verification).or(Some(error.fault()));
        }
    }
    let problem = "nothing that is listed could be verified; the warnings say why";
    table.finish(fault.filter(|_| !has_verified).map(|fault| Failure::new(fault, problem)))
}

async fn first_verified(client: Client, candidates: Vec<PublicationName>) -> Tried {
    let mut failed = Vec::new();
    for name in candidates {
        match client.open(name.as_name()).await {
            Ok(manifest) => return Tried { failed, verified: Some(manifest) },
            Err(error) => failed.push((name, error)),
        }
    }
    Tried { failed, verified: None }
}
