//! The default strategy.

use std::time::Duration;

use ndnseal_packet::Interest;

use super::{Candidate, Choice, Health, Strategy};

/// Uses the cheapest next hops that work, and shares the load among those of equal cost.
///
/// A retransmission also goes to a next hop that has not had the Interest. One that is passed over
/// is probed with copies, so that it is used again when it recovers.
#[derive(Clone, Copy, Debug, Default)]
pub struct BestRoute;

impl Strategy for BestRoute {
    fn name(&self) -> &str {
        "best-route"
    }

    fn choose(&mut self, _: &Interest, candidates: &[Candidate], choice: &mut Choice) {
        let by_merit = |hop: &&Candidate| (standing(hop), hop.last_try, rank(hop));
        let Some(best) = candidates.iter().min_by_key(by_merit) else { return };
        if best.last_try.is_some() {
            // The measurements may be wrong about this name, so each next hop gets its turn.
            let by_turn = |hop: &&Candidate| (hop.last_try, standing(hop), rank(hop));
            choice.send(candidates.iter().min_by_key(by_turn).unwrap_or(best));
        }
        choice.send(best);

        let untried = candidates.iter().filter(|hop| {
            hop.face != best.face && hop.last_try.is_none() && hop.health != Health::Forging
        });
        let probed = if matches!(best.health, Health::Silent | Health::Failed) {
            untried.min_by_key(by_merit)
        } else {
            untried.filter(|hop| hop.is_probe_due && hop.cost <= best.cost).min_by_key(by_merit)
        };
        if let Some(hop) = probed {
            choice.probe(hop);
        }
    }
}

/// What counts for more than cost. Lower is better.
fn standing(hop: &Candidate) -> (bool, Option<Health>) {
    (!hop.has_version, Some(hop.health).filter(|&health| health >= Health::Failed))
}

/// Lower is better. Each answer lowers the load of the next hop that gave it, so each gets
/// Interests as fast as it delivers. The round trip keeps the queue of a slow one short.
fn rank(hop: &Candidate) -> (u64, Health, Option<Duration>) {
    let load = hop.round_trip.map(|time| time.saturating_mul(hop.pending.saturating_add(1)));
    (hop.cost, hop.health, load)
}
