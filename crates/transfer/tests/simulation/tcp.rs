//! A bulk TCP flow under CUBIC (RFC 9438), with Linux's HyStart and perfect loss recovery, to compete with.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::wire::{MS, Wire};

const PACKET: usize = 1500;
const PAYLOAD: usize = 1448;
const C: f64 = 0.4;
const BETA: f64 = 0.7;

/// Sends towards the consumers for `duration`, and returns the goodput in Mbit/s.
pub(crate) async fn cubic_flow(wire: Wire, duration: Duration) -> f64 {
    let start = Instant::now();
    let rtt = wire.down.lock().unwrap().shape.rtt;
    let mut window: f64 = 10.0;
    // The last reduction: its time, and the window before it.
    let mut reduction: Option<(Instant, f64)> = None;
    let mut reno_window = 0.0;
    // When each packet was sent, and when its acknowledgement comes if it does.
    let mut flight: VecDeque<(Instant, Option<Instant>)> = VecDeque::new();
    let mut delivered = 0;
    while start.elapsed() < duration {
        let now = Instant::now();
        // A loss shows when the next packet that arrived is acknowledged.
        while flight.iter().find_map(|(_, ack)| *ack).is_some_and(|ack| ack <= now)
            && let Some((sent, ack)) = flight.pop_front()
        {
            delivered += usize::from(ack.is_some());
            match reduction {
                Some((at, _)) if sent < at => {}
                _ if ack.is_none() => {
                    reduction = Some((now, window));
                    window = (window * BETA).max(4.0);
                    reno_window = window;
                }
                Some((at, plateau)) => {
                    let k = time_to_regain(plateau).as_secs_f64();
                    let target = C * ((now - at + rtt).as_secs_f64() - k).powi(3) + plateau;
                    reno_window += 3.0 * (1.0 - BETA) / (1.0 + BETA) / window;
                    window += (target.clamp(window, 1.5 * window) - window) / window;
                    window = window.max(reno_window);
                }
                // HyStart ends slow start, with no reduction, once a queue shows.
                None if window >= 16.0 && now - sent > rtt + (rtt / 8).clamp(4 * MS, 16 * MS) => {
                    reduction = Some((now - time_to_regain(window), window));
                    reno_window = window;
                }
                None => window += 1.0,
            }
        }
        let is_all_lost = flight.iter().all(|(_, ack)| ack.is_none());
        for _ in 0..(window as usize).saturating_sub(flight.len()).max(usize::from(is_all_lost)) {
            let arrival = wire.down.lock().unwrap().admit(PACKET);
            flight.push_back((now, arrival.map(|arrival| arrival + rtt / 2)));
        }
        sleep(MS).await;
    }
    (delivered * PAYLOAD * 8) as f64 / duration.as_secs_f64() / 1e6
}

/// RFC 9438's K: how long the window takes to return to `plateau` after a reduction.
fn time_to_regain(plateau: f64) -> Duration {
    Duration::from_secs_f64((plateau * (1.0 - BETA) / C).cbrt())
}
